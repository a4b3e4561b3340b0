// Rearranging, indexing, einsum, resampling and volumes, against PyTorch's values and gradients.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using checks::ContainsSubstring;
using checks::message_of;
using support::check_values;
using support::Runner;
using support::Symbols;

namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// An op with its attributes, from words such as "roll shifts=(1,2) axes=(0,1)".
struct Spelt {
  std::string op;
  std::vector<NodeAttribute> attributes;

  explicit Spelt(const std::string& text) {
    std::istringstream words(text);
    words >> op;
    for (std::string word; words >> word;) {
      const std::size_t equals = word.find('=');
      attributes.push_back(
          detail::parse_attribute(word.substr(0, equals), word.substr(equals + 1)));
    }
  }
};

/// Checks a case in double with static lengths. Then checks it in float with a size of its own for
/// each axis, as far as the sizes last, and after a trip through a graph file.
void check_node(const support::Case& expected, const Spelt& node) {
  for (const bool is_static : {true, false}) {
    CAPTURE(is_static);
    Graph graph;
    Symbols operands;
    int sizes = 0;
    for (const auto& [name, given] : expected.tensors("input")) {
      const bool is_weight = node.op.starts_with("conv") && !operands.empty();
      std::vector<Extent> shape(given.shape.begin(), given.shape.end());
      for (Extent& length : shape) {
        if (is_static || is_weight || length == 1 || sizes == 8) continue;
        length = named_size("n" + std::to_string(sizes++), length.fixed + 5);
      }
      const ElementType real = is_static ? float64 : float32;
      operands.push_back(support::add_input(
          graph, name, detail::is_floating(given.element) ? real : given.element, shape));
    }
    graph.add_output(graph.apply(node.op, operands, node.attributes));
    if (!is_static) graph = Graph::from_json(graph.to_json());
    const Symbol y = graph.symbol(graph.outputs()[0]);
    graph.set_outputs({});
    expected.check(graph, {y});
  }
}

/// Checks the cases that `Cases.add_op` recorded, and returns the names of their ops.
std::set<std::string> check_nodes(const support::Fixture& fixture) {
  std::set<std::string> ops;
  for (const auto& [name, expected] : fixture.cases()) {
    if (name.find(' ') == std::string::npos) continue;
    const Spelt node(name.substr(name.find(' ')));
    ops.insert(node.op);
    CAPTURE(name);
    check_node(expected, node);
  }
  return ops;
}

}  // namespace

TEST_CASE("rearranging, indexing and einsum match PyTorch, at static and run-time lengths") {
  CHECK(check_nodes(support::Fixture("indexing")).size() == 12);
}

TEST_CASE("resampling, adaptive pooling and volumes match PyTorch, likewise") {
  CHECK(check_nodes(support::Fixture("images")).size() == 12);
}

TEST_CASE("einsum contracts by matmuls, cheapest first, and copies no operand that lies in order") {
  Graph graph;
  const Symbol a = graph.input<float>("a", {100, 200});
  const Symbol b = graph.input<float>("b", {200, 10, 30});
  graph.add_output(einsum<"ij,jkl,kl->i">(a, b, graph.input<float>("c", {10, 30})));
  const Runner plan(graph);
  CHECK(plan.kernel_count() == 2);
  CHECK(plan.arena_bytes() < 100 * 300 * sizeof(float));
  CHECK_THAT(plan.explain(), ContainsSubstring("matmul"));
}

TEST_CASE("nearest interpolation by a whole factor gathers nothing") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2, 3, upto<8, "h">, 5});
  graph.add_output(interpolate<with_scale_factor<2, 3>>(x));
  graph.add_output(interpolate<with_size<3 * upto<8, "h">, 5>, "nearest-exact">(x));
  CHECK_THAT(Runner(graph).explain(), !ContainsSubstring("take"));
  graph.add_output(interpolate<with_scale_factor<1.5>>(x));
  CHECK_THAT(Runner(graph).explain(), ContainsSubstring("take"));
}

