#include <tenon/graph/leaf_rules.hpp>
#include <tenon/mxnet.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/devices.hpp"
#include "support/fixture.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::MessageMatches;
using support::Runner;
using support::Tensor;
using support::Tensors;
using Inputs = std::vector<mxnet::Input>;
using enum ElementType;

const auto data_folder = std::filesystem::path(TENON_SOURCE_DIR) / "tests/import/mxnet/data";

Graph sample(const std::string& name) {
  return load_graph(support::outside_file("mxnet/" + name + "-symbol.json"));
}

/// A symbol that make_cases.py ran in MXNet.
struct Recording {
  std::string file;  // the stem of its .json and .params
  std::string name;
  Graph symbol;

  /// Its arrays of one kind: "input", "weight" or "output".
  Workspace arrays(const std::string& kind) const {
    const std::string prefix = name + "/" + kind + "/";
    Workspace ws;
    mxnet::load_params(ws, data_folder / (file + ".params"),
                       {.rename = [&](const std::string& key) {
                         return key.starts_with(prefix) ? key.substr(prefix.size()) : "";
                       }});
    return ws;
  }
};

const std::vector<Recording>& recordings() {
  static const auto all = [] {
    std::vector<Recording> found;
    for (const std::string file : {"cases", "inference", "variants"}) {
      const auto cases = nlohmann::json::parse(std::ifstream(data_folder / (file + ".json")));
      for (const auto& each : cases.items()) {
        found.push_back({file, each.key(), Graph::from_json(each.value().dump())});
      }
    }
    return found;
  }();
  return all;
}

const Recording& recording(const std::string& name) {
  const auto found = std::ranges::find(recordings(), name, &Recording::name);
  REQUIRE(found != recordings().end());
  return *found;
}

Tensors tensors_of(const Workspace& ws) {
  Tensors tensors;
  for (const std::string& name : ws.tensors()) {
    const ElementType element = detail::WorkspaceAccess::get(ws, name).type.element;
    tensors[name] = detail::visit_element(
        element, [&]<class T>(T /*zero*/) { return support::tensor_of(ws.value<T>(name)); });
  }
  return tensors;
}

Inputs inputs_like(const Tensors& tensors) {
  Inputs inputs;
  for (const auto& [name, tensor] : tensors) {
    inputs.push_back({name, {tensor.shape.begin(), tensor.shape.end()}, tensor.element});
  }
  return inputs;
}

/// As in tests/fixtures/mxnet_samples.py.
Tensor seeded(const std::string& name, const detail::Shape& shape) {
  constexpr std::int64_t prime = 2147483647;
  const std::int64_t count = shape.largest_volume();
  const std::int64_t fan_in = count / shape[0].fixed;
  const double scale = shape.rank > 1 ? std::sqrt(6.0 / double(fan_in)) : 0.125;
  const std::int64_t start = std::accumulate(name.begin(), name.end(), std::int64_t{0}) * 7919;
  Tensor tensor{float32, {}, std::vector<double>(std::size_t(count))};
  for (const Extent& extent : shape) tensor.shape.push_back(extent.fixed);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t bits = (start + i) * 48271 % prime;
    const double unit = double(bits * bits % prime) / prime;
    tensor.values[std::size_t(i)] = (name.ends_with("var") ? unit : 2 * unit - 1) * scale;
  }
  return tensor;
}

/// A file with the variables x, w, b, m and v, and as its head one op called "it".
Graph one_op(const std::string& op, const std::string& attributes, int arity) {
  std::string text = R"({"nodes": [)";
  for (const char* name : {"x", "w", "b", "m", "v"}) {
    text += std::string(R"({"op": "null", "inputs": [], "name": ")") + name + "\"},";
  }
  text += R"({"name": "it", "op": ")" + op + R"(", "attrs": {)" + attributes + R"(}, "inputs": [)";
  for (int i = 0; i < arity; ++i) text += (i > 0 ? ", [" : "[") + std::to_string(i) + ", 0, 0]";
  return Graph::from_json(text + R"(]}], "arg_nodes": [0, 1, 2, 3, 4], "heads": [[5, 0, 0]]})");
}

/// Unlike `==`, it tells the two zeros apart.
void check_with_signs(const Tensor& actual, const std::vector<double>& expected) {
  REQUIRE(actual.values == expected);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK(std::signbit(actual.values[i]) == std::signbit(expected[i]));
  }
}

}  // namespace

