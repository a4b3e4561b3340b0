#pragma once

// Complex numbers as the Fourier transforms hold them: real and imaginary parts apart, so that
// their arithmetic needs no shuffles.

#include <concepts>
#include <cstddef>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/gemm/square.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu::fourier {

/// A complex number in each lane.
template <class T, class Arch>
struct Complex {
  using Batch = xsimd::batch<T, Arch>;

  Batch re;
  Batch im;

  TENON_INLINE Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  TENON_INLINE Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  TENON_INLINE Complex operator*(T factor) const { return {re * factor, im * factor}; }
  TENON_INLINE Complex operator*(const Complex& b) const {
    return {xsimd::fnma(im, b.im, re * b.re), xsimd::fma(im, b.re, re * b.im)};
  }

  TENON_INLINE Complex conjugate() const { return {re, -im}; }
  TENON_INLINE Complex times_minus_i() const { return {im, -re}; }

  /// With the lanes in the opposite order. xsimd's swizzle makes g++ 12 warn for AVX-512, so the
  /// lanes are taken from two copies in turn.
  TENON_INLINE Complex reversed() const {
    constexpr auto order = []<std::size_t... I>(std::index_sequence<I...>) {
      return xsimd::batch_constant<xsimd::as_unsigned_integer_t<T>, Arch,
                                   (I % 2 + 1) * Batch::size - 1 - I...>{};
    }(std::make_index_sequence<Batch::size>{});
    return {xsimd::shuffle(re, re, order), xsimd::shuffle(im, im, order)};
  }
};

/// Complex numbers in a tensor: number i is `re[i * step]` and `re[i * step + gap]`.
template <class T>
struct Pairs {
  T* re;
  Index step;
  Index gap;
};

/// An array of complex numbers. It is read and written by whole vectors, so it must have a
/// vector's worth of spare memory at either end.
template <class T, class Arch>
struct Planes {
  using Batch = xsimd::batch<T, Arch>;
  using Value = Complex<T, Arch>;
  static constexpr Index lanes = Batch::size;

  T* re;
  T* im;

  TENON_INLINE Planes operator+(Index offset) const { return {re + offset, im + offset}; }

  /// Swapping the parts before and after a transform reverses its direction.
  TENON_INLINE Planes swapped() const { return {im, re}; }

  TENON_INLINE Value load(Index at) const {
    return {Batch::load_unaligned(re + at), Batch::load_unaligned(im + at)};
  }
  TENON_INLINE Value broadcast(Index at) const { return {Batch(re[at]), Batch(im[at])}; }
  TENON_INLINE void store(Index at, const Value& value) const {
    value.re.store_unaligned(re + at);
    value.im.store_unaligned(im + at);
  }

  TENON_INLINE void set(Index at, T real, T imaginary) const {
    re[at] = real;
    im[at] = imaginary;
  }

  /// Copies in the first `count` numbers.
  TENON_NOINLINE static void read(Planes to, Pairs<const T> from, Index count) {
    Index i = 0;
    for (; from.step == 2 && i + lanes <= count; i += lanes) {
      const Batch low = Batch::load_unaligned(from.re + 2 * i);
      const Batch high = Batch::load_unaligned(from.re + 2 * i + lanes);
      using Lanes = Alternate<T, Arch>;
      to.store(i, {Lanes::template pick<0>(low, high), Lanes::template pick<1>(low, high)});
    }
    for (; i < count; ++i) to.set(i, from.re[i * from.step], from.re[i * from.step + from.gap]);
  }

  /// Copies out the first `count` numbers, times `scale`.
  TENON_NOINLINE static void write(Pairs<T> to, Planes from, Index count, T scale) {
    Index i = 0;
    for (; to.step == 2 && i + lanes <= count; i += lanes) {
      const Value z = from.load(i) * scale;
      if constexpr (std::derived_from<Arch, xsimd::avx512f>) {
        interleave(z.re, z.im, 0).store_unaligned(to.re + 2 * i);
        interleave(z.re, z.im, lanes / 2).store_unaligned(to.re + 2 * i + lanes);
      } else {
        xsimd::zip_lo(z.re, z.im).store_unaligned(to.re + 2 * i);
        xsimd::zip_hi(z.re, z.im).store_unaligned(to.re + 2 * i + lanes);
      }
    }
    for (; i < count; ++i) {
      to.re[i * to.step] = from.re[i] * scale;
      to.re[i * to.step + to.gap] = from.im[i] * scale;
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu::fourier
