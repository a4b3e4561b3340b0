// Seeded random graphs, fused, against the unfused reference. TENON_SEEDS=first:count runs others.

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using detail::is_floating;
using support::shape_of;

namespace {

using Shape = std::vector<Extent>;

/// Draws are made one to a statement, so that a seed gives one graph on every compiler.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) {
    real_ = one_in(2) ? float32 : float64;
    lengths_ = {1, 2, 3, one_of({0, 3, 4, 4, 5, 5, 7}), one_of({2, 4, 8, 9, 16, 17, 33, 260})};
    if (one_in(2)) lengths_.insert(lengths_.end(), 2, Extent(0, 1, one_of({2, 5, 6, 19})));
    if (seed % 2 == 1) add_named_lengths();
    // With one length nearly any two values fit together, so most are used several times.
    if (one_in(3)) lengths_ = {one_in(2) ? lengths_.back() : 3};
    pool_.push_back(leaf(real_, random_shape()));
    for (int steps = 2 + below(24); steps > 0; --steps) {
      try {
        const Symbol value = step(pick());
        if (value.shape().largest_volume() <= most_elements) pool_.push_back(value);
      } catch (const GraphError&) {  // NOLINT(bugprone-empty-catch): the draw broke a type rule
      }
    }
    graph.add_output(with_assigns(pool_.back()));
    for (int more = below(4); more > 0; --more) graph.add_output(pick());
    if (one_in(2)) add_gradients();
  }

  Graph graph;

 private:
  /// Of a value that later steps may read, or that a gradient is taken with respect to.
  static constexpr int most_elements = 1200;

  int below(auto count) { return int(random_() % std::uint64_t(count)); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T one_of(const std::vector<T>& items) {
    return items[std::size_t(below(items.size()))];
  }
  template <class T>
  T one_of(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  Symbol pick() { return one_in(2) ? pool_.back() : one_of(pool_); }

  void add_named_lengths() {
    const Extent a = named_size("a", one_of({2, 3, 6}));
    const Extent b = named_size("b", one_of({3, 5, 9, 19}));
    const Shape formulas{a + b, a * b, (b + 1) / 2, b / 2 * 2, min(a, b), 20 - b, b / a, a + 1};
    lengths_.insert(lengths_.end(), {a, a, b, one_of(formulas), b});
  }

  Shape random_shape() {
    for (;;) {
      Shape shape(std::size_t(one_of({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6})));
      for (Extent& extent : shape) extent = one_of(lengths_);
      if (detail::Shape::of(shape).largest_volume() <= 800) return shape;
    }
  }

  Symbol leaf(ElementType element, const Shape& shape) {
    const std::string name = "x" + std::to_string(graph.size());
    if (!detail::Shape::of(shape).is_static() || !one_in(3)) {
      return support::add_input(graph, name, element, shape);
    }
    states_.push_back(detail::visit_element(
        element, [&]<class T>(T /*zero*/) { return graph.state<T>(name, shape); }));
    return states_.back();
  }

  Symbol as(ElementType element, Symbol x) {
    if (x.element_type() == element) return x;
    const bool has_no_gradient = detail::is_integer(x.element_type()) && is_floating(element);
    return graph.apply("cast", {has_no_gradient ? stop_gradient(x) : x}, {{"to", element}});
  }
  Symbol real(Symbol x) { return is_floating(x.element_type()) ? x : as(real_, x); }

  /// A value that broadcasts against `x`: an earlier one if possible.
  Symbol partner(Symbol x) {
    for (int tries = below(6); tries > 0; --tries) {
      const Symbol other = one_of(pool_);
      detail::Shape shape = x.shape();
      if (broadcast_into(shape, other.shape())) return as(x.element_type(), other);
    }
    Shape shape = shape_of(x);
    if (one_in(3)) shape.erase(shape.begin(), shape.begin() + below(shape.size() + 1));
    // Only a call can tell whether this one agrees with the length that it replaces.
    if (!shape.empty() && shape.back().id != 0 && one_in(4)) shape.back() = shape.back() / 2 * 2;
    for (Extent& extent : shape) {
      if (one_in(4)) extent = extent == 1 ? one_of(lengths_) : 1;
    }
    return leaf(x.element_type(), shape);
  }

  Symbol step(Symbol x) {
    if (x.rank() > 0 && one_in(8)) return rarer_op(x);
    const int kind = below(20);
    if (kind < 8) return elementwise(x);
    if (x.rank() == 0) return leaf(real_, random_shape()) + as(real_, x);
    if (kind < 11) return reduction(x);
    if (kind < 17) return rearrangement(x);
    return kind < 19 ? product(real(x)) : gathering(x);
  }

  Symbol elementwise(Symbol x) {
    const int kind = below(16);
    if (kind == 0) return as(one_of({float32, float64, int32, int64, uint8, boolean}), x);
    if (kind < 4) {
      return graph.apply(one_of({"tanh", "sigmoid", "sin", "gelu", "erf", "relu", "stop_gradient"}),
                         {real(x)});
    }
    if (kind == 4 && x.rank() > 0 && one_in(3))
      return real(x) + as(real(x).element_type(), size_along<-1>(x));
    if (kind == 4) return x * one_of({0, 1, 2}) - 1;
    if (kind == 5) return one_in(6) ? long_chain(real(x)) : -abs(x);
    const Symbol y = partner(x);
    if (x.element_type() == boolean) return kind < 10 ? x && !y : kind < 13 ? x || y : x != y;
    if (kind == 6) return graph.apply(one_of({"lt", "le", "gt", "ge"}), {x, y});
    if (kind == 7) return where(x < y, partner(x), x);
    if (kind == 8) return real(x) / (square(real(y)) + 1);
    if (kind < 11) return clamp(x, 0, 3) * y;
    if (kind == 11) return is_floating(x.element_type()) ? tanh(x * y) : x - y;
    return graph.apply(one_of({"add", "add", "sub", "maximum", "minimum"}), {x, y});
  }

  Symbol rarer_op(Symbol x) {
    const int axis = below(x.rank());
    const int number = below(3);
    switch (below(10)) {
      case 0:
        return graph.apply(one_of({"floor", "ceil", "trunc", "round"}), {real(x) * 0.83 + 0.21});
      case 1: return graph.apply(one_of({"hardswish", "mish"}), {tanh(real(x)) * 4});
      case 2: {
        const Symbol whole = as(int32, real(x) * 0.83 + 0.21);
        return whole ^ partner(whole);
      }
      case 3: return graph.apply("prod", {tanh(real(x))}, {{"axes", axis}});
      case 4: return graph.apply("cumprod", {tanh(real(x))}, {{"axis", axis}});
      case 5: return graph.apply("sort", {real(x)}, {{"axis", axis}, {"part", 0}});
      case 6: return graph.apply("topk", {real(x)}, {{"axis", axis}, {"k", number}, {"part", 0}});
      case 7: return graph.apply("roll", {x}, {{"axes", axis}, {"shifts", 3 * number - 2}});
      case 8:
        return graph.apply("repeat_interleave", {x}, {{"axis", axis}, {"repeats", number + 1}});
      default: return graph.apply(one_of({"tril", "triu"}), {x}, {{"diagonal", number - 1}});
    }
  }

  /// Longer than one kernel may be, and reading its start throughout.
  Symbol long_chain(Symbol x) {
    if (x.shape().largest_volume() > 100) return x;
    Symbol y = x;
    for (int i = 30 + below(60); i > 0; --i) y = tanh(y) * 0.5 + x;
    return y;
  }

  Symbol reduction(Symbol x) {
    const int axis = below(2 * x.rank()) - x.rank();
    if (one_in(4)) {
      return graph.apply(one_of({"softmax", "log_softmax"}), {real(x)}, {{"axis", axis}});
    }
    if (one_in(10)) return graph.apply("layer_norm", {real(x)}, {{"eps", 0.5}});
    Shape axes;
    for (int i = 0; i < x.rank(); ++i) {
      if (i == (axis + x.rank()) % x.rank() || one_in(4)) axes.emplace_back(i);
    }
    const char* op =
        one_of({"sum", "sum", "sum", "mean", "mean", "max", "min", "argmax", "argmin"});
    return graph.apply(op, {x}, {{"axes", axes}, {"keepdim", int(!one_in(3))}});
  }

  Symbol rearrangement(Symbol x) {
    const int axis = below(x.rank());
    Shape shape = shape_of(x);
    const auto position = shape.begin() + axis;
    switch (below(14)) {
      case 0:
      case 1:
      case 2: return shuffled(x);
      case 3:
      case 4: return reshaped(x);
      case 5:
        for (Extent& extent : shape) extent = extent == 1 ? one_of(lengths_) : extent;
        if (one_in(2)) shape.insert(shape.begin(), one_of(lengths_));
        return graph.apply("broadcast_to", {x}, {{"shape", shape}});
      case 6:
      case 7:
        return graph.apply("slice", {x},
                           {{"axis", axis},
                            {"start", one_of({0, 0, 1, 1, 2, -2})},
                            {"stop", one_of(Shape{999, 999, 999, -1, -1, 3, (*position + 1) / 2})},
                            {"step", one_of({1, 1, 2, 3})}});
      case 12: return graph.apply("flip", {x}, {{"axes", axis}});
      case 13:
        return graph.apply("slice", {x},
                           {{"axis", axis},
                            {"start", one_of(Shape{-1, -1, -2, 2, 999})},
                            {"stop", one_of(Shape{to_end, to_end, 0, -999, *position / 2})},
                            {"step", one_of({-1, -1, -2, -3})}});
      case 8: {
        Shape widths(2 * std::size_t(axis + 1));
        for (Extent& width : widths) width = one_of({0, 0, 1, 2});
        return graph.apply("pad", {x, leaf(x.element_type(), {})}, {{"widths", widths}});
      }
      case 9: {
        *position = one_of(lengths_);
        std::vector<Symbol> parts{x};
        for (int more = 1 + below(2); more > 0; --more) {
          const Symbol other = as(x.element_type(), one_of(pool_));
          parts.push_back(other.shape() == x.shape() ? other : leaf(x.element_type(), shape));
        }
        std::swap(parts[0], parts[std::size_t(below(2))]);
        return graph.apply("concat", parts, {{"axis", axis}});
      }
      case 10: return graph.apply("tile", {x}, {{"repeats", {1 + below(2), 1 + below(3)}}});
      default:
        return one_of(graph.apply_all("split", {x}, {{"axis", axis}, {"sections", 2 + below(2)}}));
    }
  }

  Symbol shuffled(Symbol x) {
    Shape order;
    for (int i = 0; i < x.rank(); ++i) order.insert(order.begin() + below(i + 1), i);
    return graph.apply("transpose", {x}, {{"axes", order}});
  }

  /// Merges two axes, splits one, adds a unit axis, or deals the lengths out in another order.
  Symbol reshaped(Symbol x) {
    Shape shape = shape_of(x);
    const auto position = shape.begin() + below(shape.size());
    const int kind = below(4);
    if (kind == 0) std::swap(*position, shape.back());
    if (kind == 1) shape.insert(position, 1);
    if (kind >= 2) *position = -1;
    if (kind == 2 && position != shape.begin()) shape.erase(position - 1);
    if (kind == 3) shape.insert(position, 2 + below(2));
    // With another extent of n, the reference could not work out the -1 at n = 0.
    const Symbol y = graph.apply("reshape", {x}, {{"shape", shape}});
    return kind < 2 ? y : graph.apply("reshape", {x}, {{"shape", shape_of(y)}});
  }

  Symbol product(Symbol x) {
    const Shape shape = shape_of(x);
    const ElementType element = x.element_type();
    const Extent other = one_of(lengths_);
    switch (below(6)) {
      case 0: return matmul(tanh(x), transpose<-1, -2>(partner(x)));
      case 1: return matmul(transpose<-1, -2>(x), tanh(x));
      case 2: return matmul(x, leaf(element, {shape.back()}));
      case 3: return matmul(x, leaf(element, {one_of({1, 2}), shape.back(), other}));
      case 4: return matmul(leaf(element, {other, shape.end()[x.rank() > 1 ? -2 : -1]}), x);
      default:
        return graph.apply("linear",
                           {x, leaf(element, {other, shape.back()}), leaf(element, {other})});
    }
  }

  Symbol gathering(Symbol x) {
    const int axis = below(x.rank());
    Shape shape = shape_of(x);
    Extent& length = shape[std::size_t(axis)];
    Symbol index = graph.apply("argmax", {x}, {{"axes", axis}, {"keepdim", 1}});
    if (length.is_static() && !one_in(3)) {
      const auto last = std::min<std::int64_t>(length.fixed - 1, 99);
      length = one_of(lengths_);
      index = clamp(leaf(one_of({int32, int64, uint8}), shape) + 2, 0, last);
    }
    return graph.apply("gather", {x, index}, {{"axis", axis}});
  }

  /// Assigns to some states: values that read them, other states, and views of themselves.
  Symbol with_assigns(Symbol value) {
    for (const Symbol state : std::vector(states_)) {
      if (one_in(3)) continue;
      std::vector<Symbol> fitting{state};
      for (const auto& candidates : {pool_, states_, {shuffled(state), transpose(state)}}) {
        for (const Symbol other : candidates) {
          if (other.shape() == state.shape()) fitting.push_back(other);
        }
      }
      Symbol next = as(state.element_type(), one_of(fitting));
      if (state.element_type() != boolean && one_in(2)) next = next + state;
      const Symbol stored = assign(state, next);
      if (one_in(4)) graph.add_output(one_in(2) ? stored : state);
      value = with_updates(value, stored);
    }
    return value;
  }

  /// With respect to nodes found by walking back from the result, so inner ones and leaves alike.
  void add_gradients() {
    const Symbol y = real(pick());
    const Symbol loss = sum(y * leaf(y.element_type(), shape_of(y)));
    const detail::ValueGraph& written = y.builder().graph;
    for (int count = 1 + below(3); count > 0; --count) {
      int x = y.node();
      for (int at = x; written.nodes[at].arity > 0 && !one_in(12);) {
        at = written.input(at, below(written.nodes[at].arity));
        const bool has_own_value = written.op_name(at) != "split";
        const bool is_small = written.type(at).shape.largest_volume() <= most_elements;
        if (is_floating(written.type(at).element) && has_own_value && is_small) x = at;
      }
      graph.add_output(grad(loss, Symbol(y.builder(), x)));
    }
  }

  std::mt19937_64 random_;
  ElementType real_;
  Shape lengths_;
  std::vector<Symbol> pool_;
  std::vector<Symbol> states_;
};

}  // namespace

TEST_CASE("random graphs match the unfused reference") {
  std::uint64_t first = 0;
  std::uint64_t count = 500;
  if (const char* range = std::getenv("TENON_SEEDS")) {
    char* colon = nullptr;
    first = std::strtoull(range, &colon, 10);
    count = *colon == ':' ? std::strtoull(colon + 1, nullptr, 10) : 1;
  }
  support::Coverage total;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    const support::Coverage coverage =
        support::check_graph(Generator(seed).graph, {.cautious = true});
    total.compared += coverage.compared;
    total.skipped += coverage.skipped;
  }
  if (count >= 100) CHECK(total.compared > 2 * total.skipped);
}
