// Tensors of 16 and 8 bits, and products with weights of 16, 8 and 4.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/memory_map.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/fixture.hpp"

namespace {

using namespace tenon;
using checks::ContainsSubstring;
using checks::Doubles;
using checks::message_of;
using support::Tensor;

class Dice {
 public:
  int between(int low, int high) { return low + int(engine_() % unsigned(high - low + 1)); }

  /// Whole multiples of `step`.
  Tensor tensor(ElementType element, const support::Dims& shape, int low, int high,
                double step = 1) {
    Tensor all{element, shape, Doubles(support::volume(shape))};
    for (double& value : all.values) value = between(low, high) * step;
    return all;
  }

 private:
  std::mt19937 engine_{7};  // NOLINT(*-random-generator-seed)
};

Symbol input_like(Graph& graph, const char* name, const Tensor& like) {
  return detail::visit_element(like.element, [&]<class T>(T /*zero*/) {
    return graph.input<T>(name, {like.shape.begin(), like.shape.end()});
  });
}

/// a [rows, depth] times b, which is [columns, depth] if it `is_transposed`.
Tensor product(const Tensor& a, const Tensor& b, bool is_transposed) {
  const auto depth = std::size_t(a.shape[1]);
  const auto columns = std::size_t(b.shape[is_transposed ? 0 : 1]);
  Tensor c{
      a.element, {a.shape[0], std::int64_t(columns)}, Doubles(std::size_t(a.shape[0]) * columns)};
  const double* const x = a.values.data();
  const double* const w = b.values.data();
  for (std::size_t at = 0; double& sum : c.values) {
    const std::size_t row = at / columns;
    const std::size_t column = at++ % columns;
    for (std::size_t k = 0; k < depth; ++k)
      sum += x[row * depth + k] * w[is_transposed ? column * depth + k : k * columns + column];
  }
  return c;
}

/// Tells the two zeros apart, and no two NaNs.
bool are_same(const Doubles& a, const Doubles& b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::isnan(x) ? std::isnan(y)
                         : std::bit_cast<std::uint64_t>(x) == std::bit_cast<std::uint64_t>(y);
  });
}

template <class Half>
void check_half(const std::string& name, std::string_view device) {
  const support::Case halves = support::Fixture("language_models")["halves"];
  const Tensor& floats = halves.tensor("floats");
  Tensor every{detail::element_type_of<Half>, {1 << 16}, {}};
  for (int bits = 0; bits < 1 << 16; ++bits)
    every.values.push_back(std::bit_cast<Half>(std::uint16_t(bits)));
  Graph graph;
  const Symbol rounded = cast<Half>(input_like(graph, "floats", floats));
  const Symbol wide = cast<float>(input_like(graph, "every", every));
  for (const Symbol y : {rounded, cast<double>(rounded), wide, cast<Half>(wide)})
    graph.add_output(y);
  const auto results = support::Runner(graph, device)({{"floats", floats}, {"every", every}});
  for (std::size_t i = 0; i < 4; ++i)
    CHECK(are_same(results[i].values, (i < 2 ? halves.tensor(name) : every).values));
}

