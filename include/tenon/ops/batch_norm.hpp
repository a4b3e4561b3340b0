#pragma once

#include <concepts>

#include <tenon/ops/directives.hpp>
#include <tenon/ops/normalize.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Its first operand is [batch, channels, ...] and the others are [channels].
struct PerChannel : Normalization {
  static constexpr TensorInfo infer(auto& s) {
    check_per_channel(s);
    return s[0];
  }

  static constexpr AxisSet samples(const Call& call) { return all_axes(call[0].rank()) & ~0b10; }
  static constexpr Shape channels(const Call& call) {
    return call[0].shape().collapsed(samples(call));
  }
};

/// `(x, mean, variance[, weight[, bias]])`. The work for each element is a product and a sum.
struct BatchNormInference : PerChannel {
  static constexpr std::string_view name = "batch_norm_inference";
  static constexpr int arity = 3;
  static constexpr int max_arity = 5;
  static constexpr Symbol expand(const auto& call) {
    const Shape shape = channels(call);
    Symbol scale = rsqrt(call[2] + epsilon(call));
    if (call.arity() > 3) scale = scale * call[3];
    const Symbol moved = call[1] * scale;
    const Symbol shift = reshaped(call.arity() > 4 ? call[4] - moved : -moved, shape);
    return call[0] * reshaped(scale, shape) + shift;
  }
};

/// `(x[, weight[, bias]])`, by the statistics of x. The weight is the same for all that a mean
/// covers, so the three gradients share two sums.
template <class Samples = OwnSamples>
struct BatchNormTraining : PerChannel {
  static constexpr std::string_view name =
      Samples::are_own ? "batch_norm_training" : "batch_norm_of_ranks";

  static constexpr Symbol expand(const auto& call) {
    if (Samples::are_own) require_two_samples(call);
    const Moments<Samples> moments(call[0], samples(call));
    const Symbol y = moments.centred * weighted(call, rsqrt(moments.variance + epsilon(call)));
    return call.arity() > 2 ? y + reshaped(call[2], channels(call)) : y;
  }

  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    const AxisSet over = samples(call);
    if (operand == 2) return reshaped(reduced<ReduceSum>(g, over), call[2].shape());
    const Moments<Samples> moments(call[0], over);
    const Symbol scale = rsqrt(moments.variance + epsilon(call));
    if (operand == 1) {
      return reshaped(reduced<ReduceSum>(g * moments.centred, over) * scale, call[1].shape());
    }
    const Symbol gain = weighted(call, scale);
    return moments.unscaled_gradient(g, scale) * gain;
  }

 private:
  static constexpr Symbol weighted(const Call& call, Symbol scale) {
    return call.arity() > 1 ? scale * reshaped(call[1], channels(call)) : scale;
  }

  /// Not part of the type rule, since a model of one sample holds this op even for inference.
  static constexpr void require_two_samples(const Call& call) {
    const Shape each = call[0].shape().without(0b10);
    if (each.largest_volume() < 2) {
      call.builder.graph.reject(concatenate(
          "batch_norm: training needs more than one value for each channel; got ", call.type()));
      return;
    }
    // A product is at least 2 if no factor is 0 and not all are 1. Its own formula may be too long.
    const auto require = [&call](const Extent& value, Index least) {
      if (value.smallest() >= least) return;
      call.builder.require({value, least, false,
                            "training needs more than one value for each channel", "batch_norm"});
    };
    Extent total = 0;
    for (const Extent& length : each) {
      require(length, 1);
      total = total + length;
    }
    require(total, each.rank + 1);
  }
};

/// `(x, running)`: the running value, moved by "momentum" towards the mean of x or its unbiased
/// variance.
template <bool OfVariance, class Samples = OwnSamples>
struct RunningMoment : PerChannel {
  static constexpr std::string_view name =
      Samples::are_own ? (OfVariance ? "running_var" : "running_mean")
                       : (OfVariance ? "running_var_of_ranks" : "running_mean_of_ranks");
  static constexpr int arity = 2;
  static constexpr int max_arity = 2;
  static constexpr double default_momentum = 0.1;

  static constexpr TensorInfo infer(auto& s) {
    check_per_channel(s);
    const double momentum = s.attributes.real("momentum", default_momentum);
    s.require(momentum >= 0 && momentum <= 1, "'momentum' must be from 0 to 1");
    return s[1];
  }

  static constexpr Symbol expand(const auto& call) {
    const double momentum = call.attributes().real("momentum", default_momentum);
    const Symbol x = call[0];
    const Moments<Samples> moments(x, samples(call));
    const Symbol count = moments.count;
    const Symbol of_batch = OfVariance ? moments.variance * (count / (count - 1)) : moments.mean;
    const Symbol kept = call[1] * (1 - momentum);
    const Symbol next = kept + reshaped(of_batch, call.type().shape) * momentum;
    // A plan that only takes gradients accepts a batch that is too small to have these.
    return where(count > 1, next, call[1]);
  }
};

using BatchNormOps =
    OpList<BatchNormInference, BatchNormTraining<>, RunningMoment<false>, RunningMoment<true>>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Over [batch, channels, ...], with an optional weight and bias. In training mode it normalises
/// by the batch's own statistics and moves the two running variables towards them; otherwise it
/// normalises by those.
template <std::floating_point auto Epsilon = 1e-5, std::floating_point auto Momentum = 0.1>
constexpr auto batch_norm(const TensorExpression auto& x, const TensorExpression auto& running_mean,
                          const TensorExpression auto& running_var,
                          const TensorExpression auto&... weight_and_bias) {
  using namespace detail;
  using Eps = Setting<"eps", double(Epsilon)>;
  using Pace = Setting<"momentum", double(Momentum)>;
  const auto frozen =
      emit<With<ops::BatchNormInference, Eps>>(x, running_mean, running_var, weight_and_bias...);
  // Operands that are wrong have been reported once, which is enough.
  if constexpr (requires { requires decltype(frozen)::rank() == 0; }) {
    return frozen;
  } else {
    const auto learning = emit<With<ops::BatchNormTraining<>, Eps>>(x, weight_and_bias...);
    const auto mean = emit<With<ops::RunningMoment<false>, Pace>>(x, running_mean);
    const auto variance = emit<With<ops::RunningMoment<true>, Pace>>(x, running_var);
    return if_training(
        with_updates(learning, assign(running_mean, mean), assign(running_var, variance)), frozen);
  }
}

}  // namespace TENON_NAMESPACE
