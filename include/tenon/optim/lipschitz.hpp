#pragma once

#include <boost/hana/at.hpp>
#include <boost/hana/transform.hpp>
#include <boost/hana/tuple.hpp>
#include <concepts>
#include <cstdint>
#include <limits>
#include <utility>

#include <tenon/optim/layers.hpp>
#include <tenon/optim/power_iteration.hpp>
#include <tenon/optim/project.hpp>

// Projections that limit how much a layer can stretch its input. They apply the layer's own op to
// other operands, so they hold for every stride, padding, dilation and grouping.
namespace TENON_NAMESPACE {
namespace optim {

/// The norm in which a layer's inputs and outputs are measured.
enum class Norm : std::uint8_t { l1, l2, inf };

}  // namespace optim

namespace detail {

/// The result of a linear or convolution layer, taken apart.
template <class Layer>
struct LinearLayer {
  static constexpr bool ok = false;
  static_assert(any_rejected<Layer>,
                "tenon: a projection takes the result of a linear or convolution layer");
};

template <class Op, class Type, class X, class W, class... Bias>
  requires(VariableLeaf<Resolved<W>> && is_linear_layer(OpTraits<Op>::Base::name))
struct LinearLayer<Operation<Op, Type, X, W, Bias...>> {
  static constexpr bool ok = true;

  Operation<Op, Type, X, W, Bias...> layer;

  static constexpr Resolved<W> weight() { return {}; }

  constexpr auto batch() const {
    static_assert(is_batched, "tenon: max_gain: the layer's input must be a batch");
    return boost::hana::at_c<0>(layer.deps());
  }

  /// The layer without its bias.
  static constexpr auto apply(const auto& x, const auto& weight) { return emit<Op>(x, weight); }

  // These two have the shape of an input that is one sample, at its largest.

  static constexpr auto sample_of_ones() {
    return []<int... Axis>(std::integer_sequence<int, Axis...>) {
      return ones<T, sample_extent(Axis)...>;
    }(axes);
  }

  static constexpr auto direction() {
    return []<int... Axis>(std::integer_sequence<int, Axis...>) {
      return leading_direction<"lipschitz." + Resolved<W>::name(), T, sample_extent(Axis)...>;
    }(axes);
  }

  static constexpr auto sum_by_sample(const auto& x) {
    return
        [&x]<int... Axis>(std::integer_sequence<int, 0, Axis...>) { return sum<Axis...>(x); }(axes);
  }

  static constexpr auto tiny() { return constant<std::numeric_limits<T>::min()>; }

 private:
  using T = typename Type::value_type;
  static constexpr TensorInfo input = OutputTypeOf<Resolved<X>>::info;
  static constexpr auto axes = std::make_integer_sequence<int, input.shape.rank>{};
  static constexpr bool is_batched = input.shape.rank >= int(Resolved<W>::rank());

  static constexpr int sample_extent(int axis) {
    return axis == 0 && is_batched ? 1 : int(input.shape[axis].largest());
  }
};

/// The same for a Symbol.
template <std::same_as<Symbol> S>
struct LinearLayer<S> {
  static constexpr bool ok = true;

  explicit LinearLayer(S layer) : node_(layer) {
    if (!is_linear_layer(node_.op->name) || node_.arity < 2) {
      fail<GraphError>(concatenate(
          "a projection takes the result of a linear or convolution layer; got ", node_.op->name));
    }
    input_ = node_[0];
    weight_ = node_[1];
  }

  S weight() const { return weight_; }

  S batch() const {
    if (!is_batched()) fail<GraphError>("max_gain: the layer's input must be a batch");
    return input_;
  }

  S apply(S x, S weight) const {
    Builder& builder = x.builder();
    const int operands[] = {x.node(), weight.node()};
    return {builder, builder.apply(*node_.op, operands, 2, builder.intern(node_.attributes))};
  }

  S sample_of_ones() const { return ops::broadcasted(scalar_of<1>(input_), sample_shape()); }
  S direction() const { return leading_direction_for("lipschitz.", weight_, sample_shape()); }

  static S sum_by_sample(S x) {
    Shape axes{};
    for (int axis = 1; axis < x.rank(); ++axis) axes.push(axis);
    return add_op<ops::Sum>({{"axes", axes}}, x);
  }