TEST_CASE("each op gives what MXNet gives") {
  REQUIRE(recordings().size() > 10);
  for (const Recording& each : recordings()) {
    DYNAMIC_SECTION(each.name) {
      const Tensors inputs = tensors_of(each.arrays("input"));
      const Tensors expected = tensors_of(each.arrays("output"));
      const Workspace weights = each.arrays("weight");
      const Graph& symbol = each.symbol;
      CHECK(mxnet::translate(symbol, inputs_like(inputs), weights).output_names() ==
            symbol.output_names());
      // Through a file, where the translation's nodes are checked as any others.
      Runner plan(Graph::from_json(mxnet::translate(symbol, inputs_like(inputs)).to_json()));
      for (const auto& [variable, value] : tensors_of(weights)) plan.set(variable, value);
      const std::vector<Tensor> outputs = plan(inputs);
      REQUIRE(outputs.size() == expected.size());
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        INFO("head " << i << ", " << symbol.output_names()[i]);
        CHECK(outputs[i].element == expected.at(std::to_string(i)).element);
        support::check_close(outputs[i], expected.at(std::to_string(i)), 1e-5);
      }
    }
  }
}

TEST_CASE("MXNet's sample files agree with PyTorch, with a batch chosen at the call") {
  const std::string name = GENERATE("v0.8-mlp-batchnorm", "v0.11-lstm", "v1.2-convnet", "v1.8-mlp");
  INFO(name);
  const support::Case expected = support::Fixture("mxnet_samples")[name];
  const Tensors data{{"data", expected.tensor("data")}};
  Inputs inputs = inputs_like(data);
  inputs[0].shape[name == "v0.11-lstm" ? 1 : 0] = upto<3>;
  const Graph graph = mxnet::translate(sample(name), inputs);

  Runner plan(graph);
  for (const GraphNode* variable : graph.inputs()) {
    if (variable->name() == "data") continue;
    plan.set(variable->name(), seeded(variable->name(), detail::declared_type(*variable).shape));
  }
  Tensor result = plan(data).at(0);
  for (double& value : result.values) value = std::log(value);
  support::check_close(result, expected.tensor("log_probabilities"));
}

TEST_CASE("MXNet's sample regression runs with its own .params") {
  Workspace ws;
  mxnet::load_params(ws, support::outside_file("mxnet/v0.11-linreg-0000.params"));
  Runner plan(mxnet::translate(sample("v0.11-linreg"), {{"data", {2, 2}}}, ws));
  for (const auto& [name, value] : tensors_of(ws)) plan.set(name, value);
  support::check_close(plan({{"data", {float32, {2, 2}, {1, 2, 3, -1}}}}).at(0),
                       {float32, {2, 1}, {5, 1}});
}

TEST_CASE("a symbol can be partitioned first, and a batch norm with a fixed gamma folds") {
  Workspace ws;
  mxnet::load_params(ws, data_folder / "net-0000.params");
  Graph symbol = load_graph(data_folder / "net-symbol.json");
  symbol.set_outputs({*symbol.find_node("softmax")});
  const auto pixels = read_npy<float>(data_folder / "net-input.npy");
  const auto scores = [&](const Graph& graph) {
    const GraphInput feeds[] = {{"x", pixels}};
    return support::tensor_of(support::compile_on("cpu", graph, ws)->run(feeds).get<float>());
  };
  const Inputs inputs{{"x", {8, 1, 4, 4}}};
  const Graph parts = partition(symbol, [](const GraphNode& node) { return node.op() != "relu"; });
  const Graph folded = GraphPasses().run("fold_batch_norm", mxnet::translate(parts, inputs), ws);
  CHECK_THAT(folded.to_json(), !ContainsSubstring("batch_norm"));
  CHECK(folded.output_names() == std::vector<std::string>{"softmax"});
  support::check_close(scores(folded), scores(mxnet::translate(symbol, inputs)));
}

TEST_CASE("in training, BatchNorm moves its statistics as MXNet does and a fixed gamma stays") {
  Graph graph = mxnet::translate(one_op("BatchNorm", "", 5), {{"x", {4, 1}}});
  const Symbol y = training(graph.symbol(graph.outputs()[0]));
  graph.add_output(y);
  graph.add_output(grad(sum(square(y)), graph.parameter<float>("b", {1})));
  Runner plan(graph);
  plan.set("w", {float32, {1}, {5}});
  plan.set("b", {float32, {1}, {0.5}});
  plan.set("m", {float32, {1}, {0}});
  plan.set("v", {float32, {1}, {1}});
  const auto results = plan({{"x", {float32, {4, 1}, {1, 2, 3, 4}}}});
  const double step = 1 / std::sqrt(1.25 + 1e-3);
  support::check_close(
      results[1],
      {float32, {4, 1}, {0.5 - 1.5 * step, 0.5 - 0.5 * step, 0.5 + 0.5 * step, 0.5 + 1.5 * step}});
  support::check_close(results[2], {float32, {1}, {4}});
  support::check_close(plan.value("m", float32), {float32, {1}, {0.25}});
  support::check_close(plan.value("v", float32), {float32, {1}, {1.025}});
}

