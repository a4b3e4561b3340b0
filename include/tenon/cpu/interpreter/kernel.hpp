#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <tenon/cpu/interpreter/tile_ops.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/cpu/matmul.hpp>
#include <tenon/cpu/typed/kernel.hpp>
#include <tenon/cpu/typed/tactics.hpp>
#include <tenon/workspace/variable.hpp>

// Kernels whose body is known only at run time. They fuse by running it a tile at a time.
namespace tenon::detail::cpu {

template <class Arch>
class TiledKernel {
  using Ops = TileOps<Arch>;
  using Moves = TileMoves<Arch>;
  using Body = std::vector<Instruction>;
  static constexpr int product_result = 2;  // its operand

 public:
  TiledKernel(const Schedule& schedule, const Kernel& kernel)
      : sections_(std::size_t(outer_section(kernel.stages)) + 1),
        walks_(std::size_t(kernel.operand_count)),
        row_axes_(row_axes_of(schedule, kernel)),
        may_join_rows_(kernel.stages == 0 &&
                       std::ranges::none_of(schedule.body(kernel), moves_masks)),
        may_cut_tails_(may_join_rows_ && kernel.has_product() &&
                       std::ranges::none_of(schedule.body(kernel), is_ordered)) {
    const Layout* layouts = schedule.layouts.begin() + kernel.first_layout;
    Body body(schedule.body(kernel).begin(), schedule.body(kernel).end());
    if (kernel.vectorises_reduced && row_axes_.first < kernel.kept) {
      body = without_spills(body, kernel, layouts);
    }
    const std::vector<bool> starts_load_pair = pair_loads(body, kernel, layouts);
    const std::vector<FusedLine> fused = with_formulas<Arch>(body);
    const std::vector<std::size_t> last_use = last_uses(fused);
    const std::vector<Index> places = place_tiles(body, fused, last_use);
    for (std::size_t at = 0; at < body.size(); ++at) {
      const auto& [formula, is_absorbed, arity, arguments] = fused[at];
      if (is_absorbed) continue;
      const Instruction& line = body[at];
      const auto last = std::size_t(line.arguments[std::max(line.arity - 1, 0)]);
      const Pace pace = line.operand == none
                            ? Pace::still
                            : pace_of(layouts[line.operand].strides[kernel.vector_axis()]);
      const Instruction& reader = body[last_use[at]];
      // A matmul prefetches for its epilogue. A convolution has just written its result, and what
      // its epilogue stores was loaded before.
      const bool prefetches =
          !kernel.has_product() ||
          (!kernel.is_matmul() && line.action == Action::load && line.operand != product_result);
      TileLine entry{Ops::routine_for(line, body[last], pace, kernel.vectorises_reduced),
                     Ops::loop_for(line, body[last]),
                     formula,
                     places[at],
                     Ops::pack_bytes(line.element),
                     places[line.action == Action::finish ? last : at],
                     int(at),
                     {},
                     line.operand,
                     prefetches,
                     reader.section == line.section && reader.action < Action::store,
                     line.bits};
      if (const int target = target_of(body, at);
          target != none && layouts[target].strides[kernel.vector_axis()].is(1)) {
        entry.routine = Moves::run_into;
        entry.operand = target;
      }
      for (int i = 0; i < most_tile_arguments; ++i)
        entry.arguments[i] = arguments[i < arity ? i : 0];
      if (starts_load_pair[at]) entry.routine = Moves::run_load_pair;
      if (at > 0 && starts_load_pair[at - 1]) entry.routine = Moves::skip;
      if (starts_pair(kernel, body, layouts, at)) {
        entry.routine = Moves::run_store_pair;
        entry.partner = body[++at].operand;
        entry.arguments[1] = body[at].arguments[0];
      }
      sections_[std::size_t(line.section)].push_back(entry);
      if (line.action != Action::accumulate) continue;
      entry.routine = Ops::reduction(line, kernel.vectorises_reduced).start;
      sections_[0].push_back(entry);
    }
  }

