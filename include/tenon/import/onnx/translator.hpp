#pragma once

#include <tenon/import/onnx/arithmetic.hpp>
#include <tenon/import/onnx/attention.hpp>
#include <tenon/import/onnx/control.hpp>
#include <tenon/import/onnx/halves.hpp>
#include <tenon/import/onnx/indexing.hpp>
#include <tenon/import/onnx/inputs.hpp>
#include <tenon/import/onnx/layers.hpp>
#include <tenon/import/onnx/node.hpp>
#include <tenon/import/onnx/quantized.hpp>
#include <tenon/import/onnx/recurrent.hpp>
#include <tenon/import/onnx/reductions.hpp>
#include <tenon/import/onnx/resize.hpp>
#include <tenon/import/onnx/shapes.hpp>
#include <tenon/import/onnx/signals.hpp>
#include <tenon/import/onnx/sources.hpp>
#include <tenon/import/onnx/spatial.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// Null if the op is not supported.
inline const Rule* rule_for(const NodeProto& node) {
  static const auto rules =
      by_name<Rule>({arithmetic_rules, attention_rules, control_rules, indexing_rules, layer_rules,
                     quantized_rules, recurrent_rules, reduction_rules, resize_rules, shape_rules,
                     signal_rules, source_rules, spatial_rules});
  static const auto of_microsoft = by_name<Rule>({microsoft_rules});
  if (!node.domain.empty() && node.domain != "com.microsoft") return nullptr;
  const auto& known = node.domain.empty() ? rules : of_microsoft;
  const auto found = known.find(node.op);
  return found != known.end() ? found->second : nullptr;
}

/// The nodes of a graph, with each that dequantises a weight put off until it is read. Quantisers
/// write those first, which would keep all the weights in the arena at once, as floats.
inline std::vector<const NodeProto*> in_running_order(const GraphProto& graph) {
  std::set<std::string_view> stored;
  for (const TensorProto& tensor : graph.initializers) stored.insert(tensor.name);
  std::vector<const NodeProto*> order;
  std::multimap<std::string_view, const NodeProto*> waiting;  // by output
  const auto release_all = [&] {
    for (const auto& entry : std::exchange(waiting, {})) order.push_back(entry.second);
  };
  for (const NodeProto& node : graph.nodes) {
    if (node.op == "DequantizeLinear" && node.outputs.size() == 1 &&
        std::ranges::all_of(node.inputs, [&](auto name) { return stored.contains(name); })) {
      waiting.emplace(node.outputs[0], &node);
      continue;
    }
    if (std::ranges::any_of(node.attributes,
                            [](const auto& each) { return each.graph_value != nullptr; }))
      release_all();
    for (const std::string_view name : node.inputs) {
      if (const auto entry = waiting.extract(name)) order.push_back(entry.mapped());
    }
    order.push_back(&node);
  }
  release_all();
  return order;
}

/// Writes a model into a Graph, node by node in the file's order, with functions and subgraphs
/// inlined. It goes on after a node that it must refuse, so that one error can list them all.
class Translator {
 public:
  Translator(const ModelProto& model, TensorData& data, const OnnxOptions& options)
      : model_(&model),
        options_(&options),
        weights_(builder(), data, options.prefix),
        folder_(weights_),
        context_{builder(), weights_, folder_, offset_matrices_},
        work_left_(limits::work(model.field_count)) {
    for (const FunctionProto& function : model.functions) {
      const auto key = std::tuple{function.domain, function.name, function.overload};
      require(functions_.emplace(key, &function).second, "the function ", in_quotes(function.name),
              " is defined twice");
    }
  }

  Graph translate(Workspace& ws) && {
    const GraphProto& main = model_->graph;
    Scope scope{.opset = model_->opset};
    require_opset(scope.opset);
    require(!main.outputs.empty(), "the model has no outputs");
    add_initializers(main, scope);
    try {
      add_inputs(main, scope);
    } catch (const GraphError& error) {
      faults_.emplace_back(error.what());
      for (const InputProto& input : main.inputs) scope.values.emplace(input.name, Lost{});
    }
    for (const NodeProto* node : in_running_order(main)) attempt(*node, scope);
    if (!faults_.empty()) report();
    for (const std::string_view name : main.outputs) graph_.add_output(value(name, scope));
    finish();
    weights_.commit(graph_, ws);
    return std::move(graph_);
  }

