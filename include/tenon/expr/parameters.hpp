#pragma once

#include <array>
#include <boost/hana/tuple.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/expr/leaves.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/passes/rewrite/flatten.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// The names of a program's parameters, and which of them are frozen.
class ParameterNames {
 public:
  /// Whether the name is new.
  constexpr bool add(std::string_view name) {
    const Hash hash = hash_of(name);
    if (known_.find(hash) != none) return false;
    known_.insert(hash, names_.push(name));
    return true;
  }

  constexpr void freeze(std::string_view name) {
    const Hash hash = hash_of(name);
    if (frozen_names_.find(hash) == none) frozen_names_.insert(hash, 0);
  }

  constexpr void freeze_scope(std::string_view scope) { frozen_scopes_.push(Text(scope)); }

  constexpr bool is_trainable(std::string_view name, std::string_view scope) const {
    for (const Text& frozen_scope : frozen_scopes_) {
      if (is_within(name, frozen_scope)) return false;
    }
    return is_within(name, scope) && frozen_names_.find(hash_of(name)) == none;
  }

  /// Names a scope that holds no parameter, which is likely to be misspelt. Else it is empty.
  constexpr Text fault(std::string_view scope) const {
    for (const Text& frozen_scope : frozen_scopes_) {
      if (!has_any_within(frozen_scope)) {
        return concatenate("frozen: the expression uses no parameter within '", frozen_scope, "'");
      }
    }
    if (scope.empty() || has_any_within(scope)) return {};
    return concatenate("parameters: the expression uses none within '", scope, "'");
  }

 private:
  constexpr bool has_any_within(std::string_view scope) const {
    for (const std::string_view name : names_) {
      if (is_within(name, scope)) return true;
    }
    return false;
  }

  Vector<std::string_view> names_;
  HashMap known_;
  Vector<Text> frozen_scopes_;
  HashMap frozen_names_;
};

/// The parameters of a typed expression.
class ParameterSearch {
 public:
  constexpr explicit ParameterSearch(const Blueprint& root) {
    for_each_node(Walker(ops::is_draw_like), root, [this](const Blueprint& node) {
      if (node.op->role == Role::parameter && names_.add(node.op->name)) parameters_.push(&node);
      if (node.op->def->id == op_id<ops::Frozen>) freeze(node);
    });
  }

  constexpr const ParameterNames& names() const { return names_; }

  /// The hash of one mention of each that is not frozen, in the order of first use.
  constexpr Vector<Hash> trainable(std::string_view scope) const {
    Vector<Hash> hashes;
    for (const Blueprint* leaf : parameters_) {
      if (names_.is_trainable(leaf->op->name, scope)) hashes.push(leaf->hash);
    }
    return hashes;
  }

 private:
  constexpr void freeze(const Blueprint& node) {
    const Attributes attributes = node.op->attributes();
    if (const std::string_view scope = attributes.text("scope"); !scope.empty()) {
      names_.freeze_scope(scope);
      return;
    }
    for_each_node(under_frozen_, node, [this](const Blueprint& used) {
      if (used.op->role == Role::parameter) names_.freeze(used.op->name);
    });
  }

  Vector<const Blueprint*> parameters_;
  ParameterNames names_;
  // One for all frozen nodes, so that no node is visited twice.
  Walker under_frozen_{ops::is_draw_like};
};

/// What `value` reads, subgraphs included, as a graph with that one output.
template <class = void>
ValueGraph program_of(Symbol value) {
  const auto [graph, node] = value.builder().definition(value.node());
  ValueGraph program = *graph;
  program.outputs = {node};
  program = flatten(std::move(program));
  for (int at = 0; at < program.nodes.size(); ++at) {
    if (ops::Subgraph::is_result(program, at)) program.nodes[at].arity = 1;
    if (ops::is_draw_like(program.nodes[at].op->id)) program.nodes[at].arity = 0;
  }
  return program;
}

/// Those among `used`. The result refers to the program's names.
template <class = void>
ParameterNames parameter_names(const ValueGraph& program, const Ancestry& used) {
  ParameterNames names;
  Vector<bool> is_frozen(used.root() + 1, false);
  for (int at = used.root(); at >= 0; --at) {
    if (!used.includes(at)) continue;
    if (program.is<ops::Frozen>(at)) {
      const std::string_view scope = program.attributes(at).text("scope");
      if (scope.empty()) {
        is_frozen[at] = true;
      } else {
        names.freeze_scope(scope);
      }
    } else if (program.is<ops::Leaf<Role::parameter>>(at)) {
      names.add(program.name(at));
      if (is_frozen[at]) names.freeze(program.name(at));
    }
    for (int i = 0; is_frozen[at] && i < program.nodes[at].arity; ++i) {
      is_frozen[program.input(at, i)] = true;
    }
  }
  return names;
}

template <class E, Name Scope>
struct Parameters {
  static constexpr auto summary = [] {
    const ParameterSearch search(E::blueprint);
    const Verdict of_scope(search.names().fault(Scope));
    return std::pair{std::size_t(search.trainable(Scope).size()), of_scope};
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

/// The trainable parameters under `scope` that a Symbol uses, in the graph's order. Throws
/// GraphError if `scope` holds none.
template <class = void>
std::vector<Symbol> parameters(Symbol value, std::string_view scope = "") {
  using namespace detail;
  const ValueGraph program = program_of(value);
  const Ancestry used(program, program.outputs[0]);
  const ParameterNames names = parameter_names(program, used);
  if (const Text fault = names.fault(scope); !fault.empty()) fail<GraphError>(fault);
  std::vector<Symbol> found;
  for (int at = 0; at <= used.root(); ++at) {
    if (used.includes(at) && program.is<ops::Leaf<Role::parameter>>(at) &&
        names.is_trainable(program.name(at), scope)) {
      found.push_back(
          leaf(value.builder(), Role::parameter, program.name(at), program.type(at), {}));
    }
  }
  return found;
}

/// The trainable parameters under `Scope` that a Symbol uses, in the graph's order.
template <Name Scope>
std::vector<Symbol> parameters(Symbol value) {
  return parameters(value, Scope);
}

/// Yields `x`, gradients included. For any expression that uses the result, parameters() and so
/// optimisers leave out the parameters within `Scope`, or with no scope all that `x` uses.
template <Name Scope = "">
constexpr auto frozen(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Frozen, detail::Setting<"scope", Scope>>>(x);
}

}  // namespace TENON_NAMESPACE
