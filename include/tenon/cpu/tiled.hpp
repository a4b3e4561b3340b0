#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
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
      : sections_(std::size_t(outer_section(kernel.stages)) + 1) {
    const auto body = schedule.body(kernel);
    const std::vector<Index> offsets = place_tiles(body);
    const auto tile_of = [&](int line) {
      const Instruction& maker = body[std::size_t(line)];
      const bool per_row = !is_inner(maker.section) || maker.action == Action::accumulate;
      const bool alike = maker.section == 0 || (kernel.vectorises_reduced && per_row);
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
  template <class T>
  void run_product(const Launch& launch) {
    (launch.kernel.is_matmul() ? run_matmul<Arch, T> : run_convolution<Arch, T>)(launch, run_box,
                                                                                 this);
  }

  struct Engine : TilePosition {
    const TiledKernel& owner;

    int rank() const { return launch->kernel.rank; }
    int kept() const { return launch->kernel.kept; }
    int stages() const { return launch->kernel.stages; }
    int vector_axis() const { return launch->kernel.vector_axis(); }

    void run(int section, Index count) const {
      for (const TileLine& line : owner.sections_[std::size_t(section)]) {
        line.routine(line, *this, count);
      }
    }
    void run_setup() const { run(0, 1); }
    void run_outer(int stage, Index count) const { run(outer_section(stage), count); }
    void run_inner(int stage, Index count) const { run(inner_section(stage), count); }

    void for_each_strip(const Box& box, const auto& body) {
      const int axis = vector_axis();
      for (at[axis] = box.begin[axis]; at[axis] < box.end[axis]; at[axis] += tile_elements) {
        body(std::min(tile_elements, box.end[axis] - at[axis]));
      }
    }
  };

  static void run_box(void* self, const Launch& launch, const Box& box) {
    Engine engine{{&launch, {}}, *static_cast<const TiledKernel*>(self)};
    if (launch.kernel.vectorises_reduced) {
      run_loops<true>(engine, box);
    } else {
      run_loops<false>(engine, box);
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
    for (std::size_t at = 0; at < body.size(); ++at) {
      const Instruction& line = body[at];
      if (line.action >= Action::store) continue;
      if (spare.empty() || body[last_use[at]].section != line.section) {
        offsets[at] = tile_bytes_;
        tile_bytes_ += Ops::packs * (line.action == Action::accumulate ? Ops::accumulator_bytes
                                                                       : Ops::value_bytes);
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
  Index tile_bytes_ = 0;
};

template <class Arch>
class Kernels<RunTimeProgram, Arch> {
 public:
  Kernels(const Schedule& schedule, std::pmr::memory_resource& resource) {
    Index bytes = 0;
    for (const Kernel& kernel : schedule.kernels) {
      bytes = std::max(bytes, TiledKernel<Arch>(schedule, kernel, nullptr).tile_bytes());
    }
    tiles_ = Allocation(bytes, resource);
    for (const Kernel& kernel : schedule.kernels) {
      kernels_.emplace_back(schedule, kernel, tiles_.data());
    }
  }

  void run(int kernel, const Launch& launch) { kernels_[std::size_t(kernel)].launch(launch); }

 private:
  Allocation tiles_;
  std::vector<TiledKernel<Arch>> kernels_;
};

}  // namespace tenon::detail::cpu
