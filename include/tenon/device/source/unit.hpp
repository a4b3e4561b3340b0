#pragma once

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/source/prelude.hpp>
#include <tenon/ir/schedule.hpp>

namespace tenon::detail::device {

/// What the generator needs to know about an accelerator.
struct Target {
  std::string_view dialect;
  int threads;  // in a work-group: a power of two, up to 256
  int units;    // work-groups that run at once, at one for each compute unit
};

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

/// Whether a size is a whole number of vectors in every call.
constexpr bool is_whole_vectors(const Size& size) {
  return size.fixed % vector_width == 0 && size.scale % vector_width == 0;
}

/// The number of work-groups in a launch: the product of some counts of tiles.
class Grid {
 public:
  Grid& times(const Count& extent, Index tile = 1) {
    factors_.push_back({extent, tile});
    return *this;
  }

  Index at(Sizes n) const {
    Index groups = 1;
    for (const Factor& factor : factors_) groups *= divide_up(factor.extent.at(n), factor.tile);
    return groups;
  }

 private:
  struct Factor {
    Count extent;
    Index tile;
  };

  std::vector<Factor> factors_;
};

/// One step of a schedule, on its way to becoming device functions.
class Unit {
 public:
  struct Function {
    std::string text;  // from its parameters on
    Grid grid;
  };

  const Schedule& schedule;
  const Kernel& kernel;
  const Target& target;
  const std::span<const StepOperand> operands;
  const Sizes bounds;
  std::vector<int> slots;           // that its functions take
  std::vector<Function> functions;  // to run in order
  Index scratch_bytes = 0;
  bool is_stoppable = false;  // its functions do nothing once a check has failed

  /// `mentions` counts, for each buffer, the operands of all steps that name it.
  Unit(const Schedule& whole, const Step& step, std::span<const int> mentions, const Target& device)
      : schedule(whole),
        kernel(whole.kernels[step.kernel]),
        target(device),
        operands(whole.operands.begin() + step.first_operand, std::size_t(kernel.operand_count)),
        bounds(whole.bounds()),
        mentions_(mentions) {
    for_each_size([this](const Size& size) {
      if (!size.is_static() && std::ranges::count(slots, size.slot) == 0)
        slots.push_back(size.slot);
    });
  }

  std::span<const Instruction> body() const { return schedule.body(kernel); }
  const StepOperand& operand(int i) const { return operands[std::size_t(i)]; }
  const Layout& layout(int i) const { return schedule.layouts[kernel.first_layout + i]; }
  const SizedType& type(int i) const { return schedule.type(operand(i).buffer); }

  /// The axes [first, end) of the kernel's loops.
  Digits axes(int first, int end) const {
    Digits digits;
    for (int axis = first; axis < end; ++axis) {
      digits.push_back({fill("a$", {axis}), kernel.extents[axis]});
    }
    return digits;
  }

  /// Whether nothing but this operand ever touches its buffer.
  bool is_private(int i) const {
    const int buffer = operand(i).buffer;
    return schedule.buffers[buffer].storage == Storage::temporary &&
           mentions_[std::size_t(buffer)] == 1;
  }

  /// Whether the operand starts at a whole vector, at every trip of its loops.
  bool starts_aligned(int i) const {
    for (int at = operand(i).advance; at != none; at = schedule.advances[at].next) {
      if (!is_whole_vectors(schedule.advances[at].stride)) return false;
    }
    return is_whole_vectors(
        {layout(i).offset.fixed + operand(i).offset, layout(i).offset.scale, 0});
  }

  /// Whether an operand must not be written once a check has failed, since it is a variable.
  bool is_guarded(int i) const {
    return schedule.limits.has_checks && operand(i).written &&
           schedule.buffers[operand(i).buffer].storage == Storage::variable;
  }

  /// Sets aside scratch for `count` elements, and returns a pointer to them.
  std::string reserve(ElementType element, Index count) {
    const Index offset = scratch_bytes;
    scratch_bytes += round_up(count * bytes_of(element), memory_alignment);
    return fill("((GLOBAL $*)(scratch + $))", {stored(element), offset});
  }

  /// Adds a function. Its body sees each of the `slots`, the index type `idx`, and each operand i
  /// as the pointer `p<i>`, or as the number `o<i>` if it stands for no memory.
  void add_function(const Writer& body_text, Grid grid) {
    std::string parameters = "(GLOBAL Fault* fault, GLOBAL u8* scratch";
    Writer top;
    const int bits = is_narrow() ? 32 : 64;
    top.line("typedef i$ idx; typedef u$ uidx;", {bits, bits});
    for (const int slot : slots) {
      parameters += fill(", i64 size$", {slot});
      top.line("const idx n$ = (idx)size$;", {slot, slot});
    }

    for (int i = 0; i < kernel.operand_count; ++i) {
      parameters += fill(", GLOBAL u8* m$, i64 o$", {i, i});
      if (!is_memory(i)) continue;

      const Piece element = stored(type(i).element);
      top.line("GLOBAL $* const p$ = (GLOBAL $*)(m$ + o$);", {element, i, element, i, i});
    }
    if (is_stoppable) top.line("if (fault->raised) return;");
    functions.push_back(
        {fill("$) {\n$$}\n", {parameters, top.text(), body_text.text()}), std::move(grid)});
  }

  /// An index ramp has no buffer, and a check names one only to blame it.
  bool is_memory(int i) const {
    return operand(i).buffer != none && std::ranges::none_of(body(), [i](const Instruction& line) {
             return line.operand == i && line.action == Action::check;
           });
  }

 private:
  void for_each_size(const auto& visit) const {
    std::ranges::for_each(kernel.extents, visit);
    visit(kernel.depth);
    for (int i = 0; i < kernel.operand_count; ++i) {
      visit(layout(i).offset);
      std::ranges::for_each(layout(i).strides, visit);
    }
    if (kernel.convolution == none) return;
    for (const SizedShape& shape : schedule.convolutions[kernel.convolution].shapes) {
      std::ranges::for_each(shape, visit);
    }
  }

  /// Whether 32 bits hold every index, with room to step past the end.
  bool is_narrow() const {
    Index largest = std::max(volume_of(axes(0, kernel.rank)).at(bounds), kernel.depth.at(bounds));
    for_each_size([&](const Size& size) {
      if (size.is_static()) return;
      const Extent& formula = schedule.size_rules[size.slot].extent;
      const Index reach = formula.is_valid() ? std::max(formula.bound, -formula.smallest()) : huge;
      largest =
          std::max(largest, saturated_product(std::abs(size.scale), reach) + std::abs(size.fixed));
    });
    for (int i = 0; i < kernel.operand_count; ++i) {
      if (is_memory(i)) largest = std::max(largest, type(i).shape.largest_volume());
    }
    return largest < Index{1} << 30;
  }

  std::span<const int> mentions_;
};

}  // namespace tenon::detail::device
