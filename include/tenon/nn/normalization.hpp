#pragma once

#include <cstdint>
#include <utility>

#include <tenon/nn/channels.hpp>
#include <tenon/ops/batch_norm.hpp>

namespace tenon {
namespace detail {

template <Name Layer, class Type, int Axes>
struct LastAxes {
  static constexpr int leading = int(Type::rank()) - Axes;
  static constexpr bool ok = is_floating(Type::element_type()) && Axes > 0 && leading >= 0 &&
                             Type::info.shape.without(all_axes(leading)).bound() == 0;
  static constexpr Verdict verdict{concatenate(
      Layer, ": the input must be floating, with normalised axes of static length; got ",
      Type::info)};

  /// A parameter with the shape of those axes.
  template <Name N, int Start>
  static constexpr auto parameter_over = []<int... I>(std::integer_sequence<int, I...>) {
    return parameter<N, typename Type::value_type, Type::info.shape[leading + I].fixed...,
                     init::constant(Start)>;
  }(std::make_integer_sequence<int, Axes>{});
};

}  // namespace detail

namespace nn {

// The forms that take the caller's weights.
using tenon::batch_norm;
using tenon::group_norm;
using tenon::layer_norm;
using tenon::rms_norm;

struct BatchNorm {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
};

/// Over [batch, channels, ...]: by the batch's statistics in training mode, and otherwise by the
/// buffers `N.running_mean` and `N.running_var`, which training updates along with
/// `N.num_batches_tracked`. Declares `N.weight` and `N.bias` if affine.
template <Name N, BatchNorm Options = BatchNorm{}, detail::TypedExpression X>
constexpr auto batch_norm([[maybe_unused]] const X& x) {
  using Input = detail::Channels<"batch_norm", detail::OutputTypeOf<X>, 1>;
  if constexpr (!detail::passes<Input, X>()) {
    return detail::Rejected{};
  } else {
    using T = typename X::value_type;
    constexpr int size = Input::count;
    constexpr double eps = Options.eps;
    constexpr double momentum = Options.momentum;
    constexpr auto mean = buffer<N / "running_mean", T, size>;
    constexpr auto variance = buffer<N / "running_var", T, size, init::constant(1)>;
    constexpr auto batches = buffer<N / "num_batches_tracked", std::int64_t>;
    // Read in both modes, so that a plan for inference declares it and a state dict loads whole.
    constexpr auto count = if_training(assign(batches, batches + constant<1>), batches);
    if constexpr (Options.affine) {
      constexpr auto weight = parameter<N / "weight", T, size, init::constant(1)>;
      constexpr auto bias = parameter<N / "bias", T, size>;
      return with_updates(tenon::batch_norm<eps, momentum>(x, mean, variance, weight, bias), count);
    } else {
      return with_updates(tenon::batch_norm<eps, momentum>(x, mean, variance), count);
    }
  }
}

struct LayerNorm {
  double eps = 1e-5;
  int axes = 1;  // how many of the last axes are normalised together
  bool bias = true;
};

/// Declares `N.weight` and `N.bias`, with the shape of the normalised axes.
template <Name N, LayerNorm Options = LayerNorm{}, detail::TypedExpression X>
constexpr auto layer_norm([[maybe_unused]] const X& x) {
  using Input = detail::LastAxes<"layer_norm", detail::OutputTypeOf<X>, int(Options.axes)>;
  constexpr double eps = Options.eps;
  if constexpr (!detail::passes<Input, X>()) {
    return detail::Rejected{};
  } else if constexpr (Options.bias) {
    return tenon::layer_norm<eps>(x, Input::template parameter_over<N / "weight", 1>,
                                  Input::template parameter_over<N / "bias", 0>);
  } else {
    return tenon::layer_norm<eps>(x, Input::template parameter_over<N / "weight", 1>);
  }
}

struct RmsNorm {
  double eps = 0;  // 0 stands for the machine epsilon of the element type
  int axes = 1;
};

/// Declares `N.weight`, with the shape of the normalised axes.
template <Name N, RmsNorm Options = RmsNorm{}, detail::TypedExpression X>
constexpr auto rms_norm([[maybe_unused]] const X& x) {
  using Input = detail::LastAxes<"rms_norm", detail::OutputTypeOf<X>, int(Options.axes)>;
  constexpr double eps = Options.eps;
  if constexpr (!detail::passes<Input, X>()) {
    return detail::Rejected{};
  } else if constexpr (eps == 0) {
    return tenon::rms_norm(x, Input::template parameter_over<N / "weight", 1>);
  } else {
    return tenon::rms_norm<eps>(x, Input::template parameter_over<N / "weight", 1>);
  }
}

struct GroupNorm {
  double eps = 1e-5;
};

/// Over [batch, channels, ...]. Declares `N.weight` and `N.bias`, each [channels].
template <Name N, int Groups, GroupNorm Options = GroupNorm{}, detail::TypedExpression X>
constexpr auto group_norm([[maybe_unused]] const X& x) {
  using Input = detail::Channels<"group_norm", detail::OutputTypeOf<X>, 1>;
  if constexpr (!detail::passes<Input, X>()) {
    return detail::Rejected{};
  } else {
    using T = typename X::value_type;
    constexpr double eps = Options.eps;
    return tenon::group_norm<Groups, eps>(
        x, parameter<N / "weight", T, Input::count, init::constant(1)>,
        parameter<N / "bias", T, Input::count>);
  }
}

}  // namespace nn
}  // namespace tenon
