#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tenon/core/error.hpp>
#include <tenon/plan/explain.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// A callable, an object with `run()`, or a std::ref of either.
template <class Work>
concept Runnable = std::invocable<std::unwrap_reference_t<Work>&> ||
                   requires(std::unwrap_reference_t<Work>& work) { work.run(); };

}  // namespace detail

/// One step of a workload: a kernel of a plan, or work of the user's.
class ExecutionTask {
 public:
  /// Keeps `work`, or refers to it if it is a std::ref. If it has a `prepare()`, that is the
  /// task's.
  template <detail::Runnable Work>
  ExecutionTask(std::string name, Work work) : name_(std::move(name)) {
    using Target = std::unwrap_reference_t<Work>&;
    const auto kept = std::make_shared<Work>(std::move(work));
    if constexpr (std::invocable<Target>) {
      run_ = [kept] { static_cast<Target>(*kept)(); };
    } else {
      run_ = [kept] { static_cast<Target>(*kept).run(); };
    }
    if constexpr (requires(Target target) { target.prepare(); }) {
      prepare_ = [kept] { static_cast<Target>(*kept).prepare(); };
    }
  }

  /// With a `preparation`, which runs when the workload is prepared.
  template <detail::Runnable Work>
  ExecutionTask(std::string name, Work work, std::function<void()> preparation)
      : ExecutionTask(std::move(name), std::move(work)) {
    prepare_ = std::move(preparation);
  }

  ExecutionTask(ExecutionTask&&) = default;
  ExecutionTask& operator=(ExecutionTask&&) = default;

  /// What a profile calls it.
  const std::string& name() const { return name_; }

  /// The primitive ops that fused into a kernel, in order.
  const std::vector<std::string>& ops() const { return ops_; }

  /// What one run of a kernel does, at the sizes of its latest run or else at the bounds. The
  /// user's work counts as none.
  std::int64_t flops() const { return work_.flops; }

  /// The bytes that such a run reads and writes.
  std::int64_t bytes() const { return work_.bytes; }

  /// Does nothing once it has succeeded.
  void prepare() {
    if (prepare_) prepare_();
    prepare_ = nullptr;
  }

  /// Runs it to its end. A kernel runs only when its workload has handed it to the executor.
  void operator()() {
    if (!run_) {
      detail::fail<Error>("task '" + name_ + "' can run only when its workload calls the executor");
    }
    prepare();
    run_();
  }

 private:
  friend class ExecutionWorkload;

  /// Named like its row of explain(): "2 matmul: matmul, add".
  ExecutionTask(const detail::Schedule& schedule, int step)
      : is_kernel_(true), work_(work_of(schedule, schedule.steps[step], schedule.bounds())) {
    const detail::StepSummary work = summarize(schedule, schedule.steps[step]);
    name_ = detail::concatenate(step + 1, " ", work.kind, ": ", detail::tally(work.ops)).view();
    ops_.assign(work.ops.begin(), work.ops.end());
  }

  bool is_kernel() const { return is_kernel_; }

  std::string name_;
  std::vector<std::string> ops_;
  std::function<void()> run_;
  std::function<void()> prepare_;
  bool is_kernel_ = false;
  detail::StepWork work_;
};

/// Is handed each task in its turn, and runs it by calling it.
using TaskExecutor = std::function<void(ExecutionTask&)>;

}  // namespace TENON_NAMESPACE
