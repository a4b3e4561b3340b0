#pragma once

#include <algorithm>
#include <boost/hana/at.hpp>
#include <boost/hana/flatten.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>
#include <concepts>
#include <cstddef>
#include <functional>
#include <vector>

#include <tenon/optim/step.hpp>

namespace TENON_NAMESPACE {
namespace detail {

template <class Parameter, class Function>
struct Projection {
  using Target = Parameter;

  Function function;
};

/// Whether `Update` is an assign to `Parameter`.
template <class Update, class Parameter>
inline constexpr bool assigns = false;
template <class Type, class Target, class Next, class Parameter>
inline constexpr bool assigns<Operation<ops::Assign, Type, Target, Next>, Parameter> =
    Resolved<Target>::blueprint.op->name == Parameter::name().view();

/// `update`, with the projection applied if it is an assign to that parameter.
template <class Update, class Parameter, class Function>
constexpr auto operator|(const Update& update,
                         [[maybe_unused]] const Projection<Parameter, Function>& projection) {
  if constexpr (assigns<Update, Parameter>) {
    const auto operands = update.deps();
    return assign(boost::hana::at_c<0>(operands),
                  projection.function(boost::hana::at_c<1>(operands)));
  } else {
    return update;
  }
}

constexpr auto projected(const auto& update, const auto&... projections) {
  return (update | ... | projections);
}

template <class T>
inline constexpr bool is_hana_tuple = false;
template <class... Each>
inline constexpr bool is_hana_tuple<boost::hana::tuple<Each...>> = true;

template <class T>
constexpr auto as_hana_tuple(const T& one_or_many) {
  if constexpr (is_hana_tuple<T>) {
    return one_or_many;
  } else {
    return boost::hana::make_tuple(one_or_many);
  }
}

template <class Parameter, class... Updates>
inline constexpr bool is_assigned = (assigns<Updates, Parameter> || ...);

}  // namespace detail

namespace optim {

/// For `project`: what a step would store in `parameter` goes through `function` first.
template <detail::VariableLeaf Parameter, class Function>
constexpr auto projection(const Parameter& /*parameter*/, const Function& function) {
  return detail::Projection<Parameter, Function>{function};
}

/// `step`, with the projections applied in order to the parameters' new values. The step is any of
/// the form `with_updates(loss, assign(parameter, next)...)`. A tuple stands for its projections.
template <detail::TypedExpression Step, class... Projections>
constexpr auto project([[maybe_unused]] const Step& step,
                       [[maybe_unused]] const Projections&... projections) {
  if constexpr (detail::any_rejected<Step, Projections...>) {
    return detail::Rejected{};
  } else if constexpr ((detail::is_hana_tuple<Projections> || ...)) {
    return boost::hana::unpack(
        boost::hana::flatten(boost::hana::make_tuple(detail::as_hana_tuple(projections)...)),
        [&](const auto&... each) { return project(step, each...); });
  } else {
    static_assert(Step::op_type() == detail::ops::WithUpdates::name,
                  "tenon: project: the first argument must be an optimiser's step");
    return boost::hana::unpack(
        step.deps(), [&]<class... Updates>(const auto& yielded, const Updates&... updates) {
          static_assert((detail::is_assigned<typename Projections::Target, Updates...> && ...),
                        "tenon: project: the step does not train a projection's parameter");
          return with_updates(yielded, detail::projected(updates, projections...)...);
        });
  }
}

/// A projection of a Symbol.
struct GraphProjection {
  Symbol parameter;
  std::function<Symbol(Symbol)> function;
};

/// `projection` of a Symbol.
template <class Function>
GraphProjection projection(Symbol parameter, const Function& function) {
  return {parameter, function};
}

/// `project` over Symbols. Throws GraphError if the step does not train a projection's parameter.
Symbol project(std::same_as<Symbol> auto step, const std::vector<GraphProjection>& projections) {
  using namespace detail;
  const Defined whole(step);
  if (whole.op->id != op_id<ops::WithUpdates>) {
    fail<GraphError>("project: the first argument must be an optimiser's step");
  }
  std::vector<Symbol> operands{whole[0]};
  HashMap positions;  // among the operands, by the variable's name
  for (int i = 1; i < whole.arity; ++i) {
    const Defined update(operands.emplace_back(whole[i]));
    if (update.op->id != op_id<ops::Assign> || !is_floating(update[0].element_type())) continue;
    positions.insert(name_of_trained(update[0]).hash(), i);
  }
  const auto position_of = [&positions](const GraphProjection& each) {
    const Text name = name_of_trained(each.parameter);
    const int found = positions.find(name.hash());
    if (found == none) {
      fail<GraphError>(concatenate("project: the step does not train '", name, "'"));
    }
    return std::size_t(found);
  };
  // All are checked first, since a projection may declare state.
  std::ranges::for_each(projections, position_of);
  for (const GraphProjection& each : projections) {
    Symbol& update = operands[position_of(each)];
    update = assign(each.parameter, each.function(Defined(update)[1]));
  }
  return emit_all<ops::WithUpdates>(operands);
}

/// An optimiser's step whose updates are projected, with each projection as an argument.
Symbol project(std::same_as<Symbol> auto step,
               const std::same_as<GraphProjection> auto&... projections) {
  return project(step, std::vector<GraphProjection>{projections...});
}

}  // namespace optim
}  // namespace TENON_NAMESPACE
