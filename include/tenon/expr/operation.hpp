#pragma once

#include <array>
#include <boost/hana/map.hpp>
#include <boost/hana/string.hpp>
#include <boost/hana/tuple.hpp>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/core/handle.hpp>
#include <tenon/core/tensor_type.hpp>
#include <tenon/expr/binding.hpp>
#include <tenon/expr/blueprint.hpp>

namespace TENON_NAMESPACE {
namespace detail {

template <Name Key, std::size_t... I>
constexpr auto hana_key(std::index_sequence<I...> /*chars*/) {
  return boost::hana::string_c<Key.chars[I]...>;
}

template <Name Key>
constexpr auto hana_entry(auto value) {
  return boost::hana::make_pair(hana_key<Key>(std::make_index_sequence<Key.view().size()>{}),
                                value);
}

template <Name Key, auto Value>
constexpr auto hana_entry_of(Setting<Key, Value> /*setting*/) {
  return hana_entry<Key>(Value);
}

template <Name Key, auto... Values>
constexpr auto hana_entry_of(Settings<Key, Values...> /*setting*/) {
  return hana_entry<Key>(boost::hana::make_tuple(Values...));
}

template <class T, class Op>
constexpr auto hana_attributes(Op /*op*/, Hash fingerprint) {
  if constexpr (std::same_as<Op, PlainScalar>) {
    return boost::hana::make_map(hana_entry<"value">(from_bits<T>(fingerprint)));
  } else {
    return boost::hana::make_map();
  }
}

template <class T, class Op, class... Each>
constexpr auto hana_attributes(With<Op, Each...> /*op*/, Hash /*fingerprint*/) {
  return boost::hana::make_map(hana_entry_of(Each{})...);
}

template <class T, class Op, Name Identity, Role R, Initializer Start>
constexpr auto hana_attributes(Named<Op, Identity, R, Start> /*op*/, Hash /*fingerprint*/) {
  return boost::hana::make_map(hana_entry<"name">(Identity));
}

template <class T, class Op, ElementType Type, ElementBits... Values>
constexpr auto hana_attributes(Holding<Op, Type, Values...> /*op*/, Hash /*fingerprint*/) {
  if constexpr (std::same_as<Op, ops::Constant>) {
    return boost::hana::make_map(hana_entry<"value">(from_bits<T>(Values))...);
  } else {
    return boost::hana::make_map(
        hana_entry<"value">(std::array<T, sizeof...(Values)>{from_bits<T>(Values)...}));
  }
}

template <class Op>
struct LeafTraits {
  static constexpr bool is_input = false;
  static constexpr bool is_variable = false;
};

template <Role R, Name Identity, Initializer Start>
struct LeafTraits<Named<ops::Leaf<R>, Identity, R, Start>> {
  static constexpr bool is_input = R == Role::input;
  static constexpr bool is_variable = !is_input;
  static constexpr auto name = Identity;
};

template <class Op>
inline constexpr bool is_size = false;
template <class Length>
inline constexpr bool is_size<With<ops::Length, Length>> = true;

/// How much an op or a dep adds to the name of a type, where a plain op adds 1.
template <class Op>
inline constexpr int op_spelling = 1;
template <class Op, Name Identity, Role R, Initializer Start>
inline constexpr int op_spelling<Named<Op, Identity, R, Start>> =
    Start.fill == Fill::unspecified ? 2 : 3;
template <class Op, class... Each>
inline constexpr int op_spelling<With<Op, Each...>> = 1 + sizeof...(Each);

template <class Dep>
inline constexpr int dep_spelling = Dep::spelled;
template <Hash Key>
inline constexpr int dep_spelling<Handle<Key>> = 1;

}  // namespace detail

/// A node of a typed expression: `Op` applied to `Deps`, giving an `OutputType`. It holds no
/// tensor data and refers to nothing, so it can be copied, returned and kept freely. Where its type
/// would be long, `Deps` are short handles; deps() gives the operations themselves.
template <class Op, class OutputType, class... Deps>
struct Operation {
  using is_tensor_expression = void;
  using value_type = typename OutputType::value_type;

  /// The name of its op, such as "matmul".
  static constexpr std::string_view op_type() { return detail::op_blueprint<Op>.def->name; }

  /// The TensorType of its result.
  static constexpr OutputType output_type() { return {}; }

