#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/core/error.hpp>
#include <tenon/core/mutex.hpp>
#include <tenon/core/text.hpp>
#include <tenon/workspace/allocation.hpp>
#include <tenon/workspace/derived.hpp>

namespace TENON_NAMESPACE::detail {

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

/// Defines a variable's value in terms of other variables, its sources.
class Formula {
 public:
  /// The version of sources that can change unseen.
  static constexpr std::uint64_t unknown = 0;

  virtual ~Formula() = default;

  /// A number that rises whenever a source is written.
  virtual std::uint64_t version() const = 0;

  /// Whether a source is a weight that was never loaded or set.
  virtual bool lacks_a_source() const = 0;

  /// Brings the elements at `value` up to date, and returns whether any changed.
  virtual bool evaluate(void* value) const = 0;
};

/// The bytes of a variable, on the host and on accelerators. They move only when one side needs
/// what another wrote. Any number of threads may read at once, on any side.
///
/// The version rises when a write ends, and every copy is labelled with the version from before it
/// was made. So a copy that overlapped a write is never taken for the finished value.
class Residence {
 public:
  const std::string name;
  const Index bytes;

  Residence(std::string_view own_name, Allocation memory, Index size)
      : name(own_name), bytes(size), owned_(std::move(memory)), host_(owned_.data()) {}

  /// The host's memory, which may be out of date.
  Region region() const { return {host_, bytes}; }

  /// The host's memory, up to date.
  const void* read() const {
    catch_up(/*needs_value=*/true);
    return host_;
  }

  /// The same, for a caller who may keep the address.
  const void* view() const {
    is_viewed_.store(true, std::memory_order_relaxed);
    return read();
  }

  void read_into(void* target) const { Region{read(), bytes}.copy_to(target); }

  /// The host's memory, for the caller to replace whole and then `publish`.
  void* overwrite() {
    catch_up(/*needs_value=*/false);
    return host_;
  }

  /// The host's memory, up to date, for the caller to change and then `publish`.
  void* modify() {
    read();
    return host_;
  }

  /// Ends a write to the host's memory. There is one writer at a time, so this needs no lock.
  void publish() const { version_.store(version() + 1, std::memory_order_release); }

  /// Replaces the value with `bytes` bytes from `source`.
  void write(const void* source) {
    Region{source, bytes}.copy_to(overwrite());
    publish();
    keep_value();
  }

  /// Has the present value stand, under a formula, until a source next changes.
  void keep_value() {
    if (has_formula()) followed_ = kept_ = formula_->version();
  }

  /// Whether its value is, or at the next read will be, its formula's.
  bool is_computed() const {
    return has_formula() && (kept_ == Formula::unknown || kept_ != formula_->version());
  }

  std::uint64_t version() const { return version_.load(std::memory_order_acquire); }

  /// From now on the host's memory is the caller's. It can change unseen, so no copy is trusted.
  void borrow(void* memory) {
    overwrite();
    host_ = memory;
    is_on_track_ = false;
    publish();
  }

  /// Makes room for `drop_front` to move the variable's address, instead of its bytes. A short one
  /// is as quick to copy.
  TENON_SETUP void reserve_track() {
    if (track_.data() != nullptr || bytes < 512) return;
    track_ = Allocation(2 * bytes, owned_.resource());
  }

  /// Within a write, shifts the value down by `count` bytes, and returns the host's memory. Its
  /// last `count` bytes are then for the caller to fill.
  void* drop_front(Index count) {
    std::byte* const rest = static_cast<std::byte*>(host_) + count;
    const bool slides = track_.data() != nullptr && may_move();
    if (slides && is_on_track_ && rest - track_.data() <= bytes) return host_ = rest;
    if (slides) host_ = track_.data();
    is_on_track_ = is_on_track_ || slides;
    Region{rest, bytes - count}.copy_to(host_);
    return host_;
  }

  /// Whether it is on its track, at an address that no caller has.
  bool is_sliding() const { return is_on_track_ && may_move(); }

  /// Like modify, for a caller who goes on changing it until `end_loan`.
  void* lend() {
    void* const memory = modify();
    ++loans_;
    return memory;
  }

  void end_loan() {
    if (!host_is_stale_.load(std::memory_order_relaxed)) publish();
    --loans_;
  }

  /// Whether the host's memory can change unseen.
  bool is_borrowed() const { return (host_ != owned_.data() && !is_on_track_) || loans_ > 0; }

  /// From now on, the first read after a source has changed evaluates `formula`, and so does the
  /// very next one unless it `keeps_value`. It is given once at most.
  void follow(std::shared_ptr<const Formula> formula, bool keeps_value) {
    const std::scoped_lock lock(mutex_);
    formula_ = std::move(formula);
    if (keeps_value) followed_ = kept_ = formula_->version();
    has_formula_.store(true, std::memory_order_release);
    check_.store(check, std::memory_order_release);
  }

  bool has_formula() const { return has_formula_.load(std::memory_order_acquire); }

