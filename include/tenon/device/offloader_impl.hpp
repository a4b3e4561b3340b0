#pragma once

#include <algorithm>
#include <bit>
#include <exception>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tenon/device/host_steps.hpp>
#include <tenon/device/kernel_cache.hpp>
#include <tenon/device/offloader.hpp>
#include <tenon/device/program_impl.hpp>
#include <tenon/device/transfers.hpp>
#include <tenon/device/variables.hpp>
#include <tenon/plan/launches.hpp>

namespace TENON_NAMESPACE::detail::device {

class QueueOffloader final : public Offloader {
 public:
  QueueOffloader(std::unique_ptr<Queue> queue, const Schedule& schedule,
                 const std::filesystem::path& cache, HostCaller caller)
      : accelerator_(&suitable(queue->accelerator(), schedule)),
        program_(load_program(*queue, schedule, cache)),
        blocks_(allocate(program_.memory.block_sizes())),
        scratch_(allocate(scratch_sizes())),
        addresses_(std::size_t(schedule.buffers.size())),
        variables_(*accelerator_),
        host_steps_(schedule, std::move(caller)),
        transfers_(
            *queue, schedule,
            program_.memory.has_inputs_together() ? std::optional(blocks_[0]) : std::nullopt),
        queue_(std::move(queue)) {
    queue_->prepare();
    place_buffers(schedule);
  }

  void run(const RemoteCall& call, const StepHook& hook, const Messenger& messenger) override {
    messenger_ = messenger;
    for (const Delivery& output : call.outputs) address(output.buffer) = own_address(output.buffer);
    transfers_.route(call, addresses_);
    variables_.place(call, addresses_);
    const Session session(*queue_, variables_.any());
    if (queue_->backs_up_variables()) variables_.back_up(*queue_);
    try {
      execute(call, hook);
    } catch (const DeviceError&) {
      variables_.roll_back();
      transfers_.distrust_fault();
      throw;
    } catch (...) {
      if (hook) variables_.commit();  // it may have thrown between two writes
      throw;
    }
    variables_.commit();
  }

  std::string explain(const Schedule& schedule) const override {
    std::map<std::string_view, std::string> steps_of;
    for (int step = 0; step < schedule.steps.size(); ++step) {
      if (schedule.is_collective(schedule.steps[step])) continue;
      std::string& steps =
          steps_of[!schedule.steps[step].has_kernel() ? "the CPU, as host kernels"
                                                      : task(step).product.library];
      steps += fill("$$", {steps.empty() ? "" : ", ", step + 1});
    }
    std::string text =
        fill("On $, with $ generated functions\n", {accelerator_->name, program_.function_count});
    for (const auto& [library, steps] : steps_of) {
      if (!library.empty()) text += fill("By $: $\n", {library, steps});
    }
    return text;
  }

 private:
  class Session {
   public:
    Session(Queue& queue, bool uses_variables) : queue_(queue) { queue.begin(uses_variables); }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session() { queue_.end(std::uncaught_exceptions() > exceptions_); }

   private:
    Queue& queue_;
    int exceptions_ = std::uncaught_exceptions();
  };

  static Accelerator& suitable(Accelerator& accelerator, const Schedule& schedule) {
    const auto is_double = [](const auto& value) { return value.element == ElementType::float64; };
    if (!accelerator.has_double && (std::ranges::any_of(schedule.types, is_double) ||
                                    std::ranges::any_of(schedule.instructions, is_double))) {
      fail<DeviceError>(concatenate("the plan uses double, which ", accelerator.name, " lacks"));
    }
    // Variables get their memory only at the first call, which is too late for Auto to step in.
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      const Index bytes = schedule.type(id).largest_bytes();
      if (schedule.buffers[id].storage == Storage::variable &&
          bytes > accelerator.target.buffer_bytes) {
        fail<DeviceError>(concatenate("variable '", schedule.name(id), "' takes ", bytes,
                                      " bytes, but a buffer on ", accelerator.name,
                                      " holds at most ", accelerator.target.buffer_bytes));
      }
    }
    return accelerator;
  }

  Address& address(int buffer) { return addresses_[std::size_t(buffer)]; }

  const Task& task(int step) const { return program_.tasks[std::size_t(step)]; }

  Address own_address(int buffer) const {
    const Place place = program_.memory.place_of(buffer);
    return blocks_[place.block] + place.offset;
  }

  /// Only a compiled function tells how large a work-group it allows. If that is less than it was
  /// written for, all are written again.
  static Program load_program(Queue& queue, const Schedule& schedule,
                              const std::filesystem::path& cache) {
    for (Target target = queue.accelerator().target;;) {
      Program program(schedule, target, [&](const Unit& unit) { return queue.delegate(unit); });
      if (program.function_count == 0) return program;
      load(queue, program, CacheEntry(cache, queue.accelerator().compiler, program.source));
      const int allowed = std::max(queue.most_threads(), 1);
      if (allowed >= target.threads) return program;
      target.threads = int(std::bit_floor(unsigned(allowed)));
    }
  }

