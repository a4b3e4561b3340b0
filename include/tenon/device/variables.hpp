#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <tenon/device/accelerator.hpp>
#include <tenon/plan/call.hpp>

namespace TENON_NAMESPACE::detail::device {

/// The variables of a plan's calls, on its accelerator.
class ResidentVariables {
 public:
  explicit ResidentVariables(Accelerator& accelerator) : accelerator_(&accelerator) {}

  /// Brings each up to date, and notes its address.
  void place(const RemoteCall& call, std::span<Address> addresses) {
    written_.clear();
    any_ = is_backed_up_ = false;
    for (int id = 0; id < call.schedule.buffers.size(); ++id) {
      Variable* const variable = call.variables[id].get();
      if (variable == nullptr) continue;
      auto& copy = static_cast<Copy&>(variable->replica_on(
          accelerator_, [&] { return std::make_unique<Copy>(*accelerator_, variable->bytes); }));
      addresses[std::size_t(id)] = {copy.memory.get(), 0};
      any_ = true;
      if (call.schedule.buffers[id].written) written_.emplace_back(variable, &copy);
    }
  }

  bool any() const { return any_; }

  /// Before a call, keeps the value of each variable that it will write.
  void back_up(Queue& queue) {
    for (const auto& [variable, copy] : written_) {
      if (!copy->backup) copy->backup = accelerator_->allocate(variable->bytes);
      if (variable->bytes > 0)
        queue.copy({copy->backup.get(), 0}, {copy->memory.get(), 0}, variable->bytes);
    }
    if (!written_.empty()) queue.finish();  // a kernel might run even if its copy had failed
    is_backed_up_ = true;
  }

  /// After a call that succeeded.
  void commit() const {
    for (const auto& [variable, copy] : written_) variable->written_in(*copy);
    for (const auto& [variable, copy] : written_) {
      if (variable->is_borrowed()) variable->read();
    }
  }

  /// After a call that may have stopped anywhere. It asks nothing more of the device.
  void roll_back() const {
    for (const auto& [variable, copy] : written_)
      is_backed_up_ ? copy->memory.swap(copy->backup) : Variable::spoil(*copy);
  }

 private:
  struct Copy final : Replica {
    Copy(Accelerator& owner, Index bytes)
        : Replica(&owner), accelerator(owner), memory(owner.allocate(bytes)) {}

    void upload(const Region& host) override { accelerator.write(memory.get(), host); }
    void download(void* host, Index bytes) override { accelerator.read(host, memory.get(), bytes); }

    Accelerator& accelerator;
    Memory memory;
    Memory backup;
  };

  Accelerator* accelerator_;
  std::vector<std::pair<Variable*, Copy*>> written_;
  bool any_ = false;
  bool is_backed_up_ = false;
};

}  // namespace TENON_NAMESPACE::detail::device
