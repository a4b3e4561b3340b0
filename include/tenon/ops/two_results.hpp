#pragma once

#include <type_traits>

#include <tenon/ops/emit.hpp>

// Ops that give a pair of tensors, such as values and their indices.
namespace TENON_NAMESPACE::detail {
namespace ops {

/// A composite that has two outputs, or only the one numbered "part". Each is expanded on its own,
/// and `simplify` merges the work that they have in common.
struct TwoResults {
  /// For its type rule.
  static constexpr bool asks_for_second(auto& s) {
    const Index part = s.attributes.integer("part", s.output);
    s.require(part == 0 || part == 1, "'part' must be 0 or 1");
    s.output_count = s.attributes.has("part") ? 1 : 2;
    return part == 1;
  }

  /// For its expansion.
  static constexpr bool is_second(const auto& call) {
    return call.attributes().integer("part", call.output) == 1;
  }
};

}  // namespace ops

/// Both results of `Op`, as the members of a `Pair`.
template <template <class, class> class Pair, class Op>
constexpr auto emit_both(const auto&... operands) {
  const auto first = emit<decltype(appended<Setting<"part", 0>>(Op{}))>(operands...);
  const auto second = emit<decltype(appended<Setting<"part", 1>>(Op{}))>(operands...);
  return Pair<std::remove_const_t<decltype(first)>, std::remove_const_t<decltype(second)>>{first,
                                                                                           second};
}

}  // namespace TENON_NAMESPACE::detail