  static void load(Queue& queue, const Program& program, const CacheEntry& entry) {
    if (const auto binary = entry.read()) {
      try {
        queue.load(*binary, program.function_count);
        return;
      } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): it is built again below
      }
    }
    const std::string binary = queue.accelerator().compile(program.source);
    queue.load(binary, program.function_count);
    entry.write(binary);
  }

  /// Of the blocks that all steps share.
  std::vector<Index> scratch_sizes() const {
    std::vector<Index> sizes;
    for (const Task& each : program_.tasks) {
      const std::vector<Index>& wanted = each.signature.scratch_sizes;
      sizes.resize(std::max(sizes.size(), wanted.size()));
      for (std::size_t i = 0; i < wanted.size(); ++i) sizes[i] = std::max(sizes[i], wanted[i]);
    }
    return sizes;
  }

  std::vector<Address> allocate(const std::vector<Index>& sizes) {
    std::vector<Address> blocks;
    blocks.reserve(sizes.size());
    for (const Index bytes : sizes)
      blocks.push_back({memory_.emplace_back(accelerator_->allocate(bytes)).get(), 0});
    return blocks;
  }

  void place_buffers(const Schedule& schedule) {
    const Session session(*queue_, false);
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      const Buffer& buffer = schedule.buffers[id];
      address(id) = own_address(id);
      const Index bytes = schedule.type(id).largest_bytes();
      if (buffer.storage != Storage::literal || bytes == 0) continue;
      const Allocation elements(bytes, *pmr::new_delete_resource());
      write_literal(schedule, id, elements.data());
      queue_->upload(address(id), {elements.data(), bytes});
      queue_->finish();
    }
  }

  void execute(const RemoteCall& call, const StepHook& hook) {
    const bool has_checks = call.schedule.limits.has_checks;
    transfers_.send();
    key_.assign(addresses_.begin(), addresses_.end());
    for (int slot = 0; slot < call.schedule.size_rules.size(); ++slot) {
      key_.push_back({nullptr, call.n[slot]});
    }
    transfers_.describe(key_);
    const auto enqueue = [this, &call] {
      transfers_.enqueue_staged_inputs();
      for_each_launch(call.schedule, call.n, [&](int step, const StepOperand* operands) {
        enqueue_step(call, step, operands);
      });
      transfers_.enqueue_staged_outputs(call.schedule.limits.has_checks);
    };
    if (hook) {
      run_stepwise(call, hook);
    } else {
      call.schedule.host_calls.empty() ? queue_->replay(key_, enqueue) : enqueue();
    }
    if (has_checks) {
      queue_->finish();
      transfers_.throw_any_fault(call.schedule);
    }
    const bool has_more = transfers_.enqueue_direct_outputs();
    if (!has_checks && !transfers_.involves_host()) {
      queue_->leave_running();
    } else if (has_more || !has_checks) {
      queue_->finish();
    }
    transfers_.deliver_staged_outputs();
  }

  void run_stepwise(const RemoteCall& call, const StepHook& hook) {
    transfers_.enqueue_staged_inputs();
    queue_->finish();
    try {
      for_each_launch(call.schedule, call.n, [&](int step, const StepOperand* operands) {
        const auto launch = [&] {
          enqueue_step(call, step, operands);
          queue_->finish();
        };
        hook(step, call.n, std::cref(launch));
      });
    } catch (const DeviceError&) {
      throw;
    } catch (...) {
      throw_any_fault(call.schedule);  // it came first, and must not be left for the next call
      throw;
    }
    transfers_.enqueue_staged_outputs(call.schedule.limits.has_checks);
  }

  void throw_any_fault(const Schedule& schedule) {
    transfers_.enqueue_fault();
    queue_->finish();
    transfers_.throw_any_fault(schedule);
  }

  void enqueue_step(const RemoteCall& call, int number, const StepOperand* operands) {
    const Schedule& schedule = call.schedule;
    const Step& step = schedule.steps[number];
    if (schedule.is_collective(step)) {
      // A message must tell of any check that has failed.
      if (number > 0 && schedule.steps[number - 1].has_kernel()) throw_any_fault(schedule);
      messenger_(number, *queue_, addresses_);
      return;
    }
    if (!step.has_kernel()) {
      // What follows a bad index is no input for a user's code.
      if (schedule.limits.has_checks) throw_any_fault(schedule);
      host_steps_.run(*queue_, schedule, step, addresses_, call.n);
      return;
    }
    operands_.clear();
    add_operands(schedule, {operands, std::size_t(step.operand_count)});
    add_operands(schedule, task(number).signature.borrowed);
    const Arguments arguments{
        call.n, task(number).signature, program_.threads, transfers_.fault(), scratch_, operands_};
    const LibraryProduct& product = task(number).product;
    if (!product.library.empty()) queue_->multiply(schedule, step.kernel, product, arguments);
    for (const auto& [function, grid] : task(number).launches) {
      if (grid.at(call.n) > 0) queue_->launch(function, grid.at(call.n), arguments);
    }
  }

  /// An index ramp stands for no memory, and passes its start as its offset.
  void add_operands(const Schedule& schedule, std::span<const StepOperand> operands) {
    for (const StepOperand& operand : operands) {
      operands_.push_back(operand.buffer == none
                              ? blocks_[0] + operand.offset
                              : address(operand.buffer) +
                                    operand.offset *
                                        bytes_of(schedule.type(operand.buffer).element));
    }
  }

  Accelerator* accelerator_;
  Program program_;
  std::vector<Memory> memory_;   // owns the next two
  std::vector<Address> blocks_;  // of the MemoryMap
  std::vector<Address> scratch_;
  std::vector<Address> addresses_;  // of each buffer
  std::vector<Address> operands_;   // of the step being enqueued
  std::vector<Address> key_;
  ResidentVariables variables_;
  HostSteps host_steps_;
  Messenger messenger_;  // of the call in progress
  Transfers transfers_;
  std::unique_ptr<Queue> queue_;  // last, so that its work ends before any memory goes
};

TENON_IMPL std::unique_ptr<Offloader> make_offloader(std::unique_ptr<Queue> queue,
                                                     const Schedule& schedule,
                                                     const std::filesystem::path& cache,
                                                     HostCallerMaker make_caller) {
  return std::make_unique<QueueOffloader>(std::move(queue), schedule, cache, make_caller(schedule));
}

}  // namespace TENON_NAMESPACE::detail::device
