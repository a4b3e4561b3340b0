// A stream must give the whole signal's output, after its latency, however the signal is cut.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/checks.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"
#include "support/signals.hpp"

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using support::Runner;
using support::Tensor;

namespace {

constexpr std::int64_t length = 288;
constexpr std::int64_t longest_block = 19;

/// Writes layers over [batch, channels, time], with parameters whose names follow their order.
struct Layers {
  Graph& graph;
  int count = 0;

  Symbol weight(const std::vector<Extent>& shape) {
    return graph.parameter<float>("w" + std::to_string(count++), shape, init::uniform(-0.5, 0.5));
  }

  Symbol conv(Symbol x, int taps, int before, int after = 0, int stride = 1, int dilation = 1) {
    return graph.apply("conv1d", {x, weight({2, x.shape()[1], taps}), weight({2})},
                       {{"padding", {before, after}}, {"stride", stride}, {"dilation", dilation}});
  }

  Symbol spread(Symbol x, int taps, int stride, int before, int after) {
    return graph.apply("conv_transpose1d", {x, weight({x.shape()[1], 2, taps}), weight({2})},
                       {{"padding", {before, after}}, {"stride", stride}});
  }

  Symbol padded(Symbol x, int before, int after, float fill = 0) {
    return graph.apply("pad", {x, graph.add(full<1.F>) * fill}, {{"widths", {before, after}}});
  }

  Symbol extended(Symbol x, const char* mode, int before, int after) {
    return graph.apply("pad", {x}, {{"mode", mode}, {"widths", {before, after}}});
  }

  Symbol recurrent(Symbol x) {
    const Symbol h = weight({1, x.shape()[0], 2});
    const std::string name = "rnn" + std::to_string(count++);
    return transpose<1, 2, 0>(nn::gru(name, 2, {}, transpose<2, 0, 1>(x), h).output);
  }
};

using Network = std::function<Symbol(Layers&, Symbol)>;

Symbol written(Graph& graph, const Network& network, std::int64_t bound, std::int64_t batch = 1) {
  Layers layers{graph};
  return network(layers, graph.input<float>("x", {batch, 2, named_size("time", bound)}));
}

Symbol positions_in(Graph& graph, Symbol x) {
  return x.shape()[2].bound == length
             ? graph.add(arange<std::int64_t, upto<length, "time">>)
             : graph.add(arange<std::int64_t, upto<longest_block, "time">>);
}

/// Returns the latency. The stream goes through JSON.
std::int64_t check_stream(const Network& network, unsigned seed = 0, std::int64_t batch = 1) {
  std::mt19937 random(seed);
  const Tensor signal = support::noise({batch, 2, length}, random);
  Graph whole;
  whole.add_output(written(whole, network, length, batch));
  const Tensor expected = Runner(whole)({{"x", signal}})[0];

  Graph graph;
  const Symbol stream = streaming<"time">(written(graph, network, longest_block, batch));
  const std::int64_t delay = latency(stream);
  graph.add_output(stream);
  Runner runner(Graph::from_json(graph.to_json()));
  Tensor got;
  for (std::int64_t at = 0; at < length;) {
    const auto count = std::min(std::int64_t(random() % (longest_block + 1)), length - at);
    support::append_samples(got, runner({{"x", support::samples_of(signal, at, count)}})[0]);
    at += count;
  }
  const std::int64_t common = std::min(got.shape.back() - delay, expected.shape.back());
  REQUIRE(2 * common > expected.shape.back());
  support::check_close(support::samples_of(got, delay, common),
                       support::samples_of(expected, 0, common));
  const Tensor start = support::samples_of(got, 0, delay);
  support::check_values(start, std::vector<double>(start.values.size(), 0));
  return delay;
}

std::string refusal_of(const Network& network) {
  Graph graph;
  const Symbol whole = written(graph, network, longest_block);
  return checks::message_of<GraphError>([&] { streaming("time", whole); });
}

/// A layer that keeps the length, if that is a multiple of 72.
Symbol random_layer(Layers& layers, Symbol x, std::mt19937& random, int depth) {
  const auto pick = [&](int count) { return int(random() % unsigned(count)); };
  const int taps = 1 + pick(4);
  const int dilation = 1 + pick(3);
  const int reach = (taps - 1) * dilation;
  const int ahead = pick(2) * pick(reach + 1);
  const int stride = 2 + pick(2);
  const auto inner = [&](Symbol y) {
    return depth == 0 ? y : random_layer(layers, y, random, depth - 1);
  };
  switch (pick(8)) {
    case 0: return tanh(layers.conv(inner(x), taps, reach - ahead, ahead, 1, dilation));
    case 1:
      return layers.conv(layers.padded(inner(x), reach - ahead, ahead, 0.5F), taps, 0, 0, 1,
                         dilation);
    case 2: return layers.recurrent(inner(x));
    case 3: {
      const Symbol left = inner(x);
      return left * sigmoid(layers.conv(inner(x), 3, 1, 1));
    }
    case 4: {
      const Symbol pooled = layers.graph.apply("max_pool1d", {x}, {{"kernel", stride}});
      return layers.spread(inner(pooled), stride, stride, 0, 0);
    }
    case 5: {
      const char* const mode = reach < 3 && pick(2) == 0 ? "reflect" : "replicate";
      return layers.conv(layers.extended(inner(x), mode, reach - ahead, ahead), taps, 0, 0, 1,
                         dilation);
    }
    default: {
      const int crop = pick(taps);
      const Symbol slow = inner(layers.conv(x, stride + taps - 1, crop, taps - 1 - crop, stride));
      return x + layers.spread(slow, stride + taps - 1, stride, taps - 1 - crop, crop);
    }
  }
}

}  // namespace

