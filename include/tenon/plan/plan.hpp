#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <tuple>
#include <utility>

#include <tenon/expr/program.hpp>
#include <tenon/plan/call_rule.hpp>
#include <tenon/plan/fast_call.hpp>
#include <tenon/plan/plan_base.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Stands in for the Program of outputs that have an error, so that it is the only one reported.
struct RejectedProgram {};

template <class D, auto... Outputs>
consteval auto checked_program() {
  static_assert(sizeof...(Outputs) > 0 && (TypedExpression<decltype(Outputs)> && ...),
                "tenon: a plan's outputs are one or more typed expressions");
  if constexpr (any_rejected<decltype(Outputs)...>) {
    return RejectedProgram{};
  } else {
    return ProgramFor<target_of<D>, Outputs...>{};
  }
}

/// Whether a pass rejects outputs whose ops were all accepted. Users of this report the error
/// themselves, since each level of nesting adds lines to it.
template <Target For, auto... Outputs>
consteval bool fails_a_pass() {
  if constexpr (any_rejected<decltype(Outputs)...>) {
    return false;
  } else {
    return !ProgramFor<For, Outputs...>::verdict.ok();
  }
}

template <class... Types>
struct Results {
  static constexpr std::size_t count = sizeof...(Types);

  using Tuple = std::tuple<TensorView<typename Types::value_type, Types::rank()>...>;
  using Views = std::conditional_t<count == 1, std::tuple_element_t<0, Tuple>, Tuple>;

  static Views of(const CallBinder& binder) {
    return gather([&]<class Type, std::size_t I>() {
      return binder.output<typename Type::value_type, Type::rank()>(int(I));
    });
  }

  template <class Program>
  TENON_INLINE static Views of(const FastCall<Program>& call) {
    return gather([&]<class Type, std::size_t I>() TENON_INLINE_LAMBDA {
      using T = typename Type::value_type;
      constexpr Dims dims = Type::info.shape.largest();
      return TensorView<T, Type::rank()>(static_cast<const T*>(call.template result<I>()), dims);
    });
  }

 private:
  TENON_INLINE static Views gather(const auto& view) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) TENON_INLINE_LAMBDA {
      return Views { view.template operator()<Types, I>()... };
    }(std::make_index_sequence<count>{});
  }
};

/// A typed plan, under a name that does not spell out its outputs.
///
/// Only function bodies read the program's schedule. g++ compiles those last and one at a time, and
/// so can free what the passes of one program left behind before it runs those of the next.
template <class D, class Program, class Result>
class TypedPlan : public PlanBase<D, Program> {
 public:
  /// The bytes that hold its results and all that it computes on the way.
  static constexpr std::size_t arena_bytes = PlanBase<D, Program>::arena_bytes_of(Program::staged);

  TENON_SETUP TypedPlan(Workspace& ws, const D& device)
      : PlanBase<D, Program>((announce_compilation(device), Program::schedule()), ws, device) {}

  /// Runs it, with each input bound as `x = values`. The views returned are good until the next
  /// call.
  template <class... Args>
  TENON_INLINE auto operator()([[maybe_unused]] const Args&... args) &
#ifndef __clang__  // which traces an error to the user's line only if it has to deduce this
      -> Result::Views
#endif
  {
    using Rule = CallRule<Program, Args...>;
    if constexpr (!Program::verdict.ok()) {
      // The constructor has reported it.
    } else if constexpr (!Rule::verdict.ok()) {
      static_assert(sizeof(CompileError<Rule::verdict>) > 0);
    } else if constexpr (!FastCall<Program>::is_possible || TypedPlan::runs_remotely ||
                         is_distributed<D>) {
      return call_by_binder<Rule>(args...);
    } else if constexpr (Program::staged.steps.size() == 1) {
      return call_fast<Rule>(args...);  // so short that a call of a function would show
    } else {
      return call_fast_out_of_line<Rule>(args...);
    }
    return Result::of(this->binder());
  }

  /// Does not compile. A deleted function could not say why.
  template <class... Args>
  auto operator()(const Args&... /*args*/) && {
    static_assert(sizeof...(Args) == std::dynamic_extent,
                  "tenon: call: a temporary plan cannot be called, since its views would dangle; "
                  "name the plan, or use evaluate");
    return Result::of(this->binder());
  }

 private:
  template <class Rule>
  TENON_INLINE Result::Views call_fast(const auto&... args) {
    FastCall<Program> call;
    if (!call.accept(this->binder(), inputs_among<Rule>(args...), targets_among(in_full(args)...)))
        [[unlikely]] {
      return call_by_binder<Rule>(args...);
    }
    const RunningFlag::Hold hold(this->running(), /*exact=*/false);
    call.run(this->binder(), this->executor());
    return Result::of(call);
  }

