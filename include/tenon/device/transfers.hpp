#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include <tenon/device/accelerator.hpp>
#include <tenon/plan/call.hpp>

namespace TENON_NAMESPACE::detail::device {

/// Moves the arguments of a plan's calls to its accelerator, and the results back.
///
/// A small tensor goes through fixed places, so that a recording of one call serves the next,
/// wherever the caller keeps it; those from the host travel together, from page-locked memory. A
/// large one goes directly, and is used where it lies if that is on the accelerator.
class Transfers {
 public:
  /// The `inbox` has room for all inputs together. Without one, each goes directly to its own
  /// place.
  Transfers(Queue& queue, const Schedule& schedule, std::optional<Address> inbox)
      : queue_(&queue), inbox_(inbox) {
    Index staging = fault_room;
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      const Storage storage = schedule.buffers[id].storage;
      if (storage != Storage::input && storage != Storage::output) continue;
      const Index bytes = padded(schedule.type(id).largest_bytes());
      staging += std::min(bytes, small_bytes);
      if (storage == Storage::input) input_buffers_.push_back(id);
    }
    staging_ = queue.allocate_staging(staging);
    fault_ = queue.accelerator().allocate(sizeof(Fault));
    clear_fault();
    clear_fault();
  }

  void* fault() const { return fault_.get(); }

  /// Decides where each input and output of a call will be, and changes nothing else. `addresses`
  /// has their places in the MemoryMap.
  void route(const RemoteCall& call, std::span<Address> addresses) {
    moves_.clear();
    staged_input_bytes_ = 0;
    Index inbox = 0;
    for (const bool staged : {true, false}) {
      for (int i = 0; i < call.inputs.size(); ++i) {
        const Argument& input = call.inputs[i];
        Address& address = addresses[std::size_t(input_buffers_[std::size_t(i)])];
        Move move{Way::staged_in, const_cast<void*>(input.data), region_of(input).bytes,
                  inbox_ ? *inbox_ + inbox : address, fault_room + inbox};
        if (staged != (inbox_ && !input.is_on_device && move.bytes <= small_bytes)) continue;
        if (!staged) move.way = input.is_on_device ? Way::copied_in : Way::uploaded;
        address = add(move, true, [&] {
          return concatenate("input '", call.schedule.name(input_buffers_[std::size_t(i)]), "'");
        });
        inbox += padded(move.bytes);
      }
      if (staged) staged_input_bytes_ = inbox;
    }
    Index staging = fault_room + staged_input_bytes_;
    for (int i = 0; i < call.outputs.size(); ++i) {
      const Delivery& output = call.outputs[i];
      Address& address = addresses[std::size_t(output.buffer)];
      const Way way = output.is_on_device           ? Way::copied_out
                      : output.bytes <= small_bytes ? Way::staged_out
                                                    : Way::downloaded;
      const Region target{output.target, output.bytes};
      const bool is_read = std::ranges::any_of(
          call.inputs, [&](const Argument& input) { return target.overlaps(region_of(input)); });
      address = add({way, output.target, output.bytes, address, staging},
                    !is_read && !call.schedule.limits.has_checks,
                    [&] { return concatenate("output ", i); });
      if (way == Way::staged_out) staging += padded(output.bytes);
    }
  }

  /// Adds all that decides what the recorded parts do.
  void describe(std::vector<Address>& key) const {
    key.push_back({nullptr, staged_input_bytes_});
    for (const Move& move : moves_) {
      if (move.way == Way::staged_out) key.insert(key.end(), {move.own, {nullptr, move.staging}});
    }
  }

  /// Whether the host takes part, so that the call cannot return before the accelerator is done.
  bool involves_host() const {
    return std::ranges::any_of(moves_, [](const Move& move) { return !is_on_device(move.way); });
  }

  /// After the device has failed: a check may have failed too, unseen.
  void distrust_fault() { is_fault_clear_ = false; }

