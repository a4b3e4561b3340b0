#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <tenon/cpu/compiled.hpp>
#include <tenon/cpu/loops.hpp>
#include <tenon/cpu/matmul.hpp>
#include <tenon/cpu/tile_ops.hpp>
#include <tenon/runtime/variable.hpp>

// Kernels whose body is known only at run time. They fuse by running it a tile at a time.
namespace tenon::detail::cpu {

template <class Arch>
class TiledKernel {
  using Ops = TileOps<Arch>;

 public:
  /// Lays out the tiles of a body from `memory`, which may be null to learn the bytes needed.
  TiledKernel(const Schedule& schedule, const Kernel& kernel, std::byte* memory)
      : sections_(std::size_t(outer_section(kernel.stages)) + 1),
        walks_(std::size_t(kernel.operand_count)),
        row_axes_(row_axes_of(schedule, kernel)) {
    const bool shares_outer_values = kernel.vectorises_reduced && row_axes_.first >= kernel.kept;
    std::vector<Instruction> body(schedule.body(kernel).begin(), schedule.body(kernel).end());
    if (kernel.vectorises_reduced && !shares_outer_values) forward_spills(body);
    const std::vector<Index> offsets = place_tiles(body);
    const auto tile_of = [&](int line) {
      const Instruction& maker = body[std::size_t(line)];
      const bool per_row = !is_inner(maker.section) || maker.action == Action::accumulate;
      const bool alike = maker.section == 0 || (shares_outer_values && per_row);
      return Tile{memory == nullptr ? nullptr : memory + offsets[std::size_t(line)], alike ? 0 : 1};
    };
    int number = 0;
    for (const Instruction& line : body) {
      const Instruction& last = body[std::size_t(line.arguments[std::max(line.arity - 1, 0)])];
      const Pace pace = line.operand == none
                            ? Pace::still
                            : pace_of(schedule.layouts[kernel.first_layout + line.operand]
                                          .strides[kernel.vector_axis()]);
      TileLine entry{Ops::routine_for(line, last, pace, kernel.vectorises_reduced),
                     tile_of(number++),
                     {},
                     line.operand,
                     line.bits};
      for (int i = 0; i < line.arity; ++i) entry.arguments[i] = tile_of(line.arguments[i]);
      sections_[std::size_t(line.section)].push_back(entry);
      if (line.action != Action::accumulate) continue;
      entry.routine = Ops::reduction(line, kernel.vectorises_reduced).start;
      sections_[0].push_back(entry);
    }
  }

  Index tile_bytes() const { return tile_bytes_; }

  void launch(const Launch& launch) {
    const Kernel& kernel = launch.kernel;
    if (!kernel.has_product) {
      Box box{};
      for (int axis = 0; axis < kernel.rank; ++axis) {
        box.end[axis] = kernel.extents[axis].at(launch.frame.n);
      }
      run_box(this, launch, box);
    } else if (kernel.element == ElementType::float32) {
      run_product<float>(launch);
    } else {
      run_product<double>(launch);
    }
  }

 private:
  /// The axes [first, end), along one of which a tile may take several rows. A tile of one short
  /// row would cost more to dispatch than to compute.
  struct RowAxes {
    int first;
    int end;
  };

  static RowAxes row_axes_of(const Schedule& schedule, const Kernel& kernel) {
    const int lanes = kernel.vector_axis();
    const int nearest = std::max(lanes - 1, 0);
    // A scatter's positions must keep their order.
    const bool scatters = std::ranges::any_of(schedule.body(kernel), [](const Instruction& line) {
      return line.action >= Action::add_at;
    });
    if (scatters) return {kernel.stages == 0 ? nearest : lanes, lanes};
    if (!kernel.vectorises_reduced) return {0, lanes};
    const bool is_narrow = kernel.extents[lanes].at(schedule.limits.bound) <= Ops::width;
    if (is_narrow && kernel.kept == lanes) return {0, lanes};
    return {std::max(nearest, kernel.kept), lanes};
  }

