// Each layer and model over Symbols, against the typed form that the other files check.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <tenon/models.hpp>

#include "support/run_graph.hpp"

using namespace tenon;

namespace {

/// The role, the type and the initialiser of each leaf, by name.
std::map<std::string, std::string> leaves_of(const Graph& graph) {
  std::map<std::string, std::string> leaves;
  for (const GraphNode* leaf : graph.inputs()) {
    for (const char* key : {"role", "type", "init"}) {
      leaves[std::string(leaf->name())].append(leaf->get_attr(key).value_or("")).append(" ");
    }
  }
  return leaves;
}

/// Values of 0, 1 and 2, which suit features, indices and masks alike.
support::Tensor sample_for(Symbol input) {
  support::Tensor sample{input.element_type(), {}, {}};
  for (const Extent& extent : input.shape()) sample.shape.push_back(extent.largest());
  const std::size_t kinds = sample.element == ElementType::boolean ? 2 : 3;
  for (std::size_t i = 0; i < support::volume(sample.shape); ++i) {
    sample.values.push_back(double((i + i / 5) % kinds));
  }
  return sample;
}

void check_same_graphs(const Graph& actual, const Graph& expected, const support::Tensors& inputs) {
  CHECK(leaves_of(actual) == leaves_of(expected));
  support::Runner plan(actual);
  support::Runner wanted(expected);
  CHECK(plan.kernel_count() == wanted.kernel_count());
  for (int call = 0; call < 2; ++call) {  // the second reads the state that the first left
    CHECK(plan(inputs)[0].values == wanted(inputs)[0].values);
  }
}

/// In training mode, `model` must have the same variables, kernels and bits in both forms.
void check_both_forms(auto model, const auto&... inputs) {
  Graph graph;
  const support::Tensors samples{
      {std::string(inputs.name().view()), sample_for(graph.add(inputs))}...};
  graph.add_output(training(model(graph.add(inputs)...)));
  check_same_graphs(graph, support::graph_of(training(model(inputs...))), samples);
}

constexpr auto sequence = input<"x", float, upto<3>, 4, 6>;
constexpr auto ids = input<"ids", std::int32_t, 2, upto<4>>;

constexpr models::Bert small_bert{.vocab_size = 5,
                                  .hidden_size = 4,
                                  .num_hidden_layers = 1,
                                  .num_attention_heads = 2,
                                  .intermediate_size = 3,
                                  .max_position_embeddings = 4,
                                  .type_vocab_size = 3};

}  // namespace

TEST_CASE("dense layers, embeddings and blocks take Symbols") {
  check_both_forms(
      [](auto index) {
        const auto block = []<Name N>(auto x) { return nn::dropout<N>(nn::linear<N, 3>(x)); };
        const auto words = nn::embedding<"words", 4, 3, nn::Embedding{-2}, double>(index);
        const auto net =
            nn::sequential(nn::repeat<2>(nn::residual(block)), nn::shared<"0.1">(block));
        return nn::linear<"", 2, nn::Linear{.bias = false}>(net(words));
      },
      ids);
}

TEST_CASE("convolutions and norms take Symbols") {
  check_both_forms(
      [](auto x) {
        const auto a = nn::batch_norm<"bn">(nn::conv1d<"a", 6, 3, nn::Conv{.groups = 2}>(x));
        const auto b = nn::group_norm<"gn", 2>(nn::conv_transpose1d<"b", 4, 2>(a));
        const auto c = nn::conv_transpose2d<"c", 2, nn::PerAxis{1, 2}>(unsqueeze<1>(b));
        return nn::rms_norm<"rms">(nn::layer_norm<"ln", nn::LayerNorm{.axes = 2}>(c));
      },
      sequence);
}

TEST_CASE("attention takes Symbols") {
  check_both_forms(
      [](auto x, auto memory, auto padding) {
        constexpr nn::MultiHeadAttention dropping{.dropout = 0.25, .is_causal = true};
        constexpr nn::MultiHeadAttention unbiased{.bias = false};
        const auto own = nn::multi_head_attention<"self", 2, dropping>(x);
        return nn::multi_head_attention<"cross", 3, unbiased>(own, memory, memory, padding);
      },
      sequence, input<"memory", float, upto<3>, 5, 2>, input<"padding", bool, upto<3>, 5>);
}

