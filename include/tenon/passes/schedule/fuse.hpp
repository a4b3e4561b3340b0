#pragma once

#include <tenon/passes/schedule/work_list.hpp>

namespace TENON_NAMESPACE::detail {

/// The most items in one kernel. Larger bodies spill registers and are slow to compile.
inline constexpr int largest_group = 48;

/// The most operands of one kernel: an item reads at most three, and writes at most two.
inline constexpr int most_operands = 5 * largest_group;

/// For each group, its items in order.
struct Members {
  Vector<int> first;
  Vector<int> next;

  constexpr explicit Members(const WorkList& work)
      : first(work.groups.size(), none), next(work.items.size(), none) {
    const Item* const items = work.items.data();
    for (int at = work.items.size() - 1; at >= 0; --at) {
      const int group = items[at].group;
      if (group == none) continue;
      int& head = first[group];
      next[at] = head;
      head = at;
    }
  }
};

/// The groups that must run before a variable is written.
struct Hazards {
  Vector<int> last_reader;  // of each item
  int last_check = none;

  constexpr explicit Hazards(const WorkList& work) : last_reader(work.items.size(), none) {
    int* const readers = last_reader.begin();
    for (const Item& item : work.items) {
      if (item.group > last_check && item.may_throw()) last_check = item.group;
      for (int i = 0; i < item.arity; ++i) {
        int& last = readers[item.reads[i].item];
        if (item.group > last) last = item.group;
      }
    }
  }
};

class Fuser {
 public:
  constexpr explicit Fuser(WorkList& work) : work_(work) {}

  /// Walks from consumers to producers. An item joins the first group that reads it, if that group
  /// can take it from a register. Its other readers run later, so no cycle can form.
  constexpr void sink_producers() {
    Vector<Demand> demands(work_.items.size(), {none, none, 0, false});
    const Vector<bool> follows_convolution = what_follows_convolutions();
    Vector<Group> backwards;
    for (int at = work_.items.size() - 1; at >= 0; --at) {
      Item& item = work_.items[at];
      if (!item.runs()) continue;
      const Demand& demand = demands[at];
      const Group own{item.space, item.over, item.work >= Work::product ? at : none, 1,
                      item.segment};
      if (item.work == Work::host && item.arity > 0) {
        item.group = work_.items[at + 1].group;
      } else if (demand.group != none &&
                 !(follows_convolution[at] && demand.shared && backwards[demand.group].over != 0) &&
                 join(backwards[demand.group], own, item, demand)) {
        item.group = demand.group;
      } else {
        item.group = backwards.push(own);
      }
      for (int i = 0; i < item.arity; ++i) {
        demands[item.reads[i].item].add(item, item.reads[i].spread);
      }
    }
    const int last = backwards.size() - 1;
    for (int group = last; group >= 0; --group) work_.groups.push(backwards[group]);
    for (Item& item : work_.items) {
      if (item.group != none) item.group = last - item.group;
    }
  }

  /// Walks from producers to consumers. A group joins the last group that it reads, which gives
  /// kernels their further outputs and stages, and products their epilogues. If a later group is a
  /// sibling, it tries that first.
  constexpr void hoist_consumers() {
    const Members members(work_);
    const Hazards hazards(work_);
    Siblings siblings{Vector<int>(work_.items.size(), none), none};
    settled_reader_ = Vector<int>(work_.items.size(), none);
    for (int id = 0; id < work_.groups.size(); ++id) {
      Group& group = work_.groups[id];
      if (group.product != none) continue;
      const Demand sources = sources_of(id, members);
      const Demand sibling{sibling_of(id, members, siblings), none, 0, false};
      const int floor = floor_of(id, members, hazards);
      const auto joins = [&](const Demand& host) {
        return host.group != none && host.group >= floor &&
               work_.groups[host.group].segment == group.segment &&
               merge(work_.groups[host.group], group, host);
      };
      int home = id;
      if (sibling.group > sources.group && joins(sibling)) {
        home = sibling.group;
      } else if (joins(sources)) {
        home = sources.group;
      }
      settle(id, home, members, siblings);
    }
  }

 private:
  /// The reads between one thing and its nearest neighbour, the group with the highest number.
  struct Demand {
    int group;
    int space;  // of the readers that spread
    AxisSet spread;
    bool shared;  // other groups take part too

    constexpr void add(const Item& reader, AxisSet axes) { add(reader.group, reader.space, axes); }

    constexpr void add(int other, int reader_space, AxisSet axes) {
      if (group != none && other != group) shared = true;
      if (other < group) return;
      if (other > group) *this = {other, none, 0, shared};
      if (axes == 0) return;
      spread = spread == 0 || (spread == axes && space == reader_space) ? axes : opaque;
      space = reader_space;
    }
  };

  /// Groups that gain from sharing a kernel though neither reads the other: those that stream the
  /// same tensor, and scalar ones, whose cost is all overhead.
  struct Siblings {
    Vector<int> last_streaming;  // for each item
    int last_scalar;
  };

  /// The items that could be in a convolution's epilogue. Where such a value is stored anyway, that
  /// is a better place for it than a reduction, since the planes are then in cache.
  constexpr Vector<bool> what_follows_convolutions() const {
    Vector<bool> follows(work_.items.size(), false);
    for (int at = 0; work_.convolutions.size() > 0 && at < work_.items.size(); ++at) {
      const Item& item = work_.items[at];
      follows[at] = item.convolution != none;
      for (int i = 0; item.work == Work::compute && i < item.arity; ++i) {
        if (item.reads[i].spread == 0 && follows[item.reads[i].item]) follows[at] = true;
      }
    }
    return follows;
  }

