#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <tenon/device/accelerator.hpp>
#include <tenon/plan/call.hpp>

namespace tenon::detail::device {

/// The variables of a plan's calls, on its accelerator.
class ResidentVariables {
 public:
  explicit ResidentVariables(Accelerator& accelerator) : accelerator_(&accelerator) {}

  /// Brings each up to date, and notes its address.
  void place(const RemoteCall& call, std::span<Address> addresses) {
    written_.clear();
    any_ = false;
    for (int id = 0; id < call.schedule.buffers.size(); ++id) {
      Variable* const variable = call.variables[std::size_t(id)].get();
      if (variable == nullptr) continue;
      auto& copy = static_cast<Copy&>(variable->replica_on(
          accelerator_, [&] { return std::make_unique<Copy>(*accelerator_, variable->bytes); }));
      addresses[std::size_t(id)] = {copy.memory.get(), 0};
      any_ = true;
      if (call.schedule.buffers[id].written) written_.emplace_back(variable, &copy);
    }
  }

  bool any() const { return any_; }

  /// After a call that succeeded.
  void commit() const {
    for (const auto& [variable, copy] : written_) variable->written_in(*copy);
    for (const auto& [variable, copy] : written_) {
      if (variable->is_borrowed()) variable->read();
    }
  }

  /// After a call that may have stopped anywhere.
  void spoil() const {
    for (const auto& [variable, copy] : written_) Variable::spoil(*copy);
  }

 private:
  struct Copy final : Replica {
    Copy(Accelerator& owner, Index bytes)
        : Replica(&owner), accelerator(owner), memory(owner.allocate(bytes)) {}

    void upload(const Region& host) override { accelerator.write(memory.get(), host); }
    void download(void* host, Index bytes) override { accelerator.read(host, memory.get(), bytes); }

    Accelerator& accelerator;
    Memory memory;
  };

  Accelerator* accelerator_;
  std::vector<std::pair<Variable*, Copy*>> written_;
  bool any_ = false;
};

}  // namespace tenon::detail::device
