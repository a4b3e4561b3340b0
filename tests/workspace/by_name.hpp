#pragma once

// Reads and writes a Workspace's tensors by their names.

#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <iterator>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::checks::by_name {

using Names = std::vector<std::string>;

std::string fault(auto call) { return message_of<WorkspaceError>(call); }

inline Floats values(const Workspace& ws, std::string_view name) {
  return elements(ws.value(name));
}

inline void put(Workspace& ws, std::string_view name, const Floats& numbers) {
  ws.create_tensor<float>(name, {Extent(std::ssize(numbers))});
  ws.set(name, numbers);
}

}  // namespace tenon::checks::by_name
