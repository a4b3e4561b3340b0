#pragma once

#include <tenon/ir/convolution.hpp>
#include <tenon/ops/sliding.hpp>
#include <tenon/ops/volume_convolution.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// The `result` part, of `shape`, given the other two in their order. All have rank 4.
constexpr Symbol convolved(Convolution::Part result, const Shape& shape, const Sliding& sliding,
                           Symbol first, Symbol second);

/// One part of a Convolution, from the other two. Only expansions make it, with shapes known to
/// fit.
struct Convolve : OfKind<OpKind::primitive, 2> {
  static constexpr std::string_view name = "convolve";
  static constexpr TensorInfo infer(auto& s) { return {s[0].element, s.shape()}; }

  static constexpr Convolution::Part result(const Attributes& attributes) {
    return Convolution::Part(attributes.integer("result"));
  }

  static constexpr Sliding sliding(const Attributes& attributes) {
    const auto stride = attributes.integers("stride");
    const auto padding = attributes.integers("padding");
    const auto dilation = attributes.integers("dilation");
    return {{stride[0].fixed, stride[1].fixed},
            {padding[0].fixed, padding[1].fixed},
            {dilation[0].fixed, dilation[1].fixed},
            attributes.integer("groups")};
  }

  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    const Convolution::Part made = result(call.attributes());
    const Convolution::Part wanted = Convolution::operand_of(made, operand);
    const Symbol other = call[1 - operand];
    const bool comes_first = made < Convolution::operand_of(made, 1 - operand);
    return convolved(wanted, call[operand].shape(), sliding(call.attributes()),
                     comes_first ? g : other, comes_first ? other : g);
  }
};

/// A small Convolve's response along one axis, at stride 1 and with no padding, for the CPU. A
/// third operand is a state that holds the samples before the first's. The kernel moves that on
/// itself.
struct ConvolveDirectly : OfKind<OpKind::primitive, 2, 3> {
  static constexpr std::string_view name = "convolve_directly";
  static constexpr TensorInfo infer(auto& s) { return {s[0].element, s.shape()}; }
};

constexpr Symbol convolved(Convolution::Part result, const Shape& shape, const Sliding& sliding,
                           Symbol first, Symbol second) {
  return add_op<Convolve>({{"result", int(result)},
                           {"shape", shape},
                           {"stride", {sliding.stride[0], sliding.stride[1]}},
                           {"padding", {sliding.padding[0], sliding.padding[1]}},
                           {"dilation", {sliding.dilation[0], sliding.dilation[1]}},
                           {"groups", sliding.groups}},
                          first, second);
}

/// `(x, weight[, bias])`, with "stride", "padding", "dilation" and "groups". Transposed, it is the
/// gradient of the plain one's input, and also takes "output_padding".
template <int Axes, bool Transposed>
struct Conv : Composite<2, 3> {
  static constexpr std::string_view name = Axes == 1 ? (Transposed ? "conv_transpose1d" : "conv1d")
                                           : Axes == 2
                                               ? (Transposed ? "conv_transpose2d" : "conv2d")
                                               : (Transposed ? "conv_transpose3d" : "conv3d");