TEST_CASE("recurrent and streaming layers take Symbols") {
  check_both_forms(
      [](auto x) {
        constexpr nn::Recurrent both_ways{.batch_first = true, .bidirectional = true};
        return nn::lstm<"lstm", 2>(nn::gru<"gru", 2, both_ways>(x).h).c;
      },
      sequence);
  check_both_forms(
      [](auto x) {
        const auto y = nn::streaming_conv1d<"conv", 3, 2, nn::Conv{.dilation = 2}>(x);
        return nn::streaming_lstm<"lstm", 2>(nn::streaming_gru<"gru", 2>(transpose(y)));
      },
      input<"x", float, 2, 1>);
}

TEST_CASE("the image models take Symbols") {
  constexpr auto images = input<"x", float, 2, 1, 32, 32>;
  check_both_forms([](auto x) { return models::resnet18<models::ResNet{3, 1}>(x); }, images);
  check_both_forms([](auto x) { return models::vgg16<models::Vgg{3, false, 4, 0.5, 1}>(x); },
                   images);
  check_both_forms(
      [](auto x) { return models::wide_resnet<10, 2, models::WideResNet{3, 0.1, 1}, "net">(x); },
      images);
}

TEST_CASE("BERT takes Symbols, with or without a mask and token types") {
  const auto pooled = [](auto... operands) {
    return models::bert_pooler<small_bert, "b">(models::bert<small_bert, "b">(operands...));
  };
  check_both_forms(pooled, ids);
  check_both_forms(pooled, ids, input<"mask", std::int32_t, 2, upto<4>>,
                   input<"types", std::int32_t, 2, upto<4>>);
}

TEST_CASE("a layer that rejects its Symbols says why, and declares nothing") {
  Graph graph;
  Graph other;
  const Symbol x = graph.input<float>("x", {2, 3, 4});
  const Symbol ragged = graph.input<float>("ragged", {2, upto<4>});
  const Symbol index = graph.input<std::int32_t>("index", {5});
  const Symbol foreign = other.input<float>("x", {2, 3, 4});
  const auto rejects = [&](const char* reason, auto call) {
    CHECK_THROWS_MATCHES(
        call(), GraphError,
        Catch::Matchers::MessageMatches(Catch::Matchers::ContainsSubstring(reason)));
    CHECK(graph.inputs().size() == 3);
  };
  rejects("linear: the input must be floating", [&] { nn::linear<"a", 2>(index); });
  rejects("got float[2, upto<4>]", [&] { nn::linear<"a", 2>(ragged); });
  rejects("'a.weight': an extent cannot be negative", [&] { nn::linear<"a", -1>(x); });
  rejects("conv1d: 'groups' must divide", [&] { nn::conv1d<"a", 2, 1, nn::Conv{.groups = 2}>(x); });
  rejects("batch_norm: the input must be", [&] { nn::batch_norm<"a">(ragged); });
  rejects("layer_norm: the input must be", [&] { nn::layer_norm<"a">(ragged); });
  rejects("no stride", [&] { nn::streaming_conv1d<"a", 2, 2, nn::Conv{.stride = 2}>(x); });
  rejects("max_position_embeddings", [&] { models::bert<small_bert>(index); });
  rejects("different graphs", [&] { nn::multi_head_attention<"a", 2>(x, foreign, foreign); });
  // These break a rule of an op, which meets its operands only once the variables are declared.
  rejects("conv1d: ", [&] { nn::conv1d<"a", 2, 9>(x); });
  rejects("group_norm: 'groups' must divide", [&] { nn::group_norm<"a", 2>(x); });
  rejects("embedding: ", [&] { nn::embedding<"a", 4, 2>(x); });
  rejects("padding_idx", [&] { nn::embedding<"a", 4, 2, nn::Embedding{4}>(index); });
  rejects("the mask must", [&] { nn::multi_head_attention<"a", 2>(x, ragged); });
}
