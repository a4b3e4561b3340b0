#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

namespace tenon::detail::cpu {

/// While it lives, and if asked to, this thread treats subnormal numbers as zero.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool enabled) : enabled_(enabled), saved_(enabled ? mode() : 0) {
    if (enabled_) set_mode(saved_ | flush_bits);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() {
    if (enabled_) set_mode(saved_);
  }

 private:
#if XSIMD_WITH_SSE2
  static constexpr std::uint64_t flush_bits = 0x8040;  // FTZ and DAZ
  static std::uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(std::uint64_t bits) { _mm_setcsr(unsigned(bits)); }
#elif defined(__aarch64__) && defined(__GNUC__)
  static constexpr std::uint64_t flush_bits = 1U << 24;  // FZ
  static std::uint64_t mode() {
    std::uint64_t bits = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(std::uint64_t bits) {
    __asm__ volatile("msr fpcr, %0" : : "r"(bits) : "memory");
  }
#else
  // Other processors have no such mode that Tenon knows how to set.
  static constexpr std::uint64_t flush_bits = 0;
  static std::uint64_t mode() { return 0; }
  static void set_mode(std::uint64_t /*bits*/) {}
#endif

  bool enabled_;
  std::uint64_t saved_;
};

}  // namespace tenon::detail::cpu
