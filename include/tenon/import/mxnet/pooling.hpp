#pragma once

#include <cstddef>
#include <limits>
#include <string_view>
#include <vector>

#include <tenon/import/mxnet/spatial.hpp>

// MXNet's pooling ops.
namespace TENON_NAMESPACE::detail::importing::mx {

inline Symbol global_pooling(Node& node, Symbol x, std::string_view type) {
  node.ignore({"kernel", "stride", "pad", "pooling_convention"});
  if (type != "sum") return apply(type == "max" ? "global_max_pool" : "global_avg_pool", {x});
  require(x.rank() > 2, "the input must have a batch, channels and more axes; got ", x.shape());
  return reduce("sum", x, axes_from(x, 2));
}

inline Symbol padded_from_last(Symbol x, const Extents& widths, double value) {
  if (widths == Extents(widths.size(), 0)) return x;
  return apply("pad", {x, scalar_like(x, value)}, {{"widths", widths}});
}

inline bool is_full(Node& node) {
  return node.choice("pooling_convention", {"valid", "full"}) == "full";
}

/// Pooling in which the padding is zeros that count as elements. Under the convention "full" a
/// window may reach past the padding, and a mean still divides by the whole kernel.
inline Symbol zero_padded_pooling(Node& node, Symbol x, std::string_view type) {
  const Window window(node, x);
  Extents padding;  // both from the last axis, as `pad` takes them
  Extents overhang;
  for (std::size_t i = 0; i < window.axes(); ++i) {
    padding.insert(padding.begin(), {window.pad[i], window.pad[i]});
    overhang.insert(overhang.begin(), {0, is_full(node) ? window.stride[i] - 1 : 0});
  }
  x = padded_from_last(padded_from_last(x, padding, 0), overhang, type == "max" ? -infinite : 0);
  const Symbol y = apply(window.op(type == "max" ? "max_pool" : "avg_pool"), {x},
                         {{"kernel", window.kernel}, {"stride", window.stride}});
  return type == "sum" ? y * shape_of(window.kernel).largest_volume() : y;
}

inline Symbol pooling_v1(Node& node) {
  const std::string_view type = node.choice("pool_type", {"max", "avg", "sum"});
  if (node.flag("global_pool")) return global_pooling(node, node[0], type);
  return zero_padded_pooling(node, node[0], type);
}

inline Symbol pooling(Node& node) {
  const Symbol x = node[0];
  const std::string_view type = node.choice("pool_type", {"max", "avg", "sum"});
  node.ignore({"p_value"});  // of the type "lp"
  const bool counts_pad = node.flag("count_include_pad", true);
  if (node.flag("global_pool")) {
    node.choice("layout", {"NCHW", "NCW", "NCDHW"});
    return global_pooling(node, x, type);
  }
  if (type == "sum") return zero_padded_pooling(node, x, type);

  const Window window(node, x);
  const bool full = is_full(node);
  std::vector<NodeAttribute> settings{{"kernel", window.kernel},
                                      {"stride", window.stride},
                                      {"padding", window.pad},
                                      {"ceil_mode", full}};
  if (type == "avg") settings.emplace_back("count_include_pad", counts_pad);
  const Symbol y = apply(window.op(type == "max" ? "max_pool" : "avg_pool"), {x}, settings);

  // Unlike ceil mode, "full" keeps a last window that holds no element of the input.
  Extents missing;
  for (std::size_t i = 0; i < window.axes(); ++i) {
    ops::Slide slide{window.kernel[i].fixed, window.stride[i].fixed, 1, window.pad[i].fixed,
                     window.pad[i].fixed};
    if (full) slide.after += slide.stride - 1;
    const int axis = int(i) + 2;
    missing.insert(missing.begin(), {0, slide.places(x.shape()[axis]) - y.shape()[axis]});
  }
  const double lowest = x.element_type() == ElementType::float32
                            ? std::numeric_limits<float>::lowest()
                            : std::numeric_limits<double>::lowest();
  return padded_from_last(y, missing, type == "max" ? lowest : 0);
}

/// Where each output length divides the input's, the windows tile it.
inline Symbol adaptive_pooling(Node& node) {
  const Symbol x = node[0];
  require(x.rank() == 4, "the input must be [batch, channels, height, width]; got ", x.shape());
  Extents size = node.integers("output_size");
  if (size.empty()) size = {1};
  require(size.size() <= 2, "'output_size' must have one or two numbers");
  Extents kernel;
  for (const int axis : {2, 3}) {
    const Extent length = x.shape()[axis];
    const Index parts = (axis == 2 ? size.front() : size.back()).fixed;
    require(parts > 0 && length.is_static() && length.fixed % parts == 0,
            "only an 'output_size' that divides the input is supported");
    kernel.emplace_back(length.fixed / parts);
  }
  return apply("avg_pool2d", {x}, {{"kernel", kernel}});
}

inline constexpr Rule pooling_rules[] = {
    {"Pooling", pooling},
    {"Pooling_v1", pooling_v1},
    {"_contrib_AdaptiveAvgPooling2D", adaptive_pooling},
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
