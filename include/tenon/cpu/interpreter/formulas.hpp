#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <tenon/cpu/interpreter/tile.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/ops/registry.hpp>

// Common runs of float arithmetic, which a run-time kernel computes in one pass over a tile. Each
// op rounds as it would alone, so a formula changes the speed and no bit.
namespace TENON_NAMESPACE::detail::cpu {

/// A line of a kernel's body, with the earlier ones that it computes on the way.
struct FusedLine {
  FormulaLoop formula = nullptr;
  bool is_absorbed = false;
  int arity = 0;
  int arguments[most_tile_arguments]{};

  std::span<const int> reads() const { return {arguments, std::size_t(arity)}; }
};

namespace formula {

/// An attempt to lay a formula over the lines that end at one of a body.
struct Match {
  static constexpr int most_ops = 12;

  std::span<const Instruction> body;
  int arguments[most_tile_arguments]{none, none, none, none, none, none};
  int lines[most_ops]{};  // of its ops, from the last on
  int line_count = 0;

  std::span<const int> inner_lines() const { return {lines + 1, lines + line_count}; }

  /// Whether nothing else needs the lines on the way, given how often the body reads each. Several
  /// parts of a formula may lie on one line.
  bool is_closed(std::span<const int> uses) const {
    const auto reads_of = [&](int inner) {
      std::ptrdiff_t count = 0;
      for (const int* at = lines; at != lines + line_count; ++at) {
        const Instruction& reader = body[std::size_t(*at)];
        if (std::find(lines, at, *at) != at) continue;
        count += std::count(reader.arguments, reader.arguments + reader.arity, inner);
      }
      return count;
    };
    return std::ranges::all_of(inner_lines(), [&](int line) {
      return body[std::size_t(line)].section == body[std::size_t(lines[0])].section &&
             reads_of(line) == uses[std::size_t(line)] && std::ranges::count(arguments, line) == 0;
    });
  }
};

/// Argument I. The first three may differ from pack to pack, and the rest may not.
template <int I>
struct Argument {
  static constexpr bool has_long_chain = false;
  static constexpr int reads = 1 << I;

  static bool match(Match& found, int line) {
    if (found.arguments[I] == none) found.arguments[I] = line;
    return found.arguments[I] == line &&
           (I < varying_tile_arguments || found.body[std::size_t(line)].section == 0);
  }

  TENON_INLINE static auto value(const auto& read) { return read(Fixed<I>{}); }
};

/// In a formula, Equal compares the int32s that number the taps of a pool.
template <class Op>
inline constexpr bool takes_integers = std::same_as<Op, ops::Equal>;

/// Whether an op of a formula takes operands of this type. All travel as the bits of floats.
template <class Op>
constexpr bool takes(ElementType element) {
  if (element == ElementType::int32) return takes_integers<Op> || std::same_as<Op, ops::Where>;
  return element == ElementType::float32 && !takes_integers<Op>;
}

/// An op on batches, or on each half of Twins unless it takes those in step.
template <class Op, class First>
TENON_INLINE auto in_step(First first, auto... rest) {
  using vector_math::opaque, vector_math::Twin;
  if constexpr (vector_math::is_twin<First> && Op::cost != Cost::long_chain) {
    return Twin(in_step<Op>(first.first, rest.first...), in_step<Op>(first.second, rest.second...));
  } else if constexpr (takes_integers<Op>) {
    return compute<Op, std::int32_t, typename First::arch_type>(
        xsimd::bitwise_cast<std::int32_t>(first), xsimd::bitwise_cast<std::int32_t>(rest)...);
  } else if constexpr (std::same_as<decltype(Op::compute(PackMath{}, first, rest...)), First>) {
    return opaque(Op::compute(PackMath{}, first, rest...));  // or the compiler might fuse it
  } else {
    return Op::compute(PackMath{}, first, rest...);
  }
}

template <class Op, class... Operands>
struct Apply {
  static constexpr bool has_long_chain =
      Op::cost == Cost::long_chain || (Operands::has_long_chain || ...);
  static constexpr int reads = (Operands::reads | ...);

  static bool match(Match& found, int at) {
    const Instruction& line = found.body[std::size_t(at)];
    if (line.action != Action::compute || line.bits != op_id<Op>) return false;
    if (!takes<Op>(found.body[std::size_t(line.arguments[line.arity - 1])].element)) return false;
    found.lines[found.line_count++] = at;
    const Match before = found;
    const auto in_order = [&](int swap) {
      found = before;
      int i = 0;
      return (Operands::match(found, line.arguments[i++ ^ swap]) && ...);
    };
    constexpr bool commutes = std::same_as<Op, ops::Add> || std::same_as<Op, ops::Mul>;
    return in_order(0) || (commutes && in_order(1));
  }

