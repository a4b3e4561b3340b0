// Graphs as JSON: what survives a round trip, what may be spelt in other ways, and what is refused.

#include <tenon/graph/leaf_rules.hpp>

#include <array>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <nlohmann/json.hpp>

#include <tenon/models.hpp>

#include "support/fixture.hpp"
#include "support/oracle.hpp"
#include "support/scratch_folder.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_values;
using support::graph_of;
using support::Runner;

namespace {

Graph reloaded(const Graph& graph) {
  const std::string text = graph.to_json();
  Graph copy = Graph::from_json(text);
  REQUIRE(copy.to_json() == text);
  return copy;
}

/// Values from 0 to 1, or for integers 0 and 1, at n = 3.
support::Tensors inputs_for(const Graph& graph) {
  support::Tensors inputs;
  for (const GraphNode* node : graph.inputs()) {
    if (detail::role_of(*node) != detail::Role::input) continue;
    const auto [element, shape] = detail::declared_type(*node);
    support::Tensor& tensor = inputs[node->name()] = {element, {}, {}};
    for (const Extent& extent : shape) tensor.shape.push_back(extent.at(3));
    for (std::size_t i = 0; i < support::volume(tensor.shape); ++i) {
      tensor.values.push_back(detail::is_floating(element) ? double(i * 7 % 16) / 16
                                                           : double(i % 2));
    }
  }
  return inputs;
}

/// Three calls, so that what the first two have written counts too.
void check_same_results(const Graph& graph, const Graph& copy) {
  const support::Tensors inputs = inputs_for(graph);
  Runner first(graph);
  Runner second(copy);
  CHECK(second.kernel_count() == first.kernel_count());
  for (int call = 0; call < 3; ++call) {
    const auto expected = first(inputs);
    const auto actual = second(inputs);
    REQUIRE(actual.size() == expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      CHECK(actual[i].shape == expected[i].shape);
      check_values(actual[i], expected[i].values, support::default_device() == "cpu" ? 0 : 1e-3);
    }
  }
}

void check_round_trip(const Graph& graph) { check_same_results(graph, reloaded(graph)); }

/// For models too large to run here: the same variables, kernels and memory.
void check_same_schedule(const Graph& graph) {
  const auto summary = [](const Graph& source) {
    const auto schedule = detail::schedule_of(detail::value_graph(source));
    detail::Hash hash = 0;
    for (const auto& line : schedule.instructions) hash = detail::mix(hash, line.hash());
    for (const auto& layout : schedule.layouts) hash = detail::mix(hash, layout.hash());
    for (const auto& each : schedule.convolutions) hash = detail::mix(hash, each.hash());
    for (const auto& each : schedule.buffers) hash = detail::mix(hash, each.initializer.hash());
    return std::tuple(hash, schedule.steps.size(), schedule.limits.arena_bytes,
                      std::string(schedule.names.begin(), schedule.names.end()));
  };
  CHECK(summary(reloaded(graph)) == summary(graph));
}

/// A file of Tenon's whose head is node number `head`. Here ' stands for ".
std::string file_of(std::string_view nodes, std::string_view head = "1") {
  std::string text = detail::spell("{'nodes': [", nodes, "], 'heads': [[", head,
                                   ", 0]], 'attrs': {'tenon_version': ['int', 1]}}");
  std::ranges::replace(text, '\'', '"');
  return text;
}

/// Its node 0 is "x".
std::string after_x(std::string_view nodes, std::string_view head = "1") {
  return file_of(
      detail::spell("{'op': 'null', 'name': 'x', 'attrs': {'type': 'float[2, 3]'}}, ", nodes),
      head);
}

std::string replaced(std::string text, std::string_view old, std::string_view next) {
  REQUIRE_THAT(text, ContainsSubstring(std::string(old)));
  for (auto at = text.find(old); at != std::string::npos; at = text.find(old, at + next.size())) {
    text.replace(at, old.size(), next);
  }
  return text;
}

void check_refused(const std::string& text, const std::string& cause) {
  INFO(text.substr(0, 2000));
  CHECK_THROWS_AS(Graph::from_json(text), GraphError);
  CHECK_THROWS_WITH(Graph::from_json(text), ContainsSubstring(cause));
}

struct StraightThrough {
  static constexpr std::string_view name = "straight_through";
  static constexpr auto compose(auto x) { return sign(x); }
  static constexpr auto gradient(auto g, auto /*y*/, auto /*x*/) { return std::tuple{g * 3}; }
};

struct OwnRelu {
  static constexpr std::string_view name = "relu";
  static constexpr auto compose(auto x) { return abs(x); }
};

constexpr auto label = input<"label", std::int32_t, upto<4>>;
constexpr auto rows = input<"rows", float, upto<4>, 6>;
constexpr auto images = input<"images", float, upto<4>, 3, 8, 8>;

Graph running_sum() {
  Graph graph;
  const auto step = [](Symbol total, Symbol row) { return std::pair{total + row, total * row}; };
  const Symbol first = graph.input<float>("first", {2});
  const auto [last, all] = scan(step, first, graph.input<float>("x", {3, 2}));
  graph.add_output(last);
  graph.add_output(all);
  return graph;
}

}  // namespace

