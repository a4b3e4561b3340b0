#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/graph.hpp>
#include <tenon/graph/listing.hpp>
#include <tenon/graph/symbol_builder.hpp>
#include <tenon/passes/pipeline.hpp>
#include <tenon/passes/rewrite/attend_in_place.hpp>
#include <tenon/passes/rewrite/fuse_attention.hpp>

// What graph/graph.hpp declares, but for its files and pictures.
namespace TENON_NAMESPACE {
namespace detail {

TENON_IMPL TypedGraph typed_graph(const Graph& graph) { return Typer(nodes_of(graph)).finish(); }

TENON_IMPL ValueGraph optimized_graph(const Graph& graph) { return optimize(value_graph(graph)); }

TENON_IMPL Schedule schedule_of(ValueGraph written, Target target) {
  if (written.outputs.empty()) fail<GraphError>("the graph has no outputs");
  ValueGraph graph = optimize(std::move(written), target);
  if (target == Target::cpu) graph = attend_in_place(fuse_attention(std::move(graph)));
  const auto draft = std::make_shared<ScheduleDraft>(make_schedule(std::move(graph)));
  Schedule schedule{{}, draft};
  draft->copy_to(schedule, [](const auto& from, auto& to) { to = {from.begin(), from.size()}; });
  return schedule;
}

/// Gives a size this bound in the attributes of every node, those of subgraphs included.
inline void set_bound(NodeList& nodes, std::string_view size, Index bound) {
  const auto rebind = [&](Extent& extent) {
    const std::string formula = spell(extent);
    extent = Extent::of(FormulaReader{formula, size, bound}.sum());
    if (!extent.is_valid()) fail<GraphError>(spell("with_bound: ", intricate_length));
  };
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    for (const auto& [key, text] : nodes[at].attrs()) {
      if (is_note(key)) continue;
      if (auto changed = visit_lengths(text, rebind)) nodes[at].set_attr(key, *changed);
    }
    for (auto& subgraph : NodeAccess::subgraphs(nodes[at])) {
      auto copy = std::make_shared<Graph>(*subgraph);
      set_bound(nodes_of(*copy), size, bound);
      subgraph = std::move(copy);
    }
  }
}

}  // namespace detail

/// The nodes are all that a graph holds. The builder only serves its Symbols.
struct Graph::Parts {
  detail::NodeList nodes;
  detail::SymbolBuilder builder{nodes};
};

TENON_IMPL Graph::Graph() : parts_(std::make_unique<Parts>()) {}
TENON_IMPL Graph::Graph(const Graph& other) : Graph() { nodes().copy_from(other.nodes()); }
TENON_IMPL Graph::Graph(Graph&& other) noexcept = default;
TENON_IMPL Graph& Graph::operator=(Graph&& other) noexcept = default;
TENON_IMPL Graph::~Graph() = default;

TENON_IMPL Graph::Parts& Graph::parts() const {
  if (!parts_) detail::fail<GraphError>("a graph was used after being moved from");
  return *parts_;
}

TENON_IMPL detail::NodeList& Graph::nodes() const { return parts().nodes; }

TENON_IMPL std::string Graph::listing(std::size_t indent) const {
  return detail::listing(nodes(), indent);
}

TENON_IMPL Symbol Graph::add_expression(const detail::Blueprint& root,
                                        const detail::ScalarsRef& scalars, const Location& where) {
  detail::SymbolBuilder& builder = parts().builder;
  return {builder, builder.at_location(where, [&] { return builder.lower(root, scalars); })};
}

TENON_IMPL void Graph::define(const detail::OpDef& def) {
  if (!detail::claim_name(def, nodes().custom_ops)) {
    detail::fail<GraphError>(detail::concatenate("there is already an op '", def.name, "'"));
  }
  nodes().log.lowest = 0;  // nodes of that op can be typed now
}

TENON_IMPL std::vector<Symbol> Graph::apply_all(std::string_view op,
                                                const std::vector<Symbol>& operands,
                                                const std::vector<NodeAttribute>& attributes,
                                                Location where) {
  const detail::OpDef* def = detail::find_applicable(op, nodes().custom_ops);
  if (def == nullptr) detail::fail<GraphError>("there is no op " + detail::in_quotes(op));
  const int settings = parts().builder.intern(detail::Attributes(attributes));
  return parts().builder.apply_all(*def, operands, settings, detail::none, where);
}

TENON_IMPL std::vector<Symbol> Graph::call(const Graph& body, const std::vector<Symbol>& operands,
                                           Location where) {
  auto copy = std::make_shared<const Graph>(body);
  detail::SymbolBuilder& builder = parts().builder;
  auto outputs =
      builder.apply_all(detail::op_def<detail::ops::Subgraph>, operands, detail::no_attributes,
                        builder.label(detail::value_graph(body)), where);
  detail::NodeAccess::subgraphs(builder.node_of(outputs[0].node())).push_back(std::move(copy));
  return outputs;
}

TENON_IMPL NodeEntry Graph::entry(Symbol value) const {
  return parts().builder.entry(detail::node_in(parts().builder, value, {}));
}

TENON_IMPL Symbol Graph::symbol(const NodeEntry& output) { return parts().builder.symbol(output); }

