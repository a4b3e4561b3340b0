#pragma once

#include <algorithm>

#include <tenon/cpu/gemm.hpp>
#include <tenon/cpu/narrow/matrices.hpp>

// Products of floats and a narrow matrix, whose elements become floats on their way.
namespace TENON_NAMESPACE::detail::cpu {

/// The floats of y = x m, which are dense. A thread computes some of the columns.
struct NarrowJob {
  GemmSizes sizes;
  const float* x;
  float* y;
};

/// Widens a slab of the matrix at a time, for the kernel of floats to multiply by.
template <class Arch>
struct BySlabs {
  static constexpr Index depth = CodeMatrix<Arch>::longest_part;
  static constexpr Index columns = 96;

  static constexpr Index scratch_bytes(Index rows) {
    return 4 * depth * columns + gemm_scratch_bytes<Arch, float>({rows, columns, depth});
  }

  /// The matrix is [columns, depth] if it `is_transposed`. The part starts at a multiple of 32.
  static void run(const NarrowJob& job, const auto& matrix, bool is_transposed, Interval part,
                  float* slab) {
    const GemmSizes& sizes = job.sizes;
    for (Index column = part.begin; column < part.end; column += columns) {
      const Interval across = Interval::from(column, columns, part.end);
      Index k = 0;
      do {
        const Interval down = Interval::from(k, depth, sizes.depth);
        const Interval rows = is_transposed ? across : down;
        const Index stride = is_transposed ? depth : columns;
        for (Index row = rows.begin; row < rows.end && down.size() > 0; ++row) {
          matrix.widen(row, is_transposed ? down : across, slab + (row - rows.begin) * stride);
        }
        const MatrixRef<float> wide{slab, stride, 1};
        gemm<Arch, float>({sizes.rows, across.size(), down.size()}, {job.x + k, sizes.depth, 1},
                          is_transposed ? wide.transposed() : wide,
                          MatrixTarget<float>{job.y + column, sizes.columns, k > 0},
                          slab + depth * columns);
      } while ((k += depth) < sizes.depth);
    }
  }
};

/// A model's weights come from memory at each token. One core reads that fastest as a few streams
/// that lie far apart.
inline constexpr int weight_streams = 4;

/// For few rows of x and a matrix [columns, depth], fills a part of y's columns. Each stream takes
/// its share of those, a vector of them at a time, of which `prepare(stream, columns)` is told.
/// `dots(row of x, columns, i, sums)` is given those of every stream, and gives for number i of
/// each a vector whose lanes add up to the result.
template <class Arch>
TENON_INLINE void multiply_by_dots(const NarrowJob& job, Interval part, const auto& prepare,
                                   const auto& dots) {
  constexpr Index lanes = Floats<Arch>::size;
  const Index share = round_up(part.size(), weight_streams) / weight_streams;
  for (Index done = 0; done < share; done += lanes) {
    const Index count = (std::min)(lanes, share - done);
    Index firsts[weight_streams];
    for (int stream = 0; stream < weight_streams; ++stream) {
      // The last streams may run out, and then go over the same columns again.
      firsts[stream] = (std::min)(part.begin + stream * share + done, part.end - count);
      prepare(stream, Interval{firsts[stream], firsts[stream] + count});
    }
    for (Index row = 0; row < job.sizes.rows; ++row) {
      Floats<Arch> products[weight_streams][Floats<Arch>::size];
      TENON_UNROLL(1)
      for (Index i = 0; i < lanes; ++i) {
        Floats<Arch> sums[weight_streams];
        TENON_UNROLL(4)
        for (auto& sum : sums) sum = Floats<Arch>(0.F);
        if (i < count) dots(row, firsts, i, sums);
        TENON_UNROLL(4)
        for (int stream = 0; stream < weight_streams; ++stream) products[stream][i] = sums[stream];
      }
      for (int stream = 0; stream < weight_streams; ++stream) {
        write_sum(job.y + row * job.sizes.columns + firsts[stream], sum_each_row(products[stream]),
                  count, false);
      }
    }
  }
}

/// That for a matrix whose elements widen as they are loaded.
template <class Arch>
TENON_NOINLINE void multiply_by_widened_dots(const NarrowJob& job, const auto matrix,
                                             Interval part) {
  constexpr Index lanes = Floats<Arch>::size;
  const Index depth = job.sizes.depth;
  const auto dots = [&](Index row, const auto& firsts, Index i, auto& sums) TENON_INLINE_LAMBDA {
    const float* const x = job.x + row * depth;
    const auto add = [&](Index k, Index count) TENON_INLINE_LAMBDA {
      const Floats<Arch> factor = load_floats<Arch>(x + k, count);
      TENON_UNROLL(4)
      for (int stream = 0; stream < weight_streams; ++stream) {
        sums[stream] = xsimd::fma(factor, matrix.load(firsts[stream] + i, k, count), sums[stream]);
      }
    };
    Index k = 0;
    for (; k + lanes <= depth; k += lanes) add(k, lanes);
    if (k < depth) add(k, depth - k);
  };
  multiply_by_dots<Arch>(job, part, [](int /*stream*/, Interval /*columns*/) {}, dots);
}

/// Whether dots suit a product better than slabs.
constexpr bool takes_dots(const GemmSizes& sizes, bool is_transposed) {
  return is_transposed && sizes.rows <= 5;
}

template <class Arch>
void multiply_by_widening(const NarrowJob& job, const auto& matrix, bool is_transposed,
                          Interval part, float* scratch) {
  takes_dots(job.sizes, is_transposed)
      ? multiply_by_widened_dots<Arch>(job, matrix, part)
      : BySlabs<Arch>::run(job, matrix, is_transposed, part, scratch);
}

}  // namespace TENON_NAMESPACE::detail::cpu
