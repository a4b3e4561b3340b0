// What surrounds a training step: schedules, checkpoints, initialisers and the summary.

#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <datasets/files.hpp>
#include <io/files.hpp>
#include <support/checks.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>

#include "support/fixture.hpp"

namespace {

using namespace tenon;
using checks::ContainsSubstring;
using checks::elements;
using checks::Floats;
using checks::message_of;

constexpr auto x = input<"x", float, 2, 3>;
constexpr auto hidden = nn::linear<"fc", 2>(x);
constexpr auto model = if_training(hidden + randn<"noise", float, 2, 2>, hidden);

constexpr auto rate = state<"own.lr", double>;

constexpr auto clipped = optim::clip_grad_norm(mean(square(model)), constant<1>);
constexpr auto noisy_step =
    optim::project(optim::sgd<optim::Sgd{.momentum = 0.9, .nesterov = true}>(clipped),
                   optim::lipschitz<optim::Norm::l2, 1>(hidden, constant<0.25>));

/// Training with momentum, a schedule, random draws and power iteration.
struct Run {
  explicit Run(Workspace start) : ws(std::move(start)) {}

  Floats take_steps(int count) {
    Floats losses;
    for (int i = 0; i < count; ++i, scheduler.step()) {
      losses.push_back(train(x = {1, -2, 3, 0.5, 4, -1}).item());
    }
    return losses;
  }

  Workspace ws;
  Plan<Cpu, noisy_step> train{ws};
  optim::Scheduler<"sgd"> scheduler{ws, 0.1, optim::cosine_annealing_lr(12)};
};

}  // namespace

TEST_CASE("each schedule gives PyTorch's rates") {
  using namespace optim;
  const support::Case expected = support::Fixture("training")["rates"];
  const std::pair<const char*, RateSchedule> schedules[] = {
      {"step", step_lr(3)},
      {"multi_step", multi_step_lr({9, 2, 5, 5}, 0.5)},
      {"exponential", exponential_lr(0.9)},
      {"cosine", cosine_annealing_lr(8, 0.01)},
      {"linear", linear_lr()},
      {"warm_cosine", sequential_lr(linear_lr(0.1, 1, 4), cosine_annealing_lr(16), 4)}};
  for (const auto& [name, schedule] : schedules) {
    CAPTURE(name);
    Workspace ws;
    declare<rate>(ws);
    Scheduler<"own"> scheduler{ws, 0.3, schedule};
    checks::Doubles rates;
    for (; scheduler.steps() < 20; scheduler.step()) {
      rates.push_back(ws.value(rate).item());
      CHECK(scheduler.rate() == rates.back());
    }
    checks::check_close(rates, expected.tensor(name).values, 1e-15);
  }
}

TEST_CASE("a schedule that cannot work is refused, and changes nothing") {
  CHECK_THROWS_AS(optim::step_lr(0), DataError);
  CHECK_THROWS_AS(optim::cosine_annealing_lr(0), DataError);
  CHECK_THROWS_AS(optim::linear_lr(0.1, 1, 0), DataError);
  CHECK_THROWS_AS(optim::sequential_lr(optim::step_lr(1), optim::step_lr(1), -1), DataError);

  Workspace unplanned;
  optim::Scheduler<"own"> early{unplanned, 1, optim::step_lr(1)};
  CHECK_THAT(message_of<WorkspaceError>([&] { early.step(); }), ContainsSubstring("'own.lr'"));

  Workspace ws;
  declare<rate>(ws);
  optim::Scheduler<"own"> scheduler{ws, 1, optim::exponential_lr(-1)};
  CHECK_THROWS_AS(scheduler.step(), DataError);
  CHECK(scheduler.steps() == 0);
  CHECK(ws.value(rate).item() == 1);
}

TEST_CASE("training resumes from a checkpoint with the same bits") {
  const testing::ScratchFolder folder;
  const auto middle = folder.path() / "middle";
  const auto content_of = [end = folder.path() / "end"](const Run& run) {
    save_checkpoint(run.ws, end);
    return testing::content_of(end);
  };

  Workspace seeded;
  seeded.seed(7);
  Run whole{std::move(seeded)};
  whole.take_steps(5);
  save_checkpoint(whole.ws, middle);
  const Floats losses = whole.take_steps(5);

  Run declared_first{Workspace{}};
  load(declared_first.ws, middle);
  Workspace loaded;
  load(loaded, middle);
  Run loaded_first{std::move(loaded)};
  for (Run* resumed : {&declared_first, &loaded_first}) {
    CHECK(resumed->scheduler.steps() == 5);
    CHECK(resumed->take_steps(5) == losses);
    CHECK(content_of(*resumed) == content_of(whole));
  }

  Workspace serving;
  declare<model>(serving);
  load(serving, middle);
  CHECK(serving.tensors() == std::vector<std::string>{"fc.bias", "fc.weight"});
}

