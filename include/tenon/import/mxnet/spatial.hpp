#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/import/mxnet/shapes.hpp>

// MXNet's ops that slide a window over images or signals.
namespace TENON_NAMESPACE::detail::importing::mx {

/// The settings that convolution and pooling share.
struct Window {
  Extents kernel;
  Extents stride;
  Extents pad;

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
  std::string op(std::string_view stem) const { return spell(stem, axes(), "d"); }
};

inline Index channels_of(Symbol x, int axis = 1) {
  require(axis < x.rank() && x.shape()[axis].is_static(),
          "the input must have a fixed number of channels; got ", x.shape());
  return x.shape()[axis].fixed;
}

/// Deconvolution's padding and output padding may instead follow from a 'target_shape'.
inline Extents output_padding(Node& node, Symbol x, Window& window, const Extents& dilation) {
  Extents extra = node.per_axis("adj", window.axes(), 0);
  const Extents target = node.per_axis("target_shape", window.axes(), 0);
  if (target == Extents(window.axes(), 0)) return extra;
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
  Extents filter = Transposed ? Extents{in, out / groups} : Extents{out, in / groups};
  for (const Extent& length : window.kernel) filter.push_back(length);
  Symbols operands{x, node.weight(1, x, filter)};
  if (!node.flag("no_bias", Transposed)) operands.push_back(node.weight(2, x, {out}));

  const Extents dilation = node.per_axis("dilate", window.axes(), 1);
  std::vector<NodeAttribute> settings{
      {"stride", window.stride}, {"dilation", dilation}, {"groups", groups}};
  if (Transposed)
    settings.emplace_back("output_padding", output_padding(node, x, window, dilation));
  settings.emplace_back("padding", window.pad);
  return apply(window.op(Transposed ? "conv_transpose" : "conv"), operands, settings);
}

inline Symbol upsampling(Node& node) {
  const Symbol x = node[0];
  require(x.rank() == 4, "the input must be [batch, channels, height, width]; got ", x.shape());
  const Index scale = node.count("scale");
  node.ignore({"num_args", "num_filter", "multi_input_mode"});
  if (node.choice("sample_type", {"nearest", "bilinear"}) == "nearest") {
    return repeated(repeated(x, 2, scale), 3, scale);
  }
  // "Bilinear" is whatever its weight makes it.
  const Index kernel = 2 * scale - scale % 2;
  const Index channels = channels_of(x);
  return apply("conv_transpose2d", {x, node.weight(1, x, {channels, 1, kernel, kernel})},
               {{"stride", scale}, {"padding", scale / 2}, {"groups", channels}});
}

/// Down to the size of a second operand, or to 'h_w'.
inline Symbol crop(Node& node) {
  const Symbols operands = node.operands();
  require(operands.size() <= 2 && operands.front().rank() == 4 && operands.back().rank() == 4,
          "it takes one or two batches of images");
  const Extents given = node.per_axis("h_w", 2, 0);
  const Extents offset = node.per_axis("offset", 2, 0);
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
    x = sliced(x, axis, start, start + size.fixed);
  }
  return x;
}

/// Local response normalisation, whose window slides over the channels.
inline Symbol lrn(Node& node) {
  const Symbol x = node[0];
  const Index size = node.count("nsize");
  require(size % 2 == 1, "'nsize' must be odd");
  const Symbol planes = reshape_to(square(x), {x.shape()[0], 1, channels_of(x), -1});
  const Symbol energy = apply("avg_pool2d", {planes},
                              {{"kernel", {size, 1}}, {"stride", 1}, {"padding", {size / 2, 0}}});
  const Symbol base =
      reshape_to(energy, extents_of(x)) * node.real("alpha", 1e-4) + node.real("knorm", 2);
  return x * pow(base, -node.real("beta", 0.75));
}

inline constexpr Rule spatial_rules[] = {
    {"Convolution Convolution_v1", convolution<false>},
    {"Deconvolution", convolution<true>},
    {"UpSampling", upsampling},
    {"Crop", crop},
    {"LRN", lrn},
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
