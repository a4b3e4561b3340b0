#pragma once

#include <algorithm>
#include <cmath>

#include <tenon/cpu/routines/triangular.hpp>

// The lower Cholesky factor, in place. A pivot that is not positive leaves 0 on the diagonal.
namespace TENON_NAMESPACE::detail::cpu {

/// Touches only the lower triangle.
template <class Arch, class T>
TENON_INLINE void factor_small_cholesky(Rows<T> a, auto n) {
  for_range(n, 0, n, [&](Index k) TENON_INLINE_LAMBDA {
    const auto rest_of = [&](const T* row) TENON_INLINE_LAMBDA {
      T rest = row[k];
      for_range(n, 0, k, [&](Index j) TENON_INLINE_LAMBDA { rest -= row[j] * a[k][j]; });
      return rest;
    };
    const T square = rest_of(a[k]);
    const T root = a[k][k] = square > 0 ? std::sqrt(square) : T{};
    for (Index i = k + 1; i < n; ++i) a[i][k] = rest_of(a[i]) / root;
  });
}

/// Reads the lower triangle, and leaves the upper one unspecified.
template <class Arch, class T>
TENON_NOINLINE void factor_cholesky(T* a, Index stride, Index n, void* scratch) {
  if (n <= small_matrix) return factor_small_cholesky<Arch>(Rows<T>{a, stride, n}, n);
  const Index count = first_half(n);
  const Index rest = n - count;
  const Rows<T> below{a + count * stride, stride, count};
  const Rows<T> right{a + count, stride, rest};
  factor_cholesky<Arch>(a, stride, count, scratch);
  transpose_into<Arch>(below, rest, right);
  solve_negated<Arch>(Triangle<T>{{a, stride, 1}, false, false}, count, right, scratch);
  transpose_into<Arch>(right, count, below);
  negate<Arch>(below, rest);
  gemm<Arch>({rest, rest, count}, below.matrix(), right.matrix(),
             MatrixTarget<T>{right[count], stride, true}, scratch);
  factor_cholesky<Arch>(right[count], stride, rest, scratch);
}

/// Writes the factor of `a`, with zeros above its diagonal.
template <class Arch, class T, class Length>
TENON_NOINLINE void cholesky_of(const T* a, Length n, T* factor, [[maybe_unused]] void* scratch) {
  std::copy_n(a, n * n, factor);
  if constexpr (KnownSmall<Length>) {
    factor_small_cholesky<Arch>(Rows<T>{factor, n, n}, n);
  } else {
    factor_cholesky<Arch>(factor, n, n, scratch);
  }
  for_range(n, 0, n, [&](Index i) TENON_INLINE_LAMBDA {
    std::fill(factor + i * n + i + 1, factor + i * n + n, T{});
  });
}

}  // namespace TENON_NAMESPACE::detail::cpu
