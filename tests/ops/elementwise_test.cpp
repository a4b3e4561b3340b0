#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using support::add_input;
using support::add_with_gradients;
using support::check_graph;
using support::check_values;

namespace {

using Shape = std::vector<Extent>;
using Values = std::vector<double>;

constexpr double nan_value = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr std::array all_elements{float32, float64, int32, int64, uint8, boolean};

struct Domain {
  const char* op;
  double low = -2;
  double high = 2;
};

const std::vector<Domain> unary_ops{{"neg"},
                                    {"abs"},
                                    {"sign"},
                                    {"square"},
                                    {"exp"},
                                    {"expm1"},
                                    {"log", 0.4, 4},
                                    {"log1p", -0.6, 3},
                                    {"sqrt", 0.4, 4},
                                    {"rsqrt", 0.4, 4},
                                    {"sigmoid", -6, 6},
                                    {"erf"},
                                    {"sin", -7, 7},
                                    {"cos", -7, 7},
                                    {"tan", -1, 1},
                                    {"asin", -0.7, 0.7},
                                    {"acos", -0.7, 0.7},
                                    {"atan"},
                                    {"sinh"},
                                    {"cosh"},
                                    {"tanh"},
                                    {"asinh"},
                                    {"acosh", 1.4, 4},
                                    {"atanh", -0.7, 0.7},
                                    {"relu"},
                                    {"gelu", -4, 4},
                                    {"gelu_tanh", -4, 4}};

const std::vector<Domain> binary_ops{
    {"add"},   {"sub"}, {"mul"}, {"div", 0.5, 3}, {"maximum"}, {"minimum"}, {"pow", 0.5, 2},
    {"atan2"}, {"lt"},  {"le"},  {"gt"},          {"ge"},      {"eq"},      {"ne"}};

support::Tensor vector_of(ElementType element, const Values& values) {
  return {element, {std::ssize(values)}, values};
}

/// Checks an op's result, and the gradient of its sum with respect to each operand.
void check_points(const char* op, const std::vector<Values>& operands, const Values& result,
                  const std::vector<Values>& gradients) {
  for (const ElementType element : {float32, float64}) {
    CAPTURE(op, element);
    Graph graph;
    std::vector<Symbol> symbols;
    support::Tensors inputs;
    for (const Values& values : operands) {
      const std::string name = "x" + std::to_string(inputs.size());
      symbols.push_back(add_input(graph, name, element, {values.size()}));
      inputs[name] = vector_of(element, values);
    }
    const Symbol y = graph.apply(op, symbols);
    for (const Symbol x : symbols) graph.add_output(grad(sum(y), x));
    graph.add_output(y);
    const auto outputs = support::Runner(graph)(inputs);
    check_values(outputs.back(), result, 1e-6);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      INFO("gradient " << i);
      check_values(outputs[i], gradients[i], 1e-6);
    }
  }
}

}  // namespace

TEST_CASE("unary ops and their gradients match the reference") {
  const ElementType element = GENERATE(float32, float64);
  for (const auto& [op, low, high] : unary_ops) {
    for (const Shape& shape : {Shape{}, {37}, {upto<5>, 3}, {2, 0}}) {
      Graph graph;
      const Symbol x = add_input(graph, "x", element, shape);
      add_with_gradients(graph, graph.apply(op, {x}), {x});
      check_graph(graph, {low, high});
    }
  }
}

TEST_CASE("binary ops broadcast, and sum their gradients back") {
  const ElementType element = GENERATE(float32, float64);
  const std::vector<std::array<Shape, 2>> pairs{{{{19}, {19}}},
                                                {{{}, {5}}},
                                                {{{3, 1}, {4}}},
                                                {{{upto<4>, 3}, {3}}},
                                                {{{upto<4>, 1}, {1, upto<4>}}},
                                                {{{2, 1, 0}, {3, 1}}},
                                                {{{2, 1, 2, 1, 2, 1}, {2, 1, upto<2>, 1, 2}}}};
  for (const auto& [op, low, high] : binary_ops) {
    for (const auto& [left, right] : pairs) {
      Graph graph;
      const Symbol a = add_input(graph, "a", element, left);
      const Symbol b = add_input(graph, "b", element, right);
      add_with_gradients(graph, graph.apply(op, {a, b}), {a, b});
      check_graph(graph, {low, high});
    }
  }
}

TEST_CASE("elementwise gradients can be differentiated again") {
  const int order = GENERATE(2, 3);
  for (const auto& [op, low, high] : unary_ops) {
    Graph graph;
    const Symbol x = graph.input<double>("x", {3});
    add_with_gradients(graph, graph.apply(op, {x}), {x}, order);
    check_graph(graph, {low, high});
  }
  for (const auto& [op, low, high] : binary_ops) {
    Graph graph;
    const Symbol a = graph.input<double>("a", {2});
    const Symbol b = graph.input<double>("b");
    add_with_gradients(graph, graph.apply(op, {a, b}), {a, b}, order);
    check_graph(graph, {low, high});
  }
}

