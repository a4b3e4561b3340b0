#pragma once

#include <cstdint>
#include <limits>

#include <tenon/ops/directives.hpp>
#include <tenon/passes/stream/timing.hpp>

// In each call of a stream, a node that computes makes the samples that have come due on its Clock.
// A reader that needs earlier ones keeps them in a state. How many come due depends on where the
// block starts within the period of the strides. That phase is a size, which a call takes from a
// state, so every length here is a formula of the phase and the block's length.
namespace TENON_NAMESPACE::detail {

/// The lengths of a stream whose phase is named by `tag`.
struct StreamSizes {
  Text tag;
  Index period;
  Extent time;
  Extent phase = period == 1 ? Extent(0) : named_size(concatenate(phase_prefix, tag), period - 1);

  /// The samples that come due in this call.
  constexpr Extent due(const Clock& clock) const {
    return clock.at(phase + time) - clock.at(phase);
  }
};

/// Gives any samples of a signal that have come due, through views and padding, from the blocks
/// that the StreamWriter has computed and from their histories.
template <class Graph>
class SampleReader {
  using enum Timing::Kind;

 public:
  /// The states have `name` in theirs.
  constexpr SampleReader(Builder& builder, const Graph& whole, const StreamTimings<Graph>& timings,
                         const StreamSizes& sizes, Index name)
      : builder_(builder), whole_(whole), timings_(timings), sizes_(sizes), name_(name) {}

 protected:
  static constexpr Index nowhere = std::numeric_limits<Index>::min() / 4;

  /// `count` samples, `step` apart, from number `scale * clock + shift` as the call starts.
  struct Samples {
    Clock clock;
    Extent count;
    Index batch = 1;
    Index scale = 1;
    Index shift = 0;
    Index step = 1;

    /// The same places in a signal whose sample `stride * i - lead` is sample i of this one.
    constexpr Samples within(Index stride, Index lead) const {
      return {clock, count, batch, scale * stride, shift * stride - lead, step * stride};
    }
  };

  template <class Op>
  constexpr bool is(int node) const {
    return whole_.nodes[node].op->id == op_id<Op>;
  }

  constexpr Symbol symbol(int node) const { return {builder_, node}; }
  constexpr Symbol block(int old) const { return symbol(blocks_[old]); }
  constexpr Samples due(const Clock& clock, Index batch = 1) const {
    return {clock, sizes_.due(clock), batch};
  }

  constexpr Shape shape_of(int node, const Extent& length) const {
    Shape shape = whole_.type(node).shape;
    shape[timings_.axis(node)] = length;
    return shape;
  }

  /// An operand that is not a signal. The Trip of a recurrence counts from the stream's start.
  constexpr Symbol operand(int at, int i) {
    const int x = whole_.input(at, i);
    const bool is_position = is<ops::Trip>(x) && timings_[x].kind == recurrence &&
                             whole_.nodes[at].op->kind != OpKind::loop;
    return is_position ? block(x) + position_of(due(timings_[x].clock)) : block(x);
  }

  /// The op of a node, on the same samples of each operand.
  constexpr Symbol same_op(int at, const Samples& samples) {
    Vector<int> inputs;
    for (int i = 0; i < whole_.nodes[at].arity; ++i) {
      const int x = whole_.input(at, i);
      // What stands for the samples before the start must pass the check of an index.
      const bool is_index = i == 0 ? is<ops::CheckIndex>(at) : is<ops::Gather>(at);
      inputs.push((!timings_.is_signal(x) ? operand(at, i)
                   : is_index             ? padded_with_zeros(x, samples)
                                          : read(x, samples))
                      .node());
    }
    const Shape shape = shape_of(at, samples.count * samples.batch);
    if (is<ops::BroadcastTo>(at)) return ops::broadcasted(symbol(inputs[0]), shape);
    if (is<ops::Convolve>(at)) {
      return ops::convolved(ops::Convolve::result(whole_.attributes(at)), shape,
                            ops::Convolve::sliding(whole_.attributes(at)), symbol(inputs[0]),
                            symbol(inputs[1]));
    }
    return symbol(builder_.apply(*whole_.nodes[at].op, inputs.begin(), inputs.size(),
                                 builder_.intern(whole_.attributes(at))));
  }

  /// Some samples of a signal. What stands for those before its start is unspecified.
  constexpr Symbol read(int at, const Samples& samples) {
    if (timings_.is_computed(at)) return from_history(at, samples);
    const auto& [clock, count, batch, scale, shift, step] = samples;
    const Hash key =
        mix(Hash(at), clock.up, clock.down, clock.offset, count.hash(), batch, scale, shift, step);
    if (const int known = made_.find(key); known != none) return symbol(known);
    return symbol(made_.insert(key, make(at, samples).node()));
  }