  /// What each thread needs: the number of the launch whose setup it holds, a Tile for each line,
  /// and then their packs.
  Index memory_bytes() const { return memory_bytes_; }

  /// The memory of thread i starts at `memory + i * bytes_of_a_thread`. No other launch that has
  /// used it had this `number`, which is not 0.
  void launch(const Launch& launch, std::byte* memory, Index bytes_of_a_thread, Index number) {
    number_ = number;
    memory_ = memory;
    bytes_of_a_thread_ = bytes_of_a_thread;
    if (launch.frame.epoch != epoch_) settle_walks(launch);
    visit_floating(launch.kernel.element, [&]<class T>(T /*zero*/) {
      switch (launch.kernel.kind) {
        case StepKind::loops: return share_loops(launch, run_box, this);
        case StepKind::matmul: return run_matmul<Arch, T>(launch, run_box, this);
        case StepKind::convolution: return run_convolution<Arch, T>(launch, run_box, this);
        case StepKind::host: return;
      }
    });
  }

 private:
  /// The axes [first, end), along one of which a tile may take several rows. A tile of one short
  /// row would cost more to dispatch than to compute.
  struct RowAxes {
    int first;
    int end;
  };

  /// A mask cannot be read or written from the middle of a pack.
  static bool moves_masks(const Instruction& line) {
    return line.element == ElementType::boolean &&
           (line.action == Action::load || line.action == Action::store);
  }

  static RowAxes row_axes_of(const Schedule& schedule, const Kernel& kernel) {
    const int lanes = kernel.vector_axis();
    const int nearest = std::max(lanes - 1, 0);
    // A scatter's positions must keep their order.
    const bool scatters = std::ranges::any_of(schedule.body(kernel), [](const Instruction& line) {
      return line.action >= Action::add_at;
    });
    if (scatters) return {kernel.stages == 0 ? nearest : lanes, lanes};
    if (!kernel.vectorises_reduced) return {0, lanes};
    const bool fits_a_tile = kernel.extents[lanes].at(schedule.bounds()) <= tile_elements;
    if (fits_a_tile && kernel.kept == lanes) return {0, lanes};
    return {std::max(nearest, kernel.kept), lanes};
  }

  /// A value that a later stage needs is spilt to one row of scratch, which cannot serve several
  /// rows at once. Whole rows fit in a tile, so that stage reads the value's own tile instead.
  static Body without_spills(const Body& body, const Kernel& kernel, const Layout* layouts) {
    Body kept;
    std::vector<int> places;                                           // in `kept`, of each value
    std::vector<int> stored(std::size_t(kernel.operand_count), none);  // to each operand
    for (Instruction line : body) {
      for (int i = 0; i < line.arity; ++i) {
        line.arguments[i] = places[std::size_t(line.arguments[i])];
      }
      const auto operand = std::size_t(line.operand);
      const bool stores = line.action == Action::store;
      const bool reloads = line.action == Action::load && stored[operand] != none;
      if (stores) stored[operand] = line.arguments[0];
      places.push_back(reloads ? stored[operand] : int(kept.size()));
      if (!reloads && !(stores && is_spill_row(kernel, layouts[operand]))) kept.push_back(line);
    }
    return kept;
  }

  /// Moves each load of every other float up to an earlier one whose gaps it may fill. Returns the
  /// first line of each such pair.
  static std::vector<bool> pair_loads(Body& body, const Kernel& kernel, const Layout* layouts) {
    const auto is_spaced_load = [&](const Instruction& line) {
      return line.action == Action::load && is_spaced(line, kernel, layouts);
    };
    std::vector<bool> starts(body.size());
    for (auto first = body.begin(); first != body.end(); ++first) {
      if (!is_spaced_load(*first)) continue;
      const auto second = std::find_if(first + 1, body.end(), is_spaced_load);
      if (second == body.end() || second->section != first->section ||
          layouts[second->operand] != layouts[first->operand]) {
        continue;
      }
      starts[std::size_t(first++ - body.begin())] = true;
      const auto to = int(first - body.begin());
      const auto from = int(second - body.begin());
      std::rotate(first, second, second + 1);
      for (Instruction& line : body) {
        for (int& argument : line.arguments) {
          if (argument >= to && argument <= from) argument = argument == from ? to : argument + 1;
        }
      }
    }
    return starts;
  }

