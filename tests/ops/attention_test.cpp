// Attention that never stores all its scores.

#include <array>
#include <cstddef>
#include <limits>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/checks.hpp"
#include "support/fixture.hpp"

namespace {

using namespace tenon;
using support::Tensor;

constexpr std::string_view op = "scaled_dot_product_attention";

Tensor normal(std::mt19937& engine, const support::Dims& shape) {
  Tensor all{ElementType::float32, shape, std::vector<double>(support::volume(shape))};
  for (double& value : all.values) value = std::normal_distribution<float>()(engine);
  return all;
}

/// Attention and its three gradients.
Graph with_gradients(const Extent& queries, const Extent& keys,
                     const std::vector<NodeAttribute>& attributes, bool is_masked) {
  Graph graph;
  std::vector<Symbol> operands{graph.input<float>("q", {2, 2, queries, 5}),
                               graph.input<float>("k", {1, 2, keys, 5}),
                               graph.input<float>("v", {2, keys, 19})};
  if (is_masked) operands.push_back(graph.input<float>("mask", {queries, keys}) > 1);
  const Symbol y = graph.apply(op, operands, attributes);
  graph.add_output(y);
  const Symbol loss = sum(sin(y));
  for (std::size_t i = 0; i < 3; ++i) graph.add_output(grad(loss, operands[i]));
  return graph;
}

/// Attention with dropout and, if it `differentiates`, the gradients of its operands and its mask.
/// Unless it `is_one_op` it is spelt out, with the same draw.
Graph with_dropout(const Extent& queries, const Extent& keys, bool is_one_op, bool differentiates,
                   bool is_masked) {
  Graph graph;
  const Symbol q = graph.input<float>("q", {2, 2, queries, 5});
  const Symbol k = graph.input<float>("k", {1, 2, keys, 5});
  const Symbol v = graph.input<float>("v", {2, 1, 2, keys, 4});
  std::vector<Symbol> scored{q, k};
  if (is_masked) scored.push_back(graph.input<float>("mask", {keys}));
  const Symbol weights = graph.apply("attention_weights", scored, {{"is_causal", !is_masked}});
  const Symbol draw = hold_draws(randu_like<"drop">(weights));
  std::vector<Symbol> operands{q, k, v, draw};
  if (is_masked) operands.push_back(scored.back());
  const Symbol y = is_one_op ? graph.apply("attention_with_dropout", operands,
                                           {{"is_causal", !is_masked}, {"p", 0.25}})
                             : matmul(where(draw < 0.25, 0, weights / 0.75), v);
  graph.add_output(y);
  const Symbol loss = sum(sin(y));
  for (std::size_t i = 0; differentiates && i < operands.size(); ++i) {
    if (i != 3) graph.add_output(grad(loss, operands[i]));
  }
  return graph;
}

struct SelfAttention {
  static constexpr std::string_view name = "self_attention";
  static constexpr auto compose(auto x) { return scaled_dot_product_attention(x, x, x); }
};

}  // namespace

TEST_CASE("grouped heads and both causal masks are PyTorch's") {
  const support::Fixture fixture("language_models");
  for (const std::string queries : {" 2", " 9"}) {
    fixture["causal" + queries].check_named(op, {{"enable_gqa", true}, {"is_causal", true}}, 11);
    fixture["after_cache" + queries].check_named(
        op, {{"enable_gqa", true}, {"is_causal", true}, {"lower_right", true}}, 11);
    fixture["masked" + queries].check_named(op, {{"enable_gqa", true}}, 11);
    fixture["biased" + queries].check_named(op, {{"enable_gqa", true}}, 11);
  }
}

