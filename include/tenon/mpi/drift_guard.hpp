#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <tenon/files/xxh64.hpp>
#include <tenon/mpi/communicator.hpp>
#include <tenon/mpi/dataflow.hpp>
#include <tenon/workspace/variable.hpp>

namespace TENON_NAMESPACE::detail::mpi {

/// Keeps one plan from giving the ranks different parameters or buffers.
///
/// A new weight is computed from messages, which all ranks share, and from *sources* that reach it
/// directly. A rank's own data cannot be a source, which the schedule shows. The others are
/// variables and scalar inputs, and each call starts by comparing one hash of them.
///
/// That reads few tensors, since a variable keeps its `digest` until it is written, and what a call
/// computes from sources takes their hash as its own. Equal digests thus mean equal values. Unequal
/// ones need not, so then the values themselves are compared.
class DriftGuard {
 public:
  using Variables = ListView<std::shared_ptr<Variable>>;

  /// Throws GraphError if a weight depends on a rank's own data.
  explicit DriftGuard(const Schedule& schedule) : schedule_(schedule) {
    const Dataflow flow(schedule);
    std::vector<int> own_data = buffers_where([&](int id) { return is_own_input(id); });
    own_data.push_back(flow.own_facts());
    const Dataflow::Set differing = flow.results_of(own_data);
    own_ = buffers_where([&](int id) { return is_written(id) && differing.has(id); });
    common_ = buffers_where([&](int id) { return is_written(id) && !differing.has(id); });
    for (const int id : own_) {
      if (is_weight(id)) reject_own_data(id, flow.sources_of({id}));
    }

    const auto leaves_among = [&](const Dataflow::Set& set) {
      return buffers_where([&](int id) { return is_leaf(id) && set.has(id); });
    };
    sources_ = leaves_among(flow.sources_of(common_));
    weight_sources_ = leaves_among(
        flow.sources_of(buffers_where([&](int id) { return is_written(id) && is_weight(id); })));
    const Dataflow::Set computed =
        flow.results_of(buffers_where([&](int id) { return is_leaf(id); }));
    for (const int id : weight_sources_) {
      if (is_written(id) && !is_weight(id) && !computed.has(id)) accumulators_.push_back(id);
    }
  }

  /// Whether the plan moves this state into weights and clears it, for another plan to fill.
  bool is_accumulator(int id) const { return std::ranges::binary_search(accumulators_, id); }

  /// Runs `call`, which must `check` before its first step.
  void watch(const Ranks& ranks, Variables variables, const auto& call) {
    variables_ = variables;
    is_awaited_ = schedule_.limits.has_collectives && !weight_sources_.empty();
    try {
      call();
    } catch (...) {
      if (is_awaited_) ranks.vote(std::nullopt);
      throw;
    }
    for (const int id : own_) set_digest(variable(id), of_own_data);
    if (!schedule_.limits.has_collectives) return;
    for (const int id : common_) set_digest(variable(id), digest_);
  }

  /// Throws DataError if a source of the weights differs between ranks. `input(buffer)` is the
  /// address of a scalar input, or null if the host cannot read it.
  void check(const Ranks& ranks, const auto& input) {
    for (const int id : weight_sources_) {
      if (!is_input(id) && has_digest(variable(id)) && variable(id).digest == of_own_data)
        reject_source(id, "holds one rank's own data");
    }
    if (!schedule_.limits.has_collectives) return;
    digest_ = digest_of_sources(input);
    if (!is_awaited_) return;
    const int source = first_unequal_source(ranks, input);
    is_awaited_ = false;
    if (source != none) reject_source(source, "differs between ranks");
  }

 private:
  static constexpr Hash of_own_data = hash_of("own data");

  std::vector<int> buffers_where(const auto& holds) const {
    std::vector<int> ids;
    for (int id = 0; id < schedule_.buffers.size(); ++id) {
      if (holds(id)) ids.push_back(id);
    }
    return ids;
  }

