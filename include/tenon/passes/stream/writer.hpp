#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include <tenon/ops/directives.hpp>
#include <tenon/passes/stream/timing.hpp>

// Writes a network over a whole signal again, as one over a block of it.
//
// In each call, a node that computes makes the samples that have come due on its Clock. A reader
// that needs earlier ones keeps them in a state. How many come due depends on where the block
// starts within the period of the strides. That phase is a size, which a call takes from a state,
// so every length here is a formula of the phase and the block's length.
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

template <class Graph = ValueGraph>
class StreamWriter {
  using enum Timing::Kind;

 public:
  /// The states have `name` in theirs.
  constexpr StreamWriter(Builder& builder, const Graph& whole, const StreamTimings<Graph>& timings,
                         const StreamSizes& sizes, Index name)
      : builder_(builder),
        whole_(whole),
        timings_(timings),
        sizes_(sizes),
        name_(name),
        blocks_(whole.nodes.size(), none),
        zeros_before_(whole.nodes.size(), nowhere) {}

  /// The block of the output, with the updates of all states.
  constexpr Symbol run() {
    for (int at = 0; at < whole_.nodes.size(); ++at) {
      if (!timings_.is_live(at)) continue;
      if (timings_.is_computed(at)) blocks_[at] = compute(at).node();
      if (timings_.is_signal(at)) zeros_before_[at] = find_zeros(at);
    }
    updates_.insert(0, padded_with_zeros(whole_.outputs[0], due(timings_.output())));
    advance();
    return add_op_over<ops::WithUpdates>({}, updates_);
  }

 private:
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

  constexpr Symbol compute(int at) {
    const Timing& timing = timings_[at];
    switch (timing.kind) {
      case pointwise: return same_op(at, due(timing.clock, timing.batch));
      case downsampled: return downsample(at);
      case upsampled: return upsample(at);
      case recurrence: return part_of_loop(at);
      default: return copy(at);
    }
  }

  constexpr Symbol copy(int at) {
    const Node& node = whole_.nodes[at];
    if (node.op->kind == OpKind::leaf) {
      const Label& label = whole_.label(at);
      return leaf(builder_, label.role, whole_.name(at), whole_.type(at), label.initializer);
    }
    if (is<ops::Length>(at)) return constant_of(builder_, huge, ElementType::int64);
    Vector<int> inputs;
    for (int i = 0; i < node.arity; ++i) inputs.push(operand(at, i).node());
    if (const int trip = is<ops::CheckIndex>(at) ? timings_.late_trip(at) : none; trip != none) {
      inputs[0] = where(is_early(trip), 0, symbol(inputs[0])).node();
    }
    if (is<ops::Scan>(at)) list_stacked_values(at, inputs);
    return symbol(
        builder_.add({node.op, inputs.begin(), inputs.size(), builder_.intern(whole_.type(at)),
                      builder_.intern(whole_.attributes(at)), none}));
  }

  /// An operand that is not a signal. The Trip of a recurrence counts from the stream's start.
  constexpr Symbol operand(int at, int i) {
    const int x = whole_.input(at, i);
    const bool is_position = is<ops::Trip>(x) && timings_[x].kind == recurrence &&
                             whole_.nodes[at].op->kind != OpKind::loop;
    return is_position ? block(x) + position_of(due(timings_[x].clock)) : block(x);
  }

