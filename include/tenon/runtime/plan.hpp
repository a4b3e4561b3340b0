#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>

#include <tenon/expr/program.hpp>
#include <tenon/runtime/call_rule.hpp>
#include <tenon/runtime/plan_base.hpp>

namespace tenon {
namespace detail {

/// Stands in for the Program of outputs whose error has been reported.
struct RejectedProgram {};

template <auto... Outputs>
consteval auto checked_program() {
  static_assert(sizeof...(Outputs) > 0 && (TypedExpression<decltype(Outputs)> && ...),
                "tenon: a plan's outputs are one or more typed expressions");
  if constexpr (any_rejected<decltype(Outputs)...>) {
    return RejectedProgram{};
  } else if constexpr (!ProgramOf<Outputs...>::verdict.ok()) {
    static_assert(sizeof(CompileError<ProgramOf<Outputs...>::verdict>) > 0);
    return RejectedProgram{};
  } else {
    return ProgramOf<Outputs...>{};
  }
}

template <auto... Outputs>
using CheckedProgram = decltype(checked_program<Outputs...>());

template <class... Types>
struct Results {
  static constexpr std::size_t count = sizeof...(Types);

  /// One view, or a tuple of them.
  static auto of(const PlanMemory& memory) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      if constexpr (count == 1) {
        return (memory.output<typename Types::value_type, Types::rank()>(I), ...);
      } else {
        return std::tuple{memory.output<typename Types::value_type, Types::rank()>(I)...};
      }
    }(std::make_index_sequence<count>{});
  }

  using type = decltype(of(std::declval<const PlanMemory&>()));
};

/// A typed plan, under a name that does not spell out its outputs.
template <class D, class Program, class Result>
class TypedPlan : public PlanBase<D, Program> {
 public:
  /// The bytes that hold its results and all that it computes on the way.
  static constexpr std::size_t arena_bytes = PlanBase<D, Program>::arena_bytes_of(Program::staged);

  /// Creates, in `ws`, the variables that are not there yet.
  explicit TypedPlan(Workspace& ws, const D& device = {})
      : PlanBase<D, Program>(Program::schedule(), ws, device) {}

  /// Runs it, with each input bound as `x = values`. The views returned are good until the next
  /// call.
  template <class... Args>
  typename Result::type operator()([[maybe_unused]] const Args&... args) & {
    using Rule = CallRule<Program, Args...>;
    if constexpr (Rule::verdict.ok()) {
      std::array<Argument, Rule::input_count> inputs;
      std::array<const Argument*, Result::count> targets{};
      (deposit<Rule>(args, inputs, targets), ...);
      this->run(inputs, targets);
    } else {
      static_assert(sizeof(CompileError<Rule::verdict>) > 0);
    }
    return Result::of(this->memory());
  }

  /// The views of a temporary plan would dangle. Name the plan, or use evaluate.
  template <class... Args>
  void operator()(const Args&...) && = delete;

 private:
  template <class Rule, class Arg>
  static void deposit(const Arg& arg, auto& inputs, auto& targets) {
    if constexpr (offer_of<Arg>.kind == Offer::Kind::input) {
      std::get<Rule::position_of(Arg::name)>(inputs) = argument_of(arg.source);
    } else {
      std::get<Arg::output>(targets) = &arg.target;
    }
  }
};

template <class D, class Result>
class TypedPlan<D, RejectedProgram, Result> {
 public:
  explicit TypedPlan(Workspace& /*ws*/, const D& /*device*/ = {}) {}
  typename Result::type operator()(const auto&... args);
};

}  // namespace detail

/// The compiled form of `Outputs` on a device. It owns its scratch memory, shares the variables of
/// a Workspace, and serves one thread at a time.
template <Device D, auto... Outputs>
class Plan : public detail::TypedPlan<D, detail::CheckedProgram<Outputs...>,
                                      detail::Results<detail::OutputTypeOf<decltype(Outputs)>...>> {
 public:
  using Plan::TypedPlan::TypedPlan;
};

/// Creates the variables that `Outputs` use and `ws` lacks, without making a plan.
template <auto... Outputs>
void declare(Workspace& ws) {
  using Program = detail::CheckedProgram<Outputs...>;
  if constexpr (!std::same_as<Program, detail::RejectedProgram>) {
    detail::WorkspaceAccess::declare(ws, Program::schedule());
  }
}

}  // namespace tenon
