#pragma once

#include <tenon/passes/stream/sample_reader.hpp>

namespace TENON_NAMESPACE::detail {

/// Writes a network over a whole signal again, as one over a block of it.
template <class Graph = ValueGraph>
class StreamWriter : SampleReader<Graph> {
  using Base = SampleReader<Graph>;
  using enum Timing::Kind;

 public:
  using Base::Base;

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
  using Base::builder_, Base::whole_, Base::timings_, Base::sizes_, Base::name_, Base::blocks_,
      Base::zeros_before_, Base::updates_, Base::periods_;
  using Base::symbol, Base::block, Base::due, Base::shape_of, Base::operand, Base::same_op,
      Base::read, Base::grid_of, Base::padded_with_zeros, Base::is_zero, Base::find_zeros,
      Base::new_state, Base::position_of;
  using typename Base::Samples;

  constexpr Symbol compute(int at) {
    const Timing& timing = timings_[at];
    switch (timing.kind) {
      case head: return keep_head(at);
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
    if (whole_.template is<ops::Length>(at)) return constant_of(builder_, huge, ElementType::int64);
    Vector<int> inputs;
    for (int i = 0; i < node.arity; ++i) inputs.push(operand(at, i).node());
    if (const int trip = whole_.template is<ops::CheckIndex>(at) ? timings_.late_trip(at) : none;
        trip != none) {
      inputs[0] = where(is_early(trip), 0, symbol(inputs[0])).node();
    }
    if (whole_.template is<ops::Scan>(at)) list_stacked_values(at, inputs);
    return symbol(
        builder_.add({node.op, inputs.begin(), inputs.size(), builder_.intern(whole_.type(at)),
                      builder_.intern(whole_.attributes(at)), none}));
  }

  /// Whether the present step of a recurrence comes before its signal's start.
  constexpr Symbol is_early(int trip) {
    return block(trip) + position_of(due(timings_[trip].clock)) < 0;
  }

  /// A state takes each of these samples from the block in which it comes.
  constexpr Symbol keep_head(int at) {
    const int x = whole_.input(at, 0);
    const int axis = timings_.axis(x);
    const TensorInfo& type = whole_.type(at);
    const Extent count = type.shape[axis];
    const Samples samples = due(timings_[at].clock);
    Shape shape = type.shape;
    shape[axis] = samples.count;
    const Symbol head = new_state(type);
    const Symbol both = add_op<ops::Concat>(
        {{"axis", axis}}, head, ops::window(read(x, samples), grid_of(at, axis), shape));

    const ops::Grid grid = ops::Grid::in(whole_.attributes(at));
    const Symbol own = source<ops::Iota>(builder_, {ElementType::int64, Shape::of({count})});
    const Symbol fresh =
        own * grid.step[axis].fixed + grid.start[axis].fixed - position_of(samples);
    const Symbol comes = fresh >= 0 && fresh < length_of(builder_, samples.count);
    const Symbol offsets =
        ops::slice_offsets(where(comes, fresh + count.fixed, own),
                           length_of(builder_, count + samples.count), axis, type.shape);
    const Symbol value = emit<ops::Take>(both, offsets);
    updates_.push(assign(head, value));
    return value;
  }

  constexpr Sliding unpadded(int at) const {
    Sliding sliding = ops::Convolve::sliding(whole_.attributes(at));
    sliding.padding[timings_.axis(at) - 2] = 0;
    return sliding;
  }

  constexpr Symbol downsample(int at) {
    const auto& [kind, is_free, clock, batch, signal, stride, span, lead, wait] = timings_[at];
    const int x = whole_.input(at, 0);
    Samples under = due(clock, timings_[x].batch).within(stride, lead);
    const Shape shape = shape_of(at, under.count * batch);
    if (span > 1) {
      under.count = under.count * stride + (span - stride);
      under.step = 1;
    }
    const Symbol image = lead > 0 ? padded_with_zeros(x, under) : read(x, under);
    if (whole_.template is<ops::Reshape>(at)) return ops::reshaped(image, shape);
    Sliding sliding = unpadded(at);
    if (span == 1) sliding.stride[timings_.axis(at) - 2] = 1;
    return ops::convolved(Convolution::response, shape, sliding, image, operand(at, 1));
  }

  /// Spreads every sample that reaches those that are due, and cuts these out of the result.
  constexpr Symbol upsample(int at) {
    const auto& [kind, is_free, clock, batch, signal, stride, span, lead, wait] = timings_[at];
    const int x = whole_.input(at, signal);
    const Clock first = clock.shifted(lead - span + stride).strided(stride);
    const Clock end = clock.shifted(lead + stride - 1).strided(stride);
    const Samples reaching{first, end.at(sizes_.phase + sizes_.time) - first.at(sizes_.phase),
                           timings_[x].batch};
    const Extent start = clock.at(sizes_.phase) + lead - first.at(sizes_.phase) * stride;
    const Extent length = reaching.count * stride;
    const int axis = timings_.axis(at);
    if (whole_.template is<ops::Convolve>(at)) {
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
    if (whole_.template is<ops::Carry>(at)) return copy(at);
    if (whole_.template is<ops::Scan>(at)) return close_loop(ops::ScanParts(whole_, at));
    const Samples steps =
        due(timings_[whole_.template is<ops::Row>(at) ? whole_.input(at, 1) : at].clock);
    if (whole_.template is<ops::Trip>(at))
      return ops::LoopWriter(builder_, steps.count, false).trip();
    const Attributes along{{"axis", whole_.attributes(at).integer("axis")}, {"trips", steps.count}};
    return whole_.template is<ops::Row>(at)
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
      if (timings_.is_live(at) && whole_.template is<ops::Stacked>(at) &&
          whole_.input(at, 1) == scan) {
        operands.push(stacked_value(at).node());
      }
    }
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
};

}  // namespace TENON_NAMESPACE::detail