void check_types(std::string_view device) {
  check_half<bfloat16>("bfloat16", device);
  check_half<float16>("float16", device);

  Graph graph;
  const Symbol table = graph.input<float16>("table", {3, 2});
  const Symbol x = graph.input<std::int8_t>("x", {9});
  const Symbol rows = graph.input<std::int32_t>("rows", {2});
  const Symbol cache = graph.state<float16>("cache", {3, 2}, init::constant(0.5));
  const Symbol reals = cast<float>(x) * 1.5F;
  for (const Symbol y :
       {concat<1>(nn::embedding(rows, table), flip<0>(transpose(slice<0, 1, 3>(table)))),
        assign(cache, index_copy<0>(cache, rows, slice<0, 0, 2>(table))), x * x + x, abs(x), x >> 2,
        ~x, floor_divide(x, -2), min(x), sum(x), sort(x).values, cast<std::int8_t>(reals),
        cast<std::uint8_t>(reals), cast<std::int8_t>(cast<std::int32_t>(x) + 200),
        where(rows > 1, table, 0.25)}) {
    graph.add_output(y);
  }
  const auto results = support::Runner(
      graph, device)({{"table", {ElementType::float16, {3, 2}, {1, 2, 3, 4, 5, 6}}},
                      {"rows", {ElementType::int32, {2}, {2, 0}}},
                      {"x", {ElementType::int8, {9}, {-128, -100, -3, -1, 0, 1, 12, 100, 127}}}});
  const std::vector<Doubles> expected{{5, 6, 4, 6, 1, 2, 3, 5},
                                      {3, 4, 0.5, 0.5, 1, 2},
                                      {-128, -84, 6, 0, 0, 2, -100, 116, -128},
                                      {-128, 100, 3, 1, 0, 1, 12, 100, 127},
                                      {-32, -25, -1, -1, 0, 0, 3, 25, 31},
                                      {127, 99, 2, 0, -1, -2, -13, -101, -128},
                                      {64, 50, 1, 0, 0, -1, -6, -50, -64},
                                      {-128},
                                      {8},
                                      {-128, -100, -3, -1, 0, 1, 12, 100, 127},
                                      {-128, -128, -4, -1, 0, 1, 18, 127, 127},
                                      {0, 0, 0, 0, 0, 1, 18, 150, 190},
                                      {72, 100, -59, -57, -56, -55, -44, 44, 71},
                                      {1, 0.25, 3, 0.25, 5, 0.25}};
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK(results[i].values == expected[i]);
}

/// Every size of these is awkward, and the first few rounds have few rows.
void check_products(std::string_view device, int rounds) {
  using enum ElementType;
  Dice dice;
  for (int round = 0; round < rounds; ++round) {
    const int rows = round % 2 == 0 ? dice.between(1, 8) : dice.between(7, round == 9 ? 300 : 40);
    const int columns = dice.between(1, round % 4 == 0 ? 220 : 30);
    const int depth = dice.between(2, round % 3 == 0 ? 700 : 70);
    const int bits = round % 8 < 4 ? 4 : 8;
    const int group = 8 << dice.between(0, 5);
    const int groups = (depth + group - 1) / group;
    CAPTURE(round, rows, columns, depth, bits, group);

    const ElementType half = round % 3 == 1 ? ElementType::float16 : ElementType::bfloat16;
    const auto byte_tensor = [&](bool is_signed, const support::Dims& shape) {
      return is_signed ? dice.tensor(int8, shape, -128, 127) : dice.tensor(uint8, shape, 0, 255);
    };
    const bool has_small_b = round % 5 < 3;
    const int reach = round % 5 == 2 ? 20 : 64;
    support::Tensors in{{"x", dice.tensor(float32, {rows, depth}, -999, 999, 0x1p-10)},
                        {"g", dice.tensor(float32, {rows, columns}, -999, 999, 0x1p-10)},
                        {"halves", dice.tensor(half, {columns, depth}, -200, 200, 0x1p-7)},
                        {"codes", dice.tensor(uint8, {columns, groups * group * bits / 8}, 0, 255)},
                        {"scales", dice.tensor(round % 3 == 2 ? float32 : half, {columns, groups},
                                               -99, 99, 0x1p-10)},
                        {"a", byte_tensor(round % 4 < 2, {rows, depth})},
                        {"a_zero", byte_tensor(round % 4 < 2, {rows, 1})},
                        {"b", has_small_b ? dice.tensor(int8, {depth, columns}, -reach, reach)
                                          : byte_tensor(round % 3 != 1, {depth, columns})},
                        {"b_zero", byte_tensor(has_small_b || round % 3 != 1, {columns})}};
    if (round == 10) in["b"].values.back() = 127;  // which is all that keeps it from being small

    Tensor weight{float32, {columns, depth}, {}};
    for (int at = 0; at < columns * depth; ++at) {
      const int place = at / depth * groups * group + at % depth;
      const int byte = int(in["codes"].values[std::size_t(place * bits / 8)]);
      const int code = bits == 8 ? byte - 128 : (place % 2 == 0 ? byte % 16 : byte / 16) - 8;
      weight.values.push_back(code * in["scales"].values[std::size_t(place / group)]);
    }
    Tensor a = in["a"];
    Tensor b = in["b"];
    for (std::size_t at = 0; double& value : a.values)
      value -= in["a_zero"].values[at++ / std::size_t(depth)];
    for (std::size_t at = 0; double& value : b.values)
      value -= in["b_zero"].values[at++ % std::size_t(columns)];

    Graph graph;
    const auto input = [&](const char* name) { return input_like(graph, name, in[name]); };
    const Symbol x = input("x");
    const Symbol w = graph.apply("dequantize", {input("codes"), input("scales")},
                                 {{"bits", bits}, {"columns", depth}});
    for (const Symbol y : {nn::linear(x, input("halves")), nn::linear(x, w)}) {
      graph.add_output(y);
      graph.add_output(vjp(y, x, input("g")));
    }
    graph.add_output(transpose(matmul(input("halves"), transpose(x))));
    graph.add_output(w);
    graph.add_output(matmul_integer(input("a"), input("b"), input("a_zero"), input("b_zero")));
    const auto results = support::Runner(graph, device)(in);
    support::check_close(results[0], product(in["x"], in["halves"], true));
    support::check_close(results[1], product(in["g"], in["halves"], false));
    support::check_close(results[2], product(in["x"], weight, true), 1e-4);  // x has 16 bits
    support::check_close(results[3], product(in["g"], weight, false));
    support::check_close(results[4], product(in["x"], in["halves"], true));
    CHECK(results[5].values == weight.values);
    CHECK(results[6].values == product(a, b, false).values);
    if (device != "cpu") continue;
    const auto on_threads = support::Runner(graph, Cpu{.threads = 3})(in);
    for (std::size_t i = 0; i < results.size(); ++i)
      CHECK(on_threads[i].values == results[i].values);
  }
}

