#pragma once

#include <cstddef>

#include <tenon/cpu/simd/access.hpp>
#include <tenon/plan/call.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The threads of a plan. Each has scratch memory of its own.
struct Team {
  int size = 1;
  bool flushes_denormals = false;
  std::byte* scratch = nullptr;
  Index scratch_bytes = 0;

  void* scratch_of(int thread) const { return scratch + thread * scratch_bytes; }
};

/// The form in which a product would like to keep one of its steady factors.
struct Derivation {
  int factor = none;
  Hash form = 0;  // of everything but the factor's value that its bytes depend on
  Index bytes = 0;

  /// Tells apart the slices of one variable.
  Hash form_at(const StepOperand* operands) const { return form + Hash(operands[factor].offset); }
};

/// One step of one call.
struct Launch {
  const Frame& frame;
  const Kernel& kernel;
  const StepOperand* operands;
  const Derivation& derivation;
  const Team& team;
  void* scratch = team.scratch;
  int threads = team.size;  // that it may share its work among
  int thread = 0;

  template <class T>
  TENON_INLINE T* address(int operand) const {
    return static_cast<T*>(frame.addresses[operands[operand].buffer]) + operands[operand].offset;
  }

  /// The same for elements of this many bytes, or null for 0.
  template <Index Bytes>
  TENON_INLINE void* address_of([[maybe_unused]] int operand) const {
    if constexpr (Bytes == 0) {
      return nullptr;
    } else {
      return address<std::byte[std::size_t{Bytes}]>(operand);
    }
  }

  /// The factor that the kernel's Derivation names, as `fill(void*)` wrote it after the variable's
  /// latest change. This may be null at any call, and the kernel must then give the same bits.
  TENON_INLINE const void* derived(const auto& fill) const { return derived(derivation, fill); }

  /// The same, for a kernel that knows its Derivation as a constant.
  TENON_INLINE const void* derived(const Derivation& known, const auto& fill) const {
    if (known.factor == none) return nullptr;
    return frame.variables[operands[known.factor].buffer]->derived(known.form_at(operands), fill);
  }

  const Layout& layout(int operand) const {
    return frame.schedule.layouts[kernel.first_layout + operand];
  }
};

/// The part of a kernel's loops to run: [begin, end) on each axis.
struct Box {
  Index begin[max_rank];
  Index end[max_rank];
};

/// Runs a kernel's body over a box. `state` is the runner's own.
using BodyRunner = void (*)(void* state, const Launch& launch, const Box& box);

/// A launch, with the runner of its body.
struct BoundLaunch {
  const Launch& launch;
  BodyRunner body;
  void* state;

  void run_body(const Box& box) const {
    if (launch.kernel.instruction_count > 0) body(state, launch, box);
  }
};

/// Throws unless the first `count` indices lie in [0, length).
template <class Arch>
TENON_INLINE void check_range(const Launch& launch, int origin, const Offsets<Arch>& index,
                              const Offsets<Arch>& length, Index count) {
  using Int = std::int64_t;
  const auto outside = compute<ops::Less, Int, Arch>(index, splat<Int, Arch>(0)) |
                       compute<ops::GreaterEqual, Int, Arch>(index, length);
  const auto faults = (outside & first_lanes<Arch>(count)).mask();
  if (faults != 0) {
    reject_index(launch.frame.schedule, launch.operands[origin].buffer,
                 Lanes<Int, Arch>::of(index).at[std::countr_zero(faults)],
                 Lanes<Int, Arch>::of(length).at[0]);
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
