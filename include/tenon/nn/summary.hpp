#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <tenon/core/text_table.hpp>
#include <tenon/expr/parameters.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// A table of variables, with the totals for each role.
class VariableTable {
 public:
  VariableTable() { rows_.add_row({"name", "shape", "count", "role"}); }

  /// Further mentions of a name are ignored.
  void add(std::string_view name, Role role, const TensorInfo& type) {
    if (const int known = names_.size(); names_.intern(Text(name)) < known) return;
    const Index count = type.shape.largest_volume();
    rows_.add_row({name, concatenate(type), grouped(count), name_of(role)});
    Total& total = totals_[std::size_t(role)];
    total = {total.tensors + 1, total.elements + count, total.bytes + type.largest_bytes()};
  }

  std::string text() const {
    std::string table = rows_.text();
    for (const Role role : {Role::parameter, Role::buffer, Role::state}) {
      const Total& total = totals_[std::size_t(role)];
      if (total.tensors == 0 && role != Role::parameter) continue;
      table.append(concatenate(name_of(role), " total: ", counted(total.elements, "element"),
                               " in ", counted(total.tensors, "tensor"), ", ",
                               counted(total.bytes, "byte"), "\n")
                       .view());
    }
    return table;
  }

 private:
  struct Total {
    Index tensors;
    Index elements;
    Index bytes;
  };

  static std::string grouped(Index number) {
    std::string digits = std::to_string(number);
    for (std::size_t at = digits.size(); at > 3;) digits.insert(at -= 3, 1, ',');
    return digits;
  }

  static Text counted(Index number, std::string_view noun) {
    return concatenate(grouped(number), " ", noun, number == 1 ? "" : "s");
  }

  TextTable rows_{"llrl"};
  Pool<Text> names_;
  Total totals_[4]{};  // by role
};

template <class = void>
std::string summary_of(const Blueprint& model) {
  VariableTable table;
  for_each_node(Walker(ops::is_draw_like), model, [&](const Blueprint& node) {
    if (node.op->role != Role::input) table.add(node.op->name, node.op->role, *node.type);
  });
  return table.text();
}

}  // namespace detail

namespace nn {

/// A table of the variables that `model` mentions, in the order of first use, and their totals.
template <detail::TypedExpression Model>
std::string summary(const Model& /*model*/) {
  return detail::summary_of(Model::blueprint);
}

/// A table of the variables that a Workspace holds, in the order of their names, and their totals.
template <class = void>
std::string summary(const Workspace& ws) {
  detail::VariableTable table;
  for (const std::string& name : ws.tensors()) {
    const detail::Variable& variable = detail::WorkspaceAccess::get(ws, name);
    table.add(name, variable.role, variable.type);
  }
  return table.text();
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
