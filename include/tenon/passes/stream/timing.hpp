#pragma once

#include <cstdint>
#include <numeric>
#include <string_view>

#include <tenon/ops/convolution.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/loop.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/passes/scopes.hpp>
#include <tenon/passes/stream/clock.hpp>
#include <tenon/passes/stream/time_axis.hpp>

namespace TENON_NAMESPACE::detail {

/// How one node of a network depends on time.
struct Timing {
  enum class Kind : std::uint8_t {
    fixed,        // it has no time axis
    head,         // likewise, but it is some of a signal's first samples
    input,        // the signal itself
    pointwise,    // each sample comes from the same sample of its operands
    view,         // likewise, but it only selects or rearranges
    padded,       // operand 1 from sample `lead` on, and operand 0 before that
    patched,      // operand 0, but for `lead` samples at a fixed place, which are operand 1
    downsampled,  // a window of `span` samples of operand `signal` moves by `stride`
    upsampled,    // each sample of that operand spreads over `span`, and they lie `stride` apart
    recurrence,   // a part of a scan over time
  };

  Kind kind = Kind::fixed;
  bool is_free = false;  // it depends on no input, so any sample is known at any time
  Clock clock{};
  Index batch = 1;  // how many signals a reshape has laid end to end along its time axis
  int signal = 0;
  Index stride = 1;
  Index span = 1;
  Index lead = 0;  // samples of padding before the operand's first, or minus those cut off
  Index wait = 0;  // samples of input without which it is unknown, since it depends on a head

  /// The clock of a reader that takes each sample as soon as it can.
  constexpr Clock soonest() const { return clock.startable(wait); }
};

/// Finds when each sample of each node of a simplified graph is known. The graph's one output is a
/// network over the whole of a signal, whose length is `time`.
template <class Graph = ValueGraph>
class StreamTimings {
  using enum Timing::Kind;

 public:
  /// The node that cannot stream and why, or `none`.
  int culprit = none;
  std::string_view fault;

  /// After this many samples of input, every clock is back in the same phase.
  Index period = 1;
  Extent time = 0;

  constexpr StreamTimings(const Graph& graph, std::string_view size)
      : graph_(graph),
        size_(size),
        uses_(count_uses(graph)),
        scopes_(graph, uses_),
        timings_(graph.nodes.size(), {}) {
    drop_endings();
    Vector<int> depths(graph.nodes.size(), 0);  // of the nodes that are not computed
    for (int at = 0; at < graph.nodes.size() && culprit == none; ++at) {
      if (uses_[at] == 0) continue;
      current_ = at;
      timings_[at] = timing_of(at);
      wait_for_heads(at);
      const Timing timing = timings_[at];
      period = std::lcm(period, timing.clock.down);
      require(period <= fastest && timing.clock.up <= fastest && timing.clock.offset > -slowest,
              "it takes the strides past 2^20 in all, or the delay past 2^40");
      for (int i = 0; culprit == none && !is_computed(at) && i < graph.nodes[at].arity; ++i) {
        if (const int depth = depths[graph.input(at, i)] + 1; depth > depths[at])
          depths[at] = depth;
      }
      require(depths[at] <= deepest,
              "it ends a chain of over 200 views, or ops on positions alone");
    }
    for (current_ = 0; current_ < graph.nodes.size(); ++current_) {
      require(!graph.nodes[current_].op->may_throw || late_trip(current_) == none,
              "it could throw in the steps before the signal reaches its scan");
    }
    current_ = graph.outputs[0];
    require(is_signal(current_) && !timings_[current_].is_free && timings_[current_].batch == 1,
            "its result has no axis that follows the input's");
  }

  constexpr const Timing& operator[](int node) const { return timings_[node]; }
  constexpr bool is_live(int node) const { return uses_[node] > 0; }
  constexpr int axis(int node) const { return time_axis(graph_.type(node).shape); }
  constexpr bool is_signal(int node) const { return axis(node) != none; }
  constexpr Clock output() const { return timings_[graph_.outputs[0]].soonest(); }

