#pragma once

#include <string_view>

#include <tenon/core/extent.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/shape.hpp>
#include <tenon/core/text.hpp>
#include <tenon/core/vector.hpp>

namespace TENON_NAMESPACE::detail {

/// What an op needs of two lengths, where only a call can tell whether it holds.
template <class Length>
struct BasicCondition {
  Length left;
  Length right;
  bool is_equality;       // or else left >= right
  std::string_view rule;  // for the error; a literal, as the op's name is
  std::string_view op{};
};

using Condition = BasicCondition<Extent>;

inline constexpr int most_sizes = 32;

/// Starts the name of a stream's phase: a size that a call takes from the state `<size>.<network>`.
inline constexpr std::string_view phase_prefix = "phase_";

/// The sizes that a graph mentions, and what it asks of each call's.
class SizeConditions {
 public:
  struct Named {
    Text name;
    Index bound;
    Index least;
  };

  Vector<Named> sizes;
  Vector<Condition> conditions;  // but for those that only set the least value of one size
  Vector<Extent> averaged;       // the lengths that a mean divides by

  /// The least value of a size, which the graph need not mention.
  constexpr Index least(std::string_view name) const {
    const int at = find(name);
    return at == none ? 0 : sizes[at].least;
  }

  /// All that it asks, as conditions.
  constexpr Vector<Condition> all() const {
    Vector<Condition> list = conditions;
    for (const auto& [name, bound, least] : sizes) {
      if (least > 0) list.push({named_size(name, bound), least, false, "a length is too short"});
    }
    return list;
  }

  /// Whether any sizes within the bounds will do.
  constexpr bool asks_nothing() const {
    bool nothing = conditions.empty();
    for (const Named& size : sizes) nothing = nothing && size.least == 0;
    return nothing;
  }

  /// Notes the sizes in a length. Returns what is wrong with them, or nothing.
  constexpr Text mention(const Extent& extent) {
    if (extent.is_static() || !is_new(mix(extent.id, extent.bound))) return {};
    if (const std::string_view name = extent.size_name(); !name.empty()) {
      return mention(name, extent.bound, extent);
    }
    FormulaReader reader{extent.formula};
    if (!reader.sum().is_valid) return Text(intricate_length);
    for (const Polynomial::Factor& size : reader.sizes) {
      if (Text fault = mention(size.left(), size.range.high, extent); !fault.empty()) return fault;
    }
    return {};
  }

  /// Notes a condition, and the sizes in it. Returns what is wrong with them, or nothing.
  constexpr Text require(const Condition& condition) {
    for (const Extent* side : {&condition.left, &condition.right}) {
      if (Text fault = mention(*side); !fault.empty()) return fault;
    }
    const Extent excess = condition.left - condition.right;
    if (condition.is_equality || excess.size_name().empty()) {
      if (is_new(condition.left.hash(condition.right.hash(condition.is_equality ? 1 : 2)))) {
        conditions.push(condition);
      }
    } else if (const Index least = -floor_divide(excess.fixed, excess.scale);
               least > sizes[find(excess.size_name())].least) {
      sizes[find(excess.size_name())].least = least;
    }
    return {};
  }

  constexpr void note_mean_over(const Extent& length) {
    if (!length.is_static() && is_new(length.hash(3))) averaged.push(length);
  }

 private:
  constexpr int find(std::string_view name) const {
    for (int at = 0; at < sizes.size(); ++at) {
      if (sizes[at].name.view() == name) return at;
    }
    return none;
  }

  constexpr bool is_new(Hash key) { return known_.find(key) == none && known_.insert(key, 0) == 0; }

  constexpr Text mention(std::string_view name, Index bound, const Extent& within) {
    const int at = find(name);
    if (at == none && sizes.size() < most_sizes) sizes.push({Text(name), bound, 0});
    if (find(name) != none && (at == none || sizes[at].bound == bound)) return {};
    known_ = {};  // a Graph may be offered the same length again
    if (at == none) return concatenate("a plan has at most ", most_sizes, " sizes; got ", within);
    return concatenate(
        name == unnamed_size ? "a plan has one upto<N> size" : "a size has one bound", "; got ",
        name, "<", sizes[at].bound, "> and ", name, "<", bound, ">");
  }

  HashMap known_;
};

}  // namespace TENON_NAMESPACE::detail
