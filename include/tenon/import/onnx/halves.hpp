#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/import/common/symbols.hpp>
#include <tenon/import/onnx/model.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// Has the nodes of a float16 or bfloat16 model compute in float. A result has the type that ONNX
/// gives it, but the next node reads it as it was before it was rounded, as in ONNX Runtime.
class Halves {
 public:
  using Operands = std::vector<std::optional<Symbol>>;

  Operands widened(const NodeProto& node, Operands operands) const {
    for (std::optional<Symbol>& operand : operands) {
      if (!operand || !is_real(operand->element_type()) || passes_types_on(node)) continue;
      const auto found = wide_.find(operand->node());
      operand = found != wide_.end() ? found->second : ops::computable(*operand);
    }
    return operands;
  }

  /// `operands` are as they were before they were widened.
  void narrow(const NodeProto& node, const Operands& operands, Symbols& results) {
    const bool names_type = std::ranges::any_of(
        node.attributes, [](const AttributeProto& each) { return each.name.ends_with("dtype"); });
    if (names_type || passes_types_on(node)) return;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ElementType type = type_of_result(node.op, i, operands);
      if (is_half(type) && results[i].element_type() == ElementType::float32) {
        const Symbol wide = std::exchange(results[i], cast_to(results[i], type));
        wide_.emplace(results[i].node(), wide);
      }
    }
  }

 private:
  static bool passes_types_on(const NodeProto& node) {
    return std::ranges::count(words_in("Cast CastLike Identity If Loop Scan"), node.op) > 0;
  }

  /// That of the first real operand, unless ONNX ties the result to another.
  static ElementType type_of_result(std::string_view op, std::size_t i, const Operands& operands) {
    if (op == "LayerNormalization" && i > 0) return ElementType::float32;  // the statistics
    std::size_t tied = 0;
    if (op == "RMSNormalization") tied = 1;
    if (op == "OneHot" || (op == "Attention" && i == 2)) tied = 2;
    if ((op == "BatchNormalization" || op == "LinearAttention") && i > 0) tied = 3;
    if (tied > 0 && tied < operands.size()) {
      if (const std::optional<Symbol>& operand = operands[tied]) return operand->element_type();
    }
    for (const std::optional<Symbol>& operand : operands) {
      if (operand && is_real(operand->element_type())) return operand->element_type();
    }
    return ElementType::float32;
  }

  std::map<int, Symbol> wide_;  // by the builder's node
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