TEST_CASE("in training, Dropout zeroes some elements and scales the others") {
  Graph graph = mxnet::translate(one_op("Dropout", R"("p": "0.75")", 1), {{"x", {1000}}});
  graph.add_output(training(graph.symbol(graph.outputs()[0])));
  const auto y = Runner(graph)({{"x", {float32, {1000}, std::vector(1000, 1.0)}}}).at(1).values;
  const auto kept = std::ranges::count(y, 4.0);
  CHECK(kept + std::ranges::count(y, 0.0) == 1000);
  CHECK(std::abs(kept - 250) < 60);
}

TEST_CASE("a first state takes a batch that is chosen at the call") {
  const Recording& cell = recording(GENERATE("cell_zoneout", "cell_conv_zoneout", "cell_fused"));
  const Tensors data = tensors_of(cell.arrays("input"));
  Inputs inputs = inputs_like(data);
  inputs[0].shape[0] = upto<7>;
  Runner plan(mxnet::translate(cell.symbol, inputs));
  for (const auto& [name, value] : tensors_of(cell.arrays("weight"))) plan.set(name, value);
  support::check_close(plan(data).at(0), tensors_of(cell.arrays("output")).at("0"), 1e-5);
}

TEST_CASE("in training, each row of a first state gets its own dropout mask") {
  Graph symbol = one_op("elemwise_add", "", 2);
  GraphNode& ones = symbol.add_node("ones", "_ones").set_attr("shape", "(0, 1)");
  symbol.find_node("it")->set_input(1, symbol.add_node("mask", "Dropout", {ones}));
  Graph graph = mxnet::translate(symbol, {{"x", {1000, 1}}});
  graph.add_output(training(graph.symbol(graph.outputs()[0])));
  const auto y = Runner(graph)({{"x", {float32, {1000, 1}, std::vector(1000, 0.0)}}}).at(1).values;
  CHECK(std::abs(std::ranges::count(y, 2.0) - 500) < 70);
}

TEST_CASE("an unknown length is inferred or refused, and never broadcast by mistake") {
  const auto beside_x = [](const std::string& op, const std::string& shape, const Inputs& inputs) {
    Graph symbol = one_op(op, "", 2);
    symbol.find_node("it")->set_input(1,
                                      symbol.add_node("first", "_ones").set_attr("shape", shape));
    Graph graph = mxnet::translate(symbol, inputs);
    const detail::Shape found = graph.symbol(graph.outputs()[0]).shape();
    return std::vector<Extent>(found.begin(), found.end());
  };
  using Extents = std::vector<Extent>;
  CHECK(beside_x("broadcast_add", "(0, 3)", {{"x", {2, 1}}}) == Extents{2, 3});
  CHECK(beside_x("broadcast_add", "(0, 3)", {{"x", {1, 3}}}) == Extents{1, 3});
  CHECK_THROWS_WITH(beside_x("elemwise_add", "(0, 3)", {{"x", {2, 1}}}),
                    ContainsSubstring("'first' must be [2, 1], but is [2, 3]"));
  CHECK_THROWS_WITH(beside_x("Concat", "(2, 0)", {{"x", {2, 1}}}),
                    ContainsSubstring("has an unknown length that cannot be inferred"));
  CHECK_THROWS_WITH(beside_x("ROIPooling", "(0, 3)", {{"x", {2, 1}}}),
                    ContainsSubstring("the op 'ROIPooling' is not supported"));
}

TEST_CASE("under NumPy's rules for shapes, a 0 is an empty axis") {
  const Graph symbol = Graph::from_json(R"json({"nodes": [
    {"op": "null", "name": "x", "inputs": []},
    {"op": "_ones", "name": "empty", "attrs": {"shape": "(2, 0)"}, "inputs": []},
    {"op": "Concat", "name": "it", "inputs": [[0, 0, 0], [1, 0, 0]]}],
    "heads": [[2, 0, 0]], "attrs": {"is_np_shape": ["int", 1]}})json");
  const Tensor x{float32, {2, 1}, {3, 4}};
  support::check_close(Runner(mxnet::translate(symbol, {{"x", {2, 1}}}))({{"x", x}}).at(0), x);
}

