#include "support/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include <catch2/catch_test_macros.hpp>

#include "support/reference.hpp"

namespace support {
namespace {

using enum tenon::ElementType;
using tenon::detail::is_floating;
using tenon::detail::OpKind;
using tenon::detail::ValueGraph;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// Errors relative to the largest number met on the way to a value. Those of derivatives are set by
// the finite differences, and are listed by order.
constexpr double float_error = 1e-5;
constexpr double double_errors[] = {1e-13, 1e-7, 1e-5, 1e-3};
constexpr double steps[] = {0, 1e-6, 1e-4, 1e-3};
constexpr std::size_t cautious_samples = 5;

template <class T>
class PerNode {
 public:
  explicit PerNode(const ValueGraph& graph) : items_(std::size_t(graph.nodes.size())) {}
  T& operator[](int node) { return items_[std::size_t(node)]; }

 private:
  std::vector<T> items_;
};

/// The value of each node that the outputs reach, for random leaves.
class Evaluation {
 public:
  Evaluation(const ValueGraph& graph, const Trial& trial, SizeValues n)
      : graph_(graph), trial_(trial), n_(std::move(n)), values_(graph), facts_(graph) {
    const auto uses = count_uses(graph);
    for (int at = 0; at < graph.nodes.size(); ++at) {
      if (uses[at] == 0) continue;
      Facts& facts = facts_[at];
      facts.live = true;
      for (int i = 0; i < graph.nodes[at].arity; ++i) {
        const Facts& operand = facts_[graph.input(at, i)];
        facts.order = std::max(facts.order, operand.order);
        facts.largest = std::max(facts.largest, operand.largest);
        facts.has_float = facts.has_float || operand.has_float;
      }
      if (graph.op_name(at) == "grad") step_ = steps[++facts.order];
      values_[at] = compute(at);
      if (graph.op_name(at) == "mean" && values_[graph.input(at, 0)].values.empty()) {
        has_empty_mean_ = true;
      }
      facts.has_float = facts.has_float || values_[at].element == float32;
      for (const double value : values_[at].values) {
        if (std::isfinite(value)) facts.largest = std::max(facts.largest, std::abs(value));
      }
    }
  }

  bool is_live(int node, std::string_view op) {
    return facts_[node].live && graph_.op_name(node) == op;
  }
  const Tensor& value(int node) { return values_[node]; }

  void compare(const Tensor& actual, int node, Coverage& coverage) {
    INFO("node %" << node);
    const Tensor& expected = values_[node];
    const Facts& facts = facts_[node];
    REQUIRE(actual.element == expected.element);
    REQUIRE(actual.shape == expected.shape);
    std::vector<double> known = expected.values;
    for (std::size_t i = 0; i < known.size(); ++i) {
      const bool skip = trial_.cautious && std::isnan(known[i]);
      if (skip) known[i] = actual.values[i];
      ++(skip ? coverage.skipped : coverage.compared);
    }
    const double error = std::max(facts.has_float ? float_error : 0, double_errors[facts.order]);
    check_values(actual, known, is_floating(expected.element) ? error * facts.largest : 0);
  }

 private:
  struct Facts {
    bool live = false;
    bool has_float = false;
    int order = 0;
    double largest = 1;
  };

  Tensor compute(int at) {
    const std::string_view op = graph_.op_name(at);
    const auto& attributes = graph_.attributes(at);
    if (graph_.nodes[at].op->kind == OpKind::leaf) return leaf(at);
    if (op == "constant") {
      const auto element = graph_.type(at).element;
      return {element, {}, {attributes.real("value", double(attributes.integer("value")))}};
    }
    if (op == "grad") return gradient(graph_.input(at, 0), graph_.input(at, 1));
    if (op == "assign") return values_[graph_.input(at, 1)];
    if (op == "with_updates" || op == "stop_gradient") return values_[graph_.input(at, 0)];
    if (op == "split") return section(at, 0);
    if (op == "output") return section(graph_.input(at, 0), attributes.integer("index"));
    std::vector<const Tensor*> operands;
    operands.reserve(std::size_t(graph_.nodes[at].arity));
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      operands.push_back(&values_[graph_.input(at, i)]);
    }
    return reference(op, operands, attributes, n_, trial_.cautious);
  }

