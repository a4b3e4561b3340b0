#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cpp_text.hpp"

// One op as C++: by the operator or function that a person would write, or else by apply_op.
namespace TENON_NAMESPACE::detail::codegen {

using Words = std::vector<std::string_view>;

/// The values of each attribute, as C++.
using AttributeTexts = std::map<std::string_view, Texts>;

/// Empty if the op has none.
inline std::string_view operator_of(std::string_view op) {
  static const std::map<std::string_view, std::string_view> signs{
      {"add", "+"}, {"sub", "-"}, {"mul", "*"}, {"div", "/"}, {"lt", "<"},
      {"le", "<="}, {"gt", ">"},  {"ge", ">="}, {"eq", "=="}, {"ne", "!="}};
  const auto found = signs.find(op);
  return found == signs.end() ? "" : found->second;
}

/// If a function has the op's name, the attributes that are its template arguments. Else null.
inline const Words* template_arguments_of(std::string_view op) {
  static const auto functions = [] {
    std::map<std::string_view, Words> all{{"cast", {"to"}},
                                          {"layer_norm", {"eps"}},
                                          {"select", {"axis", "index"}},
                                          {"slice", {"axis", "start", "stop", "step"}}};
    const auto add = [&all](const Words& keys, const Words& ops) {
      for (const std::string_view name : ops) all[name] = keys;
    };
    add({}, {"abs", "clamp", "cos", "erf", "exp", "gelu", "linear", "log", "matmul", "maximum",
             "minimum", "pow", "relu", "sigmoid", "sin", "sqrt", "tanh", "where"});
    add({"axis"}, {"concat", "gather", "index_select", "log_softmax", "softmax", "unsqueeze"});
    add({"axes"}, {"flip", "squeeze", "transpose"});
    add({"shape"}, {"broadcast_to", "reshape"});
    return all;
  }();
  const auto found = functions.find(op);
  return found == functions.end() ? nullptr : &found->second;
}

inline std::string call_text(std::string_view op, const AttributeTexts& attributes,
                             const Texts& operands) {
  if (const std::string_view sign = operator_of(op); !sign.empty()) {
    return spell(operands[0], " ", sign, " ", operands[1]);
  }
  const auto is_given = [&](std::string_view key) { return attributes.contains(key); };
  Texts arguments;
  if (const auto* keys = template_arguments_of(op); keys != nullptr &&
                                                    keys->size() == attributes.size() &&
                                                    std::ranges::all_of(*keys, is_given)) {
    for (const std::string_view key : *keys) arguments.push_back(joined(attributes.at(key)));
    return spell(op == "linear" ? "tenon::nn::" : "tenon::", op,
                 keys->empty() ? "" : "<" + joined(arguments) + ">", "(", joined(operands), ")");
  }
  arguments.push_back(string_literal(op));
  for (const auto& [key, values] : attributes) {
    arguments.push_back(spell("tenon::op_attr<", string_literal(key), values.empty() ? "" : ", ",
                              joined(values), ">"));
  }
  return spell("tenon::apply_op<", joined(arguments), ">(", joined(operands), ")");
}

/// `value`, which has `rank` axes, with its axis `from` moved to the place `to`.
inline std::string with_axis_moved(const std::string& value, int rank, int from, int to) {
  if (from == to) return value;
  Texts order;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != from) order.push_back(spell(axis));
  }
  order.insert(order.begin() + to, spell(from));
  // Two axes alone would be swapped, which for a matrix is the same.
  return call_text("transpose", {{"axes", order}}, {value});
}

}  // namespace TENON_NAMESPACE::detail::codegen
