#pragma once

#include <utility>

#include <tenon/ops/registry.hpp>
#include <tenon/passes/schedule/work_list.hpp>

namespace TENON_NAMESPACE::detail {

/// Finds a place for one node at a time. Views become layouts, and copies are added where a value
/// has to be in memory of its own.
class Placer {
 protected:
  constexpr explicit Placer(ValueGraph&& graph)
      : graph_(std::move(graph)), uses_(count_uses(graph_)), places_(graph_.nodes.size(), Place{}) {
    work_.items.reserve(graph_.nodes.size());
    work_.types = graph_.tables.types;
    work_.layouts.intern({});
    work_.schedule.limits.shares_batch = graph_.tables.shares_batch;
    work_.schedule.limits.has_cache = graph_.tables.has_cache;
    work_.schedule.instructions = std::move(graph_.tables.instructions);
    for (int type = 0; type < work_.types.size(); ++type) {
      space_of_type_.push(work_.spaces.intern(work_.types[type].shape.squeezed()));
    }
  }

  /// Where a node's elements are: in an item's result, by a layout over the node's own shape.
  struct Place {
    int item;
    int layout;
    int advance;  // only with a layout other than `dense`
  };

  constexpr int space_of(int node) const { return space_of_type_[graph_.nodes[node].type]; }

  constexpr Item item_for(Work work, int node) const {
    const Node& own = graph_.nodes[node];
    Item item = work_.new_item(work, own.op->id, own.type, space_of(node));
    item.node = node;
    return item;
  }

  /// How likely a leaf is to be the cause of a bad index: inputs first, and integers before others.
  constexpr int blame(int buffer) const {
    if (buffer == none) return 0;
    const Buffer& leaf = work_.schedule.buffers[buffer];
    return (leaf.storage == Storage::input ? 3 : 1) +
           (is_integer(work_.types[leaf.type].element) ? 1 : 0);
  }

  constexpr Place add(Item item) {
    item.scalar_setup = item.work <= Work::compute && work_.spaces[item.space].rank == 0;
    for (int i = 0; i < item.arity; ++i) {
      const Item& source = work_.items[item.reads[i].item];
      item.scalar_setup = item.scalar_setup && (source.scalar_setup || !source.runs());
      if (item.origin == none ||
          (!is_floating(item.element) && blame(source.origin) > blame(item.origin))) {
        item.origin = source.origin;
      }
    }
    return {work_.items.push(item), dense, none};
  }

  constexpr Place place(int at) {
    switch (graph_.nodes[at].op->kind) {
      case OpKind::leaf: return leaf(at);
      case OpKind::source: return source(at);
      case OpKind::view: return view(at);
      case OpKind::elementwise: return elementwise(at);
      case OpKind::reduction: return reduction(at);
      case OpKind::host: return host_call(at);
      default:
        if (is_convolution(at)) return convolution(at);
        return graph_.is<ops::Gemm>(at) ? matmul(at) : addressing(at);
    }
  }

  constexpr Place leaf(int at) {
    const Label& label = graph_.label(at);
    Item item = item_for(Work::memory, at);
    item.buffer =
        work_.add_buffer(label.role == Role::input ? Storage::input : Storage::variable, item.type);
    item.origin = item.buffer;
    Buffer& buffer = work_.schedule.buffers[item.buffer];
    buffer.role = label.role;
    buffer.initializer = label.initializer;
    buffer.first = work_.schedule.names.size();
    work_.schedule.names.append(graph_.name(at));
    buffer.count = work_.schedule.names.size() - buffer.first;
    return add(item);
  }

  constexpr Place source(int at) {
    if (graph_.is<ops::Iota>(at)) return add(item_for(Work::index, at));
    if (graph_.is<ops::Length>(at)) {
      const Layout length{work_.sizes.of(graph_.attributes(at).integers("extent")[0]), {}};
      return {add(item_for(Work::index, at)).item, work_.layouts.intern(length), none};
    }
    Item item = item_for(graph_.is<ops::Constant>(at) ? Work::constant : Work::memory, at);
    if (item.work == Work::constant) item.bits = graph_.attributes(at).element(0);
    if (graph_.is<ops::Literal>(at)) {
      item.buffer = work_.add_buffer(Storage::literal, item.type);
      Buffer& buffer = work_.schedule.buffers[item.buffer];
      buffer.first = work_.schedule.literals.size();
      buffer.count = int(graph_.type(at).shape.largest_volume());
      for (int i = 0; i < buffer.count; ++i) {
        work_.schedule.literals.push(graph_.attributes(at).element(i));
      }
    }
    return add(item);
  }