TEST_CASE("an input that the file declares as integers is one, unless it is given a type") {
  Graph symbol = one_op("_div_scalar", R"("scalar": "2")", 1);
  symbol.find_node("x")->set_attr("__dtype__", "4");
  const Tensors data{{"x", {float32, {2}, {3, -5}}}};
  support::check_close(Runner(mxnet::translate(symbol, {{"x", {2}}}))(data).at(0),
                       {int32, {2}, {1, -2}});
  support::check_close(Runner(mxnet::translate(symbol, {{"x", {2}, float32}}))(data).at(0),
                       {float32, {2}, {1.5, -2.5}});
}

TEST_CASE("arithmetic that would truncate an operand, or divide integers by 0, is refused") {
  const Inputs mixed{{"x", {2}, int32}, {"w", {2}, float32}};
  CHECK_THROWS_WITH(mxnet::translate(one_op("elemwise_mul", "", 2), mixed),
                    ContainsSubstring("'w' must be of "));
  CHECK_THROWS_WITH(mxnet::translate(one_op("broadcast_mod", "", 2), mixed),
                    ContainsSubstring("one element type"));
  CHECK_THROWS_WITH(mxnet::translate(one_op("_div_scalar", R"("scalar": "0.5")", 1), mixed),
                    ContainsSubstring("divides integers by 0"));
}

TEST_CASE("a remainder is exact for any two finite numbers") {
  const auto check = []<class T, class Bits>(T /*zero*/, Bits /*zero*/) {
    constexpr ElementType element = detail::element_type_of<T>;
    constexpr std::int64_t count = 2000;
    std::mt19937_64 random(1);
    Tensor x{element, {count}, {}};
    Tensor w = x;
    std::vector<double> expected;
    while (std::cmp_less(expected.size(), count)) {
      const auto a = double(std::bit_cast<T>(Bits(random())));
      const auto b = double(std::bit_cast<T>(Bits(random())));
      if (!std::isfinite(a) || !std::isnormal(T(b))) continue;
      const double rest = std::fmod(a, b);
      x.values.push_back(a);
      w.values.push_back(b);
      expected.push_back(T(rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest));
    }
    const Tensors data{{"x", x}, {"w", w}};
    Runner plan(mxnet::translate(one_op("_mod", "", 2), inputs_like(data)));
    CHECK(plan(data).at(0).values == expected);
  };
  check(float{}, std::uint32_t{});
  check(double{}, std::uint64_t{});
}

TEST_CASE("a remainder has the derivatives of a - b * floor(a / b)") {
  const ElementType element = GENERATE(float32, float64);
  Graph graph = mxnet::translate(one_op("_mod", "", 2),
                                 {{"x", {upto<4>}, element}, {"w", {upto<4>}, element}});
  const Symbol total = sum(graph.symbol(graph.outputs()[0]));
  for (const char* name : {"x", "w"})
    graph.add_output(grad(total, graph.symbol(*graph.find_node(name))));
  const auto results =
      Runner(graph)({{"x", {element, {4}, {7, -7, -4, 1}}}, {"w", {element, {4}, {2, 2, 2, 0}}}});
  support::check_close(results[1], {element, {4}, {1, 1, 1, 0}});
  support::check_close(results[2], {element, {4}, {-3, 4, 2, 0}});
}

// The expected values of these two are what MXNet 1.9.1 gives.
TEST_CASE("a remainder of zero has MXNet's sign") {
  const Tensors data{{"x", {float32, {7}, {-4, 4, -4, 4, -0.0, -0.0, -1}}},
                     {"w", {float32, {7}, {2, 2, -2, -2, 2, -2, 0}}}};
  Runner plan(mxnet::translate(one_op("_mod", "", 2), inputs_like(data)));
  check_with_signs(plan(data).at(0), {0, 0, -0.0, 0, -0.0, 0, 0});
}

