#pragma once
// Ops that make a tensor from attributes or from shapes.

#include <algorithm>
#include <cmath>
#include <tenon/import/onnx/node.hpp>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline Symbol tensor_attribute(Node& node, std::string_view key) {
  return node.weights().symbol(*node.attribute(key, AttributeProto::tensor).tensor_value,
                               node.output_name(), /*is_initializer=*/false);
}

inline Symbol constant_op(Node& node) {
  const auto spelt = [&](const auto& values, ElementType element, bool is_list) {
    std::vector<ElementBits> bits(values.size());
    std::ranges::transform(values, bits.begin(),
                           [element](auto value) { return to_bits(value, element); });
    return literal(node.builder(), {element, is_list ? Shape::of({bits.size()}) : Shape{}}, bits);
  };
  if (node.has("value_float"))
    return spelt(std::vector{node.real("value_float", 0)}, ElementType::float32, false);
  if (node.has("value_floats"))
    return spelt(node.reals("value_floats"), ElementType::float32, true);
  if (node.has("value_ints"))
    return spelt(node.wide_integers("value_ints"), ElementType::int64, true);
  if (!node.has("value_int")) return tensor_attribute(node, "value");
  return spelt(node.attribute("value_int", AttributeProto::integer).integer_values,
               ElementType::int64, false);
}

inline Symbol constant_of_shape(Node& node) {
  const Symbol fill = node.has("value") ? tensor_attribute(node, "value")
                                        : constant_of(node.builder(), 0, ElementType::float32);
  require(!node.weights().is_four_bit(fill), "a value of 4 bits is not supported");
  return broadcasted(reshape_to(fill, {}), shape_of(node.lengths(0)));
}

inline Symbol shape_op(Node& node) {
  const Shape shape = node[0].shape();
  const auto limit = [&](std::string_view key, Index otherwise) {
    const Index given =
        node.has(key) ? node.attribute(key, AttributeProto::integer).integer_values[0] : otherwise;
    return int(std::clamp<Index>(given < 0 ? given + shape.rank : given, 0, shape.rank));
  };
  Symbols lengths;
  for (int axis = limit("start", 0), end = limit("end", shape.rank); axis < end; ++axis) {
    lengths.push_back(length_of(node.builder(), shape[axis]));
  }
  return lengths.empty() ? counting(node.builder(), 0) : apply("stack", lengths, {});
}

inline Extent count_of_steps(const Extent& start, const Extent& limit, Index step) {
  const Extent distance = step > 0 ? limit - start : start - limit;
  const Extent count = (distance + (std::abs(step) - 1)) / std::abs(step);
  return count.largest() < 0 ? 0 : count;
}

inline Extent range_length(Node& node) {
  if (is_floating(node[0].element_type())) {
    const double step = node.fixed_real(2);
    require(step != 0, "the step cannot be 0");
    const Number& limit = node.known(1).at(0);
    const Number& start = node.known(0).at(0);
    const MaybeNumber first = as_integer(start);
    const MaybeNumber last = as_integer(limit);
    if (!(start.is_static() && limit.is_static()) && first && last && as_integer({1, step})) {
      return count_of_steps(first->whole, last->whole, Index(step));
    }
    if (!limit.is_static()) {
      const auto length = node.fixed_real(0) == 0
                              ? scaled_length(limit.whole, limit.factor / step, true)
                              : std::nullopt;
      require(length.has_value(),
              "a range of reals up to a size must be of whole numbers, or rise from 0 by a simple "
              "fraction");
      return *length;
    }
    // In the operands' own precision, as 0.3F / 0.1F shows to matter.
    const auto rounded = [&](double value) {
      return Number::real(value, node[0].element_type()).value();
    };
    const double count = std::ceil(rounded(rounded(limit.value() - node.fixed_real(0)) / step));
    require(count < 0x1p48, "the range is too long");
    return Index(std::max(count, 0.0));
  }
  const Index step = node.fixed_number(2);
  require(step != 0, "the step cannot be 0");
  return count_of_steps(node.length(0), node.length(1), step);
}

inline Symbol range(Node& node) {
  node.ignore({"stash_type"});  // which is for 16-bit floats
  const Symbol start = reshape_to(node[0], {});
  const Symbol step = reshape_to(node[2], {});
  require(reshape_to(node[1], {}).element_type() == start.element_type(),
          "element types must agree");
  return cast_like(counting(node.builder(), range_length(node)), start) * step + start;
}

inline Symbol eye_like(Node& node) {
  const Symbol x = node[0];
  require_rank(x, 2);
  return cast_to(positions(x, 0) + node.integer("k", 0) == positions(x, 1),
                 node.element("dtype", x.element_type()));
}

inline Symbol one_hot_op(Node& node) {
  Extent depth = 0;
  if (is_floating(node[1].element_type())) {
    require(std::abs(node.fixed_real(1)) < 0x1p48, "the depth is out of range");
    depth = Index(node.fixed_real(1));
  } else {
    depth = node.length(1);
  }
  const int rank = node[0].rank() + 1;
  const int axis = checked_axis(node.integer("axis", -1), rank);
  const Symbol index = with_unit_axis(wrapped_index(as_int64(node[0]), depth), axis);
  const Symbol values = reshape_to(node[2], {2});
  return where(index == counting(node.builder(), depth, rank - 1 - axis), part_at(values, 0, 1),
               part_at(values, 0, 0));
}

inline constexpr Rule source_rules[] = {
    {"Constant", constant_op, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, "value"},
    {"Shape", shape_op, "start end"},
    {"Size", [](Node& node) { return length_of(node.builder(), node[0].shape().volume()); }},
    {"Range", range, "stash_type"},
    {"EyeLike", eye_like, "dtype k"},
    {"OneHot", one_hot_op, "axis"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
