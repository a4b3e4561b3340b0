#pragma once

#include <bit>
#include <utility>

#include <tenon/core/config.hpp>
#include <tenon/core/handle.hpp>
#include <tenon/ir/schedule.hpp>

// The kernels of a typed program, as constants that templates can be instantiated from.
namespace TENON_NAMESPACE::detail::cpu {

/// A length beyond which no more makes a difference to how a kernel is compiled.
inline constexpr Index endless = Index{1} << 30;

/// A kernel cut loose from its schedule, so that equal kernels of any programs are one type.
template <int Lines, int Operands>
struct Descriptor {
  Kernel kernel;
  Instruction lines[Lines + 1];
  Layout layouts[Operands + 1];
  Index longest[max_rank];  // each extent at its bound

  constexpr Hash hash() const {
    Hash hash = mix(kernel.depth.hash(), kernel.kind, kernel.convolution, kernel.vectorises_reduced,
                    kernel.element, kernel.steady, kernel.is_direct, kernel.rank, kernel.kept,
                    kernel.stages, Lines, Operands);
    for (const Size& extent : kernel.extents) hash = mix(hash, extent.hash());
    for (const Index length : longest) hash = mix(hash, length);
    for (const Instruction& line : lines) hash = mix(hash, line.hash());
    for (const Layout& layout : layouts) hash = mix(hash, layout.hash());
    return hash;
  }

  /// The width of an operand's elements, or 0 if the body touches no memory through it.
  constexpr Index element_bytes(int operand) const {
    for (int at = 0; at < Lines; ++at) {
      const Instruction& line = lines[at];
      if (line.operand != operand || line.action == Action::index || line.action == Action::check)
        continue;
      return bytes_of(line.element);
    }
    return 0;
  }

  /// The first operand that has this one's layout.
  constexpr int first_laid_like(int operand) const {
    int first = 0;
    while (layouts[first] != layouts[operand]) ++first;
    return first;
  }

  /// One more than the highest slot that its layouts read, or 0.
  constexpr int slot_count() const {
    int count = 0;
    for (const Layout& layout : layouts) {
      if (layout.offset.scale != 0 && layout.offset.slot >= count) count = layout.offset.slot + 1;
      for (const Size& stride : layout.strides) {
        if (stride.scale != 0 && stride.slot >= count) count = stride.slot + 1;
      }
    }
    return count;
  }

  /// The first line that is not before `section`.
  constexpr int start_of(int section) const {
    int line = 0;
    while (line < Lines && lines[line].section < section) ++line;
    return line;
  }
};

template <auto Value>
struct Described {
  static constexpr auto value = Value;
};

template <class Program, int K>
consteval auto describe() {
  constexpr Kernel kernel = Program::staged.kernels[K];
  Descriptor<kernel.instruction_count, kernel.operand_count> descriptor{kernel, {}, {}, {}};
  descriptor.kernel.first_instruction = descriptor.kernel.first_layout = 0;
  if (kernel.convolution != none) descriptor.kernel.convolution = 0;
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const Size& extent = kernel.extents[axis];
    descriptor.longest[axis] = extent.scale < 0 ? endless : extent.at(Program::staged.bounds());
  }
  for (int i = 0; i < kernel.instruction_count; ++i) {
    descriptor.lines[i] = Program::staged.instructions[kernel.first_instruction + i];
  }
  for (int i = 0; i < kernel.operand_count; ++i) {
    descriptor.layouts[i] = Program::staged.layouts[kernel.first_layout + i];
  }
  // As template arguments, g++ 12 tells equal values apart by how they were made, and equal kernels
  // would be two types with one hash. The cast makes them all in one way.
  return std::bit_cast<decltype(descriptor)>(descriptor);
}

/// Whether a length is 1, or is a run-time size as it stands.
constexpr bool may_be_one(const Size& length) {
  return length.is(1) || (length.fixed == 0 && length.scale == 1);
}

/// The epilogue of a convolution along one axis, whose length `may_be_one` and is, as a map whose
/// last axis is that of the channels.
template <int Lines, int Operands>
consteval auto for_one_sample(Descriptor<Lines, Operands> d) {
  const Size samples = d.kernel.extents[3];
  const auto turn = [&](Size(&sizes)[max_rank]) {
    for (Size& size : sizes) {
      if (samples.scale != 0 && size.scale != 0 && size.slot == samples.slot) {
        size = Size::of(size.fixed + size.scale);
      }
    }
    std::swap(sizes[1], sizes[3]);
  };
  d.kernel.kind = StepKind::loops;
  d.kernel.is_direct = false;
  turn(d.kernel.extents);
  d.longest[3] = std::exchange(d.longest[1], 1);
  for (Layout& layout : d.layouts) turn(layout.strides);
  return std::bit_cast<decltype(d)>(d);
}

template <auto Value>
using KernelHandle = HandleOf<Value.hash(), Described<Value>>;

template <Size S>
TENON_INLINE Index size_at([[maybe_unused]] const auto& n) {
  if constexpr (S.is_static()) {
    return S.fixed;
  } else {
    return S.fixed + S.scale * n[S.slot];
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
