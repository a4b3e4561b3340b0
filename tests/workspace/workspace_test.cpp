#include <tenon/tenon.hpp>

#include <support/checks.hpp>
#include <support/counting_resource.hpp>

#include <array>
#include <cstdint>
#include <memory_resource>
#include <new>
#include <optional>
#include <utility>

namespace {

using namespace tenon;
using namespace tenon::checks;

constexpr auto x = input<"x", float, 2>;
constexpr auto w = parameter<"w", float, 2, init::constant(2)>;
constexpr auto shift = buffer<"shift", float>;
constexpr auto h = state<"h", float, 2, init::constant(1)>;
constexpr auto step = assign(h, h + w * x + shift);

constexpr auto layer = nn::linear<"fc", 1>(input<"features", float, 4>);
constexpr auto noise = randu<"noise", float, 3>;

struct Filter {
  Workspace ws{"filter"};
  Plan<Cpu, step> plan{ws};
};

}  // namespace

TEST_CASE("declare and compile create only absent variables") {
  Workspace ws;
  declare<step>(ws);
  CHECK(ws.tensors() == std::vector<std::string>{"h", "shift", "w"});
  CHECK(elements(ws.value(w)) == Floats{2, 2});
  CHECK(ws.value(shift).item() == 0);
  ws.set(w, {3, 4});
  CHECK(elements(evaluate<step>(ws, x = {1, 1})) == Floats{4, 5});
  CHECK(elements(ws.value(h)) == Floats{4, 5});
}

TEST_CASE("a variable held as something else is an error that creates nothing") {
  Workspace ws{"model"};
  declare<parameter<"shift", float>>(ws);
  CHECK_THAT(message_of<WorkspaceError>([&] { compile<step>(ws); }),
             ContainsSubstring("'shift' as a parameter, not as a buffer"));
  CHECK_THAT(message_of<WorkspaceError>([&] { declare<parameter<"shift", float, 3>>(ws); }),
             ContainsSubstring("'model' holds 'shift' as float[], not as float[3]"));
  CHECK(ws.tensors().size() == 1);
}

TEST_CASE("variables are read and set by leaf and by name") {
  Filter filter;
  Workspace& ws = filter.ws;
  ws.set("w", Floats{5, 6});
  ws.set("shift", 0.5);
  ws.set(h, xt::xtensor<float, 1>{10, 20});
  CHECK(elements(filter.plan(x = {1, 1})) == Floats{15.5f, 26.5f});
  CHECK(ws.value("w").data() == ws.value(w).data());
  CHECK(as_xtensor(ws.value("w")) == xt::xarray<float>{5, 6});
  ws.set("w", ws.value("h"));
  CHECK(elements(ws.value(w)) == Floats{15.5f, 26.5f});
  ws.set("w", {7.0f, 8.0f});

  CHECK_THAT(message_of<WorkspaceError>([&] { ws.set("v", 1); }), ContainsSubstring("'v'"));
  CHECK_THAT(message_of<WorkspaceError>([&] { ws.value("v"); }), ContainsSubstring("'v'"));
  CHECK_THAT(message_of<WorkspaceError>([&] { ws.value<double>("w"); }),
             ContainsSubstring("'w' as float[2], so it must be read with value<T>(name)"));
  CHECK_THROWS_AS(ws.value(parameter<"w", float, 3>), WorkspaceError);
  CHECK_THAT(message_of<DataError>([&] { ws.set(w, {1, 2, 3}); }), ContainsSubstring("'w'"));
  CHECK_THAT(message_of<DataError>([&] { ws.set(w, Doubles{1, 2}); }), ContainsSubstring("double"));
  CHECK_THROWS_AS(ws.set(w, xt::xtensor<float, 2>{{1, 2}}), DataError);
  CHECK_THROWS_AS(ws.set(w, 1), DataError);
  CHECK(elements(ws.value(w)) == Floats{7, 8});
}

TEST_CASE("set_buffer moves a variable to the caller's memory, for plans that exist too") {
  Filter filter;
  std::array<float, 2> weights{1, 2};
  Floats memory{10, 20};
  filter.ws.set_buffer(w, weights);
  filter.ws.set_buffer("h", std::span(memory));
  filter.plan(x = {1, 1});
  weights[0] = 100;
  filter.plan(x = {1, 1});
  CHECK(memory == Floats{111, 24});
  CHECK(filter.ws.value(w).data() == weights.data());
  CHECK_THAT(message_of<DataError>([&] { filter.ws.set_buffer(w, memory); }),
             ContainsSubstring("'w' overlaps that of 'h'"));
  CHECK_THROWS_AS(filter.ws.set_buffer(shift, weights), DataError);
  filter.plan.reset();
  CHECK(memory == Floats{1, 1});
}

