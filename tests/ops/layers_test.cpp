// Gated and piecewise activations, instance norm, the options of losses, recurrent cells and
// sequences of unequal length, against PyTorch's values and gradients.

#include <cstdint>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using checks::ContainsSubstring;
using checks::message_of;
using nn::Reduction;
using support::check_close;
using support::check_values;
using support::Runner;
using support::Symbols;
using support::Tensor;

namespace {

/// The fixture's axes of this length are also tried as run-time extents.
constexpr std::int64_t n = 5;

support::Case pytorch(const std::string& name) {
  static const support::Fixture fixture("arithmetic");
  return fixture[name];
}

template <Reduction Mode>
Symbols pointwise_losses(Symbol x, Symbol t) {
  return {nn::mse_loss<Mode>(x, t),
          nn::l1_loss<Mode>(x, t),
          nn::smooth_l1_loss<0.5, Mode>(x, t),
          nn::huber_loss<0.25, Mode>(x, t),
          nn::binary_cross_entropy<Mode>(x, t),
          nn::binary_cross_entropy_with_logits<Mode>(x, t)};
}

/// Checks every combination of weights, smoothing and reduction, in a graph of each element type.
void check_entropies(const std::string& name, const std::vector<NodeAttribute>& ignoring = {}) {
  const support::Case expected = pytorch(name);
  for (const ElementType real : {float32, float64}) {
    Graph graph;
    const auto operand = [&](const std::string& input) {
      const Tensor& given = expected.tensor("input/" + input);
      std::vector<Extent> shape(given.shape.begin(), given.shape.end());
      for (Extent& length : shape) {
        if (real == float32 && length == n) length = named_size(input, 8);
      }
      return support::add_input(graph, input, given.element == int64 ? int64 : real, shape);
    };
    const Symbols all_operands{operand("x"), operand("target"), operand("weight")};
    Symbols losses;
    for (const int arity : {2, 3}) {
      const Symbols operands(all_operands.begin(), all_operands.begin() + arity);
      for (const double smoothing : {0.0, 0.25}) {
        for (const char* reduction : {"mean", "sum", "none"}) {
          std::vector<NodeAttribute> attributes = ignoring;
          attributes.emplace_back("label_smoothing", smoothing);
          attributes.emplace_back("reduction", reduction);
          losses.push_back(graph.apply("cross_entropy", operands, attributes));
        }
      }
    }
    expected.check(graph, losses);
  }
}

}  // namespace

TEST_CASE("selu, mish and the hard activations, at their corners and far from zero") {
  const auto check = [](const std::string& name, Symbol (*op)(Symbol)) {
    pytorch(name).check_op(op, n);
    for (const char* range : {"_far", "_special"}) pytorch(name + range).check_named(name);
  };
  check("selu", [](Symbol x) { return selu(x); });
  check("mish", [](Symbol x) { return mish(x); });
  check("hardsigmoid", [](Symbol x) { return hardsigmoid(x); });
  check("hardswish", [](Symbol x) { return hardswish(x); });
}

TEST_CASE("glu, prelu and instance norm") {
  pytorch("glu").check_op([](Symbol x) { return glu(x); }, n);
  pytorch("glu_first").check_op([](Symbol x) { return glu<0>(x); }, 4);
  pytorch("prelu").check_op([](Symbol x, Symbol weight) { return prelu(x, weight); }, n);
  Graph graph;
  const Symbol images = graph.input<float>("x", {upto<2, "n">, upto<6, "c">, upto<4, "w">});
  pytorch("prelu").check(graph, {prelu(images, graph.input<float>("weight", {upto<7, "slopes">}))});
  pytorch("prelu_shared").check_named("prelu");
  pytorch("prelu_layer").check_op([](Symbol x) { return nn::prelu<"act", nn::Prelu{3}>(x); }, n);
  pytorch("instance_norm").check_op([](Symbol x) { return nn::instance_norm<"norm">(x); }, n);
  pytorch("instance_norm_affine")
      .check_op([](Symbol x, Symbol w, Symbol b) { return instance_norm<0.1>(x, w, b); }, n);
  pytorch("instance_norm_layer").check_op([](Symbol x) {
    return nn::instance_norm<"norm", nn::InstanceNorm{.affine = true}>(x);
  });
  const Runner plan(support::graph_of(nn::prelu<"act">(input<"x", float, 2>)));
  check_values(plan.value("act.weight", float32), {0.25});
}

TEST_CASE("losses give their sum, or their terms") {
  pytorch("losses_sum").check_op(pointwise_losses<Reduction::sum>, n);
  pytorch("losses_none").check_op(pointwise_losses<Reduction::none>, n);
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<6, "rows">, 2});
  const Symbol t = graph.input<float>("t", {upto<7, "targets">, 2});
  pytorch("losses_none").check(graph, pointwise_losses<Reduction::none>(x, t));
}

TEST_CASE("cross entropy with class weights, smoothing and ignored labels") {
  for (const char* name : {"entropy", "entropy_soft", "entropy_single"}) check_entropies(name);
  check_entropies("entropy_ignoring_class", {{"ignore_index", 1}});
  check_entropies("entropy_ignoring", {{"ignore_index", -100}});
  check_entropies("entropy_all_ignored", {{"ignore_index", -100}});
}

