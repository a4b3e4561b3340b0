#pragma once

#include <tenon/passes/scalar/code.hpp>
#include <tenon/passes/scalar/regions.hpp>

namespace TENON_NAMESPACE::detail {

/// Works through a region element by element, so that each of its values is a list of lines.
///
/// What derives from the position of an unrolled loop, as the seed of a Jacobian's row does, is a
/// *tangent*. Its zeros stand for terms that are absent, so a product with one is zero even if the
/// other factor is a NaN. A zero that the user wrote is multiplied like any number.
template <class Graph = ValueGraph>
class ScalarElements {
 public:
  ScalarCode code;
  Vector<int> operands;  // the nodes that it loads from

  constexpr ScalarElements(const Graph& graph, const ScalarRegions<Graph>& regions, int id)
      : code(regions.regions[id].element), graph_(graph), regions_(regions) {
    for (const int at : regions.regions[id].members) {
      if (is<ops::Scan>(at)) {
        unroll(ops::ScanParts(graph, at));
      } else {
        evaluate(prepare(at), 0);
      }
    }
  }

  /// The lines of a node's elements, in row-major order.
  constexpr const Vector<int>& lines_of(int node) const {
    return values_[known_.find(Hash(node))].lines;
  }

 private:
  struct Value {
    Vector<int> lines;
    bool is_tangent = false;
  };

  /// A node, with all that is the same at every trip worked out.
  struct Step {
    int node;
    int result;       // in values_
    int operands[3];  // likewise
    // For each operand, which of its elements each of the result's takes. For the part that an
    // Overwrite or a Stacked writes, and for a sum, where each of its own goes.
    Vector<Vector<int>> maps;
    int stride;  // by which a trip moves the map of a Row or a Stacked; the depth of a product
  };

  /// Where the elements of a box lie in some tensor.
  struct Walk {
    Dims dims;
    Index first = 0;
    Index strides[max_rank]{};

    static constexpr Walk dense(const Dims& dims) {
      Walk walk{dims};
      Index stride = 1;
      for (int axis = dims.rank - 1; axis >= 0; stride *= dims[axis--]) {
        walk.strides[axis] = dims[axis] == 1 ? 0 : stride;
      }
      return walk;
    }

    constexpr Vector<int> offsets() const {
      Vector<int> all{int(first)};
      for (int axis = 0; axis < dims.rank; ++axis) {
        if (dims[axis] == 1) continue;
        const Vector<int> outers = all;
        all.clear();
        for (const int outer : outers) {
          for (Index i = 0; i < dims[axis]; ++i) all.push(int(outer + i * strides[axis]));
        }
      }
      return all;
    }
  };

  template <class Op>
  constexpr bool is(int node) const {
    return graph_.nodes[node].op->id == op_id<Op>;
  }

  constexpr Dims dims_of(int node) const { return graph_.type(node).shape.largest(); }

  constexpr int new_value(int node) {
    const auto volume = int(graph_.type(node).shape.largest_volume());
    return known_.insert(Hash(node), values_.push({Vector<int>(volume, code.constant(0))}));
  }

  /// A node that is not of the region is loaded, unless its elements are known.
  constexpr int value_of(int node) {
    if (const int known = known_.find(Hash(node)); known != none) return known;
    if (regions_.is_known(node) && graph_.nodes[node].op->kind == OpKind::view) {
      const Step step = prepare(node);
      evaluate(step, 0);
      return step.result;
    }
    const int id = new_value(node);
    const int operand = regions_.is_known(node) ? none : operands.push(node);
    const bool is_real = is_floating(graph_.type(node).element);
    for (int i = 0; !is<ops::Uninitialized>(node) && i < values_[id].lines.size(); ++i) {
      int& line = values_[id].lines[i];
      if (operand != none) {
        line = code.load(operand, i);
      } else if (is<ops::Iota>(node)) {
        line = code.constant(i);
      } else {
        const ElementBits bits = graph_.attributes(node).element(i);
        line = code.constant(is_real ? from_bits<double>(bits) : double(from_bits<Index>(bits)));
      }
    }
    return id;
  }

  /// `narrow` as it is broadcast to `wide`.
  constexpr Vector<int> broadcast_map(int narrow, int wide) const {
    const Walk own = Walk::dense(dims_of(narrow));
    Walk walk{dims_of(wide)};
    for (int axis = 0; axis < own.dims.rank; ++axis) {
      walk.strides[walk.dims.rank - own.dims.rank + axis] = own.strides[axis];
    }
    return walk.offsets();
  }

  constexpr Vector<int> grid_map(int at, int whole, int part) const {
    const ops::Grid grid = ops::Grid::in(graph_.attributes(at));
    Walk walk = Walk::dense(dims_of(whole));
    walk.dims = dims_of(part);
    for (int axis = 0; axis < walk.dims.rank; ++axis) {
      walk.first += grid.start[axis].fixed * walk.strides[axis];
      walk.strides[axis] *= grid.step[axis].fixed;
    }
    return walk.offsets();
  }

