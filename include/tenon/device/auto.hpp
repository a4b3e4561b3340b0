#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tenon/device/offloader.hpp>
#include <tenon/plan/explain.hpp>
#include <tenon/plan/size_solver.hpp>

namespace TENON_NAMESPACE {
namespace detail::device {

/// The seconds that a call would take at `speed`. Each step is bound by its arithmetic or by its
/// memory. Variables are left out: they stay where they were last used.
inline double estimate(const Schedule& schedule, Sizes n, const DeviceSpeed& speed) {
  const auto transfer = [&](Index bytes) {
    return speed.link_bandwidth > 0 ? double(bytes) / speed.link_bandwidth : 0;
  };
  double seconds = speed.call_time;
  for (int step = 0; step < schedule.steps.size(); ++step) {
    const StepWork work = work_of(schedule, schedule.steps[step], n);
    double time = !schedule.steps[step].has_kernel()
                      ? speed.call_time + transfer(work.bytes)
                      : speed.kernel_time + std::max(double(work.flops) / speed.flops,
                                                     double(work.bytes) / speed.memory_bandwidth);
    for (const Loop& loop : schedule.loops) {
      if (step >= loop.first_step && step < loop.end_step) time *= double(loop.trips.at(n));
    }
    seconds += time;
  }
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    const Storage storage = schedule.buffers[id].storage;
    const SizedType& type = schedule.type(id);
    if (storage == Storage::input || storage == Storage::output)
      seconds += transfer(type.shape.volume_at(n) * bytes_of(type.element));
  }
  return seconds;
}

/// Which calls of a schedule go to an accelerator: those that it would finish sooner.
class Dispatch {
 public:
  /// `open` gives the accelerator's Queue, and is called only if a call might gain from it.
  Dispatch(const Schedule& schedule, const DeviceSpeed& host,
           const std::optional<DeviceSpeed>& given,
           const std::function<std::unique_ptr<Queue>()>& open, const std::filesystem::path& cache,
           HostCallerMaker make_caller)
      : host_(host), latest_(std::size_t(schedule.size_rules.size()), -huge) {
    const double host_time = estimate(schedule, schedule.bounds(), host);
    reason_ = fill("the CPU needs about $ us", {microseconds(host_time)});
    if (host_time < (given ? given->call_time : least_call_time)) {
      reason_ += ", less than any call of an accelerator";
      return;
    }
    try {
      std::unique_ptr<Queue> queue = open();
      speed_ = given.value_or(queue->accelerator().speed);
      reason_ += fill(
          " and $ about $ us",
          {queue->accelerator().name, microseconds(estimate(schedule, schedule.bounds(), speed_))});
      if (!gains(schedule, schedule.bounds())) return;
      offloader_ = make_offloader(std::move(queue), schedule, cache, make_caller);
    } catch (const DeviceError& error) {
      reason_ = fill("the accelerator cannot be used ($)", {error.what()});
    }
  }

  bool offloads(const RemoteCall& call) {
    if (!offloader_) return false;
    if (!std::equal(latest_.begin(), latest_.end(), call.n.values)) {
      std::copy_n(call.n.values, latest_.size(), latest_.begin());
      latest_gains_ = gains(call.schedule, call.n);
    }
    return latest_gains_;
  }
  void run(const RemoteCall& call, const StepHook& hook = {}) { offloader_->run(call, hook, {}); }

  std::string explain(const Schedule& schedule) const {
    if (!offloader_) return fill("Every call runs on the CPU: $\n", {reason_});
    return fill("$: $\n$", {choice(schedule), reason_, offloader_->explain(schedule)});
  }

 private:
  bool gains(const Schedule& schedule, Sizes n) const {
    return estimate(schedule, n, speed_) < estimate(schedule, n, host_);
  }

  /// In words. With one size, it tells where the accelerator starts to gain.
  std::string choice(const Schedule& schedule) const {
    constexpr const char* always = "Every call runs on the accelerator";
    if (schedule.is_static()) return always;
    if (std::ranges::count(schedule.size_rules, SizeRule::chosen, &SizeRule::kind) > 1) {
      return "Each call runs where its sizes make it quicker. At the bounds";
    }
    const SizeRule& size = schedule.size_rules[0];
    SizeSolver solver(schedule);
    Index first = size.least;
    for (Index last = size.extent.bound; first < last;) {
      const Index middle = first + (last - first) / 2;
      gains(schedule, solver.set("", middle)) ? last = middle : first = middle + 1;
    }
    if (first == size.least) return always;
    return fill("Calls run on the CPU below $ = $, and from there on the accelerator",
                {title_of(size), first});
  }

  /// No accelerator is quicker, so a smaller plan need not pay for waking one.
  static constexpr double least_call_time = 10e-6;

  static Index microseconds(double seconds) { return std::llround(std::min(seconds * 1e6, 1e18)); }

  std::unique_ptr<Offloader> offloader_;
  DeviceSpeed host_;
  DeviceSpeed speed_{};
  std::vector<Index> latest_;  // the slots of the latest call
  bool latest_gains_ = true;
  std::string reason_;
};

}  // namespace detail::device

/// `Auto{Cpu{}, Cuda{}}` sends each call to the side that it expects to be quicker at its
/// sizes, and runs on the CPU alone if the accelerator is absent. The choice depends on nothing
/// else, so equal calls give equal bits. Arguments must be in host memory.
template <Device Host, Device Accelerator>
struct Auto {
  Host host{};
  Accelerator accelerator{};
  DeviceSpeed host_speed{.flops = 60e9, .memory_bandwidth = 40e9, .kernel_time = 20e-9};
  std::optional<DeviceSpeed> accelerator_speed{};  // by default, from what the accelerator reports

  static constexpr std::string_view name = "auto";

  /// What the host needs for each thread.
  static constexpr detail::Index scratch_bytes(const auto& schedule) {
    return Host::scratch_bytes(schedule);
  }

  template <class Program>
  class Executor : public detail::device::Dispatch {
   public:
    /// Prepares the plan for both devices.
    Executor(const Auto& device, const detail::Schedule& schedule, pmr::memory_resource& resource)
        : Dispatch(
              schedule, checked(device.host_speed),
              device.accelerator_speed ? std::optional(checked(*device.accelerator_speed))
                                       : std::nullopt,
              [&] { return open_queue(device.accelerator); }, device.accelerator.cache_folder,
              detail::device::make_host_caller<Program>),
          host_(device.host, schedule, resource) {}

    /// Lets the host keep packed copies of the weights.
    void attach(const detail::Schedule& schedule,
                std::span<const std::shared_ptr<detail::Variable>> variables) {
      if constexpr (requires { host_.attach(schedule, variables); }) {
        host_.attach(schedule, variables);
      }
    }

    using Dispatch::run;

    /// Runs a call on the host.
    void run(const detail::Frame& frame, const auto&... hook) { host_.run(frame, hook...); }

   private:
    typename Host::template Executor<Program> host_;
  };

 private:
  static DeviceSpeed checked(const DeviceSpeed& speed) {
    if (!(speed.flops > 0 && speed.memory_bandwidth > 0 && speed.kernel_time >= 0 &&
          speed.call_time >= 0 && speed.link_bandwidth >= 0)) {
      detail::fail<DataError>(
          "Auto: a DeviceSpeed needs positive flops and memory_bandwidth, and nothing negative");
    }
    return speed;
  }
};

template <class Host, class Accelerator, class... Speeds>
Auto(Host, Accelerator, Speeds...) -> Auto<Host, Accelerator>;

}  // namespace TENON_NAMESPACE
