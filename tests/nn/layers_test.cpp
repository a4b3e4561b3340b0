// Embeddings, multi-head attention, blocks, frozen parameters and BERT.

#include <tenon/models/bert.hpp>
#include <tenon/tenon.hpp>

#include <algorithm>
#include <array>
#include <boost/hana/unpack.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using support::check_values;
using support::graph_of;
using support::Runner;
using support::Tensor;

namespace {

using Names = std::vector<std::string>;

support::Case pytorch(const std::string& name) {
  static const support::Fixture fixture("layers");
  return fixture[name];
}

Names names_of(const auto& leaves) {
  return boost::hana::unpack(leaves, [](auto... p) { return Names{std::string(p.name())...}; });
}

template <int Width>
constexpr auto dense = []<Name N>(auto x) { return nn::linear<N, Width>(x); };

constexpr auto gain = []<Name N>(auto x) { return x * parameter<N, float, init::constant(2)>; };

constexpr models::Bert tiny_bert{.vocab_size = 11,
                                 .hidden_size = 6,
                                 .num_hidden_layers = 2,
                                 .num_attention_heads = 2,
                                 .intermediate_size = 7,
                                 .max_position_embeddings = 9};

}  // namespace

static_assert(Name("a") / "b" / to_name<0> == "a.b.0");
static_assert("layers" / to_name<120> + "x" == "layers.120x");
static_assert(Name("") / "b" / "" == "b");

TEST_CASE("embedding gives its padding row no gradient") {
  constexpr auto ids = input<"ids", std::uint8_t, 2, upto<8>>;
  const support::Case padded = pytorch("embedding_padded");
  padded.check(nn::embedding<"words", 7, 3, nn::Embedding{.padding_idx = -1}>(ids));
  padded.check(nn::embedding<"words", 7, 3, nn::Embedding{.padding_idx = 6}, double>(ids));
}

TEST_CASE("embedding starts standard normal, with a padding row of zeros") {
  constexpr nn::Embedding padded{.padding_idx = -2};
  Runner plan(graph_of(mean<1>(square(nn::embedding<"e", 3, 5000, padded>(arange<int, 3>)))));
  const Tensor power = plan()[0];
  check_values(power, {1, 0, 1}, 0.1);
  CHECK(power.values[1] == 0);
}

TEST_CASE("multi-head attention has PyTorch's parameters, values and gradients") {
  using Options = nn::MultiHeadAttention;
  pytorch("mha").check(nn::multi_head_attention<"attention", 3, Options{.dropout = 0.5}>(
      input<"x", double, upto<8>, 5, 6>));
  pytorch("mha_causal")
      .check(nn::multi_head_attention<"attention", 2, Options{.is_causal = true}>(
          input<"x", float, 3, upto<8>, 6>, input<"padding", bool, 3, upto<8>>));
  pytorch("mha_unbatched")
      .check(nn::multi_head_attention<"attention", 1, Options{.bias = false}>(
          input<"x", float, upto<5>, 3>));
  pytorch("mha_cross")
      .check(nn::multi_head_attention<"attention", 2>(
          input<"x", double, 2, 3, 4>, input<"key", double, 2, upto<8>, 3>,
          input<"value", double, 2, upto<8>, 1>, input<"padding", double, 2, upto<8>>));
}

TEST_CASE("multi-head attention drops whole weights in training") {
  // With one key its weight is 1, so each query gets the value doubled, or nothing.
  constexpr auto one = ones<float, 1, 1>;
  constexpr nn::MultiHeadAttention options{.dropout = 0.5, .bias = false};
  constexpr auto y = nn::multi_head_attention<"a", 1, options>(ones<float, 64, 1>, one, one);
  const Tensor ratio = Runner(graph_of(training(y) / y))()[0];
  const auto dropped = std::ranges::count(ratio.values, 0.0);
  CHECK((dropped > 16 && dropped < 48));
  CHECK(std::ranges::count(ratio.values, 2.0) == 64 - dropped);
}

TEST_CASE("a typed plan of causal attention gives the same rows at any length") {
  constexpr auto x = input<"x", float, 3, upto<8>, 6>;
  constexpr auto padding = input<"padding", bool, 3, upto<8>>;
  constexpr nn::MultiHeadAttention causal{.is_causal = true};
  Workspace ws;
  auto plan = compile<nn::multi_head_attention<"attention", 2, causal>(x, padding)>(ws);
  const support::Case expected = pytorch("mha_causal");
  for (const auto& [name, value] : expected.tensors("variable")) {
    ws.set(name, std::vector<float>(value.values.begin(), value.values.end()));
  }
  for (const std::int64_t length : {5, 0, 1, 3}) {
    CAPTURE(length);
    const auto start_of = [&](const char* name) {
      const Tensor& whole = expected.tensor(name);
      Tensor part{whole.element, whole.shape, {}};
      part.shape[1] = length;
      const std::int64_t width = std::ssize(whole.values) / 15;
      for (auto row = whole.values.begin(); row != whole.values.end(); row += 5 * width) {
        part.values.insert(part.values.end(), row, row + length * width);
      }
      return part;
    };
    const auto values = start_of("input/x").values;
    std::array<bool, 15> flags{};
    std::ranges::transform(start_of("input/padding").values, flags.begin(),
                           [](double flag) { return flag != 0; });
    const auto y = plan(x = std::vector<float>(values.begin(), values.end()),
                        padding = std::span(flags).first(std::size_t(3 * length)));
    support::check_close(support::tensor_of(y), start_of("output/0"));
  }
}