TEST_CASE("a convolutional training step gives the same results after a round trip") {
  constexpr auto first =
      nn::batch_norm<"bn">(nn::conv2d<"c", 4, 3, nn::Conv{.padding = 1}>(images));
  constexpr auto second =
      nn::group_norm<"gn", 2>(nn::conv_transpose2d<"t", 4, 2, nn::ConvTranspose{.stride = 2}>(
          nn::max_pool2d<2>(relu(first))));
  constexpr auto features = nn::dropout<"d", 0.25f>(nn::flatten(nn::avg_pool2d<4>(gelu(second))));
  constexpr auto logits = nn::linear<"fc", 3>(features * 0.7f);
  constexpr auto loss = nn::cross_entropy(logits, label);
  const Graph graph = to_graph<optim::adamw(optim::clip_grad_norm(loss, 0.5f)), logits>();
  CHECK_THAT(graph.to_json(), ContainsSubstring(R"("op": "conv2d")") &&
                                  ContainsSubstring(R"("op": "cross_entropy")"));
  check_round_trip(graph);
}

TEST_CASE("so do recurrent, streaming and attention layers") {
  constexpr auto tokens = input<"tokens", std::int32_t, upto<4>, 2>;
  constexpr auto words = nn::embedding<"e", 5, 4, nn::Embedding{.padding_idx = 1}>(tokens);
  constexpr auto both_ways = nn::gru<"g", 2, nn::Recurrent{.bidirectional = true}>(words).output;
  constexpr auto y = nn::lstm<"l", 4>(nn::rms_norm<"n">(both_ways)).output;
  check_round_trip(graph_of(optim::sgd(mean(square(nn::multi_head_attention<"a", 2>(y))))));
  check_round_trip(graph_of(nn::streaming_gru<"s", 3>(rows),
                            nn::streaming_conv1d<"w", 2, 3>(input<"wave", float, 1, 2, upto<4>>)));
}

TEST_CASE("so do generators, derivatives, regularisers and subgraphs") {
  constexpr auto layer = nn::linear<"fc", 2>(rows);
  constexpr auto w = parameter<"w", double, 3, 3, init::xavier_normal()>;
  constexpr auto y = tanh(matmul(w, eye<double, 3> + randn<"noise", double, 3>));
  Graph graph = graph_of(optim::project(optim::sgd(sum(frozen<"fc.bias">(layer)) +
                                                   optim::spectral_decay(optim::weights(layer))),
                                        optim::lipschitz(layer, 0.5f)),
                         jacobian(y, w), jvp(y, w, ones<double, 3, 3>),
                         cumsum<0>(arange<std::int64_t, upto<4>>), literal<std::array{true, false}>,
                         randu<"unit", float, upto<4>>, std::get<1>(chunk<1, 3>(rows)));
  const auto parts =
      graph.apply_all("split", {graph.add(rows)}, {{"axis", 1}, {"sizes", {1, 2, 3}}});
  graph.add_output(parts[2]);
  graph.add_output(graph.call(running_sum(),
                              {graph.input<float>("a", {2}), graph.input<float>("b", {3, 2})})[1]);
  check_round_trip(graph);
}

TEST_CASE("the models keep their schedules, training included") {
  constexpr auto pictures = input<"images", float, upto<4>, 3, 32, 32>;
  const auto check_model = [](const auto& y) {
    Graph graph = graph_of(y);
    const Symbol loss = training(sum(graph.add(y)));
    graph.add_output(grad(loss, graph.add(boost::hana::front(parameters(y)))));
    check_same_schedule(graph);
  };
  check_model(models::resnet18(pictures));
  check_model(models::vgg16(pictures));
  check_model(models::wide_resnet<10, 1>(pictures));
  check_model(
      models::bert<models::Bert{.num_hidden_layers = 1}>(input<"ids", std::int64_t, 1, upto<4>>));
}