  /// Whether the present step of a recurrence comes before its signal's start.
  constexpr Symbol is_early(int trip) {
    return block(trip) + position_of(due(timings_[trip].clock)) < 0;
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
      return ops::window(read(x, samples.within(timing.stride, timing.lead)), grid_of(at), shape);
    }
    if (timing.kind == padded) return read_padded(at, samples);
    if (timing.kind != prefixed) return same_op(at, samples);
    if (timing.lead == 0) {
      const bool is_blank = is<ops::Uninitialized>(x);  // and so is_zero may hold of this node
      return is_blank ? ops::broadcasted(constant_of(builder_, 0, element), shape)
                      : read(x, samples);
    }
    const Symbol prefix = read_prefix(at, samples, shape);
    if (is<ops::Uninitialized>(x)) return ops::broadcasted(prefix, shape);
    const bool is_there = is_zero(whole_.input(at, 1)) && zeros_before_[x] >= timing.lead;
    return is_there ? read(x, samples) : before(timing.lead, prefix, read(x, samples), at, samples);
  }

  /// The numbers of some samples. None is negative, since they may be indices.
  constexpr Symbol positions_of(const Samples& samples, const Shape& shape) {
    const Symbol steps = source<ops::Iota>(builder_, {ElementType::int64, shape});
    return maximum(steps * samples.step + position_of(samples), 0);
  }

  /// Some samples of what an Overwrite puts before a signal, whose last stands for all later ones.
  constexpr Symbol read_prefix(int at, const Samples& samples, const Shape& shape) {
    const int part = whole_.input(at, 1);
    const int axis = timings_.axis(at);
    const Index lead = timings_[at].lead;
    if (lead == 1 || repeats_along(part, axis)) return ops::narrowed(block(part), axis, 0, 1);
    const Symbol places = minimum(positions_of(samples, Shape::of({shape[axis]})), lead - 1);
    return emit<ops::Take>(block(part),
                           ops::slice_offsets(places, length_of(builder_, lead), axis, shape));
  }

  constexpr bool repeats_along(int node, int along) const {
    if (!is<ops::BroadcastTo>(node)) return false;
    const Shape& source = whole_.type(whole_.input(node, 0)).shape;
    const int own = along - (whole_.type(node).shape.rank - source.rank);
    return own < 0 || source[own] == 1;
  }

  /// The Grid of a Window or an Overwrite, but for time.
  constexpr ops::Grid grid_of(int at) const {
    ops::Grid grid = ops::Grid::in(whole_.attributes(at));
    grid.start[timings_.axis(at)] = 0;
    grid.step[timings_.axis(at)] = 1;
    return grid;
  }

  constexpr Symbol read_padded(int at, const Samples& samples) {
    const int base = whole_.input(at, 0);
    const int part = whole_.input(at, 1);
    const Index lead = timings_[at].lead;
    const Symbol fill = read(base, samples);
    Symbol value = read(part, samples.within(1, lead));
    if (value.shape() != fill.shape()) value = ops::overwritten(fill, grid_of(at), value);
    const bool is_there =
        is<ops::Uninitialized>(base) || (is_zero(base) && zeros_before_[part] >= 0);
    return is_there ? value : before(lead, fill, value, at, samples);
  }

  constexpr Symbol padded_with_zeros(int at, const Samples& samples) {
    const Symbol value = read(at, samples);
    if (zeros_before_[at] >= 0) return value;
    return before(0, constant_of(builder_, 0, value.element_type()), value, at, samples);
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
    if (timing.kind == prefixed && timing.lead == 0) return zeros_before_[x];
    if (is<ops::Uninitialized>(x)) return zeros_before_[part] + timing.lead;
    return is_zero(timing.kind == padded ? x : part) ? timing.lead : nowhere;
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

  constexpr Sliding unpadded(int at) const {
    Sliding sliding = ops::Convolve::sliding(whole_.attributes(at));
    sliding.padding[timings_.axis(at) - 2] = 0;
    return sliding;
  }

  constexpr Symbol downsample(int at) {
    const auto& [kind, is_free, clock, batch, signal, stride, span, lead] = timings_[at];
    const int x = whole_.input(at, 0);
    Samples under = due(clock, timings_[x].batch).within(stride, lead);
    const Shape shape = shape_of(at, under.count * batch);
    if (span > 1) {
      under.count = under.count * stride + (span - stride);
      under.step = 1;
    }
    const Symbol image = lead > 0 ? padded_with_zeros(x, under) : read(x, under);
    if (is<ops::Reshape>(at)) return ops::reshaped(image, shape);
    Sliding sliding = unpadded(at);
    if (span == 1) sliding.stride[timings_.axis(at) - 2] = 1;
    return ops::convolved(Convolution::response, shape, sliding, image, operand(at, 1));
  }

  /// Spreads every sample that reaches those that are due, and cuts these out of the result.
  constexpr Symbol upsample(int at) {
    const auto& [kind, is_free, clock, batch, signal, stride, span, lead] = timings_[at];
    const int x = whole_.input(at, signal);
    const Clock first = clock.shifted(lead - span + stride).strided(stride);
    const Clock end = clock.shifted(lead + stride - 1).strided(stride);
    const Samples reaching{first, end.at(sizes_.phase + sizes_.time) - first.at(sizes_.phase),
                           timings_[x].batch};
    const Extent start = clock.at(sizes_.phase) + lead - first.at(sizes_.phase) * stride;
    const Extent length = reaching.count * stride;
    const int axis = timings_.axis(at);
    if (is<ops::Convolve>(at)) {
      const Symbol spread = ops::convolved(Convolution::image, shape_of(at, length), unpadded(at),
                                           operand(at, 0), padded_with_zeros(x, reaching));
      return ops::narrowed(spread, axis, start, sizes_.due(clock));
    }
    const Shape& shape = whole_.type(at).shape;
    const Shape rows = Shape::of({shape.without(~all_axes(axis)).volume() * batch, length,
                                  shape.without(all_axes(axis + 1)).volume()});
    const Symbol spread = ops::reshaped(read(x, reaching), rows);
    return ops::reshaped(ops::narrowed(spread, 1, start, sizes_.due(clock)),
                         shape_of(at, sizes_.due(clock) * batch));
  }

  constexpr Symbol part_of_loop(int at) {
    if (is<ops::Carry>(at)) return copy(at);
    if (is<ops::Scan>(at)) return close_loop(ops::ScanParts(whole_, at));
    const Samples steps = due(timings_[is<ops::Row>(at) ? whole_.input(at, 1) : at].clock);
    if (is<ops::Trip>(at)) return ops::LoopWriter(builder_, steps.count, false).trip();
    const Attributes along{{"axis", whole_.attributes(at).integer("axis")}, {"trips", steps.count}};
    return is<ops::Row>(at)
               ? add_op<ops::Row>(along, read(whole_.input(at, 0), steps), operand(at, 1))
               : add_op<ops::Stacked>(along, stacked_value(at), operand(at, 1));
  }

  constexpr Symbol stacked_value(int exit) { return block(whole_.input(exit, 0)); }

  /// Each carry goes on from a state, and stands still until the signal starts.
  constexpr Symbol close_loop(const ops::ScanParts& loop) {
    const Samples steps = due(timings_[loop.trip].clock);
    const int count = loop.carries.size();
    Vector<int> operands(1 + 3 * count, blocks_[loop.trip]);
    Vector<Symbol> states;
    for (const auto& [first, carry, next] : loop.carries) {
      const int k = 1 + states.size();
      Symbol from = states[states.push(new_state(whole_.type(carry)))];
      if (!is_zero(first)) from = where(position_of(steps) > 0, from, block(first));
      Symbol to = block(next);
      if (steps.clock.at_start() < 0) to = where(is_early(loop.trip), block(carry), to);
      operands[k] = from.node();
      operands[count + k] = blocks_[carry];
      operands[2 * count + k] = to.node();
    }
    list_stacked_values(loop.scan, operands);
    const Symbol scan = symbol(builder_.apply(op_def<ops::Scan>, operands.begin(), operands.size(),
                                              builder_.intern(Attributes{{"carries", count}})));
    for (int k = 0; k < count; ++k) {
      updates_.push(assign(states[k], emit<ops::Final>(block(loop.carries[k].carry), scan)));
    }
    return scan;
  }

  /// A Scan lists them until it is simplified.
  constexpr void list_stacked_values(int scan, Vector<int>& operands) {
    for (int at = scan + 1; at < whole_.nodes.size(); ++at) {
      if (timings_.is_live(at) && is<ops::Stacked>(at) && whole_.input(at, 1) == scan) {
        operands.push(stacked_value(at).node());
      }
    }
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

  /// Counts the block in the phase, and in the whole periods if anything reads those.
  constexpr void advance() {
    const Extent taken = sizes_.phase + sizes_.time;
    const Extent periods = taken / sizes_.period;
    if (periods_ != none) {
      updates_.push(assign(symbol(periods_), symbol(periods_) + length_of(builder_, periods)));
    }
    if (sizes_.period == 1) return;
    const Symbol phase =
        leaf(builder_, Role::state, concatenate(sizes_.phase.size_name(), ".", name_),
             {ElementType::int64, {}}, {});
    updates_.push(assign(phase, length_of(builder_, taken - periods * sizes_.period)));
  }

  Builder& builder_;
  const Graph& whole_;
  const StreamTimings<Graph>& timings_;
  const StreamSizes& sizes_;
  Index name_;
  Vector<int> blocks_;  // by old node, of those that are computed
  Vector<Index> zeros_before_;
  HashMap histories_;
  HashMap made_;
  Vector<Symbol> updates_;
  int states_ = 0;
  int periods_ = none;  // the state that counts them
};

}  // namespace TENON_NAMESPACE::detail
