#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <utility>

#include <tenon/expr/lower.hpp>
#include <tenon/passes/pipeline.hpp>
#include <tenon/passes/stream/writer.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Changes with any op, operand, shape or name that a node depends on.
template <class Graph>
constexpr Hash network_hash(const Graph& graph, int output) {
  Vector<Hash> hashes;
  for (int at = 0; at <= output; ++at) {
    const Node& node = graph.nodes[at];
    Hash hash = mix(node.op->id, graph.attributes(at).hash(), graph.type(at).hash(),
                    node.op->kind == OpKind::leaf ? hash_of(graph.name(at)) : 0);
    for (int i = 0; i < node.arity; ++i) hash = mix(hash, hashes[graph.input(at, i)]);
    hashes.push(hash);
  }
  return hashes[output];
}

/// The number that stands for a network in names. It is short, since formulas spell out a phase.
constexpr Index stream_tag(Hash network) { return Index(network % 1'000'000'000); }

/// One value of a graph, as a network of primitives over a whole signal.
template <class Graph = ValueGraph>
class WholeSignal {
 public:
  /// Why it cannot stream, or nothing.
  Text fault;
  int culprit = none;  // the node as it was written, if one is to blame

  constexpr WholeSignal(Graph written, int output, std::string_view size)
      : name_(stream_tag(network_hash(written, output))), size_(size) {
    name_nodes(written);
    const Ancestry used(written, output);
    for (int at = 0; at <= output; ++at) {
      if (used.includes(at) && written.template is<ops::Slice>(at))
        blame(at, slice_fault(written, at));
    }
    written.outputs = {output};
    written.tables.stays_composite = acts_within_samples;
    graph_ = optimize(std::move(written), Target::undecided);
    if (graph_.rejected()) {
      fault = graph_.tables.error;
    } else if (!graph_.updates.empty()) {
      fault = concatenate("streaming: the network must write no variable; it writes '",
                          graph_.name(graph_.updates[0].variable), "'");
    } else if (const StreamTimings<Graph> timings(graph_, size); timings.culprit != none) {
      blame(graph_.origins[timings.culprit], timings.fault);
    }
  }

  constexpr Index tag() const { return stream_tag(network_hash(graph_, graph_.outputs[0])); }

  struct Stream {
    TensorInfo type;  // of a block of output
    Index latency;
  };

  constexpr Stream stream(Index tag) const {
    const StreamTimings<Graph> timings(graph_, size_);
    TensorInfo type = graph_.type(graph_.outputs[0]);
    type.shape[time_axis(type.shape)] = sizes_of(timings, tag).due(timings.output());
    return {type, -timings.output().at_start()};
  }

  constexpr Symbol write(Builder& builder, Index tag) const {
    const StreamTimings<Graph> timings(graph_, size_);
    const StreamSizes sizes = sizes_of(timings, tag);
    return StreamWriter<Graph>(builder, graph_, timings, sizes, name_).run();
  }

 private:
  constexpr void name_nodes(Graph& graph) {
    graph.origins.clear();
    for (int at = 0; at < graph.nodes.size(); ++at) {
      const OpKind kind = graph.nodes[at].op->kind;
      Text own(kind == OpKind::loop ? ops::Scan::name : graph.op_name(at));
      if (kind == OpKind::leaf) own << " '" << graph.name(at) << "'";
      graph.origins.push(names_.push(std::move(own)));
    }
  }

  /// Keeps the first reason that is not empty.
  constexpr void blame(int node, std::string_view reason) {
    if (reason.empty() || culprit != none) return;
    culprit = node;
    fault = concatenate("streaming: ", names_[node], " cannot stream over '", size_, "': ", reason);
  }

  static constexpr StreamSizes sizes_of(const StreamTimings<Graph>& timings, Index tag) {
    return {concatenate(tag), timings.period, timings.time};
  }

  Vector<Text> names_;  // of the nodes as they were written, for errors
  Index name_;  // of its states. A typed network's tag would not do, as it ignores plain scalars
  Text size_;
  Graph graph_;
};

/// ", at node 'name'" for the first node with a name of its own that depends on `culprit`. An
/// imported op may be several nodes, of which only the last has the name from its file.
template <class Graph>
Text place_of(int culprit, const Graph& graph, Builder& builder) {
  Vector<bool> depends(graph.nodes.size(), false);
  for (int at = culprit; culprit != none && at < graph.nodes.size(); ++at) {
    depends[at] = at == culprit;
    for (int i = 0; i < graph.nodes[at].arity; ++i) depends[at] |= depends[graph.input(at, i)];
    if (!depends[at] || builder.given_name(at).empty()) continue;
    return graph.nodes[at].arity == 0 ? Text()
                                      : concatenate(", at node '", builder.given_name(at), "'");
  }
  return {};
}

namespace ops {

/// Its operand as a stream over "size", whose blocks have this "shape" and "latency". The "tag"
/// names the size that is its phase.
struct Streaming : Composite<1> {
  static constexpr std::string_view name = "streaming";
  static constexpr bool is_expanded_first = true;

  static constexpr TensorInfo infer(auto& s) {
    s.attributes.integer("latency");
    s.require(!s.attributes.text("size").empty(), "it needs a 'size'");
    const Index tag = s.attributes.integer("tag");
    s.require(tag == stream_tag(Hash(tag)), "the 'tag' must be from 0 to 10^9 - 1");
    return {s[0].element, s.shape()};
  }

  static constexpr Symbol expand(const auto& call) {
    auto& graph = call.builder.graph;
    const Index tag = call.attributes().integer("tag");
    WholeSignal whole(graph, call[0].node(), call.attributes().text("size"));
    if (whole.fault.empty()) {
      const auto [type, latency] = whole.stream(tag);
      if (type == call.type() && latency == call.attributes().integer("latency")) {
        return whole.write(call.builder, tag);
      }
      whole.fault << "streaming: the network has changed since it was made a stream";
    }
    graph.reject(whole.fault);
    return source<Uninitialized>(call.builder, call.type());
  }
};

}  // namespace ops

/// What the compiler finds of a typed network. Its plain scalars do not matter to that.
template <Name Size, class E>
struct TypedStream {
  static constexpr Index tag = stream_tag(E::blueprint.hash);

  struct Outcome {
    Verdict verdict;
    WholeSignal<>::Stream stream;
  };

  static constexpr Outcome outcome = [] {
    auto graph = lower(E{});
    const int output = graph.outputs[0];
    const WholeSignal whole(std::move(graph), output, Size);
    return whole.fault.empty() ? Outcome{{}, whole.stream(tag)} : Outcome{Verdict(whole.fault), {}};
  }();

  static constexpr Verdict verdict = outcome.verdict;
  static constexpr TensorInfo type = outcome.stream.type;

  template <class T, auto... Dims>
  static With<ops::Streaming, Setting<"latency", outcome.stream.latency>, Setting<"size", Size>,
              Setting<"tag", tag>, Settings<"shape", Dims...>>
  op_for(TensorType<T, Dims...> block);
};

}  // namespace detail

/// `network`, which takes a whole signal whose length is the size `size`, as a stream that takes
/// it a block at a time. Throws GraphError, naming the op, if some sample needs the whole signal.
template <std::same_as<Symbol> S>
Symbol streaming(std::string_view size, S network) {
  using namespace detail;
  const auto [graph, node] = network.builder().definition(network.node());
  const WholeSignal whole(*graph, node, size);
  if (!whole.fault.empty())
    fail<GraphError>(concatenate(whole.fault, place_of(whole.culprit, *graph, network.builder())));
  const Index tag = whole.tag();
  const auto [type, latency] = whole.stream(tag);
  return add_op<ops::Streaming>(
      {{"latency", latency}, {"size", size}, {"tag", tag}, {"shape", type.shape}}, network);
}

/// A network over a whole signal, whose length is the named size, as a stream that takes a block at
/// a time. A typed network that cannot stream does not compile.
template <Name Size, TensorExpression E>
constexpr auto streaming(const E& network) {
  using namespace detail;
  using Found = TypedStream<Size, E>;
  if constexpr (std::same_as<E, Symbol>) {
    return streaming(Size.view(), network);
  } else if constexpr (any_rejected<E>) {
    return network;
  } else if constexpr (Found::verdict.ok()) {
    return emit<decltype(Found::op_for(TensorTypeOf<Found::type>{}))>(network);
  } else {
    static_assert(sizeof(CompileError<Found::verdict>) > 0);
    return Rejected{};
  }
}

/// How many zeros a result of `streaming` gives before the first sample of the whole signal's.
template <TensorExpression E>
constexpr std::int64_t latency(const E& stream) {
  using namespace detail;
  if constexpr (std::same_as<E, Symbol>) {
    const auto [graph, node] = stream.builder().definition(stream.node());
    if (!graph->template is<ops::Streaming>(node)) {
      fail<GraphError>("latency: the operand must be a result of streaming");
    }
    return graph->attributes(node).integer("latency");
  } else {
    static_assert(E::op_type() == ops::Streaming::name || any_rejected<E>,
                  "tenon: latency: the operand must be a result of streaming");
    return E::blueprint.op->attributes().integer("latency");
  }
}

}  // namespace TENON_NAMESPACE
