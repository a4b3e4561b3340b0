#pragma once

#include <cstdint>

#include <tenon/ir/schedule.hpp>
#include <tenon/ir/value_graph.hpp>
#include <tenon/ops/gather.hpp>

// The scheduler's picture of a graph: items of work, with views turned into the way they are read.
namespace TENON_NAMESPACE::detail {

enum class Work : std::uint8_t {
  // Nothing runs for these.
  memory,
  constant,
  index,
  // These run in a kernel's body. The last read of the final four is the memory they address.
  compute,
  reduce,
  take,
  overwrite,
  add_at,
  put,
  // A matmul or a convolution, which starts a kernel.
  product,
  // An operand or, last, the result of a host call. A call's items have a segment to themselves.
  host,
};

/// As a layout: the reader's position i is the item's element i, and all are read.
inline constexpr int dense = -1;
/// As a layout: every position is the item's element 0.
inline constexpr int uniform = 0;
/// As a spread: the item can only be read from memory.
inline constexpr AxisSet opaque = -1;

struct Read {
  int item;
  int layout;      // over the reader's space, in WorkList::layouts
  AxisSet spread;  // the axes of that space along which the item, otherwise read in order, repeats
  int advance;     // how the layout moves with the trips of loops, in Schedule::advances, or none
};

struct Item {
  Work work;
  ElementType element;
  bool scalar_setup;  // of rank 0, and made from leaves and constants alone
  bool throws;        // of a host call: it may
  Hash op;
  ElementBits bits;  // of a constant
  int type;          // of the result
  int space;         // the positions it loops over: a shape without unit axes, in WorkList::spaces
  int result_space;  // the same, less the axes it reduces
  AxisSet over;      // the axes of `space` it reduces
  int arity;
  Read reads[3];
  int part;         // the layout that an overwrite writes
  int advance;      // how that layout moves, or none
  int depth;        // of a matmul, as a space of one axis
  int convolution;  // in WorkList::convolutions, or none
  int host;         // in Schedule::host_calls
  int storage;      // the item whose memory holds the result: itself, unless it works in place
  int buffer;       // or none, until it turns out to need one
  int variable;     // the leaf or the carry that takes this value, or none
  int origin;       // the buffer of a leaf that it derives from, to name in errors
  int node;         // of the graph, or none
  int group;        // or none
  int segment;      // where it runs; of a carry, the last segment of its loop

  constexpr bool runs() const { return work >= Work::compute; }
  constexpr bool in_place() const { return work >= Work::overwrite && work <= Work::put; }
  constexpr bool may_throw() const { return op == op_id<ops::CheckIndex> || throws; }
};

/// Items that run as one kernel. Those whose space is not the group's run outside the reduced axes.
struct Group {
  int space;
  AxisSet over;
  int product;  // the item that is a product or the result of a host call, or none
  int size;
  int segment;
};

/// The items are cut into segments, which run in order and between which nothing fuses or moves.
/// Until the kernels are written, the loops of the schedule count segments instead of steps.
struct WorkList {
  Vector<Item> items;
  Vector<Group> groups;  // within a segment, in the order they run; merged ones are left empty
  Pool<Shape> spaces;
  Pool<Layout> layouts;
  Pool<TensorInfo> types;
  Pool<Convolution> convolutions;
  SizeTable sizes;
  ScheduleDraft schedule{};
  int segment = 0;      // the latest
  bool trains = false;  // it writes a parameter

  constexpr int add_buffer(Storage storage, int type) {
    Buffer buffer{};
    buffer.storage = storage;
    buffer.type = type;
    return schedule.buffers.push(buffer);
  }

  constexpr Layout dense_layout(const Shape& shape) { return Layout::dense(shape, sizes); }

  /// The buffer that holds an item's result. Asking for it makes the item store that result.
  constexpr int buffer_of(int item) {
    Item& owner = items[items[item].storage];
    if (owner.buffer == none) owner.buffer = add_buffer(Storage::temporary, owner.type);
    return owner.buffer;
  }

  /// An item that reads nothing yet, with a result of `type` over `space`.
  constexpr Item new_item(Work work, Hash op, int type, int space) const {
    Item item{};
    item.work = work;
    item.element = types[type].element;
    item.op = op;
    item.type = type;
    item.space = item.result_space = space;
    item.storage = items.size();
    item.segment = segment;
    item.advance = item.convolution = item.buffer = none;
    item.variable = item.origin = item.node = item.group = none;
    return item;
  }

  constexpr bool is_inside(const Item& item) const {
    const Group& group = groups[item.group];
    return group.over != 0 && item.space == group.space;
  }
};

}  // namespace TENON_NAMESPACE::detail
