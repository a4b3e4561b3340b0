// What a scan computes, and what its body may hold.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_close;
using support::check_values;
using support::graph_of;
using support::Runner;
using support::Symbols;
using support::Tensor;

namespace {

constexpr auto running_sum = [](auto total, auto x) { return std::pair{total + x, total + x}; };

/// Writes a random program over 3 x 3 matrices, with its loops either as scans or unrolled. One
/// seed gives the same program both ways.
class RandomLoops {
 public:
  RandomLoops(unsigned seed, bool unroll) : random_(seed), unroll_(unroll) {
    const Symbols leaves{graph.input<double>("a", {3, 3}), graph.input<double>("b", {3, 3})};
    Symbols values = leaves;
    add_loop(values, 2);
    for (int i = 0; i < 3; ++i) add_op(values, 2);
    Symbol y = sum(leaves[0] * leaves[1]);
    for (const Symbol value : values) y = y + sum(sin(value));
    graph.add_output(values.back());
    graph.add_output(y);
    const Symbol slope = grad(y, leaves[0]);
    graph.add_output(slope);
    graph.add_output(grad(y, leaves[1]));
    if (seed % 4 == 0) graph.add_output(grad(sum(slope * slope), leaves[1]));
  }

  Graph graph;

 private:
  using Step = std::pair<Symbols, Symbols>;

  std::size_t below(std::size_t limit) { return random_() % limit; }

  /// Recent values are the likelier.
  Symbol pick(const Symbols& values) {
    return values[values.size() - 1 - below(1 + below(values.size()))];
  }

  Symbols pick(const Symbols& values, std::size_t count) {
    Symbols picked;
    while (picked.size() < count) picked.push_back(pick(values));
    return picked;
  }

  void add_op(Symbols& values, int depth) {
    const Symbol a = pick(values);
    const Symbol b = pick(values);
    switch (below(depth > 0 ? 11 : 9)) {
      case 0: values.push_back(a + b); break;
      case 1: values.push_back(tanh(a * b)); break;
      case 2: values.push_back(tanh(matmul(a, b))); break;
      case 3: values.push_back(matmul(sin(a), transpose(b)) * 0.25); break;
      case 4: values.push_back(transpose(a)); break;
      case 5: values.push_back(softmax(a) - mean<0>(b)); break;
      case 6: values.push_back(concat<1>(slice<1, 1>(a), slice<1, 0, 1>(b))); break;
      case 7: values.push_back(a * cos(sum(b))); break;
      case 8: values.push_back(cumsum<1>(a) * 0.5); break;
      default: add_loop(values, depth - 1); break;
    }
  }

  void add_loop(Symbols& values, int depth) {
    const Symbols first = pick(values, below(4));
    const Symbols picked = pick(values, 3);
    const Symbols inputs{stack<0>(picked[0], picked[1], picked[2]),
                         stack<0>(picked[2], picked[2], picked[0])};
    const bool reversed = below(2) == 0;
    const auto seed = random_();
    const auto body = [&](const Symbols& carries, const Symbols& rows) {
      random_.seed(seed);
      Symbols inner = values;
      inner.insert(inner.end(), rows.begin(), rows.end());
      inner.insert(inner.end(), carries.begin(), carries.end());
      for (std::size_t count = below(5); count > 0; --count) add_op(inner, depth);
      Symbols next = pick(inner, carries.size());
      return Step{std::move(next), pick(inner, 1 + below(2))};
    };
    const auto [last, outputs] = unroll_    ? unrolled(body, first, inputs, reversed)
                                 : reversed ? scan<0, ScanDirection::backward>(body, first, inputs)
                                            : scan(body, first, inputs);
    values.insert(values.end(), last.begin(), last.end());
    for (const Symbol all : outputs) values.push_back(tanh(row(all, 0) * 0.5 - row(all, 2)));
  }

