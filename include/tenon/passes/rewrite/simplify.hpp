#pragma once

#include <utility>

#include <tenon/ops/registry.hpp>
#include <tenon/passes/rewrite/fold_constants.hpp>
#include <tenon/passes/rewrite/known_nodes.hpp>
#include <tenon/passes/rewrite/narrow_factors.hpp>
#include <tenon/passes/rewrite/recompute_rows.hpp>
#include <tenon/passes/rewrite/rewriter.hpp>
#include <tenon/passes/scopes.hpp>

namespace TENON_NAMESPACE::detail {

class Simplifier final : Rewriter {
 public:
  constexpr explicit Simplifier(ValueGraph&& old) : Rewriter(std::move(old)) {}
  constexpr ~Simplifier() {}  // NOLINT(modernize-use-equals-default)

  constexpr ValueGraph run() {
    ValueGraph result = rewrite_live_nodes([this](int at) { return carry(translate(at)); });
    if (!result.rejected()) settle_updates(result);
    if (!result.rejected() && result.tables.has_loops) reject_escapes(result);
    return result;
  }

  constexpr int add(const NodeSpec& spec) override {
    const Hash id = spec.op->id;
    if (id == op_id<ops::Identity> || id == op_id<ops::StopGradient>) return spec.inputs[0];
    if (spec.op->kind == OpKind::loop) {
      if (const int node = unshared_part_of_loop(spec); node != none) return node;
    }
    KnownNodes::Key key{mix(id, both(spec.type, spec.attributes), spec.label)};
    if (id == op_id<ops::Add> || id == op_id<ops::Mul>) {
      const int low = spec.inputs[0] < spec.inputs[1] ? 0 : 1;
      key = {mix(key.hash, both(spec.inputs[low], spec.inputs[1 - low])), spec.inputs[1 - low]};
    } else {
      for (int i = 0; i < spec.arity; ++i) {
        key.hash = mix(key.hash, spec.inputs[i]);
        if (spec.inputs[i] > key.latest_operand) key.latest_operand = spec.inputs[i];
      }
    }
    const int known = known_.find(key);
    if (known != none) return known;
    const int simpler = simplified(spec);
    return known_.insert(key, simpler != none ? simpler : append(spec));
  }

 private:
  /// A node with the same value that costs less, or `none`.
  constexpr int simplified(const NodeSpec& spec) {
    switch (spec.op->kind) {
      case OpKind::composite: {
        const auto stays = graph.tables.stays_composite;
        return stays != nullptr && stays({*this, spec}) ? none
                                                        : spec.op->expand({*this, spec}).node();
      }
      case OpKind::view: return simplified_view(spec);
      case OpKind::elementwise: return simplified_elementwise(spec);
      case OpKind::unknown:
        graph.reject(concatenate("the op '",
                                 graph.tables.names[graph.tables.labels[spec.label].name],
                                 "' is unknown, so it cannot run"));
        return none;
      case OpKind::directive:
        graph.reject(concatenate(spec.op->name,
                                 " cannot be used in the compose or gradient of a custom op"));
        return none;
      default:
        if (spec.op->id == op_id<ops::Row>) return RowRecomputer::run(*this, spec);
        if (spec.op->id == op_id<ops::Take>) return simplified_take(spec);
        return spec.op->id == op_id<ops::Gemm> ? simplified_product(spec) : none;
    }
  }

  /// A product of depth one sums nothing, and as a map it fuses with its neighbours.
  constexpr int simplified_product(const NodeSpec& spec) {
    const Symbol a = symbol(spec.inputs[0]);
    const Symbol b = symbol(spec.inputs[1]);
    if (a.shape()[a.rank() - 1] == 1) return (a * b).node();
    if (graph.tables.saves_memory) return ops::summed_product(a, b, shape_of(spec)).node();
    return a.element_type() == ElementType::float32 ? narrow_product(a, b) : none;
  }

