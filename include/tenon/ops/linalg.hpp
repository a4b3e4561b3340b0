#pragma once

#include <tenon/ops/factorization.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/two_results.hpp>

// Linear systems, inverses and determinants. The axes before a matrix's two are its batch.
namespace TENON_NAMESPACE::detail::ops {

/// An op on square matrices.
struct OfSquare {
  /// Checks the operand, and gives the type of one number for each of its matrices.
  static constexpr TensorInfo per_matrix(auto& s, int operand = 0) {
    const Shape& shape = s[operand].shape;
    constexpr std::string_view rule = "the matrix must be square";
    s.require_same_element();
    s.require_floating();
    if (!s.require(shape.rank >= 2, rule)) return {};
    s.agree(shape[shape.rank - 2], shape[shape.rank - 1], rule);
    return {s[operand].element, Matmul::batch_of(shape)};
  }

  static constexpr bool flag(const auto& call, std::string_view key, bool otherwise = false) {
    return call.attributes().integer(key, otherwise ? 1 : 0) != 0;
  }

  static constexpr Symbol transposed_if(bool condition, Symbol x) {
    return condition ? matrix_transposed(x) : x;
  }
};

/// An op that solves for its other operand with the square matrices of operand `A`. That one is
/// matrices, or one vector, or if `TakesVectors` a vector for each matrix.
template <int A, bool TakesVectors = false>
struct Solver : Composite<2>, OfSquare {
  static constexpr TensorInfo solution(auto& s, bool left) {
    TensorInfo type = per_matrix(s, A);
    const Shape& a = s[A].shape;
    const Shape& b = s[1 - A].shape;
    if (!s.require(b.rank > 0, "the right-hand side must be a vector or a matrix")) return {};
    const bool is_vector = holds_vectors(a, b);
    s.require(left || !is_vector, "with left = false, the right-hand side must be a matrix");
    s.agree(b[b.rank - (is_vector || !left ? 1 : 2)], a[a.rank - 1],
            "the right-hand side must be as long as the matrix");
    if (!is_vector) {
      s.widen(type.shape, Matmul::batch_of(b), "batch axes must broadcast together");
      type.shape.push(b[b.rank - 2]);
    }
    type.shape.push(b[b.rank - 1]);
    return type;
  }

  /// The right-hand side as matrices.
  static constexpr auto matrices(const auto& call) {
    const auto b = call[1 - A];
    return holds_vectors(call[A].shape(), b.shape()) ? unsqueezed(b, b.rank()) : b;
  }

  /// `x a = b` is `a^T x^T = b^T`.
  static constexpr Symbol solved(const auto& call, System system, bool checked) {
    const bool flips = !flag(call, "left", true);
    const auto b = transposed_if(flips, matrices(call));
    const auto x = InverseTimes::of(call[A], b, {system, flips, checked});
    return reshaped(transposed_if(flips, x), call.type().shape);
  }

 private:
  static constexpr bool holds_vectors(const Shape& a, const Shape& b) {
    return b.rank == 1 || (TakesVectors && b == a.without(1 << (a.rank - 1)));
  }
};

template <bool Throws>
struct Solve : Solver<0, true> {
  static constexpr std::string_view name = "solve";
  static constexpr TensorInfo infer(auto& s) {
    return solution(s, s.attributes.integer("left", 1) != 0);
  }
  static constexpr Symbol expand(const auto& call) { return solved(call, System::general, Throws); }
  static constexpr Symbol status(const auto& call) {
    return read_diagonal(emit<Lu>(call[0]), Finding::status);
  }
};

struct SolveTriangular : Solver<0> {
  static constexpr std::string_view name = "solve_triangular";

  static constexpr TensorInfo infer(auto& s) {
    s.attributes.integer("upper");
    s.attributes.integer("unitriangular");
    return solution(s, s.attributes.integer("left", 1) != 0);
  }
  static constexpr Symbol expand(const auto& call) {
    const bool is_unit = flag(call, "unitriangular");
    if (flag(call, "upper"))
      return solved(call, is_unit ? System::unit_upper : System::upper, false);
    return solved(call, is_unit ? System::unit_lower : System::lower, false);
  }
};

struct CholeskySolve : Solver<1> {
  static constexpr std::string_view name = "cholesky_solve";

