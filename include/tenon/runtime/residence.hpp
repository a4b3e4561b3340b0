#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/core/error.hpp>
#include <tenon/core/text.hpp>
#include <tenon/runtime/allocation.hpp>
#include <tenon/runtime/derived.hpp>

namespace tenon::detail {

/// A variable's memory on one accelerator.
class Replica {
 public:
  explicit Replica(const void* accelerator) : accelerator_(accelerator) {}
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  virtual ~Replica() = default;

  virtual void upload(const Region& host) = 0;
  virtual void download(void* host, Index bytes) = 0;

 private:
  friend class Residence;

  const void* accelerator_;
  std::uint64_t version_ = 0;
};

/// The bytes of a variable, on the host and on accelerators. They move only when one side needs
/// what another wrote. Any number of threads may read at once, on any side; a write must be alone.
class Residence {
 public:
  const std::string name;
  const Index bytes;

  Residence(std::string_view own_name, Index size, std::pmr::memory_resource& resource)
      : name(own_name), bytes(size), owned_(size, resource), host_(owned_.data()) {}

  /// The host's memory, which may be out of date.
  Region region() const { return {host_, bytes}; }

  /// The host's memory, up to date.
  const void* read() const {
    if (host_is_stale_.load(std::memory_order_acquire)) [[unlikely]] {
      fetch();
    }
    return host_;
  }

  /// The host's memory, for the caller to replace whole.
  void* overwrite() {
    host_is_stale_.store(false, std::memory_order_relaxed);
    ++version_;
    return host_;
  }

  /// The host's memory, up to date, for the caller to change.
  void* modify() {
    read();
    return overwrite();
  }

  /// From now on the host's memory is the caller's. It can change unseen, so no copy is trusted.
  void borrow(void* memory) {
    host_ = memory;
    overwrite();
  }

  /// Like modify, for a caller who goes on changing it until `end_loan`.
  void* lend() {
    void* const memory = modify();
    ++loans_;
    return memory;
  }

  void end_loan() {
    --loans_;
    if (!host_is_stale_.load(std::memory_order_relaxed)) ++version_;
  }

  /// Whether the host's memory can change unseen.
  bool is_borrowed() const { return host_ != owned_.data() || loans_ > 0; }

  /// See DerivedCopies. They use the memory resource of the variable's owner.
  void reserve_derived(Hash form, Index size) { derived_.reserve(form, size, owned_.resource()); }

  TENON_INLINE const void* derived(Hash form, const auto& fill) const {
    return is_borrowed() ? nullptr : derived_.get(form, version_, fill);
  }

  /// The up-to-date replica on an accelerator. `make` gives a new one if there is none.
  Replica& replica_on(const void* accelerator, const auto& make) {
    const std::scoped_lock lock(mutex_);
    auto found = replicas_.begin();
    while (found != replicas_.end() && (*found)->accelerator_ != accelerator) ++found;
    Replica& replica = found != replicas_.end() ? **found : *replicas_.emplace_back(make());
    if (replica.version_ != version_ || is_borrowed()) {
      fetch_while_locked();
      replica.upload(region());
      replica.version_ = version_;
    }
    return replica;
  }

  /// An accelerator has written a new value.
  void written_in(Replica& replica) {
    replica.version_ = ++version_;
    host_is_stale_.store(true, std::memory_order_relaxed);
  }

  /// An accelerator failed while it was writing. Any value that was only there is lost.
  static void spoil(Replica& replica) { replica.version_ = 0; }

 private:
  TENON_NOINLINE void fetch() const {
    const std::scoped_lock lock(mutex_);
    fetch_while_locked();
  }

  void fetch_while_locked() const {
    if (!host_is_stale_.load(std::memory_order_relaxed)) return;
    for (const auto& replica : replicas_) {
      if (replica->version_ != version_) continue;
      try_catch<DeviceError>([&] { replica->download(host_, bytes); },
                             [this](const DeviceError& error) { reject_lost(error.what()); });
      host_is_stale_.store(false, std::memory_order_release);
      return;
    }
    reject_lost("a call that was writing it failed");
  }

  [[noreturn]] void reject_lost(std::string_view cause) const {
    fail<DeviceError>(concatenate("variable '", name, "' was lost on its device (", cause,
                                  "); set or load it again"));
  }

  Allocation owned_;
  void* host_;
  std::uint64_t version_ = 1;  // rises at each write
  int loans_ = 0;
  mutable std::atomic<bool> host_is_stale_ = false;
  DerivedCopies derived_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Replica>> replicas_;
};

}  // namespace tenon::detail
