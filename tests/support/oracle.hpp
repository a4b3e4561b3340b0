#pragma once

// Checks a Graph against the float64 reference, which runs its nodes one by one as they were
// written and takes every grad by finite differences.

#include <functional>
#include <vector>

#include "support/run_graph.hpp"

namespace support {

struct Trial {
  /// The range of random elements in the leaves.
  double low = -2;
  double high = 2;
  /// Leaves that are not random.
  Tensors given = {};  // NOLINT(readability-redundant-member-init): lets callers leave it out
  /// Skips what rounding could change by a jump, and all but a few elements of each gradient.
  bool cautious = false;
};

/// Counts the elements that were compared, and those that a cautious trial skipped.
struct Coverage {
  std::size_t compared = 0;
  std::size_t skipped = 0;
};

/// Runs a plan for the graph with its inputs, and returns its outputs.
using OtherPlan = std::function<std::vector<Tensor>(const Tensors& inputs)>;

/// Compares shapes, element types, outputs and variables on random data. With run-time sizes it
/// calls one plan at their bounds, at 0, at 1 and at some between, and a cautious trial checks that
/// the plan refuses the sizes that break a condition. The outputs of `other` must match too.
Coverage check_graph(const tenon::Graph& graph, const Trial& trial = {},
                     const OtherPlan& other = {});

/// Fails unless each element is within `tolerance` of what is expected. NaN matches only NaN.
void check_values(const Tensor& actual, const std::vector<double>& expected, double tolerance = 0);

tenon::Symbol add_input(tenon::Graph& graph, std::string_view name, tenon::ElementType element,
                        const std::vector<tenon::Extent>& shape);

/// Adds `y` as an output. If it is floating, so are the gradients of a random weighting of it
/// with respect to each of `leaves`, up to `order`.
void add_with_gradients(tenon::Graph& graph, tenon::Symbol y,
                        const std::vector<tenon::Symbol>& leaves, int order = 1);

inline std::vector<tenon::Extent> shape_of(tenon::Symbol x) {
  const auto shape = x.shape();
  return {shape.begin(), shape.end()};
}

}  // namespace support
