// Typed plans with several named sizes.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include <tenon/tenon.hpp>
#include <tenon/workload.hpp>

#include "plan/allocations.hpp"
#include "support/checks.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

constexpr auto batch = upto<4, "batch">;
constexpr auto seq = upto<6, "seq">;
constexpr auto past = upto<10, "past">;

constexpr auto tokens = input<"tokens", float, batch, seq, 2>;
constexpr auto cache = input<"cache", float, batch, past, 2>;
constexpr auto mask = input<"mask", float, past + seq>;

constexpr auto joined = concat<1>(cache, tokens) * unsqueeze<1>(mask);
constexpr auto positions = arange<std::int64_t, seq> + size_of<past>;
constexpr auto mixing = parameter<"mixing", float, 3, 2, init::constant(1)>;
constexpr auto mixed = nn::linear(tokens, mixing);

static_assert(
    std::same_as<decltype(joined.output_type()), TensorType<float, batch, past + seq, 2>>);
static_assert(reshape<-1, 2>(tokens).shape()[0] == batch * seq);

Floats counting(std::size_t count, float first = 0) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

using View = TensorView<float>;

}  // namespace

TEST_CASE("a call settles named sizes from shapes and numbers, and allocates nothing") {
  Workspace ws;
  auto plan = compile<joined, positions, mixed, grad(mean(joined), tokens)>(ws);
  CHECK_THAT(plan.explain(), ContainsSubstring("batch = 4") && ContainsSubstring("past = 10"));
  const Floats fresh = counting(8, 10);
  const Floats old = counting(4);
  const Floats ones(3, 1);
  const auto check = [](const auto& results) {
    const auto& [all, at, sums, slope] = results;
    CHECK(shape_of(all) == Sizes{2, 3, 2});
    CHECK(elements(all) == Floats{0, 1, 10, 11, 12, 13, 2, 3, 14, 15, 16, 17});
    CHECK(elements(at) == std::vector<std::int64_t>{1, 2});
    CHECK(elements(sums) == Floats{21, 21, 21, 25, 25, 25, 29, 29, 29, 33, 33, 33});
    CHECK(elements(slope) == Floats(8, 1.F / 12));
  };
  const View shaped(fresh, {2, 2, 2});
  check(plan(tokens = shaped, cache = View(old, {2, 1, 2}), mask = ones));
  check(plan(tokens = shaped, cache = old, mask = ones));
  check(plan(tokens = fresh, cache = old, mask = ones, size_of<seq> = 2));

  const auto first = plan(tokens = shaped, cache = View({}, {2, 0, 2}), mask = Floats(2, 2));
  CHECK(elements(std::get<0>(first)) == Floats{20, 22, 24, 26, 28, 30, 32, 34});

  const auto fault = [&](const auto&... bindings) {
    return message_of<DataError>([&] { plan(bindings...); });
  };
  CHECK_THAT(fault(tokens = fresh, cache = old, mask = ones),
             ContainsSubstring("with no shape are ambiguous; give them a shape"));
  CHECK(
      fault(tokens = shaped, cache = View(old, {2, 1, 2}), mask = old) ==
      "input 'mask' is float[past<10> + seq<6>] with past = 1 (from input 'cache'), seq = 2 (from "
      "input 'tokens'), but was given 4 elements of float");
  CHECK_THAT(fault(tokens = View(counting(14), {1, 7, 2}), cache = old, mask = ones),
             ContainsSubstring("seq cannot be more than 6, but was given float[1, 7, 2]"));
  CHECK(fault(tokens = fresh, cache = old, mask = ones, size_of<seq> = 7) ==
        "size 'seq' is from 0 to 6, but was given 7");

  CHECK(allocations_in([&] {
          plan(tokens = shaped, cache = old, mask = ones);
          plan(tokens = fresh, cache = old, mask = ones, size_of<seq> = 2);
        }) == 0);

  ExecutionWorkload workload(plan);
  std::ranges::copy(fresh, workload.input("tokens").write_shaped({2, 2, 2}).begin());
  workload.input("cache").set(View(old, {2, 1, 2}));
  workload.input("mask").set(ones);
  workload.run_once();
  CHECK(shape_of(workload.output(0).value()) == Sizes{2, 3, 2});
  CHECK(workload.output(0).value()(1, 2, 1) == 17);
  CHECK_THROWS_AS(workload.input("tokens").set(fresh), DataError);
  CHECK_THROWS_AS(workload.input("tokens").write_shaped({2, 7, 2}), DataError);
  workload.set_size("seq", 3);
  CHECK_THROWS_AS(workload.run_once(), DataError);
}

TEST_CASE("lengths that only a call can compare are checked before anything is written") {
  constexpr auto h = upto<9, "h">;
  constexpr auto x = input<"x", float, h>;
  constexpr auto calls = state<"calls", float>;
  constexpr auto twice = tile<2>(slice<0, 0, h / 2>(x));
  Workspace ws;
  auto plan = compile<with_updates(flip(x) + twice, assign(calls, calls + 1))>(ws);
  CHECK(elements(plan(x = {1, 2, 30, 40})) == Floats{41, 32, 3, 3});
  Floats target(9, -1);
  CHECK(message_of<DataError>([&] { plan(x = {1, 2, 3}, into(target)); }) ==
        "add: shapes must broadcast together; h<9> is 3, but must be 2 * (h<9> / 2), which is 2, "
        "with h = 3 (from input 'x')");
  CHECK(ws.value(calls).item() == 1);
  CHECK(target == Floats(9, -1));
}