/// No device makes floats of the weights for a single row.
void check_row_products(std::string_view device) {
  using enum ElementType;
  constexpr int columns = 200;
  constexpr int depth = 96;
  Dice dice;
  const Tensor x = dice.tensor(float32, {1, depth}, -999, 999, 0x1p-10);
  const Tensor codes = dice.tensor(uint8, {columns, depth}, 0, 15);
  const Tensor scales = dice.tensor(ElementType::float16, {columns, 3}, -9, 9, 0x1p-4);
  Tensor weight{ElementType::bfloat16, codes.shape, {}};
  Tensor bytes{uint8, codes.shape, {}};
  Tensor nibbles{uint8, {columns, depth / 2}, Doubles(codes.values.size() / 2)};
  for (std::size_t at = 0; at < codes.values.size(); ++at) {
    weight.values.push_back((codes.values[at] - 8) * scales.values[at / 32]);
    bytes.values.push_back(codes.values[at] + 120);
    nibbles.values[at / 2] += codes.values[at] * (at % 2 == 0 ? 1 : 16);
  }

  Graph graph;
  const Symbol row = input_like(graph, "x", x);
  const Symbol each = graph.buffer<tenon::float16>("scales", {columns, 3});
  for (const Symbol w :
       {graph.buffer<tenon::bfloat16>("halves", {columns, depth}),
        dequantize<8>(graph.buffer<std::uint8_t>("bytes", {columns, depth}), each),
        dequantize<4>(graph.buffer<std::uint8_t>("nibbles", {columns, depth / 2}), each)}) {
    graph.add_output(nn::linear(row, w));
  }
  support::Runner run(graph, device);
  run.set("halves", weight);
  run.set("bytes", bytes);
  run.set("nibbles", nibbles);
  run.set("scales", scales);
  for (const Tensor& y : run({{"x", x}})) support::check_close(y, product(x, weight, true), 1e-4);
  CHECK(run.arena_bytes() < std::size_t{columns} * depth);
}

