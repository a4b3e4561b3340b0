#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include <tenon/files/atomic_file.hpp>
#include <tenon/files/byte_source.hpp>
#include <tenon/graph/json/writer.hpp>

namespace TENON_NAMESPACE {

template <class Late>
std::string Graph::to_json() const {
  return detail::GraphWriter<Late>::write(*this);
}

template <class Late>
Graph Graph::from_json(std::string_view text) {
  Graph graph = detail::GraphReader<Late>::read(detail::JsonLimits<Late>::parse(text));
  if (!graph.nodes().is_foreign()) graph.check();
  return graph;
}

template <class Late>
void save_graph(const Graph& graph, const std::filesystem::path& path) {
  const std::string text = graph.to_json<Late>();
  detail::AtomicFile file(path);
  if (graph.size() == 0) file.reject("the graph is empty");
  file.write(text);
  file.commit();
}

template <class Late>
Graph load_graph(const std::filesystem::path& path) {
  detail::ByteSource source(path);
  try {
    detail::JsonLimits<Late>::require_size(source.size());
    return Graph::from_json<Late>(source.text(0, std::size_t(source.size()), "the graph"));
  } catch (const GraphError& error) {
    source.reject(error.what());
  }
}

}  // namespace TENON_NAMESPACE