TEST_CASE("causal networks stream with no latency") {
  const Network networks[] = {
      [](Layers& l, Symbol x) { return l.conv(tanh(l.conv(x, 3, 2)), 3, 64, 0, 1, 32); },
      [](Layers& l, Symbol x) { return l.conv(l.padded(x, 4, 0, -3), 5, 0); },
      [](Layers& l, Symbol x) { return slice<2, 0, -4>(l.conv(x, 3, 4, 4, 1, 2)); },
      [](Layers& l, Symbol x) { return l.conv(x, 4, 3, 0, 3) + l.conv(x, 1, 0, 0, 3); },
      [](Layers& l, Symbol x) { return l.spread(x, 7, 3, 0, 4); },
      [](Layers& l, Symbol x) { return l.recurrent(l.conv(x, 2, 0, 0, 2)); },
      [](Layers& /*l*/, Symbol x) { return nn::avg_pool1d<12>(x); },
      [](Layers& /*l*/, Symbol x) { return repeat_interleave<3, 2>(cumsum<2>(x)); },
      [](Layers& l, Symbol x) { return l.conv(concat<2>(l.weight({1, 2, 1}), x), 2, 0); },
      [](Layers& l, Symbol x) { return l.conv(interpolate<with_scale_factor<3>>(x), 3, 2); },
      [](Layers& /*l*/, Symbol x) { return softmax<1>(concat<1>(x, x * x)); },
  };
  for (int i = 0; const Network& network : networks) {
    CAPTURE(i++);
    CHECK(check_stream(network) == 0);
  }
}

TEST_CASE("a stream's latency is how far its network looks ahead") {
  CHECK(check_stream([](Layers& l, Symbol x) { return l.conv(x, 5, 2, 2); }) == 2);
  CHECK(check_stream([](Layers& l, Symbol x) { return l.conv(l.conv(x, 3, 0), 2, 0, 0, 1, 4); }) ==
        6);
  CHECK(check_stream([](Layers& l, Symbol x) { return x + l.recurrent(l.conv(x, 7, 3, 3)); }) == 3);
  // A sample waits for the rest of its frame of 2 x 3.
  CHECK(check_stream([](Layers& l, Symbol x) {
          const Symbol frames = l.conv(l.conv(x, 4, 2, 0, 2), 6, 3, 0, 3);
          return x + l.spread(l.spread(frames, 6, 3, 0, 3), 4, 2, 0, 2);
        }) == 5);
}

