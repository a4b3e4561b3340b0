#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

/// Gives each upto<N> in the attributes of every node this N, those of subgraphs included.
inline void set_bound(NodeList& nodes, Index bound) {
  const auto rebind = [bound](std::span<Extent> extents) {
    for (Extent& extent : extents) extent = {extent.fixed, extent.scale, bound};
    return !std::ranges::all_of(extents, &Extent::is_static);
  };
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    for (const auto& [key, text] : nodes[at].attrs()) {
      if (is_note(key)) continue;
      if (auto type = parse_type(text); type && rebind(type->shape.extents)) {
        nodes[at].set_attr(key, spell(*type));
      } else if (auto extents = parse_extents(text); extents && rebind(*extents)) {
        nodes[at].set_attr({key, std::span<const Extent>(*extents)});
      }
    }
    for (auto& subgraph : NodeAccess::subgraphs(nodes[at])) {
      auto copy = std::make_shared<Graph>(*subgraph);
      set_bound(nodes_of(*copy), bound);
      subgraph = std::move(copy);
    }
  }
}

}  // namespace detail

TENON_IMPL std::size_t Graph::bound() const {
  for (const GraphNode* variable : inputs()) {
    const auto type = detail::parse_type(variable->get_attr("type").value_or(""));
    if (type && type->shape.bound() > 0) return std::size_t(type->shape.bound());
  }
  return 0;
}

TENON_IMPL Graph Graph::with_bound(std::size_t bound) const {
  if (this->bound() == 0) detail::fail<GraphError>("with_bound: no input has an upto<N> extent");
  if (bound == 0 || bound > std::size_t{1} << 48) {
    detail::fail<GraphError>("with_bound: the N of upto<N> must be from 1 to 2^48");
  }
  Graph copy = *this;
  detail::set_bound(copy.nodes(), detail::Index(bound));
  copy.check();
  return copy;
}

}  // namespace tenon
