#pragma once

#include <cstdint>

#include <tenon/ops/directives.hpp>
#include <tenon/ops/generate.hpp>
#include <tenon/ops/matmul.hpp>

// What ops/linalg.hpp is made of: routines on batches of matrices, and the few ops over them that
// have gradients. All trust their operands.
namespace TENON_NAMESPACE::detail::ops {

/// The LU factors of each [n, n] matrix, by partial pivoting, as [n + 1, n]. L lies below the
/// diagonal, without its ones. The last row has, for each row in turn, the one it was swapped with.
struct Lu : Routine<1> {
  static constexpr std::string_view name = "lu";

  static constexpr TensorInfo infer(auto& s) {
    TensorInfo type = s[0];
    type.shape[type.shape.rank - 2] = type.shape[type.shape.rank - 2] + 1;
    return type;
  }
};

/// The lower Cholesky factor, from the lower triangle. Where that is not positive definite, an
/// element of the diagonal is zero.
template <bool Throws>
struct Llt : Routine<1, Throws> {
  static constexpr std::string_view name = Throws ? "cholesky" : "cholesky_ex";
  static constexpr TensorInfo infer(auto& s) { return s[0]; }
  static constexpr Symbol differentiate(const auto& call, auto g, int operand);
};

/// How the matrix of a linear system is read.
enum class System : std::uint8_t { general, lower, upper, unit_lower, unit_upper };

/// Solves for the [n, k] matrices of the second operand. Its settings are a System and whether that
/// is transposed. The first operand is an Lu if the system is general, and has either the second's
/// batch or one matrix.
template <bool Throws>
struct Substitute : Routine<2, Throws> {
  static constexpr std::string_view name = Throws ? "substitute" : "substitute_ex";
  static constexpr TensorInfo infer(auto& s) { return s[1]; }
};

/// What the diagonal of a factor tells. A status is 0, or counts from 1 to the first zero.
enum class Finding : std::uint8_t { det, sign, log_abs_det, status };

/// One Finding, which is its setting, for each matrix of an Lu or an Llt.
struct ReadDiagonal : Routine<1> {
  static constexpr std::string_view name = "read_diagonal";

  static constexpr TensorInfo infer(auto& s) {
    const bool is_status = Finding(s.attributes.integer("settings")) == Finding::status;
    return {is_status ? ElementType::int32 : s[0].element, Matmul::batch_of(s[0].shape)};
  }
};

constexpr Symbol read_diagonal(auto factors, Finding finding) {
  return add_op<ReadDiagonal>({{"settings", Index(finding)}}, factors);
}

/// Each element's column less its row, for the matrices of `x`.
constexpr auto above_diagonal(auto x) {
  const int last = x.rank() - 1;
  const auto column = index_along(x.builder(), x.shape(), 1 << last, ElementType::int32);
  return column - index_along(x.builder(), x.shape(), 1 << (last - 1), ElementType::int32);
}

/// `op(a)^-1 b` for matrices `b`, where "system" says how to read `a` and op transposes it if
/// "transposed" is set. If "checked" is set, a singular matrix throws.
struct InverseTimes : Composite<2> {
  static constexpr std::string_view name = "inverse_times";

  struct Form {
    System system = System::general;
    bool transposed = false;
    bool checked = false;
  };

  static constexpr Symbol of(auto a, auto b, Form form) {
    return add_op<InverseTimes>({{"system", Index(form.system)},
                                 {"transposed", form.transposed},
                                 {"checked", form.checked}},
                                a, b);
  }

  static constexpr TensorInfo infer(auto& s) {
    Shape shape = Matmul::batch_of(s[0].shape);
    s.widen(shape, Matmul::batch_of(s[1].shape), "batch axes must broadcast together");
    return {s[0].element, with_matrices_of(shape, s[1].shape)};
  }

  static constexpr Symbol expand(const auto& call) {
    const Form form = form_of(call.attributes());
    const Shape shape = call.type().shape;
    auto a = form.system == System::general ? emit<Lu>(call[0]) : call[0];
    if (Matmul::batch_of(a.shape()).squeezed().rank > 0) {
      a = broadcasted(a, with_matrices_of(Matmul::batch_of(shape), a.shape()));
    }
    const auto b = broadcasted(call[1], shape);
    const Attributes settings{{"settings", {Index(form.system), form.transposed}}};
    return form.checked ? add_op<Substitute<true>>(settings, a, b)
                        : add_op<Substitute<false>>(settings, a, b);
  }

