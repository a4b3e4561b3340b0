#pragma once

#include <cstddef>

#include <tenon/cpu/gemm/row_bias.hpp>
#include <tenon/cpu/launch.hpp>
#include <tenon/ops/elementwise/arithmetic.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A convolution's epilogue as a RowBias, if all that it does is to add a bias to each channel in
/// place, and perhaps take a ReLU.
template <class T>
RowBias<T> bias_of_epilogue(const Launch& launch) {
  constexpr int product = Kernel::product_operand;
  const ListView<Instruction> body = launch.frame.schedule.body(launch.kernel);
  if (body.size() != 4 && body.size() != 6) return {};
  const auto argument = [&](const Instruction& line, int i) -> const Instruction& {
    return body[line.arguments[i]];
  };
  const auto computes = [](const Instruction& line, Hash op) {
    return line.action == Action::compute && line.bits == op;
  };

  const Instruction& store = body.back();
  if (store.action != Action::store || store.element != element_type_of<T> ||
      launch.layout(store.operand) != launch.layout(product) ||
      launch.address<T>(store.operand) != launch.address<T>(product)) {
    return {};
  }
  const Instruction* sum = &argument(store, 0);
  T floor = RowBias<T>::no_floor;
  if (body.size() == 6) {
    if (!computes(*sum, op_id<ops::Maximum>)) return {};
    const Instruction& limit = argument(*sum, 1);
    if (limit.action != Action::constant || limit.bits != 0) return {};
    floor = 0;
    sum = &argument(*sum, 0);
  }
  if (!computes(*sum, op_id<ops::Add>)) return {};
  const Instruction& response = argument(*sum, 0);
  const Instruction& bias = argument(*sum, 1);
  constexpr Layout by_channel{{}, {{}, Size::of(1)}};
  if (response.action != Action::load || response.operand != product ||
      bias.action != Action::load || bias.operand == product ||
      launch.layout(bias.operand) != by_channel) {
    return {};
  }
  return {launch.address<T>(bias.operand), floor};
}

}  // namespace TENON_NAMESPACE::detail::cpu