  /// The Trip of the recurrence that a node is in, if that runs before its signal starts.
  constexpr int late_trip(int node) const {
    for (const int trip : scopes_.trips_of(node)) {
      if (timings_[trip].kind == recurrence && timings_[trip].clock.at_start() < 0) return trip;
    }
    return none;
  }

  /// The others are made for each reader, from just the samples that it asks for.
  constexpr bool is_computed(int node) const {
    const Timing& timing = timings_[node];
    if (!is_signal(node)) return true;
    return !timing.is_free && timing.kind != view && timing.kind != padded &&
           timing.kind != patched;
  }

 private:
  static constexpr int deepest = 200;  // since they are made by recursion
  static constexpr Index fastest = Index{1} << 20;
  static constexpr Index slowest = Index{1} << 40;
  static constexpr std::string_view needs_all = "it needs the whole signal";
  static constexpr std::string_view mixes_signals = "it mixes the signals of a batch";

  constexpr bool require(bool holds, std::string_view reason) {
    if (!holds && culprit == none) {
      culprit = current_;
      fault = reason;
    }
    return culprit == none;
  }

  template <class Op>
  constexpr bool is(int node) const {
    return graph_.nodes[node].op->id == op_id<Op>;
  }

  /// Whether a node writes fixed samples after a signal's end, which never comes.
  constexpr bool is_ending(int at) const {
    if (!is<ops::Overwrite>(at) || !is_signal(at) || axis(at) == max_rank) return false;
    const Extent rest =
        graph_.type(at).shape[axis(at)] - ops::Grid::in(graph_.attributes(at)).start[axis(at)];
    return !is_signal(graph_.input(at, 1)) && in_the_long_run(rest.polynomial()).is_constant();
  }

  /// What only such samples need is not live, so it may well read the signal's last ones.
  constexpr void drop_endings() {
    const Vector<int> before = uses_;
    for (int at = graph_.nodes.size() - 1; at >= 0; --at) {
      for (int i = 0; before[at] > 0 && i < graph_.nodes[at].arity; ++i) {
        if (uses_[at] == 0 || (i == 1 && is_ending(at))) --uses_[graph_.input(at, i)];
      }
    }
  }

  /// A node waits for the heads that its operands do. One that computes a signal is held back until
  /// they have come, and so is a whole recurrence, so that their readers need not wait.
  constexpr void wait_for_heads(int at) {
    Timing& timing = timings_[at];
    const Node& node = graph_.nodes[at];
    const auto raise = [](Index& wait, Index other) { wait = other > wait ? other : wait; };
    bool may_throw = node.op->may_throw || is<ops::CheckIndex>(at);
    for (int i = 0; i < node.arity; ++i) {
      const int x = graph_.input(at, i);
      raise(timing.wait, timings_[x].wait);
      // A composite has an index as its second operand, which it checks even for an empty block.
      may_throw |=
          node.op->kind == OpKind::composite && i > 0 && !is_signal(x) && timings_[x].wait > 0;
    }
    const bool is_fixed_loop = node.op->kind == OpKind::loop && timing.kind != recurrence;
    const bool outruns = is<ops::Stacked>(at) && timing.soonest().offset < timing.clock.offset;
    require(timing.wait == 0 || !(may_throw || is_fixed_loop || outruns),
            "it would run before the first samples that it reads have come");
    for (const int trip : scopes_.trips_of(at)) raise(loop_waits_[trip], timing.wait);
    if (is<ops::Scan>(at) && timing.kind == recurrence) {
      const int trip = graph_.input(at, 0);
      raise(loop_waits_[trip], timing.wait);
      timings_[trip].clock = timings_[trip].clock.startable(loop_waits_[trip]);
    }
    if (timing.wait == 0 || !is_signal(at) || !is_computed(at)) return;
    timing.clock = timing.soonest();
    timing.wait = 0;
  }

