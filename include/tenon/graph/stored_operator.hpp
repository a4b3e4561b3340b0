#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tenon/graph/graph.hpp>
#include <tenon/graph/named_call.hpp>

// Workspace::run_operator.
namespace TENON_NAMESPACE {

/// One op over the tensors of a Workspace: `{"sum", {"x"}, {"y"}, {{"axes", {0}}}}`.
struct OperatorDef {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;  // one for each result; an empty name drops it
  std::vector<NodeAttribute> attributes{};

  /// If not empty, the compiled op is kept under it. A later def with this key reuses that op, with
  /// the device's options, unless its op, attributes, operand types or kind of device differ.
  std::string cache_key{};
};

namespace detail {

template <Device D>
class StoredOperatorOn final : public Attachment {
 public:
  StoredOperatorOn(const OperatorDef& def, std::vector<TensorInfo> types, Workspace& ws,
                   const D& device)
      : op_(def.op),
        attributes_(def.attributes),
        types_(std::move(types)),
        plan_(schedule_of(def, types_), ws, device) {}

  bool serves(const OperatorDef& def, const std::vector<TensorInfo>& types) const {
    return def.op == op_ && def.attributes == attributes_ && types == types_;
  }

  void run(const OperatorDef& def, Workspace& ws) {
    const Schedule& schedule = PlanAccess::binder(plan_).schedule();
    if (def.outputs.size() != std::size_t(schedule.outputs.size())) {
      fail<GraphError>(concatenate(op_, ": it has ", schedule.outputs.size(),
                                   " output(s), but is given ", def.outputs.size(), " name(s)"));
    }
    std::vector<std::string> inputs = buffer_names(schedule, Storage::input);
    for (std::string& name : inputs) name = def.inputs[std::stoul(name)];
    NamedCall(ws, schedule, inputs, def.outputs, true).run(plan_);
  }

 private:
  /// Its inputs are named by their positions, so that it serves any tensors.
  static Schedule schedule_of(const OperatorDef& def, const std::vector<TensorInfo>& types) {
    Graph graph;
    std::vector<Symbol> operands;
    operands.reserve(types.size());
    for (const TensorInfo& type : types) {
      operands.push_back(visit_element(type.element, [&]<class T>(T /*zero*/) {
        return graph.input<T>(std::to_string(operands.size()),
                              {type.shape.begin(), type.shape.end()});
      }));
    }
    for (const Symbol result : graph.apply_all(def.op, operands, def.attributes)) {
      graph.add_output(result);
    }
    return detail::schedule_of(value_graph(graph));
  }

  std::string op_;
  std::vector<NodeAttribute> attributes_;
  std::vector<TensorInfo> types_;
  SchedulePlan<D> plan_;
};

}  // namespace detail
}  // namespace TENON_NAMESPACE

namespace tenon {

template <class Late, Device D>
void Workspace::run_operator(const OperatorDef& def, const D& device) {
  using Operator = detail::StoredOperatorOn<D>;
  std::vector<detail::TensorInfo> types;
  types.reserve(def.inputs.size());
  for (const std::string& name : def.inputs) types.push_back(get(name).type);
  const auto* found = operators_.find(def.cache_key);
  auto op = found == nullptr ? nullptr : std::dynamic_pointer_cast<Operator>(*found);
  if (!op || !op->serves(def, types)) {
    op = std::make_shared<Operator>(def, std::move(types), *this, device);
  }
  op->run(def, *this);
  if (!def.cache_key.empty()) operators_[def.cache_key] = std::move(op);
}

}  // namespace tenon