  constexpr Layout layout_of(int node) {
    const int layout = places_[node].layout;
    return layout == dense ? work_.dense_layout(graph_.type(node).shape) : work_.layouts[layout];
  }

  /// A node's layout once it is broadcast to `shape`.
  constexpr Layout broadcast_layout(int node, const Shape& shape) {
    const Shape& own = graph_.type(node).shape;
    const Layout from = layout_of(node);
    Layout layout{from.offset, {}};
    for (int axis = 0; axis < own.rank; ++axis) {
      if (own[axis] != 1) layout.strides[shape.rank - own.rank + axis] = from.strides[axis];
    }
    return layout;
  }

  /// `layout` over `from`, moved onto the axes of `to`, which differs only by unit axes.
  static constexpr Layout realigned(const Layout& layout, const Shape& from, const Shape& to) {
    Layout result{layout.offset, {}};
    for (int axis = 0, source = 0; axis < to.rank; ++axis) {
      if (to[axis] == 1) continue;
      while (from[source] == 1) ++source;
      result.strides[axis] = layout.strides[source++];
    }
    return result;
  }

  constexpr Layout on_grid(Layout layout, const ops::Grid& grid) {
    SizeTable& sizes = work_.sizes;
    for (int axis = 0; axis < grid.start.rank; ++axis) {
      Size& stride = layout.strides[axis];
      layout.offset = sizes.sum(layout.offset, sizes.product(stride, sizes.of(grid.start[axis])));
      stride = stride * grid.step[axis].fixed;
    }
    return layout;
  }

  constexpr Place seen_through(int node, const Layout& layout) {
    return {places_[node].item, work_.layouts.intern(layout), places_[node].advance};
  }

  constexpr Place view(int at) {
    const int x = graph_.input(at, 0);
    if (graph_.is<ops::Reshape>(at) && places_[x].layout == dense) return places_[x];
    const Node& node = graph_.nodes[at];
    const Hash key =
        mix(node.op->id, node.type, node.attributes, graph_.nodes[x].type, places_[x].layout);
    const int known = known_layouts_.find(key);
    if (known != none) return {places_[x].item, known, places_[x].advance};
    const Place place = new_view(x, at);
    if (place.item == places_[x].item) known_layouts_.insert(key, place.layout);
    return place;
  }

  constexpr Place new_view(int x, int at) {
    if (graph_.is<ops::Reshape>(at)) return reshape(x, at);
    Layout layout{};
    if (graph_.is<ops::BroadcastTo>(at)) {
      layout = broadcast_layout(x, graph_.type(at).shape);
    } else if (graph_.is<ops::Window>(at)) {
      layout = on_grid(layout_of(x), ops::Grid::in(graph_.attributes(at)));
    } else {
      const Layout from = layout_of(x);
      const auto order = ops::Transpose::order(graph_.attributes(at), graph_.type(at).shape.rank);
      layout.offset = from.offset;
      for (int axis = 0; axis < order.rank; ++axis) {
        layout.strides[axis] = from.strides[order.from[axis]];
      }
    }
    return seen_through(x, layout);
  }

  constexpr Place reshape(int x, int at) {
    const Shape& from = graph_.type(x).shape;
    const Shape& to = graph_.type(at).shape;
    const Layout layout = layout_of(x);
    if (space_of(x) == space_of(at)) {
      return seen_through(x, realigned(layout, from, to));
    }
    Layout contiguous = work_.dense_layout(from);
    contiguous.offset = layout.offset;
    if (realigned(layout, from, from) != realigned(contiguous, from, from)) return copy(x);
    contiguous = work_.dense_layout(to);
    contiguous.offset = layout.offset;
    return seen_through(x, contiguous);
  }

  /// How a loop over the shape of the node `reader` reads `node`.
  constexpr Read read(int node, int reader) {
    const Place place = places_[node];
    const Item& item = work_.items[place.item];
    const int space = space_of(node);
    const bool in_order = place.layout == dense && item.result_space == space && !item.in_place();
    const int own_space = space_of(reader);
    if (place.layout == dense && space == own_space) {
      return {place.item, dense, in_order ? 0 : opaque, none};
    }
    const Shape& loops = work_.spaces[own_space];
    if (place.layout == dense && work_.spaces[space].rank == 0) {
      return {place.item, uniform, in_order ? all_axes(loops.rank) : opaque, none};
    }
    const Hash key = mix(0, place.layout, both(graph_.nodes[node].type, graph_.nodes[reader].type));
    int known = known_reads_.find(key);
    if (known == none) known = known_reads_.insert(key, reads_.push(strided_read(node, reader)));
    return {place.item, reads_[known].layout, in_order ? reads_[known].spread : opaque,
            place.advance};
  }