TEST_CASE("reset restores state and nothing else") {
  Filter filter;
  auto bump = compile<assign(shift, shift + 1), assign(w, w + 1), step>(filter.ws);
  bump(x = {1, 2});
  bump.reset();
  CHECK(elements(filter.ws.value(h)) == Floats{1, 1});
  CHECK(elements(filter.plan(x = {1, 2})) == Floats{5, 8});
}

TEST_CASE("plans survive moves, and their workspace") {
  STATIC_CHECK(!std::copy_constructible<Workspace> && std::movable<Workspace>);
  STATIC_CHECK(!std::copy_constructible<Plan<Cpu, step>>);
  STATIC_CHECK(std::is_nothrow_move_constructible_v<Plan<Cpu, step>>);
  std::optional<Filter> first(std::in_place);
  STATIC_CHECK(std::same_as<decltype(compile<step>(first->ws)), Plan<Cpu, step>>);
  const auto result = first->plan(x = {1, 1});
  Filter second = std::move(*first);
  CHECK_THAT(message_of<Error>([&] { first->plan(x = {1, 1}); }), ContainsSubstring("moved"));
  first.reset();
  CHECK(elements(result) == Floats{3, 3});
  second.ws.set(w, {10, 20});
  CHECK(elements(second.plan(x = {1, 1})) == Floats{13, 23});
  second.ws = Workspace{};
  CHECK(elements(second.plan(x = {1, 1})) == Floats{23, 43});
  second.plan = compile<step>(second.ws);
  CHECK(elements(second.plan(x = {1, 1})) == Floats{3, 3});
}

TEST_CASE("merge_from shares parameters and buffers, and keeps state apart") {
  Filter owner;
  Workspace ws;
  ws.merge_from(owner.ws);
  ws.merge_from(owner.ws);
  auto plan = compile<step>(ws);
  CHECK(ws.value(w).data() == owner.ws.value(w).data());
  ws.set(shift, 10);
  CHECK(elements(plan(x = {1, 2})) == Floats{13, 15});
  CHECK(owner.ws.value(shift).item() == 10);
  CHECK(elements(owner.ws.value(h)) == Floats{1, 1});

  Workspace rival;
  declare<w>(rival);
  CHECK_THAT(message_of<WorkspaceError>([&] { rival.merge_from(owner.ws); }),
             ContainsSubstring("its own 'w'"));
  CHECK(!rival.has_tensor("shift"));
}

TEST_CASE("use_weights switches weights and keeps state") {
  Filter filter;
  Workspace other;
  declare<shift>(other);
  other.set(shift, 100);
  CHECK_THAT(message_of<WorkspaceError>([&] { filter.plan.use_weights(other); }),
             ContainsSubstring("'w'"));
  CHECK(elements(filter.plan(x = {1, 1})) == Floats{3, 3});
  declare<step>(other);
  other.set(w, {10, 20});
  filter.plan.use_weights(other);
  CHECK(elements(filter.plan(x = {1, 1})) == Floats{113, 123});
  CHECK(elements(other.value(h)) == Floats{1, 1});
  filter.plan.use_weights(filter.ws);
  CHECK(elements(filter.plan(x = {1, 1})) == Floats{115, 125});
}

TEST_CASE("variables and arenas come from the workspace's memory resource") {
  constexpr std::size_t arena = Plan<Cpu, step>::arena_bytes;
  STATIC_CHECK(arena >= 2 * sizeof(float));
  support::CountingResource budget;
  {
    Workspace ws{"metered", &budget};
    budget.limit = 3 * sizeof(float);
    CHECK_THROWS_AS(declare<step>(ws), std::bad_alloc);
    CHECK_THROWS_AS(compile<step>(ws), std::bad_alloc);
    CHECK(ws.tensors().empty());
    budget.limit = SIZE_MAX;
    declare<step>(ws);
    CHECK(budget.used == 5 * sizeof(float));
    const auto plan = compile<step>(ws);
    CHECK(budget.used >= 5 * sizeof(float) + arena);
  }
  CHECK(budget.used == 0);
}

