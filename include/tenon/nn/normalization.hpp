#pragma once

#include <tenon/nn/layer.hpp>
#include <tenon/ops/batch_norm.hpp>

namespace TENON_NAMESPACE {
namespace nn {

struct BatchNorm {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
};

struct LayerNorm {
  double eps = 1e-5;
  int axes = 1;  // how many of the last axes are normalised together
  bool bias = true;
};

struct RmsNorm {
  double eps = 0;  // 0 stands for the machine epsilon of the element type
  int axes = 1;
};

struct GroupNorm {
  double eps = 1e-5;
};

struct InstanceNorm {
  double eps = 1e-5;
  bool affine = false;
};

}  // namespace nn

namespace detail {

/// The variables of a norm over [batch, channels, ...], which have one value for each channel.
struct ChannelVariables {
  static constexpr TensorInfo type(const TensorInfo& x) { return {x.element, {1, {x.shape[1]}}}; }

  static constexpr VariableSpec weight(const TensorInfo& channels) {
    return {Role::parameter, "weight", channels, init::constant(1)};
  }
  static constexpr VariableSpec bias(const TensorInfo& channels) {
    return {Role::parameter, "bias", channels};
  }
  static constexpr VariableSpec running_mean(const TensorInfo& channels) {
    return {Role::buffer, "running_mean", channels};
  }
  static constexpr VariableSpec running_var(const TensorInfo& channels) {
    return {Role::buffer, "running_var", channels, init::constant(1)};
  }
};

template <nn::BatchNorm Options>
struct BatchNormLayer {
  static constexpr double eps = Options.eps;
  static constexpr double momentum = Options.momentum;

  static constexpr Text fault(const TensorInfo& x) { return channels_fault("batch_norm", x, 1); }

  static constexpr VariableSpec num_batches_tracked() {
    return {Role::buffer, "num_batches_tracked", {ElementType::int64, {}}};
  }

  static constexpr auto forward(auto scope, const auto& x) {
    const auto channels = compute<ChannelVariables::type>(x);
    const auto mean = declare_in<ChannelVariables::running_mean>(scope, channels);
    const auto variance = declare_in<ChannelVariables::running_var>(scope, channels);
    const auto batches = declare_in<num_batches_tracked>(scope);
    // Read in both modes, so that a plan for inference declares it and a state dict loads whole.
    const auto count = if_training(assign(batches, batches + constant<1>), batches);
    if constexpr (Options.affine) {
      const auto weight = declare_in<ChannelVariables::weight>(scope, channels);
      const auto bias = declare_in<ChannelVariables::bias>(scope, channels);
      return with_updates(tenon::batch_norm<eps, momentum>(x, mean, variance, weight, bias), count);
    } else {
      return with_updates(tenon::batch_norm<eps, momentum>(x, mean, variance), count);
    }
  }
};

/// A group norm or an instance norm, `Op`, with a weight and a bias for each channel.
template <class Op>
struct ChannelNormLayer {
  static constexpr Text fault(const TensorInfo& x) {
    return channels_fault(OpTraits<Op>::Base::name, x, 1);
  }

  static constexpr auto forward(auto scope, const auto& x) {
    const auto channels = compute<ChannelVariables::type>(x);
    const auto weight = declare_in<ChannelVariables::weight>(scope, channels);
    return emit<Op>(x, weight, declare_in<ChannelVariables::bias>(scope, channels));
  }
};

/// A layer norm or an RMS norm, `Op`, whose parameters have the shape of the last `Axes` axes.
template <class Op, int Axes, bool HasBias>
struct LastAxesNormLayer {
  static constexpr TensorInfo last_axes(const TensorInfo& x) {
    return {x.element, x.shape.without(all_axes(x.shape.rank - Axes))};
  }

  static constexpr Text fault(const TensorInfo& x) {
    const bool has_axes = Axes > 0 && Axes <= x.shape.rank;
    if (is_floating(x.element) && has_axes && last_axes(x).shape.is_static()) return {};
    return input_fault(OpTraits<Op>::Base::name,
                       "the input must be floating, with normalised axes of static length", x);
  }

  static constexpr VariableSpec weight(const TensorInfo& x) {
    return {Role::parameter, "weight", last_axes(x), init::constant(1)};
  }
  static constexpr VariableSpec bias(const TensorInfo& x) {
    return {Role::parameter, "bias", last_axes(x), init::constant(0)};
  }

  static constexpr auto forward(auto scope, const auto& x) {
    return emit_affine<Op, weight, bias>(scope, Static<HasBias>{}, x, x);
  }
};

}  // namespace detail

namespace nn {

// The forms that take the caller's weights.
using tenon::batch_norm;
using tenon::group_norm;
using tenon::instance_norm;
using tenon::layer_norm;
using tenon::rms_norm;

/// Normalises each channel of [batch, channels, ...]: by the batch's statistics in training mode,
/// and otherwise by the buffers `N.running_mean` and `N.running_var`, which training updates along
/// with `N.num_batches_tracked`. Declares `N.weight` and `N.bias` if affine.
template <Name N, BatchNorm Options = BatchNorm{}>
constexpr auto batch_norm(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::BatchNormLayer<Options>>(x);
}

/// Normalises over the last axes, then scales by `N.weight` and adds `N.bias`, of their shape.
template <Name N, LayerNorm Options = LayerNorm{}>
constexpr auto layer_norm(const TensorExpression auto& x) {
  using namespace detail;
  using Op = With<ops::LayerNorm, Setting<"eps", double(Options.eps)>>;
  return apply_layer<N, LastAxesNormLayer<Op, int(Options.axes), Options.bias>>(x);
}

/// Divides by the root mean square over the last axes, then scales by `N.weight`, of their shape.
template <Name N, RmsNorm Options = RmsNorm{}>
constexpr auto rms_norm(const TensorExpression auto& x) {
  using namespace detail;
  using Op = WithUnlessZero<With<ops::RmsNorm>, "eps", double(Options.eps)>;
  return apply_layer<N, LastAxesNormLayer<Op, int(Options.axes), false>>(x);
}

/// Normalises each of `Groups` groups of the channels of [batch, channels, ...], then scales by
/// `N.weight` and adds `N.bias`, each [channels].
template <Name N, int Groups, GroupNorm Options = GroupNorm{}>
constexpr auto group_norm(const TensorExpression auto& x) {
  using namespace detail;
  using Op = With<ops::GroupNorm, Setting<"groups", Groups>, Setting<"eps", double(Options.eps)>>;
  return apply_layer<N, ChannelNormLayer<Op>>(x);
}

/// Normalises each channel of each sample of [batch, channels, length, ...], in both modes.
/// Declares `N.weight` and `N.bias`, each [channels], if affine.
template <Name N, InstanceNorm Options = InstanceNorm{}>
constexpr auto instance_norm(const TensorExpression auto& x) {
  using namespace detail;
  using Op = With<ops::InstanceNorm, Setting<"eps", double(Options.eps)>>;
  if constexpr (Options.affine) {
    return apply_layer<N, ChannelNormLayer<Op>>(x);
  } else {
    return emit<Op>(x);
  }
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