  template <class Rule>
  Result::Views call_fast_out_of_line(const auto&... args) {
    return call_fast<Rule>(args...);
  }

  /// Out of line, so that a FastCall sets up no stack frame for it.
  template <class Rule>
  TENON_NOINLINE Result::Views call_by_binder(const auto&... args) {
    this->run(inputs_among<Rule>(args...), targets_among(in_full(args)...), sizes_among(args...));
    return Result::of(this->binder());
  }

  template <class Rule>
  TENON_INLINE static auto inputs_among(const auto&... args) {
    return [&]<std::size_t... Input>(std::index_sequence<Input...>) TENON_INLINE_LAMBDA {
      return std::array<Argument, sizeof...(Input)>{
          argument_of(std::get<Rule::offer_for(Input)>(std::tie(args...)).source)...};
    }(std::make_index_sequence<Rule::input_count>{});
  }

  TENON_INLINE static auto targets_among([[maybe_unused]] const auto&... args) {
    std::array<const Argument*, Result::count> targets{};
    (note_target(args, targets), ...);
    return targets;
  }

  template <class... Args>
  TENON_INLINE static auto sizes_among([[maybe_unused]] const Args&... args) {
    std::array<GivenSize, (0U + ... + (offer_of<Args>.kind == Offer::Kind::size))> sizes{};
    [[maybe_unused]] GivenSize* next = sizes.data();
    (note_size(args, next), ...);
    return sizes;
  }

  template <class Arg>
  TENON_INLINE static void note_size([[maybe_unused]] const Arg& arg,
                                     [[maybe_unused]] GivenSize*& next) {
    if constexpr (offer_of<Arg>.kind == Offer::Kind::size)
      *next++ = {Arg::size.size_name(), arg.value};
  }

  template <class Arg>
  TENON_INLINE static void note_target([[maybe_unused]] const Arg& arg,
                                       [[maybe_unused]] auto& targets) {
    if constexpr (offer_of<Arg>.kind == Offer::Kind::output) {
      std::get<Arg::output>(targets) = &arg.target;
    }
  }
};

/// Accepts whatever a program goes on to do with its plan, and with results of any rank.
template <class D, class... Types>
class TypedPlan<D, RejectedProgram, Results<Types...>> {
 public:
  static constexpr std::size_t arena_bytes = 0;

  TypedPlan(Workspace& /*ws*/, const D& /*device*/) {}

  static void reset(std::string_view /*scope*/ = {}) {}
  static void use_weights(const Workspace& /*other*/) {}
  static PreparedWeights prepare_weights(const Workspace& /*other*/) { return {}; }
  static void swap_weights(PreparedWeights& /*weights*/) {}
  static PlanState capture_state(const auto&... /*state*/) { return {}; }
  static void restore_state(const PlanState& /*state*/) {}
  static std::size_t kernel_count() { return 0; }
  static std::string explain() { return {}; }

  auto operator()(const auto&... /*args*/) {
    if constexpr (sizeof...(Types) == 1) {
      return (TensorView<typename Types::value_type>(), ...);
    } else {
      return std::tuple{TensorView<typename Types::value_type>()...};
    }
  }
};

template <class D, auto... Outputs>
using TypedPlanOf = TypedPlan<D, decltype(checked_program<D, Outputs...>()),
                              Results<OutputTypeOf<decltype(Outputs)>...>>;

}  // namespace detail

/// The compiled form of `Outputs` on a device. It owns its scratch memory, shares the variables of
/// a Workspace, and serves one thread at a time.
template <Device D, auto... Outputs>
class Plan : public detail::TypedPlanOf<D, Outputs...> {
 public:
  /// Creates, in `ws`, the variables that are not there yet. It is constexpr so that clang
  /// instantiates it at once, while an error can still be traced to the user's line.
  constexpr explicit Plan(Workspace& ws, const D& device = {})
      : detail::TypedPlanOf<D, Outputs...>(ws, device) {
    if constexpr (detail::fails_a_pass<detail::target_of<D>, Outputs...>()) {
      static_assert(sizeof(detail::CompileError<detail::ProgramOf<Outputs...>::verdict>) > 0);
    }
  }
};

/// Creates the variables that `Outputs` use and `ws` lacks, without making a plan.
template <auto... Outputs>
void declare([[maybe_unused]] Workspace& ws) {
  if constexpr (detail::fails_a_pass<detail::Target::cpu, Outputs...>()) {
    static_assert(sizeof(detail::CompileError<detail::ProgramOf<Outputs...>::verdict>) > 0);
  } else if constexpr (!detail::any_rejected<decltype(Outputs)...>) {
    detail::WorkspaceAccess::declare(ws, detail::ProgramOf<Outputs...>::schedule());
  }
}

}  // namespace TENON_NAMESPACE