  /// The layout and the broadcast axes of such a read, which depend only on layouts and types.
  constexpr Read strided_read(int node, int reader) {
    const Shape& loops = work_.spaces[space_of(reader)];
    const Shape& shape = graph_.type(reader).shape;
    const Shape& own = graph_.type(node).shape;
    AxisSet spread = 0;
    for (int axis = 0, loop = 0; axis < shape.rank; ++axis) {
      if (shape[axis] == 1) continue;
      const int own_axis = axis - (shape.rank - own.rank);
      if (own_axis < 0 || own[own_axis] == 1) spread |= 1 << loop;
      ++loop;
    }
    const int layout = work_.layouts.intern(realigned(broadcast_layout(node, shape), shape, loops));
    return {none, layout, spread, none};
  }

  constexpr Place copy(int node) {
    Item item = item_for(Work::compute, node);
    item.op = op_id<ops::Identity>;
    item.reads[item.arity++] = read(node, node);
    return add(item);
  }

  constexpr Place elementwise(int at) {
    Item item = item_for(Work::compute, at);
    for (; item.arity < graph_.nodes[at].arity; ++item.arity) {
      item.reads[item.arity] = read(graph_.input(at, item.arity), at);
    }
    return add(item);
  }

  constexpr Place reduction(int at) {
    const int x = graph_.input(at, 0);
    const Shape& shape = graph_.type(x).shape;
    const AxisSet axes = ops::Reduction::axes(graph_.attributes(at));
    Item item = item_for(Work::reduce, at);
    item.space = space_of(x);
    for (int axis = 0, loop = 0; axis < shape.rank; ++axis) {
      if (shape[axis] == 1) continue;
      if (contains(axes, axis)) item.over |= 1 << loop;
      ++loop;
    }
    item.reads[item.arity++] = read(x, x);
    return add(item);
  }

  constexpr bool is_convolution(int at) const {
    return graph_.is<ops::Convolve>(at) || graph_.is<ops::ConvolveDirectly>(at);
  }

  constexpr bool is_in_memory(int node) const {
    const Work work = work_.items[places_[node].item].work;
    return work != Work::constant && work != Work::index;
  }

  /// Copies the node's operand i into memory, if its kernel cannot read it where it is. Later
  /// readers share the copy.
  constexpr void prepare_operand(int at, int i) {
    const int x = graph_.input(at, i);
    const bool needs_dense = graph_.nodes[at].op->kind == OpKind::host || is_convolution(at) ||
                             (i == 0 && graph_.is<ops::Take>(at));
    if (!needs_dense && !graph_.is<ops::Gemm>(at)) return;
    const int layout = places_[x].layout;
    if (!is_in_memory(x) ||
        (layout != dense && (needs_dense || work_.layouts[layout].runs_backwards()))) {
      places_[x] = copy(x);
    }
  }

  constexpr void prepare_operands(int at) {
    for (int i = 0; i < graph_.nodes[at].arity; ++i) prepare_operand(at, i);
  }

  constexpr Place matmul(int at) {
    prepare_operands(at);
    Item item = item_for(Work::product, at);
    for (; item.arity < 2; ++item.arity) {
      const int x = graph_.input(at, item.arity);
      const Hash key = mix(item.op, item.type, graph_.nodes[x].type, places_[x].layout);
      int layout = known_layouts_.find(key);
      if (layout == none) {
        layout = work_.layouts.intern(broadcast_layout(x, graph_.type(at).shape));
        known_layouts_.insert(key, layout);
      }
      item.reads[item.arity] = {places_[x].item, layout, opaque, places_[x].advance};
    }
    const Shape& left = graph_.type(graph_.input(at, 0)).shape;
    item.depth = work_.spaces.intern(Shape::of({left[left.rank - 1]}));
    return add(item);
  }

  /// A read that leaves it to the kernel which elements it wants.
  static constexpr Read all_of(int item) { return {item, uniform, opaque, none}; }

  constexpr Place convolution(int at) {
    prepare_operands(at);
    const Attributes& attributes = graph_.attributes(at);
    Convolution sizes{ops::Convolve::result(attributes),
                      ops::Convolve::sliding(attributes),
                      {},
                      graph_.is<ops::ConvolveDirectly>(at)};
    sizes.shapes[sizes.result] = work_.sizes.of(graph_.type(at).shape);
    Item item = item_for(Work::product, at);
    for (; item.arity < 2; ++item.arity) {
      const int x = graph_.input(at, item.arity);
      sizes.shapes[Convolution::operand_of(sizes.result, item.arity)] =
          work_.sizes.of(graph_.type(x).shape);
      item.reads[item.arity] = all_of(places_[x].item);
    }
    if (graph_.nodes[at].arity == 3) {
      const int history = graph_.input(at, 2);
      sizes.sliding.padding[1] =
          graph_.type(history).shape[graph_.type(history).shape.rank - 1].fixed;
      item.reads[item.arity++] = all_of(places_[history].item);
      work_.schedule.buffers[work_.buffer_of(places_[history].item)].written = true;
    }
    item.convolution = work_.convolutions.intern(sizes);
    return add(item);
  }