TEST_CASE("what is appended to a signal does not stand in for its padding") {
  const auto network = [](Layers& l, Symbol x) {
    const Symbol end = l.graph.add(zeros<float, 1, 2, 1>);
    return l.recurrent(l.conv(concat<2>(l.conv(x, 3, 0), end), 3, 2));
  };
  CHECK(check_stream(network) == 2);
}

TEST_CASE("means that leave out the padding stream") {
  for (const NodeAttribute& option :
       {NodeAttribute{"count_include_pad", 0}, NodeAttribute{"ceil_mode", 1}}) {
    check_stream([&](Layers& l, Symbol x) {
      const Symbol means =
          l.graph.apply("avg_pool1d", {x}, {{"kernel", 5}, {"stride", 2}, {"padding", 2}, option});
      return l.conv(means, 2, 1);
    });
  }
}

TEST_CASE("branches join by concat in either order, and by a slice to the shorter's length") {
  const auto slow = [](Layers& l, Symbol x) { return l.spread(nn::max_pool1d<2>(x), 2, 2, 0, 0); };
  check_stream([&](Layers& l, Symbol x) { return concat<1>(x, slow(l, x)); });
  check_stream([&](Layers& l, Symbol x) { return concat<1>(slow(l, x), x); });
  CHECK(check_stream([](Layers& l, Symbol x) {
          // As the importer of ONNX writes `x[..., -k:]`, which is all of x where k is 0.
          const Extent time = x.shape()[2];
          const Extent k = time - 4;
          const Extent start = time * (min(k, Extent(1)) - min(k, Extent(0))) - k;
          return l.conv(x, 5, 0) + l.graph.apply("slice", {x}, {{"axis", 2}, {"start", start}});
        }) == 4);
}

TEST_CASE("any fixed samples may come before a signal") {
  check_stream([](Layers& l, Symbol x) { return l.conv(concat<2>(l.weight({1, 2, 3}), x), 4, 0); });
}

TEST_CASE("a stream waits for the first samples that its padding is made of") {
  const auto latency_with = [](const char* mode, int before, int after, int stride = 1) {
    return check_stream([=](Layers& l, Symbol x) {
      return l.conv(l.extended(x, mode, before, after), before + after + 1, 0, 0, stride);
    });
  };
  CHECK(latency_with("replicate", 4, 0) == 0);
  CHECK(latency_with("replicate", 3, 2) == 2);
  CHECK(latency_with("reflect", 4, 0) == 4);
  CHECK(latency_with("reflect", 3, 3) == 3);
  CHECK(latency_with("reflect", 6, 0, 3) == 2);
  // The signal that is padded is itself two samples late.
  CHECK(check_stream([](Layers& l, Symbol x) {
          return l.extended(l.conv(x, 3, 0), "replicate", 5, 1);
        }) == 2);
  CHECK(check_stream([](Layers& /*l*/, Symbol x) { return pad<"reflect", 2, 1, 1, 0>(x); }) == 2);
  CHECK(check_stream([](Layers& /*l*/, Symbol x) { return x - unsqueeze<2>(select<2, 7>(x)); }) ==
        7);
}

TEST_CASE(
    "a scan waits for the first samples, as its rows, its carry or a value that it captures") {
  CHECK(check_stream([](Layers& /*l*/, Symbol x) { return cumsum<2>(pad<"reflect", 2, 0>(x)); }) ==
        2);
  for (const int use : {0, 1, 2}) {
    CAPTURE(use);
    const auto network = [use](Layers& l, Symbol x) {
      const Symbol head = select<2, 3>(x);
      const auto step = [&](Symbol total, Symbol row) {
        const Symbol next = total * 0.5F + (use == 1 ? row * head : row);
        return std::pair{next, use == 2 ? next - head : next};
      };
      return scan<2>(step, use == 0 ? head : l.weight({1, 2}), x).outputs;
    };
    CHECK(check_stream(network) == 3);
  }
  CHECK(check_stream([](Layers& /*l*/, Symbol x) { return x - slice<2, 0, 1>(x); }) == 0);
}

