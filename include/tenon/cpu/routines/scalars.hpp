#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/routines/call.hpp>
#include <tenon/cpu/simd/pack.hpp>
#include <tenon/ops/scalar_program.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// As VectorMath, on single numbers.
struct ScalarMath {
  TENON_INLINE static auto multiply(auto a, auto b) { return a * b; }
  TENON_INLINE static auto divide(auto a, auto b) { return a / b; }
  TENON_INLINE static auto negate(auto x) { return -x; }
  TENON_INLINE static auto abs(auto x) { return std::abs(x); }
  TENON_INLINE static auto maximum(auto a, auto b) { return a > b || std::isnan(a) ? a : b; }
  TENON_INLINE static auto minimum(auto a, auto b) { return a < b || std::isnan(a) ? a : b; }
  TENON_INLINE static auto select(auto condition, auto a, auto b) { return condition != 0 ? a : b; }
};

/// Runs the lines of a ScalarProgram. Line i leaves its value in `values[i]`.
template <class Arch, class T>
struct ScalarLines {
  using Batch = xsimd::batch<T, Arch>;
  using Step = void (*)(const Instruction* lines, int at, T* values, T* const* operands);

  /// How many calls of a function start at line `at`: 0 if an earlier line has made this one.
  static constexpr int calls_from(const Instruction* lines, int at) {
    const auto is_alike = [&](int other) {
      return other >= 0 && lines[other].action == Action::compute &&
             lines[other].bits == lines[at].bits && lines[other].section == lines[at].section;
    };
    if (lines[at].section % 2 == 0) return 1;
    int before = 0;
    while (is_alike(at - before - 1)) ++before;
    int count = 0;
    while (before % int(Batch::size) == 0 && count < int(Batch::size) && is_alike(at + count))
      ++count;
    return count;
  }

  /// How many of the `count` lines the store at `at` does the work of. Elements go out in whole
  /// vectors where they can, since a kernel's load would have to wait for single ones.
  static constexpr int stores_from(const Instruction* lines, int count, int at) {
    constexpr int lanes = Batch::size;
    const int lane = lines[at].section % lanes;
    const int last = at - lane + lanes - 1;
    const bool is_whole = last < count && lines[last].section - lines[at].section == last - at;
    return !is_whole ? 1 : lane == 0 ? lanes : 0;
  }

  /// It does the work of `Calls` lines.
  template <Action A, Hash Op, int Calls>
  TENON_INLINE static void step(const Instruction* lines, int at, T* values, T* const* operands) {
    const Instruction& line = lines[at];
    if constexpr (A == Action::constant) {
      values[at] = T(from_bits<double>(line.bits));
    } else if constexpr (A == Action::load) {
      values[at] = operands[line.operand][line.bits];
    } else if constexpr (A == Action::store) {
      T* const to = operands[line.operand] + line.bits;
      if constexpr (Calls == 1) *to = values[line.arguments[0]];
      if constexpr (Calls > 1) gather(lines + at, Calls, 0, values).store_unaligned(to);
    } else if constexpr (ops::ScalarProgram::Plain::index_of(Op) != none) {
      using Plain = ops::ScalarProgram::Plain::Find<Op>;
      constexpr bool is_logic = ops::OpList<ops::And, ops::Or, ops::Not>::index_of(Op) != none;
      using Operand = std::conditional_t<is_logic, bool, T>;
      values[at] = [&]<int... I>(std::integer_sequence<int, I...>) TENON_INLINE_LAMBDA {
        return T(Plain::compute(ScalarMath{}, Operand(values[line.arguments[I]])...));
      }(std::make_integer_sequence<int, Plain::arity>{});
    } else if constexpr (Calls > 0) {
      call<ops::ScalarProgram::Functions::Find<Op>>(lines, at, values, Calls);
    }
  }

  /// The Step for a line that is known only at run time.
  static Step step_for(const Instruction* lines, int at) {
    const Instruction& line = lines[at];
    if (line.action == Action::constant) return step<Action::constant, 0, 1>;
    if (line.action == Action::load) return step<Action::load, 0, 1>;
    if (line.action == Action::store) return step<Action::store, 0, 1>;
    Step found = step<Action::compute, 0, 0>;
    ops::ScalarProgram::Plain::visit(
        line.bits, [&]<class Op>(Op /*op*/) { found = step<Action::compute, op_id<Op>, 1>; });
    if (calls_from(lines, at) == 0) return found;
    ops::ScalarProgram::Functions::visit(line.bits, [&]<class Op>(Op /*op*/) {
      found = [](const Instruction* all, int first, T* values, T* const* /*operands*/) {
        call<Op>(all, first, values, calls_from(all, first));
      };
    });
    return found;
  }

