#pragma once

#include <tenon/graph.hpp>

#include <tenon/graph/typer.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "calls.hpp"

namespace TENON_NAMESPACE::detail::codegen {

/// The definitions that go into each namespace of a header.
struct Definitions {
  std::string sizes, inputs, variables, steps, outputs;
  Texts output_names;
  std::vector<std::pair<std::string, std::string>> weights;  // each one's identifier and name
};

/// Writes a Graph as typed expressions, one to a line.
class ExpressionWriter {
 public:
  /// The compiler could not take many more.
  static constexpr int most_nodes = 1 << 14;
  static constexpr int deepest_loop = 32;

  /// Throws GraphError for what a header cannot hold.
  static Definitions write(const Graph& graph) { return ExpressionWriter(graph).text_; }

 private:
  explicit ExpressionWriter(const Graph& graph) : graph_(value_graph(inline_calls(graph))) {
    if (graph_.nodes.size() > most_nodes) {
      fail<GraphError>(spell("a header holds at most ", most_nodes, " nodes, and the model has ",
                             graph_.nodes.size(), "; load it as a Graph"));
    }
    Identifiers sizes;
    for (const auto& [name, bound] : graph.bounds()) {
      const std::string title = name == unnamed_size ? "" : ", " + string_literal(name);
      sizes_[name] = sizes.add(name);
      text_.sizes += definition(sizes_[name], spell("tenon::upto<", bound, title, ">"));
    }
    text_.steps = block({graph_.outputs.begin(), graph_.outputs.end()}, 0);
    Identifiers outputs;
    for (int i = 0; const std::string& name : graph.output_names()) {
      const int node = graph_.outputs[i++];
      const std::string& value = values_.at(node);
      text_.output_names.push_back(outputs.add(name));
      text_.outputs +=
          definition(text_.output_names.back(),
                     is_leaf(node) || is_constant(node) ? value : "steps::" + value, remark(node));
    }
  }

  static std::string definition(const std::string& name, const std::string& value,
                                const std::string& remark = "", int depth = 0) {
    return spell(indent(depth), depth == 0 ? "inline constexpr auto " : "const auto ", name, " = ",
                 value, ";", remark, "\n");
  }

  static std::string indent(int depth) { return std::string().append(4 * std::size_t(depth), ' '); }

  /// The names of sizes are identifiers, so they are safe in a comment.
  std::string remark(int node) const { return spell("  // ", graph_.type(node)); }

  int resolved(int node) const {
    while (graph_.is<ops::Identity>(node)) node = graph_.input(node, 0);
    return node;
  }

  bool is_leaf(int node) const { return graph_.nodes[resolved(node)].op->kind == OpKind::leaf; }
  bool is_constant(int node) const { return graph_.is<ops::Constant>(resolved(node)); }

  /// Defines all that `results` need and that has no name yet, within `depth` loops.
  std::string block(const std::vector<int>& results, int depth) {
    std::vector<int> needed;
    std::vector<bool> is_needed(std::size_t(graph_.nodes.size()));
    for (const int node : results) is_needed[std::size_t(node)] = true;
    for (int node = graph_.nodes.size() - 1; node >= 0; --node) {
      if (!is_needed[std::size_t(node)] || values_.contains(node)) continue;
      needed.push_back(node);
      for (const int operand : operands_of(node)) is_needed[std::size_t(operand)] = true;
    }
    std::string text;
    for (; !needed.empty(); needed.pop_back()) text += define(needed.back(), depth);
    return text;
  }

  /// What the node's own line mentions.
  std::vector<int> operands_of(int node) const {
    if (graph_.is<ops::Output>(node)) node = graph_.input(node, 0);
    if (ops::is_exit(graph_, node)) return {graph_.input(node, 1)};
    std::vector<int> operands;
    if (graph_.is<ops::Scan>(node)) {
      const ops::ScanParts loop(graph_, node);
      for (const auto& carried : loop.carries) operands.push_back(carried.first);
      for (const int row : rows_of(loop)) operands.push_back(graph_.input(row, 0));
    } else {
      for (int i = 0; i < graph_.nodes[node].arity; ++i) operands.push_back(graph_.input(node, i));
    }
    return operands;
  }

