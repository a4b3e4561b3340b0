#pragma once

#include <cstddef>
#include <cstdint>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/narrow/pairs.hpp>

// Products of quads: four bytes in each int32 lane, which are signed on the right.
namespace TENON_NAMESPACE::detail::cpu {

template <class Arch>
struct QuadDot {
  using Shorts = xsimd::batch<std::int16_t, Arch>;

  /// Arm's instruction takes two signed factors, and x86's an unsigned one on the left.
#if XSIMD_WITH_NEON64 && defined(__ARM_FEATURE_DOTPROD)
  static constexpr bool is_left_signed = Ints<Arch>::size == 4;
#else
  static constexpr bool is_left_signed = false;
#endif

  /// The largest magnitude on the right for which `plus` is exact, or 0 where it has no
  /// instruction. Without VNNI, two products are added in 16 bits, and saturate.
  static constexpr int reach = [] {
    [[maybe_unused]] constexpr std::size_t lanes = Ints<Arch>::size;
#ifdef __AVX512VNNI__
    if (lanes == 16) return 128;
#elif XSIMD_WITH_AVX512BW
    if (lanes == 16) return 64;
#endif
    return is_left_signed ? 128 : XSIMD_WITH_AVX2 && lanes == 8 ? 64 : 0;
  }();

  /// Whether `plus` takes the two instructions below.
  static constexpr bool goes_by_halves = reach == 64;

  /// The sum of two products in each half of a lane.
  TENON_INLINE static Shorts halves([[maybe_unused]] Ints<Arch> a, [[maybe_unused]] Ints<Arch> b)
    requires goes_by_halves
  {
#if XSIMD_WITH_AVX512BW
    if constexpr (Ints<Arch>::size == 16) return _mm512_maddubs_epi16(a, b);
#endif
#if XSIMD_WITH_AVX2
    if constexpr (Ints<Arch>::size == 8) return _mm256_maddubs_epi16(a, b);
#endif
  }

  /// `sum` plus those, in its own register. In a loop, g++ 12 would move each sum out and back.
  TENON_INLINE static Shorts add_halves(Shorts sum, Ints<Arch> a, Ints<Arch> b) {
#if XSIMD_WITH_AVX2 && defined(__GNUC__) && !defined(__clang__)
    auto result = sum.data;
    __asm__("vpaddw {%1, %0, %0|%0, %0, %1}" : "+v"(result) : "v"(halves(a, b).data));
    return result;
#else
    return sum + halves(a, b);
#endif
  }

  TENON_INLINE static Ints<Arch> plus_widened(Ints<Arch> sum, Shorts both) {
    return plus_dot<Arch>(sum, xsimd::bitwise_cast<std::int32_t>(both), Ints<Arch>(0x10001));
  }

  TENON_INLINE static Ints<Arch> plus(Ints<Arch> sum, Ints<Arch> a, Ints<Arch> b) {
#ifdef __AVX512VNNI__
    if constexpr (Ints<Arch>::size == 16) return _mm512_dpbusd_epi32(sum, a, b);
#elif XSIMD_WITH_NEON64 && defined(__ARM_FEATURE_DOTPROD)
    if constexpr (is_left_signed)
      return vdotq_s32(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
#endif
    if constexpr (goes_by_halves) return plus_widened(sum, halves(a, b));
    for (int shift = 0; shift < 32; shift += 8)
      sum += (a >> shift & Ints<Arch>(0xff)) * (b << (24 - shift) >> 24);
    return sum;
  }
};

/// The magnitudes of signed bytes, as unsigned ones.
template <class Arch>
TENON_INLINE Ints<Arch> absolute_bytes(Ints<Arch> quads) {
  return xsimd::bitwise_cast<std::int32_t>(xsimd::abs(xsimd::bitwise_cast<std::int8_t>(quads)));
}

}  // namespace TENON_NAMESPACE::detail::cpu
