#pragma once

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/core/error.hpp>
#include <tenon/device/memory_map.hpp>
#include <tenon/device/source/prelude.hpp>
#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail::device {

/// What the generator needs to know about an accelerator.
struct Target {
  std::string_view dialect;
  int threads;                  // in a work-group: a power of two, up to 256
  int units;                    // work-groups that run at once, at one for each compute unit
  Index buffer_bytes = huge;    // the most in one allocation
  Index argument_bytes = huge;  // the most in all the arguments of a function
};

/// What the functions of a step take: the Fault, the blocks of scratch and the operands' memory,
/// and then as numbers the slots and each operand's offset.
struct Signature {
  std::vector<int> slots;
  std::vector<Index> scratch_sizes;
  std::vector<StepOperand> borrowed;  // the operands after the step's own, which Widenings read
  std::vector<int> memories;          // the operands whose memory is passed
  bool has_table = false;  // the numbers come in a buffer, since they are too many for arguments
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
  Signature signature;
  std::vector<Function> functions;  // to run in order
  bool is_stoppable = false;        // its functions do nothing once a check has failed

  /// `mentions` counts, for each buffer, the operands of all steps that name it.
  Unit(const Schedule& whole, const Step& step, std::span<const int> mentions,
       const MemoryMap& memory, const Target& device)
      : schedule(whole),
        kernel(whole.kernels[step.kernel]),
        target(device),
        operands(whole.operands.begin() + step.first_operand, std::size_t(kernel.operand_count)),
        bounds(whole.bounds()),
        mentions_(mentions),
        memory_(memory),
        scratch_(device.buffer_bytes) {
    for_each_size([&slots = signature.slots](const Size& size) {
      if (!size.is_static() && std::ranges::count(slots, size.slot) == 0)
        slots.push_back(size.slot);
    });
  }

  std::span<const Instruction> body() const { return schedule.body(kernel); }
  int operand_count() const { return int(operands.size() + signature.borrowed.size()); }
  const StepOperand& operand(int i) const {
    const auto at = std::size_t(i);
    return at < operands.size() ? operands[at] : signature.borrowed[at - operands.size()];
  }
  const Layout& layout(int i) const { return schedule.layouts[kernel.first_layout + i]; }
  const SizedType& type(int i) const { return schedule.type(operand(i).buffer); }

  /// Whether the operand has no memory, and must be computed by its recipe.
  bool is_omitted(int i) const { return memory_.widenings.omits(operand(i).buffer); }
  const Widenings::Recipe& recipe(int i) const {
    return memory_.widenings.recipe(operand(i).buffer);
  }
  Unit maker_of(int i) const {
    return {schedule, schedule.steps[recipe(i).step], mentions_, memory_, target};
  }

  /// Whether the step's result is omitted, so that it need not run.
  bool is_idle() const {
    return std::ranges::any_of(operands, [this](const StepOperand& each) {
      return each.written && memory_.widenings.omits(each.buffer);
    });
  }

  /// Adds an operand of another step, and returns its number. This comes before the first function.
  int borrow(const StepOperand& other) {
    signature.borrowed.push_back(other);
    return operand_count() - 1;
  }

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

  /// Sets aside scratch for `count` elements, and returns a pointer to them. All such calls come
  /// before the first function.
  std::string reserve(ElementType element, Index count) {
    const Place place = scratch_.append(round_up(count * bytes_of(element), memory_alignment));
    signature.scratch_sizes = scratch_.sizes();
    return fill("((GLOBAL $*)(scratch$ + $))", {stored(element), place.block, place.offset});
  }

  /// Adds a function. Its body sees each slot, the index type `idx`, and each operand i as the
  /// pointer `p<i>`, or as the number `o<i>` if it stands for no memory.
  void add_function(const Writer& body_text, Grid grid) {
    if (functions.empty()) choose_arguments();
    Writer top;
    std::string parameters = "(GLOBAL Fault* fault";
    for (std::size_t block = 0; block < signature.scratch_sizes.size(); ++block)
      parameters += fill(", GLOBAL u8* scratch$", {block});
    for (const int i : signature.memories) parameters += fill(", GLOBAL u8* m$", {i});
    if (signature.has_table) parameters += ", GLOBAL const i64* table";
    int numbers = 0;
    const auto take_number = [&](std::string_view prefix, int suffix) {
      if (signature.has_table) {
        top.line("const i64 $$ = table[$];", {prefix, suffix, numbers++});
      } else {
        parameters += fill(", i64 $$", {prefix, suffix});
      }
    };

    const int bits = is_narrow() ? 32 : 64;
    top.line("typedef i$ idx; typedef u$ uidx;", {bits, bits});
    for (const int slot : signature.slots) {
      take_number("size", slot);
      top.line("const idx n$ = (idx)size$;", {slot, slot});
    }
    for (int i = 0; i < operand_count(); ++i) {
      take_number("o", i);
      if (!is_memory(i)) continue;
      const Piece element = stored(type(i).element);
      top.line("GLOBAL $* const p$ = (GLOBAL $*)(m$ + o$);",
               {element, i, element, memory_of_[std::size_t(i)], i});
    }
    if (is_stoppable) top.line("if (fault->raised) return;");
    functions.push_back(
        {fill("$) {\n$$}\n", {parameters, top.text(), body_text.text()}), std::move(grid)});
  }

  /// An index ramp has no buffer.
  bool is_memory(int i) const { return operand(i).buffer != none; }

 private:
  /// Each operand brings its memory and its offset, if the device has room for so many arguments.
  /// Otherwise the numbers go into a table, and the operands in one allocation share a pointer.
  void choose_arguments() {
    const auto fit = [this](std::size_t others) {
      return 8 * Index(1 + signature.scratch_sizes.size() + others) <= target.argument_bytes;
    };
    signature.has_table = !fit(signature.slots.size() + 2 * std::size_t(operand_count()));
    std::map<std::size_t, int> first_in;  // by allocation
    for (int i = 0; i < operand_count(); ++i) {
      memory_of_.push_back(
          signature.has_table ? first_in.try_emplace(allocation_of(i), i).first->second : i);
      if (memory_of_.back() == i) signature.memories.push_back(i);
    }
    if (signature.has_table && !fit(signature.memories.size() + 1)) {
      fail<DeviceError>(concatenate("a kernel uses ", signature.memories.size(),
                                    " buffers, which is too many for the device's ",
                                    target.argument_bytes, " bytes of arguments"));
    }
  }

  /// The blocks of the MemoryMap are numbered first, and then the variables.
  std::size_t allocation_of(int i) const {
    if (!is_memory(i)) return 0;
    const int buffer = operand(i).buffer;
    return schedule.buffers[buffer].storage == Storage::variable
               ? memory_.block_sizes().size() + std::size_t(buffer)
               : memory_.place_of(buffer).block;
  }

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
    for (int i = 0; i < operand_count(); ++i) {
      if (is_memory(i)) largest = std::max(largest, type(i).shape.largest_volume());
    }
    return largest < Index{1} << 30;
  }

  std::span<const int> mentions_;
  const MemoryMap& memory_;
  Blocks scratch_;
  std::vector<int> memory_of_;  // for each operand, the one that brings its memory
};

}  // namespace TENON_NAMESPACE::detail::device
