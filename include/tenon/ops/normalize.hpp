#pragma once

#include <concepts>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/reduce.hpp>

namespace TENON_NAMESPACE::detail::ops {

struct AlongAxis : Composite<1> {
  static constexpr TensorInfo infer(auto& s) {
    s.require_floating();
    s.axis(-1);
    return s[0];
  }
  static constexpr AxisSet along(const Call& call) { return 1 << call.axis(-1); }

  /// The operand less its maximum, whose exponential cannot overflow.
  static constexpr Symbol shifted(const Call& call) {
    return call[0] - reduced<ReduceMax>(call[0], along(call));
  }
};

struct Softmax : AlongAxis {
  static constexpr std::string_view name = "softmax";
  static constexpr Symbol expand(const auto& call) {
    const Symbol weights = exp(shifted(call));
    return weights * (1 / reduced<ReduceSum>(weights, along(call)));
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Symbol y = call.result();
    return y * (g - reduced<ReduceSum>(g * y, along(call)));
  }
};

struct LogSoftmax : AlongAxis {
  static constexpr std::string_view name = "log_softmax";
  static constexpr Symbol expand(const auto& call) {
    const Symbol x = shifted(call);
    return x - log(reduced<ReduceSum>(exp(x), along(call)));
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Symbol total = reduced<ReduceSum>(g, along(call));
    return g - exp(call.result()) * total;
  }
};

/// Has Moments cover the elements that are here, and not those of other ranks too.
struct OwnSamples {
  static constexpr bool are_own = true;
  static constexpr Symbol total(Symbol own) { return own; }
  static constexpr Symbol count(auto x, AxisSet axes) {
    return cast_to(maximum(count_of(x.builder(), x.shape(), axes), 1), x.element_type());
  }
};

/// The mean and variance of `x` along some axes, which are kept with length 1. Both are 0 where
/// there are no elements, so that a sum over none stays 0 when they scale it.
template <class Samples = OwnSamples>
struct Moments {
  AxisSet axes;
  bool centres;  // or else the mean is taken to be zero
  Symbol count;
  Symbol mean{};
  Symbol centred{};
  Symbol variance{};

  /// The corrected two-pass algorithm. The second pass sums the deviations as well as their
  /// squares, which gives the rounding error of the first. Without that, equal values would not
  /// centre to 0, and a small epsilon would magnify what is left.
  constexpr Moments(Symbol x, AxisSet over, bool about_mean = true)
      : axes(over), centres(about_mean), count(Samples::count(x, over)) {
    if (!centres) {
      mean = constant_of(x.builder(), 0, x.element_type());
      centred = x;
      variance = averaged(x * x);
      return;
    }
    const Symbol estimate = averaged(x);
    const Symbol deviation = x - estimate;
    const Symbol squares = averaged(deviation * deviation);
    const Symbol error = stop_gradient(averaged(deviation));
    const Symbol excess = error * error;
    mean = estimate + error;
    centred = x - mean;
    // The first case also keeps inf - inf away, for equal values whose rounding error is huge.
    variance = where(squares <= excess, 0, squares - excess);
  }

  constexpr Symbol averaged(Symbol x) const {
    return Samples::total(reduced<ReduceSum>(x, axes)) / count;
  }

  /// For y = centred * scale, where scale is 1 / sqrt(variance + epsilon): the gradient of x
  /// divided by scale, given g, that of y.
  constexpr Symbol unscaled_gradient(Symbol g, Symbol scale) const {
    const Symbol along = averaged(g * centred);
    const Symbol rest = centres ? g - averaged(g) : g;
    return rest - centred * (along * scale * scale);
  }
};

/// Gives variance 1 along the AxisSet "over", and mean 0 if `Centres`.
template <bool Centres>
struct Standardize : LikeFirst<OpKind::composite, 1> {
  static constexpr std::string_view name = Centres ? "standardize" : "divide_by_rms";
  static constexpr Symbol expand(const auto& call) {
    const Moments moments(call[0], Reduction::axes(call.attributes()), Centres);
    return moments.centred * scale_of(call, moments);
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Moments moments(call[0], Reduction::axes(call.attributes()), Centres);
    const Symbol scale = scale_of(call, moments);
    return moments.unscaled_gradient(g, scale) * scale;
  }

