#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <tenon/device/source/map.hpp>

namespace TENON_NAMESPACE::detail::device {

/// A kernel with reduced axes. A work-group takes some *rows*, positions of the kept axes, and the
/// *lanes* of a row share out its reduced axes. All of them then hold each finished total.
///
/// Too few rows would leave the device idle, so each is then cut into *parts* for several groups.
/// Groups cannot wait for each other, so each stage becomes a function of its own, which starts
/// from the partial results of those before.
class ReduceWriter {
 public:
  explicit ReduceWriter(Unit& unit)
      : unit_(unit),
        body_(unit),
        kept_(unit.axes(0, unit.kernel.kept)),
        reduced_(unit.axes(unit.kernel.kept, unit.kernel.rank)) {
    const Kernel& kernel = unit.kernel;
    const int threads = unit.target.threads;
    const Index rows = volume_of(kept_).at(unit.bounds);
    const Index length = volume_of(reduced_).at(unit.bounds);
    const bool is_large = fills_device(unit, volume_of(kept_) * volume_of(reduced_));
    if (kernel.vectorises_reduced && is_large && is_whole_vectors(reduced_.back().extent)) {
      width_ = vector_width;
    }
    // A lane takes a few steps where there is work enough, since combining lanes costs barriers.
    lanes_ = power_of_two(length / width_ / (is_large ? 4 : 1), threads);
    if (!kernel.vectorises_reduced) {
      const int adjacent_rows = power_of_two(rows, rows >= 32 * unit.target.units ? 32 : 8);
      lanes_ = std::clamp(threads / adjacent_rows, 1, lanes_);
    }
    rows_ = threads / lanes_;
    const Index groups = std::max<Index>(divide_up(rows, rows_), 1);
    steps_ = divide_up(length, lanes_ * width_);
    if (groups < 2 * unit.target.units && steps_ > 32) {
      parts_ = std::min(steps_ / 8, divide_up(4 * unit.target.units, groups));
      steps_ = divide_up(steps_, parts_);
    }
    for (int at = 0; at < body_.size(); ++at) {
      if (body_.line(at).action != Action::accumulate) continue;
      partials_[at] = parts_ > 1 ? unit.reserve(body_.line(at).element, rows * parts_) : "";
    }
  }

  void run() {
    const int stages = unit_.kernel.stages;
    for (int last = parts_ > 1 ? 0 : stages; last <= stages; ++last) {
      const bool is_idle = parts_ > 1 && last == stages && !body_.has_effects(outer_section(last));
      if (!is_idle) write_function(last);
    }
    body_.finish();
  }

 private:
  /// The most steps that a lane sums in a row. Rounding error grows with this, not with the length.
  static constexpr int summation_block = 64;

  /// The least power of two that is not below `wanted`, up to `limit`.
  static int power_of_two(Index wanted, int limit) {
    return int(std::bit_ceil(unsigned(std::clamp<Index>(wanted, 1, limit))));
  }

  std::vector<int> accumulators_of(int stage) const {
    std::vector<int> lines;
    for (const auto& entry : partials_) {
      if (body_.line(entry.first).section == inner_section(stage)) lines.push_back(entry.first);
    }
    return lines;
  }

  /// The function that ends with the stage `last`, or with the final section if that is past them.
  void write_function(int last) {
    const int stages = unit_.kernel.stages;
    const Index parts = last < stages ? parts_ : 1;
    Writer out;
    write_position(out, parts);
    body_.write_outer(out, 0);
    for (int stage = 0; stage <= last; ++stage) {
      const bool is_own = parts_ == 1 || stage == last;
      // A variable may be written here that a slower lane has yet to read.
      if (stage == stages && lanes_ > 1 && body_.has_effects(outer_section(stage)))
        out.line("BARRIER;");
      body_.write_outer(out, outer_section(stage),
                        is_own ? "active && lane == 0 && part == 0" : "false",
                        stage == stages ? "active && lane == 0" : "active");
      if (stage == stages) break;
      const std::vector<int> totals = accumulators_of(stage);
      for (const int at : totals)
        out.line("$ v$ = $;", {body_.line(at).element, at, body_.identity(at)});
      if (is_own) write_sweep(out, stage);
      for (const int at : totals) {
        const Code total = body_.value(at);
        if (!is_own) {
          const Code partial{fill("$[row * $ + i]", {partials_.at(at), parts_}), total.element};
          out.line("for (idx i = lane; active && i < $; i += $) v$ = $;",
                   {parts_, lanes_, at, body_.combined(at, total, partial)});
        }
        write_combination(out, at);
        if (parts_ > 1 && is_own) {
          out.line("if (active && lane == 0) $[row * $ + part] = v$;",
                   {partials_.at(at), parts_, at});
        }
      }
    }
    unit_.add_function(out, Grid().times(volume_of(kept_), rows_).times(Size::of(parts)));
  }

