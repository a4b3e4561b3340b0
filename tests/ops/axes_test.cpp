// Ops that work along or rearrange axes, and their gradients, against the reference.

#include <algorithm>
#include <array>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using support::add_input;
using support::add_with_gradients;
using support::check_graph;

namespace {

using Shape = std::vector<Extent>;

constexpr Extent n = upto<4>;

/// Checks one op on new inputs, with gradients up to `order` with respect to each.
void check_op(const char* op, ElementType element, const std::vector<Shape>& shapes,
              const std::vector<NodeAttribute>& attributes = {}, int order = 1) {
  Graph graph;
  std::vector<Symbol> operands;
  operands.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    operands.push_back(add_input(graph, "x" + std::to_string(operands.size()), element, shape));
  }
  for (const Symbol y : graph.apply_all(op, operands, attributes)) {
    add_with_gradients(graph, y, operands, order);
  }
  check_graph(graph, detail::is_floating(element) ? support::Trial{} : support::Trial{-200, 200});
}

Shape axes_in(int subset) {
  Shape axes;
  for (int axis = 0; axis < 6; ++axis) {
    if (((subset >> axis) & 1) != 0) axes.emplace_back(axis);
  }
  return axes;
}

}  // namespace

TEST_CASE("reductions over every subset of axes") {
  const ElementType element = GENERATE(float32, float64);
  const int keep = GENERATE(0, 1);
  for (const char* op : {"sum", "mean", "max", "min", "argmax", "argmin"}) {
    for (const Shape& shape : {Shape{}, {2, 3, 5}, {n, 1, 3}, {n, 2, n}}) {
      for (int subset = 0; subset < 1 << shape.size(); ++subset) {
        check_op(op, element, {shape}, {{"axes", axes_in(subset)}, {"keepdim", keep}});
      }
    }
  }
}

TEST_CASE("reductions of rank 6, of long axes and of nothing") {
  for (const char* op : {"sum", "argmax"}) {
    for (int subset = 1; subset < 64; ++subset) {
      check_op(op, float32, {{2, 3, 2, upto<2>, 2, 3}}, {{"axes", axes_in(subset)}}, 0);
    }
  }
  for (int subset = 1; subset < 4; ++subset) {
    for (const char* op : {"sum", "min", "argmin"}) {
      check_op(op, float64, {{3, 2100}}, {{"axes", axes_in(subset)}}, 0);
      check_op(op, float32, {{upto<270>, 19}}, {{"axes", axes_in(subset)}}, 0);
    }
    for (const char* op : {"sum", "mean"}) {
      check_op(op, float32, {{3, 0}}, {{"axes", axes_in(subset)}});
    }
  }
}

TEST_CASE("reductions of integers and bools, where ties go to the first index") {
  const ElementType element = GENERATE(int32, int64, uint8, boolean);
  for (const char* op : {"sum", "max", "min", "argmax", "argmin"}) {
    for (const Shape& axes : {Shape{}, {0}, {-1}}) {
      check_op(op, element, {{n, 37}}, {{"axes", axes}});
    }
  }
}

