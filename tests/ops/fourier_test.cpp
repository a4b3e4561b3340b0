// Fourier transforms, against PyTorch's values and gradients, and at every length against the sum
// that defines them.

#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using checks::ContainsSubstring;
using checks::message_of;
using support::check_close;
using support::Runner;
using support::Tensor;

namespace {

support::Case pytorch(const std::string& name) {
  static const support::Fixture fixture("signals");
  return fixture[name];
}

Tensor noise(ElementType element, const std::vector<std::int64_t>& shape) {
  Tensor x{element, shape, std::vector<double>(support::volume(shape))};
  for (std::size_t i = 0; i < x.values.size(); ++i) x.values[i] = double(i * i * 37 % 127) / 64 - 1;
  return x;
}

/// The first `count` frequencies of a vector of reals or of pairs.
Tensor by_definition(const Tensor& x, std::int64_t count) {
  const auto n = std::size_t(x.shape[0]);
  std::vector<std::complex<double>> roots, signal;
  for (std::size_t j = 0; j < n; ++j) {
    roots.push_back(std::polar(1.0, -2 * std::numbers::pi * double(j) / double(n)));
    signal.push_back(x.shape.size() == 1 ? x.values[j]
                                         : std::complex(x.values[2 * j], x.values[2 * j + 1]));
  }
  Tensor spectrum{x.element, {count, 2}, {}};
  for (std::size_t k = 0; std::cmp_less(k, count); ++k) {
    std::complex<double> total;
    for (std::size_t j = 0; j < n; ++j) total += signal[j] * roots[j * k % n];
    spectrum.values.insert(spectrum.values.end(), {total.real(), total.imag()});
  }
  return spectrum;
}

}  // namespace

TEST_CASE("fft, ifft, rfft and irfft, with each option") {
  for (const std::string op : {"fft", "ifft", "rfft", "irfft"}) {
    pytorch(op + "_even").check_named(op, {}, 3);
    pytorch(op + "_prime").check_named(op, {}, 37);
    pytorch(op + "_one").check_named(op, {{"n", 1}});
    pytorch(op + "_cut").check_named(op, {{"n", 5}, {"norm", "ortho"}}, 6);
    pytorch(op + "_padded").check_named(op, {{"n", 14}, {"norm", "forward"}}, 6);
    pytorch(op + "_middle").check_named(op, {{"axis", -2}}, 3);
    pytorch(op + "_first").check_named(op, {{"n", 9}, {"axis", 0}});
  }
  pytorch("fft_cut").check_op([](Symbol x) { return fft<{.n = 5, .norm = FftNorm::ortho}>(x); });
  pytorch("ifft_middle").check_op([](Symbol x) { return ifft<{.axis = 1}>(x); });
}

TEST_CASE("one plan transforms every length up to its bound, and back") {
  std::vector<std::int64_t> lengths{521, 512, 2 * 223, 19 * 31, 600, 1};
  for (std::int64_t n = 2; n <= 100; ++n) lengths.push_back(n);
  for (const ElementType element : {float32, float64}) {
    constexpr Extent length = upto<600>;
    Graph graph;
    const Symbol spectrum = fft(support::add_input(graph, "z", element, {length, 2}));
    const Symbol half = rfft(support::add_input(graph, "x", element, {length}));
    for (const Symbol y : {spectrum, ifft(spectrum), half, irfft<{.n = length}>(half)}) {
      graph.add_output(y);
    }
    Runner plan(graph);
    for (const std::int64_t n : lengths) {
      CAPTURE(n);
      const Tensor z = noise(element, {n, 2}), x = noise(element, {n});
      const auto y = plan({{"z", z}, {"x", x}});
      check_close(y[0], by_definition(z, n));
      check_close(y[1], z);
      check_close(y[2], by_definition(x, n / 2 + 1));
      check_close(y[3], x);
    }
    CHECK_THROWS_AS(plan({{"z", noise(element, {0, 2})}, {"x", noise(element, {0})}}), DataError);
  }
}

TEST_CASE("a NaN stays in its own signal, and a batch may be empty") {
  Graph graph;
  graph.add_output(rfft(graph.input<float>("x", {upto<2>, 74})));
  Runner plan(graph);
  Tensor x = noise(float32, {2, 74});
  const std::vector<double> clean = plan({{"x", x}})[0].values;
  x.values[3] = NAN;
  const std::vector<double> y = plan({{"x", x}})[0].values;
  CHECK(std::isnan(y[0]));
  CHECK(std::vector(y.begin() + 76, y.end()) == std::vector(clean.begin() + 76, clean.end()));
  CHECK(plan({{"x", noise(float32, {0, 74})}})[0].shape == std::vector<std::int64_t>{0, 38, 2});
}

TEST_CASE("stft and istft, with each option") {
  pytorch("stft").check_op([](Symbol x) { return stft<{.n_fft = 8}>(x); }, 13);
  for (const std::string mode : {"constant", "replicate"}) {
    pytorch("stft_" + mode)
        .check_named("stft",
                     {{"n_fft", 7}, {"hop_length", 3}, {"win_length", 4}, {"pad_mode", mode}}, 2);
  }
  static constexpr Stft circular{
      .n_fft = 7, .hop_length = 3, .win_length = 4, .pad_mode = PadMode::circular};
  pytorch("stft_circular").check_op([](Symbol x, Symbol w) { return stft<circular>(x, w); }, 13);
  static constexpr Stft twosided{
      .n_fft = 4, .hop_length = 5, .center = false, .normalized = true, .onesided = false};
  pytorch("stft_twosided").check_op([](Symbol x, Symbol w) { return stft<twosided>(x, w); }, 13);

  pytorch("istft").check_op([](Symbol x) { return istft<{.n_fft = 8}>(x); }, 3);
  pytorch("istft_cut").check_named("istft", {{"n_fft", 9}, {"hop_length", 4}, {"length", 5}}, 3);
  pytorch("istft_padded")
      .check_named("istft", {{"n_fft", 9}, {"hop_length", 4}, {"length", 15}}, 3);
  pytorch("istft_short").check_named("istft", {{"n_fft", 8}, {"hop_length", 3}, {"win_length", 5}});
  pytorch("istft_twosided")
      .check_named("istft", {{"n_fft", 5}, {"hop_length", 2}, {"center", 0}, {"normalized", 1}}, 3);
}