  /// Of a table of halves, only what is looked up is widened.
  constexpr int simplified_take(const NodeSpec& spec) {
    const int table = spec.inputs[0];
    if (!graph.is<ops::Cast>(table) || !is_half(graph.type(graph.input(table, 0)).element))
      return none;
    const Symbol narrow = emit<ops::Take>(symbol(graph.input(table, 0)), symbol(spec.inputs[1]));
    return ops::cast_to(narrow, graph.type(table).element).node();
  }

  /// The node for a part of a loop, or `none` if it is merged with its equals like any other.
  constexpr int unshared_part_of_loop(NodeSpec spec) {
    const Hash id = spec.op->id;
    graph.tables.has_loops = true;
    if (id == op_id<ops::Saved>) return spec.inputs[1];
    if (id == op_id<ops::Trip>) return append(spec);
    if (id == op_id<ops::Scan>) {
      // From here on, only its exits keep a value of the body alive.
      spec.arity = ops::Scan::arity_without_values(graph.tables.attributes[spec.attributes]);
      return append(spec);
    }
    const int value = spec.inputs[0];
    const bool restacks = id == op_id<ops::Stacked> && graph.is<ops::Row>(value) &&
                          graph.input(value, 1) == graph.input(spec.inputs[1], 0) &&
                          graph.nodes[value].attributes == spec.attributes &&
                          !ops::Scan::stops(graph.attributes(spec.inputs[1]));
    return restacks ? graph.input(value, 0) : none;
  }

  constexpr Symbol symbol(int node) { return {*this, node}; }
  constexpr Shape shape_of(const NodeSpec& spec) const {
    return graph.tables.types[spec.type].shape;
  }

  constexpr int simplified_view(const NodeSpec& spec) {
    const int x = spec.inputs[0];
    const bool transposes = spec.op->id == op_id<ops::Transpose>;
    const bool moves = transposes || spec.op->id == op_id<ops::Window>;
    if (!moves && graph.nodes[x].type == spec.type) return x;
    if (graph.nodes[x].op->kind != OpKind::view) return none;
    const Symbol source = symbol(graph.input(x, 0));
    if (graph.is<ops::BroadcastTo>(x) &&
        (source.rank() == 0 || spec.op->id == op_id<ops::BroadcastTo>)) {
      return ops::broadcasted(source, shape_of(spec)).node();
    }
    if (graph.nodes[x].op->id != spec.op->id) return none;
    if (graph.is<ops::Reshape>(x)) return ops::reshaped(source, shape_of(spec)).node();
    if (!transposes) return none;
    const auto inner = ops::Transpose::order(graph.attributes(x), source.rank());
    auto order = ops::Transpose::order(graph.tables.attributes[spec.attributes], source.rank());
    for (int axis = 0; axis < order.rank; ++axis) order.from[axis] = inner.from[order.from[axis]];
    return ops::permuted(source, order).node();
  }

  constexpr int simplified_elementwise(const NodeSpec& spec) {
    int constants = 0;
    bool broadcasts = false;
    int reshaped = none;
    for (int i = 0; i < spec.arity; ++i) {
      const Hash id = graph.nodes[spec.inputs[i]].op->id;
      if (id == op_id<ops::Constant>) ++constants;
      if (id == op_id<ops::BroadcastTo>) broadcasts = true;
      if (id == op_id<ops::Reshape>) reshaped = spec.inputs[i];
    }
    if (broadcasts) return broadcast_last(spec);
    int simpler = constants == spec.arity ? folded(spec) : none;
    if (simpler == none) simpler = by_algebra(spec, constants > 0);
    return simpler == none && reshaped != none ? reshape_last(spec, reshaped) : simpler;
  }

