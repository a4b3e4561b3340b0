#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>

#include <tenon/core/error.hpp>
#include <tenon/cpu/routines/cholesky.hpp>
#include <tenon/cpu/routines/lu.hpp>
#include <tenon/ops/factorization.hpp>

// The routines of ops/factorization.hpp.
namespace TENON_NAMESPACE::detail::cpu {

/// The most columns that the matrices of an operand can have.
Index most_columns(const auto& call, int operand) {
  const Shape& shape = call.type(operand).shape;
  return shape[shape.rank - 1].largest();
}

/// The position, from 1, of the first zero on the diagonal of an LU or Cholesky factor; or 0.
template <class T>
TENON_INLINE Index first_zero_pivot(const T* factor, auto n) {
  for (Index k = 0; k < n; ++k) {
    if (factor[k * n + k] == 0) return k + 1;
  }
  return 0;
}

[[noreturn]] TENON_SETUP void reject_matrix(const auto& fault, Index matrix, Index count,
                                            Index pivot) {
  Text text("linalg: ");
  count == 1 ? text << "the matrix" : text << "matrix " << matrix << " of the batch";
  fail<DataError>(text << " is " << fault << "; it fails at pivot " << pivot);
}

template <class Arch>
struct RoutineCode<ops::Lu, Arch> {
  static Index scratch_bytes(const auto& call) {
    const Index n = most_columns(call, 0);
    return call.template visit_floating<0>([n]<class T>(T /*zero*/) {
      return n <= small_matrix ? 0 : BlockedLu<Arch, T>::scratch_bytes(n);
    });
  }

  TENON_INLINE static void run(const auto& call) {
    const auto n = if_small(call.template length<0, -1>());
    const Index count = call.template batch<0, 2>();
    call.template visit_floating<0>([&]<class T>(T /*zero*/) TENON_INLINE_LAMBDA {
      for (Index at = 0; at < count; ++at) {
        factor(call.template data<const T>(0) + at * n * n, n,
               call.template data<T>(1) + at * (n + 1) * n, call.scratch());
      }
    });
  }

 private:
  template <class T, class Length>
  TENON_NOINLINE static void factor(const T* a, Length n, T* lu, [[maybe_unused]] void* scratch) {
    std::copy_n(a, n * n, lu);
    if constexpr (!KnownSmall<Length>) {
      if (n > small_matrix) return BlockedLu<Arch, T>(lu, n, scratch).factor(0, n);
    }
    factor_small_lu<Arch>(lu, n);
  }
};

template <bool Throws, class Arch>
struct RoutineCode<ops::Llt<Throws>, Arch> {
  static Index scratch_bytes(const auto& call) {
    return RoutineCode<ops::Lu, Arch>::scratch_bytes(call);
  }

  TENON_INLINE static void run(const auto& call) {
    const auto n = if_small(call.template length<0, -1>());
    const Index count = call.template batch<0, 2>();
    call.template visit_floating<0>([&]<class T>(T /*zero*/) TENON_INLINE_LAMBDA {
      for (Index at = 0; at < count; ++at) {
        T* const factor = call.template data<T>(1) + at * n * n;
        cholesky_of<Arch>(call.template data<const T>(0) + at * n * n, n, factor, call.scratch());
        if (const Index pivot = Throws ? first_zero_pivot(factor, n) : 0; pivot != 0) {
          reject_matrix(std::string_view("not positive definite"), at, count, pivot);
        }
      }
    });
  }
};

/// x = a^-1 x, for one of the systems of ops::Substitute.
template <class Arch, class T>
TENON_INLINE void solve_in_place(const T* a, auto n, ops::System system, bool transposed, Rows<T> x,
                                 void* scratch) {
  using enum ops::System;
  const auto solve = [&](bool is_upper, bool is_unit) TENON_INLINE_LAMBDA {
    const Triangle<T> triangle{{a, n, 1}, is_upper, is_unit};
    solve_negated<Arch>(transposed ? triangle.transposed() : triangle, n, x, scratch);
  };
  if (system != general) {
    solve(system == upper || system == unit_upper, system >= unit_lower);
    return negate<Arch>(x, n);
  }
  const auto swap_row = [&](Index k) TENON_INLINE_LAMBDA {
    const auto other = Index(a[n * n + k]);
    if (other != k) std::swap_ranges(x[k], x[k] + x.columns, x[other]);
  };
  for (Index k = 0; !transposed && k < n; ++k) swap_row(k);
  solve(transposed, !transposed);
  solve(!transposed, transposed);
  for (Index k = n - 1; transposed && k >= 0; --k) swap_row(k);
}

template <bool Throws, class Arch>
struct RoutineCode<ops::Substitute<Throws>, Arch> {
  static Index scratch_bytes(const auto& call) {
    const Index n = most_columns(call, 0);
    return call.template visit_floating<0>([&]<class T>(T /*zero*/) {
      return n <= small_matrix ? 0 : gemm_scratch_bytes<Arch, T>({n, most_columns(call, 1), n});
    });
  }

