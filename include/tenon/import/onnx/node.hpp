#pragma once

#include <tenon/import/common/rules.hpp>
#include <tenon/import/common/symbols.hpp>
#include <tenon/import/onnx/folding.hpp>
#include <tenon/import/onnx/import.hpp>
#include <tenon/import/onnx/model.hpp>
#include <tenon/import/onnx/weights.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// By name. Those that referred to an attribute of a function have been replaced by that.
using AttributeMap = std::map<std::string_view, const AttributeProto*>;

/// The attributes of a node. Reading one crosses it off. Integers have 32 bits unless they are read
/// as wide, which keeps the product of two within an Index.
class Options : public ReadKeys {
 public:
  explicit Options(AttributeMap all) : all_(std::move(all)) {}

  bool has(std::string_view key) const { return all_.contains(key); }

  /// Throws if it is absent or of another kind.
  const AttributeProto& attribute(std::string_view key, AttributeProto::Kind kind) {
    require(has(key), "it needs '", key, "'");
    const AttributeProto& found = *all_.at(key);
    const bool is_empty = (kind == AttributeProto::tensor && !found.tensor_value) ||
                          (kind == AttributeProto::graph && !found.graph_value);
    require(found.kind == kind && !is_empty, "'", key, "' has the wrong kind of value");
    cross_off(key);
    return found;
  }

  Index integer(std::string_view key) {
    return narrow(attribute(key, AttributeProto::integer).integer_values)[0];
  }
  Index integer(std::string_view key, Index otherwise) {
    return has(key) ? integer(key) : otherwise;
  }
  bool flag(std::string_view key, bool otherwise = false) {
    return has(key) ? integer(key) != 0 : otherwise;
  }

  Index count(std::string_view key) {
    require(integer(key) > 0, "'", key, "' must be positive");
    return integer(key);
  }

  /// Empty if it is absent.
  Integers integers(std::string_view key) { return narrow(wide_integers(key)); }
  Integers wide_integers(std::string_view key) {
    return has(key) ? attribute(key, AttributeProto::integers).integer_values : Integers{};
  }

  double real(std::string_view key, double otherwise) {
    return has(key) ? attribute(key, AttributeProto::real).real_values[0] : otherwise;
  }

  std::vector<double> reals(std::string_view key) {
    return has(key) ? attribute(key, AttributeProto::reals).real_values : std::vector<double>{};
  }

  std::string_view text(std::string_view key) {
    return attribute(key, AttributeProto::text).text_values[0];
  }

  /// One of `supported`, by default the first.
  std::string_view choice(std::string_view key, std::initializer_list<std::string_view> supported) {
    const std::string_view value = has(key) ? text(key) : *supported.begin();
    require(std::ranges::count(supported, value) > 0, "'", key, "' = ", in_quotes(value),
            " is not supported");
    return value;
  }

  ElementType element(std::string_view key, ElementType otherwise) {
    return has(key) ? element_of(integer(key)) : otherwise;
  }

  const GraphProto& body(std::string_view key) {
    return *attribute(key, AttributeProto::graph).graph_value;
  }

  void require_all_read() const {
    for (const auto& [key, value] : all_) {
      require(was_read(key), "the attribute ", in_quotes(key), " is not supported here");
    }
  }

 protected:
  static Integers narrow(Integers values) {
    for (const Index value : values)
      require(std::in_range<std::int32_t>(value), value, " is out of range");
    return values;
  }

 private:
  AttributeMap all_;
};

/// A dequantised matrix that is `centred`, plus one of `offsets` all along each block of a row.
struct OffsetMatrix {
  Symbol centred;
  Symbol offsets;
  Index block;
};

using OffsetMatrices = std::map<int, OffsetMatrix>;  // by the builder's node

/// What all the nodes of one import share.
struct Context {
  Builder& builder;
  Weights& weights;
  Folder& folder;
  OffsetMatrices& offset_matrices;
};

/// One node of a model, as the rule that translates it sees it. A rule must read every operand and
/// every attribute, or the node is refused.
class Node : public Options {
 public:
  /// Translates a graph among the node's attributes, given its inputs, and returns its outputs.
  using Inliner = std::function<Symbols(const GraphProto&, const Symbols&)>;

  Node(const NodeProto& written, AttributeMap attributes,
       std::vector<std::optional<Symbol>> operands, Index opset, const Context& context,
       Inliner inliner)
      : Options(std::move(attributes)),
        written_(&written),
        operands_(std::move(operands)),
        is_read_(operands_.size()),
        opset_(opset),
        context_(&context),
        inliner_(std::move(inliner)) {}

  std::string_view op() const { return written_->op; }
  Index opset() const { return opset_; }
  Builder& builder() const { return context_->builder; }
  Weights& weights() const { return context_->weights; }
  OffsetMatrices& offset_matrices() const { return context_->offset_matrices; }

  /// For the ops that meant something else before opset 7, with no attribute to tell by.
  void require_modern() const { require(opset_ >= 7, "it needs opset 7 or later"); }

  Symbols inlined(const GraphProto& graph, const Symbols& inputs) const {
    return inliner_(graph, inputs);
  }

  // Operands