  const Formula* formula() const { return has_formula() ? formula_.get() : nullptr; }

  /// See DerivedCopies. They use the memory resource of the variable's owner.
  void reserve_derived(Hash form, Index size, DerivedRoom& room) {
    derived_.reserve(form, size, room, owned_.resource());
  }

  TENON_INLINE const void* derived(Hash form, const auto& fill) const {
    return is_borrowed() ? nullptr : derived_.get(form, version(), fill);
  }

  /// The up-to-date replica on an accelerator. `make` gives a new one if there is none.
  Replica& replica_on(const void* accelerator, const auto& make) {
    const std::scoped_lock lock(mutex_);
    auto* found = replicas_.begin();
    while (found != replicas_.end() && (*found)->accelerator_ != accelerator) ++found;
    Replica& replica = found != replicas_.end() ? **found : *replicas_[replicas_.push(make())];
    if (replica.version_ != version() || is_borrowed() || has_formula()) refresh_while_locked();
    if (const std::uint64_t before = version(); replica.version_ != before || is_borrowed()) {
      replica.upload(region());
      replica.version_ = before;
    }
    return replica;
  }

  /// An accelerator has written a new value.
  void written_in(Replica& replica) {
    const std::scoped_lock lock(mutex_);
    set_stale(true);
    publish();
    replica.version_ = version();
  }

  /// An accelerator failed while it was writing. Any value that was only there is lost.
  static void spoil(Replica& replica) { replica.version_ = 0; }

 private:
  using Check = void (*)(const Residence&, bool needs_value);

  bool may_move() const { return !is_borrowed() && !is_viewed_.load(std::memory_order_relaxed); }

  static void check(const Residence& self, bool needs_value) {
    needs_value ? self.refresh() : self.discard_remote_value();
  }

  void catch_up(bool needs_value) const {
    if (const Check pending = check_.load(std::memory_order_acquire)) [[unlikely]] {
      pending(*this, needs_value);
    }
  }

  void set_stale(bool is_stale) const {
    host_is_stale_.store(is_stale, std::memory_order_release);
    check_.store(is_stale || has_formula() ? check : nullptr, std::memory_order_release);
  }

  void discard_remote_value() const {
    if (!host_is_stale_.load(std::memory_order_acquire)) return;
    const std::scoped_lock lock(mutex_);
    set_stale(false);
  }

  bool has_followed(std::uint64_t sources) const {
    return sources != Formula::unknown && sources == followed_.load(std::memory_order_acquire);
  }

  TENON_SETUP void refresh() const {
    const bool is_stale = host_is_stale_.load(std::memory_order_acquire);
    if (!is_stale && (!has_formula() || has_followed(formula_->version()))) return;
    const std::scoped_lock lock(mutex_);
    refresh_while_locked();
  }

  TENON_SETUP void refresh_while_locked() const {
    if (host_is_stale_.load(std::memory_order_relaxed)) download();
    if (formula_ == nullptr) return;
    const std::uint64_t sources = formula_->version();
    if (has_followed(sources)) return;
    if (formula_->evaluate(host_)) publish();
    followed_.store(sources, std::memory_order_release);
  }

  /// This is a write to the host's memory, which an overlapping call may have packed meanwhile.
  TENON_SETUP void download() const {
    for (const auto& replica : replicas_) {
      if (replica->version_ != version()) continue;
      try_catch<DeviceError>([&] { replica->download(host_, bytes); },
                             [this](const DeviceError& error) { reject_unread(error.what()); });
      publish();
      replica->version_ = version();
      set_stale(false);
      return;
    }
    fail<DeviceError>(concatenate("variable '", name,
                                  "' was lost on its device, when a call that was writing it "
                                  "failed; set or load it again"));
  }

  [[noreturn]] TENON_SETUP void reject_unread(std::string_view cause) const {
    fail<DeviceError>(concatenate("variable '", name, "' cannot be read from its device: ", cause));
  }

  Allocation owned_;
  Allocation track_;  // twice its size, for a stream's history to slide along
  void* host_;
  bool is_on_track_ = false;
  mutable std::atomic<bool> is_viewed_ = false;  // and so it stays where it is
  mutable std::atomic<std::uint64_t> version_ = 1;
  int loans_ = 0;
  // Null unless one of the next two holds. A program in which neither can compiles no `check`.
  mutable std::atomic<Check> check_ = nullptr;
  mutable std::atomic<bool> host_is_stale_ = false;
  std::atomic<bool> has_formula_ = false;
  DerivedCopies derived_;
  mutable Mutex mutex_;
  Vector<std::shared_ptr<Replica>> replicas_;
  std::shared_ptr<const Formula> formula_;
  mutable std::atomic<std::uint64_t> followed_ = Formula::unknown;  // the sources' version
  std::atomic<std::uint64_t> kept_ = Formula::unknown;  // theirs when it was last given a value
};

}  // namespace TENON_NAMESPACE::detail