TEST_CASE("rounding keeps the sign of a zero, and has a gradient of zero") {
  const Tensors data{{"x", {float32, {6}, {-0.0, -0.25, 0.25, -0.5, 0.5, 2.5}}}};
  const auto check = [&](const std::string& op, const std::vector<double>& expected) {
    INFO(op);
    Graph graph = mxnet::translate(one_op(op, "", 1), inputs_like(data));
    const Symbol total = sum(graph.symbol(graph.outputs()[0]));
    graph.add_output(grad(total, graph.symbol(*graph.find_node("x"))));
    const auto results = Runner(graph)(data);
    check_with_signs(results[0], expected);
    CHECK(results[1].values == std::vector<double>(6));
  };
  check("floor", {-0.0, -1, 0, -1, 0, 2});
  check("ceil", {-0.0, -0.0, 1, -0.0, 1, 3});
  check("trunc", {-0.0, -0.0, 0, -0.0, 0, 2});
  check("round", {-0.0, -0.0, 0, -1, 1, 3});
  check("rint", {-0.0, -0.0, 0, -1, 0, 2});
}

TEST_CASE("argmax over axis -1 is over all axes in a file from before 0.9.5") {
  Graph graph = mxnet::translate(one_op("argmax", R"("axis": "-1")", 1), {{"x", {2, 2}}});
  CHECK(Runner(graph)({{"x", {float32, {2, 2}, {1, 0, 5, 2}}}}).at(0).values == std::vector{2.0});
}