TEST_CASE("each function and operator makes the op of its name") {
  Graph graph;
  const Symbol x = graph.input<float>("x");
  const Symbol p = graph.input<bool>("p");
  const std::vector<Symbol> made{
      -x,         abs(x),   sign(x),  square(x),     exp(x),        expm1(x),     log(x),
      log1p(x),   sqrt(x),  rsqrt(x), sigmoid(x),    erf(x),        sin(x),       cos(x),
      tan(x),     asin(x),  acos(x),  atan(x),       sinh(x),       cosh(x),      tanh(x),
      asinh(x),   acosh(x), atanh(x), relu(x),       gelu(x),       gelu_tanh(x), x + 1,
      x - 1,      x * 1,    x / 1,    maximum(x, 1), minimum(x, 1), pow(x, 1),    atan2(x, 1),
      (x < 1),    x <= 1,   (x > 1),  x >= 1,        x == 1,        x != 1,       p && true,
      p || false, !p};
  std::vector<Domain> names = unary_ops;
  names.insert(names.end(), binary_ops.begin(), binary_ops.end());
  names.insert(names.end(), {{"logical_and"}, {"logical_or"}, {"logical_not"}});
  REQUIRE(made.size() == names.size());
  for (std::size_t i = 0; i < made.size(); ++i) {
    CHECK(graph.get_node(made[i]).op() == names[i].op);
  }
}

TEST_CASE("where, clamp and scalars on either side") {
  const ElementType element = GENERATE(float32, float64);
  Graph graph;
  const Symbol x = add_input(graph, "x", element, {upto<4>, 5});
  const Symbol low = add_input(graph, "low", element, {5});
  const Symbol high = add_input(graph, "high", element, {upto<4>, 1});
  const Symbol mask = graph.input<bool>("mask", {2, 1, 5});
  add_with_gradients(graph, clamp(x, low, high), {x, low, high});
  add_with_gradients(graph, where(mask, low, high), {low, high});
  for (const Symbol y :
       {clamp(x, -0.5, 1), where(mask, x, 7), where(x > 0, 0.5, x), 2 - x, x / 4, 3 / exp(x),
        pow(2, x), pow(x, 0), pow(x, 1), pow(x, 2), pow(x, 3), pow(x, 4)}) {
    add_with_gradients(graph, y, {x});
  }
  graph.add_output(where(mask, 1, 2.5));
  check_graph(graph);
}

TEST_CASE("integer arithmetic is exact, and wraps") {
  const ElementType element = GENERATE(int32, int64, uint8);
  const double high = element == uint8 ? 255 : GENERATE(3.0, 6e7);
  Graph graph;
  const Symbol a = add_input(graph, "a", element, {upto<4>, 37});
  const Symbol b = add_input(graph, "b", element, {37});
  for (const Symbol y : {a + b,
                         a - b,
                         a * b,
                         -a,
                         abs(a),
                         sign(a),
                         square(a),
                         relu(a),
                         maximum(a, b),
                         minimum(a, b),
                         clamp(a, 1, b),
                         (a < b),
                         a <= b,
                         (a > b),
                         a >= b,
                         a == b,
                         a != b,
                         a + b < b,
                         where(a < b, a, 2),
                         cast<double>(a * b),
                         100 - a}) {
    graph.add_output(y);
  }
  check_graph(graph, {-high, high});
}

TEST_CASE("int64 keeps the bits that a double would lose") {
  Graph graph;
  const Symbol x = graph.input<std::int64_t>("x", {3});
  const std::int64_t big = (std::int64_t{1} << 61) + 1;
  for (const Symbol y : {(x + big) - big, x * big - x * (big - 1), max(x + big) - big,
                         sum(x + big) - 3 * big, abs(x - big) - big, argmin(x + big)}) {
    graph.add_output(y);
  }
  const auto outputs = support::Runner(graph)({{"x", vector_of(int64, {1, -1, 2})}});
  const std::vector<Values> expected{{1, -1, 2}, {1, -1, 2}, {2}, {2}, {-1, 1, -2}, {1}};
  for (std::size_t i = 0; i < expected.size(); ++i) check_values(outputs[i], expected[i]);
}

TEST_CASE("logic on bools") {
  Graph graph;
  const Symbol p = graph.input<bool>("p", {upto<3>, 37});
  const Symbol q = graph.input<bool>("q", {37});
  const Symbol r = graph.input<bool>("r", {upto<3>, 1});
  for (const Symbol y :
       {p && q, p || r, !p, p == q, p != r, where(p, q, r), p && true, q == false}) {
    graph.add_output(y);
  }
  check_graph(graph);
}

