#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <tenon/import/mxnet/node.hpp>

// MXNet's ops that make, rearrange or select elements.
namespace TENON_NAMESPACE::detail::importing::mx {

/// Reads Reshape's codes against the operand's axes, from the left. A -1 is left for `reshape`.
inline Extents decoded_shape(const Extents& codes, const Extents& from) {
  enum Code { copy = 0, infer = -1, copy_rest = -2, merge = -3, split = -4 };
  Extents shape;
  std::size_t used = 0;
  const auto next = [&] {
    require(used < from.size(), "'shape' refers to more axes than the operand has");
    return from[used++];
  };
  for (std::size_t i = 0; i < codes.size(); ++i) {
    switch (codes[i].fixed) {
      case copy: shape.push_back(next()); break;
      case copy_rest:
        while (used < from.size()) shape.push_back(next());
        break;
      case merge: {
        const Extent a = next();
        const Extent b = next();
        require(a.is_static() || b.is_static(), "two run-time axes cannot be merged");
        shape.push_back(a.is_static() ? b * a.fixed : a * b.fixed);
        break;
      }
      case split: {
        require(i + 2 < codes.size(), "two extents must follow -4");
        const Extent whole = next();
        Extent a = codes[++i];
        Extent b = codes[++i];
        const bool infers_first = a.fixed == infer;
        const Index given = (infers_first ? b : a).fixed;
        Extent& other = infers_first ? a : b;
        if (other.fixed == infer && given > 0) {
          other = whole / given;
        }
        require(given > 0 && other * given == whole, "-4 cannot split ", whole, " into ",
                codes[i - 1], " and ", codes[i]);
        shape.insert(shape.end(), {a, b});
        break;
      }
      default: shape.push_back(codes[i]); ++used;
    }
  }
  return shape;
}

inline Symbol reshape(Node& node) {
  const Symbol x = node[0];
  Extents codes = node.integers("shape");
  Extents target = node.integers("target_shape");
  const bool reverse = node.flag("reverse");
  const bool keep_highest = node.flag("keep_highest");
  if (codes.empty()) {  // the old form, in which 0 is the extent to infer
    require(!target.empty() && x.rank() > 0, "it needs 'shape'");
    std::ranges::replace(target, Extent(0), Extent(-1));
    if (keep_highest) target[0] = x.shape()[0];
    return reshape_to(x, target);
  }
  const auto oriented = [reverse](Extents dims) {
    if (reverse) std::ranges::reverse(dims);
    return dims;
  };
  return reshape_to(x, oriented(decoded_shape(oriented(codes), oriented(extents_of(x)))));
}

inline Symbol transpose(Node& node) {
  const Symbol x = node[0];
  const Extents axes = node.integers("axes");
  require(axes.empty() || axes.size() == x.shape().size(), "'axes' must name every axis");
  // Tenon takes two axes as a pair to swap, and not as their new order.
  if (axes.size() == 2 && Node::checked_axis(axes[0].fixed, x) == 0 &&
      Node::checked_axis(axes[1].fixed, x) == 1) {
    return x;
  }
  return apply("transpose", {x}, {{"axes", axes}});
}

inline Symbol swap_axis(Node& node) {
  const Symbol x = node[0];
  return swap_axes(x, node.axis("dim1", x, 0), node.axis("dim2", x, 0));
}

inline Symbol split(Node& node) {
  constexpr Index most_outputs = 1 << 16;
  const Symbol x = node[0];
  const int axis = node.axis("axis", x, 1);
  Symbols parts = node.graph().apply_all(
      "split", {x}, {{"axis", axis}, {"sections", node.count("num_outputs", most_outputs)}});
  if (node.flag("squeeze_axis")) {
    for (Symbol& part : parts) part = squeezed(part, {axis});
  }
  for (std::size_t i = 1; i < parts.size(); ++i) node.add_output(parts[i]);
  return parts[0];
}

inline Symbol slice_axis(Node& node) {
  const Symbol x = node[0];
  return sliced(x, Node::checked_axis(node.integer("axis"), x), node.integer("begin"),
                node.integer("end", to_end));
}

inline Symbol slice(Node& node) {
  Symbol x = node[0];
  const auto begin = node.optional_integers("begin");
  const auto end = node.optional_integers("end");
  auto steps = node.optional_integers("step");
  if (steps.empty()) steps.resize(begin.size());
  require(end.size() == begin.size() && steps.size() == begin.size(),
          "'begin', 'end' and 'step' must be of one length");
  for (std::size_t i = 0; i < begin.size(); ++i) {
    const int axis = Node::checked_axis(Index(i), x);
    const Index step = steps[i].value_or(1);
    x = sliced(x, axis, begin[i].value_or(step < 0 ? -1 : 0), end[i].value_or(to_end), step);
  }
  return x;
}

inline Symbol slice_like(Node& node) {
  Symbol x = node[0];
  const Symbol model = node[1];
  Extents axes = node.integers("axes");
  if (axes.empty()) {
    require(x.rank() == model.rank(), "with no 'axes', the operands must have one rank");
    for (int axis = 0; axis < x.rank(); ++axis) axes.emplace_back(axis);
  }
  for (const Extent& each : axes) {
    const int axis = Node::checked_axis(each.fixed, x);
    const Extent length = model.shape()[Node::checked_axis(axis, model)];
    if (length == x.shape()[axis]) continue;
    require(length.is_static() && length.fixed <= x.shape()[axis].largest(), "cannot cut ",
            x.shape(), " down to ", model.shape());
    x = sliced(x, axis, 0, length.fixed);
  }
  return x;
}

inline Symbol reverse(Node& node) {
  Symbol x = node[0];
  for (const Extent& axis : node.integers("axis")) {
    x = flipped(x, Node::checked_axis(axis.fixed, x));
  }
  return x;
}

inline Symbol pad(Node& node) {
  Symbol x = node[0];
  const std::string_view mode = node.choice("mode", {"constant", "edge", "reflect"});
  const Symbol fill = scalar_like(x, node.real("constant_value", 0));
  const Extents widths = node.per_axis("pad_width", 2 * x.shape().size(), 0);
  if (mode == "constant") {
    Extents from_last;
    for (std::size_t i = widths.size(); i > 0; i -= 2) {
      from_last.insert(from_last.end(), {widths[i - 2], widths[i - 1]});
    }
    return apply("pad", {x, fill}, {{"widths", from_last}});
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Index before = widths[2 * std::size_t(axis)].fixed;
    const Index after = widths[2 * std::size_t(axis) + 1].fixed;
    if (before == 0 && after == 0) continue;
    const Extent length = x.shape()[axis];
    require(std::min(before, after) >= 0, "widths cannot be negative");
    require(mode == "edge" || std::max(before, after) < length.largest(),
            "a reflection must be shorter than its axis");
    const Symbol last = length_of(x.builder(), length - 1);
    Symbol index = counting(x.builder(), length + before + after) - before;
    index = mode == "edge" ? clipped_index(index, length) : last - abs(last - abs(index));
    x = apply("index_select", {x, index}, {{"axis", axis}});
  }
  return x;
}

inline Symbol repeat(Node& node) {
  const Symbol x = node.has("axis") ? node[0] : reshape_to(node[0], {-1});
  return repeated(x, node.axis("axis", x, 0), node.count("repeats"));
}

inline Symbol broadcast_to(Node& node) {
  const Symbol x = node[0];
  Extents shape = node.per_axis("shape", x.shape().size(), 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[std::size_t(axis)] == 0) shape[std::size_t(axis)] = x.shape()[axis];
  }
  return broadcasted(x, shape_of(shape));
}