 private:
  /// The output of a node that was refused.
  struct Lost {};

  /// The names in one graph or function. An initializer becomes a Symbol only if it is read.
  struct Scope {
    const Scope* outer = nullptr;
    const AttributeMap* arguments = nullptr;  // of the enclosing function
    Index opset = 0;
    int depth = 0;
    std::unordered_map<std::string_view, std::variant<Lost, Symbol, const TensorProto*>> values{};

    void define(std::string_view name, auto value) {
      if (!values.emplace(name, value).second) refuse(in_quotes(name), " is defined twice");
    }
  };

  /// Ends the import at once: it is no GraphError, which a rule might recover from.
  static void require_within(bool holds, const auto&... limit) {
    if (!holds) malformed(limit...);
  }

  static void require_opset(Index opset) {
    require(opset <= newest_opset, "opset ", opset, " is newer than ", newest_opset,
            ", the last that is supported");
  }

  static std::string title(const NodeProto& node) {
    const std::string_view name =
        node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    return spell("node ", in_quotes(name), " (", excerpt(node.domain),
                 node.domain.empty() ? "" : ".", excerpt(node.op), "): ");
  }

  Builder& builder() { return graph_.add(zeros<float>).builder(); }

  void spend(std::size_t work) {
    require_within(work <= work_left_, "its functions and loops expand to over ",
                   limits::work(model_->field_count), " nodes and operands");
    work_left_ -= work;
    require_within(graph_.size() <= limits::graph_nodes, "its graph would have over ",
                   limits::graph_nodes, " nodes");
  }

  static void add_initializers(const GraphProto& graph, Scope& scope) {
    for (const TensorProto& tensor : graph.initializers) scope.define(tensor.name, &tensor);
  }

  /// Old files list their initializers among the inputs.
  void add_inputs(const GraphProto& main, Scope& scope) {
    std::vector<const InputProto*> fed;
    for (const InputProto& input : main.inputs) {
      if (!scope.values.contains(input.name)) fed.push_back(&input);
    }
    const Symbols symbols = Inputs(context_.builder, *options_).declare(fed);
    for (std::size_t i = 0; i < fed.size(); ++i) {
      scope.define(fed[i]->name, symbols[i]);
      weights_.reserve(fed[i]->name);
    }
  }

  /// Thrown by a node that reads a Lost value, and so has no fault of its own to report.
  struct ReadsLost : Error {
    ReadsLost() : Error("") {}
  };

  Symbol value(std::string_view name, const Scope& scope, std::string_view reader = "") {
    const Symbol found = lookup(name, scope);
    if (weights_.is_four_bit(found) && reader != "QuantizeLinear" && reader != "DequantizeLinear")
      refuse(in_quotes(name), " has 4 bits, which only QuantizeLinear and DequantizeLinear take");
    return found;
  }

  Symbol lookup(std::string_view name, const Scope& scope) {
    for (const Scope* at = &scope; at != nullptr; at = at->outer) {
      const auto found = at->values.find(name);
      if (found == at->values.end()) continue;
      if (const auto* symbol = std::get_if<Symbol>(&found->second)) return *symbol;
      if (std::holds_alternative<Lost>(found->second)) throw ReadsLost();
      return weights_.symbol(*std::get<const TensorProto*>(found->second), name,
                             /*is_initializer=*/true);
    }
    refuse(
        in_quotes(name),
        " is read before it is defined: it is absent, or the nodes are out of order or in a cycle");
  }

  const FunctionProto* function_for(const NodeProto& node) const {
    const auto found = functions_.find(std::tuple{node.domain, node.op, node.overload});
    return found == functions_.end() ? nullptr : found->second;
  }

  /// Translates a node of the main graph, or notes why it cannot.
  void attempt(const NodeProto& node, Scope& scope) {
    try {
      add(node, scope);
      return;
    } catch (const ReadsLost&) {
      survey(node, 0);
    } catch (const OnnxNeedsConstant& need) {
      if (needed_input_.empty()) needed_input_ = need.input();
      faults_.emplace_back(need.what());
      survey(node, 0);
    } catch (const GraphError& error) {
      if (!survey(node, 0)) faults_.emplace_back(error.what());
    }
    for (const std::string_view name : node.outputs) scope.values.emplace(name, Lost{});
  }