  constexpr Timing timing_of(int at) {
    const Node& node = graph_.nodes[at];
    if (!require(axis(at) != max_rank, "it has two axes of run-time length")) return {};
    bool reads_signal = false;
    for (int i = 0; i < node.arity; ++i) {
      reads_signal |= is_signal(graph_.input(at, i));
      require(!is<ops::Length>(graph_.input(at, i)) || clips_at_end(at, graph_.input(at, i)),
              "it needs the length of the whole signal");
    }
    if (node.op->kind == OpKind::loop) return of_loop(at);
    if (!is_signal(at)) {
      if (reads_signal && is<ops::Window>(at)) return of_head(at);
      require(!reads_signal, needs_all);
      return {};
    }
    if (node.op->kind == OpKind::leaf) return of_input(graph_.type(at).shape[axis(at)]);
    if (is<ops::Iota>(at)) require(graph_.type(at).shape.squeezed().rank == 1, needs_all);
    if (!reads_signal) {
      require(node.arity == 0 || is<ops::BroadcastTo>(at), needs_all);
      return {view, true};
    }
    if (is<ops::Reshape>(at)) return of_reshape(at);
    if (is<ops::Window>(at)) return of_window(at);
    if (is<ops::Overwrite>(at)) return of_overwrite(at);
    if (is<ops::Convolve>(at)) return of_convolution(at);
    if (node.op->kind == OpKind::view) return like(graph_.input(at, 0), view);
    const int first = graph_.input(at, 0);
    if (is<ops::Gemm>(at)) {
      require(axis(first) != graph_.type(first).shape.rank - 1, "it sums over time");
    } else if (is<ops::Take>(at)) {
      require(!is_signal(first), "it picks elements of a signal by their positions");
    } else {
      require(node.op->kind == OpKind::elementwise || node.op->kind == OpKind::reduction ||
                  node.op->kind == OpKind::composite,
              needs_all);
    }
    return joined(at);
  }

  /// Whether a node only keeps positions from passing the signal's end, which never comes.
  constexpr bool clips_at_end(int at, int length) const {
    return is<ops::Minimum>(at) && is_signal(at) &&
           grows(in_the_long_run(graph_.attributes(length).integers("extent")[0].polynomial()));
  }

  constexpr Timing of_input(const Extent& length) {
    require(length.size_name() == size_ && length.fixed == 0,
            "its run-time length must be a multiple of the size that streams");
    time = length.with(0, 1);
    return {input, false, {length.scale}};
  }

  constexpr Timing like(int node, Timing::Kind kind) const {
    return {kind, timings_[node].is_free, timings_[node].clock, timings_[node].batch};
  }

  /// Has `timing` wait for the signal `node` too.
  constexpr void join(Timing& timing, int node) {
    const Timing& other = timings_[node];
    if (other.is_free) return;
    if (!timing.is_free) {
      require(timing.clock.has_rate_of(other.clock), "its operands come at different rates");
      require(timing.batch == other.batch, mixes_signals);
    }
    if (timing.is_free || other.clock.offset < timing.clock.offset) timing.clock = other.clock;
    timing.clock = timing.clock.startable();
    timing.batch = other.batch;
    timing.is_free = false;
  }

