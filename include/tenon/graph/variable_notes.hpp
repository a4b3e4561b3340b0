#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <tenon/graph/graph.hpp>

// What a graph's variables need of a Workspace is written in notes on their nodes, so that it
// survives a graph file. A copy that fold_batch_norm has made carries its Folding:
//
//   __fold__            the layer's own weight or bias
//   __fold_groups__     of a transposed convolution, for its weight
//   __fold_<i>_<part>__ for norm i, its mean, variance, gain, shift and eps
//
// Each operand is a number or `variable <name>`.
namespace TENON_NAMESPACE::detail {

/// On a weight that has no initialiser, such as an imported one: no call may take it for zeros.
inline constexpr std::string_view needs_value_note = "__needs_value__";

/// The keys of a Folding's notes.
struct FoldNotes {
  static constexpr std::string_view source = "__fold__";
  static constexpr std::string_view groups = "__fold_groups__";
  static constexpr std::string_view parts[] = {"mean", "variance", "gain", "shift", "eps"};
  static constexpr std::string_view variable = "variable ";

  static std::string key(std::size_t norm, std::string_view part) {
    return spell("__fold_", norm, "_", part, "__");
  }

  static std::size_t norm_count(const GraphNode& folded) {
    std::size_t count = 0;
    while (folded.get_attr(key(count, parts[0]))) ++count;
    return count;
  }
};

/// Has `ws` honour the notes of the graph's variables, from when it holds them. Throws, and changes
/// nothing, if a note is malformed, or if the graph would train a copy beside its originals, whose
/// next change would undo that.
void apply_variable_notes(const Graph& graph, Workspace& ws);

}  // namespace TENON_NAMESPACE::detail