 private:
  /// Argument `i` of each of `count` lines. Other lanes repeat the first.
  TENON_INLINE static Batch gather(const Instruction* lines, int count, int i, const T* values) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) TENON_INLINE_LAMBDA {
      return Batch(values[lines[Lane < count ? Lane : 0].arguments[i]]...);
    }(std::make_integer_sequence<int, Batch::size>{});
  }

  template <class Op>
  TENON_INLINE static void call(const Instruction* lines, int first, T* values, int count) {
    const Batch a = gather(lines + first, count, 0, values);
    T results[Batch::size];
    if constexpr (std::same_as<Op, ops::Sin> || std::same_as<Op, ops::Cos>) {
      vector_math::sinusoid<std::same_as<Op, ops::Cos>>(a).store_unaligned(results);
    } else if constexpr (Op::arity == 1) {
      Op::compute(PackMath{}, a).store_unaligned(results);
    } else {
      Op::compute(PackMath{}, a, gather(lines + first, count, 1, values)).store_unaligned(results);
    }
    TENON_UNROLL(16)
    for (int lane = 0; lane < count; ++lane) values[first + lane] = results[lane];
  }
};

/// A typed program has the lines inlined, so that their values are the compiler's to place. A Graph
/// calls a table of Steps.
template <class Arch>
struct RoutineCode<ops::ScalarProgram, Arch> {
  static Index scratch_bytes(const RoutineCall<RunTimeProgram>& call) {
    return call.setting<1>() * Index{sizeof(double)};
  }

  static Index table_bytes(const RoutineCall<RunTimeProgram>& call) {
    return call.setting<1>() * Index{sizeof(void (*)())};
  }

  static void fill_table(const RoutineCall<RunTimeProgram>& call) {
    call.visit_floating<0>([&]<class T>(T /*zero*/) {
      auto* const steps = static_cast<typename ScalarLines<Arch, T>::Step*>(call.table());
      for (int at = 0; at < call.setting<1>(); ++at) {
        steps[at] = ScalarLines<Arch, T>::step_for(lines_of(call), at);
      }
    });
  }

  static void run(const RoutineCall<RunTimeProgram>& call) {
    call.visit_floating<0>([&]<class T>(T /*zero*/) {
      T* operands[most_host_operands];
      for (int i = 0; i < most_host_operands; ++i) operands[i] = call.data<T>(i);
      const auto* const steps = static_cast<typename ScalarLines<Arch, T>::Step*>(call.table());
      const Instruction* const lines = lines_of(call);
      T* const values = static_cast<T*>(call.scratch());
      for (int at = 0, count = int(call.setting<1>()); at < count; ++at) {
        steps[at](lines, at, values, operands);
      }
    });
  }

  template <class Program, int At>
  TENON_INLINE static void run(const RoutineCall<Program, At>& call) {
    constexpr HostCall own = Program::staged.host_calls[At];
    using T = ElementOf<Program::staged.types[own.types[0]].element>;
    [&]<int... I>(std::integer_sequence<int, I...>) TENON_INLINE_LAMBDA {
      T* const operands[] = {call.template data<T>(I)...};
      run_lines<Program, int(own.settings[0])>(
          operands, std::make_integer_sequence<int, int(own.settings[1])>{});
    }(std::make_integer_sequence<int, own.arity + 1>{});
  }

 private:
  static const Instruction* lines_of(const RoutineCall<RunTimeProgram>& call) {
    return call.schedule().instructions.begin() + call.setting<0>();
  }

  template <class Program, int First, class T, int... I>
  TENON_INLINE_LATE static void run_lines(T* const* operands,
                                          std::integer_sequence<int, I...> /*all*/) {
    using Lines = ScalarLines<Arch, T>;
    constexpr const Instruction* lines = Program::instructions() + First;
    T values[sizeof...(I)];
    [[maybe_unused]] const bool in_order[] = {
        (Lines::template step<
             lines[I].action, (lines[I].action == Action::compute ? lines[I].bits : 0),
             (lines[I].action == Action::store ? Lines::stores_from(lines, sizeof...(I), I)
                                               : Lines::calls_from(lines, I))>(lines, I, values,
                                                                               operands),
         true)...};
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
