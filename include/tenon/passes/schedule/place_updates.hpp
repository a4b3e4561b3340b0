#pragma once

#include <tenon/passes/schedule/fuse.hpp>

namespace TENON_NAMESPACE::detail {

/// Whether the group that computes `writer` reads its variable only at the element being written,
/// and before writing it.
constexpr bool reads_before_writing(const WorkList& work, const Members& members,
                                    const Item& writer) {
  // A product writes before its epilogue reads, and a later stage would load the new value.
  const bool may_read =
      writer.work != Work::product && (writer.work == Work::reduce || !work.is_inside(writer));
  for (int at = members.first[writer.group]; at != none; at = members.next[at]) {
    const Item& item = work.items[at];
    for (int i = 0; i < item.arity; ++i) {
      if (item.reads[i].item != writer.variable) continue;
      if (!may_read || item.reads[i].layout != dense || item.space != writer.result_space) {
        return false;
      }
    }
  }
  return true;
}

/// Lets each update write straight into its variable if every check and every read of the old
/// value comes first. Any other goes to the arena, and is copied over when all else has run. A
/// loop's carry is treated the same within a trip, except that no check can harm it.
constexpr void place_updates(WorkList& work) {
  const Members members(work);
  const Hazards hazards(work);
  ScheduleLimits& limits = work.schedule.limits;
  limits.has_checks = hazards.last_check != none;
  const int count = work.items.size();
  for (int at = 0; at < count; ++at) {
    if (work.items[at].variable == none) continue;
    const Item item = work.items[at];
    const int variable = work.items[item.variable].buffer;
    Buffer& buffer = work.schedule.buffers[variable];
    const bool is_carry = buffer.storage == Storage::temporary;
    buffer.written = !is_carry;
    if (!item.runs() || ((is_carry || hazards.last_check < item.group) &&
                         hazards.last_reader[item.variable] <= item.group &&
                         reads_before_writing(work, members, item))) {
      work.items[at].buffer = variable;
      continue;
    }
    Item copy = work.new_item(Work::compute, op_id<ops::Identity>, item.type, item.result_space);
    copy.reads[copy.arity++] = {at, dense, opaque, none};
    copy.buffer = variable;
    if (is_carry) copy.segment = work.items[item.variable].segment;
    copy.group = work.groups.push({copy.space, 0, none, 1, copy.segment});
    work.items.push(copy);
  }
}

}  // namespace TENON_NAMESPACE::detail