/// Nor does an accelerator for several rows, of a number that is fixed or not.
void check_stored_weights(std::string_view device) {
  using enum ElementType;
  constexpr int rows = 5;
  constexpr int columns = 70;
  constexpr int depth = 2090;  // which is summed in parts, and ends within a group
  constexpr int groups = 66;
  Dice dice;
  const support::Tensors in{{"x", dice.tensor(float32, {rows, depth}, -99, 99, 0x1p-6)},
                            {"g", dice.tensor(float32, {rows, columns}, -99, 99, 0x1p-6)}};
  const Tensor scales = dice.tensor(ElementType::float16, {columns, groups}, -9, 9, 0x1p-4);
  const Tensor nibbles = dice.tensor(uint8, {columns, groups * 16}, 0, 255);
  Tensor bytes{uint8, {columns, groups * 32}, {}};
  for (const double two : nibbles.values)
    bytes.values.insert(bytes.values.end(), {int(two) % 16 + 120., (int(two) >> 4) + 120.});
  Tensor weight{ElementType::bfloat16, {columns, depth}, {}};
  for (std::size_t at = 0; at < bytes.values.size(); ++at) {
    if (at % (groups * 32) < depth)
      weight.values.push_back((bytes.values[at] - 128) * scales.values[at / 32]);
  }
  Tensor twice = weight;  // of which a product takes the second half
  twice.element = ElementType::float16;
  twice.shape[0] *= 2;
  twice.values.insert(twice.values.begin(), weight.values.size(), 1);

  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<9>, depth});
  const Symbol g = input_like(graph, "g", in.at("g"));
  const Symbol each = graph.buffer<tenon::float16>("scales", {columns, groups});
  const auto dequantized = [&](const char* name, int bits) {
    const Symbol codes = graph.buffer<std::uint8_t>(name, {columns, groups * 4 * bits});
    return graph.apply("dequantize", {codes, each}, {{"bits", bits}, {"columns", depth}});
  };
  const Symbol both = cast<float>(graph.buffer<tenon::float16>("twice", {2 * columns, depth}));
  graph.add_output(nn::linear(x, graph.buffer<tenon::bfloat16>("halves", {columns, depth})));
  graph.add_output(matmul(g, slice<0, columns, 2 * columns>(both)));
  graph.add_output(transpose(matmul(dequantized("bytes", 8), transpose(x))));
  graph.add_output(matmul(g, dequantized("nibbles", 4)));
  support::Runner run(graph, device);
  run.set("halves", weight);
  run.set("twice", twice);
  run.set("bytes", bytes);
  run.set("nibbles", nibbles);
  run.set("scales", scales);
  const Tensor exact[] = {product(in.at("x"), weight, true), product(in.at("g"), weight, false)};
  for (std::size_t i = 0; const Tensor& y : run(in)) {
    // For nvrtc they come from the CPU, which rounds x to 16 bits.
    support::check_close(y, exact[i++ % 2], device == "nvrtc" ? 1e-4 : 0);
  }

  const detail::device::MemoryMap memory(detail::schedule_of(detail::value_graph(graph)),
                                         detail::huge);
  CHECK(memory.block_sizes()[0] < columns * depth * 2);
}

/// A copy stays if it is read for more than products, or if its source changes before they run.
void check_kept_copies(std::string_view device) {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2, 8});
  const Symbol shared = cast<float>(graph.buffer<bfloat16>("w", {8, 3}, init::constant(2)));
  const Symbol state = graph.state<bfloat16>("state", {8, 3}, init::constant(3));
  for (const Symbol y : {matmul(x, shared), sum<1>(shared) * x, matmul(x, state)})
    graph.add_output(y);
  graph.add_output(assign(state, cast<bfloat16>(shared)));
  support::Runner run(graph, device);
  for (const double before : {3, 2}) {
    const auto results = run({{"x", {ElementType::float32, {2, 8}, Doubles(16, 1)}}});
    CHECK(results[0].values == Doubles(6, 16));
    CHECK(results[1].values == Doubles(16, 6));
    CHECK(results[2].values == Doubles(6, 8 * before));
  }
}

