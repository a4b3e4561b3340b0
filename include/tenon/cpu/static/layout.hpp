#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include <tenon/core/compile_error.hpp>
#include <tenon/ir/schedule.hpp>

// What the compiler works out for a StaticPlan: whether its program can be one, and where in the
// plan each buffer lies.
namespace TENON_NAMESPACE::detail::cpu {

/// Whether a buffer is a variable whose value the plan itself holds.
constexpr bool is_held(const Buffer& buffer) {
  return buffer.storage == Storage::variable && (buffer.written || buffer.role == Role::state);
}

/// The buffer of the variable with this name, or `none`.
constexpr int variable_named(const auto& schedule, std::string_view name) {
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    if (schedule.buffers[id].storage == Storage::variable && schedule.name(id) == name) return id;
  }
  return none;
}

/// A variable, as `stored_in` names it.
struct StoredVariable {
  std::string_view name;
  TensorInfo type;
};

/// Why a StaticPlan cannot be made of this schedule and these stored variables, or nothing.
constexpr Text static_fault(const auto& schedule, std::span<const StoredVariable> stored) {
  if (!schedule.verdict.ok()) return Text(schedule.verdict.view());
  if (!schedule.is_static()) return Text("StaticPlan: every length must be fixed, with no upto<N>");
  if (schedule.host_calls.size() > 0) {
    return concatenate("StaticPlan: it runs no routine or host kernel; the program needs '",
                       schedule.host_calls[0].op->name, "'");
  }
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    if (buffer.storage != Storage::variable) continue;
    const TensorInfo type = schedule.declared_type(id);
    const Text subject = concatenate("'", schedule.name(id), "' ", type);
    int count = 0;
    for (const StoredVariable& each : stored) {
      if (each.name != schedule.name(id)) continue;
      if (each.type != type) {
        return concatenate("stored_in: one name must have one type; ", subject, " is stored as ",
                           each.type);
      }
      if (++count > 1) return concatenate("stored_in: ", subject, " is stored twice");
    }
    const Fill fill = buffer.initializer.fill;
    if (count == 0 && (!is_held(buffer) || is_random(fill) || fill == Fill::required)) {
      return concatenate("StaticPlan: ", subject, " needs its values, by stored_in");
    }
  }
  return {};
}

/// A plan's memory is its schedule's arena less the literals, which stay constants; then the
/// variables that it holds; and then room to copy each input that lies in those two.
template <std::size_t Buffers>
struct StaticLayout {
  std::array<Index, Buffers> offsets{};  // by buffer
  Index largest_view = 0;                // the most bytes that a caller sees of one buffer
  Index bytes = 0;

  constexpr explicit StaticLayout(const auto& schedule) {
    const auto room = [&](int id) {
      return round_up(schedule.type(id).largest_bytes(), memory_alignment);
    };
    constexpr int count{Buffers};
    Index literals = 0;  // which plan_memory places first
    for (int id = 0; id < count; ++id) {
      if (schedule.buffers[id].storage == Storage::literal) literals += room(id);
    }
    bytes = schedule.limits.arena_bytes - literals;
    for (int id = 0; id < count; ++id) {
      const Buffer& buffer = schedule.buffers[id];
      if (buffer.in_arena())
        offsets[std::size_t(id)] = std::max<Index>(buffer.offset - literals, 0);
      if (is_held(buffer)) append(id, room(id));
      if (is_held(buffer) || buffer.storage == Storage::output) {
        largest_view = std::max(largest_view, schedule.type(id).largest_bytes());
      }
    }
    for (int id = 0; id < count; ++id) {
      if (schedule.buffers[id].storage == Storage::input && may_alias(schedule, id)) {
        append(id, room(id));
      }
    }
  }

  /// Whether an input is small enough to be a result or a variable of the plan, or a part of one.
  constexpr bool may_alias(const auto& schedule, int input) const {
    return schedule.type(input).largest_bytes() <= largest_view;
  }

 private:
  constexpr void append(int id, Index room) {
    offsets[std::size_t(id)] = bytes;
    bytes += room;
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
