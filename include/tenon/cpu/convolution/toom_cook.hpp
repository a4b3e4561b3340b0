#pragma once

// The transforms of Winograd's minimal filtering (Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks"). For a tile of m places and r taps along one axis, take m + r - 1
// points. Then
//
//   sum over i, j of  image[i + j] * filter[j] * response[i]
//     = sum over points p of  (I image)[p] * (F filter)[p] * (R response)[p]
//
// where R and F evaluate polynomials at the points, and I is the transposed interpolation. So any
// part of a convolution is the product of the other two at each point, brought back by the
// transpose of its own matrix.

#include <cstddef>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/panel.hpp>
#include <tenon/ir/convolution.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The matrix of one part, by point and by element. The points are 0, pairs of opposites, and
/// infinity. The rows of a pair differ only in the signs of their odd elements.
struct PointMatrix {
  float at[8][8]{};

  constexpr PointMatrix(Convolution::Part part, int points, int size) {
    // Spaced closer than the usual 1, 2 and 1/2, these lose several times less to rounding.
    const double finite[3][7] = {
        {0, 1, -1}, {0, 0.625, -0.625, 1.5, -1.5}, {0, 0.5, -0.5, 1, -1, 1.875, -1.875}};
    const double* const point = finite[points / 2 - 2];
    const int last = points - 1;
    for (int p = 0; p < points; ++p) {
      double vanishing[9] = {1};  // the polynomial whose roots are the other finite points
      double value = 1;           // of that, at this point
      for (int q = 0; q < last; ++q) {
        if (q == p) continue;
        for (int j = last; j >= 0; --j) {
          vanishing[j] = (j > 0 ? vanishing[j - 1] : 0) - point[q] * vanishing[j];
        }
        if (p < last) value *= point[p] - point[q];
      }
      double power = part == Convolution::filter ? 1 / value : 1;
      for (int j = 0; j < size; ++j) {
        const double evaluated = p < last ? power : j == size - 1 ? 1 : 0;
        at[p][j] = float(part == Convolution::image ? vanishing[j] : evaluated);
        if (p < last) power *= point[p];
      }
    }
  }
};

/// A row of square tiles in a buffer of panels.
struct Tiles {
  float* data;
  Index down;    // from an element of a tile to the one below
  Index across;  // and to the one beside it
  Index next;    // from a tile to the next
};

/// Transforms `count` tiles, in the first `used` lanes of their panels.
using TileTransform = void (*)(Tiles from, Tiles to, Index count, Index used);

/// Takes tiles of `Size` squared elements of a part to the points, or back.
template <class Arch, Convolution::Part Part, int Points, int Size>
class PointTransform {
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index lanes = Batch::size;
  static constexpr PointMatrix matrix{Part, Points, Size};

 public:
  /// On the way back the image's tiles overlap, so they are added to `to`.
  template <bool Back>
  static void run(Tiles from, Tiles to, Index count, Index used) {
    constexpr int in = Back ? Points : Size;
    constexpr int out = Back ? Size : Points;
    for (Index tile = 0; tile < count; ++tile) {
      for (Index lane = 0; lane < used; lane += lanes) {
        const float* const source = from.data + tile * from.next + lane;
        float* const target = to.data + tile * to.next + lane;
        alignas(Batch) float half[std::size_t{in * out * lanes}];
        TENON_UNROLL(1)
        for (int i = 0; i < in; ++i) {
          line<Back, false>(source + i * from.down, from.across, half + i * lanes, in * lanes);
        }
        TENON_UNROLL(1)
        for (int j = 0; j < out; ++j) {
          line<Back, Back && Part == Convolution::image>(half + j * in * lanes, lanes,
                                                         target + j * to.across, to.down);
        }
      }
    }
  }

 private:
  /// The sum of `factor(i) * x[i]` over every `period`th i from `first`. The factors are constants,
  /// so once this is unrolled, zeros cost nothing, and neither does a leading one.
  template <int Count>
  TENON_INLINE static Batch dot(const Batch* x, int first, int period, const auto& factor) {
    Batch sum(0.F);
    bool started = false;
    TENON_UNROLL(8)
    for (int i = 0; i < Count; ++i) {
      if (i % period != first || factor(i) != 1) continue;
      sum = started ? sum + x[i] : x[i];
      started = true;
    }
    TENON_UNROLL(8)
    for (int i = 0; i < Count; ++i) {
      if (i % period != first || factor(i) == 1 || factor(i) == 0) continue;
      sum = started ? xsimd::fma(Batch(factor(i)), x[i], sum) : Batch(factor(i)) * x[i];
      started = true;
    }
    return sum;
  }

  template <bool Back, bool Adds>
  TENON_INLINE static void line(const float* from, Index from_step, float* to, Index to_step) {
    const auto put = [&](int i, Batch value) TENON_INLINE_LAMBDA {
      if constexpr (Adds) value += Batch::load_unaligned(to + i * to_step);
      value.store_unaligned(to + i * to_step);
    };
    constexpr int in = Back ? Points : Size;
    Batch x[std::size_t{in}];
    TENON_UNROLL(8)
    for (int i = 0; i < in; ++i) x[i] = Batch::load_unaligned(from + i * from_step);
    if constexpr (Back) {
      TENON_UNROLL(4)
      for (int p = 1; p < Points - 1; p += 2) {
        const Batch difference = x[p] - x[p + 1];
        x[p] += x[p + 1];
        x[p + 1] = difference;
      }
      TENON_UNROLL(8)
      for (int j = 0; j < Size; ++j) {
        // An even element takes the sum of each pair, and an odd one the difference.
        put(j, dot<Points>(x, 0, 1, [j](int p) TENON_INLINE_LAMBDA {
              if (p == 0 || p == Points - 1) return matrix.at[p][j];
              return (p + j) % 2 == 1 ? matrix.at[p - j % 2][j] : 0.F;
            }));
      }
    } else {
      const auto row = [&](int p, int first, int period) TENON_INLINE_LAMBDA {
        return dot<Size>(x, first, period,
                         [p](int j) TENON_INLINE_LAMBDA { return matrix.at[p][j]; });
      };
      put(0, row(0, 0, 1));
      TENON_UNROLL(4)
      for (int p = 1; p < Points - 1; p += 2) {
        const Batch even = row(p, 0, 2);
        const Batch odd = row(p, 1, 2);
        put(p, even + odd);
        put(p + 1, even - odd);
      }
      put(Points - 1, row(Points - 1, 0, 1));
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
