#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <nlohmann/json.hpp>

#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using support::check_close;
using support::check_values;
using support::graph_of;
using support::Runner;
using support::Tensor;

namespace {

/// Feeds a signal of [time, features] to the input "x" in blocks, and joins the outputs.
Tensor streamed(Runner& plan, const Tensor& signal, const std::vector<std::int64_t>& blocks) {
  Tensor joined{float32, {0, 0}, {}};
  auto next = signal.values.begin();
  for (const std::int64_t length : blocks) {
    const auto end = next + length * signal.shape[1];
    const Tensor block = plan({{"x", {float32, {length, signal.shape[1]}, {next, end}}}})[0];
    next = end;
    joined.shape = {joined.shape[0] + block.shape[0], block.shape[1]};
    joined.values.insert(joined.values.end(), block.values.begin(), block.values.end());
  }
  return joined;
}

Tensor column_in(const std::filesystem::path& path) {
  std::ifstream file(path);
  const std::vector<double> values(std::istream_iterator<double>(file), {});
  return {float32, {std::int64_t(values.size()), 1}, values};
}

/// A vector or a matrix.
Tensor tensor_in(const nlohmann::json& rows) {
  Tensor tensor{float32, {std::int64_t(rows.size())}, {}};
  if (rows[0].is_array()) tensor.shape.push_back(std::int64_t(rows[0].size()));
  for (const auto& row : rows) {
    for (const auto& value : row) tensor.values.push_back(value);
  }
  return tensor;
}

constexpr auto frames = input<"x", float, upto<13>, 2>;
constexpr auto stream = nn::streaming_lstm<"rnn", 4, nn::Recurrent{.num_layers = 2}>(
    transpose(nn::streaming_conv1d<"conv", 3, 3, nn::Conv{.dilation = 2}>(transpose(frames))));

}  // namespace

TEST_CASE("GRU and LSTM give PyTorch's values and gradients") {
  const support::Fixture fixture("loops");

  constexpr auto gru = nn::gru<"rnn", 5>(input<"x", float, upto<8>, 2, 3>);
  static_assert(
      boost::hana::unpack(parameters(gru.h), [](auto... each) { return sizeof...(each); }) == 4);
  fixture["gru"].check(gru.output, gru.h);

  constexpr auto lstm = nn::lstm<"rnn", 5>(input<"x", double, 6, 3>);
  fixture["lstm"].check(lstm.output, lstm.h, lstm.c);

  constexpr auto both_ways =
      nn::gru<"rnn", 3, nn::Recurrent{.num_layers = 2, .bias = false, .bidirectional = true}>(
          input<"x", double, upto<5>, 2>, input<"h", double, 4, 3>);
  fixture["gru_stacked"].check(both_ways.output, both_ways.h);

  constexpr auto batched = nn::lstm<"rnn", 9, nn::Recurrent{.num_layers = 2, .batch_first = true}>(
      input<"x", float, upto<4>, 5, 4>, input<"h", float, 2, upto<4>, 9>,
      input<"c", float, 2, upto<4>, 9>);
  fixture["lstm_stacked"].check(batched.output, batched.h, batched.c);
}

TEST_CASE("layers sized at run time give PyTorch's values and gradients") {
  const support::Fixture fixture("loops");
  Graph graph;
  SECTION("a bidirectional GRU") {
    const Symbol x = graph.input<double>("x", {upto<5>, 2});
    const auto [output, h] =
        nn::gru("rnn", 3, {.num_layers = 2, .bias = false, .bidirectional = true}, x,
                graph.input<double>("h", {4, 3}));
    fixture["gru_stacked"].check(graph, {output, h});
  }
  SECTION("an LSTM from zeros") {
    const auto [output, h, c] = nn::lstm("rnn", 5, {}, graph.input<double>("x", {6, 3}));
    fixture["lstm"].check(graph, {output, h, c});
  }
  SECTION("a stacked LSTM") {
    const auto [output, h, c] = nn::lstm(
        "rnn", 9, {.num_layers = 2, .batch_first = true}, graph.input<float>("x", {upto<4>, 5, 4}),
        graph.input<float>("h", {2, upto<4>, 9}), graph.input<float>("c", {2, upto<4>, 9}));
    fixture["lstm_stacked"].check(graph, {output, h, c});
  }
  SECTION("causal self-attention") {
    const Symbol y = nn::multi_head_attention("attention", 2, {.dropout = 0.5, .is_causal = true},
                                              graph.input<float>("x", {3, upto<8>, 6}),
                                              graph.input<bool>("padding", {3, upto<8>}));
    support::Fixture("layers")["mha_causal"].check(graph, {y});
  }
  SECTION("cross-attention") {
    const Symbol y = nn::multi_head_attention(
        "attention", 2, {}, graph.input<double>("x", {2, 3, 4}),
        graph.input<double>("key", {2, upto<8>, 3}), graph.input<double>("value", {2, upto<8>, 1}),
        graph.input<double>("padding", {2, upto<8>}));
    support::Fixture("layers")["mha_cross"].check(graph, {y});
  }
}

