#pragma once

#include <string_view>

#include <tenon/expr/scalars.hpp>
#include <tenon/ops/emit.hpp>

namespace TENON_NAMESPACE::detail {

/// A leaf or a random op, with the name that is its identity.
template <class Op, Name Identity, Role R = Role::input, Initializer Start = Initializer{}>
  requires(!Identity.view().empty())
struct Named {};

/// A constant or a literal, with its elements in the type.
template <class Op, ElementType Type, ElementBits... Values>
struct Holding {};

/// A constant whose value is its expression's fingerprint.
struct PlainScalar {};

/// What an Operation's first type parameter says, as a value.
struct OpBlueprint {
  Hash hash;
  const OpDef* def;
  Attributes (*attributes)();
  std::string_view name{};
  Role role{};
  Initializer initializer{};
};

template <class Op>
inline constexpr OpBlueprint op_blueprint{
    mix(op_id<typename OpTraits<Op>::Base>, OpTraits<Op>::has_attributes,
        OpTraits<Op>::attributes().hash()),
    &op_def<typename OpTraits<Op>::Base>, &OpTraits<Op>::attributes};

template <class Op, Name Identity, Role R, Initializer Start>
inline constexpr OpBlueprint op_blueprint<Named<Op, Identity, R, Start>>{
    mix(op_id<Op>, hash_of(Identity), Start.hash()),
    &op_def<Op>,
    &OpTraits<Op>::attributes,
    Identity,
    R,
    Start};

template <class Op, ElementType Type, ElementBits... Values>
struct OpTraits<Holding<Op, Type, Values...>> {
  using Base = Op;
  static constexpr bool has_attributes = true;
  static constexpr Attributes attributes() {
    return Attributes::of_elements(std::initializer_list<ElementBits>{Values...}, Type);
  }
};

template <>
struct OpTraits<PlainScalar> : OpTraits<ops::Constant> {};

/// An Operation's type as a value. Walking these takes no recursion and instantiates nothing.
struct Blueprint {
  Hash hash;
  const OpBlueprint* op;
  const TensorInfo* type;
  Hash type_hash;
  int arity;
  const Blueprint* const* deps;
  bool has_scalars;
};

template <class OutputType>
inline constexpr Hash type_hash = OutputType::info.hash();

/// Visits each distinct node of an expression once, deps first. `visit(blueprint, fingerprint,
/// deps)` returns a number for the node, and `deps` points at those it returned for the deps.
class Walker {
 public:
  constexpr Walker() = default;

  /// One that stays out of the deps of the ops for which `is_opaque` holds.
  constexpr explicit Walker(bool (*is_opaque)(Hash op)) : is_opaque_(is_opaque) {}

  constexpr int walk(const Blueprint& root, const ScalarsRef& scalars, auto visit) {
    enter(root, scalars.fingerprint);
    while (!stack_.empty()) {
      Frame& frame = stack_.end()[-1];
      const Blueprint& node = *frame.node;
      if (frame.next < node.arity) {
        const int i = frame.next++;
        const bool may_fork = node.arity > 1 && scalars.count > 0 && node.has_scalars;
        const int fork = may_fork ? scalars.find(fork_key(node.hash, frame.fingerprint, i)) : none;
        enter(*node.deps[i], fork == none ? frame.fingerprint : scalars.forks[fork].fingerprint);
        continue;
      }
      const Frame done = stack_.pop();
      const int result = visit(node, done.fingerprint, results_.end() - node.arity);
      results_.drop(node.arity);
      results_.push(known_.insert(done.key, result));
    }
    return results_.pop();
  }

 private:
  struct Frame {
    const Blueprint* node;
    Hash fingerprint;
    Hash key;
    int next;
  };

  constexpr void enter(const Blueprint& node, Hash fingerprint) {
    const Hash key = node.has_scalars ? mix(node.hash, fingerprint) : node.hash;
    const int known = known_.find(key);
    if (known == none) {
      const bool skips = is_opaque_ != nullptr && is_opaque_(node.op->def->id);
      stack_.push({&node, fingerprint, key, skips ? node.arity : 0});
      for (int i = 0; skips && i < node.arity; ++i) results_.push(none);
    } else {
      results_.push(known);
    }
  }

  bool (*is_opaque_)(Hash op) = nullptr;
  Vector<Frame> stack_;
  Vector<int> results_;
  HashMap known_;
};

/// Visits the nodes under `root` that `walker` has not met before.
constexpr void for_each_node(auto&& walker, const Blueprint& root, auto visit) {
  walker.walk(root, {0, nullptr, 0},
              [&](const Blueprint& node, Hash /*fingerprint*/, const int* /*deps*/) {
                visit(node);
                return 0;
              });
}

/// Fills in the scalars of dep number `index` from those of the node that reads it.
template <int Room>
constexpr void extract_scalars(Scalars<Room>& own, const Blueprint& reader, ScalarsRef all,
                               int index) {
  const int fork = all.find(fork_key(reader.hash, all.fingerprint, index));
  own.fingerprint = all.fingerprint = fork == none ? all.fingerprint : all.forks[fork].fingerprint;
  Walker().walk(*reader.deps[index], all,
                [&](const Blueprint& node, Hash fingerprint, const int* /*deps*/) {
                  for (int i = 0; i < node.arity; ++i) {
                    const int at = all.find(fork_key(node.hash, fingerprint, i));
                    if (at != none) own.merge(all.forks + at, 1);
                  }
                  return 0;
                });
}

}  // namespace TENON_NAMESPACE::detail