[[maybe_unused]] const bool are_registered = [] {
  for (const std::string_view device : {"cpu", "generic", "opencl", "nvrtc", "cuda"}) {
    support::add_device_test("halves and int8", device, [device] { check_types(device); });
    support::add_device_test("a row times narrow weights", device,
                             [device] { check_row_products(device); });
    support::add_device_test("products of narrow weights", device,
                             [device] { check_products(device, device == "cpu" ? 48 : 3); });
  }
  for (const std::string_view device : {"opencl", "nvrtc", "cuda-libraries"}) {
    support::add_device_test("rows times narrow weights", device, [device] {
      check_stored_weights(device);
      check_kept_copies(device);
    });
  }
  return true;
}();

}  // namespace

TEST_CASE("products of bytes are exact where sums in 16 bits come closest to overflowing") {
  constexpr int rows = 14;
  constexpr int depth = 203;
  // Runs of these have magnitudes that add up to just under 256, to 256, or to next to nothing.
  for (const int weight : {-64, -51, -17, -16, -1, 0, 15, 51, 64}) {
    CAPTURE(weight);
    Tensor a{ElementType::uint8, {rows, depth}, {}};
    for (int at = 0; at < rows * depth; ++at) a.values.push_back(at / depth % 2 * 255);
    Tensor b{ElementType::int8, {depth, 2}, Doubles(std::size_t{depth} * 2, weight)};
    for (std::size_t at = 1; at < b.values.size(); at += 8) b.values[at] = 0;
    const support::Tensors in{{"a", a},
                              {"b", b},
                              {"a_zero", {ElementType::uint8, {rows, 1}, Doubles(rows, 0)}},
                              {"b_zero", {ElementType::int8, {2}, {0, 0}}}};
    Graph graph;
    const auto input = [&](const char* name) { return input_like(graph, name, in.at(name)); };
    graph.add_output(matmul_integer(input("a"), input("b"), input("a_zero"), input("b_zero")));
    CHECK(support::Runner(graph, Cpu{})(in)[0].values == product(a, b, false).values);
  }
}

TEST_CASE("a quantised product keeps each row's range, and its NaN to itself") {
  for (const int rows : {5, 20}) {
    Tensor x{ElementType::float32, {rows, 16}, Doubles(std::size_t(rows) * 16, 0)};
    x.values[0] = 0x1p120;
    x.values[17] = 0x1p-100;
    x.values[34] = std::numeric_limits<double>::quiet_NaN();
    Graph graph;
    const Symbol w =
        dequantize<8>(graph.buffer<std::uint8_t>("codes", {1, 16}, init::constant(130)),
                      graph.buffer<bfloat16>("scales", {1, 1}, init::constant(0.25)));
    graph.add_output(nn::linear(input_like(graph, "x", x), w));
    const Doubles y = support::Runner(graph, "cpu")({{"x", x}})[0].values;
    CHECK(std::abs(y[0] / 0x1p119 - 1) < 1e-6);
    CHECK(std::abs(y[1] / 0x1p-101 - 1) < 1e-6);
    CHECK(std::isnan(y[2]));
    CHECK(y[3] == 0);
  }
}

TEST_CASE("a narrow weight is not widened in the arena, forwards or backwards") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2, 512});
  const Symbol halves = graph.buffer<bfloat16>("halves", {512, 512});
  const Symbol w = dequantize<4>(graph.buffer<std::uint8_t>("codes", {512, 256}),
                                 graph.buffer<float>("scales", {512, 16}));
  const Symbol row = nn::embedding(graph.input<std::int32_t>("id"), cast<float>(halves));
  graph.add_output(grad(sum(square(nn::linear(matmul(x + row, halves), w))), x));
  CHECK(support::Runner(graph, "cpu").arena_bytes() < std::size_t{512} * 512 / 4);
}