  TENON_INLINE static auto value(const auto& read) { return in_step<Op>(Operands::value(read)...); }
};

using A = Argument<0>;
using B = Argument<1>;
using C = Argument<2>;
using U = Argument<3>;
using V = Argument<4>;
using W = Argument<5>;

template <class X, class Y>
using Add = Apply<ops::Add, X, Y>;
template <class X, class Y>
using Sub = Apply<ops::Sub, X, Y>;
template <class X, class Y>
using Mul = Apply<ops::Mul, X, Y>;
template <class X, class Y>
using Div = Apply<ops::Div, X, Y>;
template <class X, class Y>
using Max = Apply<ops::Maximum, X, Y>;
template <class X, class Low, class High>
using Clamp = Apply<ops::Minimum, Max<X, Low>, High>;

/// `Count` packs from number `first` on, as Twins.
template <class Arch, int Count>
TENON_INLINE auto read_packs(Run run, Index first) {
  if constexpr (Count == 1) {
    return read_pack<float, Arch>(run, first);
  } else {
    return vector_math::Twin(read_packs<Arch, Count / 2>(run, first),
                             read_packs<Arch, Count / 2>(run, first + Count / 2));
  }
}

template <int Count>
TENON_INLINE auto repeated(auto pack) {
  if constexpr (Count == 1) {
    return pack;
  } else {
    return vector_math::Twin(repeated<Count / 2>(pack), repeated<Count / 2>(pack));
  }
}

template <class Arch, int Count>
TENON_INLINE void write_packs(std::byte* to, Index first, auto value) {
  if constexpr (Count == 1) {
    write_pack<Arch>(to, first, value);
  } else {
    write_packs<Arch, Count / 2>(to, first, value.first);
    write_packs<Arch, Count / 2>(to, first + Count / 2, value.second);
  }
}

/// Computes `count` packs, of which `read(argument, packs, first)` gives the arguments.
template <class Formula, class Arch>
TENON_INLINE void compute_all(std::byte* result, Index count, const auto& read) {
  const auto compute_from = [&]<int Count>(Fixed<Count> packs, Index i) TENON_INLINE_LAMBDA {
    const auto value = [&](auto argument) TENON_INLINE_LAMBDA { return read(argument, packs, i); };
    write_packs<Arch, Count>(result, i, Formula::value(value));
  };
  constexpr int together = 4;
  Index i = 0;
  for (; i + together <= count; i += together) compute_from(Fixed<together>{}, i);
  for (; i < count; ++i) compute_from(Fixed<1>{}, i);
}

template <class Formula, class Arch>
void run(const TileLine& line, const Patch& patch, std::byte* to, Index row_step) {
  using Batch = xsimd::batch<float, Arch>;
  const auto first_of = [&](int i) { return Run{patch.argument(line, i).packs, 0}; };
  const Run u = first_of(3);
  const Run v = first_of(4);
  const Run w = first_of(5);
  const auto loop = [&](std::byte* result, Index count, Run a, Run b, Run c) TENON_INLINE_LAMBDA {
    const Run runs[] = {a, b, c, u, v, w};
    // A bias and an activation are common, and quick enough to be held up by their loads.
    if constexpr (!Formula::has_long_chain) {
      const auto varies = [&](int i) {
        return (Formula::reads >> i & 1) != 0 && runs[i].step != 0;
      };
      if (a.step == Index{sizeof(Batch)} && !varies(1) && !varies(2)) {
        Batch still[most_tile_arguments];
        TENON_UNROLL(8)
        for (int i = 1; i < most_tile_arguments; ++i) still[i] = read_pack<float, Arch>(runs[i], 0);
        return compute_all<Formula, Arch>(
            result, count, [&](auto argument, auto packs, Index i) TENON_INLINE_LAMBDA {
              if constexpr (argument == 0) {
                return read_packs<Arch, packs>({a.packs, sizeof(Batch)}, i);
              } else {
                return repeated<packs>(still[argument]);
              }
            });
      }
    }
    compute_all<Formula, Arch>(result, count,
                               [&](auto argument, auto packs, Index i) TENON_INLINE_LAMBDA {
                                 return read_packs<Arch, packs>(runs[argument], i);
                               });
  };
  for_each_run(line, patch, to, row_step, loop);
}

template <class... Formulas>
struct List {
  template <class Formula>
  static constexpr bool has = (std::same_as<Formula, Formulas> || ...);

