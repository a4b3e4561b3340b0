#pragma once

#include <tenon/ir/convolution.hpp>
#include <tenon/ops/reshape.hpp>

namespace tenon::detail::ops {

/// One part of a Convolution, from the other two. Only expansions make it, with shapes known to
/// fit.
struct Convolve {
  static constexpr std::string_view name = "convolve";
  static constexpr OpKind kind = OpKind::primitive;
  static constexpr int arity = 2;
  static constexpr TensorInfo infer(Signature& s) { return {s[0].element, s.shape()}; }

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

  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand);
};

/// The `result` part, of `shape`, given the other two in their order. All have rank 4.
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

constexpr Symbol Convolve::differentiate(const Call& call, Symbol g, int operand) {
  const Convolution::Part made = result(call.attributes());
  const Convolution::Part wanted = Convolution::operand_of(made, operand);
  const Symbol other = call[1 - operand];
  const bool comes_first = made < Convolution::operand_of(made, 1 - operand);
  return convolved(wanted, call[operand].shape(), sliding(call.attributes()),
                   comes_first ? g : other, comes_first ? other : g);
}

}  // namespace tenon::detail::ops
