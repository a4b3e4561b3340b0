#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/ir/fourier.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/window.hpp>

// Discrete Fourier transforms. A complex tensor is a real one with a last axis of 2, which "axis"
// does not count.
namespace TENON_NAMESPACE::detail::ops {

/// A transform of "n" points, whose operand has just the length for that. Its settings are the
/// FourierKind, the axis, and how many times the result is divided by sqrt(n).
struct Fourier : Routine<1> {
  static constexpr std::string_view name = "fourier";

  static constexpr Symbol of(auto x, FourierKind kind, int axis, const Extent& n, Index divisions) {
    return add_op<Fourier>({{"settings", {int(kind), axis, divisions}}, {"n", n}}, x);
  }

  static constexpr TensorInfo result_type(auto type, FourierKind kind, int axis, const auto& n) {
    type.shape[axis] = kind == FourierKind::from_real ? n / 2 + 1 : n;
    if (kind == FourierKind::from_real) type.shape.push(2);
    if (kind == FourierKind::to_real) type.shape = type.shape.without(1 << (type.shape.rank - 1));
    return type;
  }

  static constexpr TensorInfo infer(auto& s) {
    const auto settings = s.attributes.integers("settings");
    return result_type(s[0], FourierKind(settings[0].fixed), int(settings[1].fixed),
                       s.attributes.integers("n")[0]);
  }

  /// The adjoint is the opposite transform. In the sum that gives reals, a frequency whose
  /// conjugate is not stored counts twice.
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    using enum FourierKind;
    const auto settings = call.attributes().integers("settings");
    const auto kind = FourierKind(settings[0].fixed);
    const auto axis = int(settings[1].fixed);
    const auto divisions = settings[2].fixed;
    const auto n = call.attributes().integers("n")[0];
    if (!is_real(kind)) return of(g, kind == forward ? inverse : forward, axis, n, divisions);
    const auto spectrum = kind == from_real ? call.result() : call[0];
    const auto k = index_along(call.builder, spectrum.shape(), 1 << axis);
    const auto is_paired = k > 0 && k * 2 < length_of(call.builder, n);
    const auto counts = cast_to(is_paired, spectrum.element_type()) + 1;
    return kind == from_real ? of(g / counts, to_real, axis, n, divisions)
                             : of(g, from_real, axis, n, divisions) * counts;
  }
};

/// Along "axis". An "n" other than 0 cuts or pads the signal. "norm" is as in PyTorch.
template <FourierKind Kind>
struct FourierTransform : Composite<1> {
  static constexpr std::string_view name = Kind == FourierKind::forward     ? "fft"
                                           : Kind == FourierKind::inverse   ? "ifft"
                                           : Kind == FourierKind::from_real ? "rfft"
                                                                            : "irfft";

  static constexpr TensorInfo infer(auto& s) {
    const auto& shape = s[0].shape;
    const auto norm = s.attributes.text("norm");
    const auto given = s.attributes.integers("n");
    const auto axis = s.attributes.integer("axis", -1);
    s.require_floating();
    s.require(norm.empty() || norm == "backward" || norm == "ortho" || norm == "forward",
              "'norm' must be backward, ortho or forward");
    s.require(given.size() <= 1 && (given.empty() || shape_fault(Shape::of(given)).empty()),
              "'n' must be one length");
    if constexpr (pair_axes == 0) {
      s.require(shape.rank < max_rank, "a tensor has at most 6 axes");
    } else if (s.require(shape.rank >= 2, pairs_rule)) {
      s.agree(shape[shape.rank - 1], 2, pairs_rule);
    }
    if (!s.require_axis(axis, shape.rank - pair_axes)) return {};
    const auto along = wrap_axis(axis, shape.rank - pair_axes);
    const auto n = points(given, shape[along]);
    if (!s.require_at_least(n, 1, "a transform needs at least one point")) return {};
    return Fourier::result_type(s[0], Kind, along, n);
  }

  static constexpr Symbol expand(const auto& call) {
    const auto x = call[0];
    const auto axis = wrap_axis(call.attributes().integer("axis", -1), x.rank() - pair_axes);
    const auto n = points(call.attributes().integers("n"), x.shape()[axis]);
    const auto norm = call.attributes().text("norm");
    constexpr bool is_inverse = Kind == FourierKind::inverse || Kind == FourierKind::to_real;
    const Index divisions = norm == "ortho" ? 1 : (norm == "forward") != is_inverse ? 2 : 0;
    const auto fitted = resized(x, axis, Kind == FourierKind::to_real ? n / 2 + 1 : n);
    return Fourier::of(fitted, Kind, axis, n, divisions);
  }

 private:
  static constexpr int pair_axes = Kind == FourierKind::from_real ? 0 : 1;
  static constexpr std::string_view pairs_rule = "the operand must be complex, as [..., length, 2]";

  static constexpr auto points(auto given, const auto& length) {
    if (!given.empty() && given[0] != 0) return given[0];
    return Kind == FourierKind::to_real ? (length - 1) * 2 : length;
  }
};

using FourierRoutines = OpList<Fourier>;
using FourierOps =
    OpList<FourierTransform<FourierKind::forward>, FourierTransform<FourierKind::inverse>,
           FourierTransform<FourierKind::from_real>, FourierTransform<FourierKind::to_real>>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Which direction is divided by n. With `ortho`, both are divided by its square root.
enum class FftNorm : std::uint8_t { backward, ortho, forward };

struct Fft {
  /// The number of points, to which the signal is cut or padded with zeros. 0 stands for its own.
  Extent n = 0;
  /// The last axis of a complex tensor, which holds its pairs, is not counted.
  int axis = -1;
  FftNorm norm = FftNorm::backward;
};

namespace detail {

template <FftNorm Norm>
struct FftNormSetting {
  static constexpr NodeAttribute attribute() {
    constexpr std::string_view names[] = {"backward", "ortho", "forward"};
    return {"norm", names[int(Norm)]};
  }
};

template <FourierKind Kind, Fft Options>
constexpr auto transformed(const auto& x) {
  constexpr Extent n = remade(Options.n);
  return emit<With<ops::FourierTransform<Kind>, Settings<"n", n>, Setting<"axis", Options.axis>,
                   FftNormSetting<Options.norm>>>(x);
}

}  // namespace detail

/// The discrete Fourier transform of complex numbers, which are pairs in a last axis of 2.
template <Fft Options = Fft{}>
constexpr auto fft(const TensorExpression auto& x) {
  return detail::transformed<detail::FourierKind::forward, Options>(x);
}

/// The inverse of fft.
template <Fft Options = Fft{}>
constexpr auto ifft(const TensorExpression auto& x) {
  return detail::transformed<detail::FourierKind::inverse, Options>(x);
}

/// The frequencies from 0 to n / 2 of real numbers, as pairs in a new last axis.
template <Fft Options = Fft{}>
constexpr auto rfft(const TensorExpression auto& x) {
  return detail::transformed<detail::FourierKind::from_real, Options>(x);
}

/// The inverse of rfft. From m frequencies it gives 2 * (m - 1) reals, so an odd length needs `n`.
template <Fft Options = Fft{}>
constexpr auto irfft(const TensorExpression auto& x) {
  return detail::transformed<detail::FourierKind::to_real, Options>(x);
}

}  // namespace TENON_NAMESPACE