  static constexpr TensorInfo infer(auto& s) {
    s.attributes.integer("upper");
    return solution(s, true);
  }
  static constexpr Symbol expand(const auto& call) {
    const auto lower = transposed_if(flag(call, "upper"), call[1]);
    return reshaped(emit<CholeskyInverseTimes>(lower, matrices(call)), call.type().shape);
  }
};

template <bool Throws>
struct Inv : Composite<1>, OfSquare {
  static constexpr std::string_view name = "inv";

  static constexpr TensorInfo infer(auto& s) {
    per_matrix(s);
    return s[0];
  }
  static constexpr Symbol expand(const auto& call) {
    return inverted(call[0], {.checked = Throws});
  }
  static constexpr Symbol status(const auto& call) { return Solve<Throws>::status(call); }
};

template <bool Throws>
struct Cholesky : Composite<1>, OfSquare {
  static constexpr std::string_view name = "cholesky";

  static constexpr TensorInfo infer(auto& s) {
    s.attributes.integer("upper");
    return Inv<Throws>::infer(s);
  }
  static constexpr Symbol expand(const auto& call) {
    const bool is_upper = flag(call, "upper");
    return transposed_if(is_upper, lower_factor(call));
  }
  static constexpr Symbol status(const auto& call) {
    return read_diagonal(lower_factor(call), Finding::status);
  }

 private:
  static constexpr auto lower_factor(const auto& call) {
    return emit<Llt<Throws>>(transposed_if(flag(call, "upper"), call[0]));
  }
};

/// The form of an op that does not throw, and has a status as its second result.
template <template <bool> class Op, Name N>
struct WithStatus : Op<false>, TwoResults {
  static constexpr std::string_view name = N.view();

  static constexpr TensorInfo infer(auto& s) {
    const TensorInfo result = Op<false>::infer(s);
    if (!asks_for_second(s)) return result;
    return {ElementType::int32, Matmul::batch_of(s[0].shape)};
  }
  static constexpr Symbol expand(const auto& call) {
    return is_second(call) ? Op<false>::status(call) : Op<false>::expand(call);
  }
};

using SolveEx = WithStatus<Solve, "solve_ex">;
using InvEx = WithStatus<Inv, "inv_ex">;
using CholeskyEx = WithStatus<Cholesky, "cholesky_ex">;

struct Det : Composite<1>, OfSquare {
  static constexpr std::string_view name = "det";
  static constexpr TensorInfo infer(auto& s) { return per_matrix(s); }
  static constexpr Symbol expand(const auto& call) {
    return emit<Determinant<Finding::det>>(call[0]);
  }
};

struct Slogdet : Composite<1>, OfSquare, TwoResults {
  static constexpr std::string_view name = "slogdet";

