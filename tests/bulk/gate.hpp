#pragma once

#include <tenon/bulk.hpp>

#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

namespace support {

/// The CPU, behind a gate that a test can shut. It counts its plans, and the rows that they run.
struct Gated {
  struct Gate {
    std::atomic<bool> is_open = true;
    std::atomic<bool> refuses_plans = false;
    std::atomic<int> plans = 0;
    std::atomic<int> calls = 0;
    std::atomic<std::int64_t> rows = 0;

    void open() {
      is_open = true;
      is_open.notify_all();
    }
  };

  std::shared_ptr<Gate> gate = std::make_shared<Gate>();

  static constexpr std::string_view name = "gated";
  static constexpr tenon::detail::Index scratch_bytes(const auto& schedule) {
    return tenon::Cpu::scratch_bytes(schedule);
  }

  template <class Program>
  class Executor {
   public:
    Executor(const Gated& device, const tenon::detail::Schedule& schedule,
             std::pmr::memory_resource& resource)
        : cpu_({}, schedule, resource) {
      if (device.gate->refuses_plans) throw tenon::DeviceError("a planted refusal");
      ++device.gate->plans;
      gate_ = {device.gate.get(), [owner = device.gate](Gate* gate) { --gate->plans; }};
    }

    void run(const tenon::detail::Frame& frame) {
      ++gate_->calls;
      gate_->calls.notify_all();
      gate_->is_open.wait(false);
      cpu_.run(frame);
      gate_->rows += frame.n[0];
    }

   private:
    tenon::Cpu::Executor<Program> cpu_;
    std::shared_ptr<Gate> gate_;
  };
};

}  // namespace support
