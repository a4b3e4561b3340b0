#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <io/files.hpp>
#include <plan/allocations.hpp>
#include <support/checks.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <string_view>

namespace {

using namespace tenon;
using namespace tenon::checks;

constexpr auto x = input<"x", float, upto<8>, 5>;
constexpr auto label = input<"label", std::int32_t, upto<8>>;
constexpr auto logits = nn::linear<"fc2", 3>(tanh(nn::linear<"fc1", 19>(x / 2.0f)));
constexpr auto step = optim::adam(nn::cross_entropy(logits, label));

struct Data {
  std::array<float, 40> features{};
  std::array<std::int32_t, 8> classes{0, 1, 2, 0, 1, 2, 0, 1};

  Data() {
    for (std::size_t i = 0; i < features.size(); ++i) features[i] = std::sin(float(i * i));
  }
  std::span<const float> rows(std::size_t n) const { return std::span(features).first(5 * n); }
  std::span<const std::int32_t> labels(std::size_t n) const { return std::span(classes).first(n); }
};

Graph training_graph() {
  Graph graph;
  graph.add_output(graph.add(step));
  return graph;
}

constexpr float smallest_normal = std::numeric_limits<float>::min();

bool makes_subnormals() {
  const volatile float value = smallest_normal;
  const volatile float half = value / 2;
  return half * 2 == value;
}

/// A host op.
struct Mirrored {
  static constexpr std::string_view name = "mirrored";
  static constexpr auto shape(ShapeRule rule) { return rule.shape(0); }
  static void run(std::span<float> result, TensorView<float, 2> values) {
    std::reverse_copy(values.data(), values.data() + values.size(), result.begin());
  }
};

}  // namespace

TEST_CASE("a graph's plan trains as the typed plan does") {
  const Data data;
  Workspace typed_ws;
  Workspace graph_ws;
  auto typed = compile<step>(typed_ws);
  auto dynamic = compile(training_graph(), graph_ws);
  CHECK(dynamic.explain() == typed.explain());
  CHECK(dynamic.arena_bytes() == typed.arena_bytes);
  REQUIRE(graph_ws.tensors() == typed_ws.tensors());
  typed_ws.set("adam.lr", 0.02f);
  graph_ws.set("adam.lr", 0.02f);
  Doubles losses;
  Floats graph_losses;
  for (std::size_t i = 0; i < 41; ++i) {
    const std::size_t n = i % 8 == 4 ? 3 : 8;
    losses.push_back(typed(x = data.rows(n), label = data.labels(n)).item());
    graph_losses.push_back(
        dynamic({{"label", data.labels(n)}, {"x", data.rows(n)}}).get<float>().item());
  }
  CHECK(losses.back() < losses.front() / 2);
  // The compiler may contract a multiply and an add in one kind of kernel and not in the other.
  check_close(graph_losses, losses, 1e-5);
  for (const char* name : {"fc1.weight", "fc1.bias", "fc2.weight", "fc2.bias"}) {
    const auto expected = typed_ws.value(name);
    check_close(graph_ws.value(name), Doubles(expected.begin(), expected.end()), 1e-5);
  }
}

TEST_CASE("a graph's plan checks its feeds and changes nothing") {
  Graph graph;
  const Symbol rows = graph.input<float>("rows", {upto<3>});
  const Symbol gain = graph.input<float>("gain");
  const Symbol total = graph.state<float>("total", {}, init::constant(1));
  graph.add_output(assign(total, total + sum(rows) * gain));
  graph.add_output(argmax(rows));
  Workspace ws;
  auto plan = compile(graph, ws);
  const Floats values{1, 5, 2};
  const auto rejection = [&](std::initializer_list<GraphInput> feeds) {
    return message_of<DataError>([&] { plan(feeds); });
  };
  CHECK_THAT(rejection({{"rows", values}}), ContainsSubstring("'gain' is missing"));
  CHECK_THAT(rejection({{"rows", values}, {"gain", 1.0f}, {"gain", 1.0f}}),
             ContainsSubstring("'gain' is fed twice"));
  CHECK_THAT(rejection({{"rows", values}, {"gain", 1.0f}, {"total", 1.0f}}),
             ContainsSubstring("no input 'total'"));
  CHECK_THAT(rejection({{"rows", Doubles{1}}, {"gain", 1.0f}}),
             ContainsSubstring("'rows'") && ContainsSubstring("double"));
  CHECK_THAT(rejection({{"rows", Floats(4)}, {"gain", 1.0f}}),
             ContainsSubstring("'rows'") && ContainsSubstring("more than 3"));
  CHECK_THAT(rejection({{"rows", Floats{}}, {"gain", 1.0f}}),
             ContainsSubstring("'rows' has too few rows"));
  CHECK(ws.value("total").item() == 1);

  const GraphResults results = plan({{"rows", values}, {"gain", 2.0f}});
  CHECK(results.size() == 2);
  CHECK(results.get<float>().item() == 17);
  CHECK(results.element_type(1) == ElementType::int64);
  CHECK(results.get<std::int64_t>(1).item() == 1);
  CHECK_THROWS_AS(results.get<float>(1), DataError);
  CHECK_THROWS_AS(results.get<float>(2), DataError);
  plan.reset();
  CHECK(ws.value("total").item() == 1);
}

