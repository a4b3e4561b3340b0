#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include <tenon/ir/schedule.hpp>
#include <tenon/mpi/communicator.hpp>
#include <tenon/mpi/drift_guard.hpp>
#include <tenon/workspace/variable.hpp>

// How ranks come to have the same plan and the same weights.
namespace TENON_NAMESPACE::detail::mpi {

/// Equal for equal programs, whichever processor each was compiled for.
inline Hash fingerprint_of(const Schedule& schedule) {
  Hash hash = 0;
  for (const Step& step : schedule.steps) hash = mix(hash, step.kernel, step.host);
  for (const StepOperand& each : schedule.operands) hash = mix(hash, each.buffer, each.offset);
  for (const HostCall& call : schedule.host_calls) hash = mix(hash, call.op->id, call.settings[0]);
  for (const Instruction& line : schedule.instructions) hash = mix(hash, line.hash());
  for (const Layout& layout : schedule.layouts) hash = mix(hash, layout.hash());
  for (const Convolution& each : schedule.convolutions) hash = mix(hash, each.hash());
  for (const ElementBits bits : schedule.literals) hash = mix(hash, bits);
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    hash = mix(hash, schedule.declared_type(id).hash(), buffer.initializer.hash());
    if (!buffer.in_arena()) hash = mix(hash, hash_of(schedule.name(id)), int(buffer.role));
  }
  return hash;
}

/// Lives while a plan is being made. Ranks compare plans at some points of that, and one that fails
/// in between owes the others its answer at the next.
class Compilation {
 public:
  explicit Compilation(MPI_Comm communicator) : ranks_(communicator) { all_know_ = false; }
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation() {
    if (std::uncaught_exceptions() > exceptions_ && !all_know_) ranks_.vote(std::nullopt);
  }

  /// Throws GraphError, on every rank, unless all have come this far with the same program.
  static void compare(const Ranks& ranks, const Schedule& schedule) {
    const auto [is_unanimous, failed_rank] = ranks.vote(fingerprint_of(schedule));
    all_know_ = failed_rank != none || !is_unanimous;
    if (failed_rank != none)
      fail<GraphError>(concatenate("rank ", failed_rank, " failed to compile its plan"));
    if (all_know_) {
      fail<GraphError>(
          "the ranks have compiled different models. All need the same ops, names, shapes and "
          "kind of device; for shares of different lengths, declare the batch with upto<N>");
    }
  }

 private:
  static inline thread_local bool all_know_ = false;  // of the failure

  Ranks ranks_;
  int exceptions_ = std::uncaught_exceptions();
};

/// Gives a variable rank 0's value, if that has one. Where it has it already, it is not written,
/// and nor is it on a rank that `keeps_own`.
inline void take_from_first_rank(const Ranks& ranks, Variable& variable, bool keeps_own) {
  bool has_value = !variable.lacks_value() && !variable.is_computed();
  ranks.broadcast(&has_value, sizeof has_value);
  if (!has_value) return;
  bool has_changed = variable.lacks_value();
  std::array<std::byte, 1 << 15> chunk;  // NOLINT(*-member-init)
  for (Index at = 0; at < variable.bytes; at += std::ssize(chunk)) {
    const auto bytes = std::size_t(std::min(std::ssize(chunk), variable.bytes - at));
    const std::byte* const own = static_cast<const std::byte*>(variable.read()) + at;
    if (ranks.own() == 0) std::memcpy(chunk.data(), own, bytes);
    ranks.broadcast(chunk.data(), bytes);
    if (keeps_own || std::memcmp(chunk.data(), own, bytes) == 0) continue;
    std::memcpy(static_cast<std::byte*>(variable.modify()) + at, chunk.data(), bytes);
    has_changed = true;
  }
  if (!has_changed) return;
  variable.publish();
  variable.keep_value();
}

/// Gives all ranks the parameters and buffers of rank 0. A data-parallel training step takes its
/// states too: the optimiser's, and the seed and counts of random draws. It leaves a
/// rank the gradients that it has accumulated, for the guard to compare.
inline void take_weights(const Ranks& ranks, const Schedule& schedule, const DriftGuard& guard,
                         ListView<std::shared_ptr<Variable>> variables) {
  const bool takes_states = schedule.limits.shares_batch &&
                            std::ranges::any_of(schedule.buffers, [](const Buffer& buffer) {
                              return buffer.written && buffer.role == Role::parameter;
                            });
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    if (buffer.storage != Storage::variable || (buffer.role == Role::state && !takes_states))
      continue;
    Variable& variable = *variables[id];
    take_from_first_rank(ranks, variable, guard.is_accumulator(id) && !variable.has_first_value());
  }
}

}  // namespace TENON_NAMESPACE::detail::mpi
