#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The control bits of a thread's floating-point unit: its rounding, and its treatment of subnormal
/// numbers.
struct FloatMode {
#if XSIMD_WITH_SSE2
  static constexpr std::uint64_t flush_bits = 0x8040;  // FTZ and DAZ
  static FloatMode current() { return {_mm_getcsr()}; }
  void apply() const { _mm_setcsr(unsigned(bits)); }
#elif defined(__aarch64__) && defined(__GNUC__)
  static constexpr std::uint64_t flush_bits = 1U << 24;  // FZ
  static FloatMode current() {
    std::uint64_t fpcr = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return {fpcr};
  }
  void apply() const { __asm__ volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
  // Other processors have no such mode that Tenon knows how to set.
  static constexpr std::uint64_t flush_bits = 0;
  static FloatMode current() { return {0}; }
  void apply() const {}
#endif

  FloatMode flushing(bool flushes) const {
    return {flushes ? bits | flush_bits : bits & ~flush_bits};
  }

  std::uint64_t bits;
};

/// Gives this thread another mode while it lives.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(FloatMode mode) : saved_(FloatMode::current()) { mode.apply(); }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() { saved_.apply(); }

 private:
  FloatMode saved_;
};

/// While it lives, and if asked to, this thread treats subnormal numbers as zero. Otherwise the
/// mode is not even read, which a call of a few nanoseconds would notice.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool enabled) : enabled_(enabled) {
    if (enabled_) [[unlikely]] {
      saved_ = FloatMode::current();
      saved_.flushing(true).apply();
    }
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() {
    if (enabled_) [[unlikely]] {
      saved_.apply();
    }
  }

 private:
  bool enabled_;
  FloatMode saved_{};
};

}  // namespace TENON_NAMESPACE::detail::cpu