TEST_CASE("layers sized at run time start, draw and stream as the typed ones do, in no scope too") {
  constexpr nn::MultiHeadAttention dropping{.dropout = 0.5};
  Runner typed(graph_of(training(nn::multi_head_attention<"a", 2, dropping>(
      nn::streaming_gru<"", 4>(nn::streaming_lstm<"rnn", 3>(frames))))));
  Graph graph;
  const Symbol x =
      nn::streaming_gru("", 4, {}, nn::streaming_lstm("rnn", 3, {}, graph.add(frames)));
  graph.add_output(training(nn::multi_head_attention("a", 2, dropping, x)));
  Runner sized(graph);
  const Tensor signal{float32, {5, 2}, {1, -2, 3, 0, 1, 4, -1, 2, 0, 3}};
  check_close(streamed(sized, signal, {2, 3}), streamed(typed, signal, {2, 3}));
  check_close(sized.value("h", float32), typed.value("h", float32));
}

TEST_CASE("a stream of single samples has no loop and no copies, and agrees with one of blocks") {
  Runner single(graph_of(nn::streaming_lstm<"rnn", 5>(input<"x", float, 1, 1>)));
  Runner blocks(graph_of(nn::streaming_lstm<"rnn", 5>(input<"x", float, upto<3>, 1>)));
  const Tensor signal{float32, {5, 1}, {1, -2, 3, 0, 4}};
  check_close(streamed(single, signal, {1, 1, 1, 1, 1}), streamed(blocks, signal, {2, 3}));
  CHECK(single.kernel_count() == 2);
}

TEST_CASE("a layer sized at run time says which rule it breaks, and declares nothing") {
  using Catch::Matchers::ContainsSubstring;
  Graph graph;
  const Symbol x = graph.input<float>("x", {5, upto<4>, 3});
  CHECK_THROWS_WITH(nn::gru("r", 0, {}, x), ContainsSubstring("must be positive"));
  CHECK_THROWS_WITH(nn::gru("r", 2, {}, x, x), ContainsSubstring("first state must be"));
  CHECK_THROWS_WITH(nn::lstm("r", 2, {}, sum(x)), ContainsSubstring("axes for time"));
  CHECK_THROWS_WITH(nn::streaming_lstm("r", 2, {}, x), ContainsSubstring("batch must be"));
  CHECK_THROWS_WITH(nn::multi_head_attention("a", 2, {}, x), ContainsSubstring("must divide"));
  CHECK(graph.inputs().size() == 1);
}

TEST_CASE("a GRU's gates are in PyTorch's order") {
  Runner plan(graph_of(nn::gru<"rnn", 1>(input<"x", float, 1, 1>, full<0.5F, 1, 1>).output));
  plan.set("rnn.weight_ih_l0", {float32, {3, 1}, {0, 0, 0}});
  plan.set("rnn.weight_hh_l0", {float32, {3, 1}, {0, 0, 0}});
  plan.set("rnn.bias_ih_l0", {float32, {3}, {1, -1, 0.5}});
  plan.set("rnn.bias_hh_l0", {float32, {3}, {0, 0, 1}});
  check_values(plan({{"x", {float32, {1, 1}, {7}}}})[0], {0.750670}, 1e-6);
}

