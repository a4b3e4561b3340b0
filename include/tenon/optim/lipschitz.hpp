#pragma once

#include <boost/hana/at.hpp>
#include <boost/hana/transform.hpp>
#include <boost/hana/tuple.hpp>
#include <cstdint>
#include <limits>
#include <utility>

#include <tenon/optim/layers.hpp>
#include <tenon/optim/power_iteration.hpp>
#include <tenon/optim/project.hpp>

// Projections that limit how much a layer can stretch its input. They apply the layer's own op to
// other operands, so they hold for every stride, padding, dilation and grouping.
namespace tenon {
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
  using T = typename Type::value_type;
  using Weight = Resolved<W>;

  static constexpr bool ok = true;
  static constexpr TensorInfo input = OutputTypeOf<Resolved<X>>::info;
  static constexpr auto axes = std::make_integer_sequence<int, input.shape.rank>{};
  static constexpr bool is_batched = input.shape.rank >= int(Weight::rank());

  /// The layer without its bias.
  static constexpr auto apply(const auto& x, const auto& weight) { return emit<Op>(x, weight); }

  /// The extent of an input that is one sample, at its largest.
  static constexpr int sample_extent(int axis) {
    return axis == 0 && is_batched ? 1 : int(input.shape[axis].largest());
  }

  template <optim::Norm P, int Iterations, int... Axis>
  static constexpr auto operator_norm(const auto& weight,
                                      std::integer_sequence<int, Axis...> /*axes*/) {
    if constexpr (P == optim::Norm::l2) {
      constexpr auto direction =
          leading_direction<"lipschitz." + Weight::name(), T, sample_extent(Axis)...>;
      const auto map = [&](const auto& x) { return apply(x, weight); };
      return training(sqrt(squared_spectral_norm<Iterations>(map, direction)));
    } else {
      // The largest absolute row sum of the layer's matrix, or column sum.
      // The probe is a node of its own, and the gradient stays out of the weight: the model may
      // hold the same ones, and an earlier projection the same probe.
      constexpr auto x = emit<ops::Identity>(ones<T, sample_extent(Axis)...>);
      const auto row_sums = apply(x, stop_gradient(abs(weight)));
      if constexpr (P == optim::Norm::inf) {
        return max(row_sums);
      } else {
        return max(grad(sum(row_sums), x));
      }
    }
  }

  /// The largest ratio of L2 norms, output to input, among the samples of `x`. Zeros have none.
  template <int... Axis>
  static constexpr auto gain(const auto& x, std::integer_sequence<int, 0, Axis...> /*axes*/) {
    static_assert(is_batched, "tenon: max_gain: the layer's input must be a batch");
    constexpr auto tiny = constant<std::numeric_limits<T>::min()>;
    return sqrt(
        max(sum<Axis...>(square(apply(x, Weight{}))) / maximum(sum<Axis...>(square(x)), tiny)));
  }
};

template <class Weight>
constexpr auto scaled_within(const Weight& weight, const auto& norm, const auto& limit) {
  return weight / maximum(norm / limit_as(limit, element_tag(weight)), constant<1>);
}

}  // namespace detail

namespace optim {

/// Scales the new weight of `layer` down until the layer's operator norm is at most `limit`. The
/// l1 and inf norms are exact. Each step improves an estimate of l2 by `Iterations` iterations.
template <Norm P = Norm::l2, int Iterations = 2, detail::TypedExpression Layer>
constexpr auto lipschitz(const Layer& /*layer*/, const detail::Operand auto& limit) {
  using Parts = detail::LinearLayer<Layer>;
  if constexpr (!Parts::ok) {
    return detail::Rejected{};
  } else {
    return projection(typename Parts::Weight{}, [limit](const auto& next) {
      const auto norm = Parts::template operator_norm<P, Iterations>(next, Parts::axes);
      return detail::scaled_within(next, norm, limit);
    });
  }
}

/// Scales the new weight of `layer` down by as much as its gain exceeds `limit`. The gain is the
/// largest ratio of L2 norms, output to input, in this batch, with the old weight and no bias.
template <detail::TypedExpression Layer>
constexpr auto max_gain(const Layer& layer, const detail::Operand auto& limit) {
  using Parts = detail::LinearLayer<Layer>;
  if constexpr (!Parts::ok) {
    return detail::Rejected{};
  } else {
    const auto gain = training(Parts::gain(boost::hana::at_c<0>(layer.deps()), Parts::axes));
    return projection(typename Parts::Weight{}, [gain, limit](const auto& next) {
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

template <class... Layers>
constexpr auto max_gain(const boost::hana::tuple<Layers...>& each,
                        const detail::Operand auto& limit) {
  return boost::hana::transform(each, [&](const auto& layer) { return max_gain(layer, limit); });
}

}  // namespace optim
}  // namespace tenon
