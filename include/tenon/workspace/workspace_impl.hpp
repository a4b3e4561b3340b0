#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/workspace/declaration_impl.hpp>
#include <tenon/workspace/tensor_table_impl.hpp>
#include <tenon/workspace/workspace.hpp>

namespace tenon {

TENON_SETUP TENON_IMPL Workspace::Workspace(std::string name, pmr::memory_resource* resource)
    : resource_(resource != nullptr ? resource : pmr::get_default_resource()) {
  table_.owner = std::move(name);
}

// NOLINTNEXTLINE(modernize-use-equals-default): g++ warns of the attribute on a defaulted one
TENON_SETUP TENON_IMPL Workspace::~Workspace() {}

TENON_IMPL std::vector<std::string> Workspace::tensors(bool external) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : table_.entries) {
    if (external || !entry.is_merged) names.push_back(name);
  }
  return names;
}

TENON_IMPL void Workspace::seed(std::uint64_t seed) {
  seed_ = seed;
  for (const detail::Entries* entries : {&table_.entries, &table_.held}) {
    for (const auto& entry : *entries) {
      detail::Variable& variable = *entry.second.variable;
      const detail::Fill fill = variable.initializer.fill;
      if (fill != detail::Fill::seed && fill != detail::Fill::draw_count) continue;
      variable.seed = seed;
      variable.initialize();
    }
  }
}

TENON_IMPL void Workspace::merge_from(const Workspace& other) {
  table_.merge_from(other.table_);
  for (const auto& [key, count] : other.counters_) counters_[key] = std::max(counters_[key], count);
}

TENON_IMPL void Workspace::clear() {
  detail::TensorTable empty;
  empty.owner = std::move(table_.owner);
  table_ = std::move(empty);
  for (detail::Attachments* kept : {&graphs_, &operators_, &scratch_}) *kept = {};
}

TENON_IMPL std::string Workspace::unique_name(std::string_view name, std::string_view suffix,
                                              std::string_view scope, bool zero_based) {
  std::size_t& count = counters_[key_of(scope, detail::concatenate(name, suffix))];
  if (count == 0 && !zero_based) count = 1;
  detail::Text text(name);
  if (count > 0) text << "_" << count;
  ++count;
  return std::string((text << suffix).view());
}

TENON_IMPL void Workspace::run_graph(std::string_view name, std::string_view include,
                                     std::string_view exclude, int stream) {
  const auto* found = graphs_.find(name);
  if (found == nullptr) {
    detail::NearNames suggestions(name);
    for (const auto& graph : graphs_) suggestions.offer(graph.name);
    table_.reject(detail::concatenate("has no graph '", name, "'", suggestions.advice("")));
  }
  if (stream < 0) detail::fail<DataError>("a stream's number cannot be negative");
  static_cast<detail::StoredGraph&>(**found).run(*this, include, exclude, stream);
}

TENON_IMPL NamedTensor Workspace::create(std::string_view alias, const detail::TensorInfo& type) {
  const std::string_view name = table_.resolve(alias);
  if (name.empty()) table_.reject("cannot take an empty name");
  if (!type.shape.is_static()) {
    detail::fail<DataError>(
        detail::concatenate("tensor '", name, "' cannot have an upto<N> extent"));
  }
  if (!has_tensor(name)) {
    const auto variable =
        detail::WorkspaceAccess::make(*this, name, detail::Role::buffer, type, {});
    if (table_.held.contains(name)) table_.initialize(*variable);
    detail::Entries created;
    created.emplace(name, detail::Entry{variable, false, true});
    table_.add(created);
  }
  table_.require_type(get(name), type);
  return get_tensor(name);
}

TENON_IMPL void Workspace::relocate(detail::Variable& variable,
                                    const detail::Argument& memory) const {
  require_fit(variable, memory);
  for (const auto& [name, entry] : table_.entries) {
    if (entry.variable.get() != &variable &&
        entry.variable->region().overlaps({memory.data, variable.bytes})) {
      detail::fail<DataError>(detail::concatenate("the memory for '", variable.name,
                                                  "' overlaps that of '", name, "'"));
    }
  }
  variable.borrow(const_cast<void*>(memory.data));
}

}  // namespace tenon
