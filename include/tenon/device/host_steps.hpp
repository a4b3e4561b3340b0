#pragma once

#include <span>
#include <utility>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/device/accelerator.hpp>
#include <tenon/device/offloader.hpp>

namespace TENON_NAMESPACE::detail::device {

/// Runs host calls in the midst of an accelerator's call.
class HostSteps {
 public:
  HostSteps(const Schedule& schedule, HostCaller caller)
      : caller_(std::move(caller)), addresses_(std::size_t(schedule.buffers.size())) {
    for (const Step& step : schedule.steps) {
      if (step.has_kernel() || schedule.is_collective(step)) continue;
      for (const StepOperand& operand : schedule.operands_of(step)) {
        const int buffer = operand.buffer;
        void*& address = addresses_[std::size_t(buffer)];
        if (address != nullptr) continue;
        address =
            copies_.emplace_back(schedule.type(buffer).largest_bytes(), *pmr::new_delete_resource())
                .data();
      }
    }
  }

  /// `remote` has each buffer's place on the accelerator.
  void run(Queue& queue, const Schedule& schedule, const Step& step,
           std::span<const Address> remote, Sizes n) const {
    const auto move_operands = [&](bool written) {
      for (int i = 0; i < step.operand_count; ++i) {
        const StepOperand& operand = schedule.operands_of(step)[i];
        const SizedType& type = schedule.types[schedule.host_calls[step.host].types[i]];
        const Index bytes = type.shape.volume_at(n) * bytes_of(type.element);
        const auto buffer = std::size_t(operand.buffer);
        if (operand.written != written || bytes == 0) continue;
        written ? queue.upload(remote[buffer], {addresses_[buffer], bytes})
                : queue.download(addresses_[buffer], remote[buffer], bytes);
      }
      queue.finish();
    };
    move_operands(false);
    caller_(schedule, step, addresses_.data(), n);
    move_operands(true);
  }

 private:
  HostCaller caller_;
  std::vector<void*> addresses_;  // by buffer
  std::vector<Allocation> copies_;
};

}  // namespace TENON_NAMESPACE::detail::device