TEST_CASE("reshape, broadcast_to, transpose and tile") {
  const ElementType element = GENERATE(float32, float64, int32, int64, uint8, boolean);
  const auto reshapes = [&](const Shape& from, const Shape& to) {
    check_op("reshape", element, {from}, {{"shape", to}});
  };
  reshapes({2, 3, 4}, {-1, 6});
  reshapes({1, 1}, {});
  reshapes({n, 6}, {-1, 2});
  reshapes({n, 6}, {3, n, 2});
  reshapes({n, n, 2}, {2 * n, n});
  reshapes({3, 0}, {0, 5});
  reshapes({24}, {2, 1, 3, 2, 1, 2});

  for (const Shape& from : {Shape{}, {3}, {n, 1}, {2, 1, 3}}) {
    if (from.size() == 2) check_op("broadcast_to", element, {from}, {{"shape", {2, n, n}}});
    check_op("broadcast_to", element, {from}, {{"shape", {2, n, 3}}});
  }

  std::array order{0, 1, 2};
  do {
    check_op("transpose", element, {{2, n, 3}}, {{"axes", {order[0], order[1], order[2]}}});
  } while (std::ranges::next_permutation(order).found);
  for (const Shape& shape : {Shape{}, {3}, {n, n}, {2, 0, 3}}) {
    check_op("transpose", element, {shape});
  }
  check_op("transpose", element, {{2, 3, 4}}, {{"axes", {-1, 0}}});
  check_op("transpose", element, {{2, 3, 2, 1, 2, 2}}, {{"axes", {4, 0, 5, 2, 1, 3}}});
  check_op("transpose", element, {{33, 19}}, {}, 0);

  for (const Shape& repeats : {Shape{}, {2}, {3, 1}, {2, 1, 2}, {0, 2}}) {
    for (const Shape& shape : {Shape{}, {2, 3}, {n, 2}, {n, n}}) {
      check_op("tile", element, {shape}, {{"repeats", repeats}});
    }
  }
  check_op("tile", element, {{2, 1, 2, n, 1, 2}}, {{"repeats", {2, 2, 1, 2, 1, 2}}}, 0);
  check_op("tile", element, {{upto<2>, upto<2>, 2, upto<2>, upto<2>, upto<2>}},
           {{"repeats", {2, 1, 2}}}, 0);
}

TEST_CASE("slice follows Python") {
  for (const int start : {-9, -5, -2, 0, 1, 4, 5, 9}) {
    for (const int stop : {-9, -1, 0, 3, 5, 9}) {
      for (const int step : {1, 2, 7}) {
        check_op("slice", float32, {{2, 5}},
                 {{"axis", 1}, {"start", start}, {"stop", stop}, {"step", step}});
      }
    }
  }
  const std::vector<std::array<int, 2>> limits{{1, 99},  {0, -1}, {1, -1},   {-2, 99},
                                               {-3, -1}, {0, 2},  {-99, 99}, {99, 99}};
  for (const auto& [start, stop] : limits) {
    for (const int axis : {0, -1}) {
      check_op("slice", float64, {{n, n}}, {{"axis", axis}, {"start", start}, {"stop", stop}});
      check_op("slice", float64, {{2 * n, 2 * n + 1}},
               {{"axis", axis}, {"start", start}, {"stop", stop}, {"step", 2}}, 0);
    }
  }
}

TEST_CASE("split, pad and concat") {
  const ElementType element = GENERATE(float32, float64, int64, uint8, boolean);
  check_op("split", element, {{n, 6}}, {{"axis", -1}, {"sections", 3}});
  check_op("split", element, {{2 * n, 3}}, {{"sections", 2}});
  check_op("split", element, {{3}}, {{"sections", 1}});
  for (const Shape& widths : {Shape{}, {1, 2}, {0, 0, 2, 0}, {1, 0, 0, 3}}) {
    for (const Shape& shape : {Shape{2, 3}, {n, 2}, {n, n}, {0, 2}}) {
      check_op("pad", element, {shape, {}}, {{"widths", widths}});
    }
  }
  check_op("concat", element, {{3}});
  check_op("concat", element, {{2, 3}, {0, 3}, {1, 3}});
  check_op("concat", element, {{n, 3}, {2, 3}, {n, 3}});
  check_op("concat", element, {{n, 1}, {n, n}, {n, 2}}, {{"axis", -1}});
  check_op("concat", element, {{2, 1, 2, 1, 1, 2}, {2, 1, 1, 1, 1, 2}}, {{"axis", 2}});
}

