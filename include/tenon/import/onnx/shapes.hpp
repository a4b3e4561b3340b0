#pragma once
// Ops that move elements without looking at them.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string_view>
#include <tenon/import/onnx/node.hpp>
#include <tenon/import/onnx/reductions.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// The axes that a list names, or with an empty list the first `count`.
inline std::vector<int> listed_axes(const Integers& listed, std::size_t count, int rank) {
  require(listed.empty() || listed.size() == count, "it needs ", count, " axes");
  require(
      listed.empty() || std::cmp_equal(std::popcount(unsigned(checked_axes(listed, rank))), count),
      "an axis cannot be repeated");
  std::vector<int> axes(count);
  for (std::size_t i = 0; i < count; ++i)
    axes[i] = checked_axis(listed.empty() ? Index(i) : listed[i], rank);
  return axes;
}

inline Symbol reshape_op(Node& node) {
  const Symbol x = node[0];
  Extents shape = node.lengths(1);
  const bool zero_copies = !node.flag("allowzero");
  for (std::size_t axis = 0; zero_copies && axis < shape.size(); ++axis) {
    if (shape[axis] == 0) shape[axis] = length_along(x, Index(axis));
  }
  return reshape_to(x, shape);
}

inline Symbol flatten_op(Node& node) {
  const Index axis = node.integer("axis", 1);
  return as_matrix(node[0],
                   axis == node[0].rank() ? int(axis) : checked_axis(axis, node[0].rank()));
}

inline Symbol squeeze_op(Node& node) {
  const Symbol x = node[0];
  const Integers axes = node.moved_integers("axes", 13, 1);
  require(!axes.empty() || x.shape().is_static(),
          "it needs axes, since a run-time length may or may not be 1");
  const AxisSet dropped = axes.empty() ? x.shape().unit_axes() : checked_axes(axes, x.rank());
  require(axes.empty() || (dropped & ~x.shape().unit_axes()) == 0 ||
              !x.shape().without(~dropped).is_static(),
          "the axis must have length 1");
  return reshaped(x, x.shape().without(dropped));
}

inline Symbol unsqueeze_op(Node& node) {
  const Symbol x = node[0];
  const Integers axes = node.moved_integers("axes", 13, 1);
  require(x.shape().size() + axes.size() <= max_rank, "a tensor has at most 6 axes");
  std::vector<int> added = listed_axes(axes, axes.size(), x.rank() + int(axes.size()));
  std::ranges::sort(added);
  Shape shape = x.shape();
  for (const int axis : added) shape = ops::with_axis(shape, axis, 1);
  return reshaped(x, shape);
}

inline Symbol transpose_op(Node& node) {
  return node.has("perm") ? permute(node[0], node.integers("perm")) : transpose(node[0]);
}

inline Symbol concat_op(Node& node) { return joined(node.operands(), node.integer("axis")); }

inline Symbol expand(Node& node) {
  const Shape wanted = shape_of(node.lengths(1));
  Shape shape = node[0].shape();
  while (shape.rank < wanted.rank) shape = ops::with_axis(shape, 0, 1);
  for (int back = 1; back <= wanted.rank; ++back) {
    if (wanted[wanted.rank - back] != 1) shape[shape.rank - back] = wanted[wanted.rank - back];
  }
  return broadcasted(node[0], shape);
}

/// One axis at a time, since a count may be a formula.
inline Symbol tile_op(Node& node) {
  Symbol x = node[0];
  const Shape repeats = shape_of(node.lengths(1));
  require(repeats.rank == x.rank(), "it needs a count for each axis");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    if (shape[axis] == 1) {
      shape[axis] = repeats[axis];
      x = broadcasted(x, shape);
      continue;
    }
    const Symbol rows = with_unit_axis(as_matrix(x, axis), 1);
    const Symbol copies =
        broadcasted(rows, shape_of({rows.shape()[0], repeats[axis], rows.shape()[2]}));
    shape[axis] = shape[axis] * repeats[axis];
    x = reshaped(copies, shape);
  }
  return x;
}

