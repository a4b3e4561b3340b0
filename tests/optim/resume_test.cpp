// A checkpoint resumes whatever the order of the load, the declarations and the Scheduler.

#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace {

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using Scheduler = optim::Scheduler<"adam">;

constexpr auto w = parameter<"w", float, 2, init::uniform(1, 2)>;
constexpr auto step = optim::adam(sum(w * w * randu<"noise", float, 2>));

Scheduler halving(Workspace& ws) { return {ws, 0.5, optim::exponential_lr(0.5)}; }

std::vector<float> take_steps(Plan<Cpu, step>& train, Scheduler& scheduler) {
  std::vector<float> losses;
  for (int i = 0; i < 3; ++i, scheduler.step()) losses.push_back(train().item());
  return losses;
}

/// A run of six steps, with a checkpoint after three.
struct Original {
  Original() {
    Workspace ws;
    ws.seed(7);
    Plan<Cpu, step> train{ws};
    Scheduler scheduler = halving(ws);
    take_steps(train, scheduler);
    save_checkpoint(ws, middle);
    later_losses = take_steps(train, scheduler);
    end = checkpoint_of(ws);
  }

  std::string checkpoint_of(const Workspace& ws) const {
    save_checkpoint(ws, folder.path() / "latest");
    return testing::content_of(folder.path() / "latest");
  }

  /// The checkpoint at `middle`, with one name changed.
  std::filesystem::path renamed(const std::string& from, const std::string& to) const {
    Workspace ws;
    load(ws, middle, {.rename = [&](const std::string& name) { return name == from ? to : name; }});
    save_checkpoint(ws, folder.path() / "renamed");
    return folder.path() / "renamed";
  }

  testing::ScratchFolder folder;
  std::filesystem::path middle = folder.path() / "middle";
  std::vector<float> later_losses;
  std::string end;
};

}  // namespace

TEST_CASE("a checkpoint with one count for all of Adam's parameters resumes with the same bits") {
  const Original original;
  const auto one_count = [](const std::string& name) { return name == "adam.step.w" ? "" : name; };
  for (const bool loads_first : {false, true}) {
    Workspace ws;
    if (loads_first) load(ws, original.middle, {.rename = one_count});
    Plan<Cpu, step> train{ws};
    Scheduler scheduler = halving(ws);
    if (!loads_first) load(ws, original.middle, {.rename = one_count});
    CHECK(take_steps(train, scheduler) == original.later_losses);
    CHECK(original.checkpoint_of(ws) == original.end);
  }
}

TEST_CASE("a parameter that is renamed without its moments does not lose them unseen") {
  const Original original;
  Workspace ws;
  load(ws, original.middle,
       {.rename = [](const std::string& name) { return name == "w" ? "v" : name; }});
  constexpr auto v = parameter<"v", float, 2>;
  CHECK_THROWS_WITH(declare<optim::adam(sum(v))>(ws),
                    ContainsSubstring("unexpected 'adam.exp_avg.w'"));
}

TEST_CASE("every order of load, predict, Scheduler and train resumes with the same bits") {
  const Original original;
  std::string order = "lpst";
  do {
    CAPTURE(order);
    Workspace ws;
    std::optional<Plan<Cpu, step>> train;
    std::optional<Scheduler> scheduler;
    for (const char action : order) {
      if (action == 'l') load(ws, original.middle);
      if (action == 'p') declare<w>(ws);
      if (action == 's') scheduler = halving(ws);
      if (action == 't') train.emplace(ws);
    }
    CHECK(scheduler->steps() == 3);
    CHECK(ws.value("adam.lr").item() == 0.0625F);
    CHECK(take_steps(*train, *scheduler) == original.later_losses);
    CHECK(original.checkpoint_of(ws) == original.end);
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("a Scheduler may come before its plan, and survives a move of its Workspace") {
  Workspace first;
  Scheduler scheduler = halving(first);
  CHECK_THROWS_WITH(scheduler.step(), ContainsSubstring("no 'adam.lr'"));
  Workspace ws = std::move(first);
  declare<step>(ws);
  CHECK(ws.value("adam.lr").item() == 0.5F);
  scheduler.step();
  CHECK(ws.value("adam.lr").item() == 0.25F);
  ws.clear();
  CHECK_THROWS_AS(scheduler.step(), WorkspaceError);
}

TEST_CASE("a checkpoint's state is held until it is declared") {
  const Original original;
  Workspace ws;
  declare<w>(ws);
  load(ws, original.middle);
  CHECK(ws.tensors() == std::vector<std::string>{"w"});
  CHECK(original.checkpoint_of(ws) == testing::content_of(original.middle));

  SECTION("through a load of weights") {
    save(ws, original.folder.path() / "weights");
    load(ws, original.folder.path() / "weights");
    CHECK(halving(ws).steps() == 3);
  }
  SECTION("or until another checkpoint replaces it") {
    load(ws, original.renamed("adam.scheduler.step", "epoch"));
    CHECK(halving(ws).steps() == 0);
    CHECK(ws.create_tensor<std::int64_t>("epoch").value<std::int64_t>().item() == 3);
  }
  SECTION("where a new seed reaches it") {
    ws.seed(9);
    declare<step>(ws);
    CHECK(ws.value<std::int64_t>("random.seed").item() == 9);
  }
  SECTION("with its own type") {
    CHECK_THROWS_WITH((declare<state<"adam.exp_avg.w", float, 3>>(ws)),
                      ContainsSubstring("as float[2], not as float[3]"));
    CHECK(original.checkpoint_of(ws) == testing::content_of(original.middle));
  }
}

TEST_CASE("of two optimisers, one may be declared before the load and one after") {
  constexpr auto other_rate = state<"adam.other.lr", double>;
  constexpr auto other_slot = state<"adam.exp_avg.late", float>;
  const testing::ScratchFolder folder;
  Workspace both;
  declare<step>(both);
  declare<other_rate, other_slot>(both);
  both.set(other_rate, 4);
  both.set(other_slot, 5);
  save_checkpoint(both, folder.path() / "run");

  Workspace ws;
  declare<step>(ws);
  load(ws, folder.path() / "run");
  declare<other_rate, other_slot>(ws);
  CHECK(ws.value(other_rate).item() == 4);
  CHECK(ws.value(other_slot).item() == 5);
}

TEST_CASE("AMSGrad's state is refused for plain Adam, in every order") {
  const Original original;
  const auto amsgrad = original.renamed("adam.scheduler.step", "adam.max_exp_avg_sq.w");
  for (const std::string order : {"tl", "lt", "plt"}) {
    CAPTURE(order);
    const auto run = [&](const LoadOptions& options) {
      Workspace ws;
      for (const char action : order) {
        if (action == 'l') load(ws, amsgrad, options);
        if (action == 'p') declare<w>(ws);
        if (action == 't') declare<step>(ws);
      }
      return ws.value("adam.lr").item();
    };
    CHECK_THROWS_WITH(run({}), ContainsSubstring("unexpected 'adam.max_exp_avg_sq.w'"));
    CHECK(run({.allow_unexpected = true}) == 0.0625F);
  }
}
