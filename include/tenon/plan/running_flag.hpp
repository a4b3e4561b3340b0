#pragma once

#include <atomic>

#include <tenon/core/error.hpp>

namespace TENON_NAMESPACE::detail {

/// Marks a plan as running. Two calls at once would share one arena, and both would be wrong.
class RunningFlag {
 public:
  RunningFlag() = default;
  RunningFlag(RunningFlag&& /*other*/) noexcept {}
  RunningFlag& operator=(RunningFlag&& /*other*/) noexcept { return *this; }

  /// Holds the flag for one call. Throws if another call has it.
  class Hold {
   public:
    /// An atomic exchange would double the time of the smallest calls. They are not `exact`, and so
    /// miss a call that starts within the same few nanoseconds.
    TENON_INLINE Hold(RunningFlag& flag, bool exact) : is_set_(flag.is_set_) {
      const bool was_set = exact ? is_set_.exchange(true, std::memory_order_acquire)
                                 : is_set_.load(std::memory_order_relaxed);
      if (!TENON_EXPECTED(!was_set)) reject();
      if (!exact) is_set_.store(true, std::memory_order_relaxed);
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    TENON_INLINE ~Hold() { is_set_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& is_set_;
  };

 private:
  [[noreturn]] TENON_SETUP static void reject() {
    fail<Error>(
        "a plan was called while it was running; give each thread a plan of its own, in a "
        "Workspace that shares the weights by merge_from");
  }

  std::atomic<bool> is_set_ = false;
};

}  // namespace TENON_NAMESPACE::detail
