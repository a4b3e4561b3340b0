#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <numbers>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/expr/leaves.hpp>
#include <tenon/plan/plan.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace TENON_NAMESPACE {
namespace detail {

inline void require_setting(bool holds, std::string_view rule) {
  if (!holds) fail<DataError>(rule);
}

/// A learning rate that can be set before its variable exists.
struct PendingRate final : Watcher {
  std::string name;
  double first_value = 0;
  std::weak_ptr<Variable> variable;

  bool notify(const TensorTable& table) override {
    const Entry* entry = table.find(name);
    if (entry == nullptr) return false;
    variable = entry->variable;
    Variable& rate = *entry->variable;
    if (rate.has_first_value()) {  // and not a checkpoint's
      const Initializer own = std::exchange(rate.initializer, init::constant(first_value));
      rate.initialize();
      rate.initializer = own;
    }
    return true;
  }
};

}  // namespace detail

namespace optim {

/// The learning rate after `step` steps, given the initial one. It has no memory, so a run can
/// resume anywhere. The functions that make one throw DataError for a setting out of range. They
/// are templates only so that a program that has no schedule compiles none.
using RateSchedule = std::function<double(double initial, std::int64_t step)>;

/// Multiplies the rate by `gamma` every `step_size` steps.
template <class = void>
RateSchedule step_lr(std::int64_t step_size, double gamma = 0.1) {
  detail::require_setting(step_size > 0, "step_lr: step_size must be positive");
  return [=](double initial, std::int64_t step) {
    const std::int64_t drops = step / step_size;
    return initial * std::pow(gamma, double(drops));
  };
}

/// Multiplies the rate by `gamma` at each of `milestones`.
template <class = void>
RateSchedule multi_step_lr(std::vector<std::int64_t> milestones, double gamma = 0.1) {
  return [milestones = std::move(milestones), gamma](double rate, std::int64_t step) {
    for (const std::int64_t milestone : milestones) rate *= milestone <= step ? gamma : 1;
    return rate;
  };
}

/// Multiplies the rate by `gamma` at every step.
template <class Late = void>
RateSchedule exponential_lr(double gamma) {
  return step_lr<Late>(1, gamma);
}

/// Falls to `eta_min` along half a cosine in `t_max` steps. As in PyTorch, it then rises again.
template <class = void>
RateSchedule cosine_annealing_lr(std::int64_t t_max, double eta_min = 0) {
  detail::require_setting(t_max > 0, "cosine_annealing_lr: t_max must be positive");
  return [=](double initial, std::int64_t step) {
    const double wave = std::cos(std::numbers::pi * double(step) / double(t_max));
    return std::lerp(eta_min, initial, (1 + wave) / 2);
  };
}

/// Scales the rate by a factor that moves linearly for `total_iters` steps and then stays: with a
/// small `start_factor`, a warm-up.
template <class = void>
RateSchedule linear_lr(double start_factor = 1.0 / 3, double end_factor = 1,
                       std::int64_t total_iters = 5) {
  detail::require_setting(total_iters > 0, "linear_lr: total_iters must be positive");
  return [=](double initial, std::int64_t step) {
    const double progress = double(std::min(step, total_iters)) / double(total_iters);
    return initial * std::lerp(start_factor, end_factor, progress);
  };
}

/// Follows `first` until the step `milestone`, and from there `second`, from its own start.
template <class = void>
RateSchedule sequential_lr(RateSchedule first, RateSchedule second, std::int64_t milestone) {
  detail::require_setting(milestone >= 0, "sequential_lr: the milestone cannot be negative");
  return [first = std::move(first), second = std::move(second), milestone](double initial,
                                                                           std::int64_t step) {
    return step < milestone ? first(initial, step) : second(initial, step - milestone);
  };
}

/// Keeps `N.lr` on a schedule. Its place is the state `N.scheduler.step`, so a checkpoint holds it.
/// It may be made before or after the plan, and before or after a load. Like a plan, it stays
/// usable when its Workspace is moved.
template <Name N>
class Scheduler {
 public:
  /// Sets the rate for the present place. If there is no `N.lr` yet, it will start at that rate.
  Scheduler(Workspace& ws, double initial_rate, RateSchedule schedule)
      : initial_rate_(initial_rate), schedule_(std::move(schedule)) {
    detail::require_setting(bool(schedule_), "Scheduler: the schedule is empty");
    detail::TensorTable& table = detail::WorkspaceAccess::table(ws);
    const detail::Variable* place = table.find_held(count.name(), {ElementType::int64, {}});
    const double rate = rate_at(ws.has_tensor(count.name()) ? ws.value(count).item()
                                : place != nullptr          ? steps_in(*place)
                                                            : 0);
    const std::string name(table.resolve(rate_name.view()));
    const detail::Entry* entry = table.find(name);
    if (entry != nullptr) {
      detail::WorkspaceAccess::set(*entry->variable, rate);
      rate_->variable = entry->variable;
    } else if (const auto held = table.held.find(name); held != table.held.end()) {
      detail::WorkspaceAccess::set(*held->second.variable, rate);
    }
    declare<count>(ws);
    count_ = table.get(count.name()).variable;
    if (entry == nullptr) {
      auto& pending = table.watchers[detail::concatenate("rate ", name)];
      if (!pending) pending = rate_;
      rate_ = std::static_pointer_cast<detail::PendingRate>(pending);
    }
    rate_->name = name;
    rate_->first_value = rate;
  }

  /// Declared so that a move copies, and leaves the source usable.
  Scheduler(const Scheduler&) = default;
  Scheduler& operator=(const Scheduler&) = default;

  /// Moves on by one step, be that a batch or an epoch. Allocates nothing. Throws WorkspaceError if
  /// there is no `N.lr`.
  void step() {
    const auto variable = rate_->variable.lock();
    if (!variable) {
      detail::fail<WorkspaceError>(
          detail::concatenate("Scheduler: there is no '", rate_name.view(),
                              "' to set: compile a step with the optimiser '", N.view(),
                              "' first, and make a new Scheduler if the workspace was cleared"));
    }
    detail::WorkspaceAccess::set(*variable, rate_at(steps() + 1));
    detail::WorkspaceAccess::set(*count_, steps() + 1);
  }

  /// The number of steps taken so far.
  std::int64_t steps() const { return steps_in(*count_); }

  /// The learning rate at that step.
  double rate() const { return schedule_(initial_rate_, steps()); }

 private:
  static constexpr auto count = state<N + ".scheduler.step", std::int64_t>;
  static constexpr auto rate_name = N + ".lr";

  static std::int64_t steps_in(const detail::Variable& place) {
    return *static_cast<const std::int64_t*>(place.read());
  }

  double rate_at(std::int64_t step) const {
    const double rate = schedule_(initial_rate_, step);
    detail::require_setting(rate >= 0 && rate <= std::numeric_limits<double>::max(),
                            "Scheduler: a rate must be finite, and not negative");
    return rate;
  }

  double initial_rate_;
  RateSchedule schedule_;
  std::shared_ptr<detail::Variable> count_;
  std::shared_ptr<detail::PendingRate> rate_ = std::make_shared<detail::PendingRate>();
};

}  // namespace optim
}  // namespace TENON_NAMESPACE
