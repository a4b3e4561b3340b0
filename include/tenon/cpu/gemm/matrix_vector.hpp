#pragma once

// Products with a single row: y = x * m. Each element of m is used once, so nothing is packed.

#include <algorithm>
#include <cstddef>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/gemm/square.hpp>
#include <tenon/cpu/gemm/tile.hpp>
#include <tenon/cpu/simd/partial.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The most elements of x, or of y, that are worked on at a time, so that both stay in L1.
inline constexpr Index matrix_vector_chunk = 2048;

/// A weighted sum of the contiguous rows of m, over `Vectors` whole vectors of columns, or over
/// the first `count` lanes of a single one.
template <class Arch, class T, int Vectors>
TENON_INLINE void combine_rows(MatrixRef<T> x, MatrixRef<T> m, Index depth, T* y, Index count,
                               bool accumulate) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  using Sums = Batch[std::size_t{Vectors}];

  const auto add_row = [&](Sums& sums, Index k) TENON_INLINE_LAMBDA {
    const Batch weight(*x.from(0, k).data);
    const T* const row = m.from(k, 0).data;
    TENON_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) {
      const Batch part =
          count == lanes ? Batch::load_unaligned(row + v * lanes) : load_first<Arch>(row, count);
      sums[v] = xsimd::fma(weight, part, sums[v]);
    }
  };

  // Two sets of sums hide the latency of the additions.
  Sums even, odd;
  TENON_UNROLL(4)
  for (int v = 0; v < Vectors; ++v) even[v] = odd[v] = Batch(T{});
  for (Index k = 1; k < depth; k += 2) {
    add_row(even, k - 1);
    add_row(odd, k);
  }
  if (depth % 2 != 0) add_row(even, depth - 1);
  TENON_UNROLL(4)
  for (int v = 0; v < Vectors; ++v) write_sum(y + v * lanes, even[v] + odd[v], count, accumulate);
}

/// y = x * m where the rows of m are contiguous, `step` of them at a time.
template <class Arch, class T>
TENON_NOINLINE void multiply_by_rows(MatrixRef<T> x, MatrixRef<T> m, Index depth, Index columns,
                                     Index step, T* y) {
  constexpr Index lanes = xsimd::batch<T, Arch>::size;
  constexpr int vectors = 4;
  for (Index k = 0; k < depth; k += step) {
    const Index height = (std::min)(step, depth - k);
    Index j = 0;
    for (; j + vectors * lanes <= columns; j += vectors * lanes) {
      combine_rows<Arch, T, vectors>(x.from(0, k), m.from(k, j), height, y + j, lanes, k > 0);
    }
    for (; j < columns; j += lanes) {
      const Index count = (std::min)(lanes, columns - j);
      combine_rows<Arch, T, 1>(x.from(0, k), m.from(k, j), height, y + j, count, k > 0);
    }
  }
}

/// The dot products of x with the first `count` contiguous columns of m, one in each lane. `Most`
/// is a power of two, from `count` up to the lanes.
template <class Arch, Index Most, class T>
TENON_INLINE xsimd::batch<T, Arch> dot_columns(const T* x, MatrixRef<T> m, Index depth,
                                               Index count) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  constexpr Index group = Most < 4 ? Most : 4;

  Batch products[std::size_t{Most}];
  TENON_UNROLL(1)
  for (Index j = 0; j < Most; j += group) {
    const T* columns[std::size_t{group}];
    Batch sums[std::size_t{group}];
    TENON_UNROLL(4)
    for (Index i = 0; i < group; ++i) {
      columns[i] = m.from(0, j + i < count ? j + i : count - 1).data;
      sums[i] = Batch(T{});
    }
    const auto add = [&](Index k, auto load) TENON_INLINE_LAMBDA {
      const Batch part = load(x + k);
      TENON_UNROLL(4)
      for (Index i = 0; i < group; ++i) sums[i] = xsimd::fma(part, load(columns[i] + k), sums[i]);
    };
    if (j < count) {
      Index k = 0;
      for (; k + lanes <= depth; k += lanes) {
        add(k, [](const T* from) TENON_INLINE_LAMBDA { return Batch::load_unaligned(from); });
      }
      if (const Index rest = depth - k; rest > 0) {
        add(k, [rest](const T* from) TENON_INLINE_LAMBDA { return load_first<Arch>(from, rest); });
      }
    }
    TENON_UNROLL(4)
    for (Index i = 0; i < group; ++i) products[j + i] = sums[i];
  }
  return sum_each_row(products);
}