  Symbol row(Symbol x, int at) {
    return squeeze<0>(graph.apply("slice", {x}, {{"start", at}, {"stop", at + 1}}));
  }

  ScanResult<Symbols, Symbols> unrolled(const std::function<Step(Symbols, Symbols)>& body,
                                        Symbols carries, const Symbols& inputs, bool reversed) {
    std::array<Symbols, 3> steps;
    for (const int i : {0, 1, 2}) {
      const int at = reversed ? 2 - i : i;
      std::tie(carries, steps[std::size_t(at)]) =
          body(carries, {row(inputs[0], at), row(inputs[1], at)});
    }
    Symbols outputs;
    for (std::size_t k = 0; k < steps[0].size(); ++k) {
      outputs.push_back(stack<0>(steps[0][k], steps[1][k], steps[2][k]));
    }
    return {carries, outputs};
  }

  std::mt19937 random_;
  bool unroll_;
};

Tensor wavy(ElementType element, const support::Dims& shape, double phase) {
  Tensor tensor{element, shape, std::vector<double>(support::volume(shape))};
  for (double& value : tensor.values) value = std::sin(phase += 1.7);
  return tensor;
}

void check_rejected(const Graph& graph, const std::string& message) {
  CHECK_THROWS_WITH(Runner(graph), ContainsSubstring(message));
}

}  // namespace

TEST_CASE("random scans, nested too, agree with their unrolled forms up to second derivatives") {
  const support::Tensors inputs{{"a", wavy(float64, {3, 3}, 0)}, {"b", wavy(float64, {3, 3}, 1)}};
  for (unsigned seed = 0; seed < 150; ++seed) {
    INFO("seed " << seed);
    const auto actual = Runner(RandomLoops(seed, false).graph)(inputs);
    const auto expected = Runner(RandomLoops(seed, true).graph)(inputs);
    for (std::size_t i = 0; i < expected.size(); ++i) check_close(actual[i], expected[i], 1e-10);
  }
}

TEST_CASE("a scan runs along any axis, either way, for any length from 0") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2, upto<3>});
  const Symbol start = graph.input<float>("start", {2});
  const auto [total, sums] = scan<-1, ScanDirection::backward>(running_sum, start, x);
  const Symbol y = sum(total) + sum(sums);
  for (const Symbol output : {total, sums, grad(y, x), grad(y, start)}) graph.add_output(output);
  Runner plan(graph);
  const Tensor first{float32, {2}, {100, 200}};

  auto results = plan({{"x", {float32, {2, 3}, {1, 2, 3, 4, 5, 6}}}, {"start", first}});
  check_values(results[0], {106, 215});
  check_values(results[1], {106, 105, 103, 215, 211, 206});
  check_values(results[2], {2, 3, 4, 2, 3, 4});
  check_values(results[3], {4, 4});

  results = plan({{"x", {float32, {2, 0}, {}}}, {"start", first}});
  check_values(results[0], {100, 200});
  CHECK(results[1].shape == support::Dims{2, 0});
  check_values(results[3], {1, 1});
}

TEST_CASE("typed scans keep apart when they nest over, or share, the same operands") {
  constexpr auto x = input<"x", float, upto<3>>;
  constexpr auto zero = zeros<float>;
  // Each step adds a * (1 + 2 + 3) and the outer carry three times.
  constexpr auto nested = scan(
      [=](auto outer, auto a) {
        const auto add = [=](auto inner, auto b) { return std::pair{inner + a * b + outer, b}; };
        return std::pair{scan(add, zero, x).carry, outer};
      },
      zero, x);
  constexpr auto scaled = [=](float factor) {
    return scan([=](auto h, auto a) { return std::pair{h * factor + a, h}; }, zero, x).carry;
  };
  // Fibonacci numbers, in carries that trade places and are not floating.
  constexpr auto pairs = scan(
      [](auto carry, auto /*x*/) {
        const auto [a, b] = carry;
        return std::pair{std::tuple{b, a + b}, std::tuple{a, a < b}};
      },
      std::tuple{ones<int>, ones<int>}, x);

  const auto [last, slope, twice, thrice, numbers, grows] =
      evaluate<nested.carry, grad(nested.carry, x), scaled(2), scaled(3),
               std::get<0>(pairs.outputs), std::get<1>(pairs.outputs)>(x = {1, 2, 3});
  CHECK(last() == 108);
  CHECK(std::ranges::equal(slope, std::array{72.F, 36.F, 24.F}));
  CHECK(twice() == 11);
  CHECK(thrice() == 18);
  CHECK(std::ranges::equal(numbers, std::array{1, 1, 2}));
  CHECK(std::ranges::equal(grows, std::array{false, true, true}));
}