  static constexpr TensorInfo infer(auto& s) {
    asks_for_second(s);
    return per_matrix(s);
  }
  static constexpr Symbol expand(const auto& call) {
    if (is_second(call)) return emit<Determinant<Finding::log_abs_det>>(call[0]);
    return stop_gradient(read_diagonal(emit<Lu>(call[0]), Finding::sign));
  }
};

using LinalgOps = OpList<Solve<true>, SolveEx, SolveTriangular, CholeskySolve, Inv<true>, InvEx,
                         Cholesky<true>, CholeskyEx, Det, Slogdet>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE::detail {

template <class Op, auto... Options>
using WithOptions = With<Op, decltype(setting_of(Options))...>;

template <class T>
concept TriangleOption =
    OptionFor<T, "upper"> || OptionFor<T, "left"> || OptionFor<T, "unitriangular">;

}  // namespace TENON_NAMESPACE::detail

namespace TENON_NAMESPACE::linalg {

/// The triangular matrix is the upper one, and not the lower: `cholesky<upper>(a)`.
inline constexpr detail::Option<"upper", true> upper{};

/// For `solve_triangular`, takes the diagonal to be ones without reading it.
inline constexpr detail::Option<"unitriangular", true> unitriangular{};

/// With `false`, solves `x a = b` in place of `a x = b`.
template <bool Value>
inline constexpr detail::Option<"left", Value> with_left{};

/// The result of an `_ex` function. `info` is an int32 for each matrix: 0 if its `result` is good,
/// and else the position, counted from 1, of the pivot at which it failed.
template <class Result, class Info>
struct Attempt {
  Result result;
  Info info;
};

/// The result of `slogdet`.
template <class Sign, class Logarithm>
struct SignedLog {
  Sign sign;
  Logarithm logabsdet;
};

/// The `x` of `a x = b`, by LU with partial pivoting. `b` holds vectors if it has one axis or the
/// shape of `a` without its last, and else matrices. A call throws DataError if a pivot is zero.
template <detail::OptionFor<"left"> auto... Options>
constexpr auto solve(const TensorExpression auto& a, const TensorExpression auto& b) {
  return detail::emit<detail::WithOptions<detail::ops::Solve<true>, Options...>>(a, b);
}

/// `solve` as an Attempt, which never throws.
template <detail::OptionFor<"left"> auto... Options>
constexpr auto solve_ex(const TensorExpression auto& a, const TensorExpression auto& b) {
  return detail::emit_both<Attempt, detail::WithOptions<detail::ops::SolveEx, Options...>>(a, b);
}

/// Like `solve`, reading only the lower or the `upper` triangle of `a`. `b` is one vector, or
/// matrices. It never throws: a zero on the diagonal gives infinities or NaN.
template <detail::TriangleOption auto... Options>
constexpr auto solve_triangular(const TensorExpression auto& a, const TensorExpression auto& b) {
  return detail::emit<detail::WithOptions<detail::ops::SolveTriangular, Options...>>(a, b);
}

/// The lower triangular `L` of `a = L L^T`, or with `upper` its transpose. It reads only that
/// triangle of `a`. A call throws DataError unless `a` is positive definite.
template <detail::OptionFor<"upper"> auto... Options>
constexpr auto cholesky(const TensorExpression auto& a) {
  return detail::emit<detail::WithOptions<detail::ops::Cholesky<true>, Options...>>(a);
}

/// `cholesky` as an Attempt, which never throws.
template <detail::OptionFor<"upper"> auto... Options>
constexpr auto cholesky_ex(const TensorExpression auto& a) {
  return detail::emit_both<Attempt, detail::WithOptions<detail::ops::CholeskyEx, Options...>>(a);
}

/// The `x` of `a x = b`, given the `factor` that `cholesky` makes of `a`. `b` is one vector, or
/// matrices. It never throws.
template <detail::OptionFor<"upper"> auto... Options>
constexpr auto cholesky_solve(const TensorExpression auto& b, const TensorExpression auto& factor) {
  return detail::emit<detail::WithOptions<detail::ops::CholeskySolve, Options...>>(b, factor);
}

/// The inverse. A call throws DataError if a pivot is zero.
constexpr auto inv(const TensorExpression auto& a) {
  return detail::emit<detail::ops::Inv<true>>(a);
}

/// `inv` as an Attempt, which never throws.
constexpr auto inv_ex(const TensorExpression auto& a) {
  return detail::emit_both<Attempt, detail::ops::InvEx>(a);
}

/// The determinant.
constexpr auto det(const TensorExpression auto& a) { return detail::emit<detail::ops::Det>(a); }

/// The `.sign` of the determinant and the logarithm of its size, `.logabsdet`, which cannot
/// overflow as `det` can. For a singular matrix they are 0 and minus infinity.
constexpr auto slogdet(const TensorExpression auto& a) {
  return detail::emit_both<SignedLog, detail::ops::Slogdet>(a);
}

}  // namespace TENON_NAMESPACE::linalg
