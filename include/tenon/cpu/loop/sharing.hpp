#pragma once

#include <tenon/cpu/threads.hpp>
#include <tenon/ops/registry.hpp>
#include <tenon/passes/schedule/fuse.hpp>

// Shares a loop kernel among threads by cutting one of its kept axes. Each result is then computed
// by one thread in the usual order, so the bits do not depend on how many there are.
namespace TENON_NAMESPACE::detail::cpu {

/// The vector axis is cut at multiples of this: whole cache lines, and whole groups of packs.
inline constexpr Index share_of_vector_axis = 64;

/// Whether the order of positions shows in what a line does.
constexpr bool is_ordered(const Instruction& line) {
  return line.action == Action::check || line.action >= Action::add_at;
}

/// Whether a section runs at every position of a kernel's loops.
constexpr bool repeats_most(const Kernel& kernel, int section) {
  return kernel.stages == 0 ? section != 0 : is_inner(section);
}

/// About how many multiply-adds take as long as one position, or 0 if one thread must run them all.
constexpr Index cost_of(const Kernel& kernel, ListView<Instruction> body) {
  constexpr Index slow_op = 12;
  Index cost = 0;
  for (const Instruction& line : body) {
    if (is_ordered(line)) return 0;
    if (!repeats_most(kernel, line.section)) continue;
    cost += line.action == Action::compute && ops::Arithmetic::cost_of(line.bits) != Cost::quick
                ? slow_op
                : 1;
  }
  return cost;
}

/// Whether a written operand is the one row that carries a value between stages for all rows.
constexpr bool is_spill_row(const Kernel& kernel, const Layout& layout) {
  return kernel.vectorises_reduced && kernel.kept > 0 && layout.strides[kernel.kept - 1].is(0) &&
         layout.strides[kernel.rank - 1].is(1);
}

/// Runs `body` on boxes that together are all of a kernel's loops.
void share_loops(const Launch& launch, BodyRunner body, void* state);

}  // namespace TENON_NAMESPACE::detail::cpu
