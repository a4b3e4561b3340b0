#pragma once

#include <algorithm>
#include <any>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/graph/graph_plan.hpp>
#include <tenon/plan/plan.hpp>
#include <tenon/workload/task.hpp>
#include <tenon/workload/workload_tensor.hpp>

namespace TENON_NAMESPACE {
namespace detail {

template <Device D, auto... Outputs>
Graph source_graph(const Plan<D, Outputs...>& /*plan*/) {
  return to_graph<Outputs...>();
}

template <Device D>
Graph source_graph(const GraphPlan<D>& plan) {
  return plan.graph();
}

template <class P>
concept AnyPlan = requires(const P& plan) { detail::source_graph(plan); };

}  // namespace detail

/// Where a workload runs, and in what memory.
struct WorkloadContext {
  std::string_view device;  // the device's name, or nothing without a plan
  std::any config;          // the device as it was given to compile, such as a Cpu
  std::size_t arena_bytes = 0;
  pmr::memory_resource* resource = pmr::get_default_resource();
};

/// A plan opened up into its inputs, outputs and tasks, to be streamed, observed or extended. It
/// serves one thread at a time.
class ExecutionWorkload {
 public:
  /// With no plan: all its tasks and tensors are added.
  ExecutionWorkload() = default;

  /// Owns a temporary plan. Refers to a named one, which must neither move nor go before it does.
  template <detail::AnyPlan P>
  explicit ExecutionWorkload(P&& plan) {
    using Kept = std::remove_reference_t<P>;
    if constexpr (std::is_lvalue_reference_v<P>) {
      open(std::shared_ptr<Kept>(&plan, [](Kept* /*borrowed*/) {}));
    } else {
      open(std::make_shared<Kept>(std::forward<P>(plan)));
    }
  }

  ExecutionWorkload(ExecutionWorkload&&) noexcept = default;
  ExecutionWorkload& operator=(ExecutionWorkload&&) noexcept = default;

  /// The plan's come first. References to them are good for the life of the workload.
  const std::deque<WorkloadTensor>& inputs() const { return inputs_; }

  /// Its outputs, with the plan's first.
  const std::deque<WorkloadTensor>& outputs() const { return outputs_; }

  /// The input of this name.
  WorkloadTensor& input(std::string_view name) { return find(inputs_, "input", name); }

  /// The input at this position.
  WorkloadTensor& input(std::size_t index) { return at(inputs_, "input", index); }

  /// The output of this name.
  WorkloadTensor& output(std::string_view name) { return find(outputs_, "output", name); }

  /// The output at this position.
  WorkloadTensor& output(std::size_t index = 0) { return at(outputs_, "output", index); }

  /// In the order they run. A kernel in a loop is listed once, and runs on each trip.
  std::span<const ExecutionTask> tasks() const { return tasks_; }

  /// The program as it was written. Without a plan it is empty.
  const Graph& graph() const { return graph_; }

  /// The context that it was made with.
  const WorkloadContext& ctx() const { return ctx_; }

  /// Gives the plan a size as a number, for every pass from now on.
  void set_size(std::string_view name, std::size_t value) {
    const int slot =
        binder_ == nullptr ? detail::none : slot_of_size(binder_->schedule().size_rules, name);
    if (slot == detail::none) {
      detail::fail<DataError>(detail::concatenate("the workload has no size '", name, "'"));
    }
    std::erase_if(sizes_, [name](const detail::GivenSize& size) { return size.name == name; });
    sizes_.push_back(
        {binder_->schedule().size_rules[slot].extent.size_name(), detail::Index(value)});
  }

  /// Tensors for the user's tasks to read and write.
  template <TensorElement T>
  WorkloadTensor& add_input(std::string name, const std::vector<Extent>& shape = {}) {
    return add(inputs_, std::move(name), detail::element_type_of<T>, shape);
  }

  /// Adds an output for the user's tasks to write.
  template <TensorElement T>
  WorkloadTensor& add_output(std::string name, const std::vector<Extent>& shape = {}) {
    return add(outputs_, std::move(name), detail::element_type_of<T>, shape);
  }

  /// Adds a task after the others.
  void add_task(ExecutionTask task) { insert_task(tasks_.size(), std::move(task)); }

  /// Puts `task` ahead of the one now at `position`. It runs once in each pass.
  void insert_task(std::size_t position, ExecutionTask task) {
    require_idle();
    if (position > tasks_.size()) {
      detail::fail<DataError>(detail::concatenate("the workload has ", tasks_.size(),
                                                  " tasks, so no position ", position));
    }
    tasks_.insert(tasks_.begin() + std::ptrdiff_t(position), std::move(task));
    for (std::size_t& kernel : kernels_) kernel += kernel >= position ? 1 : 0;
    if (plan_end_ > position) ++plan_end_;
  }