  std::size_t arity() const { return operands_.size(); }
  bool has_input(std::size_t i) const { return i < arity() && operands_[i].has_value(); }

  Symbol operator[](std::size_t i) {
    require(has_input(i), "it needs input ", i);
    is_read_[i] = true;
    return *operands_[i];
  }

  /// Those from `first` on.
  Symbols operands(std::size_t first = 0) {
    Symbols all;
    for (std::size_t i = first; i < arity(); ++i) all.push_back((*this)[i]);
    return all;
  }

  /// For one that has no bearing on the result.
  void ignore_input(std::size_t i) {
    if (i < arity()) is_read_[i] = true;
  }

  int axis(std::string_view key, Symbol x, Index otherwise) {
    return checked_axis(integer(key, otherwise), x.rank());
  }

  // Operands whose values must be known now

  /// Throws, and says what stands in the way, unless its elements follow from constants and sizes.
  const Numbers& known(std::size_t i) {
    const Folder::Folded& folded = context_->folder.fold((*this)[i]);
    if (folded.obstacle == none) return folded.elements;
    const ValueGraph& graph = builder().graph;
    const std::string need =
        spell("the value of ", in_quotes(written_->inputs[i]), " must be known at import, but ");
    if (graph.is<ops::Leaf<Role::input>>(folded.obstacle)) {
      const std::string input(graph.name(folded.obstacle));
      throw OnnxNeedsConstant(
          spell(need, "comes from the input ", in_quotes(input), "; give that among the constants"),
          input);
    }
    refuse(need, "depends on the data or on the value of a size, through ",
           graph.op_name(folded.obstacle));
  }

  /// The one element of `value`, if no call and no training can change it.
  std::optional<Number> constant(Symbol value) const {
    if (value.shape().volume() != 1) return {};
    const Folder::Folded& folded = context_->folder.fold(value);
    if (folded.obstacle != none || folded.reads_weights || !folded.elements[0].is_static())
      return {};
    return folded.elements[0];
  }

  /// Integers that may be formulas of sizes. Those that stand for "no limit" are cut down to a
  /// number that is still beyond any length.
  Extents lengths(std::size_t i) {
    require(is_integer((*this)[i].element_type()), "input ", i, " must be of an integer type");
    Extents values;
    for (const Number& number : known(i))
      values.push_back(number.is_static() ? limited(number.whole.fixed) : number.whole);
    return values;
  }

  Extent length(std::size_t i) { return only(lengths(i), i); }

  Integers fixed(std::size_t i) {
    Integers values;
    for (const Extent& value : lengths(i)) values.push_back(fixed_length(value));
    return narrow(values);
  }

  Index fixed_number(std::size_t i) { return only(fixed(i), i); }

  std::vector<double> fixed_reals(std::size_t i) {
    std::vector<double> values;
    for (const Number& number : known(i)) {
      require(number.is_static(), "input ", i, " cannot depend on a size");
      values.push_back(number.value());
    }
    return values;
  }

  double fixed_real(std::size_t i) { return only(fixed_reals(i), i); }

  /// A list that is the attribute `key` before opset `since`, and input `i` from then on. It is
  /// empty if it is absent.
  Extents moved_lengths(std::string_view key, Index since, std::size_t i) {
    if (opset_ >= since) return has_input(i) ? lengths(i) : Extents{};
    Extents values;
    for (const Index value : wide_integers(key)) values.push_back(limited(value));
    return values;
  }

  Integers moved_integers(std::string_view key, Index since, std::size_t i) {
    return opset_ < since ? integers(key) : has_input(i) ? fixed(i) : Integers{};
  }

  // Results

  std::size_t output_count() const { return written_->outputs.size(); }
  bool wants(std::size_t i) const { return i < output_count() && !written_->outputs[i].empty(); }
  std::string_view output_name() const { return wants(0) ? written_->outputs[0] : ""; }

  /// Gives the node a further output, after the one that its rule returns.
  void add_output(Symbol value) { further_.push_back(value); }

  /// For a rule to return: makes these all the node's outputs.
  Symbol outputs(const Symbols& all) {
    require(!all.empty(), "it needs an output");
    further_.assign(all.begin() + 1, all.end());
    return all[0];
  }

  /// All the outputs, given what the rule returned.
  Symbols finish(Symbol first) {
    for (std::size_t i = 0; i < arity(); ++i)
      require(is_read_[i] || !has_input(i), "input ", i, " is not supported");
    require_all_read();
    further_.insert(further_.begin(), first);
    return std::move(further_);
  }

 private:
  static Extent limited(Index value) {
    return std::clamp(value, -(Index{1} << 50), Index{1} << 50);
  }

  template <class T>
  static T only(const std::vector<T>& values, std::size_t i) {
    require(values.size() == 1, "input ", i, " must have one element");
    return values[0];
  }

  const NodeProto* written_;
  std::vector<std::optional<Symbol>> operands_;
  std::vector<bool> is_read_;
  Index opset_;
  const Context* context_;
  Inliner inliner_;
  Symbols further_;
};

using Rule = BasicRule<Node>;

}  // namespace TENON_NAMESPACE::detail::importing::onnx
