#pragma once

#include <boost/hana/tuple.hpp>
#include <cstdint>
#include <type_traits>
#include <vector>

#include <tenon/expr/leaves.hpp>
#include <tenon/expr/parameters.hpp>
#include <tenon/ops/directives.hpp>

// What optimisers share. Each piece has a form for typed expressions and one for Symbols, so that
// a formula is written once for both.
namespace TENON_NAMESPACE::detail {

/// Stands for the element type of `x`. A Symbol stands for its own, and for its graph.
template <TypedExpression E>
constexpr std::type_identity<typename E::value_type> element_tag(const E& /*x*/) {
  return {};
}

constexpr Symbol element_tag(Symbol x) { return x; }

template <class T, class E>
constexpr auto as_element(const E& x, std::type_identity<T> /*tag*/) {
  if constexpr (std::same_as<T, typename E::value_type>) {
    return x;
  } else {
    return cast<T>(x);
  }
}

constexpr Symbol as_element(Symbol x, Symbol tag) { return ops::cast_to(x, tag.element_type()); }

/// A tensor of rank 0.
template <int Value, class T>
constexpr auto scalar_of(std::type_identity<T> /*tag*/) {
  return full<T(Value)>;
}

template <int Value>
Symbol scalar_of(Symbol tag) {
  return constant_of(tag.builder(), Value, tag.element_type());
}

/// A variable that a step reads and `ws.set` changes. As state that no plan writes, it is left out
/// of saved weights and kept by reset().
template <Name N, double Default, class T>
constexpr auto hyperparameter(std::type_identity<T> /*tag*/) {
  return state<N, T, init::constant(Default)>;
}

template <Name N, double Default>
Symbol hyperparameter(Symbol tag) {
  return leaf(tag.builder(), Role::state, N, {tag.element_type(), {}}, init::constant(Default));
}

/// A count that starts at zero.
template <Name N, class T>
constexpr auto counter(std::type_identity<T> /*tag*/) {
  return state<N, std::int64_t>;
}

template <Name N>
Symbol counter(Symbol tag) {
  return leaf(tag.builder(), Role::state, N, {ElementType::int64, {}}, {});
}

/// State of a parameter's type, starting at zero.
template <Name N, class T, auto... Dims>
constexpr auto state_like(TensorType<T, Dims...> /*type*/) {
  return state<N, T, Dims...>;
}

/// Zeros of the type of `x`.
template <TypedExpression E>
constexpr auto zeros_as(const E& /*x*/) {
  return []<class T, auto... Dims>(TensorType<T, Dims...>) {
    return zeros<T, Dims...>;
  }(E::output_type());
}

constexpr Symbol zeros_as(Symbol x) { return ops::zeros_like(x); }

/// The node behind a Symbol, which for a graph that was loaded or edited is not the Symbol's own.
class Defined {
 public:
  explicit Defined(Symbol value) : value_(value) {
    const auto [graph, node] = value.builder().definition(value.node());
    op = graph->nodes[node].op;
    arity = graph->nodes[node].arity;
    attributes = graph->attributes(node);
  }

  Symbol operator[](int i) const {
    return {value_.builder(), value_.builder().defined_operand(value_.node(), i)};
  }

  const OpDef* op;
  int arity;
  Attributes attributes;