TEST_CASE("attention in blocks equals attention that stores its scores") {
  std::mt19937 engine(3);  // NOLINT(*-random-generator-seed)
  for (int round = 0; round < 6; ++round) {
    const Graph graph =
        with_gradients(upto<300, "queries">, upto<300, "keys">,
                       {{"is_causal", round % 3 > 0}, {"lower_right", round % 3 == 2}}, round >= 3);
    support::Runner in_blocks(graph, "cpu");
    support::Runner stored(graph, "generic");
    REQUIRE_THAT(in_blocks.explain(), checks::ContainsSubstring("attend_back"));
    for (const auto& [queries, keys] :
         {std::pair{1, 70}, {5, 3}, {131, 67}, {50, 129}, {0, 4}, {9, 0}}) {
      CAPTURE(round, queries, keys);
      support::Tensors inputs{{"q", normal(engine, {2, 2, queries, 5})},
                              {"k", normal(engine, {1, 2, keys, 5})},
                              {"v", normal(engine, {2, keys, 19})}};
      if (round >= 3) inputs["mask"] = normal(engine, {queries, keys});
      const auto expected = stored(inputs);
      const auto results = in_blocks(inputs);
      for (std::size_t i = 0; i < results.size(); ++i)
        support::check_close(results[i], expected[i]);
    }
  }
}

TEST_CASE("attention over runs of queries equals the CPU's routines") {
  std::mt19937 engine(4);  // NOLINT(*-random-generator-seed)
  for (int round = 0; round < 3; ++round) {
    const Graph graph =
        with_gradients(upto<1100, "queries">, upto<600, "keys">,
                       {{"is_causal", round > 0}, {"lower_right", round == 2}}, round != 1);
    support::Runner routines(graph, "cpu");
    support::Runner in_runs(graph, "generic");
    for (const auto& [queries, keys] : {std::pair{1030, 9}, {512, 3}, {513, 70}, {7, 8}, {0, 4}}) {
      CAPTURE(round, queries, keys);
      support::Tensors inputs{{"q", normal(engine, {2, 2, queries, 5})},
                              {"k", normal(engine, {1, 2, keys, 5})},
                              {"v", normal(engine, {2, keys, 19})}};
      if (round != 1) inputs["mask"] = normal(engine, {queries, keys});
      const auto expected = routines(inputs);
      const auto results = in_runs(inputs);
      for (std::size_t i = 0; i < results.size(); ++i)
        support::check_close(results[i], expected[i]);
    }
  }
}

TEST_CASE("attention's arena is linear in the sequence, with its gradients too") {
  const auto arena_at = [](int length, const char* device) {
    return support::Runner(with_gradients(length, length, {{"is_causal", true}}, false), device)
        .arena_bytes();
  };
  CHECK(arena_at(5120, "cpu") <= 10 * arena_at(512, "cpu"));
  CHECK(arena_at(5120, "generic") <= 11 * arena_at(512, "generic"));

  Graph graph;
  const Symbol x = graph.parameter<float>("x", {5120, 4});
  const Symbol loss = sum(scaled_dot_product_attention(x, x, x));
  graph.add_output(optim::sgd(optim::clip_grad_norm(optim::accumulated(loss), 1)));
  CHECK(support::Runner(graph, "cpu").arena_bytes() < 1 << 20);
}

TEST_CASE("dropout over runs of queries makes the draw of the whole, at each call") {
  std::mt19937 engine(5);  // NOLINT(*-random-generator-seed)
  for (int round = 0; round < 4; ++round) {
    const auto graph_as = [round](bool is_one_op) {
      return with_dropout(upto<1100, "queries">, upto<600, "keys">, is_one_op, round > 0,
                          round == 2);
    };
    const char* const device = round == 3 ? "generic" : "cpu";
    support::Runner in_runs(graph_as(true), device);
    support::Runner stored(graph_as(false), device);
    if (round != 2) REQUIRE(in_runs.arena_bytes() < stored.arena_bytes() * 3 / 4);
    for (const auto& [queries, keys] : {std::pair{1030, 9}, {513, 70}, {7, 8}, {0, 4}}) {
      CAPTURE(round, queries, keys);
      support::Tensors inputs{{"q", normal(engine, {2, 2, queries, 5})},
                              {"k", normal(engine, {1, 2, keys, 5})},
                              {"v", normal(engine, {2, 1, 2, keys, 4})}};
      if (round == 2) inputs["mask"] = normal(engine, {keys});
      const auto expected = stored(inputs);
      const auto results = in_runs(inputs);
      for (std::size_t i = 0; i < results.size(); ++i)
        support::check_close(results[i], expected[i]);
    }
  }
}