TEST_CASE("several fixed parts stream before a signal") {
  const Network repeated = [](Layers& l, Symbol x) {
    const Symbol first = slice<2, 0, 1>(x);
    return l.conv(concat<2>(first, first, x), 3, 0);
  };
  CHECK(check_stream(repeated) == 0);
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const Network network = [seed](Layers& l, Symbol x) {
      std::mt19937 random(seed);
      const auto part = [&] {
        const Symbol kinds[] = {slice<2, 0, 1>(x), slice<2, 1, 4>(x), l.weight({1, 2, 3}),
                                l.graph.add(zeros<float, 1, 2, 2>)};
        return kinds[random() % 4];
      };
      const Symbol parts[] = {part(), part(), part()};
      const Symbol joined = concat<2>(parts[0], parts[1], parts[2], x);
      return l.conv(joined, 4, int(seed % 3), 0, 1 + int(seed % 2));
    };
    check_stream(network, seed);
  }
}

TEST_CASE("a gradient that differs at a few fixed samples streams") {
  CHECK(check_stream([](Layers& /*l*/, Symbol x) {
          return grad(sum(x * x) + 3 * sum(slice<2, 5, 8>(x)), x);
        }) == 0);
}

TEST_CASE("a batch streams through padding that is itself padded, pooled or spread") {
  for (const char* mode : {"reflect", "replicate"}) {
    const Network networks[] = {
        [=](Layers& l, Symbol x) { return l.extended(l.extended(x, mode, 3, 1), mode, 2, 2); },
        [=](Layers& l, Symbol x) { return nn::max_pool1d<3>(l.extended(x, mode, 4, 0)); },
        [=](Layers& l, Symbol x) { return l.spread(l.extended(x, mode, 2, 2), 4, 2, 1, 1); },
    };
    for (const Network& network : networks) check_stream(network, 1, 3);
  }
}

TEST_CASE("ops across the channels of each sample stream") {
  check_stream([](Layers& l, Symbol x) {
    const Symbol order = 1 - l.graph.add(arange<std::int64_t, 2>);
    const Symbol y = cumsum<1>(index_select<1>(l.conv(x, 3, 0, 2), order));
    return gather<1>(y, cast<std::int64_t>(x > 0)) +
           l.graph.apply("index", {x, order}, {{"axis", 1}});
  });
}

TEST_CASE("no index is checked before its signal starts") {
  // Each is 0 to 3, but -4 or less where the zeros before the signal stand for a sample.
  const auto pairs = [](Symbol x) {
    const Symbol ids = cast<std::int64_t>(x > 0) + 4;
    return slice<2, 0, -1>(ids) * 2 + slice<2, 1>(ids) - 12;
  };
  check_stream(
      [&](Layers& l, Symbol x) { return l.graph.apply("index", {l.weight({4}), pairs(x)}); });
  check_stream([&](Layers& /*l*/, Symbol x) {
    return gather<1>(concat<1>(slice<2, 1>(x), slice<2, 1>(-x)), pairs(x));
  });
  check_stream([&](Layers& l, Symbol x) {
    const Symbol table = l.weight({4});
    const auto step = [&](Symbol total, Symbol row) {
      const Symbol next = total * 0.5F + l.graph.apply("index", {table, row});
      return std::pair{next, next};
    };
    return scan<2>(step, l.weight({1, 2}), pairs(x)).outputs;
  });
}

TEST_CASE("positions stream, through a table and through many layers") {
  const auto network = [](Layers& l, Symbol x) {
    const Symbol positions = positions_in(l.graph, x);
    Symbol wave = index_select<1>(l.weight({2, length + longest_block}), positions);
    for (int layer = 0; layer < 40; ++layer) wave = wave + 0.01 * sin(wave);
    return l.conv(x, 3, 1, 1) + wave;
  };
  CHECK(check_stream(network) == 1);
  CHECK_THAT(refusal_of([](Layers& l, Symbol x) {
               Symbol wave = cast<float>(positions_in(l.graph, x));
               for (int layer = 0; layer < 5000; ++layer) wave = sin(wave);
               return x + wave;
             }),
             ContainsSubstring("a chain of over 200"));
}