TEST_CASE("an input that the body ignores is bound, and sets the number of steps") {
  constexpr auto t = input<"t", float, upto<6>>;
  constexpr auto count = [](auto h, auto /*row*/) { return std::pair{h + 1.F, std::tuple{}}; };
  constexpr auto steps = scan(count, zeros<float>, exp(t)).carry;
  CHECK(evaluate<steps>(t = {7, 8, 9})() == 3);

  Graph graph;
  const Symbol total = scan(count, graph.add(zeros<float>), exp(graph.add(t))).carry;
  graph.add_output(total);
  graph.add_output(grad(total, graph.add(t)));
  Runner plan(graph);
  const auto results = plan({{"t", {float32, {2}, {7, 8}}}});
  check_values(results[0], {2});
  check_values(results[1], {0, 0});
  CHECK_THROWS_WITH(plan(), ContainsSubstring("'t'"));
  CHECK_THAT(plan.explain(), !ContainsSubstring("exp"));
}

TEST_CASE("dropout in nested scans has a mask for each step, which its gradient sees too") {
  Graph graph;
  const Symbol x = graph.parameter<float>("x", {2, 3, 64}, init::constant(1));
  const auto drop = [](auto nothing, Symbol row) {
    return std::pair{nothing, nn::dropout<"d">(row)};
  };
  const auto drop_rows = [&](auto nothing, Symbol rows) {
    return std::pair{nothing, scan(drop, nothing, rows).outputs};
  };
  const Symbol y = training(scan(drop_rows, std::tuple{}, x).outputs);
  graph.add_output(y);
  graph.add_output(grad(sum(y), x));
  Runner plan(graph);
  std::set<std::vector<double>> masks;
  for (int call = 0; call < 2; ++call) {
    const auto results = plan();
    const std::vector<double>& kept = results[0].values;
    check_values(results[1], kept);
    CHECK(std::abs(std::ranges::count(kept, 2.0) - 192) < 40);
    for (auto row = kept.begin(); row != kept.end(); row += 64) masks.emplace(row, row + 64);
  }
  CHECK(masks.size() == 12);
}

TEST_CASE("a shared block has a mask for each use if it names its dropout by its place") {
  constexpr auto drop = []<Name N, int I>(auto x) { return nn::dropout<N / to_name<I>>(x); };
  constexpr auto twice = nn::repeat<2>(nn::shared<"layer">(drop))(ones<float, 1000>);
  const Tensor kept = Runner(graph_of(training(twice)))()[0];
  CHECK(std::abs(std::ranges::count(kept.values, 4.0) - 250) < 60);
}

TEST_CASE("batch norm in a body runs in inference mode alone") {
  constexpr auto x = input<"x", float, 3, 4, 2>;
  const auto normalized = [=](auto mode) {
    const auto step = [=](auto nothing, auto row) {
      return std::pair{nothing, mode(nn::batch_norm<"norm">(row))};
    };
    return graph_of(training(scan(step, std::tuple{}, x).outputs));
  };
  check_rejected(normalized([](auto y) { return y; }), "use inference(...) or another norm");
  const Tensor rows = wavy(float32, {3, 4, 2}, 0);
  check_close(Runner(normalized([](auto y) { return inference(y); }))({{"x", rows}})[0], rows,
              1e-5);
}

