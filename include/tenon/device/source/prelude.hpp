#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <tenon/core/philox.hpp>
#include <tenon/device/source/writer.hpp>

// What generated kernels are written in: a few macros and types that each dialect defines, and
// helpers common to both. Neither dialect may fuse a multiply with an add unless it is written as
// fma, so a value that a kernel computes twice has the same bits twice.
namespace TENON_NAMESPACE::detail::device {

inline constexpr std::string_view cuda_dialect = R"(
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads) void
#define FUNCTION static __device__ inline
#define GLOBAL
#define SHARED __shared__
#define BARRIER __syncthreads()
#define GROUP_ID blockIdx.x
#define THREAD_ID threadIdx.x
#define EXCHANGE atomicExch
#define COMPARE_EXCHANGE atomicCAS
#define U64(digits) digits##ULL
#define F32 __uint_as_float
#define BITS __float_as_uint
#define F64 __longlong_as_double
#define HAS_DOUBLE
)";

inline constexpr std::string_view opencl_dialect = R"(
#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef ulong u64;
#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define GROUP_ID get_group_id(0)
#define THREAD_ID get_local_id(0)
#define EXCHANGE atomic_xchg
#define COMPARE_EXCHANGE atomic_cmpxchg
#define U64(digits) digits##UL
#define F32 as_float
#define BITS as_uint
#define F64 as_double
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_DOUBLE
#endif
)";

/// Where kernels report the first bad index that one of them meets.
struct Fault {
  std::int32_t raised;
  std::int32_t origin;
  std::int64_t index;
  std::int64_t length;
};

/// The elements in a vector load, and the bytes that the memory of every buffer is aligned to.
inline constexpr int vector_width = 4;
inline constexpr Index vector_alignment = 16;

inline constexpr std::string_view common_prelude = R"(
typedef float f32;
typedef int i32;
typedef unsigned int u32;
typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short bf16;
typedef unsigned short f16;
#define VECTOR(T, bytes) typedef struct __attribute__((aligned(bytes))) { T at[4]; } T##x4;
VECTOR(f32, 16) VECTOR(i32, 16) VECTOR(i64, 16) VECTOR(u8, 4) VECTOR(i8, 4)
VECTOR(bf16, 8) VECTOR(f16, 8)
#ifdef HAS_DOUBLE
typedef double f64;
VECTOR(f64, 16)
#endif

typedef struct { i32 raised, origin; i64 index, length; } Fault;

// A bad index becomes 0, so that what follows stays within its buffers.
FUNCTION i64 checked(GLOBAL Fault* fault, i64 origin, i64 index, i64 length) {
  if (index >= 0 && index < length) return index;
  if (COMPARE_EXCHANGE(&fault->raised, 0, 1) == 0) {
    fault->origin = (i32)origin;
    fault->index = index;
    fault->length = length;
  }
  return 0;
}

// Halves are their bits, and convert as those of the host do.
FUNCTION u32 to_even(u32 x, u32 n) { return (x + (1U << (n - 1)) - 1 + (x >> n & 1)) >> n; }
FUNCTION f32 from_bf16(u32 x) { return F32(x << 16); }
FUNCTION bf16 to_bf16(f32 x) { return (bf16)(x != x ? 0x7fc0 : to_even(BITS(x), 16)); }
FUNCTION f32 from_f16(u32 x) {
  const u32 rest = x & 0x7fff;
  const u32 normal = (rest << 13) + (rest < 0x7c00 ? 0x38000000U : 0x70000000U);
  return F32((x ^ rest) << 16 | (rest < 0x400 ? BITS((f32)rest * F32(0x33800000U)) : normal));
}
FUNCTION f16 to_f16(f32 x) {
  const u32 rest = BITS(x) & 0x7fffffff, exponent = rest >> 23;
  return (f16)((BITS(x) ^ rest) >> 16 |
               (x != x ? 0x7e00 : exponent > 142 ? 0x7c00 : exponent < 102 ? 0
                : exponent > 112 ? to_even(rest - 0x38000000U, 13)
                                 : to_even((rest & 0x7fffff) | 0x800000, 126 - exponent)));
}
)";

/// A 64-bit word whose operations each write a line.
class Word {
 public:
  explicit Word(std::uint64_t value) : name_(fill("U64($)", {value})) {}
  Word(Writer& out, std::string name) : out_(&out), name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  Word operator+(const Word& other) const { return apply("+", other.name_); }
  Word operator*(const Word& other) const { return apply("*", other.name_); }
  Word operator&(const Word& other) const { return apply("&", other.name_); }
  Word operator|(const Word& other) const { return apply("|", other.name_); }
  Word operator^(const Word& other) const { return apply("^", other.name_); }
  Word operator<<(int bits) const { return apply("<<", bits); }
  Word operator>>(int bits) const { return apply(">>", bits); }

 private:
  Word apply(std::string_view sign, const Piece& other) const {
    Word result(*out_, fill("w$", {out_->text().size()}));
    out_->line("const u64 $ = $ $ $;", {result.name_, name_, sign, other});
    return result;
  }

  Writer* out_ = nullptr;
  std::string name_;
};

/// The host's Philox, traced into a device function.
inline std::string philox_function() {
  Writer out;
  const Word bits = philox(Word(out, "index"), Word(out, "call"), Word(out, "key"));
  return fill("FUNCTION u64 philox(u64 index, u64 call, u64 key) {\n$  return $;\n}\n",
              {out.text(), bits.name()});
}

}  // namespace TENON_NAMESPACE::detail::device