 private:
  Symbol value_;
};

/// Throws GraphError unless `variable` is a floating parameter, buffer or state.
inline Text name_of_trained(Symbol variable) {
  const auto [graph, node] = variable.builder().definition(variable.node());
  if (graph->nodes[node].op->kind != OpKind::leaf || graph->label(node).role == Role::input ||
      !is_floating(graph->type(node).element)) {
    fail<GraphError>(concatenate("only a floating variable can be trained; got ",
                                 graph->op_name(node), " ", graph->type(node)));
  }
  return Text(graph->name(node));
}

/// What an optimiser keeps for one parameter: the state `Prefix` + its name.
template <Name Prefix, VariableLeaf Parameter>
constexpr auto slot(const Parameter& /*p*/) {
  return state_like<Prefix + Parameter::name()>(Parameter::output_type());
}

template <Name Prefix>
Symbol slot(Symbol p) {
  return leaf(p.builder(), Role::state, concatenate(Prefix.view(), name_of_trained(p)),
              {p.element_type(), p.shape()}, {});
}

/// A count that an optimiser keeps for one parameter, named likewise.
template <Name Prefix, VariableLeaf Parameter>
constexpr auto count_slot(const Parameter& /*p*/) {
  return state<Prefix + Parameter::name(), std::int64_t>;
}

template <Name Prefix>
Symbol count_slot(Symbol p) {
  return leaf(p.builder(), Role::state, concatenate(Prefix.view(), name_of_trained(p)),
              {ElementType::int64, {}}, {});
}

/// Assigns `next` to a parameter or to its state, unless the parameter gets no `gradient`.
constexpr auto update(const auto& gradient, const auto& variable, const auto& next) {
  return assign(variable, if_gradient(gradient, next, variable));
}

/// A limit, given as a number or as a tensor of rank 0, for use beside tensors of that element.
template <Operand Limit>
constexpr auto limit_as(const Limit& limit, const auto& tag) {
  if constexpr (std::same_as<Limit, Symbol>) {
    if (limit.rank() != 0) fail<GraphError>("a limit must be a number, or a tensor of rank 0");
    return as_element(limit, tag);
  } else if constexpr (TensorExpression<Limit>) {
    static_assert(Limit::rank() == 0, "tenon: a limit must be a number, or a tensor of rank 0");
    return as_element(limit, tag);
  } else {
    if (!(number_in(limit) > 0)) fail<GraphError>("a limit must be positive");
    return scalar_of<1>(tag) * limit;
  }
}

/// As an argument: `parameters(loss)`.
struct AllParameters {};

template <TypedExpression Loss, class Chosen>
constexpr auto chosen_for(const Loss& /*loss*/, const Chosen& /*chosen*/) {
  if constexpr (std::same_as<Chosen, AllParameters>) {
    return decltype(parameters(Loss{})){};
  } else {
    return Chosen{};
  }
}

/// Checks them first, so that a call that throws declares no state.
template <class = void>
std::vector<Symbol> chosen_for(Symbol loss, const std::vector<Symbol>& chosen) {
  if (loss.shape().squeezed().rank != 0 || !is_floating(loss.element_type())) {
    fail<GraphError>(concatenate("a loss must be a floating scalar; got ",
                                 TensorInfo{loss.element_type(), loss.shape()}));
  }
  if (chosen.empty()) fail<GraphError>("the loss has no parameters to train");
  for (const Symbol p : chosen) name_of_trained({loss.builder(), node_in(loss.builder(), p, {})});
  return chosen;
}

template <class = void>
std::vector<Symbol> chosen_for(Symbol loss, AllParameters /*all*/) {
  return chosen_for(loss, parameters(loss));
}

template <class Op>
Symbol emit_all(const std::vector<Symbol>& operands) {
  Builder& builder = operands.front().builder();
  Vector<int> inputs;
  for (const Symbol operand : operands) inputs.push(node_in(builder, operand, {}));
  return {builder, builder.apply(op_def<Op>, inputs.begin(), inputs.size(), no_attributes)};
}

/// The gradient `g` of `p`, plus that of an L2 penalty unless `Decay` is 0.
template <Name N, double Decay>
constexpr auto with_decay(const auto& g, [[maybe_unused]] const auto& p,
                          [[maybe_unused]] const auto& loss_tag) {
  if constexpr (Decay == 0) {
    return g;
  } else {
    return g + as_element(hyperparameter<N + ".weight_decay", Decay>(loss_tag), element_tag(p)) * p;
  }
}

/// Yields `value`, with the assigns in `each(p)` for every parameter, and then those in `last()`.
template <TypedExpression Value, VariableLeaf... Parameters>
constexpr auto with_each(const Value& value, const boost::hana::tuple<Parameters...>& /*trained*/,
                         [[maybe_unused]] const auto& each, const auto&... last) {
  return with_updates(value, each(Parameters{})..., last()...);
}

Symbol with_each(Symbol value, const std::vector<Symbol>& trained, const auto& each,
                 const auto&... last) {
  std::vector<Symbol> operands{value};
  for (const Symbol p : trained) operands.push_back(each(p));
  (operands.push_back(last()), ...);
  return emit_all<ops::WithUpdates>(operands);
}

/// The function that gives a parameter p, with the gradient g from `objective`, the value
/// `rule(p, g)`.
constexpr auto descent(const auto& objective, const auto& rule) {
  return [&](const auto& p) {
    const auto g = grad(objective, p);
    return update(g, p, rule(p, g));
  };
}

/// What an optimiser trains: `chosen`, or by default `parameters(loss)`.
template <class Loss>
constexpr auto trained_by(const Loss& loss, const auto& chosen) {
  auto trained = chosen_for(loss, chosen);
  static_assert(!std::same_as<decltype(trained), boost::hana::tuple<>> || any_rejected<Loss>,
                "tenon: the loss has no parameters to train");
  return trained;
}

}  // namespace TENON_NAMESPACE::detail
