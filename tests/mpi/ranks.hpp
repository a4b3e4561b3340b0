#pragma once

// Expected values come from one process that trains on the whole batch, as the other suites check
// against PyTorch.

#include <tenon/graph.hpp>
#include <tenon/io.hpp>
#include <tenon/mpi.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace ranks {

using namespace tenon;

inline const Distributed<Cpu> world{};

constexpr int features = 6;
constexpr int classes = 6;

/// Samples that are the same on every rank.
struct Batch {
  std::vector<double> x;
  std::vector<std::int64_t> label;

  static Batch of(int rows, unsigned seed) {
    std::mt19937 engine(seed);
    Batch batch;
    for (int i = 0; i < rows * features; ++i) batch.x.push_back(double(engine() % 400) / 100 - 2);
    for (int i = 0; i < rows; ++i) batch.label.push_back(std::int64_t(engine() % classes));
    return batch;
  }

  /// This rank's part, given the rows of each.
  Batch share(const std::vector<int>& rows) const {
    const auto first =
        std::accumulate(rows.begin(), rows.begin() + world.rank(), std::ptrdiff_t{0});
    const auto end = first + rows[std::size_t(world.rank())];
    return {{x.begin() + first * features, x.begin() + end * features},
            {label.begin() + first, label.begin() + end}};
  }
};

double step_on(auto& plan, const Batch& batch) {
  return plan({{"x", batch.x}, {"label", batch.label}}).template get<double>().item();
}

using Loss = std::function<Symbol(Graph&, Symbol x, Symbol label)>;
using Optimiser = std::function<Symbol(Symbol loss)>;

inline Symbol plain_sgd(Symbol loss) { return optim::sgd<optim::Sgd{.lr = 0.05}>(loss); }
inline Symbol plain_adam(Symbol loss) { return optim::adam(loss); }

inline Symbol logits_of(Symbol x) {
  return nn::linear<"out", classes>(tanh(nn::linear<"in", 12>(x)));
}
inline Symbol mlp_loss(Graph& /*graph*/, Symbol x, Symbol label) {
  return nn::cross_entropy(logits_of(x), label);
}

inline Graph step_of(const Loss& loss, const Optimiser& optimiser, Extent rows, bool is_shared) {
  Graph graph;
  const Symbol x = graph.input<double>("x", {rows, features});
  const Symbol label = graph.input<std::int64_t>("label", {rows});
  const Symbol value = with_updates(loss(graph, x, label), label);
  graph.add_output(optimiser(is_shared ? data_parallel(value) : value));
  return graph;
}

using Values = std::map<std::string, std::vector<double>>;

inline Values values_of(const Workspace& ws) {
  Values all;
  for (const std::string& name : ws.tensors()) {
    const detail::Variable& variable = detail::WorkspaceAccess::get(ws, name);
    detail::visit_element(variable.type.element, [&]<class T>(T /*zero*/) {
      for (const T value : ws.value<T>(name)) all[name].push_back(double(value));
    });
  }
  return all;
}

inline void check_close(const Values& actual, const Values& expected, double tolerance = 1e-10) {
  CHECK(actual.size() == expected.size());
  for (const auto& [name, values] : expected) {
    INFO(name);
    const std::vector<double>& got = actual.at(name);
    const auto is_close = [=](double a, double b) {
      return std::abs(a - b) <= tolerance * (1 + std::abs(b));
    };
    CHECK(std::ranges::equal(got, values, is_close));
  }
}

inline bool is_as_on_rank_0(std::vector<double> values) {
  const std::vector<double> own = values;
  MPI_Bcast(values.data(), int(values.size()), MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return values == own;
}

inline void check_same_on_all_ranks(const Workspace& ws) {
  for (const auto& [name, values] : values_of(ws)) {
    INFO(name);
    CHECK(is_as_on_rank_0(values));
  }
}

/// Rows for each rank: `first` for rank 0, and `rest` for the others.
inline std::vector<int> shares(int first, int rest) {
  std::vector<int> rows(std::size_t(world.ranks()), rest);
  rows[0] = first;
  return rows;
}

/// Trains with shares that are unequal or empty, and again with a batch of fixed length, which is
/// also that of other axes.
template <class D = Cpu>
void check_like_one_process(const Loss& loss, const Optimiser& optimiser = plain_sgd,
                            const D& device = {}, double tolerance = 1e-10) {
  for (const bool is_fixed : {false, true}) {
    CAPTURE(is_fixed);
    Workspace alone;
    Workspace shared;
    shared.seed(std::uint64_t(world.rank()));
    const Extent all = is_fixed ? Extent(features * world.ranks()) : upto<32>;
    auto whole = compile(step_of(loss, optimiser, all, false), alone);
    auto part = compile(step_of(loss, optimiser, is_fixed ? Extent(features) : upto<8>, true),
                        shared, Distributed{device});
    unsigned seed = 0;
    for (std::vector<int> rows : {shares(7, 2), shares(0, 5), shares(4, 0), shares(1, 1)}) {
      if (is_fixed) rows = shares(features, features);
      CAPTURE(rows);
      const Batch batch = Batch::of(std::accumulate(rows.begin(), rows.end(), 0), ++seed);
      check_close({{"loss", {step_on(part, batch.share(rows))}}},
                  {{"loss", {step_on(whole, batch)}}}, tolerance);
      check_close(values_of(shared), values_of(alone), tolerance);
      check_same_on_all_ranks(shared);
    }
  }
}

using Formula = std::function<Symbol(Graph&, Symbol x)>;

inline void check_output_refused(const std::string& cause, const Formula& output) {
  for (const Extent& rows : {upto<8>, Extent(features)}) {
    CAPTURE(cause, rows.is_static());
    Graph graph;
    graph.add_output(output(graph, graph.input<double>("x", {rows, features})));
    Workspace ws;
    CHECK_THROWS_WITH(compile(graph, ws, world), Catch::Matchers::ContainsSubstring(cause));
  }
}

}  // namespace ranks