  /// What its result's elements are.
  static constexpr ElementType element_type() { return OutputType::element_type(); }

  /// The lengths of its result's axes.
  static constexpr auto shape() { return OutputType::shape(); }

  /// The number of its result's axes.
  static constexpr std::size_t rank() { return OutputType::rank(); }

  /// The number of its result's elements.
  static constexpr std::size_t volume() { return OutputType::volume(); }

  /// The Name of a leaf.
  static constexpr auto name()
    requires detail::LeafTraits<Op>::is_input || detail::LeafTraits<Op>::is_variable
  {
    return detail::LeafTraits<Op>::name;
  }

  /// A Hana tuple of the operations that this one reads.
  constexpr auto deps() const {
    return [this]<int... I>(std::integer_sequence<int, I...>) {
      return boost::hana::make_tuple(this->template dep<detail::Resolved<Deps>>(I)...);
    }(std::make_integer_sequence<int, sizeof...(Deps)>{});
  }

  /// A Hana map from Hana strings to this node's settings.
  constexpr auto attributes() const {
    return detail::hana_attributes<value_type>(Op{}, scalars.ref().fingerprint);
  }

  /// This node alone, as in `add(float[3], float[]) -> float[3]`.
  std::string to_string() const {
    detail::Text text = detail::concatenate(op_type(), "(");
    if (!blueprint.op->name.empty()) text << "\"" << blueprint.op->name << "\"";
    for (int i = 0; i < blueprint.arity; ++i) {
      text << (i == 0 ? "" : ", ") << *blueprint.deps[i]->type;
    }
    detail::Text settings;
    blueprint.op->attributes().describe(settings);
    if (!settings.empty()) text << (blueprint.arity == 0 ? "" : "; ") << settings;
    return std::string((text << ") -> " << OutputType::info).view());
  }

  /// Binds an input for one call: `plan(x = values)`.
  template <class Source>
    requires(detail::LeafTraits<Op>::is_input && !TensorExpression<Source>)
  constexpr auto operator=(Source&& source) const {
    return detail::bind<name(), OutputType>(std::forward<Source>(source));
  }

  /// Binds a braced list: `plan(x = {1, 2, 3})`.
  template <std::size_t Count>
    requires detail::LeafTraits<Op>::is_input
  constexpr auto operator=(value_type (&&values)[Count]) const {
    return detail::bind<name(), OutputType>(std::to_array(values));
  }

  /// Gives a size to one call: `plan(size_of<seq> = 7)`.
  template <std::integral Integer>
    requires detail::is_size<Op>
  constexpr auto operator=(Integer value) const {
    return detail::SizeBinding<Op>{detail::Index(value)};
  }

  // The rest is Tenon's own, and public only because a template argument can have nothing private.
  using Leaf = detail::LeafTraits<Op>;
  static constexpr int spelled = (detail::op_spelling<Op> + ... + detail::dep_spelling<Deps>);
  static constexpr int room = std::is_same_v<Op, detail::PlainScalar>
                                  ? 0
                                  : detail::room_for({detail::Resolved<Deps>::room...});
  static constexpr const detail::Blueprint* dep_blueprints[] = {
      &detail::Resolved<Deps>::blueprint..., nullptr};
  static constexpr detail::Blueprint blueprint{
      detail::mix(detail::op_blueprint<Op>.hash, detail::type_hash<OutputType>,
                  detail::Resolved<Deps>::blueprint.hash...),
      &detail::op_blueprint<Op>,
      &OutputType::info,
      detail::type_hash<OutputType>,
      sizeof...(Deps),
      dep_blueprints,
      room != detail::no_scalars};

  detail::Scalars<room> scalars{};

 private:
  template <class Dep>
  constexpr Dep dep(int index) const {
    Dep operation{};
    if constexpr (Dep::room != detail::no_scalars) {
      detail::extract_scalars(operation.scalars, blueprint, scalars.ref(), index);
    }
    return operation;
  }
};

namespace detail {

template <class T>
concept TypedExpression = TensorExpression<T> && !std::same_as<std::remove_cvref_t<T>, Symbol>;

/// A parameter, buffer or state.
template <class T>
concept VariableLeaf = TypedExpression<T> && std::remove_cvref_t<T>::Leaf::is_variable;

template <class E>
using OutputTypeOf = decltype(E::output_type());

}  // namespace detail
}  // namespace TENON_NAMESPACE