  double tiny() const {
    return visit_floating(input_.element_type(), []<class T>(T /*zero*/) {
      return double(std::numeric_limits<T>::min());
    });
  }

 private:
  bool is_batched() const { return input_.rank() >= weight_.rank(); }

  Shape sample_shape() const {
    Shape shape{};
    for (const Extent& extent : input_.shape()) shape.push(extent.largest());
    if (is_batched()) shape[0] = 1;
    return shape;
  }

  Defined node_;
  S input_{};
  S weight_{};
};

template <optim::Norm P, int Iterations>
constexpr auto operator_norm(const auto& layer, const auto& weight) {
  if constexpr (P == optim::Norm::l2) {
    const auto map = [&](const auto& x) { return layer.apply(x, weight); };
    return training(sqrt(squared_spectral_norm<Iterations>(map, layer.direction())));
  } else {
    // The largest absolute row sum of the layer's matrix, or column sum.
    // The probe is a node of its own, and the gradient stays out of the weight: the model may
    // hold the same ones, and an earlier projection the same probe.
    const auto x = emit<ops::Identity>(layer.sample_of_ones());
    const auto row_sums = layer.apply(x, stop_gradient(abs(weight)));
    if constexpr (P == optim::Norm::inf) {
      return max(row_sums);
    } else {
      return max(grad(sum(row_sums), x));
    }
  }
}

/// The largest ratio of L2 norms, output to input, among the samples. Zeros have none.
constexpr auto largest_gain(const auto& layer) {
  const auto x = layer.batch();
  const auto output = layer.sum_by_sample(square(layer.apply(x, layer.weight())));
  return sqrt(max(output / maximum(layer.sum_by_sample(square(x)), layer.tiny())));
}

template <class Weight>
constexpr auto scaled_within(const Weight& weight, const auto& norm, const auto& limit) {
  return weight / maximum(norm / limit_as(limit, element_tag(weight)), constant<1>);
}

}  // namespace detail

namespace optim {

/// Scales the new weight of `layer` down until the layer's operator norm is at most `limit`. The
/// l1 and inf norms are exact. Each step improves an estimate of l2 by `Iterations` iterations.
template <Norm P = Norm::l2, int Iterations = 2, TensorExpression Layer>
constexpr auto lipschitz([[maybe_unused]] const Layer& layer, const detail::Operand auto& limit) {
  using Parts = detail::LinearLayer<Layer>;
  if constexpr (!Parts::ok) {
    return detail::Rejected{};
  } else {
    const Parts parts{layer};
    return projection(parts.weight(), [parts, limit](const auto& next) {
      return detail::scaled_within(next, detail::operator_norm<P, Iterations>(parts, next), limit);
    });
  }
}

/// Scales the new weight of `layer` down by as much as its gain exceeds `limit`. The gain is the
/// largest ratio of L2 norms, output to input, in this batch, with the old weight and no bias.
template <TensorExpression Layer>
constexpr auto max_gain(const Layer& layer, const detail::Operand auto& limit) {
  using Parts = detail::LinearLayer<Layer>;
  if constexpr (!Parts::ok) {
    return detail::Rejected{};
  } else {
    const Parts parts{layer};
    const auto gain = training(detail::largest_gain(parts));
    return projection(parts.weight(), [gain, limit](const auto& next) {
      return detail::scaled_within(next, gain, limit);
    });
  }
}

/// A projection for each of a tuple of layers, such as `layers(loss)`.
template <Norm P = Norm::l2, int Iterations = 2, class... Layers>
constexpr auto lipschitz(const boost::hana::tuple<Layers...>& each,
                         const detail::Operand auto& limit) {
  return boost::hana::transform(
      each, [&](const auto& layer) { return lipschitz<P, Iterations>(layer, limit); });
}

/// A projection for each of a tuple of layers, such as `layers(loss)`.
template <class... Layers>
constexpr auto max_gain(const boost::hana::tuple<Layers...>& each,
                        const detail::Operand auto& limit) {
  return boost::hana::transform(each, [&](const auto& layer) { return max_gain(layer, limit); });
}

}  // namespace optim
}  // namespace TENON_NAMESPACE
