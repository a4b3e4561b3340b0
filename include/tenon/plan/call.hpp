#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include <tenon/core/argument.hpp>
#include <tenon/core/error.hpp>
#include <tenon/ir/schedule.hpp>
#include <tenon/workspace/variable.hpp>

namespace tenon {
namespace detail {

/// One call of a plan, as the host sees it.
struct Frame {
  const Schedule& schedule;
  void* const* addresses;  // of each buffer, on the host
  Index n;
  const std::shared_ptr<Variable>* variables;  // by buffer
};

/// Where one result of a call belongs.
struct Delivery {
  int buffer;
  void* target;  // the caller's memory, or else the plan's own
  Index bytes;
  bool is_on_device;
};

/// One call of a plan, as an accelerator sees it. The arguments have been checked.
struct RemoteCall {
  const Schedule& schedule;
  Index n;
  std::span<const Argument> inputs;  // in the order of their buffers
  std::span<const Delivery> outputs;
  std::span<const std::shared_ptr<Variable>> variables;  // by buffer
};

/// Stands between a plan and each launch of a call, and calls `launch` to run that step to its end.
using StepHook = std::function<void(int step, Index n, const std::function<void()>& launch)>;

/// Its `type` is Cpu, which this folder does not know. A template, so that it is looked up late.
template <class Late>
struct DefaultDevice;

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

[[noreturn]] TENON_NOINLINE inline void reject_device_memory(std::string_view subject) {
  fail<DataError>(concatenate(subject, " is in CUDA memory, but the plan does not run on CUDA"));
}

inline void write_literal(const Schedule& schedule, int id, void* target) {
  const Buffer& buffer = schedule.buffers[id];
  visit_element(schedule.type(id).element, [&]<class T>(T /*zero*/) {
    for (int i = 0; i < buffer.count; ++i) {
      static_cast<T*>(target)[i] = from_bits<T>(schedule.literals[buffer.first + i]);
    }
  });
}

}  // namespace detail

/// Where plans run. A device is a small value of options. Each plan builds an
/// `Executor<Program>(device, schedule, resource)`, which allocates and compiles all it needs then,
/// and has `run(Frame)`, `run(RemoteCall)`, or both and `offloads(RemoteCall)` to choose. Each
/// `run` may take a StepHook too, which a workload needs. An `attach(schedule, variables)` is
/// called once those exist. A typed plan names its Program, whose schedule is a constant that
/// kernels can be instantiated from.
template <class D>
concept Device = std::copyable<D> && requires(const detail::Schedule& schedule) {
  { D::name } -> std::convertible_to<std::string_view>;
  { D::scratch_bytes(schedule) } -> std::same_as<detail::Index>;
  typename D::template Executor<detail::RunTimeProgram>;
};

namespace detail {

/// Whether a plan of the device may run on the host, and so needs its whole arena there.
template <class D, class Program>
inline constexpr bool runs_on_host = requires(typename D::template Executor<Program>& executor,
                                              Frame frame) { executor.run(frame); };

}  // namespace detail
}  // namespace tenon
