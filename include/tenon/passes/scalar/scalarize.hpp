#pragma once

#include <utility>

#include <tenon/passes/rewrite/simplify.hpp>
#include <tenon/passes/scalar/elements.hpp>

namespace TENON_NAMESPACE::detail {

/// A region as a ScalarProgram, whose result holds the elements of `outputs` in turn.
struct ScalarPlan {
  Vector<Instruction> lines;
  Vector<int> operands;
  Vector<int> outputs;
  int elements = 0;
  int last = none;  // the member after which it can run
};

/// The plan of each region that is worth one.
template <class Graph = ValueGraph>
constexpr Vector<ScalarPlan> plan_scalars(const Graph& graph) {
  constexpr int most_lines = 2000;     // which bounds the compiler's work
  constexpr int lines_of_a_node = 12;  // that take as long as a node's share of a kernel
  const Vector<int> uses = count_uses(graph);
  const ScalarRegions<Graph> found(graph, uses);

  // A bool that is read outside its region is computed again there, and so is a view of an operand.
  Vector<bool> is_wanted(graph.nodes.size(), false);
  Vector<bool> is_output = is_wanted;
  for (const int output : graph.outputs) is_wanted[output] = true;
  for (const Update& update : graph.updates) is_wanted[update.value] = true;
  for (int at = graph.nodes.size() - 1; at >= 0; --at) {
    const int id = found.region_of[at];
    int viewed = at;
    while (id != none && graph.nodes[viewed].op->kind == OpKind::view)
      viewed = graph.input(viewed, 0);
    is_output[at] = id != none && is_wanted[at] && is_floating(graph.type(at).element) &&
                    found.region_of[viewed] == id;
    for (int i = 0; uses[at] > 0 && i < graph.nodes[at].arity; ++i) {
      const int x = graph.input(at, i);
      if (found.region_of[x] != id || (is_wanted[at] && !is_output[at])) is_wanted[x] = true;
    }
  }
  Vector<ScalarPlan> plans(found.regions.size(), {});
  for (int at = 0; at < graph.nodes.size(); ++at) {
    if (is_output[at]) plans[found.region_of[at]].outputs.push(at);
  }

  Vector<ScalarPlan> kept;
  for (int id = 0; id < plans.size(); ++id) {
    const ScalarRegion& region = found.regions[id];
    ScalarPlan& plan = plans[id];
    if (!region.pays() || plan.outputs.empty()) continue;
    const ScalarElements<Graph> elements(graph, found, id);
    Vector<Vector<int>> results;
    for (const int output : plan.outputs) {
      plan.elements += results[results.push(elements.lines_of(output))].size();
    }
    plan.operands = elements.operands;
    plan.lines = elements.code.finish(results, plan.operands.size());
    plan.last = region.members[region.members.size() - 1];
    if (plan.elements > 0 && plan.lines.size() <= most_lines &&
        plan.lines.size() <= lines_of_a_node * region.nodes && !plan.operands.empty() &&
        plan.operands.size() <= ops::ScalarProgram::max_arity) {
      kept.push(std::move(plan));
    }
  }
  return kept;
}

/// Every node is copied, and the readers of a region then take its program's results instead. So
/// the members that nothing else needs are left as dead code.
template <class Graph = ValueGraph>
class Scalarizer final : Rewriter {
 public:
  constexpr explicit Scalarizer(Graph&& old) : Rewriter(std::move(old)) {}
  constexpr ~Scalarizer() {}  // NOLINT(modernize-use-equals-default)

  constexpr Graph run(const Vector<ScalarPlan>& plans) {
    Vector<int> ending_at(from.nodes.size(), none);
    for (int id = 0; id < plans.size(); ++id) ending_at[plans[id].last] = id;
    return rewrite_live_nodes([&](int at) {
      if (copies[at] == none) copies[at] = carry(translate(at));
      if (ending_at[at] != none) add_program(plans[ending_at[at]]);
      return copies[at];
    });
  }

 private:
  constexpr void add_program(const ScalarPlan& plan) {
    Vector<Instruction>& instructions = graph.tables.instructions;
    Vector<Symbol> operands;
    for (const int old : plan.operands) operands.push({*this, copies[old]});
    const Symbol all = add_op_over<ops::ScalarProgram>(
        {{"shape", plan.elements}, {"settings", {instructions.size(), plan.lines.size()}}},
        operands);
    instructions.append(plan.lines);
    Index start = 0;
    for (const int old : plan.outputs) {
      const Shape shape = graph.tables.types[from.nodes[old].type].shape;
      copies[old] = ops::reshaped(ops::narrowed(all, 0, start, shape.volume()), shape).node();
      start += shape.largest_volume();
    }
  }
};

/// Turns work on tiny tensors into straight-line code for the CPU, if it takes them apart element
/// by element, as the dynamics of a robot do, or if it is a short loop such as their Jacobian.
constexpr ValueGraph scalarize(ValueGraph graph) {
  bool may_pay = false;
  for (const Node& node : graph.nodes) {
    may_pay = node.op->id == op_id<ops::Overwrite>
                  ? graph.type(graph.edges[node.first_input + 1]).shape.largest_volume() == 1
                  : node.op->id == op_id<ops::Scan> && node.arity == 1;
    if (may_pay) break;
  }
  if (!may_pay) return graph;
  const Vector<ScalarPlan> plans = plan_scalars(graph);
  if (plans.empty()) return graph;
  graph.tables.has_loops = false;
  return simplify(Scalarizer(std::move(graph)).run(plans));
}

}  // namespace TENON_NAMESPACE::detail
