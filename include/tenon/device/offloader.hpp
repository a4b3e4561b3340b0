#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <tenon/cpu/device.hpp>
#include <tenon/device/accelerator.hpp>
#include <tenon/device/kernel_cache.hpp>
#include <tenon/plan/call.hpp>

namespace TENON_NAMESPACE::detail::device {

/// Runs a step that is for other ranks, given the place of each buffer on the accelerator.
using Messenger = std::function<void(int step, Queue&, std::span<const Address>)>;

/// Runs a schedule on an accelerator.
class Offloader {
 public:
  virtual ~Offloader() = default;

  /// With a hook, nothing is replayed and each step is waited for.
  virtual void run(const RemoteCall& call, const StepHook& hook, const Messenger& messenger) = 0;

  /// What runs where, for the end of a plan's explain().
  virtual std::string explain(const Schedule& schedule) const = 0;
};

/// Runs a host call, given the place of each buffer in the host's memory.
using HostCaller = std::function<void(const Schedule&, const Step&, void* const*, Sizes n)>;
using HostCallerMaker = HostCaller (*)(const Schedule&);

template <class Program, class Arch = cpu::NativeArch>
HostCaller make_host_caller([[maybe_unused]] const Schedule& schedule) {
  if constexpr (cpu::MayCallHost<Program>) {
    return
        [calls = std::make_shared<cpu::HostCalls<Program, Arch>>(
             schedule, *pmr::new_delete_resource())](const auto&... step) { calls->run(step...); };
  } else {
    return {};
  }
}

/// Generates and builds the schedule's kernels, or takes them from the `cache` folder.
std::unique_ptr<Offloader> make_offloader(std::unique_ptr<Queue> queue, const Schedule& schedule,
                                          const std::filesystem::path& cache,
                                          HostCallerMaker make_caller);

/// The Executor of each accelerator's device `D`, which has `open_queue(device)` to give a Queue.
template <class D, class Program>
class AcceleratorExecutor {
 public:
  AcceleratorExecutor(const D& device, const Schedule& schedule,
                      pmr::memory_resource& /*resource*/) {
    for (const HostCall& call : schedule.host_calls) {
      if (call.op->is_routine || call.op->is_collective) continue;
      fail<DeviceError>(concatenate("the op '", call.op->name,
                                    "' is a host kernel, which cannot run on ", D::name,
                                    "; Auto runs such ops on the CPU"));
    }
    offloader_ = make_offloader(open_queue(device), schedule, device.cache_folder,
                                make_host_caller<Program>);
  }

  void run(const RemoteCall& call, const StepHook& hook = {}, const Messenger& messenger = {}) {
    offloader_->run(call, hook, messenger);
  }
  std::string explain(const Schedule& schedule) const {
    return offloader_ ? offloader_->explain(schedule) : "";
  }

 private:
  std::unique_ptr<Offloader> offloader_;
};

}  // namespace TENON_NAMESPACE::detail::device
