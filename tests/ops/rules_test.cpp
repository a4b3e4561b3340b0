// What the ops refuse, and how they say so.

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::Runner;

namespace {

using Shape = std::vector<Extent>;

/// The message of the GraphError that `action` throws.
std::string complaint(const auto& action) {
  try {
    action();
  } catch (const GraphError& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace

TEST_CASE("a type error names the op, the rule and the shapes") {
  Graph graph;
  const Symbol a = graph.input<float>("a", {4, 8});
  const Symbol b = graph.input<float>("b", {7, 2});
  const Symbol rows = graph.input<float>("rows", {upto<4>, 8});
  const Symbol wide = graph.input<double>("wide", {4, 8});
  const Symbol whole = graph.input<std::int32_t>("whole", {4, 8});
  const Symbol flag = graph.input<bool>("flag");
  const Symbol empty = graph.input<float>("empty", {0});

  CHECK(complaint([&] { matmul(a, b); }) ==
        "matmul: inner sizes must agree; got float[4, 8] and float[7, 2]");
  CHECK(complaint([&] { a + rows; }) ==
        "add: shapes must broadcast together; got float[4, 8] and float[upto<4>, 8]");
  CHECK(complaint([&] { sum<2>(a); }) ==
        "sum: the axis must be one of the operand's; got float[4, 8] with axes = 2");

  const auto refuses = [&](const std::string& op, const std::vector<Symbol>& operands,
                           const std::vector<NodeAttribute>& attributes, const char* rule) {
    const std::string message = complaint([&] { graph.apply(op, operands, attributes); });
    CHECK_THAT(message, Catch::Matchers::StartsWith(op + ": ") && ContainsSubstring(rule));
    for (const Symbol operand : operands) {
      CHECK_THAT(message,
                 ContainsSubstring(std::string(detail::concatenate(operand.shape()).view())));
    }
  };
  refuses("mul", {a, wide}, {}, "element types must agree");
  refuses("add", {flag, flag}, {}, "not bool");
  refuses("add", {a}, {}, "number of operands");
  refuses("div", {whole, whole}, {}, "float or double");
  refuses("logical_not", {a}, {}, "must be bool");
  refuses("where", {a, a, a}, {}, "condition must be bool");
  refuses("cast", {a}, {{"to", "half"}}, "element type");
  refuses("mean", {whole}, {}, "float or double");
  refuses("sum", {a}, {{"axes", {1, -1}}}, "repeated");
  refuses("max", {empty}, {}, "cannot be empty");
  refuses("softmax", {a}, {{"axis", -3}}, "axis");
  refuses("reshape", {a}, {{"shape", {5, -1}}}, "must divide");
  refuses("reshape", {a}, {{"shape", {-1, -1}}}, "only one");
  refuses("reshape", {rows}, {{"shape", {4, 8}}}, "number of elements");
  refuses("reshape", {a}, {{"shape", {1, 1, 1, 1, 1, 4, 8}}}, "at most 6");
  refuses("broadcast_to", {a}, {{"shape", {8}}}, "must broadcast");
  refuses("transpose", {a}, {{"axes", {0}}}, "two to swap");
  refuses("tile", {a}, {{"repeats", {-1}}}, "repeats");
  refuses("slice", {a}, {{"step", 0}}, "step");
  refuses("slice", {rows}, {{"stop", upto<4> + 1}}, "within the axis");
  refuses("split", {a}, {{"sections", 3}}, "must divide");
  refuses("pad", {a, sum(a)}, {{"widths", {1}}}, "pair");
  refuses("pad", {a, sum(a)}, {{"widths", {1, -1}}}, "negative");
  refuses("concat", {a, b}, {}, "every other axis");
  refuses("gather", {a, a}, {}, "integer");
  refuses("gather", {b, whole}, {}, "longer");
  refuses("linear", {a, b}, {}, "[out, in]");
  refuses("layer_norm", {a, b}, {}, "last axes");
  refuses("cross_entropy", {a, whole}, {}, "labels");
  refuses("mse_loss", {a, b}, {}, "shapes must agree");
  refuses("grad", {a, a}, {}, "scalar");
  refuses("assign", {a, b}, {}, "variable's type");

  // Each of these would otherwise be read as the attribute's default, or as part of its value.
  refuses("softmax", {a}, {{"axis", 0.5}}, "'axis'");
  refuses("concat", {a, a}, {{"axis", "last"}}, "'axis'");
  refuses("gather", {a, whole}, {{"axis", {0, 1}}}, "'axis'");
  refuses("sum", {a}, {{"axes", 1.0}}, "'axes'");
  refuses("sum", {a}, {{"keepdim", "true"}}, "'keepdim'");
  refuses("slice", {rows}, {{"step", upto<4> - 1}}, "'step'");
  refuses("tile", {a}, {{"repeats", 2.0}}, "'repeats'");
  refuses("pad", {a, sum(a)}, {{"widths", "same"}}, "'widths'");
  refuses("layer_norm", {a}, {{"eps", "small"}}, "'eps'");
  refuses("layer_norm", {a}, {{"eps", -1.0}}, "'eps'");

  CHECK_THAT(complaint([&] { whole * 0.5; }), ContainsSubstring("int32"));
  CHECK_THAT(complaint([&] { cast<std::uint8_t>(a) + 256; }), ContainsSubstring("uint8"));
  CHECK_THAT(complaint([&] { graph.apply("frobnicate", {a}); }), ContainsSubstring("frobnicate"));
}

TEST_CASE("a whole number serves as a real attribute") {
  Graph graph;
  graph.add_output(graph.apply("layer_norm", {graph.input<float>("x", {2})}, {{"eps", 3}}));
  support::check_values(Runner(graph)({{"x", {float32, {2}, {0, 2}}}})[0], {-0.5, 0.5}, 1e-6);
}

TEST_CASE("a call is refused if n is too small for an op") {
  static constexpr Extent n = upto<4>;
  using Function = Symbol (*)(Symbol);
  for (const Function function : std::initializer_list<Function>{
           [](Symbol x) { return slice<0, 2>(x); }, [](Symbol x) { return slice<0, -2>(x); },
           [](Symbol x) { return max(slice<0, 1>(x)); },
           [](Symbol x) { return gather<1>(reshape<-1, 1>(x), broadcast_to<2, 1>(argmax(x) * 0)); },
           [](Symbol x) { return broadcast_to<n - 2>(sum(x)); }}) {
    Graph graph;
    graph.add_output(function(graph.input<float>("x", {n})));
    INFO(graph);
    Runner plan(graph);
    CHECK_THROWS_AS(plan({{"x", {float32, {1}, {1}}}}), DataError);
    support::check_graph(graph);
  }
}

TEST_CASE("an index out of range is refused on every lane") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {3});
  graph.add_output(gather<0>(x, graph.input<std::int64_t>("at", {19})));
  Runner plan(graph);
  for (const double bad : {-1.0, 3.0, 0x1p32, -0x1p63}) {
    for (std::size_t lane = 0; lane < 19; ++lane) {
      support::Tensor at{int64, {19}, std::vector<double>(19, 2)};
      at.values[lane] = bad;
      CHECK_THROWS_AS(plan({{"x", {float32, {3}, {1, 2, 3}}}, {"at", at}}), DataError);
    }
  }
}

TEST_CASE("any operands and attributes give a GraphError or a node that compiles") {
  const std::vector<const char*> ops{
      "cast",    "reshape",    "broadcast_to",  "transpose", "tile",  "slice",  "split",  "pad",
      "concat",  "gather",     "sum",           "mean",      "max",   "argmin", "matmul", "linear",
      "softmax", "layer_norm", "cross_entropy", "mse_loss",  "where", "clamp",  "add"};
  const Shape numbers{0,
                      0,
                      1,
                      1,
                      2,
                      2,
                      3,
                      -1,
                      -1,
                      -2,
                      6,
                      -7,
                      64,
                      INT32_MAX,
                      INT32_MIN,
                      INT64_MAX,
                      INT64_MIN,
                      std::int64_t{1} << 40,
                      upto<4>,
                      upto<4> - 2,
                      upto<5>,
                      1 - upto<4>,
                      Extent(0, INT64_MAX, 4),
                      Extent(INT64_MIN, 1, 4),
                      Extent(0, 1, 0),
                      Extent(0, 1, -4),
                      Extent(1, 1, INT64_MAX)};
  const std::vector<Shape> shapes{
      {}, {}, {0}, {3}, {2, 3}, {3, 3}, {upto<4>, 3}, {upto<4>, upto<4>}, {1, 2, 1, 2, 1, 3}};
  std::mt19937_64 random(1);
  const auto one_of = [&](const auto& items) { return items[random() % items.size()]; };

  int accepted = 0;
  for (int trial = 0; trial < 6000; ++trial) {
    Graph graph;
    const char* op = one_of(ops);
    std::vector<Symbol> operands(one_of(std::vector<std::size_t>{0, 1, 1, 1, 1, 2, 2, 3}));
    for (Symbol& operand : operands) {
      const ElementType element = one_of(std::vector{float32, float32, float32, int32, boolean});
      operand =
          support::add_input(graph, "x" + std::to_string(graph.size()), element, one_of(shapes));
    }
    std::map<std::string_view, Shape> settings;
    for (const char* key : {"start", "stop", "step", "sections", "keepdim"}) {
      if (random() % 3 == 0) settings[key] = {one_of(numbers)};
    }
    const bool one_axis = random() % 3 == 0;  // no op takes both
    if (one_axis) settings["axis"] = {one_of(numbers)};
    for (const std::string_view key : {"axes", "shape", "repeats", "widths"}) {
      if (key == "axes" && (one_axis || random() % 2 == 0)) continue;
      Shape list(one_of(std::vector<std::size_t>{0, 1, 1, 2, 2, 3, 7}));
      for (Extent& number : list) number = one_of(numbers);
      settings[key] = list;
    }
    CAPTURE(trial, op);
    Symbol y{};
    // The op is offered them again without each one that it says it does not have.
    std::string fault;
    const auto is_unknown = [&fault](const auto& setting) {
      return fault.find(detail::spell("no attribute '", setting.first, "'")) != std::string::npos;
    };
    do {
      std::vector<NodeAttribute> attributes;
      attributes.reserve(settings.size());
      for (const auto& [key, values] : settings) attributes.emplace_back(key, values);
      fault = complaint([&] { y = graph.apply(op, operands, attributes); });
    } while (std::erase_if(settings, is_unknown) > 0);
    if (fault != "nothing was thrown") continue;
    ++accepted;
    INFO(graph);
    graph.add_output(y);
    REQUIRE(y.shape().largest_volume() >= 0);
    if (y.shape().largest_volume() < 10000) CHECK_NOTHROW(Runner(graph));
  }
  CHECK(accepted > 300);
}