TEST_CASE("the options of cross entropy survive a file, and other labels still throw") {
  constexpr nn::CrossEntropy options{
      .ignore_index = -100, .reduction = Reduction::none, .label_smoothing = 0.25};
  const Graph graph = support::graph_of(nn::cross_entropy<options>(
      input<"x", float, 2, 4, 5>, input<"target", std::int32_t, 2, 5>, input<"weight", float, 4>));
  Runner plan(Graph::from_json(graph.to_json()));
  support::Tensors inputs = pytorch("entropy_ignoring").tensors("input");
  inputs["target"].element = int32;
  check_close(plan(inputs)[0], pytorch("entropy_ignoring").tensor("output/11"));
  inputs["target"].values[0] = -99;
  CHECK_THAT(message_of<DataError>([&] { plan(inputs); }), ContainsSubstring("index -99"));
}

TEST_CASE("GRU and LSTM cells") {
  pytorch("gru_cell").check_op([](Symbol x, Symbol h) { return nn::gru_cell<"cell", 4>(x, h); }, n);
  pytorch("gru_cell_first").check_op([](Symbol x) {
    return nn::gru_cell("cell", 2, {.bias = false}, x);
  });
  pytorch("lstm_cell").check_op([](Symbol x, Symbol h, Symbol c) {
    const auto next = nn::lstm_cell("cell", 3, {}, x, h, c);
    return Symbols{next.h, next.c};
  });
  constexpr auto first = nn::lstm_cell<"cell", 2>(input<"x", float, upto<8>, 3>);
  pytorch("lstm_cell_first").check(first.h, first.c);
}

TEST_CASE("padded sequences give what PyTorch's packed ones do, whatever the padding holds") {
  const auto gru = [](Symbol x, Symbol lengths) {
    const auto [output, h] =
        nn::gru("rnn", 3, {.num_layers = 2, .bidirectional = true}, nn::Padded{x, lengths});
    return Symbols{output, h};
  };
  pytorch("gru_padded").check_op(gru, n);

  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<6, "batch">, upto<9, "steps">, 2});
  const Symbol lengths = graph.input<std::int32_t>("n", {upto<5, "count">});
  const Symbol first_h = graph.input<float>("h", {2, upto<7, "states">, 3});
  const Symbol first_c = graph.input<float>("c", {2, upto<6, "batch">, 3});
  const auto [output, h, c] = nn::lstm("rnn", 3, {.batch_first = true, .bidirectional = true},
                                       nn::Padded{x, lengths}, first_h, first_c);
  pytorch("lstm_padded").check(graph, {output, h, c});
}

TEST_CASE("an empty sequence keeps its first state, and a length out of range throws") {
  constexpr nn::Padded sequence{input<"x", float, upto<4>, 1>, input<"n", std::int64_t>};
  constexpr auto gru = nn::gru<"rnn", 1>(sequence, full<0.5F, 1, 1>);
  Runner plan(Graph::from_json(support::graph_of(gru.output, gru.h).to_json()));
  const auto run = [&](double length) {
    return plan({{"x", {float32, {2, 1}, {1, 2}}}, {"n", {int64, {}, {length}}}});
  };
  check_values(run(0)[0], {0, 0});
  check_values(run(0)[1], {0.5});
  for (const double bad : {-1, 3}) {
    CHECK(message_of<DataError>([&] { run(bad); }) ==
          "a sequence's length is negative or exceeds the steps; it comes from input 'n'");
  }
}

TEST_CASE("layers and losses name the rule that their operands break") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {4, 3});
  const Symbol row = graph.input<float>("row", {4});
  const Symbol labels = graph.input<std::int64_t>("labels", {4});
  const auto refuses = [&](const std::string& op, const Symbols& operands,
                           const std::vector<NodeAttribute>& attributes, const std::string& rule) {
    CHECK_THAT(message_of<GraphError>([&] { graph.apply(op, operands, attributes); }),
               Catch::Matchers::StartsWith(op + ": ") && ContainsSubstring(rule));
  };
  refuses("glu", {x}, {}, "even length");
  refuses("glu", {x}, {{"axis", 2}}, "axis");
  refuses("prelu", {x, row}, {}, "[channels]");
  refuses("prelu", {row, row}, {}, "[channels]");
  refuses("instance_norm", {x}, {}, "[batch, channels, length, ...]");
  refuses("mse_loss", {x, x}, {{"reduction", "median"}}, "mean, sum or none");
  refuses("mse_loss", {x, x}, {{"reduction", 1}}, "mean, sum or none");
  refuses("cross_entropy", {x, labels, row}, {}, "[classes]");
  refuses("cross_entropy", {x, labels}, {{"label_smoothing", 1.5}}, "from 0 to 1");
  refuses("cross_entropy", {x, x}, {{"ignore_index", 0}}, "needs integer labels");
  refuses("sequence_mask", {x, row}, {}, "integer type");
  refuses("sequence_mask", {x, labels}, {{"axis", 1}}, "features");
  CHECK_THROWS_WITH(nn::gru("r", 2, {}, nn::Padded{x, labels}), ContainsSubstring("one length"));
  CHECK_THROWS_WITH(nn::gru_cell("r", 2, {}, x, x), ContainsSubstring("must be float[4, 2]"));
  CHECK_THROWS_WITH(nn::gru_cell("r", 2, {}, sum(x)), ContainsSubstring("gru_cell: the input"));
}