TEST_CASE("constants keep their bits") {
  using Limits = std::numeric_limits<double>;
  const std::vector<double> values{0.1,
                                   -0.0,
                                   1e22,
                                   Limits::denorm_min(),
                                   Limits::max(),
                                   -Limits::infinity(),
                                   Limits::quiet_NaN(),
                                   std::bit_cast<double>(0xfff8'0000'2000'0123)};
  Graph graph;
  for (const double value : values) graph.add_output(graph.input<double>("x") + value);
  for (const float value : {0.1f, 1e-45f, 3.4028235e38f, std::bit_cast<float>(0x7fc0'0123)}) {
    graph.add_output(graph.input<float>("y") + value);
  }
  graph.add_output(graph.input<std::int64_t>("i") + std::numeric_limits<std::int64_t>::min());
  const auto constants = [](const Graph& source) {
    const detail::ValueGraph& typed = detail::value_graph(source);
    std::vector<detail::ElementBits> bits;
    for (const int output : typed.outputs) {
      bits.push_back(typed.attributes(typed.input(output, 1)).element(0));
    }
    return bits;
  };
  CHECK(constants(reloaded(graph)) == constants(graph));
}

TEST_CASE("a custom op is known by its name, with its gradient") {
  const Graph graph = graph_of(grad(sum(custom<StraightThrough>(rows)), rows));
  Graph copy = reloaded(graph);
  CHECK_THROWS_WITH(Runner(copy), ContainsSubstring("there is no op 'straight_through'"));
  copy.define<StraightThrough>();
  check_values(Runner(copy)(inputs_for(copy))[0], std::vector(18, 3.0));
  CHECK_THROWS_WITH(graph_of(custom<OwnRelu>(rows)).to_json(), ContainsSubstring("named 'relu'"));
}

TEST_CASE("a file of version 1 opens, and can be trained") {
  Graph graph = load_graph(TENON_SOURCE_DIR "/tests/graph/data/version1.json");
  CHECK_FALSE(graph.is_mxnet());
  CHECK(graph.bound() == 4);
  const support::Tensors inputs{{"x", {float32, {3, 2}, {1, 2, 3, 4, -5, -6}}}};
  // Each row gives relu(0.5 * (a + b) + [1, -2]); a loop adds them up, and a subgraph doubles that.
  const auto outputs = Runner(graph)(inputs);
  check_values(outputs[0], {2.5, 0, 4.5, 1.5, 0, 0});
  check_values(outputs[1], {14, 3});

  const Symbol loss = sum(graph.symbol(graph.outputs()[1]));
  const Symbol w = graph.parameter<float>("w", {2, 2});
  graph.set_outputs({});
  graph.add_output(with_updates(loss, assign(w, w - 0.125f * grad(loss, w))));
  Runner train(graph);
  check_values(train(inputs)[0], {17});
  check_values(train.value("w", float32), {-0.5, -1, -0.25, -0.5});
}

TEST_CASE("the bound of a graph can be changed") {
  const Graph graph =
      graph_of(nn::gru<"g", 2>(rows).output, concat(rows, rows) * randu<"r", float, 6>);
  const Graph wider = graph.with_bound(100);
  CHECK(graph.bound() == 4);
  CHECK(wider.bound() == 100);
  check_same_results(graph, wider);
  const support::Tensors many{{"rows", {float32, {100, 6}, std::vector(600, 1.0)}}};
  CHECK(Runner(wider)(many)[1].shape == support::Dims{200, 6});
  CHECK_THROWS_WITH(running_sum().with_bound(3), ContainsSubstring("no input has an upto<N>"));
  CHECK_THROWS_AS(graph.with_bound(0), GraphError);
  CHECK_THROWS_WITH(graph.with_bound(std::size_t{1} << 47), ContainsSubstring("2^48"));
}

TEST_CASE("other spellings of a file give the same graph") {
  const std::string text =
      graph_of(conv2d<nn::Conv{.stride = {3, 2}}>(images, parameter<"w", float, 1, 3, 2, 2>))
          .to_json();
  const auto check_same = [&text](const std::string& other) {
    CHECK(Graph::from_string(other).to_string() == text);
  };
  check_same("\xEF\xBB\xBF" + text);
  check_same(replaced(text, "\n", "\r\n"));
  check_same(nlohmann::json::parse(text).dump());  // with the keys sorted
  check_same(nlohmann::json::parse(text).dump(1, '\t'));
  check_same(replaced(text, ", 0, 0]", ", 0]"));
  for (const char* tuple :
       {"\"(3,2)\"", "\"[3, 2]\"", "\"(3L, 2L)\"", "\" ( 3 , 2, ) \"", "[3, 2]"}) {
    check_same(replaced(text, "\"(3, 2)\"", tuple));
  }
  check_same(replaced(text, R"("attrs": {"dilation")", R"("param": {"dilation")"));
  check_same(replaced(text, R"("attrs": {"dilation")", R"("attr": {"dilation")"));
}

TEST_CASE("unknown ops survive, and fail by name only when run") {
  Graph graph = reloaded(Graph::from_json(replaced(
      after_x("{'op': 'neg', 'name': 'y', 'attrs': {'__hint__': '007', '__on__': '(True, 1)'}, "
              "'inputs': [[0, 0]]},"
              "{'op': 'vendor.fft', 'name': 'f', 'attrs': {'level': '1e-05'}, 'inputs': [[1, 0]]},"
              "{'op': 'exp', 'name': 'z', 'inputs': [[2, 2]]}"),
      "\"tenon_version\"", R"("origin": {"tool": [1, null]}, "tenon_version")")));
  CHECK(graph.get_node(1).attrs() == TextMap{{"__hint__", "007"}, {"__on__", "(True, 1)"}});
  CHECK(graph.get_node(2).get_attr("level") == "1e-05");
  CHECK(graph.get_attr("origin") == R"({"tool":[1,null]})");
  CHECK_THAT(graph.to_json(), ContainsSubstring(R"("node_row_ptr": [0, 1, 2, 5, 6])"));
  CHECK(Runner(graph).kernel_count() == 1);
  graph.add_output(graph.get_node(3));
  CHECK_THROWS_WITH(Runner(graph), ContainsSubstring("node 'f': there is no op 'vendor.fft'"));
}

TEST_CASE("so do unknown attributes, on a node of any kind") {
  const Graph graph = reloaded(running_sum());
  for (std::size_t at = 0; at < graph.size(); ++at) {
    Graph edited = graph;
    GraphNode& node = edited.get_node(at).set_attr("novelty", "(1, 2)");
    INFO(node.op());
    CHECK(reloaded(edited).get_node(at).get_attr("novelty") == "(1, 2)");
    CHECK_THROWS_WITH(Runner(reloaded(edited)),
                      ContainsSubstring("node '" + node.name() + "'") &&
                          ContainsSubstring("has no attribute 'novelty'"));
    node.erase_attr("novelty").add_subgraph(graph);
    CHECK_THROWS_WITH(Runner(reloaded(edited)), ContainsSubstring("takes no subgraph"));
  }

  Graph unneeded = graph;
  GraphNode& last = unneeded.add_node("last", "neg", {unneeded.outputs()[0]}).set_attr("", "1");
  check_same_results(graph, reloaded(unneeded));
  unneeded.add_output(last.erase_attr("").set_attr("type", "float[2]"));
  CHECK_NOTHROW(Runner(unneeded));
  last.set_attr("type", "float[3]");
  CHECK_THROWS_WITH(Runner(unneeded), ContainsSubstring("'type'"));
}

TEST_CASE("MXNet's files stay MXNet's") {
  for (const char* name : {"v0.8-mlp-batchnorm", "v0.11-lstm", "v1.2-convnet", "v1.8-mlp"}) {
    const Graph graph =
        reloaded(load_graph(support::outside_file(detail::spell("mxnet/", name, "-symbol.json"))));
    CHECK(graph.is_mxnet());
    CHECK(graph.inputs().front()->name() == "data");
    CHECK_THROWS_WITH(detail::value_graph(graph), ContainsSubstring("MXNet"));
  }
}

TEST_CASE("MXNet's ops never run with the meaning of Tenon's") {
  Graph graph = Graph::from_json(R"json({"heads": [[1, 0]], "arg_nodes": [0], "nodes": [
      {"op": "null", "name": "data", "inputs": []},
      {"op": "transpose", "name": "same", "attrs": {"axes": "(0, 1)"}, "inputs": [[0, 0]]}]})json");
  graph.input<float>("data", {2, 3});
  CHECK_THROWS_WITH(detail::value_graph(graph), ContainsSubstring("translated"));
}

TEST_CASE("a bad file is refused, with the node or the cause") {
  const auto on_x = [](std::string_view op, std::string_view attrs, std::string_view inputs) {
    return after_x(detail::spell("{'op': '", op, "', 'name': 'y', 'attrs': {", attrs,
                                 "}, 'inputs': [", inputs, "]}"));
  };
  const std::string good = on_x("neg", "", "[0, 0]");
  const std::pair<std::string, std::string> cases[] = {
      {"", "not valid JSON"},
      {good.substr(0, 40), "not valid JSON"},
      {good + '\0', "zero byte"},
      {"[]", "must be a JSON object"},
      {"{}", "needs an array 'nodes'"},
      {std::string(100'000, '['), "nests at most 64 deep"},
      {replaced(good, R"("name": "y")", R"("name": "y", "name": "z")"), "'name' twice"},
      {R"({"attrs": {"tenon_version": ["int", 3]}})", "format version 3"},
      {R"({"attrs": {"tenon_version": "1"}})", "'tenon_version' must be"},
      {replaced(good, "\"heads\"", R"("arg_nodes": [1], "heads")"), "not a variable"},
      {replaced(good, "\"heads\"", R"("node_row_ptr": [0, 1], "heads")"), "3 numbers"},
      {replaced(good, "\"heads\"", R"("node_row_ptr": [0, 2, 1], "heads")"), "node 'y'"},
      {replaced(good, "[[1, 0]]", "[[2, 0]]"), "the head '[2,0]' dangles"},
      {replaced(good, "[[1, 0]]", "[[1, 1]]"), "node 'y': it has no output 1"},
      {file_of("7"), "node number 0"},
      {on_x("neg", "", "[1, 0]"), "node 'y': it depends on itself"},
      {on_x("neg", "", "[9, 0]"), "node 'y': its input '[9,0]' dangles"},
      {on_x("neg", "", "[0, 1]"), "node 'x' has no such output"},
      {on_x("neg", "", "[-1, 0]"), "dangles"},
      {on_x("neg", "", "0"), "must be [node, output]"},
      {on_x("add", "", "[0, 0]"), "node 'y': add: wrong number of operands"},
      {on_x("null", "", "[0, 0]"), "a variable has no inputs"},
      {on_x("sum", "'axes': 'all'", "[0, 0]"), "node 'y': sum: 'axes' has the wrong kind"},
      {on_x("sum", "'axes': '(2,)'", "[0, 0]"), "the axis must be one of"},
      {on_x("softmax", "'axis': '99999999999999999999'", "[0, 0]"), "'axis' has the wrong kind"},
      {on_x("broadcast_to", "'shape': '(4294967296, 4294967296, 2, 3)'", "[0, 0]"), "2^48"},
      {on_x("null", "'type': 'float[9223372036854775807, 2]'", ""), "node 'y': a tensor holds"},
      {on_x("null", "'type': 'float[-1]'", ""), "cannot be negative"},
      {on_x("null", "'type': 'half[2]'", ""), "'type' must be a type"},
      {on_x("null", "'type': 'float[]', 'role': 'weight'", ""), "'role' must be"},
      {on_x("null", "'type': 'float[upto<2>]', 'role': 'state'", ""), "only an input"},
      {on_x("null", "'type': 'float[]', 'init': 'padded_normal(0)'", ""), "row of a matrix"},
      {on_x("literal", "'type': 'float[3]', 'value': '(1, 2)'", ""), "elements of float[3]"},
      {on_x("constant", "'type': 'uint8[]', 'value': '256'", ""), "elements of uint8[]"},
      {on_x("eye", "'type': 'float[3]'", ""), "two axes"},
      {on_x("uninitialized", "'type': 'float[3]'", ""), "can leave it only through"},
      {on_x("call", "", "[0, 0]"), "one subgraph"},
      {after_x("{'op': 'null', 'name': 'x', 'attrs': {'type': 'bool[]'}}"), "one name must have"}};
  CHECK(Graph::from_json(good).size() == 2);
  for (const auto& [text, cause] : cases) check_refused(text, cause);

  std::string crowd = "0";
  for (int i = 0; i < 1'000'000; ++i) crowd += ",0";
  CHECK_THROWS_WITH(Graph::from_json(file_of(crowd)), ContainsSubstring("1,000,000 nodes"));
}

TEST_CASE("a file cannot name a primitive that trusts its attributes") {
  for (const char* op :
       {"window", "overwrite", "take", "convolve", "saved", "output", "philox24"}) {
    const Graph graph = Graph::from_json(after_x(detail::spell(
        "{'op': '", op, "', 'name': 'y', 'attrs': {'shape': '(99, 99)'}, 'inputs': [[0, 0]]}")));
    CHECK_THROWS_WITH(Runner(graph), ContainsSubstring(detail::spell("there is no op '", op)));
  }
}

TEST_CASE("a loop must be as scan writes it") {
  const auto check_broken = [](const auto& edit, const std::string& cause) {
    Graph graph = running_sum();
    const auto node = [&graph](std::string_view op) -> GraphNode& {
      std::size_t at = 0;
      while (graph.get_node(at).op() != op) ++at;
      return graph.get_node(at);
    };
    edit(node);
    check_refused(graph.to_json(), cause);
  };
  check_broken([](auto node) { node("scan_trip").set_attr("trips", "4"); }, "'trips' must be");
  check_broken([](auto node) { node("scan_output").erase_attr("trips"); }, "'trips' must be");
  check_broken([](auto node) { node("scan").set_attr("carries", "2"); }, "three operands");
  check_broken([](auto node) { node("scan").set_attr("carries", "0"); }, "does not list");
  check_broken([](auto node) { node("scan").set_input(1, node("add")); }, "outside the loop");
  check_broken([](auto node) { node("scan_final").set_input(0, node("add")); }, "a carry of");
  check_broken([](auto node) { node("scan_input").set_input(1, node("null")); }, "a scan_trip");
  check_broken([](auto node) { node("add").set_input(0, node("uninitialized")); }, "nothing else");
  check_broken([](auto node) { node("scan_final").set_op("neg").set_inputs({node("add")}); },
               "can leave it only");
}

TEST_CASE("names stay text") {
  const std::string name = "a\"b\\c\nd\té✓ &lt; \\N\"];";
  const std::string note = "__" + name + "__";
  Graph graph;
  graph.get_node(graph.input<float>(name, {2}) * 2).set_name(name).set_attr(note, name);
  graph.add_output(graph.get_node(2));
  const Graph copy = reloaded(graph);
  CHECK(copy.get_node(0).name() == name);
  CHECK(copy.get_node(2).get_attr(note) == name);
  check_values(Runner(copy)({{name, {float32, {2}, {1, 2}}}})[0], {2, 4});
  CHECK_THAT(copy.to_dot(), ContainsSubstring(R"(label="a\"b\\c\nd?é✓ &amp;lt; \\N\"];\nmul\n)"));
  graph.get_node(2).set_name("\xff");
  CHECK_THROWS_WITH(graph.to_json(), ContainsSubstring("UTF-8"));
}

TEST_CASE("subgraphs nest as deep in what is written as in what is read") {
  Graph graph = running_sum();
  const auto wrap = [&graph] {
    Graph outer;
    outer.add_output(
        outer.call(graph, {outer.input<float>("a", {2}), outer.input<float>("b", {3, 2})})[0]);
    graph = std::move(outer);
  };
  for (int level = 0; level < 14; ++level) wrap();
  check_round_trip(graph);
  wrap();
  CHECK_THROWS_WITH(graph.to_json(), ContainsSubstring("14 deep"));
}

TEST_CASE("a graph is saved to a file, and a bad file is named") {
  const testing::ScratchFolder folder;
  const auto path = folder.path() / "graph.json";
  save_graph(running_sum(), path);
  CHECK(load_graph(path).to_json() == running_sum().to_json());
  std::ofstream(path) << "{}";
  CHECK_THROWS_AS(load_graph(path), FileError);
  CHECK_THROWS_WITH(load_graph(path), ContainsSubstring("graph.json: a graph needs"));
}

TEST_CASE("a chain of 100,000 nodes, consumers first, loads, sorts and runs") {
  constexpr int count = 100'000;
  std::string nodes;
  for (int at = 1; at < count; ++at) {
    nodes += detail::spell("{'op': 'add', 'name': '', 'inputs': [[", at, ", 0], [", count - 1,
                           ", 0]]},");
  }
  const Graph graph = Graph::from_json(
      file_of(nodes + "{'op': 'null', 'name': 'x', 'attrs': {'type': 'int32[2]'}}", "0"));
  CHECK(graph.topological_sort().back() == &graph.get_node(0));
  check_values(Runner(graph, "cpu")({{"x", {int32, {2}, {1, -2}}}})[0], {count, -2 * count});
}
