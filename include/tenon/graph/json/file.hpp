#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include <tenon/files/atomic_file.hpp>
#include <tenon/files/byte_source.hpp>
#include <tenon/graph/json/writer.hpp>

namespace tenon {

template <class Late>
std::string Graph::to_json() const {
  return detail::GraphWriter<Late>::write(*this);
}

template <class Late>
Graph Graph::from_json(std::string_view text) {
  Graph graph = detail::GraphReader<Late>::read(detail::JsonLimits<Late>::parse(text));
  if (!graph.is_mxnet()) graph.typer().check_all();
  return graph;
}

template <class Late>
std::string Graph::to_string() const {
  return to_json<Late>();
}
template <class Late>
Graph Graph::from_string(std::string_view text) {
  return from_json<Late>(text);
}

/// Replaces the file whole, or leaves it as it was. A graph with no nodes is a FileError.
template <class Late = void>
void save_graph(const Graph& graph, const std::filesystem::path& path) {
  const std::string text = graph.to_json<Late>();
  detail::AtomicFile file(path);
  if (graph.size() == 0) file.reject("the graph is empty");
  file.write(text);
  file.commit();
}

/// Like Graph::from_json, but what is wrong is a FileError that names the file.
template <class Late = void>
Graph load_graph(const std::filesystem::path& path) {
  detail::ByteSource source(path);
  try {
    detail::JsonLimits<Late>::require_size(source.size());
    return Graph::from_json<Late>(source.text(0, std::size_t(source.size()), "the graph"));
  } catch (const GraphError& error) {
    source.reject(error.what());
  }
}

}  // namespace tenon
