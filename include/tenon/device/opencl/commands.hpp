#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/device/opencl/api.hpp>

namespace TENON_NAMESPACE::detail::opencl {

/// The commands that have been put on a queue, and not yet waited for. A driver may accept one, let
/// clFinish succeed, and tell of its failure only in its event. So every event is kept and checked.
class Commands {
 public:
  explicit Commands(cl_command_queue queue) : queue_(queue) {}

  /// Calls one of the clEnqueue... functions, which all start with the queue and end with events.
  /// Each command names the one before, which lets the driver drop all that follows a failure.
  void add(auto enqueue, std::string_view name, auto... arguments) {
    if (pending_.size() == most_pending) finish();
    auto* const before = pending_.empty() ? nullptr : pending_.back().event.get();
    const cl_uint count = before == nullptr ? 0 : 1;
    cl_event event = nullptr;
    check(enqueue(queue_, arguments..., count, count == 0 ? nullptr : &before, &event), name);
    pending_.push_back({OwnedEvent(event), name});
  }

  /// Waits for all, and throws the first failure.
  void finish() {
    const cl_int status = clFinish(queue_);
    for (const auto& [event, name] : std::exchange(pending_, {})) {
      cl_int state = CL_COMPLETE;
      check(clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                           nullptr),
            "clGetEventInfo");
      if (state < 0) check(state, name);
    }
    check(status, "clFinish");
  }

  /// Waits for all, when a failure is already known.
  void abandon() noexcept {
    clFinish(queue_);
    pending_.clear();
  }

 private:
  static constexpr std::size_t most_pending = 4096;  // a long loop has many more

  struct Command {
    OwnedEvent event;
    std::string_view name;
  };

  cl_command_queue queue_;
  std::vector<Command> pending_;
};

}  // namespace TENON_NAMESPACE::detail::opencl
