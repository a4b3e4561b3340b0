#pragma once
// What the importers share: tables of rules, refusals, and the record of which attributes a rule
// has honoured.

#include <tenon/core/error.hpp>
#include <tenon/core/text.hpp>
#include <tenon/ir/builder.hpp>

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <map>
#include <span>
#include <string_view>
#include <vector>

namespace TENON_NAMESPACE::detail::importing {

[[noreturn]] void refuse(const auto&... cause) { fail<GraphError>(concatenate(cause...)); }

void require(bool holds, const auto&... rule) {
  if (!holds) refuse(rule...);
}

/// The words of a list that has a space between two.
inline std::vector<std::string_view> words_in(std::string_view list) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
    end = std::min(list.find(' ', begin), list.size());
    words.push_back(list.substr(begin, end - begin));
  }
  return words;
}

/// How a foreign op, under any of its names, is written in Tenon's.
template <class Node>
struct BasicRule {
  std::string_view names;  // with a space between two
  Symbol (*translate)(Node&);
  /// Those that it may read, likewise, if its importer checks nodes that it cannot translate.
  std::string_view attributes{};
};

/// Indexes tables whose rows have `names`, as a rule has.
template <class Row>
std::map<std::string_view, const Row*> by_name(std::initializer_list<std::span<const Row>> tables) {
  std::map<std::string_view, const Row*> rows;
  for (const auto table : tables) {
    for (const Row& row : table) {
      for (const std::string_view name : words_in(row.names)) rows.emplace(name, &row);
    }
  }
  return rows;
}

/// The attributes of one node that its rule has read. Any other is one that nothing has honoured,
/// for which the node must be refused. The keys are literals.
class ReadKeys {
 public:
  /// For attributes that have no bearing on the result.
  void ignore(std::initializer_list<std::string_view> keys) { keys_.insert(keys_.end(), keys); }

 protected:
  void cross_off(std::string_view key) { keys_.push_back(key); }
  bool was_read(std::string_view key) const { return std::ranges::find(keys_, key) != keys_.end(); }

 private:
  std::vector<std::string_view> keys_;
};

}  // namespace TENON_NAMESPACE::detail::importing
