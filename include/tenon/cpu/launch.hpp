#pragma once

#include <tenon/cpu/access.hpp>
#include <tenon/runtime/device.hpp>

namespace tenon::detail::cpu {

/// One step of one call.
struct Launch {
  const Frame& frame;
  const Kernel& kernel;
  const StepOperand* operands;
  void* scratch;

  template <class T>
  TENON_INLINE T* address(int operand) const {
    return static_cast<T*>(frame.addresses[operands[operand].buffer]) + operands[operand].offset;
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

}  // namespace tenon::detail::cpu
