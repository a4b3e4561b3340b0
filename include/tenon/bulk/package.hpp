#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/graph/graph.hpp>
#include <tenon/io/loader.hpp>
#include <tenon/io/safetensors.hpp>

// A model package is a checkpoint of a graph's variables, with the graph in its metadata.
// docs/formats.md defines the format, and files that are already written must stay readable.
namespace TENON_NAMESPACE {
namespace detail {

inline constexpr std::uint64_t package_version = 1;
inline constexpr std::string_view package_key = "tenon.package";

/// Calls `visit(name, role, variable)` for each variable that a graph uses and `ws` holds. Only
/// state may be absent, since it has a first value that means something.
void visit_variables(const Graph& graph, const Workspace& ws, const auto& visit) {
  const Schedule schedule = schedule_of(value_graph(graph));
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    if (schedule.buffers[id].storage != Storage::variable) continue;
    const Role role = schedule.buffers[id].role;
    const std::string_view name = schedule.name(id);
    if (role == Role::state && !ws.has_tensor(name)) {
      const TensorTable& table = WorkspaceAccess::table(ws);
      if (const Variable* held = table.find_held(name, schedule.declared_type(id)))
        visit(name, role, *held);
      continue;
    }
    WorkspaceAccess::get(ws, name);  // throws if it is absent
    visit(name, role, *WorkspaceAccess::find(ws, schedule, id));
  }
}

/// Throws unless the graph, read back from this text, can be compiled. A custom op cannot, since a
/// file has only its name.
inline void require_self_contained(std::string_view text) {
  try {
    value_graph(Graph::from_json(text));
  } catch (const GraphError& error) {
    fail<GraphError>(concatenate("a model package can hold only Tenon's own ops: ", error.what()));
  }
}

}  // namespace detail

/// A graph and the variables that it runs with.
struct ModelPackage {
  Graph graph;
  Workspace workspace;
};

/// Writes the graph, and the variables of `ws` that it uses, as one file. If it throws, or the
/// process dies, whatever was at `path` is left whole.
inline void save_package(const Graph& graph, const Workspace& ws,
                         const std::filesystem::path& path) {
  using namespace detail;
  AtomicFile file{path};
  if (graph.outputs().empty()) file.reject("the graph has no outputs");
  Stamp stamp{true, WorkspaceAccess::seed(ws), {}, {}};
  std::map<std::string, Variable> copies;  // under the graph's names, which may be aliases
  visit_variables(graph, ws, [&](std::string_view name, Role role, const Variable& variable) {
    stamp.record(std::string(name), role, variable.seed);
    Variable& copy = copies
                         .try_emplace(std::string(name), name, role, variable.type, Initializer{},
                                      0, *pmr::new_delete_resource())
                         .first->second;
    copy.needs_value = variable.lacks_value();
    if (!copy.needs_value) copy.write(variable.read());
  });
  const std::string text = graph.to_json();
  require_self_contained(text);

  PackageChecksum checksum(text);
  std::vector<const Variable*> variables;
  for (const auto& [name, copy] : copies) {
    checksum.add(name, {static_cast<const char*>(copy.read()), std::size_t(copy.bytes)});
    variables.push_back(&copy);
  }
  Metadata metadata = stamp.to_metadata();
  metadata.emplace(package_key, std::to_string(package_version));
  metadata.emplace(package_checksum_key, checksum.text());
  metadata.emplace(package_graph_key, text);
  write_safetensors(file, std::move(metadata), std::move(variables));
}

/// Writes a package of typed expressions, with their weights in `ws`.
template <auto... Outputs>
  requires(sizeof...(Outputs) > 0)
void save_package(const Workspace& ws, const std::filesystem::path& path) {
  save_package(to_graph<Outputs...>(), ws, path);
}

/// Throws FileError if the file is not a package, is damaged, or is of a later version. The options
/// are those of `load`.
inline ModelPackage load_package(const std::filesystem::path& path,
                                 const LoadOptions& options = {}) {
  using namespace detail;
  const auto file = std::make_shared<ByteSource>(path);
  const ByteSource& source = *file;
  SafetensorsHeader header = read_safetensors_header(*file);
  const auto required = [&source, &metadata = header.metadata](std::string_view key) {
    const auto found = metadata.find(key);
    if (found == metadata.end())
      source.reject("not a model package: its metadata lacks " + in_quotes(key));
    return found->second;
  };
  const std::uint64_t version = metadata_number(source, package_key, required(package_key));
  if (version > package_version) {
    source.reject("a model package of version " + std::to_string(version) +
                  ", and this release reads up to version " + std::to_string(package_version));
  }
  const std::string text = required(package_graph_key);
  if (!options.ignore_checksum) required(package_checksum_key);
  ModelPackage package{{}, Workspace{detail::utf8_of(path.filename())}};
  Loader{package.workspace, safetensors_contents(file, std::move(header), options.ignore_checksum),
         options}
      .run();
  try {
    package.graph = Graph::from_json(text);
    visit_variables(package.graph, package.workspace, [](const auto&... /*found*/) {});
  } catch (const Error& error) {
    source.reject(error.what());
  }
  return package;
}

}  // namespace TENON_NAMESPACE