  /// Threads past the last row must reach each barrier, but touch no row: that would race with a
  /// write in place.
  void write_position(Writer& out, Index parts) const {
    std::set<ElementType> elements;
    for (const auto& entry : partials_) elements.insert(body_.line(entry.first).element);
    for (const ElementType element : elements) {
      if (lanes_ > 1) out.line("SHARED $ shared_$[$];", {element, element, unit_.target.threads});
    }
    const bool across = unit_.kernel.vectorises_reduced;
    const Count rows = volume_of(kept_);
    out.line("const int thread = (int)THREAD_ID;");
    out.line("const int lane = thread $ $;", {across ? "%" : "/", across ? lanes_ : rows_});
    out.line("const idx part = (idx)(GROUP_ID % $);", {parts});
    out.line("const idx row = (idx)(GROUP_ID / $) * $ + thread $ $;",
             {parts, rows_, across ? "/" : "%", across ? lanes_ : rows_});
    out.line("const bool active = row < $;", {rows});
    if (lanes_ == 1) out.line("if (!active) return;");
    out.split("row", kept_);
  }

  /// One pass of this thread over its share of the reduced axes.
  void write_sweep(Writer& out, int stage) const {
    if (!body_.has_effects(inner_section(stage))) return;
    const bool across = unit_.kernel.vectorises_reduced;
    const Count length = volume_of(reduced_);
    const Index stride = parts_ * lanes_ * width_;
    const Index block = steps_ > summation_block ? summation_block : std::max<Index>(steps_, 1);
    std::vector<int> sums = accumulators_of(stage);
    std::erase_if(sums, [&](int at) { return body_.line(at).bits != op_id<ops::ReduceSum>; });
    out.open("for (idx first = (part * $ + lane) * $; active && first < $; first += $)",
             {lanes_, width_, length, block * stride});
    for (const int at : sums)
      out.line("const $ before$ = v$; v$ = 0;", {body_.line(at).element, at, at, at});
    out.line("const idx end = first + $ < $ ? first + $ : $;",
             {block * stride, length, block * stride, length});
    out.line("#pragma unroll 4");
    out.open("for (idx position = first; position < end; position += $)", {stride});
    out.split("position", across ? inner_axes(unit_, unit_.kernel.kept) : reduced_);
    if (!across) out.line("const idx start = a$;", {unit_.kernel.vector_axis()});
    body_.write_inner(out, inner_section(stage), "true", width_ > 1);
    out.close();
    for (const int at : sums) {
      const Code before{fill("before$", {at}), body_.line(at).element};
      out.line("v$ = $;", {at, (before + body_.value(at)).text});
    }
    out.close();
  }

  /// Leaves the total of a row's lanes in each of them.
  void write_combination(Writer& out, int at) const {
    if (lanes_ == 1) return;
    const Code total = body_.value(at);
    const int pitch = unit_.kernel.vectorises_reduced ? 1 : rows_;
    const std::string shared = fill("shared_$", {total.element});
    // Up to 16 lanes at a time, which takes fewer barriers than halving.
    for (int span = 1; span < lanes_; span *= 16) {
      const int count = std::min(16, lanes_ / span);
      out.open();
      out.line("BARRIER; $[thread] = v$; BARRIER;", {shared, at});
      out.line("const int first = thread - lane % $ * $;", {span * count, pitch});
      out.line("v$ = $[first];", {at, shared});
      out.open_unrolled("i", count - 1);
      const Code other{fill("$[first + (i + 1) * $]", {shared, span * pitch}), total.element};
      out.line("v$ = $;", {at, body_.combined(at, total, other)});
      out.close(2);
    }
  }

  Unit& unit_;
  Body body_;
  Digits kept_;
  Digits reduced_;
  int width_ = 1;
  int lanes_;
  int rows_;  // in a group
  Index parts_ = 1;
  Index steps_;                          // of one lane, at the bound
  std::map<int, std::string> partials_;  // for each accumulate
};

}  // namespace TENON_NAMESPACE::detail::device
