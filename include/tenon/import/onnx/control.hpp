#pragma once
// Ops with subgraphs. A plan takes the same steps whatever its data, so a condition that is not
// known at import chooses among values that have all been computed.

#include <cstddef>
#include <tenon/import/onnx/node.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline Symbol truth_of(Symbol condition) {
  require(condition.element_type() == ElementType::boolean, "a condition must be a bool");
  return reshape_to(condition, {});
}

inline Symbol if_op(Node& node) {
  const Symbol condition = truth_of(node[0]);
  const GraphProto& first = node.body("then_branch");
  const GraphProto& second = node.body("else_branch");
  if (const auto known = node.constant(condition))
    return node.outputs(node.inlined(known->whole != 0 ? first : second, {}));
  try {
    Symbols results = node.inlined(first, {});
    const Symbols others = node.inlined(second, {});
    require(results.size() == others.size(), "its branches must have as many outputs");
    for (std::size_t i = 0; i < results.size(); ++i) {
      require(results[i].shape() == others[i].shape(), "its branches give ", results[i].shape(),
              " and ", others[i].shape());
      results[i] = where(condition, results[i], others[i]);
    }
    return node.outputs(results);
  } catch (const OnnxNeedsConstant&) {
    throw;
  } catch (const GraphError& error) {
    // One branch alone may do, if the condition can be settled.
    try {
      return node.outputs(node.inlined(node.fixed_real(0) != 0 ? first : second, {}));
    } catch (const OnnxNeedsConstant& need) {
      throw OnnxNeedsConstant(spell(error.what(), "; so ", need.what()), need.input());
    } catch (const GraphError& cause) {
      refuse(error.what(), "; so ", cause.what());
    }
  }
}

/// Writes a loop whose body gives the next values of its carries, and then its outputs at that
/// step.
class LoopBody {
 public:
  LoopBody(Builder& builder, const Extent& trips, const Symbols& firsts)
      : loop(builder, trips, false) {
    for (const Symbol first : firsts) carries.push_back(loop.carry(first));
  }

  /// The last carries, and then the outputs of all steps along axis 0.
  Symbols close(const Symbols& results) {
    require(results.size() >= carries.size(), "its body must give each carried value");
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (i < carries.size()) {
        loop.pass_on(like_carry(results[i], i));
      } else {
        loop.keep(results[i]);
      }
    }
    const Symbol scan = loop.close();
    Symbols all;
    for (std::size_t i = 0; i < results.size(); ++i) {
      all.push_back(i < carries.size() ? emit<ops::Final>(carries[i], scan)
                                       : ops::stacked(results[i], scan, 0));
    }
    return all;
  }

  /// Has a call check the lengths that are written differently.
  Symbol like_carry(Symbol next, std::size_t i) const {
    const Shape shape = carries[i].shape();
    require(next.rank() == shape.rank && next.shape().unit_axes() == shape.unit_axes(),
            "a carried value must keep its shape, ", shape, "; got ", next.shape());
    return broadcasted(next, shape);
  }

  ops::LoopWriter loop;
  Symbols carries;
};

inline Symbol scan_op(Node& node) {
  require(node.opset() >= 9, "it needs opset 9 or later");
  const Symbols operands = node.operands();
  const auto count = std::size_t(node.count("num_scan_inputs"));
  require(count <= operands.size(), "'num_scan_inputs' is more than the inputs");
  const std::size_t states = operands.size() - count;
  const auto settings = [&](std::string_view key, std::size_t size) {
    Integers values = node.has(key) ? node.integers(key) : Integers(size);
    require(values.size() == size, "'", key, "' must have ", size, " numbers");
    return values;
  };

  const Integers axes = settings("scan_input_axes", count);
  const Integers directions = settings("scan_input_directions", count);
  LoopBody body(node.builder(), length_along(operands[states], axes[0]),
                {operands.begin(), operands.begin() + std::ptrdiff_t(states)});
  Symbols inputs = body.carries;
  for (std::size_t i = 0; i < count; ++i) {
    const Symbol x = operands[states + i];
    inputs.push_back(body.loop.row(directions[i] != 0 ? flipped(x, axes[i]) : x,
                                   checked_axis(axes[i], x.rank())));
  }
  Symbols results = body.close(node.inlined(node.body("body"), inputs));

  const Integers output_axes = settings("scan_output_axes", results.size() - states);
  const Integers output_directions = settings("scan_output_directions", results.size() - states);
  for (std::size_t i = 0; i < output_axes.size(); ++i) {
    Symbol& y = results[states + i];
    if (output_directions[i] != 0) y = flipped(y, 0);
    for (int axis = 0; axis < checked_axis(output_axes[i], y.rank()); ++axis)
      y = swap_axes(y, axis, axis + 1);
  }
  return node.outputs(results);
}

/// It always runs its full count. Once its condition has failed, the carried values stay as they
/// are.
inline Symbol loop_op(Node& node) {
  require(node.has_input(0), "it needs a trip count");
  const Extent given = node.length(0);
  const Extent trips = given.largest() < 0 ? 0 : given;
  require(trips.largest() <= limits::trips, "its trip count must be at most ", limits::trips);
  const Symbol yes = constant_of(node.builder(), true, ElementType::boolean);
  const auto is_sure = [&](Symbol condition) {
    const auto known = node.constant(condition);
    return known && known->whole != 0;
  };

  LoopBody body(node.builder(), trips, node.operands(2));
  Symbols inputs{body.loop.row(counting(node.builder(), trips), 0), yes};
  inputs.insert(inputs.end(), body.carries.begin(), body.carries.end());
  Symbols results = node.inlined(node.body("body"), inputs);
  require(results.size() > body.carries.size(),
          "its body must give a condition and each carried value");
  const Symbol goes_on = truth_of(results[0]);
  results.erase(results.begin());
  const Symbol starts = node.has_input(1) ? truth_of(node[1]) : yes;
  if (is_sure(starts) && is_sure(goes_on)) return node.outputs(body.close(results));

  // The standard would ignore the body's condition, and ONNX Runtime obeys it.
  require(node.has_input(1), "its body has a condition, so it needs one as an input");
  if (results.size() > body.carries.size()) {
    if (is_sure(goes_on)) node.known(1);
    refuse("the length of its scan outputs depends on its condition, which is not supported");
  }
  const Symbol is_running = body.carries.emplace_back(body.loop.carry(starts));
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i] = where(is_running, body.like_carry(results[i], i), body.carries[i]);
  results.push_back(is_running && goes_on);
  results = body.close(results);
  results.pop_back();
  return node.outputs(results);
}

inline constexpr Rule control_rules[] = {
    {"If", if_op, "else_branch then_branch"},
    {"Loop", loop_op, "body"},
    {"Scan", scan_op,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