  constexpr Step prepare(int at) {
    const Node& node = graph_.nodes[at];
    const int arity = node.op->kind == OpKind::loop ? 1 : node.arity;
    Step step{at, none, {}, Vector<Vector<int>>(arity, {}), 0};
    for (int i = 0; i < arity; ++i) step.operands[i] = value_of(graph_.input(at, i));
    step.result = new_value(at);
    for (int i = 0; i < arity; ++i) {
      values_[step.result].is_tangent |= values_[step.operands[i]].is_tangent;
    }
    const int x = graph_.input(at, 0);
    if (node.op->kind == OpKind::loop) {
      Walk walk = Walk::dense(dims_of(is<ops::Row>(at) ? x : at));
      const int axis = wrap_axis(graph_.attributes(at).integer("axis"), walk.dims.rank);
      walk.dims.lengths[axis] = 1;
      step.stride = int(walk.strides[axis]);
      step.maps[0] = walk.offsets();
    } else if (is<ops::Window>(at)) {
      step.maps[0] = grid_map(at, x, at);
    } else if (is<ops::Overwrite>(at)) {
      step.maps[1] = grid_map(at, at, graph_.input(at, 1));
    } else if (is<ops::Transpose>(at)) {
      const Walk own = Walk::dense(dims_of(x));
      const auto order = ops::Transpose::order(graph_.attributes(at), own.dims.rank);
      Walk walk{dims_of(at)};
      for (int i = 0; i < order.rank; ++i) walk.strides[i] = own.strides[order.from[i]];
      step.maps[0] = walk.offsets();
    } else if (is<ops::ReduceSum>(at)) {
      step.maps[0] = broadcast_map(at, x);
    } else if (is<ops::Gemm>(at)) {
      step.stride = int(dims_of(x)[1]);
    } else if (!is<ops::Reshape>(at) && !is<ops::Cast>(at)) {
      for (int i = 0; i < arity; ++i) step.maps[i] = broadcast_map(graph_.input(at, i), at);
    }
    return step;
  }

  constexpr void evaluate(const Step& step, int trip) {
    const Node& node = graph_.nodes[step.node];
    const Hash op = node.op->id;
    const Value& a = values_[step.operands[0]];
    const Value& b = values_[step.operands[1]];
    const Vector<int>& map = step.maps[0];
    Vector<int>& result = values_[step.result].lines;
    if (op == op_id<ops::Reshape> || op == op_id<ops::Cast>) {
      result = a.lines;
    } else if (op == op_id<ops::Overwrite>) {
      result = a.lines;
      for (int i = 0; i < b.lines.size(); ++i) result[step.maps[1][i]] = b.lines[i];
    } else if (op == op_id<ops::Stacked>) {
      for (int i = 0; i < map.size(); ++i) result[map[i] + trip * step.stride] = a.lines[i];
    } else if (op == op_id<ops::ReduceSum>) {
      for (int& total : result) total = code.constant(0);
      for (int i = 0; i < map.size(); ++i) result[map[i]] = plus(result[map[i]], a.lines[i]);
    } else if (op == op_id<ops::Gemm>) {
      multiply(a, b, step.stride, int(dims_of(step.node)[1]), result);
    } else if (node.op->kind != OpKind::elementwise) {
      for (int i = 0; i < map.size(); ++i) result[i] = a.lines[map[i] + trip * step.stride];
    } else {
      for (int i = 0; i < result.size(); ++i) {
        const int x = a.lines[map[i]];
        const int y = node.arity > 1 ? b.lines[step.maps[1][i]] : 0;
        const int z = node.arity > 2 ? values_[step.operands[2]].lines[step.maps[2][i]] : 0;
        result[i] = op == op_id<ops::Mul> ? times(a, x, b, y)
                    : op == op_id<ops::Div> && is_absent(a, x)
                        ? x
                        : code.compute(op, node.arity, x, y, z);
      }
    }
  }

  constexpr bool is_absent(const Value& value, int line) const {
    return value.is_tangent && code.is(line, 0);
  }

  constexpr int plus(int x, int y) { return code.compute(op_id<ops::Add>, 2, x, y); }

  constexpr int times(const Value& a, int x, const Value& b, int y) {
    return is_absent(a, x) ? x : is_absent(b, y) ? y : code.compute(op_id<ops::Mul>, 2, x, y);
  }

  constexpr void multiply(const Value& a, const Value& b, int depth, int columns,
                          Vector<int>& result) {
    for (int i = 0; i < result.size(); ++i) {
      result[i] = code.constant(0);
      for (int k = 0; k < depth; ++k) {
        const int x = a.lines[i / columns * depth + k];
        result[i] = plus(result[i], times(a, x, b, b.lines[k * columns + i % columns]));
      }
    }
  }

  constexpr void unroll(const ops::ScanParts& loop) {
    const int position = new_value(loop.trip);
    values_[position].is_tangent = true;
    Vector<Step> steps;
    for (const int at : regions_.bodies[loop.trip]) {
      if (at != loop.trip) steps.push(prepare(at));
    }
    for (int trip = 0; trip < loop.trips.fixed; ++trip) {
      values_[position].lines[0] = code.constant(trip);
      for (const Step& step : steps) evaluate(step, trip);
    }
  }

  const Graph& graph_;
  const ScalarRegions<Graph>& regions_;
  Vector<Value> values_;
  HashMap known_;  // by node
};

}  // namespace TENON_NAMESPACE::detail