TEST_CASE("a graph's plan writes into the caller's memory, as a typed plan does") {
  constexpr auto rows = input<"rows", float, upto<3>>;
  Workspace ws;
  auto plan = compile(to_graph<rows * 2, argmax(rows)>(), ws);
  Floats values{1, 5, 2};
  std::array<std::int64_t, 1> position{};
  const GraphResults results = plan({{"rows", values}}, into<1>(position), into(values));
  CHECK(values == Floats{2, 10, 4});
  CHECK(position[0] == 1);
  CHECK(results.get<float>().data() == values.data());
  CHECK(plan({{"rows", values}}).get<float>().data() != values.data());

  const auto refusal = [&](const auto&... destinations) {
    return message_of<DataError>([&] { plan({{"rows", values}}, destinations...); });
  };
  CHECK_THAT(refusal(into<2>(values)), ContainsSubstring("no output 2"));
  CHECK_THAT(refusal(into(values), into(values)), ContainsSubstring("twice"));
  CHECK_THAT(refusal(into(position)), ContainsSubstring("output 0 is float"));
  CHECK(values == Floats{2, 10, 4});
  CHECK(allocations_in([&] { plan({{"rows", values}}, into(values)); }) == 0);
}

TEST_CASE("reset starts an episode with new noise, and seed replays the noise") {
  constexpr auto h = state<"h", double, 2>;
  Workspace ws;
  auto episode = compile(to_graph<assign(h, h + randn<"n", double, 2>)>(), ws);
  const auto first_step = [&episode] {
    episode.reset();
    return elements(episode().get<double>());
  };
  const Doubles first = first_step();
  const Doubles second = first_step();
  CHECK(second != first);
  ws.seed(0);
  CHECK(first_step() == first);
  CHECK(first_step() == second);
  episode.reset("random");
  CHECK(first_step() == first);
}

TEST_CASE("a graph takes typed expressions with scalars known only at run time") {
  constexpr auto t = input<"t", double>;
  Graph graph;
  for (const double factor : {2.0, 3.0}) graph.add_output(graph.add(t * factor + 1));
  Workspace ws;
  auto plan = compile(graph, ws);
  const GraphResults results = plan({{"t", 10.0}});
  CHECK(results.get<double>(0).item() == 21);
  CHECK(results.get<double>(1).item() == 31);
}

TEST_CASE("what is a compile error in a typed program is a GraphError in a graph") {
  Graph graph;
  Graph stranger;
  Workspace ws;
  const Symbol a = graph.input<float>("a", {4, 8});
  CHECK_THAT(message_of<GraphError>([&] { matmul(a, graph.input<float>("b", {7, 2})); }),
             ContainsSubstring("matmul: inner sizes must agree; got float[4, 8] and float[7, 2]"));
  CHECK_THAT(message_of<GraphError>([&] { graph.input<float>("a"); }), ContainsSubstring("'a'"));
  CHECK_THROWS_AS(graph.parameter<float>("p", {upto<2>}), GraphError);
  CHECK_THROWS_AS(a + stranger.input<float>("c"), GraphError);
  CHECK_THAT(message_of<GraphError>([&] { compile(graph, ws); }), ContainsSubstring("no outputs"));
  const Symbol h = graph.state<float>("h");
  graph.add_output(assign(h, h + 1) + assign(h, h + 2));
  CHECK_THAT(message_of<GraphError>([&] { compile(graph, ws); }), ContainsSubstring("'h'"));
  CHECK(ws.tensors().empty());
}

