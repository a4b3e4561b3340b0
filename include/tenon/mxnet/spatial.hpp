#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/mxnet/shapes.hpp>

// MXNet's ops that slide a window over images or signals.
namespace tenon::detail::mx {

/// The settings that convolution and pooling share.
struct Window {
  Dims kernel;
  Dims stride;
  Dims pad;

  Window(Node& node, Symbol x)
      : kernel(node.integers("kernel")),
        stride(node.per_axis("stride", kernel.size(), 1)),
        pad(node.per_axis("pad", kernel.size(), 0)) {
    require(axes() == 1 || axes() == 2, "only a 'kernel' of one or two axes is supported");
    require(x.shape().size() == axes() + 2, "the input must have a batch, channels and the ",
            axes(), " axes of the kernel; got ", x.shape());
    for (std::size_t i = 0; i < axes(); ++i) {
      require(kernel[i].fixed > 0 && stride[i].fixed > 0 && pad[i].fixed >= 0,
              "'kernel' and 'stride' must be positive, and 'pad' cannot be negative");
    }
    node.choice("layout", {axes() == 1 ? "NCW" : "NCHW"});
  }

  std::size_t axes() const { return kernel.size(); }
  std::string op(std::string_view stem) const {
    return std::string(stem) + (axes() == 1 ? "1d" : "2d");
  }
};

inline Index channels_of(Symbol x, int axis = 1) {
  require(axis < x.rank() && x.shape()[axis].is_static(),
          "the input must have a fixed number of channels; got ", x.shape());
  return x.shape()[axis].fixed;
}

/// Deconvolution's padding and output padding may instead follow from a 'target_shape'.
inline Dims output_padding(Node& node, Symbol x, Window& window, const Dims& dilation) {
  Dims extra = node.per_axis("adj", window.axes(), 0);
  const Dims target = node.per_axis("target_shape", window.axes(), 0);
  if (target == Dims(window.axes(), 0)) return extra;
  for (std::size_t i = 0; i < window.axes(); ++i) {
    const Extent length = x.shape()[int(i) + 2];
    require(length.is_static() && length.fixed <= INT32_MAX, "'target_shape' needs a fixed input");
    const Index span = dilation[i].fixed * (window.kernel[i].fixed - 1) + 1;
    const Index excess = window.stride[i].fixed * (length.fixed - 1) + span - target[i].fixed;
    require(excess >= 0, "'target_shape' is larger than the input can give");
    window.pad[i] = excess / 2 + excess % 2;
    extra[i] = excess % 2;
  }
  return extra;
}

template <bool Transposed>
Symbol convolution(Node& node) {
  const Symbol x = node[0];
  Window window(node, x);
  const Index in = channels_of(x);
  const Index out = node.count("num_filter");
  const Index groups = node.has("num_group") ? node.count("num_group") : 1;
  require(in % groups == 0 && out % groups == 0, "'num_group' must divide the channels, ", in,
          " and ", out);
  Dims filter = Transposed ? Dims{in, out / groups} : Dims{out, in / groups};
  for (const Extent& length : window.kernel) filter.push_back(length);
  Symbols operands{x, node.weight(1, x, filter)};
  if (!node.flag("no_bias", Transposed)) operands.push_back(node.weight(2, x, {out}));

  const Dims dilation = node.per_axis("dilate", window.axes(), 1);
  std::vector<NodeAttribute> settings{
      {"stride", window.stride}, {"dilation", dilation}, {"groups", groups}};
  if (Transposed)
    settings.emplace_back("output_padding", output_padding(node, x, window, dilation));
  settings.emplace_back("padding", window.pad);
  return node.apply(window.op(Transposed ? "conv_transpose" : "conv"), operands, settings);
}

inline Symbol global_pooling(Node& node, Symbol x, std::string_view type) {
  node.ignore({"kernel", "stride", "pad", "pooling_convention", "count_include_pad"});
  node.choice("layout", {"NCHW", "NCW", "NCDHW"});
  if (type != "sum") return node.apply(type == "max" ? "global_max_pool" : "global_avg_pool", {x});
  require(x.rank() > 2, "the input must have a batch, channels and more axes; got ", x.shape());
  Dims axes;
  for (int axis = 2; axis < x.rank(); ++axis) axes.emplace_back(axis);
  return node.apply("sum", {x}, {{"axes", axes}, {"keepdim", true}});
}

inline Symbol pooling(Node& node) {
  const Symbol x = node[0];
  const std::string_view type = node.choice("pool_type", {"max", "avg", "sum"});
  node.ignore({"p_value"});  // of the type "lp"
  if (node.flag("global_pool")) return global_pooling(node, x, type);

  const Window window(node, x);
  const bool full = node.choice("pooling_convention", {"valid", "full"}) == "full";
  const bool counts_pad = node.flag("count_include_pad", true);
  // For each axis, the places that MXNet gives the window, and the padding that they need.
  Dims places;
  Dims ends;
  for (std::size_t i = 0; i < window.axes(); ++i) {
    ops::Slide slide{window.kernel[i].fixed, window.stride[i].fixed, 1, window.pad[i].fixed,
                     window.pad[i].fixed};
    if (full) slide.after += slide.stride - 1;
    places.push_back(slide.places(x.shape()[int(i) + 2]));
    ends.insert(ends.begin(), {slide.before, slide.after});
  }

  std::vector<NodeAttribute> settings{{"kernel", window.kernel}, {"stride", window.stride}};
  if (type == "sum") {
    const Symbol padded = node.apply("pad", {x, scalar_like(x, 0)}, {{"widths", ends}});
    return node.apply(window.op("avg_pool"), {padded}, settings) *
           shape_of(window.kernel).largest_volume();
  }
  settings.insert(settings.end(), {{"padding", window.pad}, {"ceil_mode", full}});
  if (type == "avg") settings.emplace_back("count_include_pad", counts_pad);
  const Symbol y = node.apply(window.op(type == "max" ? "max_pool" : "avg_pool"), {x}, settings);

  // Unlike ceil mode, "full" keeps a last window that holds no element of the input.
  Dims missing;
  for (std::size_t i = 0; i < window.axes(); ++i) {
    missing.insert(missing.begin(), {0, places[i] - y.shape()[int(i) + 2]});
  }
  if (missing == Dims(missing.size(), 0)) return y;
  const double lowest = x.element_type() == ElementType::float32
                            ? std::numeric_limits<float>::lowest()
                            : std::numeric_limits<double>::lowest();
  return node.apply("pad", {y, scalar_like(y, type == "max" ? lowest : 0)}, {{"widths", missing}});
}

/// Where each output length divides the input's, the windows tile it.
inline Symbol adaptive_pooling(Node& node) {
  const Symbol x = node[0];
  require(x.rank() == 4, "the input must be [batch, channels, height, width]; got ", x.shape());
  Dims size = node.integers("output_size");
  if (size.empty()) size = {1};
  require(size.size() <= 2, "'output_size' must have one or two numbers");
  Dims kernel;
  for (const int axis : {2, 3}) {
    const Extent length = x.shape()[axis];
    const Index parts = (axis == 2 ? size.front() : size.back()).fixed;
    require(parts > 0 && length.is_static() && length.fixed % parts == 0,
            "only an 'output_size' that divides the input is supported");
    kernel.emplace_back(length.fixed / parts);
  }
  return node.apply("avg_pool2d", {x}, {{"kernel", kernel}});
}

inline Symbol upsampling(Node& node) {
  const Symbol x = node[0];
  require(x.rank() == 4, "the input must be [batch, channels, height, width]; got ", x.shape());
  const Index scale = node.count("scale");
  node.ignore({"num_args", "num_filter", "multi_input_mode"});
  if (node.choice("sample_type", {"nearest", "bilinear"}) == "nearest") {
    return repeated(node, repeated(node, x, 2, scale), 3, scale);
  }
  // "Bilinear" is whatever its weight makes it.
  const Index kernel = 2 * scale - scale % 2;
  const Index channels = channels_of(x);
  return node.apply("conv_transpose2d", {x, node.weight(1, x, {channels, 1, kernel, kernel})},
                    {{"stride", scale}, {"padding", scale / 2}, {"groups", channels}});
}

/// Down to the size of a second operand, or to 'h_w'.
inline Symbol crop(Node& node) {
  const Symbols operands = node.operands();
  require(operands.size() <= 2 && operands.front().rank() == 4 && operands.back().rank() == 4,
          "it takes one or two batches of images");
  const Dims given = node.per_axis("h_w", 2, 0);
  const Dims offset = node.per_axis("offset", 2, 0);
  const bool centred = node.flag("center_crop");
  Symbol x = operands[0];
  for (const int axis : {2, 3}) {
    const auto i = std::size_t(axis - 2);
    const Extent size = operands.size() == 2 ? operands[1].shape()[axis] : given[i];
    const Extent spare = x.shape()[axis] - size;
    const Index start = centred ? spare.fixed / 2 : offset[i].fixed;
    require(size.is_static() && spare.is_static() && size.fixed > 0 && start >= 0 &&
                start <= spare.fixed,
            "the crop must lie within the input, ", operands[0].shape());
    x = node.slice(x, axis, start, start + size.fixed);
  }
  return x;
}

/// Local response normalisation, whose window slides over the channels.
inline Symbol lrn(Node& node) {
  const Symbol x = node[0];
  const Index size = node.count("nsize");
  require(size % 2 == 1, "'nsize' must be odd");
  const Symbol planes = node.reshape(square(x), {x.shape()[0], 1, channels_of(x), -1});
  const Symbol energy = node.apply(
      "avg_pool2d", {planes}, {{"kernel", {size, 1}}, {"stride", 1}, {"padding", {size / 2, 0}}});
  const Symbol base =
      node.reshape(energy, dims_of(x)) * node.real("alpha", 1e-4) + node.real("knorm", 2);
  return x * pow(base, -node.real("beta", 0.75));
}

inline constexpr Rule spatial_rules[] = {
    {"Convolution Convolution_v1", convolution<false>},
    {"Deconvolution", convolution<true>},
    {"Pooling Pooling_v1", pooling},
    {"_contrib_AdaptiveAvgPooling2D", adaptive_pooling},
    {"UpSampling", upsampling},
    {"Crop", crop},
    {"LRN", lrn},
};

}  // namespace tenon::detail::mx
