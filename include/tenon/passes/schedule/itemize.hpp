#pragma once

#include <utility>

#include <tenon/passes/schedule/placer.hpp>
#include <tenon/passes/scopes.hpp>

namespace TENON_NAMESPACE::detail {

/// Places the nodes in the order in which they run, with the body of each loop together.
class Itemizer final : Placer {
 public:
  constexpr explicit Itemizer(ValueGraph&& graph) : Placer(std::move(graph)) {}

  constexpr WorkList run() {
    const bool has_loops = graph_.tables.has_loops;
    if (has_loops) scopes_ = Scopes(graph_, uses_);
    for (const int at : place_vectors_of_variables()) {
      if (!has_loops) {
        places_[at] = place(at);
      } else if (scopes_.is_outside(at)) {
        place_among_loops(at, uses_);
      }
    }
    place_results();
    note_size_conditions();
    return std::move(work_);
  }

 private:
  /// Places the leaves, and the vectors made from variables alone, such as batch norm's scale. Left
  /// where they were written, their kernel would stand between a product and its epilogue. Returns
  /// the other live nodes.
  constexpr Vector<int> place_vectors_of_variables() {
    Vector<bool> early(graph_.nodes.size(), false);
    Vector<int> rest;
    for (int at = 0; at < graph_.nodes.size(); ++at) {
      const Node& node = graph_.nodes[at];
      if (node.op->kind == OpKind::leaf) {
        early[at] = graph_.label(at).role != Role::input;
      } else if (uses_[at] == 0) {
        continue;
      } else if (node.op->id == op_id<ops::Constant> || is_vector_of(node, early)) {
        early[at] = true;
      } else {
        rest.push(at);
        continue;
      }
      places_[at] = place(at);
    }
    return rest;
  }

  constexpr bool is_vector_of(const Node& node, const Vector<bool>& operands) const {
    if (node.op->kind != OpKind::elementwise) return false;
    for (int i = 0; i < node.arity; ++i) {
      if (!operands[graph_.edges[node.first_input + i]]) return false;
    }
    return work_.types[node.type].shape.rank == 1;
  }

  /// Gives a slot to each size that a call has to settle, and lists what it must check of them.
  constexpr void note_size_conditions() {
    const SizeConditions& wanted = graph_.tables.sizes;
    SizeTable& sizes = work_.sizes;
    for (const auto& [left, right, is_equality, rule, op] : wanted.conditions) {
      work_.schedule.size_checks.push({sizes.of(left), sizes.of(right), is_equality, rule, op});
    }
    for (const Update& update : graph_.updates) {
      work_.trains = work_.trains || graph_.label(update.variable).role == Role::parameter;
    }
    for (const Extent& length : wanted.averaged) {
      if (!work_.trains || length.smallest() > 0) continue;
      work_.schedule.size_checks.push({sizes.of(length), Size::of(1), false,
                                       "a training step cannot average over nothing", "mean"});
    }
    for (const auto& [name, bound, least] : wanted.sizes) {
      if (least == 0) continue;
      const int slot = sizes.of(named_size(name, bound)).slot;
      sizes.rules[slot].least = least;
    }
  }

  struct LastUses {
    Vector<int> reader;  // of each item
    int check = none;    // the last item that may throw

    constexpr void catch_up(const Vector<Item>& items) {
      while (reader.size() < items.size()) {
        const int at = reader.push(none);
        const Item& item = items[at];
        if (item.may_throw()) check = at;
        for (int i = 0; i < item.arity; ++i) reader[item.reads[i].item] = at;
      }
    }
  };

  constexpr void place_results() {
    Vector<Update> edits;
    Vector<Update> others;
    for (const Update& update : graph_.updates) (claims_copy(update) ? edits : others).push(update);
    for (const int output : graph_.outputs) {
      const int item = work_.items[unclaimed(output, true)].storage;
      work_.items[item].buffer = work_.add_buffer(Storage::output, graph_.nodes[output].type);
      work_.schedule.outputs.push(work_.items[item].buffer);
    }
    for (const Update& update : others) hand_over(update.value, update.variable);
    LastUses last;
    for (const Update& update : edits) {
      const int copy = work_.items[places_[update.value].item].storage;
      last.catch_up(work_.items);
      // Nothing after this copy of the variable may read the old value, or fail.
      if (last.check <= copy && last.reader[work_.items[copy].variable] <= copy) {
        work_.items[copy].work = Work::memory;
        work_.items[copy].arity = 0;
      } else {
        work_.items[copy].variable = none;
        hand_over(update.value, update.variable);
      }
    }
  }

  /// Makes the node `value` the next value of a variable or a carry.
  constexpr void hand_over(int value, int variable) {
    const int item = unclaimed(value, false);
    work_.items[item].variable = places_[variable].item;
  }

  /// Whether the update writes over parts of a copy of its own variable, which it then claims.
  constexpr bool claims_copy(const Update& update) {
    const Place value = places_[update.value];
    if (value.layout != dense || !work_.items[value.item].in_place()) return false;
    const int at = work_.items[value.item].storage;
    Item& copy = work_.items[at];
    const int variable = places_[update.variable].item;
    if (copy.op != op_id<ops::Identity> || copy.reads[0].item != variable ||
        copy.reads[0].layout != dense || work_.items[at - 1].segment == copy.segment) {
      return false;
    }
    copy.variable = variable;
    return true;
  }