TEST_CASE("plans allocate nothing, from their first call") {
  const Data data;
  Workspace ws;
  Workspace other;
  declare<logits>(other);
  auto train = compile<step>(ws);
  auto predict = compile<logits>(ws);
  auto dynamic = compile(training_graph(), ws);
  auto table = xt::xtensor<float, 2>::from_shape({8, 3});
  const xt::xarray<float> shaped(xt::svector<std::size_t>{8, 5}, 1.0f);
  const auto run = [&] {
    for (std::size_t i = 0; i <= 1000; ++i) {
      const std::size_t n = 1 + i % 8;
      train(x = data.rows(n), label = data.labels(n));
      dynamic({{"x", data.rows(n)}, {"label", data.labels(n)}});
      as_xtensor(predict(x = shaped, into(table)));
      predict.use_weights(i % 2 == 0 ? other : ws);
      ws.set("adam.lr", 1e-4f);
    }
  };
  CHECK(allocations_in(run) == 0);
  CHECK(ws.value<std::int64_t>("adam.step").item() == 2002);
  CHECK(allocations_in([&] { train.reset(); }) == 0);
}

TEST_CASE("flush_denormals holds during a call and no longer") {
#if !defined(__SSE2__) && !defined(__aarch64__)
  SKIP("Tenon knows no flush mode for this processor");
#endif
  constexpr auto h = state<"h", float, 19, init::constant(1)>;
  constexpr auto decay = assign(h, h * 0.9f);
  Workspace gradual_ws;
  Workspace flushed_ws;
  auto gradual = compile<decay>(gradual_ws);
  auto flushed = compile<decay>(flushed_ws, Cpu{.flush_denormals = true});
  float expected = 1;
  for (int i = 0; i < 1200; ++i) {
    expected *= 0.9f;
    REQUIRE(elements(flushed()) == Floats(19, expected < smallest_normal ? 0 : expected));
    REQUIRE(elements(gradual()) == Floats(19, expected));
  }
  CHECK(std::fpclassify(expected) == FP_SUBNORMAL);

  const Data data;
  auto train = compile<step>(flushed_ws, Cpu{.flush_denormals = true});
  CHECK_THROWS_AS(train(x = data.rows(1), label = {3}), DataError);
  CHECK(makes_subnormals());
}

TEST_CASE("a graph's input keeps the number that it is given") {
  Graph graph;
  graph.add_output(graph.input<float>("dt") * 2);
  Workspace ws;
  auto plan = compile(graph, ws);
  std::vector<GraphInput> inputs;
  inputs.emplace_back("dt", 0.25f);
  CHECK(plan(inputs).get<float>().item() == 0.5f);
}

TEST_CASE("training an LSTM with attention, after a host op, allocates nothing") {
  constexpr auto encoded = nn::lstm<"rnn", 2>(custom<Mirrored>(x)).output;
  constexpr auto loss = mean(square(nn::multi_head_attention<"attention", 1>(encoded) - 1.0f));
  const Data data;
  Workspace ws;
  auto train = compile<optim::sgd(loss)>(ws);
  float before = 0;
  float after = 0;
  CHECK(allocations_in([&] {
          before = train(x = data.rows(8)).item();
          train(x = data.rows(1));
          after = train(x = data.rows(8)).item();
        }) == 0);
  CHECK(after < before);
}