  /// A value that a later stage needs is spilt to one row of scratch, which cannot serve several
  /// rows at once. Whole rows fit in a tile, so that stage reads the value's own tile instead.
  static void forward_spills(std::vector<Instruction>& body) {
    std::vector<Instruction> kept;
    std::vector<int> places;  // in `kept`, of each line's value
    for (Instruction line : body) {
      for (int i = 0; i < line.arity; ++i)
        line.arguments[i] = places[std::size_t(line.arguments[i])];
      const auto spill = std::ranges::find_if(kept, [&](const Instruction& earlier) {
        return line.action == Action::load && earlier.action == Action::store &&
               earlier.operand == line.operand;
      });
      const bool is_forwarded = spill != kept.end();
      places.push_back(is_forwarded ? spill->arguments[0] : int(kept.size()));
      if (!is_forwarded) kept.push_back(line);
    }
    body = std::move(kept);
  }

  void settle_walks(const Launch& launch) {
    n_ = launch.frame.n;
    int operand = 0;
    for (Walk& walk : walks_) {
      const Layout& layout = launch.layout(operand++);
      walk.offset = layout.offset.at(n_);
      for (int axis = 0; axis < launch.kernel.rank; ++axis) {
        walk.strides[axis] = layout.strides[axis].at(n_);
      }
    }
  }

  template <class T>
  void run_product(const Launch& launch) {
    (launch.kernel.is_matmul() ? run_matmul<Arch, T> : run_convolution<Arch, T>)(launch, run_box,
                                                                                 this);
  }

  /// Runs the loops of a box, whose row axis it counts in whole tiles.
  class Engine {
   public:
    Index at[max_rank]{};

    Engine(const TiledKernel& owner, const Launch& launch, const Box& box)
        : owner_(owner), kernel_(launch.kernel), box_(box) {
      const int lanes = vector_axis();
      patch_ = {&launch, owner.walks_.data(), {}, lanes, lanes, 1, 1, 1, {}};
      const Index strips =
          std::max(round_up(length(lanes), tile_elements) / tile_elements, Index{1});
      strip_ = std::max(packs_in(round_up(length(lanes), strips) / strips), Index{1}) * Ops::width;
      const Index room = Ops::packs / packs_in(strip_);
      for (int axis = owner.row_axes_.end - 1; axis >= owner.row_axes_.first; --axis) {
        if (std::min(length(axis), room) <= most_rows_) continue;
        most_rows_ = std::min(length(axis), room);
        patch_.row_axis = axis;
      }
    }

    Box tiled_box() const {
      Box tiled = box_;
      if (const int axis = patch_.row_axis; most_rows_ > 1) {
        tiled.begin[axis] = 0;
        tiled.end[axis] = round_up(length(axis), most_rows_) / most_rows_;
      }
      return tiled;
    }

    int rank() const { return kernel_.rank; }
    int kept() const { return kernel_.kept; }
    int stages() const { return kernel_.stages; }
    int vector_axis() const { return kernel_.vector_axis(); }

    void run_setup() { run(0, 1, false); }
    void run_outer(int stage, Index count) {
      run(outer_section(stage), count, patch_.row_axis < kept());
    }
    void run_inner(int stage, Index count) { run(inner_section(stage), count, true); }

    void for_each_strip(const Box& box, const auto& body) {
      const int axis = vector_axis();
      for (at[axis] = box.begin[axis]; at[axis] < box.end[axis]; at[axis] += strip_) {
        body(std::min(strip_, box.end[axis] - at[axis]));
      }
    }

   private:
    static Index packs_in(Index count) { return round_up(count, Ops::width) / Ops::width; }
    Index length(int axis) const { return box_.end[axis] - box_.begin[axis]; }

    void run(int section, Index count, bool has_rows) {
      const std::vector<TileLine>& lines = owner_.sections_[std::size_t(section)];
      if (lines.empty()) return;
      std::ranges::copy(at, patch_.origin);
      patch_.rows = 1;
      if (const int axis = patch_.row_axis; has_rows && most_rows_ > 1) {
        patch_.origin[axis] = box_.begin[axis] + at[axis] * most_rows_;
        patch_.rows = std::min(most_rows_, box_.end[axis] - patch_.origin[axis]);
      }
      patch_.count = count;
      patch_.packs = patch_.rows * packs_in(count);
      look_ahead();
      for (const TileLine& line : lines) line.routine(line, patch_);
    }