inline Symbol broadcast_axis(Node& node) {
  const Symbol x = node[0];
  const Extents axes = node.integers("axis");
  const Extents sizes = node.per_axis("size", axes.size(), 1);
  Extents shape = extents_of(x);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    shape[std::size_t(Node::checked_axis(axes[i].fixed, x))] = sizes[i];
  }
  return broadcasted(x, shape_of(shape));
}

/// The condition has the shape of the choices, or one element for each of their rows.
inline Symbol choose(Node& node) {
  const Symbol condition = node[0];
  const Symbol a = node[1];
  const Symbol b = node.weight(2, a, extents_of(a));
  Extents shape = extents_of(condition);
  require(shape == extents_of(a) || (a.rank() > 0 && shape == Extents{a.shape()[0]}),
          "the condition must have the shape of the choices, or of their first axis");
  shape.resize(a.shape().size(), 1);
  return where(cast_to(reshape_to(condition, shape), ElementType::boolean), a, b);
}

inline Symbol take(Node& node) {
  const Symbol x = node[0];
  const int axis = node.axis("axis", x, 0);
  node.choice("mode", {"clip"});
  return apply("index", {x, clipped_index(node[1], x.shape()[axis])}, {{"axis", axis}});
}

/// One element along an axis, for each position on the others.
inline Symbol pick(Node& node) {
  const Symbol x = node[0];
  const int axis = node.axis("axis", x, -1);
  node.choice("mode", {"clip"});
  const Symbol index = reshape_to(clipped_index(node[1], x.shape()[axis]),
                                  extents_of(x.shape().collapsed(1 << axis)));
  const Symbol y = apply("gather", {x, index}, {{"axis", axis}});
  return node.flag("keepdims") ? y : squeezed(y, {axis});
}