/// Tenon's slice refuses a call in which a limit is out of range, where ONNX's clamps it. This
/// clamps those that ask for "at most so many". Clamping the others, as in `x[1:]`, would make
/// every later length a longer formula for the sake of an empty axis.
inline Symbol clamped_slice(Symbol x, int axis, Extent start, Extent stop, Index step) {
  const Extent length = x.shape()[axis];
  if (step > 0 && (stop - length).is_static() && (stop - length).fixed > 0) stop = length;
  if (step > 0 && length.is_static() != stop.is_static() && stop.largest() > 1 &&
      stop.smallest() < length.largest()) {
    stop = min(stop, length);
  }
  // A start before the axis is its first element, even for a step backwards.
  if (start.is_static() && start.fixed < -1 && length != 0) {
    if (start.fixed > -length.largest()) {
      start = max(length + start, Extent(0));
    } else if (step < 0) {
      start = 0;
    }
  }
  // A limit of -k counts from the end, except in a call where k is 0 or less.
  for (Extent* limit : {&start, &stop}) {
    const Extent k = -*limit;
    if (k.is_static() || !k.is_valid() || k.smallest() > 0) continue;
    if (k.polynomial().has_no_negative_part()) {
      *limit = length * min(k, Extent(1)) - k;
    } else if (k.largest() > 0 && (k - k.fixed).polynomial().has_no_negative_part()) {
      *limit = length * (min(k, Extent(1)) - min(k, Extent(0))) - k;
    }
  }
  // A limit that is only beyond the bound stays in the graph, since a stream would pass it.
  const Index unreached = length.is_static() ? length.fixed : INT32_MAX;
  if (step == 1 && start == 0 && (stop == length || stop.smallest() >= unreached)) return x;
  return sliced(x, axis, start, stop, step);
}

