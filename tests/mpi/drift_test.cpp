// No plan on a Distributed device leaves the ranks with different weights.

#include "mpi/ranks.hpp"

namespace {

using namespace ranks;
using Catch::Matchers::ContainsSubstring;

Symbol first_part(Symbol loss) { return optim::accumulate(loss); }
Symbol last_part(Symbol loss) { return plain_sgd(optim::accumulated(loss)); }

Batch own_batch() { return Batch::of(4, unsigned(world.rank())); }

template <class Plan>
void check_step_refused(Plan& plan, const Workspace& ws, const std::string& cause) {
  const Values before = values_of(ws);
  CHECK_THROWS_WITH(step_on(plan, own_batch()), ContainsSubstring(cause));
  for (const auto& [name, values] : values_of(ws)) {
    if (name.starts_with("in.") || name.starts_with("out.")) CHECK(values == before.at(name));
  }
}

TEST_CASE("a plan that updates a weight from one rank's samples is refused") {
  const std::string cause = "would differ between ranks, since it is updated from the input 'x'";
  const auto loss_of = [](Symbol x) { return mean(square(logits_of(x))); };
  check_output_refused(cause, [&](Graph&, Symbol x) { return plain_adam(loss_of(x)); });
  check_output_refused(cause, [&](Graph&, Symbol x) { return last_part(loss_of(x)); });
  check_output_refused(cause, [](Graph&, Symbol x) { return training(nn::batch_norm<"norm">(x)); });
  check_output_refused(cause, [](Graph& graph, Symbol x) {
    const Symbol w = graph.parameter<double>("w", {features});
    return assign(w, w - all_reduce(sum<0>(x)) - sum<0>(square(x)));
  });
  check_output_refused(cause, [](Graph& graph, Symbol x) {
    const Symbol w = graph.parameter<double>("w", {});
    const Symbol last = graph.state<double>("last");
    return with_updates(data_parallel(mean(x * w)), assign(last, sum(abs(x))), assign(w, w + last));
  });

  Graph graph;
  const Symbol rows = graph.buffer<std::int64_t>("rows", {});
  graph.add_output(assign(rows, rows + size_along<0>(graph.input<double>("x", {upto<8>}))));
  Workspace ws;
  CHECK_THROWS_WITH(compile(graph, ws, world), ContainsSubstring("'rows' would differ"));
  CHECK(ws.tensors().empty());
}

TEST_CASE("gradients that were accumulated without data_parallel are refused") {
  const auto check_with = [](const auto& device, const std::string& cause) {
    const Graph first = step_of(mlp_loss, first_part, upto<8>, false);
    const Graph last = step_of(mlp_loss, last_part, upto<8>, true);
    for (const bool is_compiled_late : {false, true}) {
      Workspace ws;
      auto start = compile(first, ws, device);
      if (is_compiled_late) step_on(start, own_batch());
      auto finish = compile(last, ws, world);
      if (!is_compiled_late) step_on(start, own_batch());
      check_step_refused(finish, ws, cause);
      finish.reset();
      CHECK_NOTHROW(step_on(finish, own_batch()));
      step_on(start, own_batch());
      check_step_refused(finish, ws, "such as accumulate, needs data_parallel too");
    }
  };
  check_with(world, "holds one rank's own data");
  check_with(world.local, "differs between ranks");
}

TEST_CASE("a step is refused while a weight or a setting differs between ranks") {
  Workspace ws;
  auto plan = compile(step_of(mlp_loss, plain_adam, upto<8>, true), ws, world);
  step_on(plan, own_batch());
  for (const std::string name : {"adam.lr", "out.bias"}) {
    const std::vector<double> common = values_of(ws).at(name);
    if (world.rank() == 1) ws.set(name, std::vector(common.size(), 0.5));
    check_step_refused(plan, ws, "'" + name + "' differs between ranks");
    if (world.rank() == 1) ws.set(name, common);
    CHECK_NOTHROW(step_on(plan, own_batch()));
    check_same_on_all_ranks(ws);
  }
}

TEST_CASE("a method of the user's own may update weights from all_reduce and a common scalar") {
  Graph graph;
  const Symbol w = graph.parameter<double>("w", {2}, init::constant(1));
  const Symbol x = graph.input<double>("x", {2});
  graph.add_output(assign(w, w - graph.input<double>("rate") * all_reduce<ReduceOp::max>(x)));
  graph.add_output(w * x);
  Workspace ws;
  auto plan = compile(graph, ws, world);
  const std::vector own{double(world.rank() == 1), 0.0};
  CHECK_THROWS_WITH(plan({{"x", own}, {"rate", double(world.rank())}}),
                    ContainsSubstring("the input 'rate' differs between ranks"));
  plan({{"x", own}, {"rate", 0.25}});
  CHECK(values_of(ws).at("w") == std::vector{0.75, 1.0});
}

TEST_CASE("ranks may train apart on their local devices, and then average their weights") {
  Graph graph;
  const Symbol w = graph.parameter<double>("w", {});
  Graph mean_graph;
  const Symbol same = mean_graph.parameter<double>("w", {});
  graph.add_output(assign(w, w + graph.input<double>("x")));
  mean_graph.add_output(assign(same, all_reduce<ReduceOp::mean>(same)));
  Workspace ws;
  auto average = compile(mean_graph, ws, world);
  auto train = compile(graph, ws, world.local);
  train({{"x", double(world.rank())}});
  average({});
  CHECK(ws.value<double>("w").item() == (world.ranks() - 1) / 2.0);
}

}  // namespace
