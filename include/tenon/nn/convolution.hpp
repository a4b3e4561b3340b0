#pragma once

#include <tenon/nn/channels.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/ops/convolution.hpp>

namespace tenon {
namespace detail {

/// The sizes of a convolution layer's weight, given the type of its input.
template <class Op, int Axes, int Out, nn::PerAxis Kernel, int Groups, class Type>
struct FilterRule {
  using Input = Channels<"convolution", Type, int(Type::rank()) - Axes - 1>;

  static constexpr int rows = Axes == 1 ? 1 : Kernel.values[0];
  static constexpr int columns = Kernel.values[Kernel.count == 2 ? 1 : 0];
  static constexpr std::string_view fault =
      !Input::ok ? "the input must be floating, with a channel axis of static length"
      : Kernel.count > Axes || rows < 1 || columns < 1
          ? "the kernel must be one positive number, or one per axis"
      : Groups < 1 || Out < 1 || Input::count % Groups != 0 || Out % Groups != 0
          ? "'groups' must divide the input and output channels"
          : "";
  static constexpr bool ok = fault.empty();
  static constexpr Verdict verdict =
      ok ? Verdict()
         : Verdict(concatenate(OpTraits<Op>::Base::name, ": ", fault, "; got ", Type::info));

  template <Name N, int First, int Second, Index FanIn>
  static constexpr auto filter() {
    using T = typename Type::value_type;
    if constexpr (Axes == 1) {
      return parameter<N, T, First, Second, columns, default_uniform<FanIn>>;
    } else {
      return parameter<N, T, First, Second, rows, columns, default_uniform<FanIn>>;
    }
  }
};

template <Name N, class Op, int Axes, int Out, nn::PerAxis Kernel, auto Options, class X>
constexpr auto convolution_layer([[maybe_unused]] const X& x) {
  constexpr int groups = Options.groups;
  using Rule = FilterRule<Op, Axes, Out, Kernel, groups, OutputTypeOf<X>>;
  if constexpr (!passes<Rule, X>()) {
    return Rejected{};
  } else {
    using T = typename X::value_type;
    constexpr bool transposed = requires { Options.output_padding; };
    constexpr int first = transposed ? Rule::Input::count : Out;
    constexpr int second = (transposed ? Out : Rule::Input::count) / groups;
    constexpr Index fan_in = Index{second} * Rule::rows * Rule::columns;
    constexpr auto weight = Rule::template filter<N / "weight", first, second, fan_in>();
    if constexpr (Options.bias) {
      return emit<Op>(x, weight, parameter<N / "bias", T, Out, default_uniform<fan_in>>);
    } else {
      return emit<Op>(x, weight);
    }
  }
}

}  // namespace detail

namespace nn {

// The forms that take the caller's weights.
using tenon::conv1d;
using tenon::conv2d;
using tenon::conv_transpose1d;
using tenon::conv_transpose2d;

/// Declares `N.weight` [Out, in / groups, Kernel] and `N.bias` [Out].
template <Name N, int Out, PerAxis Kernel, Conv Options = Conv{}>
constexpr auto conv1d(const detail::TypedExpression auto& x) {
  return detail::convolution_layer<N, detail::Convolving<1, Options>, 1, Out, Kernel, Options>(x);
}

/// Declares `N.weight` [Out, in / groups, rows, columns] and `N.bias` [Out].
template <Name N, int Out, PerAxis Kernel, Conv Options = Conv{}>
constexpr auto conv2d(const detail::TypedExpression auto& x) {
  return detail::convolution_layer<N, detail::Convolving<2, Options>, 2, Out, Kernel, Options>(x);
}

/// Declares `N.weight` [in, Out / groups, Kernel] and `N.bias` [Out].
template <Name N, int Out, PerAxis Kernel, ConvTranspose Options = ConvTranspose{}>
constexpr auto conv_transpose1d(const detail::TypedExpression auto& x) {
  using Op = detail::TransposedConvolving<1, Options>;
  return detail::convolution_layer<N, Op, 1, Out, Kernel, Options>(x);
}

/// Declares `N.weight` [in, Out / groups, rows, columns] and `N.bias` [Out].
template <Name N, int Out, PerAxis Kernel, ConvTranspose Options = ConvTranspose{}>
constexpr auto conv_transpose2d(const detail::TypedExpression auto& x) {
  using Op = detail::TransposedConvolving<2, Options>;
  return detail::convolution_layer<N, Op, 2, Out, Kernel, Options>(x);
}

}  // namespace nn
}  // namespace tenon
