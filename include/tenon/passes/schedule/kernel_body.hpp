#pragma once

#include <tenon/passes/schedule/fuse.hpp>

namespace TENON_NAMESPACE::detail {

/// A kernel's operand, before the group's axes are put in loop order.
struct Slot {
  int buffer;
  int layout;
  int space;  // that the layout is over
  bool written;
  int advance;
};

/// Turns one group at a time into instructions.
class BodyWriter {
 public:
  Vector<Instruction> drafts;  // in the order of their items
  Vector<Slot> slots;
  int stages = 0;

  constexpr explicit BodyWriter(WorkList& work)
      : work_(work), members_(work), notes_(work.items.size(), {0, none, none, none}) {
    for (const Item& item : work.items) {
      for (int i = 0; i < item.arity; ++i) {
        const Item& source = work.items[item.reads[i].item];
        if (source.group != item.group && (source.runs() || source.work == Work::memory)) {
          work_.buffer_of(item.reads[i].item);
        }
      }
    }
  }

  constexpr void write(int group) {
    group_ = group;
    drafts.clear();
    loads_.clear();
    slots.clear();
    order_.clear();
    for (int at = members_.first[group]; at != none; at = members_.next[at]) order_.push(at);
    stages = 0;
    if (work_.groups[group].over != 0) assign_stages();
    const int product = work_.groups[group].product;
    if (product != none) add_product_slots(product);
    for (const int at : order_) {
      if (at != product) write_item(at);
    }
  }

  /// The drafts by section. Stores come last in each, so a kernel may write over what it reads.
  constexpr Vector<Instruction> sorted_lines() const {
    const auto rank_of = [](const Instruction& line) {
      return 2 * line.section + (line.action >= Action::store ? 1 : 0);
    };
    Vector<int> next(2 * outer_section(stages) + 3, 0);
    for (const Instruction& line : drafts) ++next[rank_of(line) + 1];
    for (int rank = 1; rank < next.size(); ++rank) next[rank] += next[rank - 1];
    Vector<Instruction> lines = drafts;
    Vector<int> places;
    for (Instruction line : drafts) {
      for (int i = 0; i < line.arity; ++i) line.arguments[i] = places[line.arguments[i]];
      lines[places[places.push(next[rank_of(line)]++)]] = line;
    }
    return lines;
  }

 private:
  struct Note {
    int stage;
    int first_use;  // the earliest stage that reads it, or none
    int line;       // that holds its value
    int spill;      // the slot that carries it to later stages
  };

  /// Each item runs once its reductions are done; then those inside the reduced loops are put off
  /// until they are needed, so that fewer values have to cross from one stage to the next.
  constexpr void assign_stages() {
    for (const int at : order_) {
      const Item& item = work_.items[at];
      int stage = 0;
      for (int i = 0; i < item.arity; ++i) {
        const Item& source = work_.items[item.reads[i].item];
        if (source.group != group_) continue;
        const int ready = notes_[item.reads[i].item].stage + (source.work == Work::reduce ? 1 : 0);
        if (ready > stage) stage = ready;
      }
      notes_[at].stage = stage;
      if (work_.is_inside(item) && stage >= stages) stages = stage + 1;
    }
    for (int k = order_.size() - 1; k >= 0; --k) {
      const Item& item = work_.items[order_[k]];
      Note& note = notes_[order_[k]];
      if (note.first_use != none && item.work != Work::reduce && work_.is_inside(item)) {
        note.stage = note.first_use;
      }
      for (int i = 0; i < item.arity; ++i) {
        if (work_.items[item.reads[i].item].group != group_) continue;
        int& first_use = notes_[item.reads[i].item].first_use;
        if (first_use == none || note.stage < first_use) first_use = note.stage;
      }
    }
  }

  constexpr void add_product_slots(int at) {
    const Item& item = work_.items[at];
    for (int i = 0; i < 2; ++i) {
      slots.push({work_.buffer_of(item.reads[i].item), item.reads[i].layout, none, false,
                  item.reads[i].advance});
    }
    notes_[at].spill = slots.push({work_.buffer_of(at), dense, item.space, true, none});
    if (item.arity == 3)
      slots.push({work_.buffer_of(item.reads[2].item), uniform, none, true, none});
  }

  constexpr int draft(Action action, ElementType element, int section, int operand = none,
                      int argument = none) {
    return drafts.push({action,
                        element,
                        section,
                        argument == none ? 0 : 1,
                        {argument == none ? 0 : argument},
                        operand,
                        0});
  }

  /// A load, unless one of the same slot is at hand in this section.
  constexpr int load(Action action, ElementType element, int slot, int section) {
    for (const int line : loads_) {
      const Instruction& earlier = drafts[line];
      if (earlier.operand == slot && earlier.element == element && earlier.section == section) {
        return line;
      }
    }
    return loads_[loads_.push(draft(action, element, section, slot))];
  }

