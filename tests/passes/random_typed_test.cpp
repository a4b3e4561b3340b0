// Seeded random typed expressions: the compiled kernels, the run-time ones and the reference agree.

#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include <catch2/catch_template_test_macros.hpp>

#include "support/oracle.hpp"

using namespace tenon;

namespace {

/// SplitMix64.
constexpr std::uint64_t next(std::uint64_t state) {
  state += 0x9e3779b97f4a7c15;
  state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
  state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
  return state ^ (state >> 31);
}

/// Every value has rank 3 and broadcasts to [n, side, side], so any two can be combined.
template <std::uint64_t Seed>
struct Program {
  using T = std::conditional_t<Seed % 2 == 0, float, double>;
  using Other = std::conditional_t<Seed % 2 == 0, double, float>;
  static constexpr int side = std::array{3, 8, 17}[Seed % 3];
  static constexpr auto x = input<"x", T, upto<3>, side, side>;
  static constexpr auto row = input<"row", T, 1, 1, side>;
  static constexpr auto w = input<"w", T, 1, side, side>;

  template <std::uint64_t Draw>
  static constexpr auto step(const auto& a, const auto& b) {
    constexpr int axis = 1 + int((Draw >> 8) % 2);
    constexpr auto kind = Draw % 14;
    [[maybe_unused]] const auto whole = broadcast_to<upto<3>, side, side>(a);
    if constexpr (kind == 0)
      return tanh(a) * b;
    else if constexpr (kind == 1)
      return maximum(a * 0.5, b + 0.25);
    else if constexpr (kind == 2)
      return where(a > b + 0.5, gelu(a), b);
    else if constexpr (kind == 3)
      return b - mean<axis, keepdim>(a);
    else if constexpr (kind == 4)
      return sum<0, keepdim>(a) + b;
    else if constexpr (kind == 5)
      return max<axis, keepdim>(a) * sigmoid(b);
    else if constexpr (kind == 6)
      return softmax<axis>(a + b);
    else if constexpr (kind == 7)
      return layer_norm<0.5>(a) + b;
    else if constexpr (kind == 8)
      return transpose<1, 2>(a) - b;
    else if constexpr (kind == 9)
      return relu(matmul(whole, transpose<1, 2>(w)) * 0.25 + b);
    else if constexpr (kind == 10)
      return concat<axis>(slice<axis, 1>(whole), slice<axis, 0, 1>(x)) + b;
    else if constexpr (kind == 11)
      return slice<2, 0, side>(pad<2, 0>(whole, 1)) + b;
    else if constexpr (kind == 12)
      return gather<axis>(whole, argmin<axis, keepdim>(x)) + b;
    else
      return cast<T>(sin(cast<Other>(a))) + cast<T>(cast<std::uint8_t>(b > 0) + 1);
  }

  /// Each step reads the newest value and any one of the pool.
  template <std::uint64_t State, int Steps>
  static constexpr auto grow(const auto& newest, const auto&... older) {
    if constexpr (Steps == 0) {
      return newest;
    } else {
      constexpr std::uint64_t draw = next(State);
      const auto partner = std::get<(draw >> 16) % sizeof...(older)>(std::tie(older...));
      return grow<draw, Steps - 1>(step<draw>(newest, partner), newest, older...);
    }
  }

  static constexpr auto y = grow<Seed, 7>(x * row + w, x, row, w);
  static constexpr auto slope = grad(sum(y * x), row);
};

template <class T>
std::vector<T> elements(const support::Tensors& inputs, const char* name) {
  std::vector<T> result;
  for (const double value : inputs.at(name).values) result.push_back(T(value));
  return result;
}

}  // namespace

TEMPLATE_TEST_CASE_SIG("random typed expressions match the reference on both paths", "",
                       ((int Seed), Seed), 0, 1, 2, 3, 4) {
  using P = Program<Seed>;
  using T = typename P::T;
  Workspace ws;
  auto plan = compile<P::y, P::slope>(ws);
  const Graph graph = support::graph_of(P::y, P::slope);
  CHECK(plan.kernel_count() == support::Runner(graph).kernel_count());

  const auto run_typed = [&](const support::Tensors& inputs) {
    const auto [y, slope] =
        plan(P::x = elements<T>(inputs, "x"), P::row = elements<T>(inputs, "row"),
             P::w = elements<T>(inputs, "w"));
    return std::vector{support::tensor_of(y), support::tensor_of(slope)};
  };
  const support::Coverage coverage = support::check_graph(graph, {.cautious = true}, run_typed);
  CHECK(coverage.compared > coverage.skipped);
}

TEST_CASE("long rows and tall columns match the reference, in the same bits on any threads") {
  // A row is groups of packs, single packs and a tail, and more columns than are kept at once.
  static constexpr auto x = input<"x", float, upto<123>, 1117>;
  static constexpr auto by_rows = softmax<1>(x * 50);
  static constexpr auto by_columns = softmax<0>(x);
  static constexpr auto curve = gelu(transpose(x)) + gelu_tanh(transpose(x));
  using Typed = Plan<Cpu, by_rows, by_columns, curve>;
  Workspace ws;
  const auto run_typed = [&](const support::Tensors& inputs) {
    const auto run_on = [&](int threads) {
      Typed plan{ws, Cpu{.threads = threads}};
      const auto [a, b, c] = plan(x = elements<float>(inputs, "x"));
      return std::vector{support::tensor_of(a), support::tensor_of(b), support::tensor_of(c)};
    };
    const auto alone = run_on(1);
    const auto shared = run_on(3);
    for (std::size_t i = 0; i < alone.size(); ++i)
      support::check_values(shared[i], alone[i].values);
    return shared;
  };
  support::check_graph(support::graph_of(by_rows, by_columns, curve), {}, run_typed);
}

TEST_CASE("typed stores at a stride of 2 match the reference, alone and in pairs") {
  static constexpr auto x = input<"x", float, 3, 27, 1>;
  static constexpr auto pair = concat<2>(x * 2, -x);
  static constexpr auto alone = grad(sum(square(slice<1, 0, 26, 2>(x))), x);
  Workspace ws;
  auto plan = compile<pair, alone>(ws);
  support::check_graph(support::graph_of(pair, alone), {}, [&](const support::Tensors& inputs) {
    const auto [a, b] = plan(x = elements<float>(inputs, "x"));
    return std::vector{support::tensor_of(a), support::tensor_of(b)};
  });
}
