#pragma once

#include <array>
#include <boost/hana/tuple.hpp>
#include <string_view>
#include <utility>

#include <tenon/expr/leaves.hpp>
#include <tenon/ops/frozen.hpp>

namespace tenon {
namespace detail {

/// Visits the nodes under `root` that `walker` has not met before.
constexpr void for_each_node(auto&& walker, const Blueprint& root, auto visit) {
  walker.walk(root, {0, nullptr, 0},
              [&](const Blueprint& node, Hash /*fingerprint*/, const int* /*deps*/) {
                visit(node);
                return 0;
              });
}

/// The parameters of an expression, and which of them are frozen.
class ParameterSearch {
 public:
  constexpr explicit ParameterSearch(const Blueprint& root) {
    for_each_node(Walker(), root, [this](const Blueprint& node) {
      if (node.op->role == Role::parameter) note_parameter(node);
      if (node.op->def->id == op_id<ops::Frozen>) freeze(node);
    });
  }

  /// The hash of one mention of each that is not frozen, in the order of first use.
  constexpr Vector<Hash> trainable(std::string_view scope) const {
    Vector<Hash> hashes;
    for (const Blueprint* leaf : parameters_) {
      const std::string_view name = leaf->op->name;
      if (is_within(name, scope) && !is_frozen(name)) hashes.push(leaf->hash);
    }
    return hashes;
  }

  /// Names a scope that holds no parameter, which is likely to be misspelt.
  constexpr Verdict verdict(std::string_view scope) const {
    for (const Text& frozen_scope : frozen_scopes_) {
      if (!has_any_within(frozen_scope)) {
        return Verdict(
            concatenate("frozen: the expression uses no parameter within '", frozen_scope, "'"));
      }
    }
    if (scope.empty() || has_any_within(scope)) return {};
    return Verdict(concatenate("parameters: the expression uses none within '", scope, "'"));
  }

 private:
  constexpr void note_parameter(const Blueprint& leaf) {
    const Hash name = hash_of(leaf.op->name);
    if (names_.find(name) == none) names_.insert(name, parameters_.push(&leaf));
  }

  constexpr void freeze(const Blueprint& node) {
    const Attributes attributes = node.op->attributes();
    if (const std::string_view scope = attributes.text("scope"); !scope.empty()) {
      frozen_scopes_.push(Text(scope));
      return;
    }
    for_each_node(under_frozen_, node, [this](const Blueprint& used) {
      if (used.op->role != Role::parameter) return;
      const Hash name = hash_of(used.op->name);
      if (frozen_names_.find(name) == none) frozen_names_.insert(name, 0);
    });
  }

  constexpr bool is_frozen(std::string_view name) const {
    for (const Text& scope : frozen_scopes_) {
      if (is_within(name, scope)) return true;
    }
    return frozen_names_.find(hash_of(name)) != none;
  }

  constexpr bool has_any_within(std::string_view scope) const {
    for (const Blueprint* leaf : parameters_) {
      if (is_within(leaf->op->name, scope)) return true;
    }
    return false;
  }

  Vector<const Blueprint*> parameters_;
  HashMap names_;
  Vector<Text> frozen_scopes_;
  HashMap frozen_names_;
  Walker under_frozen_;  // one for all frozen nodes, so that no node is visited twice
};

template <class E, Name Scope>
struct Parameters {
  static constexpr auto summary = [] {
    const ParameterSearch search(E::blueprint);
    return std::pair{std::size_t(search.trainable(Scope).size()), search.verdict(Scope)};
  }();
  static constexpr std::size_t count = summary.first;
  static constexpr Verdict verdict = summary.second;
  static constexpr bool ok = verdict.ok() || any_rejected<E>;
  static_assert(sizeof(std::conditional_t<ok, int, CompileError<verdict>>) > 0);

  static constexpr auto hashes = [] {
    std::array<Hash, count> list{};
    std::size_t at = 0;
    for (const Hash hash : ParameterSearch(E::blueprint).trainable(Scope)) list[at++] = hash;
    return list;
  }();

  template <std::size_t... I>
  static constexpr auto tuple(std::index_sequence<I...> /*each*/) {
    return boost::hana::tuple<Resolved<Handle<hashes[I]>>...>{};
  }
};

}  // namespace detail

/// A Hana tuple of the parameters that an expression uses, but for the frozen ones. With a scope
/// such as "actor", only those named "actor" or "actor.something".
template <Name Scope = "", detail::TypedExpression E>
constexpr auto parameters(const E& /*expression*/) {
  using Found = detail::Parameters<E, Scope>;
  return Found::tuple(std::make_index_sequence<Found::count>{});
}

/// Yields `x`, gradients included. For any expression that uses the result, parameters() and so
/// optimisers leave out the parameters within `Scope`, or with no scope all that `x` uses.
template <Name Scope = "">
constexpr auto frozen(const detail::TypedExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Frozen, detail::Setting<"scope", Scope>>>(x);
}

}  // namespace tenon
