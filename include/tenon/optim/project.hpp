#pragma once

#include <boost/hana/at.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/optim/step.hpp>

namespace tenon {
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

template <class Update>
constexpr auto projected(const Update& update) {
  return update;
}

template <class Update, class Parameter, class Function>
constexpr auto projected(const Update& update,
                         [[maybe_unused]] const Projection<Parameter, Function>& first,
                         const auto&... rest) {
  if constexpr (assigns<Update, Parameter>) {
    const auto operands = update.deps();
    return projected(
        assign(boost::hana::at_c<0>(operands), first.function(boost::hana::at_c<1>(operands))),
        rest...);
  } else {
    return projected(update, rest...);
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
/// the form `with_updates(loss, assign(parameter, next)...)`.
template <detail::TypedExpression Step, class... Projections>
constexpr auto project([[maybe_unused]] const Step& step,
                       [[maybe_unused]] const Projections&... projections) {
  if constexpr (detail::any_rejected<Step, Projections...>) {
    return detail::Rejected{};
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

}  // namespace optim
}  // namespace tenon