  TENON_INLINE static void run(const auto& call) {
    const auto n = if_small(call.template length<0, -1>());
    const auto columns = call.template length<1, -1>();
    const Index matrices = call.template batch<0, 2>();
    const Index size = call.template length<0, -2>() * n;
    const Index count = call.template batch<1, 2>();
    call.template visit_floating<0>([&]<class T>(T /*zero*/) TENON_INLINE_LAMBDA {
      const T* const a = call.template data<const T>(0);
      for (Index at = 0; Throws && at < matrices; ++at) {
        if (const Index pivot = first_zero_pivot(a + at * size, n); pivot != 0) {
          reject_matrix(std::string_view("singular"), at, matrices, pivot);
        }
      }
      for (Index at = 0; at < count; ++at) {
        RoutineCode<ops::Substitute<false>, Arch>::solve(
            a + (matrices == 1 ? 0 : at * size), n, call.template setting<0>(),
            call.template setting<1>(), call.template data<const T>(1) + at * n * columns, columns,
            call.template data<T>(2) + at * n * columns, call.scratch());
      }
    });
  }

  template <class T>
  TENON_NOINLINE static void solve(const T* a, auto n, auto system, auto transposed, const T* b,
                                   auto columns, T* x, void* scratch) {
    if constexpr (KnownSmall<decltype(n)>) {
      if (ops::System(Index{system}) == ops::System::general && transposed == 0 && columns > 1)
        return solve_small_lu<Arch>(a, n, b, columns, x);
    }
    std::copy_n(b, n * columns, x);
    solve_in_place<Arch>(a, n, ops::System(Index{system}), transposed != 0,
                         Rows<T>{x, columns, columns}, scratch);
  }
};

template <class Arch>
struct RoutineCode<ops::ReadDiagonal, Arch> {
  static void run(const auto& call) {
    const auto finding = ops::Finding(Index{call.template setting<0>()});
    const Index n = call.template length<0, -1>();
    const Index size = call.template length<0, -2>() * n;
    const Index count = call.template batch<0, 2>();
    call.template visit_floating<0>([&]<class T>(T /*zero*/) {
      for (Index at = 0; at < count; ++at) {
        const T* const factor = call.template data<const T>(0) + at * size;
        if (finding == ops::Finding::status) {
          call.template data<std::int32_t>(1)[at] = std::int32_t(first_zero_pivot(factor, n));
        } else {
          call.template data<T>(1)[at] = T(determinant(factor, n, finding));
        }
      }
    });
  }

 private:
  /// Its exponent is kept apart, so that nothing overflows on the way.
  template <class T>
  static double determinant(const T* lu, Index n, ops::Finding finding) {
    double fraction = 1;
    Index exponent = 0;
    for (Index k = 0; k < n; ++k) {
      int own = 0;
      fraction *= double(lu[n * n + k] == T(k) ? lu[k * n + k] : -lu[k * n + k]);
      fraction = std::frexp(fraction, &own);
      exponent += own;
    }
    if (finding == ops::Finding::sign) return fraction > 0 ? 1 : fraction < 0 ? -1 : 0;
    if (finding == ops::Finding::det) {
      return std::ldexp(fraction, int(std::clamp<Index>(exponent, -9999, 9999)));
    }
    return std::log(std::abs(fraction)) + double(exponent) * std::numbers::ln2;
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