  bool is_leaf(int id) const { return !schedule_.buffers[id].in_arena(); }
  bool is_input(int id) const { return schedule_.buffers[id].storage == Storage::input; }
  bool is_written(int id) const { return is_leaf(id) && schedule_.buffers[id].written; }
  bool is_weight(int id) const { return schedule_.buffers[id].role != Role::state; }
  Variable& variable(int id) const { return *variables_[id]; }

  /// A scalar, such as a rate, can be compared, but only by ranks that call the plan together.
  bool is_own_input(int id) const {
    if (!is_input(id)) return false;
    const Shape shape = schedule_.declared_type(id).shape;
    return !(schedule_.limits.has_collectives && shape.is_static() && shape.largest_volume() == 1);
  }

  static bool has_digest(const Variable& x) { return x.digested_version == x.version(); }

  static void set_digest(Variable& x, Hash digest) {
    x.digest = digest;
    x.digested_version = x.version();
  }

  Hash digest_of(int id, const auto& input) const {
    const auto bytes = std::size_t(schedule_.type(id).largest_bytes());
    if (is_input(id)) return input(id) == nullptr ? 0 : Xxh64::of(input(id), bytes);
    if (!has_digest(variable(id))) set_digest(variable(id), Xxh64::of(variable(id).read(), bytes));
    return variable(id).digest;
  }

  Hash digest_of_sources(const auto& input) const {
    Hash digest = 0;
    for (const int id : sources_) digest = mix(digest, digest_of(id, input));
    return digest;
  }

  /// Votes on `digest_`, and if the ranks disagree, on a fresh hash of each source of the weights.
  /// A rank that has failed ends the voting with `none`. The call's messages then tell why.
  int first_unequal_source(const Ranks& ranks, const auto& input) {
    const auto overall = ranks.vote(digest_);
    if (overall.failed_rank != none || overall.is_unanimous) return none;
    for (const int id : weight_sources_) {
      if (!is_input(id)) variable(id).digested_version = 0;
      const auto vote = ranks.vote(digest_of(id, input));
      if (vote.failed_rank != none) return none;
      if (!vote.is_unanimous) return id;
    }
    digest_ = digest_of_sources(input);
    return none;
  }

  [[noreturn]] void reject_own_data(int weight, const Dataflow::Set& sources) const {
    const auto inputs = buffers_where([&](int id) { return is_own_input(id) && sources.has(id); });
    fail<GraphError>(concatenate(
        "Distributed: '", schedule_.name(weight), "' would differ between ranks, since it is ",
        inputs.empty() ? Text("updated from each one's own lengths or draws")
                       : concatenate("updated from the input '", schedule_.name(inputs[0]), "'"),
        ". Wrap the loss in data_parallel, or the update in all_reduce. If each rank is to have "
        "its own, compile the plan for device.local"));
  }

  [[noreturn]] void reject_source(int id, std::string_view fault) const {
    fail<DataError>(concatenate(
        "Distributed: the ", name_of(schedule_.buffers[id].role), " '", schedule_.name(id), "' ",
        fault, ", so the weights would drift apart. ",
        is_input(id) ? "Give all ranks the same value"
                     : "A plan that writes it, such as accumulate, needs data_parallel too, and a "
                       "load or set must be made on every rank"));
  }

  Schedule schedule_;
  // These lists are of buffers, in order.
  std::vector<int> own_;             // states that are written from a rank's own data
  std::vector<int> common_;          // the other variables that are written
  std::vector<int> sources_;         // of `common_`
  std::vector<int> weight_sources_;  // the part of `sources_` that must agree
  std::vector<int> accumulators_;
  // These are of the call in progress.
  Variables variables_;
  Hash digest_ = 0;
  bool is_awaited_ = false;  // the other ranks will wait for a vote of this one
};

}  // namespace TENON_NAMESPACE::detail::mpi
