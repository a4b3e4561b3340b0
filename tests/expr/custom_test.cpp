// Users' own ops, written as a user would: with nothing from tenon::detail.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <utility>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_values;
using support::graph_of;
using support::Runner;

namespace {

struct Softsign {
  static constexpr std::string_view name = "softsign";
  static constexpr auto compose(auto x) { return x / (1 + abs(x)); }
};

/// The sign, with the gradient of a product.
struct StraightThrough {
  static constexpr std::string_view name = "straight_through";
  static constexpr auto compose(auto x, auto scale) { return sign(x) * scale; }
  static constexpr auto gradient(auto g, auto /*y*/, auto x, auto scale) {
    return std::tuple{g * scale, g * x};
  }
};

/// A polynomial at 2, from its coefficients.
struct Horner {
  static constexpr std::string_view name = "horner";
  static constexpr auto compose(auto start, auto coefficients) {
    const auto step = [](auto total, auto next) {
      return std::pair{2 * total + next, std::tuple{}};
    };
    return scan(step, start, coefficients).carry;
  }
};

/// The greatest element so far along each row.
struct RunningMax {
  static constexpr std::string_view name = "running_max";
  static constexpr auto shape(ShapeRule rule) {
    rule.require(rule.extent(0, -1) != 0, "rows cannot be empty");
    return rule.shape(0);
  }
  static void run(std::span<float> result, TensorView<float, 2> x) {
    const std::size_t width = x.shape()[1];
    for (std::size_t i = 0; i < x.size(); ++i) {
      result[i] = i % width == 0 ? x.data()[i] : std::max(result[i - 1], x.data()[i]);
    }
  }
};

/// x to a power. It refuses a negative x.
template <int Power>
struct Raised {
  static constexpr std::string_view name = "raised";
  static constexpr auto shape(ShapeRule rule) { return rule.shape(0); }
  static void run(std::span<float> result, const TensorView<float>& x) {
    std::ranges::transform(x, result.begin(), [](float value) {
      if (value < 0) throw std::domain_error("a negative base");
      float product = 1;
      for (int i = 0; i < Power; ++i) product *= value;
      return product;
    });
  }
  static constexpr auto gradient(auto g, auto y, auto x) { return g * Power * y / x; }
};

/// For each query, how many edges lie below it, and how many limits.
struct Ranks {
  static constexpr std::string_view name = "ranks";
  static constexpr auto shape(ShapeRule rule) {
    return std::array<Extent, 2>{rule.extent(0, 0), 2};
  }
  static void run(std::span<std::int64_t> result, TensorView<float, 1> queries,
                  TensorView<float, 1> edges, TensorView<float, 1> limits,
                  TensorView<int, 0> base) {
    for (std::size_t i = 0; i < queries.size(); ++i) {
      const auto is_below = [&](float value) { return value < queries(i); };
      result[2 * i] = base.item() + std::ranges::count_if(edges, is_below);
      result[2 * i + 1] = base.item() + std::ranges::count_if(limits, is_below);
    }
  }
};

struct WrongGradient : Softsign {
  static constexpr auto gradient(auto g, auto /*y*/, auto /*x*/) { return sum(g); }
};

struct HiddenGrad {
  static constexpr std::string_view name = "hidden_grad";
  static constexpr auto compose(auto x) { return grad(sum(x * x), x); }
};

constexpr auto x = input<"x", float, upto<3>>;

support::Tensors given(std::vector<double> values) {
  return {{"x", {float32, {std::int64_t(values.size())}, std::move(values)}}};
}

}  // namespace

TEST_CASE("a composed op has the gradient of its expansion, or its own") {
  constexpr auto soft = custom<Softsign>(x);
  constexpr auto scale = full<2.F>;
  constexpr auto hard = custom<StraightThrough>(x, scale);
  static_assert(soft.op_type() == "softsign");
  Runner plan(graph_of(soft, grad(sum(soft), x), hard, grad(sum(hard), x), grad(sum(hard), scale),
                       jvp(hard, x, x)));
  const auto results = plan(given({-1, 3}));
  check_values(results[0], {-0.5, 0.75});
  check_values(results[1], {0.25, 0.0625});
  check_values(results[2], {-2, 2});
  check_values(results[3], {2, 2});
  check_values(results[4], {2});
  check_values(results[5], {-2, 6});
}

