#pragma once

#include <boost/hana/at.hpp>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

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
  static_assert(sizeof(Layer) == 0,
                "tenon: a projection takes the result of a linear or convolution layer");
};

template <class Op, class Type, class X, class W, class... Bias>
  requires(VariableLeaf<Resolved<W>> &&
           (OpTraits<Op>::Base::name == "linear" || OpTraits<Op>::Base::name.starts_with("conv")))
struct LinearLayer<Operation<Op, Type, X, W, Bias...>> {
  using T = typename Type::value_type;
  using Weight = Resolved<W>;

  static constexpr TensorInfo input = OutputTypeOf<Resolved<X>>::info;
  static constexpr int rank = input.shape.rank;

  /// The layer without its bias.
  static constexpr auto apply(const auto& x, const auto& weight) { return emit<Op>(x, weight); }

  /// Calls `make.operator()<Dims...>()` with the shape of a batch of one input, at its largest.
  template <class Make>
  static constexpr auto for_one_input(Make make) {
    return [&]<int... Axis>(std::integer_sequence<int, Axis...>) {
      return make
          .template operator()<int(Axis == 0 && rank > 1 ? 1 : input.shape[Axis].largest())...>();
    }(std::make_integer_sequence<int, rank>{});
  }

  template <optim::Norm P, int Iterations>
  static constexpr auto operator_norm(const auto& weight) {
    if constexpr (P == optim::Norm::l2) {
      constexpr auto direction = for_one_input([]<int... Dims>() {
        return leading_direction<"lipschitz." + Weight::name(), T, Dims...>;
      });
      const auto map = [&](const auto& x) { return apply(x, weight); };
      return training(sqrt(squared_spectral_norm<Iterations>(map, direction)));
    } else {
      // The largest absolute row sum of the layer's matrix, or column sum.
      constexpr auto x = for_one_input([]<int... Dims>() { return ones<T, Dims...>; });
      const auto row_sums = apply(x, abs(weight));
      if constexpr (P == optim::Norm::inf) {
        return max(row_sums);
      } else {
        return max(grad(sum(row_sums), x));
      }
    }
  }
};

/// For each row of a batch, the sum of its squares.
template <class Batch>
constexpr auto squared_row_norms(const Batch& batch) {
  static_assert(Batch::rank() >= 2, "tenon: max_gain: the layer's input must be a batch");
  return [&]<int... Axis>(std::integer_sequence<int, Axis...>) {
    return sum<(Axis + 1)...>(square(batch));
  }(std::make_integer_sequence<int, int(Batch::rank()) - 1>{});
}

template <class Weight>
constexpr auto scaled_within(const Weight& weight, const auto& norm, const auto& limit) {
  return weight / maximum(norm / limit_as<typename Weight::value_type>(limit), constant<1>);
}

}  // namespace detail

namespace optim {

/// Scales the new weight of `layer` down until the layer's operator norm is at most `limit`. The
/// l1 and inf norms are exact. Each step improves an estimate of l2 by `Iterations` iterations.
template <Norm P = Norm::l2, int Iterations = 2, detail::TypedExpression Layer>
constexpr auto lipschitz(const Layer& /*layer*/, const detail::Operand auto& limit) {
  using Parts = detail::LinearLayer<Layer>;
  return projection(typename Parts::Weight{}, [limit](const auto& next) {
    return detail::scaled_within(next, Parts::template operator_norm<P, Iterations>(next), limit);
  });
}

/// Scales the new weight of `layer` down by as much as its gain exceeds `limit`. The gain is the
/// largest ratio of L2 norms, output to input, in this batch, with the old weight and no bias.
template <detail::TypedExpression Layer>
constexpr auto max_gain(const Layer& layer, const detail::Operand auto& limit) {
  using Parts = detail::LinearLayer<Layer>;
  constexpr typename Parts::Weight weight;
  constexpr auto tiny = constant<std::numeric_limits<typename Parts::T>::min()>;
  const auto x = boost::hana::at_c<0>(layer.deps());
  const auto ratios = detail::squared_row_norms(Parts::apply(x, weight)) /
                      maximum(detail::squared_row_norms(x), tiny);
  return projection(weight, [gain = training(sqrt(max(ratios))), limit](const auto& next) {
    return detail::scaled_within(next, gain, limit);
  });
}

}  // namespace optim
}  // namespace tenon