TEST_CASE("gather, whose gradient adds up repeated indices") {
  const ElementType element = GENERATE(float32, float64, int32, uint8, boolean);
  const ElementType index_element = GENERATE(int32, int64, uint8);
  struct Case {
    Shape from;
    Shape index;
    int axis;
  };
  const std::vector<Case> cases{
      {{3}, {37}, 0},      {{n, 3}, {n, 5}, 1},       {{3, 4}, {n, 2}, 0}, {{n, 3}, {2, n}, -1},
      {{n, 2}, {n, 2}, 1}, {{2, 3, 2}, {1, 4, 2}, 1}, {{3}, {0}, 0}};
  for (const auto& [from, index, axis] : cases) {
    Graph graph;
    const Symbol x = add_input(graph, "x", element, from);
    const Symbol at = add_input(graph, "at", index_element, index);
    const std::int64_t last = (axis < 0 ? from.end() : from.begin())[axis].fixed - 1;
    add_with_gradients(graph, graph.apply("gather", {x, minimum(at, last)}, {{"axis", axis}}), {x});
    check_graph(graph, {0, 2.4});
  }
}

TEST_CASE("matmul with vectors and batch axes, and linear") {
  const ElementType element = GENERATE(float32, float64);
  const std::vector<std::vector<Shape>> pairs{{{5}, {5}},
                                              {{3}, {3, 4}},
                                              {{4, 3}, {3}},
                                              {{2, 3}, {3, 4}},
                                              {{n, 3}, {3, n}},
                                              {{3, n}, {n, 2}},
                                              {{n, n}, {n, n}},
                                              {{n}, {n}},
                                              {{2, 0}, {0, 3}},
                                              {{0, 2}, {2, 3}},
                                              {{2, n, 3}, {3, 2}},
                                              {{n, n, 2}, {2, 2}},
                                              {{n, n, 2}, {2}},
                                              {{2, 3}, {n, 3, 2}},
                                              {{3}, {2, 3, 2}},
                                              {{0, 2, 2}, {2, 2}},
                                              {{1, 1}, {1, 1}},
                                              {{2, 1, 2, 3}, {n, 3, 1}},
                                              {{2, 1, 2, 1, 2, 2}, {2, 1, 2, 2, 1}}};
  for (const auto& shapes : pairs) check_op("matmul", element, shapes);
  check_op("matmul", element, {{upto<15>, 33}, {33, 70}}, {}, 0);
  for (const Shape& shape : {Shape{3}, {n, 3}, {n, 2, 3}, {n, n, 3}}) {
    check_op("linear", element, {shape, {2, 3}});
    check_op("linear", element, {shape, {2, 3}, {2}});
  }
}

TEST_CASE("matmul of views") {
  Graph graph;
  const Symbol a = graph.input<double>("a", {3, 3, 3});
  const Symbol b = graph.input<double>("b", {3, 3});
  for (const Symbol left : {transpose(a), transpose<1, 0, 2>(a), transpose(b), slice<0, 0, 3, 2>(b),
                            broadcast_to<2, 3>(slice<0, 1, 2>(b))}) {
    add_with_gradients(graph, matmul(left, transpose(b)) + sum(a), {a, b});
  }
  check_graph(graph);
}

TEST_CASE("softmax, log_softmax and layer_norm") {
  const ElementType element = GENERATE(float32, float64);
  for (const char* op : {"softmax", "log_softmax"}) {
    for (const Shape& shape : {Shape{2, 3, 5}, {n, 1, n}, {2, 0, 3}}) {
      for (const int axis : {0, 1, -1}) check_op(op, element, {shape}, {{"axis", axis}});
    }
    check_op(op, element, {{upto<3>, 300}}, {}, 0);
    check_op(op, element, {{3, 300}}, {{"axis", 0}}, 0);
  }
  check_op("layer_norm", element, {{19}});
  check_op("layer_norm", element, {{n, 5}, {5}});
  check_op("layer_norm", element, {{n, 2, 3}, {2, 3}, {2, 3}});
  check_op("layer_norm", element, {{2, n}, {n}, {n}}, {{"eps", 0.25}});
}

