#pragma once

// The discrete Fourier transform of any length, in three layers:
//
// - A length with only small prime factors is seen as a matrix. Its columns are transformed, it is
//   multiplied by twiddle factors and transposed, and its columns are transformed again. So vectors
//   always lie along a row, and only the transposition moves data between lanes.
// - Any other length is a convolution with a chirp (Bluestein's algorithm), which takes two
//   transforms of a longer length of the first kind.
// - An even number of reals is transformed as half as many complex numbers, and then untangled.

#include <algorithm>
#include <limits>

#include <tenon/cpu/fourier/columns.hpp>
#include <tenon/cpu/fourier/roots.hpp>

namespace TENON_NAMESPACE::detail::cpu::fourier {

/// The tables for one kind and length of transform. It owns no memory.
template <class T, class Arch>
class Transform {
 public:
  /// Fills `tables`. That and `work` are aligned, and of the sizes that FourierLengths gives.
  TENON_SETUP Transform(FourierKind kind, Index n, T* tables, T* work)
      : kind_(kind), n_(n), lengths_(FourierLengths::of(kind, n)) {
    choose_sides();
    tabulate_twiddles(tables, work);
    if (is_halved()) tabulate_untangling(tables, work);
    if (is_convolved()) tabulate_chirp(tables, work);
  }

  Index length() const { return n_; }

  /// Transforms one signal, and multiplies it by `scale`. Its elements, whether reals or pairs, lie
  /// `stride` of them apart, as do the result's.
  void run(const T* from, T* to, Index stride, T scale, T* work) const {
    const Array z = take(work, lengths_.padded + 1);
    const Index count = lengths_.complex;
    const Pairs<const T> pairs_in{from, 2 * stride, 1};
    const Pairs<T> pairs_out{to, 2 * stride, 1};
    T* rest = work;
    if (!is_real(kind_)) {
      Array::read(z, pairs_in, count);
      complex(kind_ == FourierKind::forward ? z : z.swapped(), work);
      Array::write(pairs_out, z, count, scale);
    } else if (kind_ == FourierKind::from_real && is_halved()) {
      const Array spectrum = take(rest, count + 1);
      Array::read(z, {from, 2 * stride, stride}, count);
      complex(z, work);
      z.set(count, z.re[0], z.im[0]);
      untangle(spectrum, z);
      spectrum.im[0] = spectrum.im[count] = 0;
      Array::write(pairs_out, spectrum, count + 1, scale / 2);
    } else if (kind_ == FourierKind::from_real) {
      for (Index i = 0; i < count; ++i) z.set(i, from[i * stride], 0);
      complex(z, work);
      z.im[0] = 0;
      Array::write(pairs_out, z, count / 2 + 1, scale);
    } else if (is_halved()) {
      const Array spectrum = take(rest, count + 1);
      Array::read(spectrum, pairs_in, count + 1);
      spectrum.im[0] = spectrum.im[count] = 0;
      untangle(z, spectrum);
      complex(z.swapped(), work);
      Array::write({to, 2 * stride, stride}, z, count, scale);
    } else {
      Array::read(z, pairs_in, count / 2 + 1);
      z.im[0] = 0;
      for (Index k = 1; k <= count / 2; ++k) z.set(count - k, z.re[k], -z.im[k]);
      complex(z.swapped(), work);
      for (Index i = 0; i < count; ++i) to[i * stride] = z.re[i] * scale;
    }
  }

 private:
  using Array = Planes<T, Arch>;
  using Value = Complex<T, Arch>;
  using Side = Columns<T, Arch>;
  static constexpr Index lanes = Array::lanes;
  static constexpr Index row = Side::row;
  static_assert(lanes <= FourierLengths::most_lanes);

  bool is_halved() const { return lengths_.complex != n_; }
  bool is_convolved() const { return lengths_.padded != lengths_.complex; }

  /// An array at `memory`, which moves past it.
  static Array take(T*& memory, Index count) {
    const Index size = round_up(count, lanes) + 2 * lanes;
    T* const first = std::exchange(memory, memory + 2 * size) + lanes;
    return {first, first + size};
  }

  /// The forward transform of `lengths_.complex` numbers, in place.
  TENON_NOINLINE void complex(Array z, T* work) const {
    if (!is_convolved()) return factored(z, work);
    multiply(z, chirp_, lengths_.complex);
    for (Index i = lengths_.complex; i < lengths_.padded; i += lanes) z.store(i, {T{0}, T{0}});
    factored(z, work);
    multiply(z, chirp_spectrum_, lengths_.padded);
    factored(z.swapped(), work);
    multiply(z, chirp_, lengths_.complex);
  }

  TENON_NOINLINE static void multiply(Array z, Array factors, Index count) {
    for (Index i = 0; i < count; i += lanes) z.store(i, z.load(i) * factors.load(i));
  }