/// An index that is out of range gives a row that is all off.
inline Symbol one_hot(Node& node) {
  const Symbol column = with_unit_axis(as_int64(node[0]), -1);
  const Symbol classes = counting(column.builder(), node.count("depth"));
  const Symbol zero = node.zero();
  return where(column == classes, scalar_like(zero, node.real("on_value", 1)),
               scalar_like(zero, node.real("off_value", 0)));
}

inline Symbol arange(Node& node) {
  node.ignore({"ctx"});
  node.require_off("infer_range");
  const double start = node.has("stop") ? node.real("start") : 0;
  const double stop = node.real(node.has("stop") ? "stop" : "start");
  const double step = node.real("step", 1);
  const double count = std::ceil((stop - start) / step);
  require(count >= 1 && count <= INT32_MAX, "the range must have from 1 to 2^31 - 1 elements");
  const Symbol zero = node.zero();
  const Symbol index = counting(zero.builder(), Index(count));
  const Symbol range = cast_like(index, zero) * scalar_like(zero, step) + scalar_like(zero, start);
  return node.has("repeat") ? repeated(range, 0, node.count("repeat")) : range;
}

inline Symbol filled(Node& node, double value) {
  node.ignore({"ctx", "shape"});  // the shape comes through ShapeInference
  return broadcasted(scalar_like(node.zero(), value), shape_of(node.filled_shape()));
}

inline constexpr Rule shape_rules[] = {
    {"Reshape reshape", reshape},
    {"reshape_like", [](Node& node) { return reshape_to(node[0], extents_of(node[1])); }},
    {"Flatten flatten", [](Node& node) { return flattened(node[0]); }},
    {"expand_dims", [](Node& node) { return with_unit_axis(node[0], node.integer("axis")); }},
    {"squeeze", [](Node& node) { return squeezed(node[0], node.integers("axis")); }},
    {"transpose", transpose},
    {"SwapAxis swapaxes", swap_axis},
    {"Concat concat _rnn_param_concat",
     [](Node& node) { return joined(node.operands(), node.integer("dim", 1)); }},
    {"stack",
     [](Node& node) {
       return apply("stack", node.operands(), {{"axis", node.integer("axis", 0)}});
     }},
    {"SliceChannel split", split},
    {"slice crop", slice},
    {"slice_axis", slice_axis},
    {"slice_like", slice_like},
    {"reverse flip", reverse},
    {"Pad pad", pad},
    {"tile",
     [](Node& node) { return apply("tile", {node[0]}, {{"repeats", node.integers("reps")}}); }},
    {"repeat", repeat},
    {"broadcast_to", broadcast_to},
    {"broadcast_axis broadcast_axes", broadcast_axis},
    {"broadcast_like", [](Node& node) { return broadcasted(node[0], node[1].shape()); }},
    {"where", choose},
    {"take", take},
    {"pick", pick},
    {"one_hot", one_hot},
    {"_arange", arange},
    {"_zeros", [](Node& node) { return filled(node, 0); }},
    {"_ones", [](Node& node) { return filled(node, 1); }},
    {"_full", [](Node& node) { return filled(node, node.real("value")); }},
    {"zeros_like", [](Node& node) { return filled_like(node[0], 0); }},
    {"ones_like", [](Node& node) { return filled_like(node[0], 1); }},
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
