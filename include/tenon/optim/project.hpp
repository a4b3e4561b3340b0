#pragma once

#include <boost/hana/at.hpp>
#include <boost/hana/flatten.hpp>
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

/// An update on its way through the projections: `Projected{update} | first | second`.
template <class Update>
struct Projected {
  Update update;
};

template <class Update, class Parameter, class Function>
constexpr auto operator|(const Projected<Update>& so_far,
                         [[maybe_unused]] const Projection<Parameter, Function>& projection) {
  if constexpr (assigns<Update, Parameter>) {
    const auto operands = so_far.update.deps();
    auto next =
        assign(boost::hana::at_c<0>(operands), projection.function(boost::hana::at_c<1>(operands)));
    return Projected<decltype(next)>{next};
  } else {
    return so_far;
  }
}

template <class Update>
constexpr auto projected(const Update& update, const auto&... projections) {
  return (Projected<Update>{update} | ... | projections).update;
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

}  // namespace optim
}  // namespace tenon