inline Symbol slice_op(Node& node) {
  Symbol x = node[0];
  const Extents starts = node.moved_lengths("starts", 10, 1);
  const Extents ends = node.moved_lengths("ends", 10, 2);
  const auto axes = listed_axes(node.moved_integers("axes", 10, 3), starts.size(), x.rank());
  const Integers steps = node.has_input(4) ? node.fixed(4) : Integers(starts.size(), 1);
  require(ends.size() == starts.size() && steps.size() == starts.size(),
          "it needs as many ends and steps as starts");
  for (std::size_t i = 0; i < axes.size(); ++i)
    x = clamped_slice(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

inline Symbol split_op(Node& node) {
  const Symbol x = node[0];
  const int axis = node.axis("axis", x, 0);
  const Extent length = x.shape()[axis];
  const auto count = Index(node.output_count());
  Extents sizes = node.moved_lengths("split", 13, 1);
  require(count > 0 && node.integer("num_outputs", count) == count,
          "'num_outputs' must be the number of outputs");
  if (sizes.empty()) {
    sizes.assign(node.output_count(), (length + (count - 1)) / count);
    if (node.opset() >= 18) sizes.back() = length - sizes[0] * (count - 1);
  }
  require(std::ssize(sizes) == count, "it needs a size for each output");
  Symbols parts;
  Extent start = 0;
  for (const Extent& size : sizes) {
    parts.push_back(part_of(x, axis, start, shape_of({size})[0]));
    start = shape_of({start + size})[0];
  }
  require(start == length || !(start - length).is_static(),
          "the sizes must add up to the length of the axis");
  return node.outputs(parts);
}

/// Pads with the elements of `x`, by their positions, so that the widths can be any.
inline Symbol extended(Symbol x, int axis, const Extent& before, const Extent& after,
                       std::string_view mode) {
  const Symbol length = length_of(x.builder(), x.shape()[axis]);
  Symbol place =
      counting(x.builder(), before + x.shape()[axis] + after) - length_of(x.builder(), before);
  if (mode == "edge") place = maximum(minimum(place, length - 1), 0);
  if (mode == "wrap") place = place % length;
  if (mode == "reflect")
    place = length - 1 - abs(place % maximum(length * 2 - 2, 1) - (length - 1));
  return apply("index_select", {x, place}, {{"axis", axis}});
}

/// A negative width removes elements.
inline Symbol padded_or_cut(Symbol x, int axis, Extent before, Extent after, std::string_view mode,
                            Symbol fill) {
  const auto cut = [](Extent& width) {
    return width.smallest() < 0 && width.largest() <= 0 ? -std::exchange(width, 0) : Extent(0);
  };
  const Extent head = cut(before);
  const Extent tail = cut(after);
  if (mode == "constant") x = padded(x, axis, before, after, fill);
  x = part_of(x, axis, head, x.shape()[axis] - head - tail);
  if (mode == "constant" || (before == 0 && after == 0)) return x;
  // As in ONNX Runtime, a call must be longer than what it reflects.
  const Extent length = x.shape()[axis];
  const Index reach = mode == "edge" ? 0 : std::max(before.fixed, after.fixed);
  if (!before.is_static() || !after.is_static() ||
      reach >= (mode == "wrap" ? length.smallest() : length.largest())) {
    return extended(x, axis, before, after, mode);
  }
  Extents widths(2 * std::size_t(x.rank() - 1 - axis), 0);
  widths.insert(widths.end(), {before, after});
  return apply("pad", {x},
               {{"widths", widths},
                {"mode", mode == "edge"   ? "replicate"
                         : mode == "wrap" ? "circular"
                                          : "reflect"}});
}

inline Symbol pad_op(Node& node) {
  Symbol x = node[0];
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Extents widths = node.moved_lengths("pads", 11, 1);
  const auto axes =
      listed_axes(node.has_input(3) ? node.fixed(3) : Integers{}, widths.size() / 2, x.rank());
  require(widths.size() == 2 * (node.has_input(3) ? axes.size() : x.shape().size()),
          "it needs two widths for each axis");
  const Symbol fill = node.opset() < 11   ? scalar_like(x, node.real("value", 0))
                      : node.has_input(2) ? reshape_to(node[2], {})
                                          : scalar_like(x, 0);
  for (std::size_t i = 0; i < axes.size(); ++i)
    x = padded_or_cut(x, axes[i], widths[i], widths[axes.size() + i], mode, fill);
  return x;
}

inline Symbol center_crop_pad(Node& node) {
  Symbol x = node[0];
  const Integers lengths = node.fixed(1);
  const auto axes = listed_axes(node.integers("axes"), lengths.size(), x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index total = lengths[i] - fixed_length(x.shape()[axes[i]]);
    x = padded_or_cut(x, axes[i], total / 2, total - total / 2, "constant", scalar_like(x, 0));
  }
  return x;
}

inline Symbol depth_and_space(Node& node) {
  const Symbol x = node[0];
  require_rank(x, 4);
  const Index block = node.count("blocksize");
  require(block <= 128, "'blocksize' must be from 1 to 128");
  // Tenon's ops keep the cells of a channel together, which is the mode CRD.
  const bool cells_lead = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  const auto regrouped = [&](Symbol y, const Extent& outer, const Extent& inner) {
    const Shape shape = y.shape();
    return cells_lead
               ? reshaped(
                     swap_axes(reshape_to(y, {shape[0], outer, inner, shape[2], shape[3]}), 1, 2),
                     shape)
               : y;
  };
  if (node.op() == "SpaceToDepth")
    return regrouped(apply("pixel_unshuffle", {x}, {{"factor", block}}), x.shape()[1],
                     block * block);
  return apply("pixel_shuffle", {regrouped(x, block * block, x.shape()[1] / (block * block))},
               {{"factor", block}});
}

inline Symbol trilu(Node& node) {
  const Symbol x = node[0];
  const Symbol edge =
      node.has_input(1) ? positions(x, -2) + reshape_to(node[1], {}) : positions(x, -2);
  return where(node.flag("upper", true) ? positions(x, -1) >= edge : positions(x, -1) <= edge, x,
               0);
}

inline constexpr Rule shape_rules[] = {
    {"Reshape", reshape_op, "allowzero"},
    {"Flatten", flatten_op, "axis"},
    {"Squeeze", squeeze_op, "axes"},
    {"Unsqueeze", unsqueeze_op, "axes"},
    {"Transpose", transpose_op, "perm"},
    {"Concat", concat_op, "axis"},
    {"Expand", expand},
    {"Tile", tile_op},
    {"Slice", slice_op, "axes ends starts"},
    {"Split", split_op, "axis num_outputs split"},
    {"Pad", pad_op, "mode pads value"},
    {"CenterCropPad", center_crop_pad, "axes"},
    {"DepthToSpace SpaceToDepth", depth_and_space, "blocksize mode"},
    {"Trilu", trilu, "upper"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
