#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/routines/triangular.hpp>

// LU with partial pivoting, in place, in the form of ops::Lu. A zero pivot eliminates nothing.
namespace TENON_NAMESPACE::detail::cpu {

template <class Arch, class T>
TENON_INLINE void factor_small_lu(T* a, auto n) {
  for_range(n, 0, n, [&](Index k) TENON_INLINE_LAMBDA {
    T* const top = a + k * n;
    Index chosen = k;
    T most = std::abs(top[k]);
    for_range(n, k + 1, n, [&](Index i) TENON_INLINE_LAMBDA {
      const T size = std::abs(a[i * n + k]);
      chosen = size > most ? i : chosen;
      most = size > most ? size : most;
    });
    a[n * n + k] = T(chosen);
    if (most == 0) return;
    T pivot_row[small_matrix];
    for_range(n, 0, n, [&](Index j) TENON_INLINE_LAMBDA {
      pivot_row[j] = std::exchange(a[chosen * n + j], top[j]);
      top[j] = pivot_row[j];
    });
    for (Index i = k + 1; i < n; ++i) {
      T* const row = a + i * n;
      const T multiple = row[k] /= pivot_row[k];
      for_range(n, k + 1, n,
                [&](Index j) TENON_INLINE_LAMBDA { row[j] -= multiple * pivot_row[j]; });
    }
  });
}

/// x = a^-1 b from the factors of a small a. A vector of columns stays in registers throughout.
template <class Arch, class T>
TENON_INLINE void solve_small_lu(const T* lu, auto n, const T* b, auto columns, T* x) {
  using Batch = xsimd::batch<T, Arch>;
  const T* rows[small_matrix];
  for (Index k = 0; k < n; ++k) rows[k] = b + k * columns;
  for (Index k = 0; k < n; ++k) std::swap(rows[k], rows[Index(lu[n * n + k])]);
  for (Index at = 0; at < columns; at += Index{Batch::size}) {
    const Index count = std::min(columns - at, Index{Batch::size});
    Batch midway[small_matrix];
    substitute<Batch>(
        Triangle<T>{{lu, n, 1}, /*is_upper=*/false, /*is_unit=*/true}, n,
        [&](Index i) TENON_INLINE_LAMBDA { return load_some<Arch>(rows[i] + at, count); },
        [&](Index i, Batch value) TENON_INLINE_LAMBDA { midway[i] = value; });
    substitute<Batch>(
        Triangle<T>{{lu, n, 1}, /*is_upper=*/true, /*is_unit=*/false}, n,
        [&](Index i) TENON_INLINE_LAMBDA { return midway[i]; },
        [&](Index i, Batch value)
            TENON_INLINE_LAMBDA { write_sum(x + i * columns + at, value, count, false); });
  }
}

/// Halves the columns until they make a narrow panel, which is factored in a transposed copy.
template <class Arch, class T>
class BlockedLu {
 public:
  static constexpr Index scratch_bytes(Index n) {
    return std::max(gemm_scratch_bytes<Arch, T>({n, n, n}),
                    small_matrix * panel_stride(n) * Index{sizeof(T)});
  }

  BlockedLu(T* a, Index n, void* scratch) : a_{a, n, n}, n_(n), scratch_(scratch) {}

  /// The columns [begin, end), which those before them have updated.
  TENON_NOINLINE void factor(Index begin, Index end) const {
    if (end - begin <= small_matrix) return factor_panel(begin, end - begin);
    const Index count = first_half(end - begin);
    const Index middle = begin + count;
    factor(begin, middle);
    const Rows<T> right{a_[begin] + middle, n_, end - middle};
    solve_negated<Arch>(Triangle<T>{a_.matrix().from(begin, begin), false, true}, count, right,
                        scratch_);
    gemm<Arch>({n_ - middle, right.columns, count}, a_.matrix().from(middle, begin), right.matrix(),
               MatrixTarget<T>{right[count], n_, true}, scratch_);
    negate<Arch>(right, count);
    factor(middle, end);
  }

 private:
  using Batch = xsimd::batch<T, Arch>;
  static constexpr Index lanes = Batch::size;

  /// A vector may start at any element of a column.
  static constexpr Index panel_stride(Index height) { return round_up(height, lanes) + lanes; }

  void factor_panel(Index first, Index width) const {
    const Index height = n_ - first;
    const Rows<T> block{a_[first] + first, n_, width};
    const Rows<T> columns{static_cast<T*>(scratch_), panel_stride(height), height};
    transpose_into<Arch>(block, height, columns);
    for (Index k = 0; k < width; ++k) {
      std::fill(columns[k] + height, columns[k + 1], T{});
    }
    for (Index k = 0; k < width; ++k) {
      const Index chosen = update_column(columns, k);
      a_[n_][first + k] = T(first + chosen);
      for (Index j = 0; j < width; ++j) std::swap(columns[j][k], columns[j][chosen]);
      swap_rows(first + k, first + chosen);
      const T pivot = columns[k][k];
      for (Index i = k + 1; pivot != 0 && i < height; i += lanes) {
        (Batch::load_unaligned(columns[k] + i) / pivot).store_unaligned(columns[k] + i);
      }
    }
    transpose_into<Arch>(columns, width, block);
  }

  /// Applies the earlier columns of a panel to column k, and returns the row of its pivot.
  static Index update_column(Rows<T> columns, Index k) {
    T* const column = columns[k];
    for (Index i = 1; i < k; ++i) {
      T rest = column[i];
      for (Index j = 0; j < i; ++j) rest -= columns[j][i] * column[j];
      column[i] = rest;
    }
    Batch sizes(T{});
    for (Index i = k; i < columns.columns; i += lanes) {
      Batch rest = Batch::load_unaligned(column + i);
      for (Index j = 0; j < k; ++j) {
        rest = xsimd::fnma(Batch::load_unaligned(columns[j] + i), Batch(column[j]), rest);
      }
      rest.store_unaligned(column + i);
      sizes = xsimd::select(xsimd::abs(rest) > sizes, xsimd::abs(rest), sizes);
    }
    const T most = xsimd::reduce_max(sizes);
    for (Index i = k; i < columns.columns; i += lanes) {
      const auto found = (xsimd::abs(Batch::load_unaligned(column + i)) == Batch(most)).mask();
      if (found != 0 && most != 0) return i + std::countr_zero(found);
    }
    return k;
  }

  void swap_rows(Index first, Index second) const {
    Index at = 0;
    for (; at + lanes <= n_; at += lanes) {
      const Batch kept = Batch::load_unaligned(a_[first] + at);
      Batch::load_unaligned(a_[second] + at).store_unaligned(a_[first] + at);
      kept.store_unaligned(a_[second] + at);
    }
    for (; at < n_; ++at) std::swap(a_[first][at], a_[second][at]);
  }

  Rows<T> a_;
  Index n_;
  void* scratch_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
