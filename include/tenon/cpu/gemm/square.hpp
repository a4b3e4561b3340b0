#pragma once

// Operations on a square matrix held in registers, one batch to a row.

#include <bit>
#include <concepts>
#include <cstddef>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// x[first], y[first], x[first + 1], y[first + 1], ... in one instruction, where xsimd's zips take
/// several. Defined for AVX-512 only.
template <class Arch, class T>
TENON_INLINE xsimd::batch<T, Arch> interleave(xsimd::batch<T, Arch> x, xsimd::batch<T, Arch> y,
                                              int first);

/// The sum of the pieces of `Bytes` each that make up `x`, in the first of them. Likewise.
template <std::size_t Bytes, class Arch, class T>
TENON_INLINE xsimd::batch<T, Arch> fold_to(xsimd::batch<T, Arch> x);

#if XSIMD_WITH_AVX512F
template <std::size_t Bytes, class Arch, class T>
TENON_INLINE xsimd::batch<T, Arch> fold_to(xsimd::batch<T, Arch> x) {
  if constexpr (Bytes < sizeof(x)) {
    using Words = xsimd::batch<int, Arch>;
    const Words words = xsimd::bitwise_cast<int>(fold_to<2 * Bytes>(x));
    const Words upper = _mm512_maskz_alignr_epi32(0xffff, words, words, Bytes / 4);
    return xsimd::bitwise_cast<T>(words) + xsimd::bitwise_cast<T>(upper);
  } else {
    return x;
  }
}

template <class Arch, class T>
TENON_INLINE xsimd::batch<T, Arch> interleave(xsimd::batch<T, Arch> x, xsimd::batch<T, Arch> y,
                                              int first) {
  if constexpr (std::same_as<T, float>) {
    const auto order = _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    return _mm512_permutex2var_ps(x, _mm512_add_epi32(order, _mm512_set1_epi32(first)), y);
  } else {
    const auto order = _mm512_set_epi64(11, 3, 10, 2, 9, 1, 8, 0);
    return _mm512_permutex2var_pd(x, _mm512_add_epi64(order, _mm512_set1_epi64(first)), y);
  }
}
#endif

template <class Arch, class T, std::size_t Lanes>
TENON_INLINE void transpose_square(xsimd::batch<T, Arch> (&rows)[Lanes]) {
  if constexpr (std::derived_from<Arch, xsimd::avx512f>) {
    // At this width xsimd transposes element by element. Interleaving the top half of the rows with
    // the bottom half rotates the bits of (row, lane) by one, so log2(Lanes) rounds swap the two.
    constexpr int half = Lanes / 2;
    constexpr int rounds = std::countr_zero(Lanes);
    TENON_UNROLL(4)
    for (int round = 0; round < rounds; ++round) {
      xsimd::batch<T, Arch> next[Lanes];
      TENON_UNROLL(8)
      for (int i = 0; i < half; ++i) {
        next[2 * i] = interleave(rows[i], rows[half + i], 0);
        next[2 * i + 1] = interleave(rows[i], rows[half + i], half);
      }
      TENON_UNROLL(16)
      for (std::size_t i = 0; i < Lanes; ++i) rows[i] = next[i];
    }
  } else {
    xsimd::transpose(rows, rows + Lanes);
  }
}

/// The sum of row i in lane i, for a power of two of rows. They are left unspecified, as are any
/// further lanes.
template <class Arch, class T, std::size_t Rows>
TENON_INLINE xsimd::batch<T, Arch> sum_each_row(xsimd::batch<T, Arch> (&rows)[Rows]) {
  using Batch = xsimd::batch<T, Arch>;
  if constexpr (std::derived_from<Arch, xsimd::avx512f>) {
    // A transposition that adds as it goes. xsimd's makes GCC 12 warn of uninitialised values.
    constexpr int half = Batch::size / 2;
    constexpr int rounds = std::countr_zero(Rows);
    TENON_UNROLL(4)
    for (int round = 1; round <= rounds; ++round) {
      const int pairs = int{Rows} >> round;
      TENON_UNROLL(8)
      for (int i = 0; i < pairs; ++i) {
        const auto x = rows[i], y = rows[pairs + i];
        rows[i] = interleave(x, y, 0) + interleave(x, y, half);
      }
    }
    return fold_to<Rows * sizeof(T)>(rows[0]);
  } else if constexpr (Rows == 1) {
    return Batch(xsimd::reduce_add(rows[0]));
  } else {
    // With rows repeated, the compiler drops the additions that come out the same.
    Batch square[Batch::size];
    TENON_UNROLL(8)
    for (std::size_t i = 0; i < Batch::size; ++i) square[i] = rows[i % Rows];
    return xsimd::haddp(square);
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