  /// The forward transform of `lengths_.padded` numbers, in place. Lanes past the end of a row
  /// hold junk, which never meets another lane.
  TENON_NOINLINE void factored(Array z, T* work) const {
    const Index height = first_.length;
    const Index width = second_.length;
    const Index strip_size = round_up(width, lanes) * row;  // of the transposed matrix
    T* const strip = work;
    T* const other = strip + round_up((std::max)(height, width), lanes) * row;
    T* const transposed = other + (other - strip);

    Array twiddles = twiddles_;
    for (Index column = 0; column < width; column += lanes) {
      const Array columns = first_.run(z + column, width, strip, other);
      for (Index top = 0; top < height; top += lanes, twiddles = twiddles + lanes * row) {
        T* const square = transposed + top / lanes * strip_size + column * row;
        twiddle_and_transpose(Side::strip_at(square), columns + top * row, twiddles);
      }
    }
    // From the last strip, so that what it writes past the end of each row is overwritten.
    for (Index column = (height - 1) / lanes * lanes; column >= 0; column -= lanes) {
      const Array from = Side::strip_at(transposed + column / lanes * strip_size);
      const Array columns = second_.run(from, row, strip, other);
      for (Index i = 0; i < width; ++i) z.store(i * height + column, columns.load(i * row));
    }
  }

  TENON_INLINE static void twiddle_and_transpose(Array to, Array from, Array twiddles) {
    typename Array::Batch re[lanes], im[lanes];
    TENON_UNROLL(16)
    for (Index i = 0; i < lanes; ++i) {
      const Value z = from.load(i * row) * twiddles.load(i * row);
      re[i] = z.re;
      im[i] = z.im;
    }
    transpose_square(re);
    TENON_UNROLL(16)
    for (Index i = 0; i < lanes; ++i) re[i].store_unaligned(to.re + i * row);
    transpose_square(im);
    TENON_UNROLL(16)
    for (Index i = 0; i < lanes; ++i) im[i].store_unaligned(to.im + i * row);
  }

  /// Turns the transform of reals taken in pairs into twice their own, or with the conjugate table
  /// the other way. Each has the frequencies from 0 to n / 2.
  TENON_NOINLINE void untangle(Array to, Array from) const {
    const Index count = lengths_.complex;
    const Array factors = untangling_;
    for (Index k = 0; 2 * k <= count; k += lanes) {
      const Index mirror = count - k - (lanes - 1);
      const Value a = from.load(k);
      const Value b = from.load(mirror).reversed().conjugate();
      const Value even = a + b;
      const Value odd = (a - b) * factors.load(k);
      to.store(mirror, (even - odd).conjugate().reversed());
      to.store(k, even + odd);
    }
  }

  /// The matrix that takes the fewest vectors through a pass. The first side has a pass, or else
  /// the matrix is one element.
  void choose_sides() {
    const Index total = lengths_.padded;
    const auto vectors = [](const Side& side, Index columns) {
      return round_up(columns, lanes) * side.length * (side.passes + 1);
    };
    Index least = std::numeric_limits<Index>::max();
    for (Index shorter = 1; shorter * shorter <= total; ++shorter) {
      if (total % shorter != 0 || total / shorter > lengths_.longest_side()) continue;
      const Side first(total / shorter), second(shorter);
      const Index cost = vectors(first, second.length) + vectors(second, first.length);
      if (cost > least) continue;
      least = cost;
      first_ = first;
      second_ = second;
    }
  }

  void tabulate_twiddles(T*& tables, T* work) {
    const Roots<T, Arch> roots(lengths_.padded, work);
    const Index height = first_.length;
    const Index width = second_.length;
    first_.roots = take(tables, height);
    second_.roots = take(tables, width);
    for (Index k = 0; k < height; ++k) roots.put(first_.roots, k, k * width);
    for (Index k = 0; k < width; ++k) roots.put(second_.roots, k, k * height);
    twiddles_ = Side::strip_at(tables);
    for (Index column = 0; column < width; column += lanes) {
      for (Index k = 0; k < round_up(height, lanes); ++k, tables += row) {
        for (Index j = column; j < column + lanes; ++j) {
          roots.put(Side::strip_at(tables), j - column, k < height && j < width ? k * j : 0);
        }
      }
    }
  }

  /// -i exp(-2 pi i k / n), or its conjugate.
  void tabulate_untangling(T*& tables, T* work) {
    const Roots<T, Arch> roots(n_, work);
    const Index count = lengths_.complex / 2 + lanes;
    untangling_ = take(tables, count);
    for (Index k = 0; k < count; ++k) {
      roots.put(untangling_.swapped(), k, k < n_ ? k : 0);
      if (kind_ == FourierKind::from_real) untangling_.im[k] = -untangling_.im[k];
    }
  }

  /// exp(-pi i k^2 / count), and the transform of its conjugate from 1 - count to count - 1.
  void tabulate_chirp(T*& tables, T* work) {
    const auto [count, padded] = lengths_;
    const Roots<T, Arch> roots(2 * count, work);
    chirp_ = take(tables, count);
    chirp_spectrum_ = take(tables, padded);
    for (Index k = 0; k < padded; ++k) chirp_spectrum_.set(k, 0, 0);
    for (Index k = 0, square = 0; k < count; square += 2 * k++ + 1) {
      if (square >= 2 * count) square -= 2 * count;
      roots.put(chirp_, k, square);
      const T re = chirp_.re[k] / T(padded), im = -chirp_.im[k] / T(padded);
      chirp_spectrum_.set(k, re, im);
      chirp_spectrum_.set(k == 0 ? 0 : padded - k, re, im);
    }
    factored(chirp_spectrum_, work);
  }

  FourierKind kind_;
  Index n_;
  FourierLengths lengths_;
  Side first_;
  Side second_;
  Array twiddles_{};  // in strips, as the first side leaves the matrix
  Array untangling_{};
  Array chirp_{};
  Array chirp_spectrum_{};
};

}  // namespace TENON_NAMESPACE::detail::cpu::fourier
