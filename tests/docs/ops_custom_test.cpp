#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

constexpr auto hidden = input<"hidden", float, 4>;

struct StraightThrough {
  static constexpr std::string_view name = "straight_through";
  static constexpr auto compose(auto x) { return sign(x); }
  static constexpr auto gradient(auto g, auto /*y*/, auto x) { return where(abs(x) <= 1, g, 0); }
};

constexpr auto bits = custom<StraightThrough>(hidden);

struct RowMedians {
  static constexpr std::string_view name = "row_medians";
  static constexpr auto shape(ShapeRule rule) {
    rule.require(rule.extent(0, 1) == 3, "rows must have 3 elements");
    return std::array{rule.extent(0, 0)};
  }
  static void run(std::span<float> result, TensorView<float, 2> x) {
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = std::clamp(x(i, 0), std::min(x(i, 1), x(i, 2)), std::max(x(i, 1), x(i, 2)));
    }
  }
};

}  // namespace

TEST_CASE("ops.md: a composition with a gradient of its own") {
  Workspace ws;
  auto plan = compile(support::graph_of(bits, grad(sum(bits), hidden)), ws);
  const Floats values{-2, -0.5F, 1, 3};
  const auto results = plan({{"hidden", values}});
  CHECK(elements(results.get<float>(0)) == Floats{-1, -1, 1, 1});
  CHECK(elements(results.get<float>(1)) == Floats{0, 1, 1, 0});
}

TEST_CASE("ops.md: a host kernel") {
  Graph graph;
  graph.add_output(custom<RowMedians>(graph.input<float>("x", {upto<4>, 3})));
  Workspace ws;
  auto plan = compile(graph, ws);
  const Floats rows{1, 2, 3, 5, 9, 4, 9, 8, 7};
  CHECK(elements(plan({{"x", rows}}).get<float>()) == Floats{2, 5, 8});
  CHECK_THROWS_WITH(custom<RowMedians>(graph.input<float>("pairs", {4, 2})),
                    ContainsSubstring("rows must have 3 elements"));
}