TEST_CASE("hann_window, periodic and symmetric") {
  constexpr auto x = input<"x", double, upto<9>>;
  Runner plan(
      support::graph_of(x, hann_window<double, upto<9>>, hann_window<float, upto<9>, false>));
  for (const std::int64_t n : {1, 2, 9}) {
    const auto y = plan({{"x", noise(float64, {n})}});
    check_close(y[1], pytorch("hann_window").tensor("periodic_" + std::to_string(n)));
    check_close(y[2], pytorch("hann_window").tensor("symmetric_" + std::to_string(n)));
  }
}

TEST_CASE("the transforms and their gradients survive a graph file") {
  static constexpr Extent samples = upto<40, "samples">;
  static constexpr Stft frames{.n_fft = 8, .pad_mode = PadMode::replicate, .length = samples};
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<2, "batch">, samples});
  const Symbol window = graph.add(hann_window<float, 8>);
  const Symbol y = irfft<{.n = samples}>(ifft<{.norm = FftNorm::ortho}>(fft(rfft(x))));
  graph.add_output(grad(sum(square(istft<frames>(stft<frames>(y, window), window))), x));
  const Tensor signal = noise(float32, {2, 23});
  Tensor expected = signal;
  for (double& value : expected.values) value *= 2 * 12;  // y is sqrt(12) * x, from "ortho"
  check_close(Runner(Graph::from_json(graph.to_json()))({{"x", signal}})[0], expected);
}

TEST_CASE("istft refuses windows that leave out a sample") {
  Graph graph;
  graph.add_output(istft<{.n_fft = 8, .center = false}>(graph.input<float>("x", {5, 3, 2}),
                                                        graph.add(hann_window<float, 8>)));
  Runner plan(graph);
  CHECK_THAT(message_of<DataError>([&] { plan({{"x", noise(float32, {5, 3, 2})}}); }),
             ContainsSubstring("every window is zero at sample 0"));
}

TEST_CASE("the transforms refuse bad operands and attributes") {
  const auto refusal = [](const char* op, const std::vector<Extent>& shape,
                          const std::vector<NodeAttribute>& attributes,
                          ElementType element = float32) {
    return message_of<GraphError>([&] {
      Graph graph;
      const support::Symbols operands{support::add_input(graph, "x", element, shape)};
      graph.add_output(graph.apply_all(op, operands, attributes)[0]);
    });
  };
  CHECK_THAT(refusal("rfft", {4}, {}, int32), ContainsSubstring("float or double"));
  CHECK_THAT(refusal("rfft", {}, {}), ContainsSubstring("the axis must be"));
  CHECK_THAT(refusal("rfft", {1, 1, 1, 1, 1, 4}, {}), ContainsSubstring("at most 6 axes"));
  CHECK_THAT(refusal("rfft", {0}, {}), ContainsSubstring("at least one point"));
  CHECK_THAT(refusal("rfft", {4}, {{"n", -3}}), ContainsSubstring("'n' must be"));
  CHECK_THAT(refusal("rfft", {4}, {{"norm", "unit"}}), ContainsSubstring("'norm' must be"));
  CHECK_THAT(refusal("fft", {4, 3}, {}), ContainsSubstring("must be complex"));
  CHECK_THAT(refusal("fft", {4, 2}, {{"axis", 1}}), ContainsSubstring("the axis must be"));
  CHECK_THAT(refusal("irfft", {1, 2}, {}), ContainsSubstring("at least one point"));
  CHECK_THAT(refusal("stft", {9}, {}), ContainsSubstring("'n_fft' must be"));
  CHECK_THAT(refusal("stft", {9}, {{"n_fft", 3}}), ContainsSubstring("'hop_length' must be"));
  CHECK_THAT(refusal("stft", {4}, {{"n_fft", 8}}), ContainsSubstring("less than its axis"));
  CHECK_THAT(refusal("stft", {7}, {{"n_fft", 8}, {"center", 0}}), ContainsSubstring("must fit"));
  CHECK_THAT(refusal("stft", {9}, {{"n_fft", 4}, {"win_length", 5}}),
             ContainsSubstring("'win_length' must be"));
  CHECK_THAT(refusal("stft", {9}, {{"n_fft", 4}, {"pad_mode", "wrap"}}),
             ContainsSubstring("'pad_mode' must be"));
  CHECK_THAT(refusal("istft", {4, 3, 2}, {{"n_fft", 8}}), ContainsSubstring("frequencies"));
  CHECK_THAT(refusal("istft", {5, 0, 2}, {{"n_fft", 8}}), ContainsSubstring("a frame"));
  CHECK_THAT(refusal("istft", {5, 3, 2}, {{"n_fft", 8}, {"hop_length", 9}}),
             ContainsSubstring("cannot exceed"));
  CHECK_THAT(refusal("fourier", {4}, {}), ContainsSubstring("fourier"));
}