TEST_CASE("a composed op may hold a scan") {
  constexpr auto y = custom<Horner>(ones<float>, x);
  const auto results = Runner(graph_of(y, grad(y, x)))(given({0, 1, 1}));
  check_values(results[0], {11});
  check_values(results[1], {4, 2, 1});
}

TEST_CASE("a host op gets dense operands of any number, and gives any shape and type") {
  Graph graph;
  graph.define<RunningMax>();
  const Symbol m = graph.input<float>("m", {3, upto<4>});
  graph.add_output(graph.apply("running_max", {transpose(m + 1)}) * 2);
  graph.add_output(
      custom<Ranks>(sum<0>(m), graph.add(arange<float, 9>), max<1>(m), graph.add(full<10>)));
  const auto results = Runner(graph)({{"m", {float32, {3, 2}, {1, 0, 0, 2, 3, 5}}}});
  check_values(results[0], {4, 4, 8, 2, 6, 12});
  check_values(results[1], {14, 12, 17, 13});
}

TEST_CASE("a host op runs in a scan, and is differentiated there by its own rule") {
  Graph graph;
  const Symbol xs = graph.add(x);
  const auto step = [](Symbol h, Symbol row) {
    return std::pair{custom<Raised<2>>(h) + row, custom<Raised<3>>(h)};
  };
  const auto [last, cubes] = scan(step, graph.add(ones<float>), xs);
  for (const Symbol output : {last, cubes, grad(last, xs)}) graph.add_output(output);
  const auto results = Runner(graph)(given({1, 1, 2}));
  check_values(results[0], {27});
  check_values(results[1], {1, 8, 125});
  check_values(results[2], {40, 10, 1});
}

TEST_CASE("a typed plan calls host ops, and changes nothing if one throws") {
  constexpr auto calls = state<"calls", int>;
  constexpr auto y = sum(custom<Raised<2>>(x) + custom<Raised<3>>(custom<Softsign>(x)));
  Workspace ws;
  auto plan = compile<assign(calls, calls + 1), y, grad(y, x)>(ws);
  const auto [count, value, slope] = plan(x = {1, 1});
  CHECK(value.item() == 2.25F);
  CHECK(slope(1) == 2.1875F);
  CHECK_THROWS_AS(plan(x = {1, -1}), std::domain_error);
  CHECK(ws.value(calls).item() == 1);
  CHECK_THAT(plan.explain(), ContainsSubstring("raised"));
}

TEST_CASE("a custom op that is misused says how") {
  Graph graph;
  const Symbol m = graph.input<float>("m", {2, 2});
  CHECK_THROWS_WITH(custom<RunningMax>(sum<0>(m)), ContainsSubstring("running_max: operands must"));
  CHECK_THROWS_WITH(custom<RunningMax>(cast<int>(m)), ContainsSubstring("int32[2, 2]"));
  CHECK_THROWS_WITH(custom<RunningMax>(slice<1, 2>(m)), ContainsSubstring("rows cannot be empty"));
  CHECK_THROWS_WITH(custom<Softsign>(m, m), ContainsSubstring("wrong number of operands"));
  CHECK_THROWS_AS(custom<Softsign>(m > 0), GraphError);
  CHECK_THROWS_WITH(graph.apply("softsign", {m}), ContainsSubstring("there is no op"));
  graph.define<Softsign>();
  graph.define<Softsign>();
  CHECK_THROWS_WITH(graph.define<WrongGradient>(), ContainsSubstring("already an op 'softsign'"));

  const auto check_rejected = [&graph](Symbol output, const std::string& message) {
    graph.add_output(output);
    CHECK_THROWS_WITH(Runner(graph), ContainsSubstring(message));
  };
  SECTION("no gradient") {
    check_rejected(grad(sum(custom<RunningMax>(m)), m), "running_max has no gradient rule");
  }
  SECTION("a gradient of another shape") {
    check_rejected(grad(sum(custom<WrongGradient>(m)), m), "operand 0 must be float[2, 2]");
  }
  SECTION("a directive within") { check_rejected(custom<HiddenGrad>(m), "grad cannot be used"); }
}
