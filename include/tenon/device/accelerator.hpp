#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include <tenon/device/program.hpp>
#include <tenon/workspace/allocation.hpp>

namespace TENON_NAMESPACE {

/// What Auto assumes about a processor, in seconds and in amounts per second.
struct DeviceSpeed {
  double flops;               // of float arithmetic
  double memory_bandwidth;    // bytes
  double kernel_time;         // to start one kernel
  double call_time = 0;       // to start a call and to learn that it has ended
  double link_bandwidth = 0;  // bytes to or from the host, or 0 if they need not move
};

}  // namespace TENON_NAMESPACE

// What CUDA and OpenCL each provide. Every failure is a DeviceError.
namespace TENON_NAMESPACE::detail::device {

/// Owns device memory, or page-locked host memory.
using Memory = std::shared_ptr<void>;

/// A place in device memory. OpenCL's handles allow no arithmetic, so the offset stands apart.
struct Address {
  void* memory;
  Index offset;

  Address operator+(Index bytes) const { return {memory, offset + bytes}; }
  friend auto operator<=>(const Address&, const Address&) = default;
};

/// What each function of a step is called with.
struct Arguments {
  Sizes n;
  const Signature& signature;
  int threads;  // in a work-group
  void* fault;
  std::span<const Address> scratch;
  std::span<const Address> operands;

  /// These two are in the order of a function's parameters.
  void each_memory(const auto& pass) const {
    pass(fault);
    for (const Address& block : scratch.first(signature.scratch_sizes.size())) pass(block.memory);
    for (const int operand : signature.memories) pass(operands[std::size_t(operand)].memory);
  }

  void each_number(const auto& pass) const {
    for (const int slot : signature.slots) pass(n.values[slot]);
    for (const Address& operand : operands) pass(operand.offset);
  }
};

/// One GPU or other processor. It lasts as long as the process, and any thread may use it.
class Accelerator {
 public:
  std::string name;
  std::string compiler;  // all that decides, beside the source, what `compile` gives
  Target target{};
  DeviceSpeed speed{};
  bool has_double = true;

  Accelerator() = default;
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;
  virtual ~Accelerator() = default;

  virtual Memory allocate(Index bytes) = 0;
  virtual std::string compile(const std::string& source) = 0;

  /// These wait for any call that is still running, and return when the bytes have moved.
  virtual void write(void* memory, const Region& host) = 0;
  virtual void read(void* host, void* memory, Index bytes) = 0;
};

/// One plan's ordered line of work on an accelerator. Between `begin` and `end`, all is enqueued.
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  virtual Accelerator& accelerator() const = 0;

  /// Offers a product to the vendor's libraries. `prepare` follows the last offer.
  virtual LibraryProduct delegate(const Unit& /*unit*/) { return {}; }
  virtual void prepare() {}

  virtual void load(const std::string& binary, int function_count) = 0;

  /// The largest work-group that every loaded function allows, which may be less than it asked for.
  virtual int most_threads() const { return accelerator().target.threads; }

  /// Whether a call should first copy the variables that it writes, to go back to if it fails.
  virtual bool backs_up_variables() const { return false; }

  /// Host memory that transfers start from without delay.
  virtual Memory allocate_staging(Index bytes) = 0;

  /// Whether `region` is memory that the caller has on this accelerator.
  virtual bool owns(const Region& region) const = 0;

  virtual void begin(bool /*uses_variables*/) {}
  /// After a failure too, nothing goes on reading or writing the caller's memory.
  virtual void end(bool has_failed) noexcept = 0;

  virtual void upload(Address to, const Region& host) = 0;
  virtual void download(void* host, Address from, Index bytes) = 0;
  virtual void copy(Address to, Address from, Index bytes) = 0;
  virtual void launch(int function, Index groups, const Arguments& arguments) = 0;
  virtual void multiply(const Schedule& /*schedule*/, int /*kernel*/,
                        const LibraryProduct& /*product*/, const Arguments& /*arguments*/) {}

  /// Does what `enqueue` does, which is the same whenever `key` is, and so can be recorded.
  virtual void replay(std::span<const Address> /*key*/, const std::function<void()>& enqueue) {
    enqueue();
  }

  /// Returns when all has been done.
  virtual void finish() = 0;

  /// Ends a call whose results the host does not need. The work may go on.
  virtual void leave_running() { finish(); }
};

}  // namespace TENON_NAMESPACE::detail::device