  /// f(broadcast(a), b) = broadcast(f(a, b)): less work, and constants stay in plain sight.
  constexpr int broadcast_last(const NodeSpec& spec) {
    int inputs[3]{};
    for (int i = 0; i < spec.arity; ++i) {
      const int x = spec.inputs[i];
      inputs[i] = graph.is<ops::BroadcastTo>(x) ? graph.input(x, 0) : x;
    }
    const int result = apply(*spec.op, inputs, spec.arity, spec.attributes);
    return ops::broadcasted(symbol(result), shape_of(spec)).node();
  }

  /// f(reshape(a), b) = reshape(f(a, b)), where b can follow for free. It lets f fuse with what
  /// computes a, as the bias and activation do with a matmul over flattened batch axes.
  constexpr int reshape_last(const NodeSpec& spec, int reshaped) {
    const int a = graph.input(reshaped, 0);
    if (graph.nodes[a].arity == 0 || graph.nodes[a].op->kind == OpKind::view) return none;
    const Shape before = graph.type(a).shape;
    const Shape after = shape_of(spec);
    if (graph.type(reshaped).shape != after || before.squeezed() == after.squeezed()) return none;
    const auto is_row_of = [](const Shape& row, const Shape& shape) {
      return row.rank == 1 && shape.rank > 0 && row[0] == shape[shape.rank - 1];
    };
    int inputs[3]{};
    for (int i = 0; i < spec.arity; ++i) {
      const int x = spec.inputs[i];
      const Shape shape = graph.type(x).shape;
      const bool follows = graph.is<ops::Reshape>(x) ? graph.type(graph.input(x, 0)).shape == before
                                                     : graph.nodes[x].arity == 0;
      if (shape == after && follows) {
        inputs[i] = ops::reshaped(symbol(x), before).node();
      } else if (shape.rank == 0 || (is_row_of(shape, before) && is_row_of(shape, after))) {
        inputs[i] = x;
      } else {
        return none;
      }
    }
    return ops::reshaped(symbol(apply(*spec.op, inputs, spec.arity, spec.attributes)), after)
        .node();
  }

  constexpr int folded(const NodeSpec& spec) {
    const int a = spec.inputs[0];
    const int b = spec.inputs[spec.arity - 1];
    const ElementType element = graph.tables.types[spec.type].element;
    const auto bits = fold(spec.op->id, graph.attributes(a).element(0),
                           graph.attributes(b).element(0), graph.type(a).element, element);
    return bits ? constant_of_bits(*this, *bits, element).node() : none;
  }

  constexpr bool equals(int node, int value) const {
    return graph.is<ops::Constant>(node) &&
           graph.attributes(node).element(0) == to_bits(value, graph.type(node).element);
  }

  /// Only identities that hold for NaN and infinity too, so x * 0 and x - x stay.
  constexpr int by_algebra(const NodeSpec& spec, bool has_constant) {
    const Hash id = spec.op->id;
    const int a = spec.inputs[0];
    if (id == op_id<ops::Cast> && graph.nodes[a].type == spec.type) return a;
    if (id == op_id<ops::Neg> && graph.is<ops::Neg>(a)) return graph.input(a, 0);
    if (id == op_id<ops::Add> && !has_constant) return joined_parts(a, spec.inputs[1]);
    if (id == op_id<ops::Where> && spec.inputs[1] == spec.inputs[2]) {
      return ops::broadcasted(symbol(spec.inputs[1]), shape_of(spec)).node();
    }
    if (!has_constant || spec.arity == 1) return none;
    const int b = spec.inputs[1];
    if (id == op_id<ops::Add>) return equals(b, 0) ? a : equals(a, 0) ? b : none;
    if (id == op_id<ops::Mul>) return equals(b, 1) ? a : equals(a, 1) ? b : none;
    if (id == op_id<ops::Sub>) return equals(b, 0) ? a : none;
    if (id == op_id<ops::Div>) return equals(b, 1) ? a : none;
    if (id == op_id<ops::Pow>) {
      if (equals(b, 2)) return (symbol(a) * symbol(a)).node();
      if (equals(b, 3)) return (symbol(a) * symbol(a) * symbol(a)).node();
      return equals(b, 1) ? a : none;
    }
    if (id == op_id<ops::Where> && graph.is<ops::Constant>(a)) {
      return ops::broadcasted(symbol(spec.inputs[equals(a, 1) ? 1 : 2]), shape_of(spec)).node();
    }
    return none;
  }