  /// The operand that a line may write itself, or none. It must be the last of its section to read
  /// memory, since the operand may lie over another.
  static int target_of(const Body& body, std::size_t at) {
    const Instruction& line = body[at];
    if (line.action != Action::compute && line.action != Action::cast) return none;
    for (std::size_t next = at + 1; next < body.size() && bytes_of(line.element) > 1; ++next) {
      const Instruction& later = body[next];
      const bool reads_line = std::cmp_equal(later.arguments[0], at);
      if (later.section != line.section) break;
      if (later.action == Action::store && reads_line) return later.operand;
      if (later.action != Action::store && !(later.action == Action::accumulate && reads_line))
        break;
    }
    return none;
  }

  static std::vector<std::size_t> last_uses(const std::vector<FusedLine>& lines) {
    std::vector<std::size_t> last_use(lines.size());
    for (std::size_t at = 0; at < lines.size(); ++at) {
      for (const int argument : lines[at].reads()) last_use[std::size_t(argument)] = at;
    }
    return last_use;
  }

  /// The place of each line's packs. One that only its own section reads is reused once it has
  /// been, which keeps a long body within L1.
  std::vector<Index> place_tiles(const Body& body, const std::vector<FusedLine>& fused,
                                 std::vector<std::size_t> last_use) {
    memory_bytes_ = round_up(Index(sizeof(Index) + body.size() * sizeof(Tile)), memory_alignment);
    std::vector<Index> places(body.size());
    std::vector<Index> spare;
    const bool is_wide = std::ranges::any_of(
        body, [](const Instruction& line) { return bytes_of(line.element) == 8; });
    const Index value_bytes = Ops::width * (is_wide ? 8 : 4);
    for (std::size_t at = 0; at < body.size(); ++at) {
      const Instruction& line = body[at];
      if (line.action >= Action::store || fused[at].is_absorbed) continue;
      if (spare.empty() || body[last_use[at]].section != line.section) {
        places[at] = memory_bytes_;
        const Index each = line.action == Action::accumulate ? Ops::accumulator_bytes : value_bytes;
        // One more, so that tiles fall in different cache sets.
        memory_bytes_ += round_up((Ops::packs + 1) * each, memory_alignment);
      } else {
        places[at] = spare.back();
        spare.pop_back();
      }
      for (const int read : fused[at].reads()) {
        const auto argument = std::size_t(read);
        if (last_use[argument] != at || body[argument].section != line.section) continue;
        spare.push_back(places[argument]);
        last_use[argument] = body.size();  // in case it is this line's next argument too
      }
    }
    return places;
  }

  void settle_walks(const Launch& launch) {
    epoch_ = launch.frame.epoch;
    int operand = 0;
    for (Walk& walk : walks_) {
      const Layout& layout = launch.layout(operand++);
      walk.offset = layout.offset.at(launch.frame.n);
      for (int axis = 0; axis < launch.kernel.rank; ++axis) {
        walk.strides[axis] = layout.strides[axis].at(launch.frame.n);
      }
    }
  }

  /// Runs the loops of a box, whose row axis it counts in whole tiles.
  class Engine {
   public:
    Index at[max_rank]{};