  Tensor leaf(int at) {
    if (const auto given = trial_.given.find(graph_.name(at)); given != trial_.given.end()) {
      return given->second;
    }
    Tensor x{graph_.type(at).element, {}, {}};
    for (const tenon::Extent& extent : graph_.type(at).shape)
      x.shape.push_back(length_at(extent, n_));
    x.values.resize(volume(x.shape));
    const double low = x.element == uint8 ? std::max(trial_.low, 0.0) : trial_.low;
    for (double& value : x.values) {
      const double unit = double(random_() >> 11) * 0x1p-53;
      value = low + (trial_.high - low) * unit;
      if (x.element == float32) value = double(float(value));
      if (!is_floating(x.element)) value = std::round(x.element == boolean ? unit : value);
    }
    return x;
  }

  Tensor section(int split, std::int64_t index) {
    const Tensor& x = values_[graph_.input(split, 0)];
    const std::int64_t axis = graph_.attributes(split).integer("axis");
    const std::int64_t length = (axis < 0 ? x.shape.end() : x.shape.begin())[axis] /
                                graph_.attributes(split).integer("sections");
    return reference("slice", {&x},
                     {{"axis", axis}, {"start", index * length}, {"stop", (index + 1) * length}},
                     n_, false);
  }

  /// The nodes that `y` needs and whose values follow from `x`.
  std::vector<int> dependents(int y, int x) {
    PerNode<int> needed(graph_);
    needed[y] = 1;
    for (int at = y; at > x; --at) {
      for (int i = 0; i < graph_.nodes[at].arity; ++i) needed[graph_.input(at, i)] |= needed[at];
    }
    PerNode<int> moves(graph_);
    moves[x] = 1;
    std::vector<int> nodes;
    for (int at = x + 1; at <= y; ++at) {
      if (needed[at] == 0 || graph_.op_name(at) == "stop_gradient") continue;
      for (int i = 0; i < graph_.nodes[at].arity; ++i) moves[at] |= moves[graph_.input(at, i)];
      if (moves[at] != 0) nodes.push_back(at);
    }
    return nodes;
  }

  Tensor gradient(int y, int x) {
    const std::vector<int> nodes = dependents(y, x);
    const auto y_with = [&](std::size_t i, double value) {
      values_[x].values[i] = value;
      for (const int at : nodes) values_[at] = compute(at);
      return values_[y].values[0];
    };
    const double centre = values_[y].values[0];
    const Tensor start = values_[x];
    const std::size_t count = start.values.size();
    Tensor slope{start.element, start.shape, std::vector<double>(count, nan)};
    // Its NaN can reach a gradient as 0 * NaN without ever reaching y.
    if (trial_.cautious && has_empty_mean_) return slope;
    std::map<int, Tensor> saved;
    for (const int at : nodes) saved[at] = values_[at];
    const bool samples = trial_.cautious && count > cautious_samples;
    for (std::size_t k = 0; k < (samples ? cautious_samples : count); ++k) {
      const std::size_t i = samples ? random_() % count : k;
      const double above = y_with(i, start.values[i] + step_);
      const double below = y_with(i, start.values[i] - step_);
      values_[x].values[i] = start.values[i];
      const bool is_kink = std::abs(above - 2 * centre + below) > 1e-3 * step_;
      if (!(trial_.cautious && is_kink)) slope.values[i] = (above - below) / (2 * step_);
    }
    for (const int at : nodes) values_[at] = std::move(saved[at]);
    return slope;
  }

  const ValueGraph& graph_;
  const Trial& trial_;
  SizeValues n_;
  PerNode<Tensor> values_;
  PerNode<Facts> facts_;
  std::mt19937_64 random_{n_.empty() ? 0 : std::uint64_t(n_.begin()->second)};
  double step_ = 0;
  bool has_empty_mean_ = false;
};

/// Whether some axis of an input is `a * size + b`, which settles that size.
bool is_on_an_input(const ValueGraph& graph, std::string_view size) {
  const auto uses = count_uses(graph);
  for (int at = 0; at < graph.nodes.size(); ++at) {
    if (uses[at] == 0 || graph.op_name(at) != "input") continue;
    if (std::ranges::count(graph.type(at).shape, size, &tenon::Extent::size_name) > 0) return true;
  }
  return false;
}

std::vector<SizeValues> sizes_to_try(const ValueGraph& graph) {
  const int count = graph.tables.sizes.sizes.size();
  std::mt19937_64 random(std::uint64_t(graph.nodes.size()));
  std::vector<SizeValues> all;
  for (std::size_t round = 0; round < (count > 1 ? 9U : 5U); ++round) {
    SizeValues sizes = sizes_of(graph, [&](auto /*least*/, std::int64_t bound) {
      return round < 5 ? Dims{bound, 0, 1, bound / 2, bound - 1}[round]
                       : std::int64_t(random() % std::uint64_t(bound + 1));
    });
    if (std::ranges::count(all, sizes) == 0) all.push_back(std::move(sizes));
  }
  return all;
}

/// The sizes that the graph's plan has to be given as numbers.
std::vector<std::string> sizes_to_give(const ValueGraph& graph) {
  std::vector<std::string> names;
  for (const auto& size : graph.tables.sizes.sizes) {
    if (!is_on_an_input(graph, size.name)) names.emplace_back(size.name.view());
  }
  if (names.empty()) return names;
  const auto schedule = tenon::detail::schedule_of(graph);
  std::erase_if(names,
                [&](const auto& name) { return slot_of_size(schedule.size_rules, name) < 0; });
  return names;
}

/// `inputs` has the sizes that are given as numbers.
void check_refusal(Runner& plan, const ValueGraph& graph, const SizeValues& n, Tensors inputs) {
  const auto uses = count_uses(graph);
  for (int at = 0; at < graph.nodes.size(); ++at) {
    if (uses[at] == 0 || graph.op_name(at) != "input") continue;
    Tensor x{graph.type(at).element, {}, {}};
    for (const tenon::Extent& extent : graph.type(at).shape)
      x.shape.push_back(length_at(extent, n));
    if (std::ranges::any_of(x.shape, [](std::int64_t length) { return length < 0; })) return;
    x.values.resize(volume(x.shape));
    inputs.emplace(graph.name(at), std::move(x));
  }
  CHECK_THROWS_AS(plan(inputs), tenon::DataError);
}

}  // namespace

