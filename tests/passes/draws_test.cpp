// Which numbers each random draw gets: in loops, under one name, and across calls.

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_values;
using support::graph_of;
using support::Runner;
using support::Tensor;

namespace {

/// Two independent masks of this length agree once in 2^64.
constexpr int width = 64;

constexpr auto unit = parameter<"unit", float, width, init::constant(1)>;
constexpr auto units = parameter<"units", float, 4, width, init::constant(1)>;

std::size_t distinct_rows(const Tensor& tensor) {
  std::set<std::vector<double>> rows;
  for (auto row = tensor.values.begin(); row != tensor.values.end(); row += width) {
    rows.emplace(row, row + width);
  }
  return rows.size();
}

/// Of the first output. A graph file, and any partition, must draw the very same numbers.
std::size_t distinct_rows(const Graph& graph, const support::Tensors& inputs = {}) {
  const Tensor result = Runner(graph)(inputs)[0];
  check_values(Runner(Graph::from_json(graph.to_json()))(inputs)[0], result.values);
  const Graph parts = partition(graph, [](const GraphNode&) { return true; });
  check_values(Runner(parts)(inputs)[0], result.values);
  return distinct_rows(result);
}

/// The value of `make(row)` for each row of `rows`.
constexpr auto for_each_row(const auto& rows, const auto& make) {
  const auto body = [=](auto nothing, auto row) { return std::pair{nothing, make(row)}; };
  return scan(body, std::tuple{}, rows).outputs;
}

/// A graph of the Symbol `make(unit, units)`, in training mode.
Graph symbolic(const auto& make) {
  Graph graph;
  const Symbol one = graph.add(unit);
  graph.add_output(training(make(one, graph.add(units))));
  return graph;
}

/// `make(unit, units)` has that many distinct rows, typed and as Symbols.
void check_rows(const auto& make, std::size_t expected) {
  CHECK(distinct_rows(graph_of(training(make(unit, units)))) == expected);
  CHECK(distinct_rows(symbolic(make)) == expected);
}

struct Jitter {
  static constexpr std::string_view name = "jitter";
  static constexpr auto compose(auto x) { return x + randn_like<"n">(x); }
};

}  // namespace

TEST_CASE("a random walk has the variance of its number of steps") {
  constexpr auto walk =
      scan([](auto h, auto) { return std::pair{h + randn_like<"n">(h), std::tuple{}}; },
           zeros<float, 4000>, arange<int, 100>);
  // The sample variance has a deviation of 100 * sqrt(2 / 4000) = 2.2.
  check_values(Runner(graph_of(var(walk.carry)))()[0], {100}, 10);
}

TEST_CASE("draws are new at each step, whether or not their operand varies") {
  const auto of_row = [](auto, auto rows) {
    return for_each_row(rows, [](auto row) { return randu_like<"u">(row); });
  };
  const auto of_outer = [](auto one, auto rows) {
    return for_each_row(rows, [=](auto) { return nn::dropout<"d">(one) * 2; });
  };
  check_rows(of_row, 4);
  check_rows(of_outer, 4);
}

TEST_CASE("draws are new at each step of a scan that their own does not depend on") {
  const auto nested = [](auto, auto rows) {
    return for_each_row(rows, [=](auto) {
      return for_each_row(rows, [](auto row) { return nn::dropout<"d">(row); });
    });
  };
  check_rows(nested, 16);
}

TEST_CASE("hold_draws keeps a draw for the steps of the innermost scan") {
  const auto held = [](auto rows) {
    return for_each_row(rows, [](auto row) { return hold_draws(nn::dropout<"d">(row)); });
  };
  check_rows([=](auto, auto rows) { return held(rows); }, 1);
  check_rows([=](auto, auto rows) { return for_each_row(rows, [=](auto) { return held(rows); }); },
             4);
}

TEST_CASE("a draw that is also read outside a scan is one for all its steps") {
  constexpr auto mask = nn::dropout<"d">(unit);
  constexpr auto seen = for_each_row(units, [=](auto row) { return row * mask; });
  CHECK(distinct_rows(graph_of(training(seen), training(mask))) == 1);
  constexpr auto of_inputs = for_each_row(units * mask, [=](auto row) { return row * mask; });
  CHECK(distinct_rows(graph_of(training(of_inputs))) == 1);
}

TEST_CASE("a body of Symbols holds the draws that it captures") {
  const auto captured = [](Symbol one, Symbol rows) {
    const Symbol mask = nn::dropout<"d">(one) + 1;
    return for_each_row(rows, [=](Symbol) {
      const Symbol own = nn::dropout<"e">(one) + 1;
      return for_each_row(rows, [=](Symbol row) { return stack(row * mask, row * own); });
    });
  };
  CHECK(distinct_rows(symbolic(captured)) == 1 + 4);

  Graph loaded = Graph::from_json(graph_of(nn::dropout<"d">(unit)).to_json());
  const auto read_mask = [&](Symbol) { return loaded.symbol(loaded.outputs()[0]); };
  loaded.set_outputs({loaded.entry(training(for_each_row(loaded.add(units), read_mask)))});
  CHECK(distinct_rows(loaded) == 1);
}