    /// The next strip of this row, or else the first of the next rows.
    void look_ahead() {
      const int lanes = vector_axis();
      const bool row_ends = at[lanes] + strip_ >= box_.end[lanes];
      patch_.to_next[lanes] = row_ends ? box_.begin[lanes] - at[lanes] : strip_;
      if (lanes > 0)
        patch_.to_next[most_rows_ > 1 ? patch_.row_axis : lanes - 1] = row_ends ? most_rows_ : 0;
    }

    const TiledKernel& owner_;
    const Kernel& kernel_;
    const Box& box_;
    Patch patch_{};
    Index strip_ = 0;  // the strips of a row are about equal
    Index most_rows_ = 1;
  };

  static void run_box(void* self, const Launch& launch, const Box& box) {
    TiledKernel& own = static_cast<TiledKernel*>(self)[launch.thread];
    if (launch.frame.n != own.n_) own.settle_walks(launch);
    Engine engine(own, launch, box);
    if (launch.kernel.vectorises_reduced) {
      run_loops<true>(engine, engine.tiled_box());
    } else {
      run_loops<false>(engine, engine.tiled_box());
    }
  }

  /// The offset of each line's tile. One that only its own section reads is reused once it has
  /// been, which keeps a long body within L1.
  std::vector<Index> place_tiles(std::span<const Instruction> body) {
    std::vector<std::size_t> last_use(body.size());
    for (std::size_t at = 0; at < body.size(); ++at) {
      for (int i = 0; i < body[at].arity; ++i) last_use[std::size_t(body[at].arguments[i])] = at;
    }
    std::vector<Index> offsets(body.size());
    std::vector<Index> spare;
    const bool is_wide = std::ranges::any_of(
        body, [](const Instruction& line) { return bytes_of(line.element) == 8; });
    const Index value_bytes = Ops::width * (is_wide ? 8 : 4);
    for (std::size_t at = 0; at < body.size(); ++at) {
      const Instruction& line = body[at];
      if (line.action >= Action::store) continue;
      if (spare.empty() || body[last_use[at]].section != line.section) {
        offsets[at] = tile_bytes_;
        tile_bytes_ += (Ops::packs + 1) *  // one more, so that tiles fall in different cache sets
                       (line.action == Action::accumulate ? Ops::accumulator_bytes : value_bytes);
      } else {
        offsets[at] = spare.back();
        spare.pop_back();
      }
      for (int i = 0; i < line.arity; ++i) {
        const auto argument = std::size_t(line.arguments[i]);
        if (last_use[argument] != at || body[argument].section != line.section) continue;
        spare.push_back(offsets[argument]);
        last_use[argument] = body.size();  // in case it is this line's next argument too
      }
    }
    return offsets;
  }

  std::vector<std::vector<TileLine>> sections_;
  std::vector<Walk> walks_;
  Index n_ = none;  // of those
  RowAxes row_axes_;
  Index tile_bytes_ = 0;
};

template <class Arch>
class Kernels<RunTimeProgram, Arch> {
 public:
  Kernels(const Schedule& schedule, int threads, std::pmr::memory_resource& resource) {
    Index bytes = 0;
    for (const Kernel& kernel : schedule.kernels) {
      bytes = std::max(bytes, TiledKernel<Arch>(schedule, kernel, nullptr).tile_bytes());
    }
    tiles_ = Allocation(threads * bytes, resource);
    for (const Kernel& kernel : schedule.kernels) {
      for (int thread = 0; thread < threads; ++thread) {
        kernels_.emplace_back(schedule, kernel, tiles_.data() + thread * bytes);
      }
    }
  }

  void run(int kernel, const Launch& launch) {
    kernels_[std::size_t(kernel) * std::size_t(launch.team.size)].launch(launch);
  }

 private:
  Allocation tiles_;
  std::vector<TiledKernel<Arch>> kernels_;  // of each kernel, one for each thread
};

}  // namespace tenon::detail::cpu