    Engine(const TiledKernel& owner, const Launch& launch, const Box& box)
        : owner_(owner), kernel_(launch.kernel), box_(box) {
      const int lanes = vector_axis();
      patch_.launch = &launch;
      patch_.walks = owner.walks_.data();
      patch_.memory = owner.memory_ + launch.thread * owner.bytes_of_a_thread_;
      patch_.tiles = reinterpret_cast<Tile*>(patch_.memory + sizeof(Index));
      patch_.lookahead = &lookahead_;
      patch_.row_axis = patch_.vector_axis = lanes;
      const Index strips =
          std::max(round_up(length(lanes), tile_elements) / tile_elements, Index{1});
      strip_ = std::max(packs_in(round_up(length(lanes), strips) / strips), Index{1}) * Ops::width;
      joins_rows_ = owner.may_join_rows_ && length(lanes) % Ops::width != 0 &&
                    length(lanes) < longest_joined_row;
      // Joined rows that make whole packs can be read and written where they lie. They come with
      // strided operands, which leave L1 room for only half a tile.
      const Index room = joins_rows_
                             ? std::max(Ops::packs / 2 / length(lanes), Index{1}) * Ops::width
                             : tile_elements / strip_;
      for (int axis = owner.row_axes_.end - 1; axis >= owner.row_axes_.first; --axis) {
        if (std::min(length(axis), room) <= most_rows_) continue;
        most_rows_ = std::min(length(axis), room);
        patch_.row_axis = axis;
      }
      patch_.rows_are_kept = patch_.row_axis < kept();
    }

    Box tiled_box() const {
      Box tiled = box_;
      if (const int axis = patch_.row_axis; most_rows_ > 1) {
        tiled.begin[axis] = 0;
        tiled.end[axis] = round_up(length(axis), most_rows_) / most_rows_;
      }
      return tiled;
    }

    int kept() const { return kernel_.kept; }
    int stages() const { return kernel_.stages; }
    int vector_axis() const { return kernel_.vector_axis(); }
    int last_axis() const { return kernel_.rank - 1; }

    /// Once for all the boxes of a launch, unless it has sums to start.
    void run_setup() {
      Index& latest = *reinterpret_cast<Index*>(patch_.memory);
      if (std::exchange(latest, owner_.number_) != owner_.number_ || stages() > 0) run(0, 1, false);
    }

    void run_outer(int stage, Interval strip) {
      run(outer_section(stage), strip.size(), patch_.rows_are_kept);
    }

    void run_inner(int stage, Interval strip, const Box& box) {
      const auto run_on = [&](Interval part) { run(inner_section(stage), part.size(), true); };
      if (kernel_.vectorises_reduced) {
        for_each_strip(box, run_on);
        return;
      }
      const int axis = last_axis();
      for (at[axis] = 0; at[axis] < box.end[axis]; ++at[axis]) run_on(strip);
    }

    void for_each_strip(const Box& box, const auto& body) {
      const int axis = vector_axis();
      for (at[axis] = box.begin[axis]; at[axis] < box.end[axis]; at[axis] += strip_) {
        body(Interval::from(at[axis], strip_, box.end[axis]));
      }
    }

   private:
    static constexpr Index longest_joined_row = 4 * Ops::width;

    static Index packs_in(Index count) { return round_up(count, Ops::width) / Ops::width; }
    Index length(int axis) const { return box_.end[axis] - box_.begin[axis]; }

    TENON_NOINLINE void run(int section, Index count, bool has_rows) {
      const std::vector<TileLine>& lines = owner_.sections_[std::size_t(section)];
      if (lines.empty()) return;
      for (int axis = 0; axis < kernel_.rank; ++axis) patch_.origin[axis] = pinned(at[axis]);
      patch_.rows = 1;
      if (const int axis = patch_.row_axis; has_rows && most_rows_ > 1) {
        patch_.origin[axis] = box_.begin[axis] + at[axis] * most_rows_;
        patch_.rows = std::min(most_rows_, box_.end[axis] - patch_.origin[axis]);
      }
      const bool joins = joins_rows_ && patch_.rows * count > Ops::width;
      patch_.joined = joins ? std::exchange(patch_.rows, 1) : 1;
      patch_.count = count * patch_.joined;
      patch_.packs = packs_in(patch_.count);
      look_ahead();
      for (const TileLine& line : lines) {
        line.routine(line, patch_);
        if (!lookahead_.is_done()) lookahead_.advance(10, [] {});
      }
    }