TEST_CASE("a typed plan of many ops agrees with the same Graph") {
  constexpr auto ids = input<"ids", std::int32_t, upto<40>>;
  constexpr auto table = parameter<"words.weight", float, 5, 6>;
  constexpr auto rows = nn::embedding<"words", 5, 6, nn::Embedding{.padding_idx = 0}>(ids);
  constexpr auto halves = chunk<1, 2>(nn::dropout<"drop", 0.25F>(rows));
  constexpr auto mixed = stack<1>(elu(std::get<0>(halves)), softplus(std::get<1>(halves)));
  constexpr auto scores = logsumexp<1, 2>(mixed) + stddev<1, 2>(mixed) + norm<1>(rows);
  constexpr auto totals = scatter_add<0>(zeros<float, 5>, ids, scores);
  constexpr auto loss = training(nn::huber_loss(totals, cast<float>(sum<0>(one_hot<5>(ids)))));
  Workspace ws;
  auto plan = compile<loss, grad(loss, table)>(ws);
  Runner graph(graph_of(loss, grad(loss, table)));
  for (const std::int64_t count : {40, 0, 17}) {
    std::vector<std::int32_t> values(std::size_t(count), 0);
    std::ranges::generate(values, [next = 0]() mutable { return next++ * 3 % 5; });
    const auto expected = graph({{"ids", {int32, {count}, {values.begin(), values.end()}}}});
    const auto [value, gradient] = plan(ids = values);
    support::check_close(support::tensor_of(value), expected[0]);
    support::check_close(support::tensor_of(gradient), expected[1]);
  }
}

TEST_CASE("blocks number their parts as PyTorch's Sequential does") {
  constexpr auto squash = [](auto x) { return tanh(x); };
  constexpr auto layer = nn::residual(nn::scope<"fc">(dense<3>));
  constexpr auto net = nn::sequential(dense<3>, squash, nn::repeat<11>(layer), dense<1>);
  pytorch("blocks").check(nn::scope<"net">(net)(input<"x", double, upto<8>, 2>));
}

TEST_CASE("scopes nest, and a block can ask for its place in a repeat") {
  constexpr auto x = input<"x", float>;
  constexpr auto pair = nn::sequential(gain, nn::scope<"inner">(nn::repeat<2>(gain)));
  CHECK(names_of(parameters(pair(x))) == Names{"0", "1.inner.0", "1.inner.1"});
  STATIC_CHECK(std::same_as<decltype(nn::repeat<0>(gain)(x)), std::remove_const_t<decltype(x)>>);

  constexpr auto append = []<Name N, int I>(auto digits) { return digits * 10 + constant<I + 1>; };
  constexpr auto count = nn::repeat<5>(nn::sequential(nn::scope<"any">(append)));
  Graph graph = graph_of(count(zeros<float>));
  graph.add_output(count(graph.add(ones<float>)));
  const auto y = Runner(graph)();
  check_values(y[0], {12345});
  check_values(y[1], {112345});
}

TEST_CASE("a shared block has one set of parameters, whose gradients add up") {
  constexpr auto tied = nn::scope<"ignored">(nn::repeat<3>(nn::shared<"tied">(dense<3>)));
  pytorch("shared").check(tied(input<"x", double, upto<8>, 3>));
}

TEST_CASE("frozen parameters are left out of parameters()") {
  constexpr auto a = nn::scope<"a">(nn::repeat<2>(gain));
  constexpr auto ab = nn::scope<"ab">(gain);
  constexpr auto x = input<"x", float>;
  CHECK(names_of(parameters(ab(frozen(a(x))))) == Names{"ab"});
  CHECK(names_of(parameters(frozen<"a">(ab(a(x))))) == Names{"ab"});
  CHECK(names_of(parameters<"a">(ab(frozen<"a.0">(a(x))))) == Names{"a.1"});
  CHECK(names_of(parameters(a(ab(frozen(a(x)))))) == Names{"ab"});
  CHECK(names_of(parameters(frozen(ab(frozen(a(x)))))).empty());
}

TEST_CASE("an optimiser trains through a frozen layer, and leaves it alone") {
  constexpr auto y = nn::repeat<3>(gain)(ones<float>);
  Runner step(graph_of(optim::sgd(frozen<"1">(y))));
  step.set("sgd.lr", {float32, {}, {0.25}});
  check_values(step()[0], {8});
  check_values(step.value("0", float32), {1});
  check_values(step.value("1", float32), {2});
  check_values(step.value("2", float32), {1});
}

TEST_CASE("BERT has Hugging Face's parameters, values and gradients") {
  const support::Fixture fixture("bert");
  constexpr auto ids = input<"ids", std::int32_t, 2, upto<9>>;
  constexpr auto hidden = models::bert<tiny_bert, "bert">(
      ids, input<"mask", std::int64_t, 2, upto<9>>, input<"types", std::uint8_t, 2, upto<9>>);
  fixture["padded"].check(hidden, models::bert_pooler<tiny_bert, "bert">(hidden));

  constexpr auto plain = models::bert<tiny_bert>(input<"ids", std::int64_t, upto<2>, 3>);
  fixture["plain"].check(plain, models::bert_pooler<tiny_bert>(plain));
}