TEST_CASE("losses") {
  const ElementType element = GENERATE(float32, float64);
  for (const Shape& shape : {Shape{3}, {n + 1, 3}, {2, 3, n + 1}}) {
    check_op("mse_loss", element, {shape, shape});
    check_op("cross_entropy", element, {shape, shape});
    for (const ElementType label_element : {int32, int64, uint8}) {
      Shape samples = shape;
      samples.erase(samples.begin() + (shape.size() > 1 ? 1 : 0));
      Graph graph;
      const Symbol logits = add_input(graph, "logits", element, shape);
      const Symbol labels = add_input(graph, "labels", label_element, samples);
      add_with_gradients(graph, nn::cross_entropy(logits, labels), {logits});
      check_graph(graph, {0, 2.4});
    }
  }
}

TEST_CASE("gradients along axes can be differentiated again") {
  for (const char* op : {"sum", "mean", "max", "softmax", "log_softmax", "transpose"}) {
    check_op(op, float64, {{2, upto<2>}}, {}, 3);
  }
  check_op("layer_norm", float64, {{3}, {3}, {3}}, {{"eps", 0.25}}, 2);
  check_op("matmul", float64, {{2, 1, 2}, {2, 2}}, {}, 2);
  check_op("cross_entropy", float64, {{2, 2}, {2, 2}}, {}, 2);

  Graph graph;
  const Symbol x = graph.input<double>("x", {3});
  const Symbol at = abs(graph.input<std::int32_t>("at", {4}));
  for (const Symbol y :
       {slice<0, 0, 3, 2>(x), pad<1, 1>(x, sum(x)), concat(x, x), tile<2>(x), gather<0>(x, at)}) {
    add_with_gradients(graph, sin(y), {x}, 3);
  }
  check_graph(graph);
}

TEST_CASE("template arguments mean what NumPy's arguments mean") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2, 3});
  struct Case {
    Symbol y;
    support::Dims shape;
    std::vector<double> values;
  };
  const std::vector<Case> cases{
      {sum<0>(x), {3}, {5, 7, 9}},
      {mean<-1, keepdim>(x), {2, 1}, {2, 5}},
      {max<keepdim>(x), {1, 1}, {6}},
      {min<1>(x), {2}, {1, 4}},
      {argmax(x), {}, {5}},
      {argmin<1>(-x), {2}, {2, 2}},
      {reshape<-1, 2>(x), {3, 2}, {1, 2, 3, 4, 5, 6}},
      {transpose(x), {3, 2}, {1, 4, 2, 5, 3, 6}},
      {transpose<2, 0, 1>(reshape<1, 2, 3>(x)), {3, 1, 2}, {1, 4, 2, 5, 3, 6}},
      {slice<1, 0, 3, 2>(x), {2, 2}, {1, 3, 4, 6}},
      {slice<0, -1>(x), {1, 3}, {4, 5, 6}},
      {pad<1, 0, 0, 1>(x, 9), {3, 4}, {9, 1, 2, 3, 9, 4, 5, 6, 9, 9, 9, 9}},
      {pad<0, 1>(x), {2, 4}, {1, 2, 3, 0, 4, 5, 6, 0}},
      {concat<1>(x, sum<1, keepdim>(x)), {2, 4}, {1, 2, 3, 6, 4, 5, 6, 15}},
      {tile<2>(x), {2, 6}, {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}},
      {gather<1>(x, argmax<1, keepdim>(x)), {2, 1}, {3, 6}},
      {softmax<0>(x * 0), {2, 3}, {0.5, 0.5, 0.5, 0.5, 0.5, 0.5}},
      {layer_norm<1.0 / 3>(x), {2, 3}, {-1, 0, 1, -1, 0, 1}}};
  for (const Case& entry : cases) graph.add_output(entry.y);
  const auto outputs = support::Runner(graph)({{"x", {float32, {2, 3}, {1, 2, 3, 4, 5, 6}}}});
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CAPTURE(i);
    CHECK(outputs[i].shape == cases[i].shape);
    support::check_values(outputs[i], cases[i].values, 1e-6);
  }
}