TEST_CASE("a typed scan asks what is meant by a random model that does not vary with the step") {
  constexpr auto memory = nn::dropout<"d">(input<"x", float, width> * unit);
  const support::Tensors inputs{{"x", {float32, {width}, std::vector<double>(width, 1)}}};
  const auto reading = [](auto value) {
    return for_each_row(units, [=](auto row) { return row * value; });
  };
  CHECK_THROWS_WITH(Runner(graph_of(training(reading(memory)))),
                    ContainsSubstring("the draw 'd'") && ContainsSubstring("hold_draws"));
  CHECK(distinct_rows(graph_of(reading(memory)), inputs) == 1);  // inference draws nothing
  CHECK(distinct_rows(graph_of(training(reading(hold_draws(memory)))), inputs) == 1);
  CHECK(distinct_rows(graph_of(training(reading(fresh_draws(memory)))), inputs) == 4);

  Graph graph;
  const auto inside = [&](Symbol row) { return row * graph.add(memory); };
  graph.add_output(training(for_each_row(graph.add(units), inside)));
  CHECK(distinct_rows(graph, inputs) == 4);
}

TEST_CASE("a draw that feeds a model in a typed body is new at each step") {
  constexpr auto x = input<"x", float, width>;
  const support::Tensors inputs{{"x", {float32, {width}, std::vector<double>(width, 1)}}};
  constexpr auto dropped = for_each_row(units, [=](auto) { return nn::dropout<"d">(x) * unit; });
  constexpr auto noisy = for_each_row(units, [=](auto) { return x + unit * randn_like<"n">(x); });
  CHECK(distinct_rows(graph_of(training(concat(dropped, noisy))), inputs) == 8);
}

TEST_CASE("a draw that two scans read must be held, or be named twice") {
  const auto twice = [](auto make) {
    const auto steps = [=](auto rows) { return for_each_row(rows, make); };
    return graph_of(concat(steps(units), steps(units * 2)));
  };
  constexpr auto noise = randn_like<"n">(unit);
  CHECK_THROWS_WITH(Runner(twice([=](auto) { return noise; })), ContainsSubstring("and elsewhere"));
  CHECK(distinct_rows(twice([=](auto) { return hold_draws(noise); })) == 1);
  CHECK(distinct_rows(twice([](auto row) { return randn_like<"n">(row); })) == 8);
  constexpr auto fresh = for_each_row(units, [=](auto) { return fresh_draws(noise); });
  CHECK_THROWS_WITH(Runner(graph_of(fresh, noise)), ContainsSubstring("and elsewhere"));
}

TEST_CASE("a draw that is passed to a subgraph is one for all steps of the scans there") {
  for (const bool body_draws : {false, true}) {
    Graph decoder;
    const Symbol latent = decoder.input<float>("z", {width});
    decoder.add_output(for_each_row(decoder.add(units), [=](Symbol row) {
      return body_draws ? latent + 0 * randu_like<"u">(row) : latent * row;
    }));
    Graph graph;
    graph.add_output(graph.call(decoder, {randn_like<"n">(graph.add(unit))})[0]);
    CHECK(distinct_rows(graph) == 1);
  }
}

TEST_CASE("a custom op takes its draws as operands") {
  CHECK_THROWS_WITH(Runner(graph_of(custom<Jitter>(unit))),
                    ContainsSubstring("make the draw an operand"));
}

TEST_CASE("a gradient sees the draws of each step") {
  constexpr auto y = training(for_each_row(units, [](auto) { return nn::dropout<"d">(unit); }));
  const auto results = Runner(graph_of(sum<0>(y), grad(sum(y), unit)))();
  check_values(results[1], results[0].values);
}

TEST_CASE("one name draws independently for each operand") {
  const auto views = [](auto one, auto rows) {
    const auto other = select<0, 0>(rows);
    return stack(nn::dropout<"d">(one), nn::dropout<"d">(other), nn::dropout<"d">(one),
                 randn_like<"n">(one), randn_like<"n">(other), randu_like<"n">(one));
  };
  check_rows(views, 5);
  const auto shapes = [](auto one, auto rows) {
    return concat(nn::dropout<"d">(rows), unsqueeze<0>(nn::dropout<"d">(one)));
  };
  check_rows(shapes, 5);
}

TEST_CASE("each call of one subgraph has its own masks") {
  const Graph encoder = graph_of(nn::dropout<"0.1">(input<"x", float, width>));
  Graph graph;
  const Symbol one = graph.add(unit);
  const Symbol steps =
      for_each_row(graph.add(units), [&](Symbol) { return graph.call(encoder, {one})[0]; });
  const Symbol views = stack(graph.call(encoder, {one})[0], graph.call(encoder, {one * 1})[0]);
  graph.add_output(training(concat(steps, views)));
  CHECK(distinct_rows(graph) == 6);
  CHECK(distinct_rows(inline_calls(graph)) == 6);
}

TEST_CASE("a draw does not read the operand that gives it its type") {
  constexpr auto noise = randn_like<"n">(input<"x", float, width> * unit);
  STATIC_CHECK(std::same_as<decltype(parameters(noise)), boost::hana::tuple<>>);
  Graph graph;
  CHECK(parameters(graph.add(noise)).empty());
  graph.add_output(graph.add(noise) + 1);
  CHECK(distinct_rows(graph) == 1);  // with no input
}