  constexpr int constant(const Item& item) {
    for (const int line : loads_) {
      const Instruction& earlier = drafts[line];
      if (earlier.operand == none && earlier.bits == item.bits && earlier.element == item.element) {
        return line;
      }
    }
    const int line = draft(Action::constant, item.element, 0);
    drafts[line].bits = item.bits;
    return loads_[loads_.push(line)];
  }

  constexpr int slot_for_reading(int buffer, const Read& read, int space) {
    for (int i = 0; i < slots.size(); ++i) {
      const Slot& slot = slots[i];
      if (slot.buffer == buffer && slot.layout == read.layout && slot.space == space &&
          !slot.written && slot.advance == read.advance) {
        return i;
      }
    }
    return slots.push({buffer, read.layout, space, false, read.advance});
  }

  /// The line that holds what `reader` reads, in `section`.
  constexpr int value(const Read& read, const Item& reader, int section) {
    const Item& source = work_.items[read.item];
    if (source.work == Work::constant) return constant(source);
    if (source.group == group_) {
      Note& note = notes_[read.item];
      if (source.work != Work::product) {
        const int made_in = drafts[note.line].section;
        if (made_in == section || !is_inner(made_in)) return note.line;
        if (note.spill == none) spill(read.item);
      }
      return load(Action::load, source.element, note.spill, section);
    }
    const bool once = read.layout == dense
                          ? work_.spaces[reader.space].rank == 0
                          : read.layout == uniform || work_.layouts[read.layout].is_uniform();
    const bool indexes = source.work == Work::index;
    const int slot =
        slot_for_reading(indexes ? none : work_.buffer_of(read.item), read, reader.space);
    return load(indexes ? Action::index : Action::load, source.element, slot, once ? 0 : section);
  }

  /// Keeps a value for later stages. Along the last axes one row of scratch does for all rows.
  constexpr void spill(int at) {
    const Item& item = work_.items[at];
    const Shape space = work_.spaces[item.space];
    const AxisSet over = work_.groups[group_].over;
    const Shape kept = contains(over, space.rank - 1) ? space.collapsed(~over) : space;
    Layout layout = work_.dense_layout(kept);
    for (int axis = 0; axis < kept.rank; ++axis) {
      if (kept[axis] == 1) layout.strides[axis] = {};
    }
    const int buffer =
        work_.add_buffer(Storage::temporary, work_.types.intern({item.element, kept}));
    Note& note = notes_[at];
    note.spill = slots.push({buffer, work_.layouts.intern(layout), item.space, true, none});
    draft(Action::store, item.element, drafts[note.line].section, note.spill, note.line);
  }

  constexpr void write_item(int at) {
    const Item& item = work_.items[at];
    const bool inside = work_.is_inside(item);
    const int stage = notes_[at].stage;
    const int section = inside ? inner_section(stage) : outer_section(stage);
    Instruction line{Action::compute,
                     item.element,
                     0,
                     item.work >= Work::take ? item.arity - 1 : item.arity,
                     {},
                     none,
                     item.op};
    for (int i = 0; i < line.arity; ++i) {
      line.arguments[i] = value(item.reads[i], item, section);
      if (drafts[line.arguments[i]].section != 0) line.section = section;
    }
    if (item.work != Work::compute || item.op == op_id<ops::CheckIndex>) line.section = section;
    choose_action(at, line);
    int result = item.op == op_id<ops::Identity> ? line.arguments[0] : drafts.push(line);
    if (item.work == Work::reduce) {
      result = draft(Action::finish, item.element, outer_section(stage + 1), none, result);
    }
    notes_[at].line = result;
    if (item.buffer == none || item.in_place()) return;
    const bool each_position = inside && item.work != Work::reduce;
    notes_[at].spill = slots.push({item.buffer, dense, item.result_space, true, none});
    draft(Action::store, item.element, each_position ? section : outer_section(stages),
          notes_[at].spill, result);
  }

  constexpr void choose_action(int at, Instruction& line) {
    const Item& item = work_.items[at];
    if (item.op == op_id<ops::Cast>) {
      line.action = Action::cast;
    } else if (item.op == op_id<ops::CheckIndex>) {
      line.action = Action::check;
      line.operand = slots.push({item.origin, uniform, item.space, false, none});
    } else if (item.work == Work::reduce) {
      line.action = Action::accumulate;
    } else if (item.work == Work::take) {
      line.action = Action::take;
      line.operand =
          slots.push({work_.buffer_of(item.reads[1].item), uniform, item.space, false, none});
    } else if (item.work == Work::overwrite) {
      line.action = Action::store;
      line.operand = slots.push({work_.buffer_of(at), item.part, item.space, true, item.advance});
    } else if (item.in_place()) {
      line.action = item.work == Work::add_at ? Action::add_at : Action::put;
      line.operand = slots.push({work_.buffer_of(at), uniform, item.space, true, none});
    }
  }

  WorkList& work_;
  Members members_;
  Vector<Note> notes_;
  int group_ = none;
  Vector<int> order_;
  Vector<int> loads_;
};

}  // namespace TENON_NAMESPACE::detail