TEST_CASE("nearest interpolation breaks ties as PyTorch does") {
  Graph graph;
  const auto ramp = [&](const char* name, int length) {
    return cumsum<2>(graph.parameter<float>(name, {1, 1, length}, init::constant(1))) - 1;
  };
  graph.add_output(interpolate<with_size<22>>(ramp("a", 26)));
  graph.add_output(interpolate<with_scale_factor<2.3>, "nearest-exact">(ramp("b", 16)));
  const auto y = Runner(graph)({});
  check_values(y[0],
               {0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 18, 20, 21, 22, 23, 24});
  check_values(y[1], {0, 0, 1, 1, 1, 2,  2,  3,  3,  4,  4,  5,  5,  5,  6,  6,  7,  7,
                      8, 8, 8, 9, 9, 10, 10, 11, 11, 11, 12, 12, 13, 13, 14, 14, 14, 15});
}

TEST_CASE("interpolate takes its size from another input") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {1, 1, upto<4, "from">});
  const Symbol like = graph.input<float>("like", {upto<8, "to">});
  graph.add_output(interpolate<with_size<upto<8, "to">>, "linear", align_corners>(x) + like);
  Runner plan(graph);
  const auto resized = [&](std::int64_t length) {
    const support::Tensor zeros{float32, {length}, std::vector<double>(std::size_t(length))};
    return plan({{"x", {float32, {1, 1, 3}, {0, 4, 12}}}, {"like", zeros}})[0];
  };
  check_values(resized(5), {0, 2, 4, 8, 12});
  check_values(resized(2), {0, 12});
  check_values(resized(1), {0});
  CHECK_THROWS_AS(resized(0), DataError);
}

TEST_CASE("grid_sample reads nothing outside its input, whatever the grid holds") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {1, 1, 3});
  const Symbol grid = graph.input<float>("grid", {1, 5, 1});
  graph.add_output(grid_sample<"linear", "zeros", align_corners>(x, grid));
  graph.add_output(grid_sample<"cubic", "border", align_corners>(x, grid));
  graph.add_output(grid_sample<"nearest", "reflection", align_corners>(x, grid));
  const auto y =
      Runner(graph)({{"x", {float32, {1, 1, 3}, {1, 2, 4}}},
                     {"grid", {float32, {1, 5, 1}, {not_a_number, inf, -inf, 0x1p100, 0}}}});
  check_values(y[0], {1, 0, 0, 0, 2});
  check_values(y[1], {1, 4, 1, 4, 2});
  check_values(y[2], {1, 1, 1, 1, 2});
}

TEST_CASE("an index beyond either end throws, and is named as it was given") {
  const std::vector<Symbol (*)(Symbol, Symbol)> uses{
      [](Symbol x, Symbol i) { return index(x, i * 0, i); },
      [](Symbol x, Symbol i) { return index_put<1>(x, i, 1); },
      [](Symbol x, Symbol i) { return scatter<1>(x, unsqueeze<0>(i), 1); }};
  for (const auto use : uses) {
    Graph graph;
    graph.add_output(use(graph.input<float>("x", {1, 3}), graph.input<std::int64_t>("i", {2})));
    Runner plan(graph);
    for (const int bad : {-4, 3}) {
      const support::Tensors inputs{{"x", {float32, {1, 3}, {1, 2, 3}}},
                                    {"i", {int64, {2}, {0, double(bad)}}}};
      CHECK_THAT(
          message_of<DataError>([&] { plan(inputs); }),
          ContainsSubstring("index " + std::to_string(bad)) && ContainsSubstring("length 3"));
    }
  }
}

TEST_CASE("a call is refused if a run-time axis is too short for the op") {
  for (const char* text : {"pad mode=reflect widths=(0,1)", "pad mode=circular widths=(2,0)",
                           "pixel_unshuffle factor=2", "interpolate scale_factor=0.5"}) {
    CAPTURE(text);
    const Spelt node(text);
    Graph graph;
    const Symbol x = graph.input<float>("x", {1, 2, upto<4, "length">});
    graph.add_output(graph.apply(node.op, {x}, node.attributes));
    Runner plan(graph);
    CHECK_NOTHROW(plan({{"x", {float32, {1, 2, 2}, {1, 2, 3, 4}}}}));
    CHECK_THAT(message_of<DataError>([&] { plan({{"x", {float32, {1, 2, 1}, {1, 2}}}}); }),
               ContainsSubstring("length is 1") || ContainsSubstring("length = 1"));
  }
}

