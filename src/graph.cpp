// Graphs, their files, and their passes.

#include <tenon/core/config.hpp>

#if TENON_EXCEPTIONS

#include <tenon/graph.hpp>

#include <tenon/graph/dot.hpp>
#include <tenon/graph/graph_impl.hpp>
#include <tenon/graph/json/file.hpp>
#include <tenon/graph/passes/fold_batch_norm_impl.hpp>
#include <tenon/graph/passes/inline_calls_impl.hpp>
#include <tenon/graph/passes/partition_impl.hpp>
#include <tenon/graph/variable_notes_impl.hpp>

namespace TENON_NAMESPACE {

template std::string Graph::to_dot<void>() const;
template std::string Graph::to_json<void>() const;
template Graph Graph::from_json<void>(std::string_view);
template void save_graph<void>(const Graph&, const std::filesystem::path&);
template Graph load_graph<void>(const std::filesystem::path&);

}  // namespace TENON_NAMESPACE

#endif