TEST_CASE("networks that differ only in their wiring have states of their own") {
  Graph graph;
  const Symbol a = graph.input<float>("a", {1, named_size("time", 4)});
  const Symbol b = graph.input<float>("b", {1, named_size("time", 4)});
  for (const Symbol gap : {a - b, b - a}) graph.add_output(streaming<"time">(cumsum<1>(gap)));
  Runner runner(graph);
  const support::Tensors block{{"a", {ElementType::float32, {1, 1}, {3}}},
                               {"b", {ElementType::float32, {1, 1}, {1}}}};
  runner(block);
  const auto got = runner(block);
  support::check_values(got[0], {4});
  support::check_values(got[1], {-4});
}

TEST_CASE("a batch streams, through products that fold it into time") {
  const auto network = [](Layers& l, Symbol x) {
    const Symbol rows = matmul(transpose<1, 2>(l.conv(x, 3, 1, 1)), l.weight({2, 2}));
    return l.recurrent(x + transpose<1, 2>(relu(rows)));
  };
  CHECK(check_stream(network, 0, 3) == 1);
}

TEST_CASE("random networks stream") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    check_stream(
        [seed](Layers& layers, Symbol x) {
          std::mt19937 random(seed);
          return random_layer(layers, random_layer(layers, x, random, 1), random, 1);
        },
        seed);
  }
}

TEST_CASE("what cannot stream is refused by name") {
  CHECK(refusal_of([](Layers& /*l*/, Symbol x) { return softmax<2>(x); }) ==
        "streaming: softmax cannot stream over 'time': it needs the whole signal");
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return x - mean<2, keepdim>(x); }),
             ContainsSubstring("mean cannot stream"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return flip<2>(x); }),
             ContainsSubstring("flip cannot stream"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return pad<"circular", 2, 0>(x); }),
             ContainsSubstring("pad cannot stream"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) {
               return index_select<1>(x, cast<std::int64_t>(select<1, 0>(select<2, 3>(x))) - 1);
             }),
             ContainsSubstring("before the first samples that it reads have come"));
  CHECK_THAT(refusal_of([](Layers& l, Symbol x) {
               const Extent half = x.shape()[2] / 2;
               const Symbol middle =
                   l.graph.apply("slice", {x}, {{"axis", 2}, {"start", half}, {"stop", half + 1}});
               return grad(sum(x * x) + sum(middle), x);
             }),
             ContainsSubstring("it overwrites some samples by their positions"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return concat<2>(x, x); }),
             ContainsSubstring("concat cannot stream"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return matmul(transpose<1, 2>(x), x); }),
             ContainsSubstring("matmul cannot stream"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) {
               return nn::gru("rnn", 2, {.bidirectional = true}, transpose<2, 0, 1>(x)).output;
             }),
             ContainsSubstring("scan cannot stream over 'time': it runs backwards in time"));
  // These limits lie beyond the bound, but not beyond the signal.
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return slice<2, -30>(x); }),
             ContainsSubstring("slice cannot stream over 'time': it counts from the end"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return slice<2, 0, 50>(x); }),
             ContainsSubstring("it stops at a fixed sample"));
  CHECK_THAT(refusal_of([](Layers& l, Symbol x) {
               const auto step = [](Symbol total, Symbol row) {
                 const Symbol next = total + linalg::cholesky(slice<1, 1>(row));
                 return std::pair{next, next};
               };
               return scan<2>(step, l.weight({1, 1}), slice<2, 1>(x)).outputs;
             }),
             ContainsSubstring("cholesky cannot stream over 'time': it could throw"));
  CHECK_THAT(refusal_of([](Layers& /*l*/, Symbol x) { return nn::streaming_conv1d<"c", 2, 2>(x); }),
             ContainsSubstring("it writes 'c.history'"));

  Graph graph;
  const Symbol x = graph.input<float>("x", {named_size("frames", 8)});
  CHECK_THAT(checks::message_of<GraphError>([&] { streaming<"time">(-x); }),
             ContainsSubstring("input 'x' cannot stream over 'time'"));
  CHECK_THROWS_AS(latency(x), GraphError);
  const Symbol centred = x - mean<0>(x);
  graph.get_node(centred).set_name("centre");
  CHECK_THAT(checks::message_of<GraphError>([&] { streaming<"frames">(-centred); }),
             ContainsSubstring("mean cannot stream") && ContainsSubstring("at node 'centre'"));
}

