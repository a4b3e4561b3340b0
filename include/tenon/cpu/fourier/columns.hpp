#pragma once

// Transforms of as many columns of a matrix as a vector has lanes, by Stockham's algorithm: one
// pass for each factor of the length, from one buffer into another, with no bit reversal.

#include <numbers>
#include <utility>

#include <tenon/cpu/fourier/planes.hpp>
#include <tenon/ir/fourier.hpp>

namespace TENON_NAMESPACE::detail::cpu::fourier {

template <class T, class Arch>
struct Columns {
  using Array = Planes<T, Arch>;
  using Value = Complex<T, Arch>;
  static constexpr Index lanes = Array::lanes;

  /// In a strip, each row is one vector of real parts and then one of imaginary parts.
  static constexpr Index row = 2 * lanes;
  TENON_INLINE static Array strip_at(T* memory) { return {memory, memory + lanes}; }

  Index length = 0;
  Array roots{};  // exp(-2 pi i k / length), for each k
  int passes = 0;
  int radices[32]{};

  /// No prime factor of `count` may be larger than `largest_radix`.
  explicit Columns(Index count = 1) : length(count) {
    for (; count > 1; count /= radices[passes++]) {
      const bool takes_eight = count % 8 == 0 && count % 32 != 16;  // 4 * 4 beats 8 * 2
      int radix = takes_eight ? 8 : count % 4 == 0 ? 4 : 2;
      while (count % radix != 0) ++radix;
      radices[passes] = radix;
    }
  }

  /// Transforms the columns whose rows lie `stride` apart, and returns the strip with the result.
  /// That is one of the two given, unless the length is 1.
  TENON_NOINLINE Array run(Array from, Index stride, T* strip, T* other) const {
    Index done = 1;
    for (int i = 0; i < passes; ++i) {
      switch (radices[i]) {
        case 2: pass<2>(from, stride, strip, done, 2); break;
        case 3: pass<3>(from, stride, strip, done, 3); break;
        case 4: pass<4>(from, stride, strip, done, 4); break;
        case 5: pass<5>(from, stride, strip, done, 5); break;
        case 8: pass<8>(from, stride, strip, done, 8); break;
        default: pass<largest_radix>(from, stride, strip, done, radices[i]);
      }
      done *= radices[i];
      from = strip_at(strip);
      stride = row;
      std::swap(strip, other);
    }
    return from;
  }

 private:
  static constexpr int largest_radix = FourierLengths::largest_radix;

  /// `done` is the product of the earlier radices. The largest `Radix` serves any odd `given`.
  template <int Radix>
  TENON_INLINE void pass(Array from, Index stride, T* strip, Index done, int given) const {
    const int radix = Radix == largest_radix ? given : Radix;
    const Index part = length / radix;
    const Array twiddles = roots;
    for (Index first = 0; first < part; first += done) {
      for (Index i = 0; i < done; ++i) {
        Value x[Radix];
        each<Radix>(radix, [&](int k) TENON_INLINE_LAMBDA {
          x[k] = from.load((first + i + k * part) * stride);
        });
        if constexpr (Radix % 2 == 0) {
          even_butterfly(x);
        } else {
          odd_butterfly(x, radix, twiddles, part);
        }
        const Array to = strip_at(strip + (first * radix + i) * row);
        each<Radix>(radix, [&](int k) TENON_INLINE_LAMBDA {
          to.store(k * done * row,
                   first == 0 || k == 0 ? x[k] : x[k] * twiddles.broadcast(k * first));
        });
      }
    }
  }

  /// A loop to `count`, which is unrolled if the radix is a constant.
  template <int Radix>
  TENON_INLINE static void each(int count, const auto& body) {
    if constexpr (Radix == largest_radix) {
      TENON_UNROLL(1)
      for (int k = 0; k < count; ++k) body(k);
    } else {
      TENON_UNROLL(8)
      for (int k = 0; k < count; ++k) body(k);
    }
  }

  template <int Radix>
  TENON_INLINE static void even_butterfly(Value (&x)[Radix]) {
    if constexpr (Radix > 1) {
      constexpr int half = Radix / 2;
      Value sums[half], differences[half];
      each<Radix>(half, [&](int k) TENON_INLINE_LAMBDA {
        sums[k] = x[k] + x[half + k];
        Value z = x[k] - x[half + k];
        const int eighths = k * 8 / Radix;  // of a turn, clockwise
        if (eighths >= 2) z = z.times_minus_i();
        if (eighths % 2 == 1) z = (z + z.times_minus_i()) * (std::numbers::sqrt2_v<T> / 2);
        differences[k] = z;
      });
      even_butterfly(sums);
      even_butterfly(differences);
      each<Radix>(half, [&](int k) TENON_INLINE_LAMBDA {
        x[2 * k] = sums[k];
        x[2 * k + 1] = differences[k];
      });
    }
  }

  /// Outputs j and radix - j share their products, as do inputs k and radix - k.
  template <int Radix>
  TENON_INLINE static void odd_butterfly(Value (&x)[Radix], int radix, Array twiddles, Index part) {
    const Value start = x[0];
    Value sums[Radix / 2], differences[Radix / 2];
    each<Radix>(radix / 2, [&](int k) TENON_INLINE_LAMBDA {
      sums[k] = x[k + 1] + x[radix - 1 - k];
      differences[k] = x[k + 1] - x[radix - 1 - k];
      x[0] = x[0] + sums[k];
    });
    each<Radix>(radix / 2, [&](int j) TENON_INLINE_LAMBDA {
      Value cosines = start;
      Value sines{T{0}, T{0}};
      int turn = 0;
      each<Radix>(radix / 2, [&](int k) TENON_INLINE_LAMBDA {
        turn += turn + j + 1 < radix ? j + 1 : j + 1 - radix;
        cosines = cosines + sums[k] * twiddles.re[turn * part];
        sines = sines + differences[k] * twiddles.im[turn * part];
      });
      x[j + 1] = cosines - sines.times_minus_i();
      x[radix - 1 - j] = cosines + sines.times_minus_i();
    });
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu::fourier
