#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <tenon/device/accelerator.hpp>
#include <tenon/device/kernel_cache.hpp>
#include <tenon/plan/call.hpp>

namespace tenon::detail::device {

/// Runs a schedule on an accelerator.
class Offloader {
 public:
  virtual ~Offloader() = default;

  /// With a hook, nothing is replayed and each step is waited for.
  virtual void run(const RemoteCall& call, const StepHook& hook) = 0;

  /// What runs where, for the end of a plan's explain().
  virtual std::string explain(const Schedule& schedule) const = 0;
};

/// Generates and builds the schedule's kernels, or takes them from the `cache` folder.
std::unique_ptr<Offloader> make_offloader(std::unique_ptr<Queue> queue, const Schedule& schedule,
                                          const std::filesystem::path& cache);

/// The Executor of each accelerator's device `D`, which has `open_queue(device)` to give a Queue.
template <class D>
class AcceleratorExecutor {
 public:
  AcceleratorExecutor(const D& device, const Schedule& schedule,
                      std::pmr::memory_resource& /*resource*/) {
    if (!schedule.host_calls.empty()) {
      fail<DeviceError>(concatenate("the op '", schedule.host_calls[0].op->name,
                                    "' is a host kernel, which cannot run on ", D::name,
                                    "; Auto runs such ops on the CPU"));
    }
    offloader_ = make_offloader(open_queue(device), schedule, device.cache_folder);
  }

  void run(const RemoteCall& call, const StepHook& hook = {}) { offloader_->run(call, hook); }
  std::string explain(const Schedule& schedule) const {
    return offloader_ ? offloader_->explain(schedule) : "";
  }

 private:
  std::unique_ptr<Offloader> offloader_;
};

}  // namespace tenon::detail::device