/// y = x * m where the columns of m are contiguous. `scratch` holds a chunk of x.
template <class Arch, class T>
TENON_NOINLINE void multiply_by_columns(MatrixRef<T> x, MatrixRef<T> m, Index depth, Index columns,
                                        T* y, T* scratch) {
  constexpr Index lanes = xsimd::batch<T, Arch>::size;
  for (Index k = 0; k < depth; k += matrix_vector_chunk) {
    const Index height = (std::min)(matrix_vector_chunk, depth - k);
    const T* dense_x = x.from(0, k).data;
    if (x.column_stride != 1) {
      for (Index i = 0; i < height; ++i) scratch[i] = dense_x[i * x.column_stride];
      dense_x = scratch;
    }
    for (Index j = 0; j < columns; j += lanes) {
      const Index count = (std::min)(lanes, columns - j);
      const auto sums = dot_columns<Arch, lanes>(dense_x, m.from(k, j), height, count);
      write_sum(y + j, sums, count, k > 0);
    }
  }
}

/// Computes part of a product that has one row or one column, and no empty axis. Returns false,
/// having done nothing, if the matrix is contiguous along neither axis.
template <class Arch, class T>
TENON_INLINE bool try_matrix_vector(const GemmOperands<T>& operands, const Block& part, T* scratch,
                                    Epilogue epilogue) {
  // A single column of c lies in memory just as its transpose does.
  const GemmSizes sizes = operands.sizes;
  const bool one_row = sizes.rows == 1;
  const MatrixRef<T> x = one_row ? operands.a : operands.b.transposed();
  const MatrixRef<T> m = one_row ? operands.b : operands.a.transposed();
  const Index length = one_row ? sizes.columns : sizes.rows;

  const bool by_rows = length == 1 ? m.row_stride != 1 : m.column_stride == 1;
  if (!by_rows && m.row_stride != 1) return false;
  // Long rows are each a stream of their own, and a prefetcher follows only so many.
  const Index rows_at_once = length > 256 ? 8 : 64;

  const Index limit = one_row ? part.column_end : part.row_end;
  for (Index begin = one_row ? part.column_begin : part.row_begin; begin < limit;
       begin += matrix_vector_chunk) {
    const Index end = (std::min)(begin + matrix_vector_chunk, limit);
    T* const y = operands.c.data + begin;
    if (by_rows) {
      multiply_by_rows<Arch>(x, m.from(0, begin), sizes.depth, end - begin, rows_at_once, y);
    } else {
      multiply_by_columns<Arch>(x, m.from(0, begin), sizes.depth, end - begin, y, scratch);
    }
    epilogue(one_row ? Block{0, 1, begin, end} : Block{begin, end, 0, 1});
  }
  return true;
}

/// Computes part of a product with so few columns that tiles would leave most lanes idle, as long
/// dot products. Returns false, having done nothing, for any other.
template <class Arch, class T>
TENON_INLINE bool try_few_columns(const GemmOperands<T>& operands, const Block& part, T* scratch,
                                  Epilogue epilogue) {
  constexpr Index lanes = xsimd::batch<T, Arch>::size;
  const auto& [sizes, a, b, c, packed_b, bias] = operands;
  if (2 * sizes.columns > lanes || sizes.depth < 16 * lanes) return false;
  if (a.column_stride != 1 || b.row_stride != 1 || c.accumulate) return false;
  for (Index row = part.row_begin; row < part.row_end; ++row) {
    multiply_by_columns<Arch>(a.from(row, 0), b, sizes.depth, sizes.columns,
                              c.data + row * c.row_stride, scratch);
  }
  epilogue(part);
  return true;
}

}  // namespace TENON_NAMESPACE::detail::cpu
