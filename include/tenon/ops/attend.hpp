#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/ops/window.hpp>

// The CPU's routines for attention, which never store all the scores.
namespace TENON_NAMESPACE::detail::ops {

/// `softmax(query key^T + bias) value` of (query, key, value, bias, the number of keys), for floats
/// of one rank. It is given its "shape". Along a batch axis, an operand's length divides the
/// result's. Rows of the key and the value past that number are not read. A fourth setting may have
/// a bit for each operand, and the next for the result, whose axes -3 and -2 are swapped.
struct Attend : Routine<5> {
  static constexpr std::string_view name = "attend";
  static constexpr TensorInfo infer(auto& s) { return {s[0].element, s.shape()}; }

  /// The result for a query whose scores are all -inf, or have a NaN or an inf.
  enum class Undefined : std::uint8_t { is_nan, is_zero_if_masked, is_zero };

  /// The corner at which a causal mask's diagonal ends.
  enum class Causality : std::uint8_t { absent, upper_left, lower_right };
};

/// From the operands of Attend and then its result's gradient. For each matrix of that, it has one
/// row: the gradients of the query, the key and the value, end to end.
struct AttendBack : Routine<6> {
  static constexpr std::string_view name = "attend_back";
  static constexpr TensorInfo infer(auto& s) { return {s[0].element, s.shape()}; }
};

/// One use of those routines.
template <class Tensor = Symbol>
struct Attendance {
  Shape shape;  // of the result
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor bias;
  Attend::Undefined undefined;
  Attend::Causality causality = Attend::Causality::absent;
  bool bias_hides = false;  // it is 0 or -inf, and the second replaces even a NaN

  constexpr Tensor forward() const { return applied<Attend>(shape); }

  constexpr Tensor backward(Tensor g, const Shape& rows) const {
    return applied<AttendBack>(rows, g);
  }

 private:
  constexpr Extent keys() const { return key.shape()[key.rank() - 2]; }

  /// The tensor whose first rows `x` is, as a cache's are, or else `x`.
  static constexpr Tensor whole_of(Tensor x) {
    const ValueGraph& graph = x.builder().graph;
    if (!graph.template is<Window>(x.node())) return x;
    const Tensor whole{x.builder(), graph.input(x.node(), 0)};
    const Grid grid = Grid::in(graph.attributes(x.node()));
    const AxisSet rows = 1 << (x.rank() - 2);
    const bool is_first = grid.start == Grid::whole(x.shape()).start &&
                          grid.step == Grid::whole(x.shape()).step &&
                          whole.shape().without(rows) == x.shape().without(rows);
    return is_first ? whole : x;
  }

  template <class Op>
  constexpr Tensor applied(const Shape& result, auto... more) const {
    const auto at_full_rank = [&](Tensor x) {
      Shape own = x.shape();
      while (own.rank < shape.rank) own = with_axis(own, 0, 1);
      return reshaped(x, own);
    };
    const Tensor operands[] = {
        at_full_rank(query), at_full_rank(whole_of(key)),        at_full_rank(whole_of(value)),
        at_full_rank(bias),  length_of(query.builder(), keys()), more...};
    return add_op_over<Op>(
        {{"shape", result}, {"settings", {int(undefined), int(causality), bias_hides}}},
        ListView<Symbol>(operands));
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
