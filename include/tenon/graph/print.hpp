#pragma once

#include <sstream>
#include <string>

#include <tenon/graph/value_graph.hpp>

namespace tenon::detail {

/// One line for each node, as in `%2 = add(%0, %1) : float[3]`, then the outputs and updates.
inline std::string to_string(const ValueGraph& graph) {
  std::ostringstream out;
  for (int at = 0; at < graph.nodes.size(); ++at) {
    const Node& node = graph.nodes[at];
    Text operands;
    for (int i = 0; i < node.arity; ++i) operands << (i == 0 ? "%" : ", %") << graph.input(at, i);
    if (node.arity == 0 && node.label != none) operands << "\"" << graph.name(at) << "\"";
    Text settings;
    graph.attributes(at).describe(settings);
    out << '%' << at << " = " << graph.op_name(at) << '(' << operands.view();
    if (!settings.empty()) out << (operands.empty() ? "" : "; ") << settings.view();
    if (settings.empty() && graph.attributes(at).has("value")) {
      out << graph.attributes(at).real("value", 0)
          << (graph.type(at).shape.rank > 0 ? ", ..." : "");
    }
    out << ") : " << concatenate(graph.type(at)).view() << '\n';
  }
  for (const int output : graph.outputs) out << "output %" << output << '\n';
  for (const Update& update : graph.updates) {
    out << "update %" << update.variable << " <- %" << update.value << '\n';
  }
  return out.str();
}

}  // namespace tenon::detail