TEST_CASE("a subgraph may hold a scan, and be called from the body of another") {
  Graph inner;
  const Symbol terms = inner.input<float>("terms", {2});
  inner.add_output(scan(running_sum, inner.input<float>("start"), terms).carry);
  Graph graph;
  const auto step = [&](Symbol total, Symbol row) {
    return std::pair{graph.call(inner, {row, total * 10})[0], std::tuple{}};
  };
  const Symbol x = graph.input<float>("x", {2, 2});
  const Symbol total = scan(step, graph.add(ones<float>), x).carry;
  graph.add_output(total);
  graph.add_output(grad(total, x));
  const auto results = Runner(graph)({{"x", {float32, {2, 2}, {1, 2, 3, 4}}}});
  check_values(results[0], {137});
  check_values(results[1], {10, 10, 1, 1});
}

TEST_CASE("a body may take gradients, draw on modes, and index by its rows") {
  Graph graph;
  const Symbol table = graph.parameter<float>("table", {3}, init::constant(2));
  const auto descend = [&](Symbol q, Symbol index) {
    const Symbol rate = if_training(graph.add(full<0.125F>), graph.add(full<0.25F>));
    const Symbol energy = sum(gather<0>(table, index) * q * q) * 0.5;
    return std::pair{q - rate * grad(energy, q), std::tuple{}};
  };
  const Symbol q = scan(descend, graph.input<float>("q"), graph.input<int>("at", {2, 1})).carry;
  for (const Symbol output : {q, training(q), grad(q, table)}) graph.add_output(output);
  Runner plan(graph);
  const auto results = plan({{"q", {float32, {}, {16}}}, {"at", {int32, {2, 1}, {2, 0}}}});
  check_values(results[0], {4});
  check_values(results[1], {9});
  check_values(results[2], {-2, 0, -2});
  CHECK_THROWS_AS(plan({{"q", {float32, {}, {16}}}, {"at", {int32, {2, 1}, {2, 3}}}}), DataError);
}

TEST_CASE("a scan that breaks a rule says which") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {4, 2});
  const Symbol h = graph.input<float>("h", {2});
  CHECK_THROWS_WITH(scan(running_sum, sum(h), x), ContainsSubstring("keep the type of each carry"));
  CHECK_THROWS_WITH(scan<2>(running_sum, h, x), ContainsSubstring("the axis"));
  const auto both = [](const Symbols& /*carries*/, const Symbols& rows) {
    return std::pair{rows, rows};
  };
  CHECK_THROWS_WITH(scan(both, Symbols{h}, Symbols{x, h}), ContainsSubstring("one length"));
  CHECK_THROWS_WITH(scan(both, Symbols{h}, Symbols{x, x}), ContainsSubstring("as many carries"));
  CHECK_THROWS_WITH(scan(both, Symbols{h}, Symbols{}), ContainsSubstring("at least one input"));

  Symbol inner{};
  const auto leaky = [&inner](Symbol carry, Symbol row) {
    return std::pair{inner = carry * row, row};
  };
  const Symbol last = scan(leaky, h, x).carry;
  SECTION("a value of the body is an output") {
    graph.add_output(inner);
    check_rejected(graph, "only through what it returns");
  }
  SECTION("a value of the body is differentiated by") {
    graph.add_output(grad(sum(last), inner));
    check_rejected(graph, "no gradient outside that body");
  }
  SECTION("the body assigns") {
    const Symbol s = graph.state<float>("s", {2});
    const auto assigns = [s](Symbol carry, Symbol row) { return std::pair{carry, assign(s, row)}; };
    graph.add_output(scan(assigns, h, x).outputs);
    check_rejected(graph, "'s' is given one at each step");
  }
}