 private:
  static constexpr Symbol scale_of(const Call& call, const Moments<>& moments) {
    return rsqrt(moments.variance + call.attributes().real("eps", 0));
  }
};

/// Its operands end with an optional weight and bias, and "eps" is added to the variance.
struct Normalization : Composite<1, 3> {
  static constexpr double default_epsilon = 1e-5;

  static constexpr double epsilon(const Call& call, double otherwise = default_epsilon) {
    return call.attributes().real("eps", otherwise);
  }

  static constexpr void check(Signature& s) {
    s.require_same_element();
    s.require_floating();
    s.require(s.attributes.real("eps", 0) >= 0, "'eps' cannot be negative");
  }

  /// For operands that are [batch, channels, ...] followed by vectors.
  static constexpr bool check_per_channel(Signature& s) {
    check(s);
    const Shape& shape = s[0].shape;
    if (!s.require(shape.rank >= 2, "the input must be [batch, channels, ...]")) return false;
    for (int i = 1; i < s.arity(); ++i) {
      s.agree(s[i].shape, Shape::of({shape[1]}), "each further operand must be [channels]");
    }
    return s.ok();
  }

  /// Applies the weight and bias that are operands 1 and 2, in the given shape.
  static constexpr Symbol affine(const Call& call, Symbol y, const Shape& shape) {
    if (call.arity() > 1) y = y * reshaped(call[1], shape);
    return call.arity() > 2 ? y + reshaped(call[2], shape) : y;
  }
};

/// Over the last axis, or over as many last axes as the weight has.
template <bool Centres>
struct OverLastAxes : Normalization {
  static constexpr TensorInfo infer(auto& s) {
    const Shape& shape = s[0].shape;
    check(s);
    s.require(shape.rank > 0, "the operand must have at least one axis");
    for (int i = 1; i < s.arity(); ++i) {
      const int leading = shape.rank - s[1].shape.rank;
      constexpr std::string_view rule = "the weight and bias must have the shape of the last axes";
      if (!s.require(leading >= 0 && leading < shape.rank, rule)) break;
      s.agree(s[i].shape, shape.without(all_axes(leading)), rule);
    }
    return s[0];
  }

