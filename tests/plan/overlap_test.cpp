// Calls that overlap. A host op stops one call in its midst, so that no test depends on timing.

#include <tenon/workload.hpp>

#include <support/checks.hpp>

#include <functional>
#include <span>
#include <stdexcept>
#include <string_view>

namespace {

using namespace tenon;
using namespace tenon::checks;

/// Its operand. It writes only the first element, and runs `meanwhile`.
struct Pause {
  static constexpr std::string_view name = "pause";
  static inline std::function<void()> meanwhile;

  static constexpr auto shape(ShapeRule rule) { return rule.shape(0); }
  static void run(std::span<float> result, TensorView<float> x) {
    result[0] = x[0];
    if (meanwhile) meanwhile();
  }
};

constexpr auto rows = input<"rows", float, 96, 96>;
constexpr auto w = parameter<"w", float, 96, 96, init::constant(1)>;
constexpr auto b = parameter<"b", float, 5>;
constexpr auto product = matmul(rows, w);
constexpr auto step = with_updates(sum(b), assign(b, b + 1), assign(w, w + 1));

const Floats all_ones(rows.volume(), 1);

}  // namespace

TEST_CASE("a packed copy that was made during a training call does not outlive it") {
  Workspace ws;
  auto predict = compile<product>(ws);
  ExecutionWorkload train{compile<step>(ws)};
  train.set_executor([&](ExecutionTask& task) {
    if (&task == &train.tasks().front()) predict(rows = all_ones);
    task();
  });
  for (const float weight : {2.0f, 3.0f}) {
    train.run_once();
    CHECK(elements(predict(rows = all_ones)) == Floats(rows.volume(), 96 * weight));
  }
}

TEST_CASE("a plan refuses a call while it is running") {
  const auto check_refusal = [](const auto& call) {
    Pause::meanwhile = [&] { CHECK_THAT(message_of<Error>(call), ContainsSubstring("running")); };
    call();
    Pause::meanwhile = [] { throw std::logic_error("stop"); };
    CHECK_THROWS_AS(call(), std::logic_error);
    Pause::meanwhile = nullptr;
    CHECK(elements(call()) == Floats{7, 0});  // what the op leaves unwritten is 0
  };
  constexpr auto fixed = input<"x", float, 2>;
  constexpr auto bounded = input<"x", float, upto<2>>;
  Workspace ws;
  auto small = compile<custom<Pause>(fixed + 1)>(ws);
  auto general = compile<custom<Pause>(bounded + 1)>(ws);
  check_refusal([&] { return small(fixed = {6, 8}); });
  check_refusal([&] { return general(bounded = {6, 8}); });
}

TEST_CASE("a workload applies a step whole or not at all, whatever its executor does") {
  Workspace ws;
  ExecutionWorkload train{compile<step>(ws)};
  REQUIRE(train.tasks().size() >= 2);
  const std::function<void(ExecutionTask&)> faults[] = {
      [](ExecutionTask&) {},
      [](ExecutionTask&) { throw Error("before"); },
      [](ExecutionTask& task) { task(), throw Error("after"); },
      [](ExecutionTask& task) { task(), task(); },
  };
  for (const auto& fault : faults) {
    for (const ExecutionTask& faulty : train.tasks()) {
      const float before = ws.value(b)[0];
      train.set_executor([&](ExecutionTask& task) { &task == &faulty ? fault(task) : task(); });
      CHECK_THROWS_AS(train.run_once(), Error);
      CHECK(ws.value(b)[0] - before <= 1);
      CHECK(ws.value(w)[0] == ws.value(b)[0] + 1);
    }
  }
  CHECK(ws.value(b)[0] > 0);
}
