// An optimiser acts on a parameter only in the steps that give it a gradient.

#include <cmath>
#include <cstdint>
#include <tuple>
#include <utility>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/devices.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using support::Runner;

namespace {

using Optimiser = Symbol (*)(Symbol);

constexpr optim::Sgd heavy{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1};
constexpr optim::Adam coupled{.lr = 0.1, .weight_decay = 0.1, .amsgrad = true};

const Optimiser optimisers[] = {
    [](Symbol loss) { return optim::sgd<heavy>(loss); },
    [](Symbol loss) { return optim::adam<coupled>(loss); },
    [](Symbol loss) { return optim::adamw<optim::AdamW{.lr = 0.1}>(loss); },
    [](Symbol loss) {
      return optim::sgd<heavy>(optim::clip_grad_value(optim::clip_grad_norm(loss, 9), 9));
    },
};

/// The value of a parameter that starts at 1, after some steps on `loss(w, that parameter)`.
double after_steps(Optimiser optimiser, const auto& loss) {
  Graph graph;
  const Symbol w = graph.parameter<float>("w", {2}, init::constant(2));
  const Symbol other = graph.parameter<float>("other", {2}, init::constant(1));
  graph.add_output(optimiser(sum(loss(w, other))));
  Runner plan(Graph::from_json(graph.to_json()));
  for (int step = 0; step < 3; ++step) plan();
  CHECK(plan.value("w", float32).values[0] != 2);
  return plan.value("other", float32).values[0];
}

}  // namespace

TEST_CASE("a parameter that gets no gradient is left alone, weight decay and all") {
  const Optimiser optimiser = optimisers[GENERATE(0, 1, 2, 3)];
  CHECK(after_steps(optimiser, [](Symbol w, Symbol p) { return w * stop_gradient(p * 2); }) == 1);
  CHECK(after_steps(optimiser, [](Symbol w, Symbol p) { return where(p > 0, w, 0); }) == 1);
  CHECK(after_steps(optimiser, [](Symbol w, Symbol p) { return if_training(w, p); }) == 1);
  CHECK(after_steps(optimiser, [](Symbol w, Symbol p) { return index_select<0>(w, argmax(p)); }) ==
        1);
  // Two networks in one loop, of which the second is the target.
  CHECK(after_steps(optimiser, [](Symbol w, Symbol p) {
          const auto both = [=](auto carry, Symbol row) {
            const auto [online, target] = carry;
            return std::pair{std::tuple{online * row, target * p}, std::tuple{}};
          };
          const auto [online, target] = scan(both, std::tuple{w, p}, w).carry;
          return online * stop_gradient(target);
        }) == 1);
}

TEST_CASE("a parameter whose gradient happens to be zero still decays") {
  const Optimiser optimiser = optimisers[GENERATE(0, 1, 2, 3)];
  CHECK(after_steps(optimiser, [](Symbol w, Symbol p) { return w + p * 0; }) < 1);
  // This one's gradient reaches it only from one carry to the other.
  CHECK(after_steps(optimiser, [](Symbol w, Symbol p) {
          const auto shift = [=](auto carry, Symbol /*row*/) {
            return std::pair{std::tuple{std::get<1>(carry), p * 0}, std::tuple{}};
          };
          return w + std::get<0>(scan(shift, std::tuple{w, w}, w).carry);
        }) < 1);
}

TEST_CASE("Adam corrects each parameter by its own count of steps") {
  constexpr auto early = parameter<"early", float>;
  constexpr auto late = parameter<"late", float>;
  Workspace ws;
  const auto plan_of = [&ws](const auto& step) {
    return support::compile_on(support::default_device(), support::graph_of(step), ws);
  };
  const auto first = plan_of(optim::adam(early + stop_gradient(late)));
  const auto second = plan_of(optim::adam(early + late));
  for (int step = 0; step < 500; ++step) first->run({});
  for (int step = 0; step < 10; ++step) second->run({});
  // Under a constant gradient, each step of Adam is the learning rate.
  CHECK(std::abs(ws.value(late).item() + 0.01) < 1e-6);
  CHECK(std::abs(ws.value(early).item() + 0.51) < 1e-4);
  CHECK(ws.value<std::int64_t>("adam.step.late").item() == 10);
  CHECK(ws.value<std::int64_t>("adam.step.early").item() == 510);
  CHECK(ws.value<std::int64_t>("adam.step").item() == 510);
}
