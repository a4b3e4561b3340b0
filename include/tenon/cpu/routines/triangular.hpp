#pragma once

#include <algorithm>
#include <concepts>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/gemm.hpp>
#include <tenon/cpu/gemm/square.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/cpu/routines/call.hpp>

// Triangular systems, and how all the factorisations treat sizes. A small matrix takes plain loops,
// which are unrolled if its size is Known. Any other is halved until it is small, which leaves most
// of the work to `gemm`.
namespace TENON_NAMESPACE::detail::cpu {

inline constexpr Index small_matrix = 16;

/// The type of a length that is Known and small. Such a matrix needs no `gemm` and no scratch.
template <class Length>
concept KnownSmall = !std::same_as<Length, Index> && Length::value <= small_matrix;

/// A length that stays Known only if it is small, so that larger sizes share their code.
template <class Length>
TENON_INLINE auto if_small(Length n) {
  if constexpr (KnownSmall<Length>) {
    return n;
  } else {
    return Index{n};
  }
}

/// Calls `body` with each index in [begin, end), which lies within [0, n).
template <class Length>
TENON_INLINE void for_range(Length /*n*/, Index begin, Index end, const auto& body) {
  if constexpr (KnownSmall<Length>) {
    repeat(Fixed<Length::value>{}, [&](Index i) TENON_INLINE_LAMBDA {
      if (i >= begin && i < end) body(i);
    });
  } else {
    for (Index i = begin; i < end; ++i) body(i);
  }
}

/// Where a matrix that is not small is cut.
constexpr Index first_half(Index n) { return round_up(n / 2, small_matrix); }

/// An n x n matrix of which one triangle is read.
template <class T>
struct Triangle {
  MatrixRef<T> matrix;
  bool is_upper;
  bool is_unit;  // its diagonal is ones

  TENON_INLINE Triangle from(Index k) const { return {matrix.from(k, k), is_upper, is_unit}; }
  TENON_INLINE Triangle transposed() const { return {matrix.transposed(), !is_upper, is_unit}; }
};

/// The rows of a matrix, each of `columns` adjacent elements.
template <class T>
struct Rows {
  T* data;
  Index stride;
  Index columns;

  TENON_INLINE T* operator[](Index row) const { return data + row * stride; }
  TENON_INLINE Rows from(Index row) const { return {(*this)[row], stride, columns}; }
  TENON_INLINE MatrixRef<T> matrix() const { return {data, stride, 1}; }
};

/// Substitution for a small triangle. `Value` is one element of a row of x, or a vector of them.
template <class Value, class T>
TENON_INLINE void substitute(Triangle<T> t, auto n, const auto& load, const auto& store) {
  const auto row = [&](Index i) TENON_INLINE_LAMBDA { return t.is_upper ? n - 1 - i : i; };
  const auto element = [&](Index i, Index j) TENON_INLINE_LAMBDA {
    return Value(*t.matrix.from(row(i), row(j)).data);
  };
  Value solved[small_matrix];
  for_range(n, 0, n, [&](Index i) TENON_INLINE_LAMBDA {
    Value rest = Value(T{}) - load(row(i));
    for_range(n, 0, i, [&](Index j) TENON_INLINE_LAMBDA { rest -= element(i, j) * solved[j]; });
    solved[i] = t.is_unit ? rest : rest / element(i, i);
    store(row(i), solved[i]);
  });
}

template <class Arch, class T>
TENON_NOINLINE void substitute_rows(Triangle<T> t, auto n, Rows<T> x) {
  using Batch = xsimd::batch<T, Arch>;
  for (Index column = 0; column < x.columns; column += Index{Batch::size}) {
    const Index count = std::min(x.columns - column, Index{Batch::size});
    substitute<Batch>(
        t, n, [&](Index i) TENON_INLINE_LAMBDA { return load_some<Arch>(x[i] + column, count); },
        [&](Index i, Batch value)
            TENON_INLINE_LAMBDA { write_sum(x[i] + column, value, count, false); });
  }
}

template <class Arch, class T>
TENON_INLINE void solve_small_negated(Triangle<T> t, auto n, Rows<T> x) {
  if (x.columns != 1) return substitute_rows<Arch>(t, n, x);
  substitute<T>(
      t, n, [&](Index i) TENON_INLINE_LAMBDA { return *x[i]; },
      [&](Index i, T value) TENON_INLINE_LAMBDA { *x[i] = value; });
}

/// x = -t^-1 x, with the sign that lets `gemm` add where it would have to subtract. `scratch` is
/// for a product of n x n and n x columns.
template <class Arch, class T>
TENON_NOINLINE void solve_negated(Triangle<T> t, Index n, Rows<T> x, void* scratch) {
  if (n <= small_matrix) return solve_small_negated<Arch>(t, n, x);
  const Index count = first_half(n);
  const Index first = t.is_upper ? n - count : 0;
  const Index second = t.is_upper ? 0 : count;
  solve_negated<Arch>(t.from(first), count, x.from(first), scratch);
  gemm<Arch>({n - count, x.columns, count}, t.matrix.from(second, first), x.from(first).matrix(),
             MatrixTarget<T>{x[second], x.stride, true}, scratch);
  solve_negated<Arch>(t.from(second), n - count, x.from(second), scratch);
}

template <class Arch, class T>
TENON_INLINE void solve_negated(Triangle<T> t, KnownSmall auto n, Rows<T> x, void* /*scratch*/) {
  solve_small_negated<Arch>(t, n, x);
}

/// Writes the transpose of the first `rows` of `from`.
template <class Arch, class T>
TENON_NOINLINE void transpose_into(Rows<T> from, Index rows, Rows<T> to) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  for (Index row = 0; row < rows; row += lanes) {
    const Index height = std::min(rows - row, lanes);
    for (Index column = 0; column < from.columns; column += lanes) {
      const Index width = std::min(from.columns - column, lanes);
      Batch square[Batch::size];
      TENON_UNROLL(16)
      for (Index i = 0; i < lanes; ++i) {
        square[i] = load_some<Arch>(from[row + std::min(i, height - 1)] + column, width);
      }
      transpose_square(square);
      for (Index i = 0; i < width; ++i) write_sum(to[column + i] + row, square[i], height, false);
    }
  }
}

/// Zeros come out positive.
template <class Arch, class T>
TENON_INLINE void negate(Rows<T> x, Index rows) {
  using Batch = xsimd::batch<T, Arch>;
  for (Index row = 0; row < rows; ++row) {
    Index at = 0;
    for (; at + Index{Batch::size} <= x.columns; at += Index{Batch::size}) {
      (Batch(T{}) - Batch::load_unaligned(x[row] + at)).store_unaligned(x[row] + at);
    }
    for (; at < x.columns; ++at) x[row][at] = 0 - x[row][at];
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