  /// Notes the unsupported ops and attributes in a node, its subgraphs and its function, which
  /// takes no operands. Returns whether there are any.
  bool survey(const NodeProto& node, int depth) {
    const std::size_t before = faults_.size();
    const FunctionProto* const function = function_for(node);
    const Rule* const rule = function == nullptr ? rule_for(node) : nullptr;
    if (function == nullptr && rule == nullptr)
      faults_.push_back(title(node) + std::string(lack_of(node)));
    if (function != nullptr && depth < limits::nesting && surveyed_.insert(function).second) {
      for (const NodeProto& inner : function->body.nodes) survey(inner, depth + 1);
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (rule != nullptr && std::ranges::count(words_in(rule->attributes), attribute.name) == 0) {
        faults_.push_back(
            spell(title(node), "the attribute ", in_quotes(attribute.name), " is not supported"));
      }
      if (!attribute.graph_value) continue;
      for (const NodeProto& inner : attribute.graph_value->nodes) survey(inner, depth + 1);
    }
    return faults_.size() > before;
  }

  static std::string_view lack_of(const NodeProto& node) {
    const auto sized_by_data = words_in("Compress NonMaxSuppression NonZero Unique");
    return std::ranges::count(sized_by_data, node.op) > 0
               ? "the size of its result depends on the data, which is not supported"
               : "the op is not supported";
  }

  /// Nodes that are refused in the same words share a line, so that no op is left unnamed.
  [[noreturn]] void report() const {
    std::vector<std::pair<std::string_view, std::size_t>> lines;
    std::map<std::string_view, std::size_t> line_of_cause;
    for (const std::string_view fault : faults_) {
      const std::size_t name_end = fault.starts_with("node ") ? fault.find("' (") : 0;
      const auto [at, is_new] =
          line_of_cause.emplace(fault.substr(std::min(name_end, fault.size())), lines.size());
      if (is_new) lines.emplace_back(fault, 0);
      ++lines[at->second].second;
    }
    std::string message = "the model cannot be imported:";
    for (const auto& [fault, count] : lines) {
      message.append("\n  ").append(fault).append(
          count > 1 ? spell(" (and ", count - 1, " more like it)") : "");
    }
    if (!needed_input_.empty()) throw OnnxNeedsConstant(message, needed_input_);
    fail<GraphError>(message);
  }