  std::string define(int node, int depth) {
    if (graph_.is<ops::Identity>(node)) {
      values_[node] = values_.at(graph_.input(node, 0));
    } else if (is_constant(node)) {
      values_[node] = "tenon::full<" + elements(node) + ">";
    } else if (is_leaf(node)) {
      values_[node] = leaf(node);
    } else {
      const int op = graph_.is<ops::Output>(node) ? graph_.input(node, 0) : node;
      const bool is_loop = graph_.is<ops::Scan>(node);
      const std::string number = spell("_", ++counts_[graph_.op_name(op)]);
      const std::string value = is_loop ? loop_text(node, number, depth) : expression(node);
      values_[node] = spell(graph_.op_name(op), number);
      return definition(values_[node], value, is_loop ? "" : remark(node), depth);
    }
    return "";
  }

  std::string leaf(int node) {
    if (const auto known = leaves_.find(node); known != leaves_.end()) return known->second;
    const Label& label = graph_.label(node);
    const bool is_input = label.role == Role::input;
    const std::string name = (is_input ? inputs_ : variables_).add(graph_.name(node));
    (is_input ? text_.inputs : text_.variables) += definition(
        name, spell("tenon::", name_of(label.role), "<", string_literal(graph_.name(node)), ", ",
                    type_arguments(node), is_input ? "" : initializer(node), ">"));
    if (!is_input && label.role != Role::state) text_.weights.emplace_back(name, graph_.name(node));
    return leaves_[node] = (is_input ? "inputs::" : "variables::") + name;
  }

  std::string initializer(int node) const {
    const Label& label = graph_.label(node);
    if (label.role != Role::state) return ", tenon::init::required()";
    if (label.initializer.fill == Fill::padded_normal) refuse(node, "its initialiser has no name");
    const Initializer start = label.initializer.for_shape(graph_.type(node).shape);
    const std::string first = real_literal(start.first);
    if (start.fill == Fill::constant) return ", tenon::init::constant(" + first + ")";
    if (!is_random(start.fill)) return "";
    return spell(", tenon::init::", start.fill == Fill::uniform ? "uniform(" : "normal(", first,
                 ", ", real_literal(start.second), ")");
  }

  std::string expression(int node) const {
    const TensorInfo& type = graph_.type(node);
    const std::string name = spell("tenon::", graph_.op_name(node));
    switch (graph_.nodes[node].op->id) {
      case op_id<ops::Literal>:
        return spell(name, "<std::array<", type_name(type.element), ", ",
                     type.shape.largest_volume(), ">{", elements(node), "}", axes(type.shape), ">");
      case op_id<ops::Arange>:
      case op_id<ops::Eye>: return spell(name, "<", type_arguments(node), ">");
      case op_id<ops::Iota>:
        if (type.shape.rank == 1) return spell("tenon::arange<", type_arguments(node), ">");
        return spell("tenon::reshape<", joined(lengths(type.shape)), ">(tenon::arange<",
                     type_name(type.element), ", ", length(type.shape.volume()), ">)");
      case op_id<ops::Length>:
        return spell("tenon::size_of<", length(graph_.attributes(node).integers("extent")[0]), ">");
      case op_id<ops::RandomUniform>:
      case op_id<ops::RandomNormal>:
        return spell(graph_.is<ops::RandomUniform>(node) ? "tenon::randu<" : "tenon::randn<",
                     string_literal(graph_.name(node)), ", ", type_arguments(node), ">");
      case op_id<ops::Final>:
        return spell("std::get<", graph_.attributes(graph_.input(node, 0)).integer("index"), ">(",
                     values_.at(graph_.input(node, 1)), ".carry)");
      case op_id<ops::Stacked>: return stacked(node);
      default: return call(node);
    }
  }

