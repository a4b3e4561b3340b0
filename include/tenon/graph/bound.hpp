#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

/// Replaces `old` by `next` in the attributes of every node, those of subgraphs included.
inline void replace_in_attributes(NodeList& nodes, std::string_view old, std::string_view next) {
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    for (auto [key, text] : nodes[at].attrs()) {
      std::size_t found = text.find(old);
      if (found == std::string::npos) continue;
      for (; found != std::string::npos; found = text.find(old, found + next.size())) {
        text.replace(found, old.size(), next);
      }
      nodes[at].set_attr(key, text);
    }
    for (auto& subgraph : NodeAccess::subgraphs(nodes[at])) {
      auto copy = std::make_shared<Graph>(*subgraph);
      replace_in_attributes(nodes_of(*copy), old, next);
      subgraph = std::move(copy);
    }
  }
}

}  // namespace detail

inline std::size_t Graph::bound() const {
  for (const GraphNode* variable : inputs()) {
    const auto type = detail::parse_type(variable->get_attr("type").value_or(""));
    if (type && type->shape.bound() > 0) return std::size_t(type->shape.bound());
  }
  return 0;
}

inline Graph Graph::with_bound(std::size_t bound) const {
  const std::size_t old = this->bound();
  if (old == 0) detail::fail<GraphError>("with_bound: no input has an upto<N> extent");
  if (bound == 0 || bound > std::size_t{1} << 48) {
    detail::fail<GraphError>("with_bound: the N of upto<N> must be from 1 to 2^48");
  }
  Graph copy = *this;
  replace_in_attributes(copy.nodes(), detail::spell("upto<", old, ">"),
                        detail::spell("upto<", bound, ">"));
  copy.check();
  return copy;
}

}  // namespace tenon