TEST_CASE("indexing and image ops refuse bad operands and attributes") {
  Graph graph;
  const Symbol row = graph.input<float>("row", {3});
  const Symbol matrix = graph.input<float>("matrix", {2, 3});
  const Symbol image = graph.input<float>("image", {1, 2, 3, 4});
  const Symbol volume = graph.input<float>("volume", {2, 2, 3, 3, 3});
  const Symbol pair = graph.input<std::int64_t>("pair", {2});
  const Symbol triple = cast<std::int64_t>(row);
  const auto refuses = [&](const std::string& text, const Symbols& operands, const char* rule) {
    const Spelt node(text);
    CHECK_THAT(message_of<GraphError>([&] { graph.apply(node.op, operands, node.attributes); }),
               ContainsSubstring(node.op + ": ") && ContainsSubstring(rule));
  };
  refuses("roll shifts=(1,2) axes=0", {matrix}, "one shift for each axis");
  refuses("roll shifts=1 axes=2", {matrix}, "one of the operand's");
  refuses("roll shifts=-9223372036854775807", {matrix}, "32 bits");
  refuses("repeat_interleave repeats=-1", {row}, "'repeats' must be");
  refuses("pixel_shuffle factor=2", {image}, "must divide the channels");
  refuses("pixel_unshuffle factor=2", {image}, "must divide the height");
  refuses("pixel_shuffle factor=0", {image}, "'factor' must be");
  refuses("pad mode=reflect widths=(3,0)", {row}, "less than its axis");
  refuses("pad mode=circular widths=(0,4)", {row}, "more than its axis");
  refuses("pad mode=mirror widths=(1,1)", {row}, "the mode must be");
  refuses("pad widths=(1,1)", {row}, "fill value");
  refuses("tril", {row}, "at least two axes");
  refuses("diagonal axes=(1,-1)", {matrix}, "cannot be repeated");
  refuses("diagonal axes=0", {matrix}, "two 'axes'");
  refuses("scatter", {row, triple, matrix}, "the operand's rank");
  refuses("index axis=1", {matrix, pair, pair}, "more indices than axes");
  refuses("index", {matrix, pair, triple}, "broadcast together");
  refuses("index", {matrix, row > 0}, "integer type");
  refuses("index", {volume, cast<std::int64_t>(image)}, "at most 6 axes");
  refuses("index_put", {row, triple, matrix}, "must broadcast to");
  refuses("einsum equation=ij,j", {matrix}, "one term for each operand");
  refuses("einsum equation=i", {matrix}, "one subscript for each axis");
  refuses("einsum equation=ijk...", {matrix}, "one subscript for each axis");
  refuses("einsum equation=i..j", {matrix}, "must be letters");
  refuses("einsum equation=ii", {matrix}, "one length");
  refuses("einsum equation=ij,i", {matrix, row}, "one length");
  refuses("einsum equation=ij->k", {matrix}, "one of an operand's");
  refuses("einsum equation=ij->ii", {matrix}, "repeated in the output");
  refuses("einsum equation=abcde,fg", {volume, matrix}, "at most 6 axes");
  refuses("interpolate", {image}, "a size or a scale factor");
  refuses("interpolate size=2 scale_factor=2", {image}, "a size or a scale factor");
  refuses("interpolate scale_w=2", {image}, "a size or a scale factor");
  refuses("interpolate scale_factor=nan", {image}, "from 1/1024 to 1024");
  refuses("interpolate scale_factor=0.25", {image}, "empty spatial axis");
  refuses("interpolate size=2 align_corners=1", {image}, "a linear or a cubic mode");
  refuses("interpolate size=2 mode=trilinear", {image}, "the mode must be");
  refuses("interpolate size=2", {matrix}, "1 to 3 spatial axes");
  refuses("grid_sample", {image, image}, "a coordinate for each");
  refuses("grid_sample padding_mode=wrap", {volume, volume}, "the padding mode");
  refuses("adaptive_max_pool2d size=(1,0)", {image}, "from 1 to 2^20");
  refuses("adaptive_avg_pool3d size=(1,2)", {volume}, "one per axis");
  refuses("max_pool3d kernel=(2,2)", {volume}, "one per axis");
  refuses("avg_pool3d kernel=(4,1,1)", {volume}, "must fit");
  refuses("conv3d", {image, image}, "the weight must have");
  refuses("conv_transpose3d output_padding=(1,0,0)", {volume, volume}, "less than the stride");
}
