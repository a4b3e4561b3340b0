#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/cpu/interpreter/body.hpp>
#include <tenon/cpu/interpreter/single_pass.hpp>
#include <tenon/cpu/kernel_kinds.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/cpu/typed/kernel_table.hpp>
#include <tenon/workspace/variable.hpp>

// Kernels whose body is known only at run time. They fuse by running it a tile at a time.
namespace TENON_NAMESPACE::detail::cpu {

template <class Arch>
class TiledKernel {
  using Ops = TileOps<Arch>;

 public:
  TiledKernel(const Schedule& schedule, const Kernel& kernel)
      : body_(schedule, kernel), walks_(std::size_t(kernel.operand_count)) {}

  Index memory_bytes() const { return body_.memory_bytes; }

  /// The memory of thread i starts at `memory + i * bytes_of_a_thread`. No other launch that has
  /// used it had this `number`, which is not 0.
  BoundLaunch bind(const Launch& launch, std::byte* memory, Index bytes_of_a_thread, Index number) {
    number_ = number;
    memory_ = memory;
    bytes_of_a_thread_ = bytes_of_a_thread;
    if (launch.frame.epoch != epoch_) settle_walks(launch);
    body_.choose_routines(launch);
    return {launch, run_box, this};
  }

  void run(const BoundLaunch& bound) {
    const Launch& launch = bound.launch;
    if (launch.kernel.is_direct) return SmallConvolution<Arch>::run(bound);
    run_kernel<Arch>(launch, run_box, this);
  }

 private:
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

  /// A thread's patch, before it has a place in the loops.
  TENON_INLINE Patch patch_for(const Launch& launch) const {
    std::byte* const memory = memory_ + launch.thread * bytes_of_a_thread_;
    Patch patch{};
    patch.launch = &launch;
    patch.walks = walks_.data();
    patch.memory = memory;
    patch.tiles = reinterpret_cast<Tile*>(memory + sizeof(Index));
    patch.row_axis = patch.vector_axis = launch.kernel.vector_axis();
    return patch;
  }

  /// The number of the launch whose setup a thread's tiles hold.
  static Index& set_up_for(const Patch& patch) { return *reinterpret_cast<Index*>(patch.memory); }

  /// Runs the loops of a box, whose row axis it counts in whole tiles.
  class Engine {
   public:
    Index at[max_rank]{};

    Engine(const TiledKernel& owner, const Launch& launch, const Box& box)
        : owner_(owner), kernel_(launch.kernel), box_(box), patch_(owner.patch_for(launch)) {
      const int lanes = vector_axis();
      patch_.lookahead = &lookahead_;
      const Index strips =
          std::max(round_up(length(lanes), tile_elements) / tile_elements, Index{1});
      strip_ = std::max(packs_in(round_up(length(lanes), strips) / strips), Index{1}) * Ops::width;
      joins_rows_ = owner.body_.may_join_rows && length(lanes) % Ops::width != 0 &&
                    length(lanes) < longest_joined_row;
      // Joined rows that make whole packs can be read and written where they lie. They come with
      // strided operands, which leave L1 room for only a third of a tile.
      const Index room = joins_rows_
                             ? std::max(Ops::packs / 3 / length(lanes), Index{1}) * Ops::width
                             : tile_elements / strip_;
      for (int axis = owner.body_.row_axes.end - 1; axis >= owner.body_.row_axes.first; --axis) {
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
      const Index latest = std::exchange(set_up_for(patch_), owner_.number_);
      if (latest != owner_.number_ || stages() > 0) run(0, 1, false);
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
      const std::vector<TileLine>& lines = owner_.body_.sections[std::size_t(section)];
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
        if (!lookahead_.is_done()) lookahead_.advance(8, [] {});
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
    Patch patch_;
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
    if (const int steps = kernel.body_.single_pass_steps; SinglePass<Arch>::suits(length, steps)) {
      Patch patch = kernel.patch_for(launch);
      if (set_up_for(patch) != kernel.number_) Engine(kernel, launch, box).run_setup();
      return SinglePass<Arch>(kernel.body_.sections[outer_section(0)], patch).run(box, steps);
    }
    if (!kernel.body_.may_cut_tails || length % Ops::width == 0 || length < 8 * Ops::width ||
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

  TileBody<Arch> body_;
  std::vector<Walk> walks_;
  Index epoch_ = none;  // of those
  Index number_ = 0;    // these three are of the launch under way
  std::byte* memory_ = nullptr;
  Index bytes_of_a_thread_ = 0;
};

/// Its members are not inline, so that `extern template` can leave them to the compiled library.
template <class Arch>
class Kernels<RunTimeProgram, Arch> {
 public:
  Kernels(const Schedule& schedule, int threads, pmr::memory_resource& resource);

  void run(int kernel, const Launch& launch);
  BoundLaunch bind(int kernel, const Launch& launch);

 private:
  std::vector<TiledKernel<Arch>> kernels_;
  Index bytes_of_a_thread_ = 0;
  Allocation tiles_;
  Index launches_ = 0;
};

template <class Arch>
Kernels<RunTimeProgram, Arch>::Kernels(const Schedule& schedule, int threads,
                                       pmr::memory_resource& resource) {
  kernels_.reserve(std::size_t(schedule.kernels.size()));
  for (const Kernel& kernel : schedule.kernels) {
    bytes_of_a_thread_ =
        std::max(bytes_of_a_thread_, kernels_.emplace_back(schedule, kernel).memory_bytes());
  }
  tiles_ = Allocation(threads * bytes_of_a_thread_, resource);
}

template <class Arch>
void Kernels<RunTimeProgram, Arch>::run(int kernel, const Launch& launch) {
  kernels_[std::size_t(kernel)].run(bind(kernel, launch));
}

template <class Arch>
BoundLaunch Kernels<RunTimeProgram, Arch>::bind(int kernel, const Launch& launch) {
  return kernels_[std::size_t(kernel)].bind(launch, tiles_.data(), bytes_of_a_thread_, ++launches_);
}

}  // namespace TENON_NAMESPACE::detail::cpu
