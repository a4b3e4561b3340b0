#pragma once

#include <filesystem>
#include <map>
#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/io/load.hpp>
#include <tenon/passes/pipeline.hpp>
#include <tenon/runtime/graph.hpp>

// A model package is a checkpoint of a graph's variables, with the graph in its metadata.
// docs/bulk.md defines the format, and files that are already written must stay readable.
namespace tenon {
namespace detail {

inline constexpr std::uint64_t package_version = 1;
inline constexpr std::string_view package_key = "tenon.package";
inline constexpr std::string_view package_graph_key = "tenon.graph";
inline constexpr std::string_view package_checksum_key = "tenon.checksum";

/// `variables` are in the order of their names.
inline std::string package_checksum(std::string_view graph,
                                    const std::vector<const Variable*>& variables) {
  Hash sum = hash_of(graph);
  for (const Variable* variable : variables) {
    sum = mix(sum, hash_of(variable->name),
              hash_of({static_cast<const char*>(variable->read()), std::size_t(variable->bytes)}));
  }
  return std::to_string(sum);
}

/// Calls `visit(name, role, variable)` for each variable that a graph uses and `ws` holds. Only
/// state may be absent, since it has a first value that means something.
void visit_variables(const Graph& graph, const Workspace& ws, const auto& visit) {
  const Schedule schedule = make_schedule(optimize(value_graph(graph)));
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    if (schedule.buffers[id].storage != Storage::variable) continue;
    const Role role = schedule.buffers[id].role;
    const std::string_view name = schedule.name(id);
    if (role == Role::state && !ws.has_tensor(name)) continue;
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
  Stamp stamp{true, WorkspaceAccess::seed(ws), {}, {}};
  std::map<std::string, Variable> copies;  // under the graph's names, which may be aliases
  visit_variables(graph, ws, [&](std::string_view name, Role role, const Variable& variable) {
    stamp.roles[std::string(name)] = role;
    if (role == Role::state && variable.seed != stamp.seed)
      stamp.own_seeds[std::string(name)] = variable.seed;
    Variable& copy = copies
                         .try_emplace(std::string(name), name, role, variable.type, Initializer{},
                                      0, *std::pmr::new_delete_resource())
                         .first->second;
    Region{variable.read(), variable.bytes}.copy_to(copy.overwrite());
  });
  std::vector<const Variable*> variables;
  variables.reserve(copies.size());
  for (const auto& entry : copies) variables.push_back(&entry.second);

  const std::string text = graph.to_json();
  require_self_contained(text);
  Metadata metadata = stamp.to_metadata();
  metadata.emplace(package_key, std::to_string(package_version));
  metadata.emplace(package_checksum_key, package_checksum(text, variables));
  metadata.emplace(package_graph_key, text);
  write_safetensors(path, metadata, variables);
}

template <auto... Outputs>
  requires(sizeof...(Outputs) > 0)
void save_package(const Workspace& ws, const std::filesystem::path& path) {
  save_package(to_graph<Outputs...>(), ws, path);
}

/// Throws FileError if the file is not a package, is damaged, or is of a later version.
inline ModelPackage load_package(const std::filesystem::path& path) {
  using namespace detail;
  ByteSource source{path};
  const Metadata metadata = read_safetensors_header(source).metadata;
  const auto required = [&](std::string_view key) {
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
  ModelPackage package{{}, Workspace{path.filename().string()}};
  load(package.workspace, path);
  std::vector<const Variable*> variables;
  for (const std::string& name : package.workspace.tensors())
    variables.push_back(&WorkspaceAccess::get(package.workspace, name));
  const std::string text = required(package_graph_key);
  if (package_checksum(text, variables) != required(package_checksum_key)) {
    source.reject("the model package is damaged: its checksum does not match");
  }
  try {
    package.graph = Graph::from_json(text);
    visit_variables(package.graph, package.workspace, [](const auto&... /*found*/) {});
  } catch (const Error& error) {
    source.reject(error.what());
  }
  return package;
}

}  // namespace tenon