TEST_CASE("casts between all element types") {
  for (const ElementType from : all_elements) {
    Graph graph;
    const Symbol x = add_input(graph, "x", from, {upto<37>});
    for (const ElementType to : all_elements) {
      const Symbol y = graph.apply("cast", {x}, {{"to", to}});
      add_with_gradients(graph, y, {x}, detail::is_floating(from) ? 1 : 0);
    }
    check_graph(graph, {-2, 2});
    check_graph(graph, {-255, 255});
  }
}

TEST_CASE("casts saturate from floating types and wrap from integers") {
  const ElementType from = GENERATE(float32, float64, int64);
  const Values values =
      from == int64 ? Values{256, -1, 0x1p31, 0x1p32, 0x1p40 + 3, 0}
                    : Values{nan_value, inf, -inf, 0x1p31, -0x1p32, 0x1p63, 255.5, 256, -0.5, -0.0};
  Graph graph;
  const Symbol x = add_input(graph, "x", from, {values.size()});
  for (const Symbol y :
       {cast<std::int32_t>(x), cast<std::int64_t>(x), cast<std::uint8_t>(x), cast<bool>(x)}) {
    graph.add_output(y);
  }
  check_graph(graph, {.given = {{"x", vector_of(from, values)}}});
}

TEST_CASE("NaN, infinities and zeros give what <cmath> gives") {
  const ElementType element = GENERATE(float32, float64);
  const Values specials{nan_value, inf, -inf, 0, 1, -1, 2, -2, 0.5};
  Graph graph;
  const Symbol x = add_input(graph, "x", element, {specials.size()});
  for (const Domain& entry : unary_ops) graph.add_output(graph.apply(entry.op, {x}));
  for (const Domain& entry : binary_ops) {
    graph.add_output(graph.apply(entry.op, {reshape<-1, 1>(x), x}));
  }
  check_graph(graph, {.given = {{"x", vector_of(element, specials)}}});
}

// The expected values are PyTorch's.
TEST_CASE("gradients at ties and singular points") {
  const double nan = nan_value;
  check_points("relu", {{-1, 0, 1, nan}}, {0, 0, 1, nan}, {{0, 0, 1, 1}});
  check_points("abs", {{-1, 0, 1, nan}}, {1, 0, 1, nan}, {{-1, 0, 1, 0}});
  check_points("sign", {{-1, 0, 1, nan}}, {-1, 0, 1, 0}, {{0, 0, 0, 0}});
  check_points("maximum", {{1, 2, 3, nan}, {2, 2, 2, 2}}, {2, 2, 3, nan},
               {{0, 0.5, 1, 1}, {1, 0.5, 0, 1}});
  check_points("minimum", {{1, 2, 3, nan}, {2, 2, 2, 2}}, {1, 2, 2, nan},
               {{1, 0.5, 0, 1}, {0, 0.5, 1, 1}});
  check_points("clamp",
               {{-1, 0, 1, 2, 3, 0, 3, nan}, {0, 0, 0, 0, 0, 2, 2, 0}, {2, 2, 2, 2, 2, 1, 1, 1}},
               {0, 0, 1, 2, 2, 1, 1, nan},
               {{0, 1, 1, 1, 0, 0, 0, 0}, {1, 0, 0, 0, 0, 0, 0, 0}, {0, 0, 0, 0, 1, 1, 1, 0}});
  check_points("clamp", {{0, 1, 2}, {1, 1, 1}, {1, 1, 1}}, {1, 1, 1},
               {{0, 1, 0}, {0, 0, 0}, {0, 0, 1}});
  check_points("max", {{1, 3, 3, 2}}, {3}, {{0, 0.5, 0.5, 0}});
  check_points("max", {{1, nan, 3, nan}}, {nan}, {{0, 0.5, 0, 0.5}});
  check_points("pow", {{0, 0, 0, 0, -2, 2}, {0, 1, 2, 0.5, 2, 0}}, {1, 0, 0, 0, 4, 1},
               {{0, 1, 0, inf, -4, 0}, {0, 0, 0, 0, nan, 0.69314718}});
  check_points("atan2", {{0, 0}, {0, 1}}, {0, 0}, {{0, 1}, {0, 0}});
  check_points("sqrt", {{0}}, {0}, {{inf}});
  check_points("rsqrt", {{0}}, {inf}, {{-inf}});
  check_points("log", {{0}}, {-inf}, {{inf}});
  check_points("sigmoid", {{-1000, 1000, inf, -inf}}, {0, 1, 1, 0}, {{0, 0, 0, 0}});
  check_points("tanh", {{-1000, inf}}, {-1, 1}, {{0, 0}});
  check_points("gelu", {{-0x1p100, 0x1p100, 0}}, {0, 0x1p100, 0}, {{0, 1, 0.5}});
  check_points("gelu_tanh", {{-1000, 1000, 0}}, {0, 1000, 0}, {{0, 1, 0.5}});
}