void check_values(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  REQUIRE(actual.values.size() == expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double got = actual.values[i];
    const double wanted = expected[i];
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::abs(got - wanted) <= tolerance) continue;
    FAIL("element " << i << " is " << got << ", not " << wanted << ": off by " << got - wanted
                    << ", with a tolerance of " << tolerance);
  }
}

Coverage check_graph(const tenon::Graph& graph, const Trial& trial, const OtherPlan& other) {
  INFO(graph);
  const ValueGraph& written = tenon::detail::value_graph(graph);
  Runner plan(graph);
  INFO(plan.explain());
  Coverage coverage;
  const ValueGraph optimized =
      tenon::detail::optimized_graph(graph);  // with no dead nodes' conditions
  const std::vector<std::string> given = sizes_to_give(written);
  for (const SizeValues& n : sizes_to_try(written)) {
    std::string sizes;
    for (const auto& [name, value] : n) sizes += name + " = " + std::to_string(value) + " ";
    CAPTURE(sizes);
    Tensors inputs;
    for (const std::string& name : given) inputs[name] = {int64, {}, {double(n.at(name))}};
    if (!suits(optimized, n)) {
      if (trial.cautious) check_refusal(plan, written, n, inputs);
      continue;
    }
    Evaluation expected(written, trial, n);
    std::map<int, int> final_values;
    for (int at = 0; at < written.nodes.size(); ++at) {
      if (expected.is_live(at, "input")) inputs.emplace(written.name(at), expected.value(at));
      if (expected.is_live(at, "assign")) final_values[written.input(at, 0)] = at;
      if (expected.is_live(at, "state") || expected.is_live(at, "parameter")) {
        plan.set(std::string(written.name(at)), expected.value(at));
        final_values[at] = at;
      }
    }
    const auto compare_outputs = [&](const std::vector<Tensor>& outputs) {
      REQUIRE(std::ssize(outputs) == written.outputs.size());
      auto output = outputs.begin();
      for (const int node : written.outputs) expected.compare(*output++, node, coverage);
    };
    compare_outputs(plan(inputs));
    for (const auto& [variable, node] : final_values) {
      const std::string name(written.name(variable));
      INFO("variable " << name);
      expected.compare(plan.value(name, written.type(variable).element), node, coverage);
    }
    INFO("the other plan");
    if (other) compare_outputs(other(inputs));
  }
  return coverage;
}

tenon::Symbol add_input(tenon::Graph& graph, std::string_view name, tenon::ElementType element,
                        const std::vector<tenon::Extent>& shape) {
  return tenon::detail::visit_element(
      element, [&]<class T>(T /*zero*/) { return graph.input<T>(name, shape); });
}

void add_with_gradients(tenon::Graph& graph, tenon::Symbol y,
                        const std::vector<tenon::Symbol>& leaves, int order) {
  graph.add_output(y);
  if (order == 0 || !is_floating(y.element_type())) return;
  const std::string name = "weight" + std::to_string(graph.size());
  const tenon::Symbol loss = sum(y * add_input(graph, name, y.element_type(), shape_of(y)));
  for (const tenon::Symbol x : leaves) add_with_gradients(graph, grad(loss, x), leaves, order - 1);
}

}  // namespace support
