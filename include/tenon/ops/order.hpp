#pragma once

#include <concepts>
#include <cstdint>

#include <tenon/ops/gather.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/two_results.hpp>

// Sorting and sampling.
namespace TENON_NAMESPACE::detail::ops {

/// The positions of the first "count" elements of each row, once it is sorted stably. NaN is the
/// greatest value. Its one setting is whether the order descends.
struct Order : Routine<1> {
  static constexpr std::string_view name = "order";

  static constexpr TensorInfo infer(auto& s) {
    Shape shape = s[0].shape;
    shape[shape.rank - 1] = s.attributes.integers("count")[0];
    return {ElementType::int64, shape};
  }
};

/// A category from each row of weights for each uniform draw in that row of the second operand.
/// Its one setting is whether a category may be chosen again.
struct Sample : Routine<2, true> {
  static constexpr std::string_view name = "sample";
  static constexpr TensorInfo infer(auto& s) { return {ElementType::int64, s[1].shape}; }
};

/// The first elements along "axis" in sorted order, or if the call's result is to hold `positions`,
/// where they were.
constexpr Symbol in_order(const auto& call, bool descends, bool positions) {
  const int axis = call.axis(-1);
  const Extent count = call.type().shape[axis];
  const int last = call[0].rank() - 1;
  const auto swapped = [&](auto x) {
    return axis == last ? x : add_op<Transpose>({{"axes", {axis, last}}}, x);
  };
  const auto rows = swapped(call[0]);
  const auto order = add_op<Order>({{"count", count}, {"settings", descends}}, rows);
  if (positions) return swapped(order);
  const auto row = index_along(call.builder, rows.shape(), all_axes(last));
  const auto first = row * length_of(call.builder, rows.shape()[last]);
  return swapped(emit<Take>(rows, first + order));
}

struct Argsort : Composite<1> {
  static constexpr std::string_view name = "argsort";

  static constexpr TensorInfo infer(auto& s) {
    s.axis(-1);
    s.attributes.integer("descending");
    return {ElementType::int64, s[0].shape};
  }
  static constexpr Symbol expand(const auto& call) {
    return in_order(call, call.attributes().integer("descending") != 0, true);
  }
};

struct Sort : Composite<1>, TwoResults {
  static constexpr std::string_view name = "sort";

  static constexpr TensorInfo infer(auto& s) {
    const TensorInfo positions = Argsort::infer(s);
    return asks_for_second(s) ? positions : s[0];
  }
  static constexpr Symbol expand(const auto& call) {
    return in_order(call, call.attributes().integer("descending") != 0, is_second(call));
  }
};

struct TopK : Composite<1>, TwoResults {
  static constexpr std::string_view name = "topk";

  static constexpr TensorInfo infer(auto& s) {
    const int axis = s.axis(-1);
    const auto k = s.attributes.integers("k");
    s.attributes.integer("largest");
    TensorInfo type{asks_for_second(s) ? ElementType::int64 : s[0].element, s[0].shape};
    constexpr std::string_view rule = "'k' must be from 0 to the length of the axis";
    if (!s.require(k.size() == 1 && shape_fault(k).empty(), rule)) return {};
    s.require_nonnegative(k[0], rule);
    s.require_nonnegative(type.shape[axis] - k[0], rule);
    type.shape[axis] = k[0];
    return type;
  }
  static constexpr Symbol expand(const auto& call) {
    return in_order(call, call.attributes().integer("largest", 1) != 0, is_second(call));
  }
};

/// Its operands are the weights and a uniform draw for each sample.
struct Multinomial : Composite<2> {
  static constexpr std::string_view name = "multinomial";