  /// The Grid of a Window or an Overwrite, but for time.
  constexpr ops::Grid grid_of(int at, int time) const {
    ops::Grid grid = ops::Grid::in(whole_.attributes(at));
    grid.start[time] = 0;
    grid.step[time] = 1;
    return grid;
  }

  constexpr Symbol padded_with_zeros(int at, const Samples& samples) {
    const Symbol value = read(at, samples);
    if (zeros_before_[at] >= 0) return value;
    return before(0, constant_of(builder_, 0, value.element_type()), value, at, samples);
  }

  /// Whether all that has been written to a node is zero.
  constexpr bool is_zero(int node) const {
    if (is<ops::BroadcastTo>(node)) return is_zero(whole_.input(node, 0));
    if (!is<ops::Overwrite>(node)) {
      return is<ops::Constant>(node) && whole_.attributes(node).element(0) == 0;
    }
    const int base = whole_.input(node, 0);
    return is_zero(whole_.input(node, 1)) && (is<ops::Uninitialized>(base) || is_zero(base));
  }

  /// Before which sample `read` is sure to give zeros. A history starts as zeros.
  constexpr Index find_zeros(int at) const {
    const Timing& timing = timings_[at];
    if (timing.is_free) return nowhere;
    if (timings_.is_computed(at)) return timing.clock.at_start();
    const int x = whole_.input(at, 0);
    if (timing.kind == view) return -floor_divide(-zeros_before_[x] - timing.lead, timing.stride);
    const int part = whole_.input(at, 1);
    if (timing.kind == patched && timing.lead == 0) return zeros_before_[x];
    if (timing.kind == patched && start_of(at) > 0)
      return zeros_before_[x] < start_of(at) ? zeros_before_[x] : start_of(at);
    if (is<ops::Uninitialized>(x)) return zeros_before_[part] + timing.lead;
    return is_zero(timing.kind == padded ? x : part) ? timing.lead : nowhere;
  }

  constexpr Symbol new_state(const TensorInfo& type) {
    return leaf(builder_, Role::state, concatenate("stream_", name_, ".", states_++), type, {});
  }

  /// The number of the first of some samples in the whole signal, as an int64.
  constexpr Symbol position_of(const Samples& samples) {
    if (periods_ == none) periods_ = new_state({ElementType::int64, {}}).node();
    const Clock& clock = samples.clock;
    const Symbol in_period = length_of(builder_, clock.at(sizes_.phase) - clock.at_start());
    const Symbol count = symbol(periods_) * (sizes_.period / clock.down * clock.up) + in_period;
    return count * samples.scale + (clock.at_start() * samples.scale + samples.shift);
  }

  Builder& builder_;
  const Graph& whole_;
  const StreamTimings<Graph>& timings_;
  const StreamSizes& sizes_;
  Index name_;
  Vector<int> blocks_ = Vector<int>(whole_.nodes.size(), none);  // of the nodes that are computed
  Vector<Index> zeros_before_ = Vector<Index>(whole_.nodes.size(), nowhere);
  Vector<Symbol> updates_;
  int periods_ = none;  // the state that counts them

 private:
  constexpr Symbol make(int at, Samples samples) {
    const Timing& timing = timings_[at];
    const Shape shape = shape_of(at, samples.count * samples.batch);
    const ElementType element = whole_.type(at).element;
    if (is<ops::Uninitialized>(at)) return source<ops::Uninitialized>(builder_, {element, shape});
    if (is<ops::Iota>(at)) return ops::cast_to(positions_of(samples, shape), element);
    const int x = whole_.input(at, 0);
    if (is<ops::Reshape>(at)) {
      samples.batch = timings_[x].batch;
      return ops::reshaped(read(x, samples), shape);
    }
    if (is<ops::Window>(at)) {
      return ops::window(read(x, samples.within(timing.stride, timing.lead)),
                         grid_of(at, timings_.axis(at)), shape);
    }
    if (timing.kind == padded) return read_padded(at, samples);
    if (timing.kind != patched) return same_op(at, samples);
    if (timing.lead == 0) {
      const bool is_blank = is<ops::Uninitialized>(x);  // and so is_zero may hold of this node
      return is_blank ? ops::broadcasted(constant_of(builder_, 0, element), shape)
                      : read(x, samples);
    }
    const Symbol patch = read_patch(at, samples, shape);
    if (is<ops::Uninitialized>(x)) return ops::broadcasted(patch, shape);
    const Index start = start_of(at);
    const Symbol rest = read(x, samples);
    if (is_zero(whole_.input(at, 1)) && zeros_before_[x] >= start + timing.lead) return rest;
    const Symbol from_start = before(start + timing.lead, patch, rest, at, samples);
    return start == 0 ? from_start : before(start, rest, from_start, at, samples);
  }

