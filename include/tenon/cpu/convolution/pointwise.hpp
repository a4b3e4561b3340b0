#pragma once

#include <algorithm>

#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/gemm.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The response to a filter of one tap, at stride 1, where a plane makes a row that is long enough.
/// Each image is then a matrix as it lies, and the epilogue runs within the product.
template <class Arch, class T>
class PointwiseConvolution {
  using Blocking = GemmBlocking<Arch, T>;
  using Job = ConvolutionJob<Arch, T>;
  using enum Convolution::Part;

 public:
  static bool suits(const Job& job) {
    const Geometry& g = job.geometry;
    return g.result == response && g.is_plain() && g.places() >= 8 * Blocking::panel_columns &&
           job.can_finish_by(lanes_of<Arch>);
  }

  static constexpr Index scratch_bytes(const Geometry& largest) {
    return gemm_scratch_bytes<Arch, T>({largest.outputs, largest.places(), largest.inputs});
  }

  /// Threads share the panels of each group of each image.
  static void run(const Job& job) {
    const Geometry& g = job.geometry;
    constexpr Index panel = Blocking::panel_columns;
    const Index panels = round_up(g.places(), panel) / panel;
    const Index step = Blocking::even_step(panels, most_columns / panel, 1);
    job.share(g.images * g.groups * panels, [&](const Job& own, Interval run) {
      for_each_row(run, panels, step, [&](Index matrix, Interval some) {
        Product product{own, matrix / g.groups, matrix % g.groups};
        product.run({some.begin * panel, (std::min)(some.end * panel, g.places())});
      });
    });
  }

 private:
  /// A strip of the result then stays in L1 for the epilogue.
  static constexpr Index most_columns = 2048 / Blocking::element_bytes;

  struct Product {
    const Job& job;
    Index n;
    Index group;

    void run(Interval columns) {
      const Geometry& g = job.geometry;
      const Index plane = g.places();
      const Index matrix = n * g.groups + group;
      const GemmOperands<T> operands{{g.outputs, plane, g.inputs},
                                     {job.data(filter) + group * g.outputs * g.inputs, g.inputs, 1},
                                     {job.data(image) + matrix * g.inputs * plane, plane, 1},
                                     {job.data(response) + matrix * g.outputs * plane, plane},
                                     nullptr,
                                     job.bias.from(group * g.outputs)};
      gemm_part<Arch, T>(operands, {0, g.outputs, columns.begin, columns.end}, job.launch.scratch,
                         {finish, this, look_ahead});
    }

    static void finish(void* context, const Block& block) {
      const auto& [job, n, group] = *static_cast<const Product*>(context);
      const Index first = group * job.geometry.outputs;
      if (job.bias) return;
      job.finish({n, n + 1}, {first + block.row_begin, first + block.row_end},
                 {block.column_begin, block.column_end});
    }

    /// Each strip fetches its share of the inputs for the next columns.
    static void look_ahead(void* context, const Block& block, Lookahead& lookahead) {
      const auto& [job, n, group] = *static_cast<const Product*>(context);
      const Geometry& g = job.geometry;
      const Index first = block.row_begin * g.inputs / g.outputs;
      const Index row = (n * g.groups + group) * g.inputs + first;
      lookahead.add(
          job.data(image), row * g.places() + block.column_end,
          (std::min)(block.column_end - block.column_begin, g.places() - block.column_end),
          block.column_end < g.places() ? block.row_end * g.inputs / g.outputs - first : 0,
          g.places());
    }
  };
};

}  // namespace TENON_NAMESPACE::detail::cpu