TEST_CASE("a stream whose network is edited afterwards is refused") {
  Graph graph;
  const Symbol whole = written(graph, [](Layers& l, Symbol x) { return l.conv(x, 3, 2); }, 8);
  graph.add_output(streaming<"time">(whole));
  graph.get_node(whole).set_attr("padding", "[1, 1]");
  CHECK_THAT(checks::message_of<GraphError>([&] { Runner{graph}; }),
             ContainsSubstring("the network has changed"));
}

TEST_CASE("a typed stream keeps its phase in its state") {
  constexpr auto x = input<"x", float, 1, upto<8, "time">>;
  constexpr auto pairs = streaming<"time">(nn::max_pool1d<2>(slice<1, 2>(x)));
  static_assert(latency(pairs) == 1);
  Workspace ws;
  auto plan = compile<pairs>(ws);
  const auto feed = [&](const checks::Floats& block) { return checks::elements(plan(x = block)); };
  CHECK(feed({9, 9, 1}) == checks::Floats{0});
  const PlanState after_three = plan.capture_state();
  CHECK(feed({2, 4, 3, 5}) == checks::Floats{2, 4});
  CHECK(feed({}).empty());
  CHECK(feed({6}) == checks::Floats{6});
  plan.restore_state(after_three);
  CHECK(feed({-1}) == checks::Floats{1});
  plan.reset();
  CHECK(feed({7}).empty());
}

TEST_CASE("typed streams that differ in a plain scalar have states of their own") {
  constexpr auto x = input<"x", float, 1, upto<8, "time">>;
  constexpr auto half = streaming<"time">(cumsum<1>(nn::max_pool1d<2>(x) * 0.5F));
  constexpr auto twice = streaming<"time">(cumsum<1>(nn::max_pool1d<2>(x) * 2.F));
  const checks::Floats ones{1, 1, 1};
  Workspace ws;
  auto first = compile(to_graph<half>(), ws);
  auto second = compile(to_graph<twice>(), ws);
  auto both = compile(to_graph<half, twice>(), ws);
  CHECK(checks::elements(first({{"x", ones}}).get<float>()) == checks::Floats{0.5});
  CHECK(checks::elements(second({{"x", ones}}).get<float>()) == checks::Floats{2});
  const auto results = both({{"x", ones}});
  CHECK(checks::elements(results.get<float>(0)) == checks::Floats{1, 1.5});
  CHECK(checks::elements(results.get<float>(1)) == checks::Floats{4, 6});

  // The first is now one sample into a window of the pooling, and the second is not.
  first({{"x", ones}});
  CHECK_THROWS_WITH(both({{"x", ones}}), ContainsSubstring("streams that are out of step"));
  CHECK(checks::elements(second({{"x", ones}}).get<float>()) == checks::Floats{8});
  CHECK(checks::elements(both({{"x", ones}}).get<float>(1)) == checks::Floats{10, 12});
}

TEST_CASE("memory for a stream's longest block of output serves in every phase") {
  constexpr auto x = input<"x", float, 1, upto<4, "time">>;
  constexpr auto thirds = streaming<"time">(slice<1, 0, to_end, 3>(x));
  Workspace ws;
  auto plan = compile(to_graph<thirds>(), ws);
  checks::Floats out(thirds.volume());
  checks::Floats all;
  for (const float first : {0.F, 4.F, 8.F}) {
    const checks::Floats block{first, first + 1, first + 2, first + 3};
    for (const float each : plan({{"x", block}}, into(out)).get<float>()) all.push_back(each);
  }
  CHECK(all == checks::Floats{0, 3, 6, 9});
}