  /// An empty executor restores the default, under which the plan runs as in a plain call.
  void set_executor(TaskExecutor executor) {
    require_idle();
    executor_ = std::move(executor);
  }

  /// Prepares the tasks and allocates the tensors that still need it. Running does so too.
  void prepare() {
    const Busy busy(*this);
    prepare_all();
  }

  /// One pass of the tasks over the values that the inputs have. It calls no accessor.
  void run_once() {
    const Busy busy(*this);
    prepare_all();
    run_tasks();
  }

  /// Calls the inputs' accessors, the tasks and the outputs' accessors, until an accessor returns
  /// false. Returns the number of passes of the tasks. Whatever is thrown reaches the caller.
  std::size_t run() {
    const Busy busy(*this);
    require_accessors();
    prepare_all();
    for (std::size_t passes = 0;;) {
      for (WorkloadTensor& tensor : inputs_) {
        if (!tensor.accessor_(tensor)) return passes;
      }
      run_tasks();
      ++passes;
      bool goes_on = true;
      for (WorkloadTensor& tensor : outputs_) goes_on = tensor.accessor_(tensor) && goes_on;
      if (!goes_on) return passes;
    }
  }

 private:
  using Tensors = std::deque<WorkloadTensor>;

  /// Keeps tasks and accessors from changing the lists that are being walked.
  class Busy {
   public:
    explicit Busy(ExecutionWorkload& workload) : is_busy_(workload.is_busy_) {
      workload.require_idle();
      is_busy_ = true;
    }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { is_busy_ = false; }

   private:
    bool& is_busy_;
  };

  template <class P>
  void open(const std::shared_ptr<P>& plan) {
    using Access = detail::PlanAccess;
    binder_ = &Access::binder(*plan);
    graph_ = detail::source_graph(*plan);
    const auto& device = Access::device(*plan);
    ctx_ = {device.name, device, Access::arena_bytes(*plan), &binder_->resource()};
    call_ = [plan](std::span<const detail::Argument> arguments,
                   std::span<const detail::GivenSize> sizes, const detail::StepHook& hook) {
      hook ? Access::run(*plan, arguments, sizes, hook) : Access::run(*plan, arguments, sizes);
    };
    list_contents(binder_->schedule());
  }

  void list_contents(const detail::Schedule& schedule) {
    arguments_.resize(std::size_t(binder_->input_count()));
    for (int i = 0; i < binder_->input_count(); ++i) {
      inputs_.push_back(
          {std::string(binder_->input_name(i)), binder_->input_type(i), *ctx_.resource});
    }
    for (const int buffer : schedule.outputs) {
      outputs_.push_back({"output" + std::to_string(outputs_.size()),
                          schedule.declared_type(buffer), *ctx_.resource});
    }
    result_count_ = outputs_.size();
    for (int step = 0; step < schedule.steps.size(); ++step) {
      kernels_.push_back(tasks_.size());
      tasks_.push_back(ExecutionTask(schedule, step));
    }
    plan_end_ = tasks_.size();
  }

  void prepare_all() {
    for (WorkloadTensor& tensor : inputs_) tensor.own_memory();
    for (std::size_t i = result_count_; i < outputs_.size(); ++i) outputs_[i].own_memory();
    for (ExecutionTask& task : tasks_) task.prepare();
  }

  void run_tasks() {
    next_task_ = 0;
    if (call_) {
      run_own_tasks(kernels_.empty() ? plan_end_ : kernels_.front());
      call_plan();
    }
    run_own_tasks(tasks_.size());
  }

  /// Those of the user's tasks before `end` that this pass has not run.
  void run_own_tasks(std::size_t end) {
    for (; next_task_ < end; ++next_task_) {
      if (!tasks_[next_task_].is_kernel()) execute(tasks_[next_task_]);
    }
  }

  void execute(ExecutionTask& task) const { executor_ ? executor_(task) : task(); }

  void call_plan() {
    for (std::size_t i = 0; i < arguments_.size(); ++i) arguments_[i] = inputs_[i].argument();
    for (std::size_t i = 0; i < result_count_; ++i) outputs_[i].value_.reset();
    const bool is_interleaved = plan_end_ - next_task_ > kernels_.size();
    const auto hook = [this](int step, detail::Sizes n, const std::function<void()>& launch) {
      run_step(step, n, launch);
    };
    has_written_ = false;
    interruption_ = nullptr;
    call_(arguments_, sizes_, executor_ || is_interleaved ? detail::StepHook(hook) : nullptr);
    if (interruption_) std::rethrow_exception(interruption_);
    for (std::size_t i = 0; i < result_count_; ++i) {
      outputs_[i].hold(binder_->delivery(int(i)).target, binder_->output_dims(int(i)));
    }
  }