  void send() {
    if (!is_fault_clear_) clear_fault();
    for (const Move& move : moves_) {
      if (move.way == Way::staged_in)
        Region{move.caller, move.bytes}.copy_to(staging(move.staging));
      if (move.way == Way::uploaded) queue_->upload(move.own, {move.caller, move.bytes});
      if (move.way == Way::copied_in) queue_->copy(move.own, {move.caller, 0}, move.bytes);
    }
  }

  /// These two come before and after the kernels, and can be recorded with them.
  void enqueue_staged_inputs() const {
    if (staged_input_bytes_ > 0)
      queue_->upload(*inbox_, {staging(fault_room), staged_input_bytes_});
  }

  void enqueue_staged_outputs(bool with_fault) const {
    if (with_fault) enqueue_fault();
    for (const Move& move : moves_) {
      if (move.way == Way::staged_out)
        queue_->download(staging(move.staging), move.own, move.bytes);
    }
  }

  void enqueue_fault() const { queue_->download(staging(0), {fault(), 0}, sizeof(Fault)); }

  /// Throws the DataError of a failed check, once the queue has finished.
  void throw_any_fault(const Schedule& schedule) {
    Fault found{};
    Region{staging(0), sizeof found}.copy_to(&found);
    if (found.raised == 0) return;
    clear_fault();
    reject_index(schedule, found.origin, found.index, found.length);
  }

  /// Enqueues the results that go straight to the caller. Returns whether there are any.
  bool enqueue_direct_outputs() const {
    bool any = false;
    for (const Move& move : moves_) {
      if (move.way == Way::downloaded) queue_->download(move.caller, move.own, move.bytes);
      if (move.way == Way::copied_out) queue_->copy({move.caller, 0}, move.own, move.bytes);
      any = any || move.way == Way::downloaded || move.way == Way::copied_out;
    }
    return any;
  }

  /// Once the queue has finished.
  void deliver_staged_outputs() const {
    for (const Move& move : moves_) {
      if (move.way == Way::staged_out)
        Region{staging(move.staging), move.bytes}.copy_to(move.caller);
    }
  }

 private:
  static constexpr Index small_bytes = Index{1} << 20;
  static constexpr Index fault_room = memory_alignment;

  enum class Way : std::uint8_t {
    staged_in,
    uploaded,
    copied_in,
    staged_out,
    downloaded,
    copied_out
  };

  struct Move {
    Way way;
    void* caller;
    Index bytes;
    Address own;
    Index staging;
  };

  static constexpr bool is_on_device(Way way) {
    return way == Way::copied_in || way == Way::copied_out;
  }
  static constexpr Index padded(Index bytes) { return round_up(bytes, memory_alignment); }

  /// Returns where the kernels will find the tensor.
  Address add(const Move& move, bool may_stay, const auto& subject) {
    if (move.bytes == 0) return move.own;
    if (is_on_device(move.way)) {
      if (!queue_->owns({move.caller, move.bytes})) {
        fail<DataError>(
            concatenate(subject(), " is not in the memory of ", queue_->accelerator().name));
      }
      const bool is_aligned = reinterpret_cast<std::uintptr_t>(move.caller) % vector_alignment == 0;
      if (may_stay && is_aligned && move.bytes > small_bytes) return {move.caller, 0};
    }
    moves_.push_back(move);
    return move.own;
  }

  void* staging(Index offset) const { return static_cast<std::byte*>(staging_.get()) + offset; }

  void clear_fault() {
    const Fault clear{};
    queue_->accelerator().write(fault(), {&clear, sizeof clear});
    is_fault_clear_ = true;
  }

  Queue* queue_;
  std::vector<int> input_buffers_;
  std::optional<Address> inbox_;
  Memory staging_;  // the fault, then the staged inputs as they lie in the inbox, then outputs
  Memory fault_;
  bool is_fault_clear_ = false;
  std::vector<Move> moves_;
  Index staged_input_bytes_ = 0;
};

}  // namespace TENON_NAMESPACE::detail::device