TEST_CASE("Xavier and Kaiming draws are spread as PyTorch's are") {
  const support::Fixture fixture("training");
  const std::pair<std::string, Initializer> initializers[] = {
      {"xavier_uniform", init::xavier_uniform()},
      {"xavier_normal", init::xavier_normal(2)},
      {"kaiming_uniform", init::kaiming_uniform()},
      {"kaiming_normal", init::kaiming_normal(init::Fan::out)}};
  for (const auto& [name, initializer] : initializers) {
    CAPTURE(name);
    Graph graph;
    graph.add_output(graph.parameter<float>("w", {40, 10, 3, 5}, initializer));
    const auto draws = support::Runner(graph)()[0].values;
    const auto count = double(draws.size());
    const double expected = fixture[name].tensor("deviation").values[0];
    const double squares = std::inner_product(draws.begin(), draws.end(), draws.begin(), 0.0);
    // Four standard errors.
    CHECK(std::abs(std::sqrt(squares / count) / expected - 1) < 4 / std::sqrt(2 * count));
    CHECK(std::abs(std::reduce(draws.begin(), draws.end())) < 4 * expected * std::sqrt(count));
    if (name.ends_with("uniform")) {
      const double bound = fixture[name].tensor("largest").values[0];
      CHECK(std::abs(std::ranges::max(draws) / bound - 1) < 2e-3);
    } else {
      CHECK(std::ranges::max(draws) > 3 * expected);
    }
  }
}

TEST_CASE("init::fill gives a layer what a declaration would, in any order") {
  constexpr auto weight = parameter<"fc.weight", float, 2, 3, init::kaiming_uniform()>;
  Workspace declared;
  declared.seed(3);
  declare<weight>(declared);

  Workspace ws;
  ws.seed(3);
  declare<model>(ws);
  const Floats bias = elements(ws.value("fc.bias"));
  init::fill(ws, "fc.weight", init::normal(0, 1));
  init::fill(ws, optim::weights(model), init::kaiming_uniform());
  CHECK(elements(ws.value("fc.weight")) == elements(declared.value(weight)));
  CHECK(elements(ws.value("fc.bias")) == bias);

  // With a fan-in of 3 and a gain of 1, the bound is 1.
  init::fill(ws, weight, init::kaiming_uniform(init::Fan::in, 1));
  init::fill(declared, weight, init::uniform(-1, 1));
  CHECK(elements(ws.value(weight)) == elements(declared.value(weight)));
}

TEST_CASE("an init::fill that fails changes nothing") {
  constexpr auto count = state<"own.scheduler.step", std::int64_t>;
  Workspace ws;
  declare<rate>(ws);
  const auto both = boost::hana::make_tuple(rate, count);
  CHECK_THROWS_AS(init::fill(ws, both, init::constant(1)), WorkspaceError);
  declare<count>(ws);
  CHECK_THROWS_AS(init::fill(ws, both, init::xavier_normal()), DataError);
  CHECK(ws.value(rate).item() == 0);
}

TEST_CASE("a summary lists each variable once, and totals each role") {
  constexpr auto wide = nn::linear<"wide", 1000>(x) + parameter<"wide.bias", float, 1000>;
  CHECK(nn::summary(wide * buffer<"scale", float> * 2) ==
        "name         shape           count  role\n"
        "wide.weight  float[1000, 3]  3,000  parameter\n"
        "wide.bias    float[1000]     1,000  parameter\n"
        "scale        float[]             1  buffer\n"
        "parameter total: 4,000 elements in 2 tensors, 16,000 bytes\n"
        "buffer total: 1 element in 1 tensor, 4 bytes\n");

  Workspace ws;
  declare<model>(ws);
  declare<rate>(ws);
  CHECK(nn::summary(ws) ==
        "name       shape        count  role\n"
        "fc.bias    float[2]         2  parameter\n"
        "fc.weight  float[2, 3]      6  parameter\n"
        "own.lr     double[]         1  state\n"
        "parameter total: 8 elements in 2 tensors, 32 bytes\n"
        "state total: 1 element in 1 tensor, 8 bytes\n");
}
