#pragma once

#include <tenon/graph.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "expect.hpp"
#include "plain.hpp"
#include "typed_plans.hpp"

namespace portability {

/// The same weights in every narrow form, and with either axis as the depth.
inline void check_narrow_products(int rows, int depth, int group) {
  constexpr int columns = 37;
  const Floats w = eighths(std::int64_t{columns} * depth);
  Floats weights;  // from -1 to 7/8
  std::vector<std::uint8_t> bytes;
  std::vector<std::uint8_t> nibbles(w.size() / 2);
  for (const float value : w) {
    weights.push_back(value == 1 ? 0 : value);
    const int code = int(weights.back() * 8);
    nibbles[bytes.size() / 2] |= std::uint8_t((code + 8) << bytes.size() % 2 * 4);
    bytes.push_back(std::uint8_t(code + 128));
  }
  Graph graph;
  const Symbol x = graph.input<float>("x", {rows, depth});
  const Symbol g = graph.input<float>("g", {rows, columns});
  const Symbol wide = graph.input<float>("w", {columns, depth});
  const Symbol codes = graph.input<std::uint8_t>("bytes", {columns, depth});
  const Symbol scales =
      graph.buffer<float16>("scales", {columns, depth / group}, init::constant(0.125));
  const Symbol of_nibbles =
      dequantize<4>(graph.input<std::uint8_t>("nibbles", {columns, depth / 2}), scales);
  const Symbol kept = graph.buffer<std::uint8_t>("kept", {columns, depth});
  for (const Symbol weight :
       {cast<bfloat16>(wide), cast<float16>(wide), dequantize<8>(codes, scales), of_nibbles,
        of_nibbles * 2 / 2, (cast<float>(kept) - 128) * 0.125F}) {
    graph.add_output(nn::linear(x, weight));
    graph.add_output(matmul(g, weight));
  }
  graph.add_output(nn::linear(cast<bfloat16>(x), cast<bfloat16>(wide)));
  graph.add_output(matmul(cast<bfloat16>(g), cast<bfloat16>(wide)));
  const Symbol zero = graph.add(zeros<std::int8_t>);
  const Symbol middle = graph.add(full<std::uint8_t{128}>);
  const auto whole = [](Symbol real) { return cast<std::int8_t>(real * 8); };
  graph.add_output(cast<float>(matmul_integer(whole(x), transpose(codes), zero, middle)) / 64);
  graph.add_output(
      cast<float>(matmul_integer(whole(g), cast<std::int8_t>(wide * 120), zero, zero)) / 960);

  Workspace ws;
  auto plan = compile(graph, ws);
  ws.set("kept", bytes);
  const Floats xs = eighths(std::int64_t{rows} * depth);
  const Floats gs = eighths(std::int64_t{rows} * columns);
  const GraphResults results =
      plan({{"x", xs}, {"g", gs}, {"w", weights}, {"bytes", bytes}, {"nibbles", nibbles}});
  const auto length = std::size_t(depth);
  const Doubles exact[] = {
      plain::matmul(doubles(xs), plain::transposed(doubles(weights), length), length),
      plain::matmul(doubles(gs), doubles(weights), columns)};
  for (std::size_t i = 0; i < results.size(); ++i) {
    expect_close(detail::spell("narrow product ", i, " of ", rows, " rows, in groups of ", group),
                 results.get<float>(i), exact[i % 2], 3e-4);
  }
}

/// A subnormal element of either factor, and a subnormal product, are not flushed to zero.
inline void check_tiny_bfloats() {
  Graph graph;
  graph.add_output(matmul(cast<bfloat16>(graph.input<float>("a", {1, 2})),
                          cast<bfloat16>(graph.input<float>("b", {2, 1}))));
  Workspace ws;
  auto plan = compile(graph, ws);
  for (const Floats& two :
       {Floats{0x1p-130F, 0x1p100F}, Floats{0x1p100F, 0x1p-130F}, Floats{0x1p-70F, 0x1p-70F}}) {
    const Floats a{two[0], 0};
    const Floats b{two[1], 0};
    expect_close("tiny bfloat16", plan({{"a", a}, {"b", b}}).get<float>(0),
                 {double(two[0]) * double(two[1])}, 0, 0);
  }
}

/// By few rows and by many, in groups that are shorter than any vector of codes and that are not.
inline void check_narrow_products() {
  for (const int rows : {2, 21}) {
    check_narrow_products(rows, 80, 16);
    check_narrow_products(rows, 128, 128);
  }
  if (has_nans) check_tiny_bfloats();  // -ffast-math flushes them
}

}  // namespace portability