TENON_IMPL void Graph::set_output_names(const std::vector<std::string>& names) {
  std::vector<NodeEntry> heads = outputs();
  if (names.size() != heads.size()) {
    detail::fail<GraphError>(detail::spell("the graph has ", heads.size(),
                                           " output(s), but is given ", names.size(), " name(s)"));
  }
  std::map<std::string_view, const GraphNode*> added;
  for (std::size_t i = 0; i < heads.size(); ++i) {
    if (detail::output_name(heads[i]) == names[i]) continue;
    const GraphNode*& node = added[names[i]];
    if (node == nullptr || node->inputs()[0] != heads[i]) {
      node = &add_node(names[i], detail::ops::Identity::name, {heads[i]}, Location());
    }
    heads[i] = *node;
  }
  set_outputs(std::move(heads));
}

TENON_IMPL void Graph::replace_uses(NodeEntry old, NodeEntry next) {
  detail::NodeList& all = nodes();
  all.index_of(*old.node);
  std::vector<bool> spared(all.size());
  detail::Descent(all).from(*next.node,
                            [&](const GraphNode& node) { spared[node.index()] = true; });
  for (std::size_t at = 0; at < all.size(); ++at) {
    for (std::size_t i = 0; !spared[at] && i < all[at].inputs().size(); ++i) {
      if (all[at].inputs()[i] == old) all[at].set_input(i, next);
    }
  }
  std::ranges::replace(all.heads, old, next);
}

TENON_IMPL void Graph::remove_unused() {
  std::vector<bool> kept(size());
  for (const GraphNode* node : detail::needed(nodes())) kept[node->index()] = true;
  nodes().keep_only(kept);
}

TENON_IMPL void Graph::set_params(const Workspace& args, const Workspace& aux) {
  for (std::size_t at = 0; at < size(); ++at) {
    GraphNode& node = get_node(at);
    const bool is_aux = aux.has_tensor(node.name());
    if (!node.is_variable() || !(is_aux || args.has_tensor(node.name()))) continue;
    const auto& tensor = detail::WorkspaceAccess::get(is_aux ? aux : args, node.name());
    node.set_attr("role", name_of(is_aux ? detail::Role::buffer : detail::Role::parameter));
    node.set_attr("type", detail::spell(tensor.type));
  }
}

TENON_IMPL std::map<std::string, std::size_t, std::less<>> Graph::bounds() const {
  std::map<std::string, std::size_t, std::less<>> all;
  const auto note = [&all](const Extent& extent) {
    const std::string formula = detail::spell(extent);
    detail::FormulaReader reader{formula};
    reader.sum();
    for (const auto& size : reader.sizes) all.emplace(size.left(), std::size_t(size.range.high));
  };
  for (std::size_t at = 0; at < size(); ++at) {
    for (const auto& [key, text] : get_node(at).attrs()) {
      if (!detail::is_note(key)) detail::visit_lengths(text, note);
    }
  }
  return all;
}

TENON_IMPL std::size_t Graph::bound() const {
  const auto all = bounds();
  const auto found = all.size() == 1 ? all.begin() : all.find(detail::unnamed_size);
  return found == all.end() ? 0 : found->second;
}

TENON_IMPL Graph Graph::with_bound(std::size_t bound) const {
  const auto all = bounds();
  if (all.empty()) detail::fail<GraphError>("with_bound: no input has an upto<N> extent");
  if (this->bound() == 0)
    detail::fail<GraphError>("with_bound: the graph has several sizes; name one");
  return with_bound(all.size() == 1 ? all.begin()->first : detail::unnamed_size, bound);
}

TENON_IMPL Graph Graph::with_bound(std::string_view name, std::size_t bound) const {
  if (!bounds().contains(name)) {
    detail::fail<GraphError>("with_bound: the graph has no size " + detail::in_quotes(name));
  }
  if (bound == 0 || std::cmp_greater(bound, detail::Index{1} << 48)) {
    detail::fail<GraphError>("with_bound: the N of upto<N> must be from 1 to 2^48");
  }
  Graph copy = *this;
  detail::set_bound(copy.nodes(), name, detail::Index(bound));
  copy.check();
  return copy;
}

TENON_IMPL void Graph::check() const { detail::Typer(nodes()).check_all(); }

TENON_IMPL void Graph::print(std::size_t indent) const {
  const std::string text = listing(indent);
  std::fwrite(text.data(), 1, text.size(), stdout);
}

TENON_IMPL Symbol Graph::leaf(detail::Role role, std::string_view name, ElementType element,
                              const std::vector<Extent>& extents, const Initializer& start,
                              const Location& where) {
  const auto reject = [&](std::string_view rule) {
    detail::fail<GraphError>(detail::concatenate(name_of(role), " '", name, "': ", rule));
  };
  if (const auto fault = detail::shape_fault(extents); !fault.empty()) reject(fault);
  const detail::TensorInfo type{element, detail::Shape::of(extents)};
  if (const auto fault = leaf_fault(role, name, type, start); !fault.empty()) reject(fault);
  detail::SymbolBuilder& builder = parts().builder;
  return builder.at_location(where, [&] { return detail::leaf(builder, role, name, type, start); });
}

TENON_IMPL GraphNode& GraphNode::add_subgraph(Graph subgraph) {
  subgraphs_.push_back(std::make_shared<const Graph>(std::move(subgraph)));
  return edited();
}

}  // namespace TENON_NAMESPACE