  std::string call(int node) const {
    const bool is_further = graph_.is<ops::Output>(node);
    const int op = is_further ? graph_.input(node, 0) : node;
    const std::string_view name = graph_.op_name(op);
    if (find_applicable(name, {}) != graph_.nodes[op].op) refuse(op, "it is none of Tenon's ops");
    // Equal typed expressions are one value, so a derivative could mean something else there.
    if (ops::is_derivative(*graph_.nodes[op].op)) {
      refuse(op, "take derivatives of the header's expressions instead");
    }
    AttributeTexts attributes = attributes_of(op);
    if (is_further) attributes["part"] = {spell(graph_.attributes(node).integer("index"))};
    if (name == ops::Cast::name) attributes["to"] = {type_name(graph_.type(op).element)};

    const std::vector<int> operands = operands_of(node);
    const bool has_tensor = !std::ranges::all_of(operands, [&](int x) { return is_constant(x); });
    Texts texts;
    for (const int x : operands) {
      const bool is_scalar = has_tensor && is_constant(x) && !operator_of(name).empty();
      texts.push_back(is_scalar ? "tenon::constant<" + elements(resolved(x)) + ">" : values_.at(x));
    }
    return call_text(name, attributes, texts);
  }

  AttributeTexts attributes_of(int node) const {
    const Attributes& attributes = graph_.attributes(node);
    AttributeTexts texts;
    for (int i = 0; i < attributes.size(); ++i) {
      const std::string_view key = attributes.key(i);
      if (is_note(key) || key == "type") continue;
      if (attributes.is_real(key) || (key == "eps" && attributes.integers(key).size() == 1)) {
        texts[key] = {real_literal(attributes.real(key, 0))};
      } else if (!attributes.text(key).empty()) {
        texts[key] = {"tenon::Name(" + string_literal(attributes.text(key)) + ")"};
      } else {
        texts[key] = lengths(attributes.integers(key));
      }
    }
    return texts;
  }

  // Loops

  /// The nodes before `end` that are an `Op` whose second operand is `owner`.
  template <class Op>
  std::vector<int> parts_of(int owner, int end) const {
    std::vector<int> parts;
    for (int node = owner; node < end; ++node) {
      if (graph_.is<Op>(node) && graph_.input(node, 1) == owner) parts.push_back(node);
    }
    return parts;
  }

  std::vector<int> rows_of(const ops::ScanParts& loop) const {
    return parts_of<ops::Row>(loop.trip, loop.scan);
  }

  std::vector<int> stacks_of(int scan) const {
    return parts_of<ops::Stacked>(scan, graph_.nodes.size());
  }

  bool reads_position(const ops::ScanParts& loop) const {
    for (int node = loop.trip; node <= loop.scan; ++node) {
      if (graph_.is<ops::Row>(node) || graph_.is<ops::Carry>(node)) continue;
      for (int i = graph_.is<ops::Scan>(node) ? 1 : 0; i < graph_.nodes[node].arity; ++i) {
        if (graph_.input(node, i) == loop.trip) return true;
      }
    }
    return false;
  }