TEST_CASE("every parameter of an LSTM starts uniform within 1 / sqrt(hidden)") {
  const Runner plan(graph_of(nn::lstm<"rnn", 100>(input<"x", float, 1, 4>).output));
  for (const char* name : {"weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"}) {
    const auto [low, high] =
        std::ranges::minmax(plan.value(std::string("rnn.") + name, float32).values);
    CHECK((low >= -0.1F && low < -0.095));
    CHECK((high <= 0.1F && high > 0.095));
  }
}

TEST_CASE("a step of an LSTM is two kernels, and its input is projected ahead of the loop") {
  const Runner plan(graph_of(nn::lstm<"rnn", 16>(input<"x", float, 50, 2, 8>).output));
  const std::string table = plan.explain();
  INFO(table);
  std::size_t in_loop = 0;
  for (auto at = table.find(" x50"); at != std::string::npos; at = table.find(" x50", at + 1)) {
    ++in_loop;
  }
  CHECK(in_loop == 2);
  CHECK_THAT(table, Catch::Matchers::ContainsSubstring("100x64 / 8"));
}

TEST_CASE("a causal convolution does not depend on the block size") {
  const Graph graph =
      graph_of(transpose(nn::streaming_conv1d<"c", 1, 2, nn::Conv{.dilation = 2, .bias = false}>(
          transpose(input<"x", float, upto<6>, 1>))));
  for (const std::vector<std::int64_t>& blocks :
       {std::vector<std::int64_t>{6}, {1, 1, 1, 1, 1, 1}, {4, 2}, {0, 5, 1}}) {
    Runner plan(graph);
    plan.set("c.weight", {float32, {1, 1, 2}, {1, 1}});
    check_values(streamed(plan, {float32, {6, 1}, {1, 2, 3, 4, 5, 6}}, blocks),
                 {1, 2, 4, 6, 8, 10});
  }
}

TEST_CASE("a stream gives PyTorch's output in any blocks, and again after reset") {
  const support::Case expected = support::Fixture("loops")["stream"];
  const Tensor& signal = expected.tensor("input/x");
  Runner runner(graph_of(stream));
  Workspace ws;
  auto plan = compile<stream>(ws);
  for (const auto& [name, value] : expected.tensors("variable")) {
    runner.set(name, value);
    ws.set(name, std::vector<float>(value.values.begin(), value.values.end()));
  }
  check_close(streamed(runner, signal, {0, 1, 5, 0, 3, 4}), expected.tensor("output/0"));

  const std::vector<float> samples(signal.values.begin(), signal.values.end());
  for (const std::size_t block : {13U, 1U, 4U}) {
    Tensor joined{float32, {13, 4}, {}};
    for (std::size_t at = 0; at < 13; at += block) {
      CHECK(plan(frames = std::span<const float>()).empty());
      const auto output =
          plan(frames = std::span(samples).subspan(2 * at, 2 * std::min(block, 13 - at)));
      joined.values.insert(joined.values.end(), output.begin(), output.end());
    }
    check_close(joined, expected.tensor("output/0"));
    plan.reset();
  }
}

TEST_CASE("RTNeural's GRU model gives its published output, whole and streamed") {
  const auto weights =
      nlohmann::json::parse(std::ifstream(support::outside_file("models/gru_torch.json")));
  const Tensor signal = column_in(support::outside_file("models/gru_torch_x_python.csv"));
  const Tensor expected = column_in(support::outside_file("models/gru_torch_y_python.csv"));
  REQUIRE(expected.values.size() == 1000);
  const auto check = [&](const Graph& graph, const std::vector<std::int64_t>& blocks) {
    Runner plan(graph);
    for (const auto& [name, rows] : weights.items()) plan.set(name, tensor_in(rows));
    check_values(streamed(plan, signal, blocks), expected.values, 1e-6);
  };
  constexpr auto x = input<"x", float, upto<1000>, 1>;
  constexpr nn::Recurrent three{.num_layers = 3};
  check(graph_of(
            nn::linear<"dense", 1>(nn::gru<"gru2", 8, three>(nn::gru<"gru", 8>(x).output).output)),
        {1000});
  check(graph_of(nn::linear<"dense", 1>(
            nn::streaming_gru<"gru2", 8, three>(nn::streaming_gru<"gru", 8>(x)))),
        {1, 0, 64, 7, 512, 416});
}