TEST_CASE("preparing weights takes nothing from the resource of the plan, which may be running") {
  constexpr auto echo = nn::streaming_conv1d<"c", 1, 2, nn::Conv{.dilation = 200}>(
      input<"samples", float, 1, upto<8>>);
  support::CountingResource budget;
  Workspace ws{"tight", &budget};
  declare<echo>(ws);
  // Room for alignment, but not for the 1,600 bytes that the history would slide in.
  budget.limit = budget.used + Plan<Cpu, echo>::arena_bytes + 1000;
  const auto plan = compile<echo>(ws);
  budget.limit = SIZE_MAX;
  const std::size_t before = budget.used;
  Workspace preset;
  declare<echo>(preset);
  const PreparedWeights weights = plan.prepare_weights(preset);
  CHECK(budget.used == before);
}

TEST_CASE("explain lists kernels, fused ops, FLOPs, bytes and the arena") {
  constexpr auto y = relu(nn::linear<"fc", 3>(input<"rows", float, upto<8>, 5>));
  Workspace ws;
  const auto plan = compile<y>(ws);
  const std::string table = plan.explain();
  CHECK(plan.kernel_count() == 1);
  CHECK_THAT(table, ContainsSubstring("matmul, add") && ContainsSubstring("1 kernel on cpu"));
  CHECK_THAT(table, ContainsSubstring(std::to_string(8 * 3 * (2 * 5 + 2)) + " FLOPs"));
  CHECK_THAT(table, ContainsSubstring("arena " + std::to_string(plan.arena_bytes) + " bytes"));
  CHECK_THAT(compile<x * w + shift>(ws).explain(), ContainsSubstring("4 FLOPs, 28 bytes moved"));
}

// The pinned values are from Philox4x32-10 and the name hash written out in Python's integers.
TEST_CASE("one seed gives the same weights in any order of compile") {
  constexpr auto other = nn::linear<"other", 1>(input<"features", float, 4>);
  Workspace ws;
  ws.seed(42);
  SECTION("first") { declare<layer>(ws); }
  SECTION("after other layers and draws") {
    evaluate<noise>(ws);
    declare<other>(ws);
    compile<layer>(ws);
    CHECK(elements(ws.value("other.weight")) != elements(ws.value("fc.weight")));
  }
  const Floats expected{0x1.051p-2f, -0x1.60ccf8p-2f, -0x1.bfa4a8p-3f, -0x1.0ca7d8p-2f};
  CHECK(elements(ws.value("fc.weight")) == expected);
  CHECK(ws.value("fc.bias").item() == -0x1.2d44ap-3f);

  ws.seed(43);
  CHECK(elements(ws.value("fc.weight")) == expected);
  Workspace reseeded;
  reseeded.seed(43);
  declare<layer>(reseeded);
  CHECK(elements(reseeded.value("fc.weight")) != expected);
}

TEST_CASE("draws depend on the seed, the name and the call count") {
  const Floats first{0x1.809096p-1f, 0x1.167706p-1f, 0x1.db42c8p-3f};
  const Floats second{0x1.e87598p-1f, 0x1.22518p-2f, 0x1.e6c66ap-1f};
  Workspace ws;
  auto alone = compile<noise>(ws);
  auto pair = compile<randu<"other", float, 3>, noise>(ws);
  CHECK(elements(alone()) != first);
  ws.seed(42);
  CHECK(elements(alone()) == first);
  CHECK(elements(std::get<1>(pair())) == second);
  ws.seed(42);
  const auto [other, again] = pair();
  CHECK(elements(again) == first);
  CHECK(elements(other) != first);
}

TEST_CASE("a Workspace and its plan can be members of an aggregate") {
  struct Model {
    Workspace ws;
    Plan<Cpu, step> plan{ws};
  };
  Model model{};
  CHECK(elements(model.plan(x = {1, 2})) == Floats{3, 5});
}

TEST_CASE("a variable's first value cannot depend on the order of declarations") {
  constexpr auto bare = parameter<"w", float, 2>;
  Workspace early;
  declare<step>(early);
  declare<bare>(early);
  CHECK(elements(early.value(bare)) == Floats{2, 2});

  Workspace late;
  declare<bare>(late);
  CHECK_THAT(message_of<WorkspaceError>([&] { declare<step>(late); }),
             ContainsSubstring("'w' with another initialiser"));
  CHECK(late.tensors() == std::vector<std::string>{"w"});
}

TEST_CASE("reset with a scope leaves other state alone") {
  constexpr auto memory = state<"cell.h", float>;
  constexpr auto calls = state<"cellar", float>;
  Workspace ws;
  auto plan = compile<assign(memory, memory + 1), assign(calls, calls + 1)>(ws);
  plan();
  plan.reset("cell");
  CHECK(ws.value(memory).item() == 0);
  CHECK(ws.value(calls).item() == 1);
  CHECK_THROWS_AS(plan.reset("lstm"), WorkspaceError);
}