TEST_CASE(
    "products read bytes as they are stored, under a zero and a scale for each row or column") {
  using enum ElementType;
  constexpr int columns = 203;
  constexpr int depth = 531;
  Dice dice;
  for (int round = 0; round < 8; ++round) {
    const int rows = round % 2 == 0 ? 2 : 7;
    const support::Dims each = round % 3 == 0   ? support::Dims{columns, 1}
                               : round % 3 == 1 ? support::Dims{depth}
                                                : support::Dims{};
    const bool has_zeros = round < 6;
    const support::Tensors in{{"x", dice.tensor(float32, {rows, depth}, -99, 99, 0x1p-6)},
                              {"g", dice.tensor(float32, {rows, columns}, -99, 99, 0x1p-6)},
                              {"zeros", dice.tensor(uint8, each, 0, has_zeros ? 99 : 0)},
                              {"scales", dice.tensor(float32, each, 1, 99, 0x1p-10)}};
    const Tensor bytes = round % 4 < 2 ? dice.tensor(int8, {columns, depth}, -128, 127)
                                       : dice.tensor(uint8, {columns, depth}, 0, 255);
    Tensor weight = bytes;
    for (std::size_t at = 0; double& value : weight.values) {
      const std::size_t i = each.size() == 2 ? at / depth : each.size() * (at % depth);
      value = (value - in.at("zeros").values[i]) * in.at("scales").values[i];
      ++at;
    }

    Graph graph;
    const auto input = [&](const char* name) { return input_like(graph, name, in.at(name)); };
    Symbol w =
        cast<float>(bytes.element == int8 ? graph.buffer<std::int8_t>("w", {columns, depth})
                                          : graph.buffer<std::uint8_t>("w", {columns, depth}));
    const Symbol zeros = cast<float>(input("zeros"));
    graph.add_output(zeros);
    w = (has_zeros ? w - zeros : w) * input("scales");
    graph.add_output(nn::linear(input("x"), w));
    graph.add_output(matmul(input("g"), w));
    support::Runner run(graph, "cpu");
    run.set("w", bytes);
    const auto results = run(in);
    CAPTURE(round);
    support::check_close(results[1], product(in.at("x"), weight, true));
    support::check_close(results[2], product(in.at("g"), weight, false));
    CHECK(run.arena_bytes() < std::size_t{columns} * depth);
  }
}

namespace {

struct Doubled {
  static constexpr std::string_view name = "doubled";
  static constexpr auto compose(auto x) { return cast<float>(x) * 2; }
};

}  // namespace

TEST_CASE("a custom op takes halves") {
  Graph graph;
  graph.add_output(custom<Doubled>(graph.buffer<bfloat16>("x", {1}, init::constant(1.5))));
  CHECK(support::Runner(graph)()[0].values == Doubles{3});
}

TEST_CASE("halves take no arithmetic, and codes must fit their scales") {
  Graph graph;
  const Symbol x = graph.input<bfloat16>("x", {4, 4});
  for (const char* op : {"sum", "max", "exp", "sort", "cumsum", "tril", "neg"}) {
    CHECK_THAT(message_of<GraphError>([&] { graph.apply(op, {x}); }),
               ContainsSubstring("cast them to float"));
  }
  CHECK_THAT(message_of<GraphError>([&] { matmul(x, graph.input<double>("y", {4})); }),
             ContainsSubstring("must agree"));
  const Symbol codes = graph.input<std::uint8_t>("codes", {4, 6});
  CHECK_THAT(message_of<GraphError>([&] { dequantize<4>(codes, x); }),
             ContainsSubstring("whole bytes in a group"));
  CHECK_THAT(message_of<GraphError>([&] { dequantize<3>(codes, x); }),
             ContainsSubstring("must be 4 or 8"));
  const Symbol scales = graph.parameter<float>("scales", {4, 2});
  graph.add_output(grad(sum(dequantize<8>(codes, scales)), scales));
  CHECK_THAT(message_of<GraphError>([&] { support::Runner{graph}; }),
             ContainsSubstring("cannot be trained"));
}