  /// A Scan places its own Trip, carries and exits: those that have `uses`.
  constexpr void place_among_loops(int at, const Vector<int>& uses) {
    if (graph_.nodes[at].op->kind != OpKind::loop) {
      places_[at] = place(at);
    } else if (graph_.is<ops::Row>(at)) {
      places_[at] = row(at);
    } else if (graph_.is<ops::Scan>(at)) {
      Vector<int> exits;
      for (int exit = at + 1; exit < uses.size(); ++exit) {
        if (uses[exit] > 0 && ops::is_exit(graph_, exit) && graph_.input(exit, 1) == at) {
          exits.push(exit);
        }
      }
      place_loop(ops::ScanParts(graph_, at), exits);
    }
  }

  /// The uses of each node by one run of a loop with these exits.
  constexpr Vector<int> uses_within(const ops::ScanParts& loop, const Vector<int>& exits) const {
    Vector<int> uses(loop.scan + 1, 0);
    uses[loop.scan] = 1;
    for (const int exit : exits) ++uses[graph_.input(exit, 0)];
    for (int at = loop.scan; at > loop.trip; --at) {
      if (uses[at] == 0 || (at < loop.scan && scopes_.is_outside(at))) continue;
      for (int i = 0; i < graph_.nodes[at].arity; ++i) ++uses[graph_.input(at, i)];
    }
    return uses;
  }

  constexpr void place_loop(const ops::ScanParts& loop, const Vector<int>& exits) {
    // What is placed from here on may never run, and so is forgotten when the loop closes.
    Vector<Place> outer_places = places_;
    const Vector<int> uses = uses_within(loop, exits);
    open_.push(loop.trip);
    Vector<int> body;
    for (int at = loop.trip; at < loop.scan; ++at) {
      if (uses[at] == 0 || !scopes_.belongs(at, open_)) continue;
      body.push(at);
      for (int i = 0; i < graph_.nodes[at].arity; ++i) {
        if (!scopes_.varies(graph_.input(at, i), loop.trip)) prepare_operand(at, i);
      }
    }
    for (const auto& [first, carry, next] : loop.carries) {
      const int item = copy(first).item;
      places_[carry] = held_in(work_.buffer_of(item), carry);
    }

    const int outer_first = std::exchange(first_in_loop_, work_.items.size());
    const int id = work_.schedule.loops.push(
        {++work_.segment, none, work_.sizes.of(loop.trips), loop.reversed, none});
    if (loop.stops) {
      work_.schedule.loops[id].limit = work_.items[places_[loop.carries[0].carry].item].buffer;
    }
    places_[loop.trip] = {add(item_for(Work::index, loop.trip)).item, uniform,
                          work_.schedule.advances.push({id, none, Size::of(1)})};
    // A value is stacked as soon as it is known, which lets a carry be overwritten after that.
    for (const int at : body) {
      place_among_loops(at, uses);
      for (const int exit : exits) {
        if (graph_.input(exit, 0) == at) outer_places[exit] = leave(exit, id);
      }
    }
    for (const int exit : exits) {
      if (!scopes_.varies(graph_.input(exit, 0), loop.trip)) outer_places[exit] = leave(exit, id);
    }
    for (const auto& [first, carry, next] : loop.carries) {
      if (next != carry) hand_over(next, carry);
      work_.items[places_[carry].item].segment = work_.segment;
    }
    work_.schedule.loops[id].end_step = ++work_.segment;
    first_in_loop_ = outer_first;
    open_.pop();
    places_ = std::move(outer_places);
  }

  constexpr Place held_in(int buffer, int node) {
    Item item = item_for(Work::memory, node);
    item.buffer = buffer;
    return add(item);
  }

  /// Takes an axis out of a layout, and returns that axis's stride.
  static constexpr Size remove_axis(Layout& layout, int axis) {
    const Size stride = layout.strides[axis];
    for (; axis + 1 < max_rank; ++axis) layout.strides[axis] = layout.strides[axis + 1];
    layout.strides[axis] = {};
    return stride;
  }

  constexpr Place row(int at) {
    const int x = graph_.input(at, 0);
    Layout layout = layout_of(x);
    const Size stride = remove_axis(
        layout, wrap_axis(graph_.attributes(at).integer("axis"), graph_.type(x).shape.rank));
    Vector<Advance>& advances = work_.schedule.advances;
    const int loop = advances[places_[graph_.input(at, 1)].advance].loop;
    Place place = seen_through(x, layout);
    place.advance = advances.push({loop, place.advance, stride});
    return place;
  }

  /// Where an exit is once its loop has closed.
  constexpr Place leave(int exit, int loop) {
    const int value = graph_.input(exit, 0);
    if (graph_.is<ops::Final>(exit)) return held_in(work_.items[places_[value].item].buffer, exit);
    const Shape& shape = graph_.type(exit).shape;
    Layout part = work_.dense_layout(shape);
    const Size stride =
        remove_axis(part, wrap_axis(graph_.attributes(exit).integer("axis"), shape.rank));
    const int memory = add(item_for(Work::memory, exit)).item;
    Item item = item_for(Work::overwrite, exit);
    item.space = item.result_space = space_of(value);
    item.reads[item.arity++] = read(value, value);
    item.reads[item.arity++] = all_of(memory);
    item.storage = memory;
    item.part =
        work_.layouts.intern(realigned(part, graph_.type(value).shape, work_.spaces[item.space]));
    item.advance = work_.schedule.advances.push({loop, none, stride});
    return add(item);
  }

  Scopes scopes_;
  Vector<int> open_;  // the Trips of the loops being placed, from the outermost
};

/// Lists the work in a simplified graph.
constexpr WorkList itemize(ValueGraph graph) { return Itemizer(std::move(graph)).run(); }

}  // namespace TENON_NAMESPACE::detail