  constexpr bool is_scalar(int space) const { return work_.spaces[space].rank == 0; }

  constexpr int sibling_of(int group, const Members& members, const Siblings& siblings) const {
    if (is_scalar(work_.groups[group].space)) return siblings.last_scalar;
    int sibling = none;
    for (int at = members.first[group]; at != none; at = members.next[at]) {
      const Item& item = work_.items[at];
      for (int i = 0; i < item.arity; ++i) {
        const int other = siblings.last_streaming[item.reads[i].item];
        if (item.reads[i].layout == dense && other > sibling) sibling = other;
      }
    }
    return sibling;
  }

  /// Moves a group's items to `home`, which may be the group itself.
  constexpr void settle(int group, int home, const Members& members, Siblings& siblings) {
    for (int at = members.first[group]; at != none; at = members.next[at]) {
      Item& item = work_.items[at];
      item.group = home;
      for (int i = 0; i < item.arity; ++i) {
        int& reader = settled_reader_[item.reads[i].item];
        if (home > reader) reader = home;
        if (item.reads[i].layout == dense && !item.scalar_setup) {
          siblings.last_streaming[item.reads[i].item] = home;
        }
      }
    }
    if (home != group) {
      work_.groups[group].size = 0;
    } else if (is_scalar(work_.groups[group].space)) {
      siblings.last_scalar = group;
    }
  }

  /// Whether an overwrite takes the elements that the one before it skipped along the last axis.
  /// Neither then has to wait for the other.
  constexpr bool fills_gaps(const Item& item) const {
    if (item.work != Work::overwrite) return false;
    const Item& before = work_.items[item.reads[1].item];
    const int rank = work_.spaces[item.space].rank;
    if (before.work != Work::overwrite || before.space != item.space || rank == 0 ||
        before.advance != none || item.advance != none) {
      return false;
    }
    Layout next = work_.layouts[before.part];
    ++next.offset.fixed;
    for (int axis = 0; axis < rank; ++axis) {
      const Size& stride = next.strides[axis];
      if (!stride.is_static() || stride.fixed % 2 != 0) return false;
    }
    return next.strides[rank - 1].is(2) && next == work_.layouts[item.part];
  }

  constexpr Demand sources_of(int group, const Members& members) const {
    Demand demand{none, none, 0, false};
    for (int at = members.first[group]; at != none; at = members.next[at]) {
      const Item& item = work_.items[at];
      for (int i = 0; i < item.arity; ++i) {
        const int source = work_.items[item.reads[i].item].group;
        if (source == group || source == none) continue;
        demand.add(source, item.space, i == 1 && fills_gaps(item) ? 0 : item.reads[i].spread);
      }
    }
    return demand;
  }

  /// How early a group can run before one of its updates loses the right to work in place.
  constexpr int floor_of(int group, const Members& members, const Hazards& hazards) const {
    int floor = none;
    for (int at = members.first[group]; at != none; at = members.next[at]) {
      const int variable = work_.items[at].variable;
      if (variable == none) continue;
      // An update usually reads its own variable last, which hides the readers before it. A tensor
      // gains from passing them, since a copy costs less than the fusion saves. A scalar does not.
      const int reader = is_scalar(work_.groups[group].space) ? settled_reader_[variable]
                                                              : hazards.last_reader[variable];
      for (const int hazard : {hazards.last_check, reader}) {
        if (hazard < group && hazard > floor) floor = hazard;
      }
    }
    return floor;
  }

  constexpr bool join(Group& group, const Group& own, const Item& item, const Demand& demand) {
    if (own.product != none || group.product != none || item.in_place() ||
        own.segment != group.segment) {
      return false;
    }
    // Scalar set-up that serves one kernel runs once at its start.
    if (item.scalar_setup && item.work == Work::compute && !demand.shared &&
        demand.spread != opaque && item.buffer == none && item.variable == none &&
        item.op != op_id<ops::CheckIndex> && group.size < largest_group) {
      ++group.size;
      return true;
    }
    return merge(group, own, demand);
  }

  /// Whether the loops of `part` are those of `whole`, or its outer ones.
  constexpr bool fits_within(const Group& part, const Group& whole) const {
    if (part.over != 0) return part.space == whole.space && part.over == whole.over;
    return part.space == whole.space ||
           (whole.over != 0 &&
            work_.spaces[part.space] == work_.spaces[whole.space].without(whole.over));
  }

  /// Adds `other` to `group` if one nest serves both and the reads between them need no memory.
  constexpr bool merge(Group& group, const Group& other, const Demand& demand) {
    if (demand.spread == opaque || group.size + other.size > largest_group) return false;
    if (group.product != none && other.over != 0) return false;
    const Group nest = group.over != 0 || other.over == 0 ? group : other;
    if (!fits_within(group, nest) || !fits_within(other, nest)) return false;
    if (demand.spread != 0 && (demand.spread != nest.over || demand.space != nest.space)) {
      return false;
    }
    group = {nest.space, nest.over, group.product, group.size + other.size, group.segment};
    return true;
  }

  WorkList& work_;
  Vector<int> settled_reader_;  // for each item, the last of the groups placed so far that reads it
};

/// Sorts the items into groups, each of which becomes one kernel.
constexpr void fuse(WorkList& work) {
  Fuser fuser(work);
  fuser.sink_producers();
  fuser.hoist_consumers();
}

}  // namespace TENON_NAMESPACE::detail