TEST_CASE("a layer with dropout has an arena that is linear in the sequence, in both modes") {
  const auto arena_at = [](int length, bool trains) {
    Graph graph;
    const Symbol y = nn::multi_head_attention("attention", 2, {.dropout = 0.1},
                                              graph.input<float>("x", {3, length, 8}),
                                              graph.input<bool>("padding", {3, length}));
    graph.add_output(trains ? optim::sgd(sum(square(y))) : y);
    return support::Runner(graph, "cpu").arena_bytes();
  };
  for (const bool trains : {false, true})
    CHECK(arena_at(5120, trains) <= 11 * arena_at(512, trains));
}

TEST_CASE("dropout over runs of queries is new at each step of a scan") {
  const auto outputs_as = [](bool is_one_op) {
    Graph graph;
    const auto body = [&](Symbol carry, Symbol x) {
      const Symbol weights = graph.apply("attention_weights", {x, x});
      const Symbol draw = randu_like<"drop">(weights);
      return std::pair{carry, is_one_op ? graph.apply("attention_with_dropout", {x, x, x, draw})
                                        : matmul(where(draw < 0.5, 0, weights * 2), x)};
    };
    const Symbol steps = graph.parameter<float>("x", {2, 520, 2}, init::normal(0, 1));
    const Symbol y = scan(body, sum(steps), steps).outputs;
    graph.add_output(y);
    graph.add_output(grad(sum(sin(y)), steps));
    return support::Runner(graph, "cpu")();
  };
  const auto results = outputs_as(true);
  const auto expected = outputs_as(false);
  for (std::size_t i = 0; i < 2; ++i) support::check_close(results[i], expected[i]);
}

TEST_CASE("attention refuses a draw or a probability that dropout cannot use") {
  const auto apply = [](const auto& draw_of, double p) {
    Graph graph;
    const Symbol x = graph.input<float>("x", {3, 2});
    graph.apply("attention_with_dropout", {x, x, x, draw_of(x)}, {{"p", p}});
  };
  const auto column = [](Symbol x) { return slice<1, 0, 1>(x); };
  CHECK_NOTHROW(apply(column, 0.5));
  CHECK_THROWS_WITH(apply(column, 1.5), checks::ContainsSubstring("'p' must be from 0 to 1"));
  CHECK_THROWS_WITH(apply([&](Symbol x) { return column(x) > 0; }, 0.5),
                    checks::ContainsSubstring("must be float or double"));
  CHECK_THROWS_WITH(apply([](Symbol x) { return x; }, 0.5),
                    checks::ContainsSubstring("must broadcast to [..., queries, keys]"));
}

TEST_CASE("a key that a bool mask hides may be NaN") {
  for (const int queries : {1, 8}) {
    Graph graph;
    const Symbol key = graph.input<float>("k", {1, 2, 1});
    const Symbol query = graph.parameter<float>("q", {1, queries, 1}, init::constant(1));
    const Symbol value = graph.add(literal<std::array{3.F, 4.F}, 1, 2, 1>);
    graph.add_output(
        graph.apply(op, {query, key, value, select<2, 0>(!isnan(key))}, {{"enable_gqa", true}}));
    const Tensor keys{
        ElementType::float32, {1, 2, 1}, {std::numeric_limits<double>::quiet_NaN(), 1}};
    CHECK(support::Runner(graph)({{"k", keys}})[0].values ==
          std::vector<double>(std::size_t(queries), 4));
  }
}

TEST_CASE("large attention has second derivatives and forward-mode ones") {
  Graph graph;
  const Symbol x = graph.parameter<float>("x", {260, 2}, init::normal(0, 1));
  const Symbol y = custom<SelfAttention>(x);
  graph.add_output(grad(sum(square(grad(sum(square(y)), x))), x));
  graph.add_output(jvp(y, x, x));
  const auto results = support::Runner(graph, "cpu")();
  const auto expected = support::Runner(graph, "generic")();
  for (std::size_t i = 0; i < 2; ++i) support::check_close(results[i], expected[i]);
}