  constexpr Timing joined(int at) {
    Timing timing{pointwise, true};
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      if (is_signal(graph_.input(at, i))) join(timing, graph_.input(at, i));
    }
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      const int x = graph_.input(at, i);
      if (!is_signal(x) || !timings_[x].is_free || is_uniform(x)) continue;
      if (timing.is_free) timing.batch = timings_[x].batch;
      require(timing.batch == timings_[x].batch, mixes_signals);
    }
    return timing;
  }

  /// Whether a signal is the same at all times.
  constexpr bool is_uniform(int node) const {
    return is<ops::Uninitialized>(node) ||
           (is<ops::BroadcastTo>(node) && !is_signal(graph_.input(node, 0)));
  }

  constexpr Timing downsampled_from(int x, Index stride, Index span, Index lead) {
    require(!timings_[x].is_free, needs_all);
    if (span > 1 && span < stride) span = stride;  // so that blocks of windows leave no gaps
    const Clock clock = timings_[x].clock.shifted(lead - span + stride).strided(stride);
    return {downsampled, false, clock.startable(), timings_[x].batch, 0, stride, span, lead};
  }

  constexpr Timing upsampled_from(int x, int operand, Index stride, Index span, Index lead) {
    require(!timings_[x].is_free, needs_all);
    const Clock clock = timings_[x].clock.stretched(stride).shifted(-lead).startable();
    const Index reach = span < stride ? stride : span;
    return {upsampled, false, clock, timings_[x].batch, operand, stride, reach, lead};
  }

  /// A signal is [before, time, after] in memory. A reshape may move factors of `before` into the
  /// time axis, as a batch, and trade time for `after`.
  constexpr Timing of_reshape(int at) {
    const int x = graph_.input(at, 0);
    const auto before = [&](int node) {
      return graph_.type(node).shape.without(~all_axes(axis(node))).largest_volume();
    };
    const auto after = [&](int node) {
      return graph_.type(node).shape.without(all_axes(axis(node) + 1)).largest_volume();
    };
    const Index signals = before(x) * timings_[x].batch;
    if (!require(signals * before(at) * after(x) * after(at) > 0, "it is empty") ||
        !require(signals % before(at) == 0, mixes_signals)) {
      return {};
    }
    Timing timing = like(x, view);
    if (after(at) > after(x)) {
      require(after(at) % after(x) == 0, "it splits samples");
      timing = downsampled_from(x, after(at) / after(x), after(at) / after(x), 0);
    } else if (after(at) < after(x)) {
      require(after(x) % after(at) == 0, "it splits samples");
      timing = upsampled_from(x, 0, after(x) / after(at), after(x) / after(at), 0);
    }
    timing.batch = signals / before(at);
    const Extent& length = graph_.type(at).shape[axis(at)];
    require(length / timing.batch * timing.batch == length, mixes_signals);
    return timing;
  }

  /// A Window of fixed length on a signal. It keeps the signal's clock, to see its samples pass.
  constexpr Timing of_head(int at) {
    const int x = graph_.input(at, 0);
    const ops::Grid grid = ops::Grid::in(graph_.attributes(at));
    const Extent& first = grid.start[axis(x)];
    require(first.is_static() && !timings_[x].is_free, needs_all);
    if (!require(timings_[x].batch == 1, mixes_signals)) return {};
    const Index reach = (graph_.type(at).shape[axis(x)].fixed - 1) * grid.step[axis(x)].fixed;
    Timing timing{head, false, timings_[x].soonest()};
    timing.wait = timing.clock.reaching(first.fixed + (reach > 0 ? reach : 0) + 1);
    return timing;
  }

  /// What it cuts off the end does not matter, since a stream has none.
  constexpr Timing of_window(int at) {
    const int x = graph_.input(at, 0);
    ops::Grid grid = ops::Grid::in(graph_.attributes(at));
    grid.start[axis(x)] = Extent::of(in_the_long_run(grid.start[axis(x)].polynomial()));
    if (!require(axis(at) == axis(x) && grid.start.is_static(), counts_from_end)) return {};
    const Polynomial length = graph_.type(at).shape[axis(at)].polynomial();
    require(!in_the_long_run(length).is_constant(), stops_early);
    Timing timing = like(x, view);
    timing.stride = grid.step[axis(x)].fixed;
    timing.lead = -grid.start[axis(x)].fixed;
    if (!require(timing.stride > 0, "it runs backwards in time")) return {};
    require(timing.batch == 1 || graph_.type(at).shape[axis(x)] == graph_.type(x).shape[axis(x)],
            mixes_signals);
    timing.clock = timing.clock.shifted(timing.lead + timing.stride - 1).strided(timing.stride);
    return timing;
  }

  constexpr Timing of_overwrite(int at) {
    const int base = graph_.input(at, 0);
    const int part = graph_.input(at, 1);
    const int along = axis(at);
    const ops::Grid grid = ops::Grid::in(graph_.attributes(at));
    const Extent& start = grid.start[along];
    const Shape& whole = graph_.type(at).shape;
    const Shape& piece = graph_.type(part).shape;
    require(grid.step[along] == 1, "it writes samples with gaps between them");
    if (is_signal(part) && start == 0 &&
        (piece[along] == whole[along] || !timings_[base].is_free)) {
      return joined(at);
    }
    require(timings_[base].batch == 1 && timings_[part].batch == 1, mixes_signals);
    if (is_signal(part)) {
      require(start.is_static() && timings_[base].is_free, "it puts one signal after another");
      Timing timing = like(part, padded);
      timing.lead = start.fixed;
      timing.clock = timing.clock.shifted(timing.lead);
      return timing;
    }
    Timing timing = like(base, patched);
    if (is_ending(at)) return timing;
    timing.lead = piece[along].fixed;
    require(start.is_static() && piece.collapsed(1 << along) == whole.collapsed(1 << along),
            "it overwrites some samples by their positions");
    return timing;
  }

  constexpr Timing of_convolution(int at) {
    const Convolution::Part result = ops::Convolve::result(graph_.attributes(at));
    const int signal = result == Convolution::image ? 1 : 0;
    const int x = graph_.input(at, signal);
    const int filter = graph_.input(at, 1 - signal);
    if (!require(result != Convolution::filter && !is_signal(filter), "it sums over time"))
      return {};
    if (axis(x) == 0) return joined(at);
    require(timings_[x].batch == 1, mixes_signals);
    const Sliding sliding = ops::Convolve::sliding(graph_.attributes(at));
    const int side = axis(x) - 2;
    const Index span = (graph_.type(filter).shape[axis(x)].fixed - 1) * sliding.dilation[side] + 1;
    return signal == 0 ? downsampled_from(x, sliding.stride[side], span, sliding.padding[side])
                       : upsampled_from(x, 1, sliding.stride[side], span, sliding.padding[side]);
  }

  /// The clock of a loop over time is kept with its Trip, and is final once its Scan is reached.
  constexpr Timing of_loop(int at) {
    if (is<ops::Trip>(at)) {
      if (graph_.attributes(at).integers("trips")[0].is_static()) return {};
      require(graph_.attributes(at).integer("reversed") == 0, "it runs backwards in time");
      return {recurrence, true};
    }
    int trip = graph_.input(at, is<ops::Scan>(at) ? 0 : 1);
    if (ops::is_exit(graph_, at)) trip = graph_.input(trip, 0);
    const int x = graph_.input(at, 0);
    Timing& loop = timings_[trip];
    require(!is_signal(at) || (is<ops::Stacked>(at) && loop.kind == recurrence),
            "each of its steps reads the whole signal");
    if (loop.kind != recurrence) return {};
    require(!is<ops::Final>(at), "its last carry needs the whole signal");
    if (is<ops::Row>(at)) {
      join(loop, x);
      require(timings_[x].batch == 1, mixes_signals);
    } else if (is<ops::Stacked>(at)) {
      require(!loop.is_free, "it reads no input");
    }
    return {recurrence, false, loop.clock};
  }

  const Graph& graph_;
  std::string_view size_;
  Vector<int> uses_;
  Scopes scopes_;
  Vector<Timing> timings_;
  Vector<Index> loop_waits_ = Vector<Index>(timings_.size(), 0);  // by Trip, the most in its body
  int current_ = none;
};

}  // namespace TENON_NAMESPACE::detail