  /// The first sample that an Overwrite writes.
  constexpr Index start_of(int at) const {
    return ops::Grid::in(whole_.attributes(at)).start[timings_.axis(at)].fixed;
  }

  /// The numbers of some samples. None is negative, since they may be indices.
  constexpr Symbol positions_of(const Samples& samples, const Shape& shape) {
    const Symbol steps = source<ops::Iota>(builder_, {ElementType::int64, shape});
    return maximum(steps * samples.step + position_of(samples), 0);
  }

  /// Some samples of an Overwrite's fixed operand, whose ends stand for all samples beyond them.
  constexpr Symbol read_patch(int at, const Samples& samples, const Shape& shape) {
    const int part = whole_.input(at, 1);
    const int axis = timings_.axis(at);
    const Index lead = timings_[at].lead;
    if (lead == 1 || repeats_along(part, axis)) return ops::narrowed(block(part), axis, 0, 1);
    const Symbol places =
        minimum(positions_of(samples.within(1, start_of(at)), Shape::of({shape[axis]})), lead - 1);
    return emit<ops::Take>(block(part),
                           ops::slice_offsets(places, length_of(builder_, lead), axis, shape));
  }

  constexpr bool repeats_along(int node, int along) const {
    if (!is<ops::BroadcastTo>(node)) return false;
    const Shape& source = whole_.type(whole_.input(node, 0)).shape;
    const int own = along - (whole_.type(node).shape.rank - source.rank);
    return own < 0 || source[own] == 1;
  }

  constexpr Symbol read_padded(int at, const Samples& samples) {
    const int base = whole_.input(at, 0);
    const int part = whole_.input(at, 1);
    const Index lead = timings_[at].lead;
    const Symbol fill = read(base, samples);
    Symbol value = read(part, samples.within(1, lead));
    if (value.shape() != fill.shape())
      value = ops::overwritten(fill, grid_of(at, timings_.axis(at)), value);
    const bool is_there =
        is<ops::Uninitialized>(base) || (is_zero(base) && zeros_before_[part] >= 0);
    return is_there ? value : before(lead, fill, value, at, samples);
  }

  /// `value`, which holds those samples of a node, with `fill` for any before number `start`.
  constexpr Symbol before(Index start, Symbol fill, Symbol value, int node,
                          const Samples& samples) {
    if (samples.scale * samples.clock.at_start() + samples.shift >= start) return value;
    const Symbol missing = minimum(maximum(start - position_of(samples), 0), INT32_MAX);
    const Symbol index =
        ops::index_along(builder_, value.shape(), 1 << timings_.axis(node), ElementType::int32);
    return where(index * samples.step < ops::cast_to(missing, ElementType::int32), fill, value);
  }

  /// The samples of a node that computes, from its block and as many before it as may be needed.
  constexpr Symbol from_history(int at, const Samples& samples) {
    const Clock& own = timings_[at].clock;
    const Clock& asked = samples.clock;
    const Index lag = floor_divide(
        own.offset * asked.down - samples.scale * own.down * (asked.offset - asked.down + 1),
        own.down * asked.down);
    const bool is_in_step = samples.scale == 1 && own.offset == asked.offset;
    const Index needed = (is_in_step ? 0 : lag) - samples.shift;
    const Index past = needed < 0 ? 0 : needed;
    const Extent start =
        asked.at(sizes_.phase) * samples.scale + (samples.shift + past) - own.at(sizes_.phase);
    const Symbol rows = ops::narrowed(with_past(at, past), 1, start, samples.count, samples.step);
    return ops::reshaped(rows, shape_of(at, samples.count * timings_[at].batch));
  }

  /// A node's block after its `past` latest samples, as [signals, time] or [signals, time, rest].
  constexpr Symbol with_past(int at, Index past) {
    const Hash key = mix(Hash(at), past);
    if (const int known = histories_.find(key); known != none) return symbol(known);
    const Shape& shape = whole_.type(at).shape;
    const int axis = timings_.axis(at);
    const Extent count = sizes_.due(timings_[at].clock);
    Shape rows = Shape::of({shape.without(~all_axes(axis)).volume() * timings_[at].batch, count});
    if (const Extent rest = shape.without(all_axes(axis + 1)).volume(); rest != 1) rows.push(rest);
    Symbol all = ops::reshaped(block(at), rows);
    if (past > 0) {
      rows[1] = past;
      const Symbol history = new_state({all.element_type(), rows});
      all = add_op<ops::Concat>({{"axis", 1}}, history, all);
      updates_.push(assign(history, ops::narrowed(all, 1, count, past)));
    }
    return symbol(histories_.insert(key, all.node()));
  }

  HashMap histories_;
  HashMap made_;
  int states_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