TEST_CASE("odd attributes, ops and edges are translated or refused, and do nothing worse") {
  const std::vector<std::string> odd{
      "0",  "-1",     "7",          "2147483647",   "-2147483648",
      "()", "(0, 0)", "(-4, 0, 0)", "(1, None, 9)", "(2147483647, 2147483647)",
      "",   "None",   "nan",        "True",         "(1,1,1,1,1,1,1,1)"};
  std::mt19937 random(1);
  int refused = 0;
  int translated = 0;
  for (const Recording& each : recordings()) {
    const Inputs inputs = inputs_like(tensors_of(each.arrays("input")));
    for (int trial = 0; trial < 40; ++trial) {
      Graph symbol = each.symbol;
      const auto any_node = [&]() -> GraphNode& {
        return symbol.get_node(random() % symbol.size());
      };
      GraphNode& node = any_node();
      if (trial % 4 == 0) {
        node.set_op(std::string(any_node().op()));
      } else if (trial % 4 == 1 && !node.inputs().empty()) {
        node.set_input(random() % node.inputs().size(), any_node());
      } else if (const GraphNode& donor = trial % 4 == 2 ? node : any_node();
                 !donor.attrs().empty()) {
        const auto chosen = std::next(donor.attrs().begin(), long(random() % donor.attrs().size()));
        node.set_attr(std::string(chosen->first), odd[random() % odd.size()]);
      }
      try {
        mxnet::translate(symbol, inputs).check();
        ++translated;
      } catch (const GraphError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 100);
  CHECK(translated > 100);
}

TEST_CASE("tuples mean the same however they are spelt") {
  const auto translated = [](const std::string& kernel) {
    const Graph symbol = one_op("Pooling", R"("kernel": ")" + kernel + '"', 1);
    return mxnet::translate(symbol, {{"x", {1, 1, 5, 5}}}).to_string();
  };
  for (const char* kernel : {"[3, 2]", "(3L, 2L)", " ( 3 , 2, ) "}) {
    CHECK(translated(kernel) == translated("(3,2)"));
  }
  CHECK(translated("(2,3)") != translated("(3,2)"));
}

TEST_CASE("what cannot be honoured fails by the name of its node") {
  const auto refuses = [](const std::string& op, const std::string& attributes, int arity,
                          const std::string& cause) {
    const Graph symbol = one_op(op, attributes, arity);
    CHECK_THROWS_MATCHES(
        mxnet::translate(symbol, {{"x", {1, 4, 5, 5}}}), GraphError,
        MessageMatches(ContainsSubstring("node 'it': ") && ContainsSubstring(cause)));
  };
  const std::string conv = R"x("num_filter": "2", "kernel": "(3, 3)", )x";
  refuses("ROIPooling", "", 2, "the op 'ROIPooling' is not supported");
  refuses("relu", R"("novelty": "1")", 1, "'novelty' = '1' is not supported");
  refuses("relu", "", 2, "too many inputs");
  refuses("Activation", "", 1, "it needs 'act_type'");
  refuses("Activation", R"("act_type": "swish")", 1, "'act_type' = 'swish' is not supported");
  refuses("FullyConnected", R"("num_hidden": "3")", 2, "too few inputs");
  refuses("FullyConnected", R"("num_hidden": "3x")", 3, "'num_hidden' must be");
  refuses("FullyConnected", R"("num_hidden": "-3")", 3, "'num_hidden' must be from 1");
  refuses("FullyConnected", R"("num_hidden": "3", "no_bias": "Maybe")", 3, "a truth value");
  refuses("Convolution", conv + R"("layout": "NHWC")", 3, "'layout' = 'NHWC' is not supported");
  refuses("Convolution", conv + R"("num_group": "3")", 3, "must divide the channels");
  refuses("Convolution", conv + R"x("stride": "(0, 1)")x", 3, "must be positive");
  refuses("Convolution", conv + R"x("dilate": "(3, 3)")x", 3, "the kernel must fit");
  refuses("Pooling", R"("pool_type": "lp")", 1, "'pool_type' = 'lp' is not supported");
  refuses("Pooling_v1", R"x("kernel": "(2, 2)", "count_include_pad": "False")x", 1,
          "'count_include_pad' = ");
  refuses("clip", R"("a_min": "3", "a_max": "1")", 1, "'a_min' cannot be above 'a_max'");
  refuses("_plus_scalar", R"("is_int": "Maybe")", 1, "a truth value");
  refuses("BatchNorm", R"("output_mean_var": "True")", 5, "output_mean_var");
  refuses("BatchNorm", R"("axis": "4")", 5, "has no axis 4");
  refuses("Reshape", R"x("shape": "(0, -4, 3, -1, -2)")x", 1, "-4 cannot split 4");
  refuses("Reshape", R"x("shape": "(-2, 0)")x", 1, "more axes than the operand has");
  refuses("Reshape", R"x("shape": "(2147483647, 2147483647, 9)")x", 1, "at most 2^48");
  refuses("RNN", R"("mode": "gru", "state_size": "2", "num_layers": "1", "projection_size": "1")",
          3, "projection_size");
  refuses("broadcast_mul", "", 2, "'w' is not an input, and its shape does not follow");
}

TEST_CASE("loaded weights settle shapes, and must be present and fit") {
  const Workspace weights = recording("dense").arrays("input");  // x, of [2, 3, 2]
  const auto translate = [&](const Graph& symbol, const Inputs& inputs) {
    return mxnet::translate(symbol, inputs, weights);
  };
  Runner plan(translate(one_op("broadcast_mul", "", 2), {{"w", {1}}}));
  plan.set("x", support::tensor_of(weights.value("x")));
  CHECK(plan({{"w", {float32, {1}, {2}}}}).at(0).shape == support::Dims{2, 3, 2});
  CHECK_THROWS_WITH(translate(one_op("elemwise_mul", "", 2), {}),
                    ContainsSubstring("'w', [2, 3, 2], is neither an input nor among the weights"));
  CHECK_THROWS_WITH(translate(one_op("elemwise_mul", "", 2), {{"w", {3}}}),
                    ContainsSubstring("'w' must be [2, 3, 2], but is [3]"));
  CHECK_THROWS_WITH(translate(one_op("relu", "", 1), {{"data", {3}}}),
                    ContainsSubstring("no variable 'data'"));
}

TEST_CASE("a translated weight that was never loaded or set stops a call") {
  const Graph translated = mxnet::translate(one_op("elemwise_mul", "", 2), {{"x", {2}}});
  const Graph graph = GENERATE_REF(translated, Graph::from_json(translated.to_json()));
  const std::vector<float> x{1, 2};
  const auto has_no_value = ContainsSubstring("the weight 'w' has no value");
  Workspace ws;
  auto plan = compile(graph, ws);
  CHECK_THROWS_WITH(plan({{"x", x}}), has_no_value);
  const testing::ScratchFolder folder;
  CHECK_THROWS_WITH(save(ws, folder.path() / "zeros"), ContainsSubstring("'w' was never loaded"));
  ws.create_tensor<float>("x", {2});
  CHECK_THROWS_WITH(ws.run_graph(ws.create_graph(graph)), has_no_value);
  ws.set("w", {0.0f, 3.0f});
  CHECK(plan({{"x", x}}).get<float>()[1] == 6);

  Workspace unloaded;
  compile(graph, unloaded);
  plan.use_weights(unloaded);
  CHECK_THROWS_WITH(plan({{"x", x}}), has_no_value);

  Graph from_scratch = graph;
  from_scratch.parameter<float>("w", {2}, init::constant(5));
  Workspace fresh;
  auto initialised = compile(from_scratch, fresh);
  CHECK(initialised({{"x", x}}).get<float>()[1] == 10);
}