  /// It runs along the first axis of all its inputs. `number` tells its names from other loops'.
  std::string loop_text(int node, const std::string& number, int depth) {
    if (depth == deepest_loop) refuse(node, "it lies within too many others");
    if (graph_.attributes(node).integer("draws") != 0) refuse(node, "its body makes random draws");
    if (ops::Scan::stops(graph_.attributes(node))) refuse(node, "it may stop early");
    const ops::ScanParts loop(graph_, node);
    const std::map<int, std::string> outside = values_;
    Texts firsts;
    Texts inputs;
    std::vector<int> results;
    for (const auto& [first, carry, next] : loop.carries) {
      values_[carry] = spell("std::get<", firsts.size(), ">(carry", number, ")");
      firsts.push_back(values_.at(first));
      results.push_back(next);
    }
    const auto add_input = [&](int row, const std::string& whole) {
      values_[row] = spell("std::get<", inputs.size(), ">(rows", number, ")");
      inputs.push_back(whole);
    };
    for (const int row : rows_of(loop)) {
      const int rank = graph_.type(row).shape.rank + 1;
      const int axis = wrap_axis(graph_.attributes(row).integer("axis"), rank);
      add_input(row, with_axis_moved(values_.at(graph_.input(row, 0)), rank, axis, 0));
    }
    if (inputs.empty() || reads_position(loop)) {
      add_input(loop.trip, "tenon::arange<std::int64_t, " + length(loop.trips) + ">");
    }
    for (const int stack : stacks_of(node)) results.push_back(graph_.input(stack, 0));

    const std::string body = block(results, depth + 1);
    Texts nexts;
    Texts outputs;
    for (const int result : results) {
      (nexts.size() < firsts.size() ? nexts : outputs).push_back(values_.at(result));
    }
    values_ = outside;
    const auto tuple = [](const Texts& items) { return "std::tuple{" + joined(items) + "}"; };
    return spell("tenon::scan", loop.reversed ? "<0, tenon::ScanDirection::backward>" : "", "(",
                 depth == 0 ? "[]" : "[&]", "([[maybe_unused]] auto carry", number,
                 ", [[maybe_unused]] auto rows", number, ") {\n", body, indent(depth + 1),
                 "return std::pair{", tuple(nexts), ", ", tuple(outputs), "};\n", indent(depth),
                 "}, ", tuple(firsts), ", ", tuple(inputs), ")");
  }

  std::string stacked(int node) const {
    const int scan = graph_.input(node, 1);
    const std::vector<int> stacks = stacks_of(scan);
    const int rank = graph_.type(node).shape.rank;
    return with_axis_moved(spell("std::get<", std::ranges::find(stacks, node) - stacks.begin(),
                                 ">(", values_.at(scan), ".outputs)"),
                           rank, 0, wrap_axis(graph_.attributes(node).integer("axis"), rank));
  }

  // Numbers and shapes

  std::string elements(int node) const {
    const TensorInfo& type = graph_.type(node);
    Texts texts;
    for (int i = 0; i < type.shape.largest_volume(); ++i) {
      texts.push_back(element_literal(graph_.attributes(node).element(i), type.element));
    }
    return joined(texts);
  }

  /// A formula's text is C++ already, but that it spells a size `name<bound>`, and that its leading
  /// minus applies to a whole quotient, which matters since those round down.
  std::string length(const Extent& extent) const {
    if (extent == to_end) return "tenon::to_end";
    if (extent.is_static()) return integer_literal(extent.fixed);
    const std::string formula = spell(extent);
    std::string text;
    for (std::string_view rest = formula; !rest.empty();) {
      const bool starts_sum = text.empty() || text.ends_with('(') || text.ends_with(", ");
      if (starts_sum && rest.starts_with('-')) text += "0 ";
      const std::size_t word = length_of_name(rest);
      const bool is_size = word > 0 && rest.substr(word).starts_with('<');
      const std::size_t taken = is_size ? rest.find('>') + 1 : std::max<std::size_t>(word, 1);
      text += is_size ? "sizes::" + sizes_.at(spell(rest.substr(0, word)))
                      : spell(rest.substr(0, taken));
      rest.remove_prefix(taken);
    }
    return text;
  }

  Texts lengths(const auto& extents) const {
    Texts texts;
    for (const Extent& extent : extents) texts.push_back(length(extent));
    return texts;
  }

  std::string axes(const Shape& shape) const {
    return shape.rank == 0 ? "" : ", " + joined(lengths(shape));
  }

  std::string type_arguments(int node) const {
    return type_name(graph_.type(node).element) + axes(graph_.type(node).shape);
  }

  [[noreturn]] void refuse(int node, std::string_view cause) const {
    fail<GraphError>(
        spell("a header cannot hold this ", in_quotes(graph_.op_name(node)), ": ", cause));
  }

  ValueGraph graph_;
  Definitions text_;
  std::map<int, std::string> values_;  // what stands for each node that is in scope
  std::map<int, std::string> leaves_;
  std::map<std::string, std::string> sizes_;
  std::map<std::string_view, int> counts_;  // of the steps of each op
  Identifiers inputs_;
  Identifiers variables_;
};

}  // namespace TENON_NAMESPACE::detail::codegen
