#pragma once

#include <tenon/graph.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "expect.hpp"
#include "plain.hpp"
#include "typed_plans.hpp"

namespace portability {

/// The same weights in every narrow form, by few rows and by many.
inline void check_narrow_products() {
  constexpr int columns = 37;
  constexpr int depth = 80;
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
  for (const int rows : {2, 21}) {
    Graph graph;
    const Symbol x = graph.input<float>("x", {rows, depth});
    const Symbol wide = graph.input<float>("w", {columns, depth});
    const Symbol codes = graph.input<std::uint8_t>("bytes", {columns, depth});
    const Symbol scales = graph.buffer<float16>("scales", {columns, 5}, init::constant(0.125));
    const Symbol of_nibbles =
        dequantize<4>(graph.input<std::uint8_t>("nibbles", {columns, depth / 2}), scales);
    for (const Symbol weight : {cast<bfloat16>(wide), cast<float16>(wide),
                                dequantize<8>(codes, scales), of_nibbles, of_nibbles * 2 / 2}) {
      graph.add_output(nn::linear(x, weight));
    }
    const Symbol whole = cast<std::int8_t>(x * 8);
    const Symbol zero = graph.add(zeros<std::int8_t>);
    graph.add_output(cast<float>(matmul_integer(whole, transpose(codes), zero,
                                                graph.add(full<std::uint8_t{128}>))) /
                     64);
    graph.add_output(
        cast<float>(matmul_integer(whole, cast<std::int8_t>(transpose(wide) * 120), zero, zero)) /
        960);
    Workspace ws;
    auto plan = compile(graph, ws);
    const Floats xs = eighths(std::int64_t{rows} * depth);
    const GraphResults results =
        plan({{"x", xs}, {"w", weights}, {"bytes", bytes}, {"nibbles", nibbles}});
    const Doubles exact =
        plain::matmul(doubles(xs), plain::transposed(doubles(weights), depth), depth);
    for (std::size_t i = 0; i < results.size(); ++i) {
      expect_close(detail::spell("narrow product ", i, " of ", rows, " rows"),
                   results.get<float>(i), exact, 3e-4);
    }
  }
}

}  // namespace portability