  static constexpr TensorInfo infer(auto& s) {
    if (!check_operands(s) || !check_options(s)) return {};
    Shape shape = s[0].shape;
    const Shape& filter = s[1].shape;
    Extent& channels = shape[shape.rank - Axes - 1];
    const Index groups = s.attributes.integer("groups", 1);
    if (!s.require(groups > 0 && groups <= filter[0].fixed && filter[0].fixed % groups == 0,
                   "'groups' must divide the channels")) {
      return {};
    }
    const Extent grouped = filter[1] * groups;
    s.agree(channels, Transposed ? filter[0] : grouped,
            Transposed ? "the weight must be [in, out / groups, kernel...]"
                       : "the weight must be [out, in / groups, kernel...]");
    channels = Transposed ? grouped : filter[0];
    s.require(s.arity() == 2 || s[2].shape == Shape::of({channels}), "the bias must be [out]");
    for (int axis = 0; axis < Axes; ++axis) {
      Slide slide = Slide::in(s.attributes, axis, Axes);
      slide.kernel = filter[2 + axis].fixed;
      if (!s.require(slide.kernel > 0 && slide.kernel <= Slides::largest,
                     "a kernel must be from 1 to 2^20")) {
        return {};
      }
      Extent& length = shape[shape.rank - Axes + axis];
      length =
          Transposed ? transposed_length(s, slide, length, axis) : slide.checked_places(s, length);
    }
    return {s[0].element, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const Index groups = call.attributes().integer("groups", 1);
    Symbol y{};
    if constexpr (Axes == 3) {
      const VolumeConvolution<Conv, Symbol> volume(call, groups);
      y = Transposed ? volume.transposed() : volume.forward();
    } else {
      const Slides slides = Slides::in(call.attributes(), Axes);
      const Symbol x = as_images(call[0], Axes);
      y = of_images(x, as_images(call[1], Axes), slides, groups,
                    image_shape(call.type().shape, Axes));
    }
    if (call.arity() == 3) y = y + reshaped(call[2], y.shape().collapsed(~2).without(1));
    return reshaped(y, call.type().shape);
  }

  /// The result, of `shape`, for a batch of images and with no bias.
  static constexpr Symbol of_images(Symbol x, Symbol filter, const Slides& slides, Index groups,
                                    const Shape& shape) {
    const auto& [down, across] = slides;
    const Sliding sliding{{down.stride, across.stride},
                          {down.before, across.before},
                          {down.dilation, across.dilation},
                          groups};
    return Transposed ? convolved(Convolution::image, shape, sliding, filter, x)
                      : convolved(Convolution::response, shape, sliding, x, filter);
  }

 private:
  static constexpr bool check_operands(Signature& s) {
    s.require_same_element();
    require_images(s, Axes);
    return s.require(s[1].shape.rank == Axes + 2 && s[1].shape.is_static(),
                     "the weight must have two channel axes and a kernel, all of static length");
  }

  static constexpr bool check_options(Signature& s) {
    s.require(Transposed || !s.attributes.has("output_padding"), "it takes no 'output_padding'");
    Slides::check(s, "stride", Axes, 1);
    Slides::check(s, "dilation", Axes, 1);
    Slides::check(s, "output_padding", Axes, 0);
    return Slides::check(s, "padding", Axes, 0);
  }

  static constexpr Extent transposed_length(Signature& s, const Slide& slide, const Extent& length,
                                            int axis) {
    const Index extra = Slide::pick(s.attributes.integers("output_padding"), axis, 0);
    s.require(extra < slide.stride || extra < slide.dilation,
              "the output padding must be less than the stride or the dilation");
    if (!s.require(length.largest() <= INT32_MAX, "an axis must be shorter than 2^31")) return 0;
    const Extent result =
        (length - 1) * slide.stride + (slide.span() + extra - slide.before - slide.after);
    s.require_nonnegative(result.is_static() ? result - 1 : result,
                          "the padding must leave some output");
    return result;
  }
};

using ConvolutionOps = OpList<Conv<1, false>, Conv<2, false>, Conv<3, false>, Conv<1, true>,
                              Conv<2, true>, Conv<3, true>>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {
namespace nn {

/// `bias` says whether a layer declares one. A function of given weights uses one if given one.
struct Conv {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  int groups = 1;
  bool bias = true;
};

struct ConvTranspose {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  int groups = 1;
  bool bias = true;
};

}  // namespace nn

namespace detail {

constexpr nn::PerAxis output_padding_of(const nn::Conv& /*options*/) { return {}; }
constexpr nn::PerAxis output_padding_of(const nn::ConvTranspose& options) {
  return options.output_padding;
}

/// The op for these options, whose type tells whether it is transposed.
template <int Axes, auto Options>
struct ConvWith {
  static constexpr bool is_transposed = requires { Options.output_padding; };
  static constexpr nn::PerAxis stride = Options.stride;
  static constexpr nn::PerAxis padding = Options.padding;
  static constexpr nn::PerAxis dilation = Options.dilation;
  static constexpr nn::PerAxis output_padding = output_padding_of(Options);
  using Plain = With<ops::Conv<Axes, is_transposed>, AxisSettings<"stride", stride>,
                     AxisSettings<"padding", padding>, AxisSettings<"dilation", dilation>,
                     Setting<"groups", Options.groups>>;
  using type = WithIf<is_transposed, Plain, AxisSettings<"output_padding", output_padding>>;
};

template <int Axes, auto Options>
using Convolving = typename ConvWith<Axes, Options>::type;

}  // namespace detail

/// Cross-correlates [batch, in, length] with a weight of [out, in / groups, kernel].
template <nn::Conv Options = nn::Conv{}>
constexpr auto conv1d(const TensorExpression auto& x, const TensorExpression auto& weight,
                      const TensorExpression auto&... bias) {
  return detail::emit<detail::Convolving<1, Options>>(x, weight, bias...);
}

/// Cross-correlates [batch, in, height, width] with a weight of [out, in / groups, rows, columns].
template <nn::Conv Options = nn::Conv{}>
constexpr auto conv2d(const TensorExpression auto& x, const TensorExpression auto& weight,
                      const TensorExpression auto&... bias) {
  return detail::emit<detail::Convolving<2, Options>>(x, weight, bias...);
}

/// A convolution over [batch, in, depth, height, width], with a kernel of three axes.
template <nn::Conv Options = nn::Conv{}>
constexpr auto conv3d(const TensorExpression auto& x, const TensorExpression auto& weight,
                      const TensorExpression auto&... bias) {
  return detail::emit<detail::Convolving<3, Options>>(x, weight, bias...);
}

/// The adjoint of conv1d. The weight is [in, out / groups, kernel].
template <nn::ConvTranspose Options = nn::ConvTranspose{}>
constexpr auto conv_transpose1d(const TensorExpression auto& x, const TensorExpression auto& weight,
                                const TensorExpression auto&... bias) {
  return detail::emit<detail::Convolving<1, Options>>(x, weight, bias...);
}

/// The adjoint of conv2d. The weight is [in, out / groups, rows, columns].
template <nn::ConvTranspose Options = nn::ConvTranspose{}>
constexpr auto conv_transpose2d(const TensorExpression auto& x, const TensorExpression auto& weight,
                                const TensorExpression auto&... bias) {
  return detail::emit<detail::Convolving<2, Options>>(x, weight, bias...);
}

/// The adjoint of conv3d. The weight is [in, out / groups, planes, rows, columns].
template <nn::ConvTranspose Options = nn::ConvTranspose{}>
constexpr auto conv_transpose3d(const TensorExpression auto& x, const TensorExpression auto& weight,
                                const TensorExpression auto&... bias) {
  return detail::emit<detail::Convolving<3, Options>>(x, weight, bias...);
}

}  // namespace TENON_NAMESPACE
