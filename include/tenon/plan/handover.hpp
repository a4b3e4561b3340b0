#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <tenon/workspace/workspace_access.hpp>

// What a real-time thread exchanges with a plan, without allocating or freeing.
namespace TENON_NAMESPACE {
namespace detail {
class CallBinder;
template <Device D, class Program>
class PlanBase;
}  // namespace detail

/// Weights that `prepare_weights` has checked and packed for one plan. It keeps them alive. After
/// `swap_weights` it holds those that the plan had, so its owner chooses the thread that frees
/// them.
class PreparedWeights {
 private:
  friend class detail::CallBinder;
  template <Device D, class Program>
  friend class detail::PlanBase;

  detail::Variables variables_;  // by buffer, with the plan's own states
  std::uint64_t plan_ = 0;
  bool has_values_ = false;
};

/// A copy of the states that a plan writes. Any plan of the same outputs can take it.
class PlanState {
 private:
  template <Device D, class Program>
  friend class detail::PlanBase;

  std::vector<std::byte> bytes_;
  detail::Hash layout_ = 0;  // of their names and types
};

}  // namespace TENON_NAMESPACE
