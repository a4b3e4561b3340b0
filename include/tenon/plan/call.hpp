#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <tenon/core/argument.hpp>
#include <tenon/core/error.hpp>
#include <tenon/ir/data_rule.hpp>
#include <tenon/ir/device.hpp>
#include <tenon/ir/schedule.hpp>
#include <tenon/workspace/variable.hpp>

// One call of a plan, in the forms that devices are given.
namespace TENON_NAMESPACE::detail {

inline Region region_of(const Argument& argument) {
  return {argument.data, argument.size * bytes_of(argument.element)};
}

/// One call of a plan, as the host sees it.
struct Frame {
  const Schedule& schedule;
  void* const* addresses;  // of each buffer, on the host
  Sizes n;
  const std::shared_ptr<Variable>* variables;  // by buffer
  Index epoch;                                 // changes whenever n may have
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
  Sizes n;
  ListView<Argument> inputs;  // in the order of their buffers
  ListView<Delivery> outputs;
  ListView<std::shared_ptr<Variable>> variables;  // by buffer
};

/// Stands between a plan and each launch of a call, and calls `launch` to run that step to its end.
using StepHook = std::function<void(int step, Sizes n, const std::function<void()>& launch)>;

/// Throws the DataError of a failed `check` instruction.
[[noreturn]] TENON_SETUP inline void reject_index(const Schedule& schedule, int origin, Index value,
                                                  Index length) {
  Text text(data_fault(length));
  if (text.empty())
    text << "index " << value << " is out of range for an axis of length " << length;
  if (origin != none) {
    text << "; it comes from " << name_of(schedule.buffers[origin].role) << " '"
         << schedule.name(origin) << "'";
  }
  fail<DataError>(text);
}

[[noreturn]] TENON_SETUP inline void reject_device_memory(std::string_view subject) {
  fail<DataError>(concatenate(subject, " is in CUDA memory, but the plan does not run on CUDA"));
}

TENON_SETUP inline void write_literal(const Schedule& schedule, int id, void* target) {
  const Buffer& buffer = schedule.buffers[id];
  for (int i = 0; i < buffer.count; ++i) {
    visit_element(schedule.type(id).element, [&]<class T>(T /*zero*/) {
      static_cast<T*>(target)[i] = from_bits<T>(schedule.literals[buffer.first + i]);
    });
  }
}

/// Whether a plan of the device may run on the host, and so needs its whole arena there.
template <class D, class Program>
inline constexpr bool runs_on_host = requires(typename D::template Executor<Program>& executor,
                                              Frame frame) { executor.run(frame); };

}  // namespace TENON_NAMESPACE::detail