  constexpr bool is_zeros(int node) const {
    return graph.is<ops::BroadcastTo>(node) && equals(graph.input(node, 0), 0);
  }

  /// Whether two Overwrites are sure to write no element in common.
  constexpr bool are_apart(int a, int b) const {
    const ops::Grid grids[] = {ops::Grid::in(graph.attributes(a)),
                               ops::Grid::in(graph.attributes(b))};
    const Shape parts[] = {graph.type(graph.input(a, 1)).shape,
                           graph.type(graph.input(b, 1)).shape};
    for (int axis = 0; axis < parts[0].rank; ++axis) {
      if (grids[0].step[axis].fixed < 0 || grids[1].step[axis].fixed < 0) continue;
      for (const int low : {0, 1}) {
        const Extent last =
            grids[low].start[axis] + (parts[low][axis] - 1) * grids[low].step[axis].fixed;
        const Extent gap = grids[1 - low].start[axis] - last;
        if (gap.is_valid() && gap.smallest() > 0) return true;
      }
    }
    return false;
  }

  /// The gradient of a tensor that is split is a sum of parts, each written over zeros of its own.
  /// Parts that lie apart share one tensor instead. Gives that sum, or `none`.
  constexpr int joined_parts(int sum, int term) {
    constexpr int most_parts = 16;  // which keeps the pass linear
    if (!graph.is<ops::Overwrite>(term) || !is_zeros(graph.input(term, 0)) ||
        graph.nodes[sum].type != graph.nodes[term].type) {
      return none;
    }
    for (int at = sum, parts = 1; !is_zeros(at); at = graph.input(at, 0), ++parts) {
      if (parts == most_parts || !graph.is<ops::Overwrite>(at) || !are_apart(at, term)) return none;
    }
    const int inputs[] = {sum, graph.input(term, 1)};
    return apply(op_def<ops::Overwrite>, inputs, 2, graph.nodes[term].attributes);
  }

  /// Leaves one update for each variable that changes.
  static constexpr void settle_updates(ValueGraph& result) {
    Vector<int> value_of(result.nodes.size(), none);
    Vector<Update> updates;
    for (const Update& update : result.updates) {
      int& value = value_of[update.variable];
      if (value != none && value != update.value) {
        result.reject(concatenate("assign: a variable takes one value in a call; '",
                                  result.name(update.variable), "' ", result.type(update.variable),
                                  " is given two"));
      }
      if (value == none && update.value != update.variable) updates.push(update);
      value = update.value;
    }
    result.updates = std::move(updates);
  }

  static constexpr void reject_escapes(ValueGraph& result) {
    const Scopes scopes(result, count_uses(result));
    for (const int output : result.outputs) {
      if (scopes.is_outside(output)) continue;
      result.reject(Text("scan: a value of the body can leave it only through what it returns"));
    }
    for (const Update& update : result.updates) {
      if (scopes.is_outside(update.value)) continue;
      result.reject(concatenate("assign: a variable takes one value in a call; '",
                                result.name(update.variable),
                                "' is given one at each step of a scan. Make it a carry or, if it "
                                "is a batch norm's, use inference(...) or another norm"));
    }
  }

  KnownNodes known_;
};

/// Expands composites, merges common subexpressions, folds constants, applies algebraic identities
/// and drops dead code. Each node is rewritten as it is added, so one sweep does it all.
constexpr ValueGraph simplify(ValueGraph graph) { return Simplifier(std::move(graph)).run(); }

}  // namespace TENON_NAMESPACE::detail
