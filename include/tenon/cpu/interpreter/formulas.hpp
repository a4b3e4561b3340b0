#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <tenon/cpu/interpreter/tile.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/ops/registry.hpp>

// Common runs of float arithmetic, which a run-time kernel computes in one pass over a tile. Each
// op rounds as it would alone, so a formula changes the speed and no bit.
namespace tenon::detail::cpu {

/// A line of a kernel's body, with the earlier ones that it computes on the way.
struct FusedLine {
  PackLoop loop = nullptr;  // of a formula
  bool is_absorbed = false;
  int arity = 0;
  int arguments[most_tile_arguments]{};

  std::span<const int> reads() const { return {arguments, std::size_t(arity)}; }
};

namespace formula {

/// An attempt to lay a formula over the lines that end at one of a body.
struct Match {
  std::span<const Instruction> body;
  std::span<const int> uses;  // of each line
  int root;
  int arguments[most_tile_arguments]{};
  int arity = 0;
  int absorbed[most_tile_arguments + 2]{};
  int absorbed_count = 0;
};

/// Argument I. The first three may differ from pack to pack, and the rest may not.
template <int I>
struct Argument {
  static constexpr bool has_long_chain = false;

  static bool match(Match& found, int line) {
    found.arguments[I] = line;
    found.arity = (std::max)(found.arity, I + 1);
    return I < varying_tile_arguments || found.body[std::size_t(line)].section == 0;
  }

  TENON_INLINE static auto value(const auto& read) { return read(Fixed<I>{}); }
};

/// An op on batches, or on each half of Twins unless it takes those in step.
template <class Op, class Value>
TENON_INLINE Value in_step(Value first, auto... rest) {
  if constexpr (vector_math::is_twin<Value> && Op::cost != Cost::long_chain) {
    return {in_step<Op>(first.first, rest.first...), in_step<Op>(first.second, rest.second...)};
  } else {
    using vector_math::opaque;
    return opaque(Value(Op::compute(PackMath{}, first, rest...)));
  }
}

template <class Op, class... Operands>
struct Apply {
  static constexpr bool has_long_chain =
      Op::cost == Cost::long_chain || (Operands::has_long_chain || ...);

  static bool match(Match& found, int at) {
    const Instruction& line = found.body[std::size_t(at)];
    if (line.action != Action::compute || line.bits != op_id<Op>) return false;
    if (at != found.root) {
      const int section = found.body[std::size_t(found.root)].section;
      if (found.uses[std::size_t(at)] != 1 || line.section != section) return false;
      found.absorbed[found.absorbed_count++] = at;
    }
    const int absorbed = found.absorbed_count;
    const auto in_order = [&](int swap) {
      found.absorbed_count = absorbed;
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

/// The factor of GELU, which exporters scale in either way.
template <template <class, class> class Scale>
using Gate = Add<Apply<ops::Erf, Scale<A, C>>, U>;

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

template <class Arch, int Count>
TENON_INLINE void write_packs(std::byte* to, Index first, auto value) {
  if constexpr (Count == 1) {
    write_pack<Arch>(to, first, value);
  } else {
    write_packs<Arch, Count / 2>(to, first, value.first);
    write_packs<Arch, Count / 2>(to, first + Count / 2, value.second);
  }
}

template <class Formula, class Arch>
void run(std::byte* result, Index count, Run a, Run b, const Run* rest) {
  const Run runs[] = {a, b, rest[0], {rest[1].packs, 0}, {rest[2].packs, 0}, {rest[3].packs, 0}};
  const auto compute_from = [&]<int Count>(Fixed<Count> /*packs*/, Index i) TENON_INLINE_LAMBDA {
    const auto read = [&](auto argument)
                          TENON_INLINE_LAMBDA { return read_packs<Arch, Count>(runs[argument], i); };
    write_packs<Arch, Count>(result, i, Formula::value(read));
  };
  constexpr int together = Formula::has_long_chain ? 4 : 2;
  Index i = 0;
  for (; i + together <= count; i += together) compute_from(Fixed<together>{}, i);
  for (; i < count; ++i) compute_from(Fixed<1>{}, i);
}

template <class... Formulas>
struct List {
  /// The loop of the first formula that fits, which leaves its lines in `found`, or null.
  template <class Arch>
  static PackLoop find(Match& found) {
    PackLoop loop = nullptr;
    const Match blank = found;
    (void)((Formulas::match(found = blank, blank.root) && (loop = run<Formulas, Arch>, true)) ||
           ...);
    return loop;
  }
};

/// Of two that may end at one line, the larger comes first.
using All = List<
    // Activations
    Mul<Mul<Gate<Div>, B>, V>, Mul<Mul<Gate<Mul>, B>, V>, Mul<Mul<Gate<Mul>, V>, B>,
    Mul<Mul<Gate<Div>, V>, B>, Mul<Gate<Mul>, Mul<B, V>>, Mul<Gate<Div>, Mul<B, V>>,
    Mul<Apply<ops::Sigmoid, A>, B>, Mul<Div<Clamp<Add<A, C>, U, V>, W>, B>,
    Mul<Clamp<Add<Mul<A, C>, U>, V, W>, B>, Max<Add<Add<A, B>, C>, U>, Max<Add<A, B>, C>,
    Clamp<A, B, C>, Max<Max<A, B>, C>,
    // Softmax and norms
    Apply<ops::Exp, Sub<A, B>>, Mul<Sub<A, B>, C>, Mul<Div<A, B>, C>,
    // Moving averages, and Adam's step
    Add<Mul<A, U>, Mul<Mul<B, C>, V>>, Add<Mul<A, C>, Mul<B, U>>,
    Sub<C, Div<Mul<A, U>, Add<Mul<Apply<ops::Sqrt, B>, V>, W>>>,
    // Any two sums or products
    Add<Mul<A, B>, C>, Add<Add<A, B>, C>, Mul<Add<A, B>, C>, Mul<Mul<A, B>, C>>;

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
    formula::Match found{body, uses, int(at)};
    if (body[at].element == ElementType::float32) line.loop = formula::All::find<Arch>(found);
    line.arity = line.loop ? found.arity : body[at].arity;
    std::copy_n(line.loop ? found.arguments : body[at].arguments, line.arity, line.arguments);
    for (int i = 0; line.loop && i < found.absorbed_count; ++i) {
      lines[std::size_t(found.absorbed[i])].is_absorbed = true;
    }
  }
  return lines;
}

}  // namespace tenon::detail::cpu