namespace {

/// Inexact values, which show the order of a sum.
Floats waves(std::size_t count, float phase) {
  Floats values(count);
  for (float& value : values) value = std::sin(phase += 1.7f);
  return values;
}

/// Changes the weight "w" [19, 21] in every way there is. After each, `plan` must give x w^T.
void check_that_writes_are_seen(Workspace& ws, auto& plan, const auto& call, const Floats& row) {
  constexpr auto w = parameter<"w", float, 19, 21>;
  const auto check = [&](const Floats& weights) {
    Doubles expected;
    for (std::size_t i = 0; i < row.size() / 21 * 19; ++i) {
      expected.push_back(std::inner_product(&row[i / 19 * 21], &row[i / 19 * 21] + 21,
                                            &weights[i % 19 * 21], 0.0));
    }
    Floats first = call();
    check_close(first, expected, 1e-5);
    CHECK(call() == first);
    return first;
  };
  Floats values = waves(w.volume(), 1);
  ws.set(w, values);
  const Floats from_packed = check(values);
  const testing::ScratchFolder folder;
  save(ws, folder.path() / "weights");

  auto halve = compile<assign(w, w * 0.5f)>(ws);
  halve();
  Floats changed = values;
  for (float& value : changed) value *= 0.5f;
  check(changed);
  {
    const auto guard = ws.get_tensor("w").write();
    guard[0] = changed[0] = 3;
    check(changed);
    guard[1] = changed[1] = 4;
  }
  check(changed);
  load(ws, folder.path() / "weights");
  check(values);

  Workspace other;
  declare<w>(other);
  other.set(w, changed);
  plan.use_weights(other);
  check(changed);
  plan.use_weights(ws);

  ws.set_buffer(w, values);
  CHECK(check(values) == from_packed);
  values[2] = 5;
  check(values);
}

}  // namespace

TEST_CASE("weights that are kept packed follow every write") {
  constexpr auto rows = input<"rows", float, 3, 21>;
  constexpr auto y = nn::linear(rows, parameter<"w", float, 19, 21>);
  const Floats values = waves(rows.volume(), 0);
  Workspace ws;
  SECTION("typed") {
    auto plan = compile<y>(ws);
    check_that_writes_are_seen(ws, plan, [&] { return elements(plan(rows = values)); }, values);
  }
  SECTION("graph") {
    auto plan = compile(to_graph<y>(), ws);
    const auto call = [&] { return elements(plan({{"rows", values}}).get<float>()); };
    check_that_writes_are_seen(ws, plan, call, values);
  }
}

TEST_CASE("small typed products agree with a graph's, in each layout") {
  constexpr auto m = input<"m", float, 9, 21>;
  constexpr auto t = transpose<0, 1>(m);
  constexpr auto flat = [](const auto& a, const auto& b) { return reshape<-1>(matmul(a, b)); };
  constexpr auto all =
      concat<0>(flat(m, t), flat(t, m), flat(m, slice<1, 2, 3>(t)), flat(t, slice<1, 4, 5>(m)),
                flat(slice<0, 5, 6>(m), t), flat(m, slice<1, 1, 3>(t)));
  Floats whole_numbers = waves(m.volume(), 0);
  for (float& value : whole_numbers) value = std::round(9 * value);
  Workspace ws;
  auto typed = compile<all>(ws);
  auto dynamic = compile(to_graph<all>(), ws);
  CHECK(elements(typed(m = whole_numbers)) ==
        elements(dynamic({{"m", whole_numbers}}).get<float>()));
}

TEST_CASE("threads share products and their epilogues without changing a bit") {
  using Lengths = std::array<std::int64_t, 4>;
  for (const auto& [batch, rows, columns, depth] :
       {Lengths{1, 67, 131, 90}, Lengths{1, 131, 35, 600}, Lengths{5, 43, 70, 71},
        Lengths{1, 1, 901, 700}, Lengths{1, 101, 1, 6100}}) {
    Graph graph;
    const Symbol a = graph.input<float>("a", {batch, rows, depth});
    const Symbol w = graph.parameter<float>("w", {columns, depth}, init::uniform(-1, 1));
    const Symbol bias = graph.parameter<float>("bias", {columns}, init::uniform(-1, 1));
    graph.add_output(relu(nn::linear(a, w, bias)));
    graph.add_output(matmul(a, transpose<1, 2>(a)) * 0.5);
    const Floats values = waves(std::size_t(batch * rows * depth), 0);

    Workspace ws;
    auto alone = compile(graph, ws);
    auto shared = compile(graph, ws, Cpu{.threads = 3});
    const auto actual = shared({{"a", values}});
    const auto expected = alone({{"a", values}});
    CAPTURE(batch, rows, columns, depth);
    CHECK(std::ranges::equal(actual.get<float>(0), expected.get<float>(0)));
    CHECK(std::ranges::equal(actual.get<float>(1), expected.get<float>(1)));
  }
}
