#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/ir/size_table.hpp>
#include <tenon/plan/size_solver.hpp>

namespace TENON_NAMESPACE::detail {

/// Some named tensors with their sizes, for checking arguments apart from any plan.
class Interface {
 public:
  SizeTable table;
  std::vector<std::string> names;
  std::vector<SizedType> types;

  void add(std::string name, const TensorInfo& type) {
    names.push_back(std::move(name));
    types.push_back(table.of(type));
  }

  /// It is good for as long as this is, and nothing is added.
  SizeSolver solver(std::string_view noun) const {
    Vector<SizeSolver::Subject> subjects;
    for (std::size_t i = 0; i < names.size(); ++i) subjects.push({names[i], &types[i]});
    return {{table.rules.begin(), table.rules.size()}, {}, std::move(subjects), noun};
  }
};

}  // namespace TENON_NAMESPACE::detail