    /// The next strip of this row, or else the first of the next rows.
    void look_ahead() {
      const int lanes = vector_axis();
      const bool row_ends = at[lanes] + strip_ >= box_.end[lanes];
      patch_.to_next[lanes] = row_ends ? box_.begin[lanes] - at[lanes] : strip_;
      if (lanes > 0) {
        patch_.to_next[most_rows_ > 1 ? patch_.row_axis : lanes - 1] = row_ends ? most_rows_ : 0;
      }
    }

    const TiledKernel& owner_;
    const Kernel& kernel_;
    const Box& box_;
    Patch patch_{};
    Lookahead lookahead_;
    Index strip_ = 0;  // the strips of a row are about equal
    Index most_rows_ = 1;
    bool joins_rows_ = false;
  };

  /// Rows of whole packs are read and written where they lie, so long rows leave their tails to a
  /// box of their own.
  static void run_box(void* self, const Launch& launch, const Box& box) {
    const auto& kernel = *static_cast<const TiledKernel*>(self);
    const int axis = launch.kernel.vector_axis();
    const Index length = box.end[axis] - box.begin[axis];
    if (!kernel.may_cut_tails_ || length % Ops::width == 0 || length < 8 * Ops::width ||
        length > tile_elements) {
      return kernel.run_tiles(launch, box);
    }
    Box whole = box;
    Box tails = box;
    tails.begin[axis] = whole.end[axis] -= length % Ops::width;
    kernel.run_tiles(launch, whole);
    kernel.run_tiles(launch, tails);
  }

  TENON_NOINLINE void run_tiles(const Launch& launch, const Box& box) const {
    Engine engine(*this, launch, box);
    if (launch.kernel.vectorises_reduced) {
      run_loops<true>(engine, engine.tiled_box());
    } else {
      run_loops<false>(engine, engine.tiled_box());
    }
  }

  std::vector<std::vector<TileLine>> sections_;
  std::vector<Walk> walks_;
  Index epoch_ = none;  // of those
  RowAxes row_axes_;
  bool may_join_rows_;
  bool may_cut_tails_;
  Index memory_bytes_ = 0;
  Index number_ = 0;  // these three are of the launch under way
  std::byte* memory_ = nullptr;
  Index bytes_of_a_thread_ = 0;
};

/// Its members are not inline, so that `extern template` can leave them to the compiled library.
template <class Arch>
class Kernels<RunTimeProgram, Arch> {
 public:
  Kernels(const Schedule& schedule, int threads, std::pmr::memory_resource& resource);

  void run(int kernel, const Launch& launch);

 private:
  std::vector<TiledKernel<Arch>> kernels_;
  Index bytes_of_a_thread_ = 0;
  Allocation tiles_;
  Index launches_ = 0;
};

template <class Arch>
Kernels<RunTimeProgram, Arch>::Kernels(const Schedule& schedule, int threads,
                                       std::pmr::memory_resource& resource) {
  kernels_.reserve(std::size_t(schedule.kernels.size()));
  for (const Kernel& kernel : schedule.kernels) {
    bytes_of_a_thread_ =
        std::max(bytes_of_a_thread_, kernels_.emplace_back(schedule, kernel).memory_bytes());
  }
  tiles_ = Allocation(threads * bytes_of_a_thread_, resource);
}

template <class Arch>
void Kernels<RunTimeProgram, Arch>::run(int kernel, const Launch& launch) {
  kernels_[std::size_t(kernel)].launch(launch, tiles_.data(), bytes_of_a_thread_, ++launches_);
}

}  // namespace tenon::detail::cpu
