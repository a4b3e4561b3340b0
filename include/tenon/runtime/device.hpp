#pragma once

#include <concepts>
#include <string_view>

#include <tenon/core/error.hpp>
#include <tenon/passes/schedule.hpp>

namespace tenon {
namespace detail {

/// One call of a plan, as a device sees it.
struct Frame {
  const Schedule& schedule;
  void* const* addresses;  // of each buffer, on the host
  Index n;
};

/// In place of a Program type: the schedule is known only at run time.
struct RunTimeProgram {};

/// Throws the DataError of a failed `check` instruction.
[[noreturn]] TENON_NOINLINE inline void reject_index(const Schedule& schedule, int origin,
                                                     Index value, Index length) {
  Text text = concatenate("index ", value, " is out of range for an axis of length ", length);
  if (origin != none) {
    text << "; it comes from " << name_of(schedule.buffers[origin].role) << " '"
         << schedule.name(origin) << "'";
  }
  fail<DataError>(text);
}

}  // namespace detail

/// Where plans run. A device is a small value of options. Each plan builds an
/// `Executor<Program>(device, schedule, resource)`, which allocates and compiles all it needs then,
/// and has `run(frame)`. A typed plan names its Program, whose schedule is a constant that kernels
/// can be instantiated from.
template <class D>
concept Device = std::copyable<D> && requires(const detail::Schedule& schedule) {
  { D::name } -> std::convertible_to<std::string_view>;
  { D::scratch_bytes(schedule) } -> std::same_as<detail::Index>;
  typename D::template Executor<detail::RunTimeProgram>;
};

}  // namespace tenon