  /// The loop of the first formula that fits at line `at`, as `found` then tells, or null.
  template <class Arch>
  static FormulaLoop find(Match& found, int at, std::span<const int> uses) {
    struct Entry {
      bool (*match)(Match&, int);
      FormulaLoop loop;
    };
    for (const auto& [match, loop] : {Entry{Formulas::match, run<Formulas, Arch>}...}) {
      found = {found.body};
      if (match(found, at) && found.is_closed(uses)) return loop;
    }
    return nullptr;
  }
};

template <class X>
using Gate = Add<Apply<ops::Erf, Mul<X, C>>, U>;

// GELU, as Tenon and each of PyTorch's exporters write it.
template <class X>
using Gelu = Mul<Mul<X, V>, Gate<X>>;
template <class X>
using TracedGelu = Mul<Mul<X, Gate<X>>, V>;
template <class X>
using ExportedGelu = Mul<X, Mul<V, Gate<X>>>;

template <class X>
using Silu = Mul<X, Apply<ops::Sigmoid, X>>;
template <class X>
using Hardswish = Mul<X, Mul<Clamp<Add<X, C>, U, V>, W>>;

template <class Test, class X, class Y, class Then, class Else>
using Select = Apply<ops::Where, Apply<Test, X, Y>, Then, Else>;

using Biased = Add<A, B>;

/// Of two that may end at one line, the larger comes first.
using All = List<
    // Activations, of which most follow a bias
    Gelu<Biased>, TracedGelu<Biased>, ExportedGelu<Biased>, Silu<Biased>, Hardswish<Biased>,
    Silu<A>, Hardswish<A>, Max<Add<Biased, C>, U>, Max<Biased, C>, Clamp<A, B, C>,
    Max<Max<A, B>, C>,
    // Gates
    Apply<ops::Tanh, Add<Mul<A, B>, C>>, Apply<ops::Tanh, Biased>, Apply<ops::Sigmoid, Biased>,
    // The gradients of ReLU and of max pooling
    Select<ops::LessEqual, A, B, U, C>,
    Select<ops::Attains, A, B, U, Select<ops::Attains, C, B, V, W>>,
    Select<ops::Attains, A, B, U, C>, Select<ops::Equal, A, C, B, U>,
    // Quantisation
    Add<Apply<ops::RoundToEven, Div<A, B>>, C>,
    // Softmax and norms
    Apply<ops::Exp, Sub<A, B>>, Mul<Sub<A, B>, C>,
    // Moving averages, and Adam's step
    Add<Mul<A, U>, Mul<Mul<B, B>, V>>, Add<Mul<A, C>, Mul<B, U>>,
    Sub<C, Div<Mul<A, U>, Add<Mul<Apply<ops::Sqrt, B>, V>, W>>>,
    // Any two sums or products, and a scaled query
    Add<Mul<A, B>, C>, Add<Biased, C>, Mul<Biased, C>, Div<Biased, C>, Mul<Mul<A, B>, C>,
    // Single ops
    Add<A, B>, Sub<A, B>, Mul<A, B>, Max<A, B>, Apply<ops::Erf, A>, Apply<ops::Exp, A>,
    Apply<ops::Sigmoid, A>, Apply<ops::Tanh, A>>;

/// Whether an op on floats is a formula by itself.
template <class Op>
inline constexpr bool is_formula = All::has<Apply<Op, A>> || All::has<Apply<Op, A, B>>;

}  // namespace formula

/// The lines of a body, with formulas laid over it from the last line to the first.
template <class Arch>
std::vector<FusedLine> with_formulas(std::span<const Instruction> body) {
  std::vector<int> uses(body.size());
  for (const Instruction& line : body) {
    for (int i = 0; i < line.arity; ++i) ++uses[std::size_t(line.arguments[i])];
  }
  std::vector<FusedLine> lines(body.size());
  for (std::size_t at = body.size(); at-- > 0;) {
    FusedLine& line = lines[at];
    if (line.is_absorbed) continue;
    formula::Match found{body};
    line.formula = formula::All::find<Arch>(found, int(at), uses);
    if (line.formula) {
      line.arity = most_tile_arguments;
      std::ranges::replace_copy(found.arguments, line.arguments, none, found.arguments[0]);
      for (const int inner : found.inner_lines()) lines[std::size_t(inner)].is_absorbed = true;
    } else {
      line.arity = body[at].arity;
      std::ranges::copy(body[at].arguments, line.arguments);
    }
  }
  return lines;
}

}  // namespace TENON_NAMESPACE::detail::cpu