  static constexpr TensorInfo infer(auto& s) {
    const Shape& weights = s[0].shape;
    const Shape& draws = s[1].shape;
    const bool replaces = s.attributes.integer("replacement") != 0;
    const int last = weights.rank - 1;
    constexpr std::string_view rule = "the draws must have a row for each row of weights";
    s.require_floating();
    s.require_same_element();
    if (!s.require(last >= 0 && draws.rank == weights.rank, rule)) return {};
    s.agree(weights.without(1 << last), draws.without(1 << last), rule);
    s.require_nonnegative(weights[last] - 1, "there must be a category");
    if (!replaces) {
      s.require_nonnegative(weights[last] - draws[last],
                            "without replacement, there cannot be more samples than categories");
    }
    return {ElementType::int64, draws};
  }
  static constexpr Symbol expand(const auto& call) {
    const bool replaces = call.attributes().integer("replacement") != 0;
    return add_op<Sample>({{"settings", replaces}}, call[0], call[1]);
  }
};

using OrderOps = OpList<Argsort, Sort, TopK, Multinomial>;
using OrderRoutines = OpList<Order, Sample>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {
namespace detail {

template <class T, Name Key>
concept AxisOr = std::integral<T> || OptionFor<T, Key>;

/// A template argument that is an axis or an Option, as an attribute.
template <auto Argument>
consteval auto axis_or_option() {
  if constexpr (std::integral<decltype(Argument)>) {
    return Setting<"axis", Argument>{};
  } else {
    return decltype(setting_of(Argument)){};
  }
}

template <auto... Arguments>
concept AtMostOneAxis = (0 + ... + int{std::integral<decltype(Arguments)>}) <= 1;

}  // namespace detail

/// The result of `sort` and `topk`. The indices are int64.
template <class Values, class Indices>
struct Sorted {
  Values values;
  Indices indices;
};

/// For `sort` and `argsort`, puts the greatest first: `sort<0, descending>(x)`.
inline constexpr detail::Option<"descending", true> descending{};

/// With `false`, has `topk` take the least elements: `topk<3, with_largest<false>>(x)`.
template <bool Value>
inline constexpr detail::Option<"largest", Value> with_largest{};

/// Lets `multinomial` choose a category more than once.
inline constexpr detail::Option<"replacement", true> with_replacement{};

/// The positions that sort `x` along an axis, by default the last. Equal elements keep their order,
/// and NaN is the greatest.
template <detail::AxisOr<"descending"> auto... Arguments>
  requires detail::AtMostOneAxis<Arguments...>
constexpr auto argsort(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Argsort, decltype(axis_or_option<Arguments>())...>>(x);
}

/// `x` in the order of `argsort`, as `.values`, and that order as `.indices`.
template <detail::AxisOr<"descending"> auto... Arguments>
  requires detail::AtMostOneAxis<Arguments...>
constexpr auto sort(const TensorExpression auto& x) {
  using namespace detail;
  return emit_both<Sorted, With<ops::Sort, decltype(axis_or_option<Arguments>())...>>(x);
}

/// The `K` greatest `.values` along an axis, by default the last, and their `.indices`. They are
/// sorted, and of equal elements the earlier comes first.
template <std::int64_t K, detail::AxisOr<"largest"> auto... Arguments>
  requires detail::AtMostOneAxis<Arguments...>
constexpr auto topk(const TensorExpression auto& x) {
  using namespace detail;
  using Op = With<ops::TopK, Setting<"k", K>, decltype(axis_or_option<Arguments>())...>;
  return emit_both<Sorted, Op>(x);
}

/// `Samples` positions along the last axis, as int64, each drawn in proportion to its weight. `N`
/// names the draw, as for randu_like. A call throws DataError if a weight is negative or not
/// finite, or if too few are positive.
template <Name N, int Samples = 1, detail::OptionFor<"replacement"> auto... Options>
  requires(Samples > 0)
constexpr auto multinomial(const TensorExpression auto& weights) {
  using namespace detail;
  const auto draws = emit<ops::DrawLikeAs<false, N, Setting<"row_length", Samples>>>(weights);
  return emit<With<ops::Multinomial, decltype(setting_of(Options))...>>(weights, draws);
}

}  // namespace TENON_NAMESPACE