  constexpr Place host_call(int at) {
    prepare_operands(at);
    ++work_.segment;
    const Node& node = graph_.nodes[at];
    HostCall call{node.op, node.arity, {}, {}};
    const auto settings = graph_.attributes(at).integers("settings");
    work_.schedule.limits.has_collectives |= node.op->is_collective;
    const bool has_settings = node.op->is_routine || node.op->is_collective;
    for (int i = 0; has_settings && i < settings.size(); ++i) {
      call.settings[i] = settings[i].fixed;
    }
    for (int i = 0; i < node.arity; ++i) {
      Item operand = item_for(Work::host, at);
      operand.reads[operand.arity++] = all_of(places_[graph_.input(at, i)].item);
      add(operand);
      call.types[i] = graph_.nodes[graph_.input(at, i)].type;
    }
    call.types[node.arity] = node.type;
    Item result = item_for(Work::host, at);
    result.throws = node.op->may_throw;
    result.host = work_.schedule.host_calls.push(call);
    ++work_.segment;
    return add(result);
  }

  /// Memory that holds the node's value and that nothing else reads.
  constexpr int writable(int node) {
    if (graph_.is<ops::Uninitialized>(node)) return add(item_for(Work::memory, node)).item;
    const OpKind kind = graph_.nodes[node].op->kind;
    const bool computed =
        kind == OpKind::elementwise || kind == OpKind::reduction || kind == OpKind::primitive;
    const int item = places_[node].item;
    if (computed && uses_[node] == 1 && item >= first_in_loop_) return item;
    // The copy of a variable starts a segment, so that it can be left out if what follows may be
    // written into the variable itself.
    for (int i = 0; kind == OpKind::leaf && i < graph_.updates.size(); ++i) {
      if (graph_.updates[i].variable == node) ++work_.segment;
    }
    return copy(node).item;
  }

  /// take, overwrite, add_at and put, which loop over their second operand and address their first.
  constexpr Place addressing(int at) {
    const int base = graph_.input(at, 0);
    const int loops = graph_.input(at, 1);
    const bool takes = graph_.is<ops::Take>(at);
    prepare_operand(at, 0);
    const int memory = takes ? places_[base].item : writable(base);
    Item item = item_for(takes                       ? Work::take
                         : graph_.is<ops::AddAt>(at) ? Work::add_at
                         : graph_.is<ops::Put>(at)   ? Work::put
                                                     : Work::overwrite,
                         at);
    item.space = item.result_space = space_of(loops);
    for (int i = 1; i < graph_.nodes[at].arity; ++i) {
      item.reads[item.arity++] = read(graph_.input(at, i), loops);
    }
    item.reads[item.arity++] = all_of(memory);
    if (!takes) item.storage = work_.items[memory].storage;
    if (item.work == Work::overwrite) {
      const Layout part =
          on_grid(work_.dense_layout(graph_.type(at).shape), ops::Grid::in(graph_.attributes(at)));
      item.part =
          work_.layouts.intern(realigned(part, graph_.type(loops).shape, work_.spaces[item.space]));
    }
    return add(item);
  }

  /// An item that computes exactly this node, and whose result has no destination yet.
  constexpr int unclaimed(int node, bool may_work_in_place) {
    const Place place = places_[node];
    const Item& item = work_.items[place.item];
    const Item& owner = work_.items[item.storage];
    const bool free = place.layout == dense && item.runs() && place.item >= first_in_loop_ &&
                      (may_work_in_place || !item.in_place()) && owner.buffer == none &&
                      owner.variable == none;
    return free ? place.item : copy(node).item;
  }

  ValueGraph graph_;
  Vector<int> uses_;
  Vector<Place> places_;
  Vector<int> space_of_type_;
  WorkList work_;
  // Equal layers have equal layouts, and working one out is slow in constant evaluation.
  HashMap known_layouts_;
  HashMap known_reads_;
  Vector<Read> reads_;
  int first_in_loop_ = 0;  // items before this one do not run at each trip of the open loop
};

}  // namespace TENON_NAMESPACE::detail
