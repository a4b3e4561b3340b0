#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include <tenon/ir/schedule.hpp>
#include <tenon/ranks/primitives.hpp>

namespace TENON_NAMESPACE::detail::mpi {

/// Elements that are reduced over the ranks in one go. The last counts the ranks that have failed.
struct Message {
  ElementType element;
  bool takes_maxima;
  Index offset;  // in bytes, among all messages
  Index count = 1;
  int last_step = none;             // that adds to it
  bool is_awaited_at_once = false;  // so that nothing could overlap it

  Index flag_offset() const { return offset + (count - 1) * bytes_of(element); }
};

/// What one step has to do with the messages.
struct Errand {
  enum Kind : std::uint8_t { nothing, send, receive, tell_rank, tell_rank_count };

  Kind kind = nothing;
  int buffer = none;
  int message = none;
  Index offset = 0;  // in bytes, among all messages
  Index bytes = 0;
};

/// The messages of one call, side by side in the order in which they leave.
struct Messages {
  std::vector<Message> all;
  std::vector<Errand> errands;  // by step
  Index bytes = 0;

  explicit Messages(const Schedule& schedule) : errands(std::size_t(schedule.steps.size())) {
    std::vector<Errand> by_receipt(std::size_t(schedule.buffers.size()));
    for (int at = 0; at < schedule.steps.size(); ++at) {
      const Step& step = schedule.steps[at];
      if (step.has_kernel()) continue;
      const HostCall& call = schedule.host_calls[step.host];
      const int first = schedule.operands[step.first_operand].buffer;
      const int result = schedule.operands[step.first_operand + call.arity].buffer;
      Errand& errand = errands[std::size_t(at)];
      switch (call.op->id) {
        case op_id<ops::Rank>: errand = {Errand::tell_rank, result}; break;
        case op_id<ops::RankCount>: errand = {Errand::tell_rank_count, result}; break;
        case op_id<ops::Send>:
          errand = by_receipt[std::size_t(result)] = add_part(schedule, call, first);
          all.back().last_step = at;
          break;
        case op_id<ops::Receive>:
          errand = by_receipt[std::size_t(first)];
          errand.kind = Errand::receive;
          errand.buffer = result;
          all.back().is_awaited_at_once |= all.back().last_step == at - 1;
          break;
        default: break;
      }
    }
  }

 private:
  Errand add_part(const Schedule& schedule, const HostCall& call, int buffer) {
    const SizedType& type = schedule.types[call.types[0]];
    if (call.settings[0] == std::ssize(all)) {
      all.push_back({type.element, call.settings[1] != 0, round_up(bytes, memory_alignment)});
    }
    Message& message = all.back();
    const Errand errand{Errand::send, buffer, int(call.settings[0]), message.flag_offset(),
                        type.largest_bytes()};
    message.count += errand.bytes / bytes_of(type.element);
    if (message.count > std::numeric_limits<int>::max()) {
      fail<DeviceError>("Distributed: a message has at most 2^31 elements");
    }
    bytes = message.flag_offset() + bytes_of(type.element);
    return errand;
  }
};

/// A buffer on an accelerator. It is a template so that a program for the CPU needs none of that.
template <class Queue, class Address>
struct Remote {
  Queue& queue;
  Address address;
};

inline void write_flag(const Message& message, void* place, bool has_failed) {
  visit_element(message.element,
                [&]<class T>(T /*zero*/) { *static_cast<T*>(place) = T(has_failed ? 1 : 0); });
}

inline bool is_flag_raised(const Message& message, const void* place) {
  return visit_element(message.element, [&]<class T>(T /*zero*/) {
    return double(*static_cast<const T*>(place)) != 0;
  });
}

}  // namespace TENON_NAMESPACE::detail::mpi
