#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include <tenon/expr/leaves.hpp>
#include <tenon/import/mxnet/values.hpp>
#include <tenon/nn/dropout.hpp>

namespace TENON_NAMESPACE::detail::importing::mx {

/// One op of a symbol, as the rule that translates it sees it. A rule must read every operand and
/// every attribute, or the node is refused.
class Node : public Options {
 public:
  Node(const GraphNode& written, Values& values, Extents filled_shape)
      : Options(written.attrs()),
        written_(&written),
        values_(&values),
        filled_shape_(std::move(filled_shape)) {}

  std::string_view op() const { return written_->op(); }
  std::size_t arity() const { return written_->inputs().size(); }

  Symbol operator[](std::size_t i) { return values_->at(read(i)); }

  /// An operand whose shape follows from `x`, in the element type of x.
  Symbol weight(std::size_t i, Symbol x, const Extents& shape, Role role = Role::parameter) {
    return values_->at(read(i), shape, x.element_type(), role);
  }

  /// Those of an op that takes any number.
  Symbols operands() {
    require(integer("num_args", Index(arity())) == Index(arity()) && arity() > 0,
            "'num_args' must be the number of inputs, and at least 1");
    Symbols all;
    for (std::size_t i = 0; i < arity(); ++i) all.push_back((*this)[i]);
    return all;
  }

  bool has_shape(std::size_t i) const { return values_->known_shape(edge(i)).has_value(); }

  /// The shape of a `_zeros`, `_ones` or `_full`, with its unknown lengths inferred.
  const Extents& filled_shape() const { return filled_shape_; }

  /// The attribute `key` as an axis of `x`, counted from the first.
  int axis(std::string_view key, Symbol x, Index otherwise) {
    return checked_axis(integer(key, otherwise), x);
  }

  static int checked_axis(Index axis, Symbol x) {
    require(axis >= -x.rank() && axis < x.rank(), x.shape(), " has no axis ", axis);
    return wrap_axis(axis, x.rank());
  }

  Graph& graph() { return values_->graph(); }

  /// A scalar of the type that "dtype" names.
  Symbol zero() { return cast_to(graph().add(zeros<float>), element()); }

  /// Uniform on [0, 1), for dropping parts of `x`. It is numbered, since Gluon gives every call of
  /// a block the same name.
  Symbol draw(Symbol x, const Shape& shape) {
    const std::string name = spell(written_->name(), ".", written_->index(), ".", draws_++);
    return uniform_like(name, shape == x.shape() ? x : broadcasted(zero(), shape));
  }

  /// Gives the node a further output, after the one that its rule returns.
  void add_output(Symbol value) { further_.push_back(value); }

  /// Records what the rule gave as the node's outputs.
  void finish(Symbol first) {
    require(read_ == arity(), "too many inputs: it takes ", read_, ", not ", arity());
    require_all_read();
    further_.insert(further_.begin(), first);
    values_->set(*written_, std::move(further_));
  }

 private:
  NodeEntry edge(std::size_t i) const {
    require(i < arity(), "too few inputs: ", arity());
    return written_->inputs()[i];
  }

  NodeEntry read(std::size_t i) {
    read_ = std::max(read_, i + 1);
    return edge(i);
  }

  const GraphNode* written_;
  Values* values_;
  Extents filled_shape_;
  Symbols further_;
  std::size_t read_ = 0;
  int draws_ = 0;
};

using Rule = BasicRule<Node>;

/// A number in the graph and the element type of `x`. MXNet truncates it for an integer type.
inline Symbol scalar_like(Symbol x, double value) {
  if (is_floating(x.element_type())) return constant_of(x.builder(), value, x.element_type());
  require(value > -0x1p63 && value < 0x1p63, "the scalar does not fit an integer");
  return constant_of(x.builder(), Index(value), x.element_type());
}

/// As a matrix with a row for each item of the first axis.
inline Symbol flattened(Symbol x) {
  require(x.rank() > 0, "a scalar cannot be flattened");
  if (x.rank() == 1) return with_unit_axis(x, 1);
  return x.rank() == 2 ? x : apply("flatten", {x});
}

/// MXNet has no tensors of rank 0.
inline Symbol at_least_vector(Symbol x) { return x.rank() == 0 ? reshape_to(x, {1}) : x; }

inline Symbol squeezed(Symbol x, const Extents& axes) {
  return at_least_vector(apply("squeeze", {x}, {{"axes", axes}}));
}

/// MXNet's indices may be floating, and it clips them to the axis that they address.
inline Symbol clipped_index(Symbol index, const Extent& length) {
  const Symbol last = length_of(index.builder(), length - 1);
  return maximum(minimum(as_int64(index), last), 0);
}

}  // namespace TENON_NAMESPACE::detail::importing::mx