  /// Once a variable has been written, an exception from the user's code waits until the other
  /// kernels have run. So a training step is applied whole or not at all.
  void run_step(int step, detail::Sizes n, const std::function<void()>& launch) {
    if (interruption_) {
      launch();
      return;
    }
    int started = 0;
    bool has_ended = false;
    const auto launch_once = [&] {
      if (++started > 1) detail::fail<Error>("an executor cannot run a kernel twice in its turn");
      launch();
      has_ended = true;
      has_written_ = has_written_ || writes_variable(step);
    };
    try {
      ExecutionTask& task = run_kernel(step, n, std::cref(launch_once));
      if (!has_ended) detail::fail<Error>("the executor did not run task '" + task.name() + "'");
    } catch (...) {
      if (!has_written_ || (started > 0 && !has_ended)) throw;
      interruption_ = std::current_exception();
      if (!has_ended) launch();
    }
  }

  ExecutionTask& run_kernel(int step, detail::Sizes n, std::function<void()> launch) {
    const std::size_t position = kernels_[std::size_t(step)];
    run_own_tasks(position);
    ExecutionTask& task = tasks_[position];
    task.work_ = work_of(binder_->schedule(), binder_->schedule().steps[step], n);
    task.run_ = std::move(launch);
    const auto disarm = [](ExecutionTask* armed) { armed->run_ = nullptr; };
    const std::unique_ptr<ExecutionTask, decltype(disarm)> armed(&task);
    execute(task);
    return task;
  }

  bool writes_variable(int step) const {
    const detail::Schedule& schedule = binder_->schedule();
    const auto operands = schedule.operands_of(schedule.steps[step]);
    return std::ranges::any_of(operands, [&](const detail::StepOperand& operand) {
      return operand.written && schedule.buffers[operand.buffer].written;
    });
  }

  WorkloadTensor& add(Tensors& tensors, std::string name, ElementType element,
                      const std::vector<Extent>& shape) {
    require_idle();
    const detail::TensorInfo type = detail::checked_type(name, element, shape);
    if (std::ranges::count(tensors, name, &WorkloadTensor::name) > 0) {
      detail::fail<DataError>("the workload already has a tensor '" + name + "'");
    }
    tensors.push_back({std::move(name), type, *ctx_.resource});
    return tensors.back();
  }

  static WorkloadTensor& find(Tensors& tensors, std::string_view kind, std::string_view name) {
    const auto found = std::ranges::find(tensors, name, &WorkloadTensor::name);
    if (found != tensors.end()) return *found;
    detail::fail<DataError>(detail::concatenate("the workload has no ", kind, " '", name, "'"));
  }

  static WorkloadTensor& at(Tensors& tensors, std::string_view kind, std::size_t index) {
    if (index < tensors.size()) return tensors[index];
    detail::fail<DataError>(detail::concatenate("the workload has no ", kind, " ", index));
  }

  void require_accessors() const {
    if (inputs_.empty() && outputs_.empty()) {
      detail::fail<DataError>("the workload has no accessor to end its stream; use run_once");
    }
    for (const Tensors* tensors : {&inputs_, &outputs_}) {
      for (const WorkloadTensor& tensor : *tensors) {
        if (!tensor.accessor_) tensor.reject("has no accessor");
      }
    }
  }

  void require_idle() const {
    if (is_busy_) detail::fail<Error>("a workload cannot be run or changed while it is running");
  }

  std::function<void(std::span<const detail::Argument>, std::span<const detail::GivenSize>,
                     const detail::StepHook&)>
      call_;
  const detail::CallBinder* binder_ = nullptr;
  std::vector<detail::Argument> arguments_;  // of the plan's inputs
  std::vector<detail::GivenSize> sizes_;
  std::size_t result_count_ = 0;  // of the plan's outputs
  Graph graph_;
  WorkloadContext ctx_;
  Tensors inputs_;
  Tensors outputs_;
  std::vector<ExecutionTask> tasks_;
  std::vector<std::size_t> kernels_;  // the position of each step's task
  std::size_t plan_end_ = 0;          // the position after the last of those
  std::size_t next_task_ = 0;
  TaskExecutor executor_;
  bool is_busy_ = false;
  bool has_written_ = false;         // a variable, in this pass
  std::exception_ptr interruption_;  // thrown since then
};

}  // namespace TENON_NAMESPACE
