#pragma once

#include <array>
#include <boost/hana/tuple.hpp>
#include <cstddef>
#include <string_view>
#include <tuple>
#include <utility>

#include <tenon/expr/parameters.hpp>

// Finds the linear and convolution layers of an expression. The search runs on blueprints, and
// gives each layer's path from the root, which leads back to its type.
namespace TENON_NAMESPACE {
namespace detail {

constexpr bool is_linear_layer(std::string_view op) {
  return op == "linear" || op.starts_with("conv");
}

/// The first layer to use each trainable weight within a scope.
class LayerSearch {
 public:
  constexpr LayerSearch(const Blueprint& root, std::string_view scope) {
    const ParameterSearch parameters(root);
    ParameterNames weights;
    Walker().walk(root, {0, nullptr, 0}, [&](const Blueprint& node, Hash, const int* deps) {
      const int at = readers_.push({none, 0});
      // The last reader wins, which takes the short way round a residual block.
      for (int i = 0; i < node.arity; ++i) readers_[deps[i]] = {at, i};
      if (node.arity >= 2 && is_linear_layer(node.op->def->name)) {
        const OpBlueprint& weight = *node.deps[1]->op;
        if (weight.role == Role::parameter && parameters.names().is_trainable(weight.name, scope) &&
            weights.add(weight.name)) {
          layers_.push(at);
        }
      }
      return at;
    });
  }

  /// For each layer, which dep to take at each step from the root.
  constexpr Vector<Vector<int>> paths() const {
    Vector<Vector<int>> all;
    for (int at : layers_) {
      Vector<int> upward;
      for (; readers_[at].node != none; at = readers_[at].node) upward.push(readers_[at].dep);
      Vector<int> path;
      while (!upward.empty()) path.push(upward.pop());
      all.push(std::move(path));
    }
    return all;
  }

 private:
  struct Reader {
    int node;
    int dep;
  };

  Vector<Reader> readers_;  // by node
  Vector<int> layers_;
};

template <int I>
struct DepNumber {};

/// `Cursor<E>{} / DepNumber<i>{}` has the type of a cursor at that dep of E.
template <class E>
struct Cursor;

template <class Op, class Type, class... Deps>
struct Cursor<Operation<Op, Type, Deps...>> {
  using Node = Operation<Op, Type, Deps...>;

  template <int I>
  Cursor<Resolved<std::tuple_element_t<I, std::tuple<Deps...>>>> operator/(DepNumber<I>) const;
};

/// The first node of type `Part` in `whole`, with its plain scalars.
template <class Part, class Whole>
constexpr Part part_of([[maybe_unused]] const Whole& whole) {
  if constexpr (std::same_as<Part, Whole>) {
    return whole;
  } else if constexpr (Part::room == no_scalars) {
    return {};
  } else {
    Part part{};
    bool found = false;
    const ScalarsRef all = whole.scalars.ref();
    Walker().walk(Whole::blueprint, all, [&](const Blueprint& node, Hash fingerprint, const int*) {
      for (int i = 0; !found && i < node.arity; ++i) {
        found = node.deps[i]->hash == Part::blueprint.hash;
        if (found) extract_scalars(part.scalars, node, {fingerprint, all.forks, all.count}, i);
      }
      return 0;
    });
    return part;
  }
}

template <class E, Name Scope>
struct LayersOf {
  struct Sizes {
    std::size_t count;
    std::size_t longest;
  };

  static constexpr Sizes sizes = [] {
    Sizes found{};
    for (const Vector<int>& path : LayerSearch(E::blueprint, Scope).paths()) {
      ++found.count;
      if (std::size_t(path.size()) > found.longest) found.longest = std::size_t(path.size());
    }
    return found;
  }();

  struct Path {
    std::size_t length;
    std::array<int, sizes.longest> deps;
  };

  static constexpr auto paths = [] {
    std::array<Path, sizes.count> all{};
    std::size_t at = 0;
    for (const Vector<int>& path : LayerSearch(E::blueprint, Scope).paths()) {
      Path& kept = all[at++];
      for (const int dep : path) kept.deps[kept.length++] = dep;
    }
    return all;
  }();

  template <std::size_t Layer, std::size_t... Step>
  static constexpr auto layer(const E& whole, std::index_sequence<Step...> /*steps*/) {
    using End = decltype((Cursor<E>{} / ... / DepNumber<paths[Layer].deps[Step]>{}));
    return part_of<typename End::Node>(whole);
  }

  template <std::size_t... Layer>
  static constexpr auto tuple([[maybe_unused]] const E& whole, std::index_sequence<Layer...>) {
    return boost::hana::make_tuple(
        layer<Layer>(whole, std::make_index_sequence<paths[Layer].length>{})...);
  }
};

}  // namespace detail

namespace optim {

/// A Hana tuple of the results of the linear and convolution layers whose weights are among
/// `parameters<Scope>(expression)`. Of layers that share a weight, it has the first.
template <Name Scope = "", detail::TypedExpression E>
constexpr auto layers(const E& expression) {
  using Found = detail::LayersOf<E, Scope>;
  static_assert(Found::sizes.count > 0 || detail::any_rejected<E>,
                "tenon: layers: the scope has no linear or convolution layer to train");
  return Found::tuple(expression, std::make_index_sequence<Found::sizes.count>{});
}

}  // namespace optim
}  // namespace TENON_NAMESPACE