  static constexpr Symbol normalized(const Call& call, double eps) {
    const Shape shape = call[0].shape();
    const AxisSet leading = all_axes(shape.rank - (call.arity() > 1 ? call[1].rank() : 1));
    const AxisSet over = all_axes(shape.rank) & ~leading;
    return affine(call, add_op<Standardize<Centres>>({{"over", over}, {"eps", eps}}, call[0]),
                  shape.without(leading));
  }
};

struct LayerNorm : OverLastAxes<true> {
  static constexpr std::string_view name = "layer_norm";
  static constexpr Symbol expand(const auto& call) { return normalized(call, epsilon(call)); }
};

/// Without "eps" it takes the element type's machine epsilon, as PyTorch does.
struct RmsNorm : OverLastAxes<false> {
  static constexpr std::string_view name = "rms_norm";
  static constexpr int max_arity = 2;
  static constexpr Symbol expand(const auto& call) {
    const bool single = call[0].element_type() == ElementType::float32;
    return normalized(call, epsilon(call, single ? 0x1p-23 : 0x1p-52));
  }
};

/// Over each of "groups" runs of channels, together with all later axes.
struct GroupNorm : Normalization {
  static constexpr std::string_view name = "group_norm";
  static constexpr TensorInfo infer(auto& s) {
    if (!check_per_channel(s)) return {};
    const Index groups = s.attributes.integer("groups");
    const Extent& channels = s[0].shape[1];
    s.require(s[0].shape.rank < max_rank, "the input can have at most 5 axes");
    s.require(groups > 0 && channels.is_static() && channels.fixed % groups == 0,
              "'groups' must divide the channels");
    return s[0];
  }
  static constexpr Symbol expand(const auto& call) {
    const Shape shape = call[0].shape();
    const Index groups = call.attributes().integer("groups");
    Shape split = Shape::of({shape[0], groups, shape[1].fixed / groups});
    for (int axis = 2; axis < shape.rank; ++axis) split.push(shape[axis]);
    const Attributes settings{{"over", all_axes(split.rank) & ~all_axes(2)},
                              {"eps", epsilon(call)}};
    const Symbol y = add_op<Standardize<true>>(settings, reshaped(call[0], split));
    return reshaped(affine(call, y, split.collapsed(~0b110)), shape);
  }
};

/// Over the axes after the channels, for each sample and channel.
struct InstanceNorm : Normalization {
  static constexpr std::string_view name = "instance_norm";
  static constexpr TensorInfo infer(auto& s) {
    s.require(s[0].shape.rank >= 3, "the input must be [batch, channels, length, ...]");
    check_per_channel(s);
    return s[0];
  }
  static constexpr Symbol expand(const auto& call) {
    const auto shape = call[0].shape();
    const Attributes settings{{"over", all_axes(shape.rank) & ~all_axes(2)},
                              {"eps", epsilon(call)}};
    return affine(call, add_op<Standardize<true>>(settings, call[0]), shape.collapsed(~0b10));
  }
};

using NormalizeOps = OpList<Softmax, LogSoftmax, LayerNorm, RmsNorm, GroupNorm, InstanceNorm>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// `exp(x)` over its sum along `Axis`. It cannot overflow.
template <int Axis = -1>
constexpr auto softmax(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::Softmax, Axis>>(x);
}

/// The logarithm of `softmax`, which stays finite where that underflows.
template <int Axis = -1>
constexpr auto log_softmax(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::LogSoftmax, Axis>>(x);
}

/// `layer_norm(x)`, `layer_norm(x, weight)` or `layer_norm(x, weight, bias)`.
template <std::floating_point auto Epsilon = 1e-5>
constexpr auto layer_norm(const TensorExpression auto& x,
                          const TensorExpression auto&... weight_and_bias) {
  using namespace detail;
  return emit<With<ops::LayerNorm, Setting<"eps", double(Epsilon)>>>(x, weight_and_bias...);
}

/// `rms_norm(x)` or `rms_norm(x, weight)`. Epsilon is by default that of the element type.
template <std::floating_point auto... Epsilon>
  requires(sizeof...(Epsilon) <= 1)
constexpr auto rms_norm(const TensorExpression auto& x, const TensorExpression auto&... weight) {
  using namespace detail;
  return emit<With<ops::RmsNorm, Setting<"eps", double(Epsilon)>...>>(x, weight...);
}

/// Over [batch, channels, ...], with an optional weight and bias of [channels].
template <int Groups, std::floating_point auto Epsilon = 1e-5>
constexpr auto group_norm(const TensorExpression auto& x,
                          const TensorExpression auto&... weight_and_bias) {
  using namespace detail;
  return emit<With<ops::GroupNorm, Setting<"groups", Groups>, Setting<"eps", double(Epsilon)>>>(
      x, weight_and_bias...);
}

/// Normalises each channel of each sample of [batch, channels, length, ...], with an optional
/// weight and bias of [channels].
template <std::floating_point auto Epsilon = 1e-5>
constexpr auto instance_norm(const TensorExpression auto& x,
                             const TensorExpression auto&... weight_and_bias) {
  using namespace detail;
  return emit<With<ops::InstanceNorm, Setting<"eps", double(Epsilon)>>>(x, weight_and_bias...);
}

}  // namespace TENON_NAMESPACE