  static constexpr Symbol differentiate(const auto& call, auto g, int operand) {
    const auto [system, transposed, checked] = form_of(call.attributes());
    const auto by_b = of(call[0], g, {system, !transposed, checked});
    if (operand == 1) return by_b;
    const auto x = call.result();
    const auto by_a = -emit<Gemm>(transposed ? x : by_b, matrix_transposed(transposed ? by_b : x));
    if (system == System::general) return by_a;
    const bool is_upper = system == System::upper || system == System::unit_upper;
    const auto depth = is_upper ? above_diagonal(by_a) : -above_diagonal(by_a);
    return where(depth >= (system >= System::unit_lower ? 1 : 0), by_a, 0);
  }

 private:
  static constexpr Form form_of(const Attributes& attributes) {
    return {System(attributes.integer("system")), attributes.integer("transposed") != 0,
            attributes.integer("checked") != 0};
  }

  static constexpr Shape with_matrices_of(Shape batch, const Shape& shape) {
    batch.push(shape[shape.rank - 2]);
    batch.push(shape[shape.rank - 1]);
    return batch;
  }
};

constexpr auto inverted(auto a, InverseTimes::Form form) {
  const Extent n = a.shape()[a.rank() - 1];
  return InverseTimes::of(a, source<Eye>(a.builder(), {a.element_type(), Shape::of({n, n})}), form);
}

/// As in PyTorch the gradient is symmetric, as if both triangles had been read.
template <bool Throws>
constexpr Symbol Llt<Throws>::differentiate(const auto& call, auto g, int /*operand*/) {
  const auto factor = call.result();
  const auto product = emit<Gemm>(matrix_transposed(factor), g);
  const auto middle = where(above_diagonal(product) <= 0, product, matrix_transposed(product));
  const auto half = InverseTimes::of(factor, middle * 0.5, {System::lower, true});
  return InverseTimes::of(factor, matrix_transposed(half), {System::lower, true});
}

/// The determinant, or the logarithm of its size.
template <Finding Which>
struct Determinant : Composite<1> {
  static constexpr std::string_view name = Which == Finding::det ? "determinant" : "log_abs_det";

  static constexpr TensorInfo infer(auto& s) {
    return {s[0].element, Matmul::batch_of(s[0].shape)};
  }
  static constexpr Symbol expand(const auto& call) {
    return read_diagonal(emit<Lu>(call[0]), Which);
  }

  /// As by PyTorch's `backward`, a singular matrix gets no gradient from `det` unless it is 1 x 1.
  static constexpr Symbol differentiate(const auto& call, auto g, int /*operand*/) {
    const Shape shape = call[0].shape();
    const Shape of_scale = shape.collapsed(3 << (shape.rank - 2));
    const auto scale = reshaped(g, of_scale);
    const auto inverse = inverted(call[0], {.transposed = true});
    if (Which != Finding::det) return scale * inverse;
    const auto det = reshaped(call.result(), of_scale);
    const auto cofactors = where(det == 0, 0, det * inverse);
    return scale * where(length_of(call.builder, shape[shape.rank - 1]) == 1, 1, cofactors);
  }
};

/// `(L L^T)^-1 b`. It is an op because PyTorch's gradient, unlike that of two triangular solves,
/// fills both triangles of L.
struct CholeskyInverseTimes : Composite<2> {
  static constexpr std::string_view name = "cholesky_inverse_times";

  static constexpr TensorInfo infer(auto& s) { return InverseTimes::infer(s); }
  static constexpr Symbol expand(const auto& call) {
    const auto half = InverseTimes::of(call[0], call[1], {System::lower});
    return InverseTimes::of(call[0], half, {System::lower, true});
  }
  static constexpr Symbol differentiate(const auto& call, auto g, int operand) {
    const auto by_b = add_op<CholeskyInverseTimes>(no_attributes, call[0], g);
    if (operand == 1) return by_b;
    const auto outer = emit<Gemm>(by_b, matrix_transposed(call.result()));
    return -emit<Gemm>(outer + matrix_transposed(outer), call[0]);
  }
};

using FactorizationRoutines =
    OpList<Lu, Llt<true>, Llt<false>, Substitute<true>, Substitute<false>, ReadDiagonal>;

}  // namespace TENON_NAMESPACE::detail::ops
