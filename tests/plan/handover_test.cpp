// What a real-time thread exchanges with a plan: weights, and copies of its state.

#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "plan/allocations.hpp"
#include "support/checks.hpp"
#include "support/counting_resource.hpp"
#include "support/run_graph.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

constexpr auto x = input<"x", float, 1, 2>;
constexpr auto total = state<"total", float, 1, 40>;
constexpr auto running = assign(total, total + matmul(x, transpose(parameter<"w", float, 40, 2>)));

Workspace preset_of(float weight, std::pmr::memory_resource* resource = nullptr) {
  Workspace preset{resource};
  declare<running>(preset);
  preset.set("w", Floats(80, weight));
  return preset;
}

}  // namespace

TEST_CASE("a swap of weights keeps the state, and neither allocates nor frees") {
  support::CountingResource first;
  Workspace ws = preset_of(1);
  auto plan = compile<running>(ws);
  PreparedWeights weights = plan.prepare_weights(preset_of(10, &first));
  CHECK(plan(x = {1, 2})(0, 39) == 3);
  float result = 0;
  const auto swap_and_call = [&] {
    plan.swap_weights(weights);
    result = plan(x = {1, 2})(0, 39);
  };
  CHECK(allocations_in(swap_and_call) == 0);
  CHECK(result == 33);

  weights = plan.prepare_weights(preset_of(100));
  const std::size_t held = first.used;
  CHECK(allocations_in(swap_and_call) == 0);
  CHECK(result == 333);
  CHECK((held > 0 && first.used == held));
  swap_and_call();
  CHECK(result == 363);
  swap_and_call();
  weights = {};
  CHECK(first.used == 0);
}

TEST_CASE("prepared weights are packed before any call") {
  Graph graph;
  const Symbol image = graph.input<float>("x", {1, 32, 8, 8});
  const Symbol features = reshape<32, 36>(nn::conv2d<"conv", 32, 3>(image));
  graph.add_output(nn::linear<"fc", 200>(features));
  const Floats pixels(std::size_t{32} * 64, 0.5F);
  Workspace reference;
  reference.seed(1);
  GraphPlan<Cpu> direct(graph, reference);
  const Floats expected = elements(direct({{"x", pixels}}).get<float>());

  Workspace ws;
  GraphPlan<Cpu> plan(graph, ws);
  Workspace preset;
  preset.seed(1);
  const GraphPlan<Cpu> declaring(graph, preset);
  PreparedWeights weights = plan.prepare_weights(preset);
  // A call that had to pack them now would read these zeros, which no version tells of.
  for (const char* name : {"conv.weight", "fc.weight"}) {
    const auto view = preset.value(name);
    std::fill_n(const_cast<float*>(view.data()), view.size(), 0.F);
  }
  plan.swap_weights(weights);
  CHECK(elements(plan({{"x", pixels}}).get<float>()) == expected);
}

TEST_CASE("weights that do not fit are refused, and change nothing") {
  Workspace ws = preset_of(1);
  auto plan = compile<running>(ws);
  auto other = compile<running>(ws);
  CHECK_THROWS_AS(plan.prepare_weights(Workspace()), WorkspaceError);
  PreparedWeights weights = other.prepare_weights(preset_of(2));
  CHECK_THROWS_AS(plan.swap_weights(weights), DataError);
  const PreparedWeights moved = std::move(weights);
  CHECK_THROWS_AS(other.swap_weights(weights), DataError);  // NOLINT(*-use-after-move, *.Move)
  CHECK(plan(x = {1, 2})(0, 0) == 3);
}

TEST_CASE("a state is captured and restored without allocating, in any plan that has it") {
  Workspace ws = preset_of(1);
  auto plan = compile<running>(ws);
  PlanState saved = plan.capture_state();
  plan(x = {1, 2});
  CHECK(allocations_in([&] {
          plan.capture_state(saved);
          plan(x = {5, 5});
          plan.restore_state(saved);
        }) == 0);
  CHECK(plan(x = {1, 0})(0, 7) == 4);

  Workspace voice = preset_of(1);
  GraphPlan<Cpu> twin(support::graph_of(running), voice);
  twin.restore_state(saved);
  CHECK(elements(voice.value(total)) == Floats(40, 3));
  const auto other = state<"other", float, 1, 40>;
  GraphPlan<Cpu> stranger(support::graph_of(assign(other, other + 1.F)), voice);
  CHECK_THROWS_AS(stranger.restore_state(saved), DataError);
  CHECK_THROWS_AS(plan.restore_state(PlanState()), DataError);
}