  void add(const NodeProto& node, Scope& scope) {
    spend(1 + node.inputs.size() + node.outputs.size() + node.attributes.size());
    try {
      const Symbols results = results_of(node, scope);
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        require(i < results.size(), "output ", i, " is not supported");
        scope.define(node.outputs[i], results[i]);
        if (scope.depth == 0) names_.emplace_back(results[i], node.outputs[i]);
      }
    } catch (const OnnxNeedsConstant& need) {
      throw OnnxNeedsConstant(title(node) + need.what(), need.input());
    } catch (const GraphError& error) {
      refuse(title(node), error.what());
    }
  }

  Symbols results_of(const NodeProto& written, const Scope& scope) {
    std::vector<std::optional<Symbol>> operands;
    operands.reserve(written.inputs.size());
    for (const std::string_view name : written.inputs) {
      operands.push_back(name.empty() || is_left_out(name, scope)
                             ? std::nullopt
                             : std::optional(value(name, scope, written.op)));
    }
    if (const FunctionProto* function = function_for(written)) {
      return call(*function, operands, attributes_of(written, scope), scope);
    }
    const Rule* const rule = rule_for(written);
    require(rule != nullptr, "the op is not supported");
    require(scope.opset > 0, "no opset of ONNX's is imported");
    Node node(written, attributes_of(written, scope), halves_.widened(written, operands),
              scope.opset, context_, [&](const GraphProto& graph, const Symbols& inputs) {
                return subgraph(graph, inputs, scope);
              });
    const Symbol first = rule->translate(node);
    Symbols results = node.finish(first);
    halves_.narrow(written, operands, results);
    return results;
  }

  /// Whether it is an input of the enclosing function that the call does not give.
  static bool is_left_out(std::string_view name, const Scope& scope) {
    for (const Scope* at = &scope; at != nullptr; at = at->outer) {
      const auto found = at->values.find(name);
      if (found != at->values.end())
        return at->depth > 0 && std::holds_alternative<Lost>(found->second);
    }
    return false;
  }

  AttributeMap attributes_of(const NodeProto& node, const Scope& scope) {
    AttributeMap all;
    for (const AttributeProto& attribute : node.attributes) {
      const AttributeProto* value = &attribute;
      if (!attribute.reference.empty()) {
        require(scope.arguments != nullptr, in_quotes(attribute.name),
                " refers to a function, but lies in none");
        const auto found = scope.arguments->find(attribute.reference);
        if (found == scope.arguments->end()) continue;
        value = found->second;
      }
      spend(value->integer_values.size() + value->real_values.size() + value->text_values.size());
      if (!all.emplace(attribute.name, value).second)
        refuse(in_quotes(attribute.name), " is given twice");
    }
    return all;
  }

  Symbols call(const FunctionProto& function, const std::vector<std::optional<Symbol>>& operands,
               AttributeMap arguments, const Scope& caller) {
    spend(function.attributes.size() + function.defaults.size());
    std::set<std::string_view> declared(function.attributes.begin(), function.attributes.end());
    for (const AttributeProto& otherwise : function.defaults) {
      declared.insert(otherwise.name);
      arguments.emplace(otherwise.name, &otherwise);
    }
    for (const auto& [key, value] : arguments) {
      if (!declared.contains(key)) refuse("the function has no attribute ", in_quotes(key));
    }
    const auto& inputs = function.body.inputs;
    require(operands.size() <= inputs.size(), "the function takes ", inputs.size(), " inputs");
    Scope scope{.arguments = &arguments, .opset = function.opset, .depth = caller.depth + 1};
    require_opset(scope.opset);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i < operands.size() && operands[i]) {
        scope.define(inputs[i].name, *operands[i]);
      } else {
        scope.define(inputs[i].name, Lost{});
      }
    }
    return outputs_of(function.body, scope);
  }

  Symbols subgraph(const GraphProto& graph, const Symbols& inputs, const Scope& outer) {
    require(inputs.size() == graph.inputs.size(), "its graph must take ", inputs.size(), " inputs");
    Scope scope{&outer, outer.arguments, outer.opset, outer.depth + 1};
    for (std::size_t i = 0; i < inputs.size(); ++i) scope.define(graph.inputs[i].name, inputs[i]);
    add_initializers(graph, scope);
    return outputs_of(graph, scope);
  }

  Symbols outputs_of(const GraphProto& graph, Scope& scope) {
    require_within(scope.depth <= limits::nesting, "its functions and graphs nest over ",
                   limits::nesting, " deep, or call themselves");
    spend(1 + scope.values.size() + graph.outputs.size());
    for (const NodeProto& node : graph.nodes) add(node, scope);
    Symbols outputs;
    for (const std::string_view name : graph.outputs) {
      if (is_left_out(name, scope))
        refuse("the output ", in_quotes(name), " is an input that is left out");
      outputs.push_back(value(name, scope));
    }
    return outputs;
  }

  /// Edits come last, since each would make the next variable search all the nodes.
  void finish() {
    // Backwards, so that an op that only passes a value on does not rename it.
    for (const auto& [symbol, name] : std::views::reverse(names_)) {
      const NodeEntry entry = graph_.entry(symbol);
      if (!entry.node->is_variable() && entry.output == 0) graph_.get_node(symbol).set_name(name);
    }
    graph_.set_output_names({model_->graph.outputs.begin(), model_->graph.outputs.end()});
    graph_.remove_unused();
    graph_.check();
  }

  const ModelProto* model_;
  const OnnxOptions* options_;
  Graph graph_;
  Weights weights_;
  Folder folder_;
  OffsetMatrices offset_matrices_;
  Context context_;
  Halves halves_;
  std::size_t work_left_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*>
      functions_;
  std::set<const FunctionProto*> surveyed_;
  std::vector<std::pair<Symbol, std::string_view>> names_;
  std::vector<std::string> faults_;
  std::string needed_input_;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
