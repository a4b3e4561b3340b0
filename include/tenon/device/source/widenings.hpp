#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail::device {

/// Finds the temporaries that only hold narrow weights as floats for matmuls, or lead to such. They
/// get no memory and their steps do not run: a matmul computes each element as it fetches it.
///
/// The schedule keeps those steps, since Auto may also give it to the CPU.
class Widenings {
 public:
  /// How to compute a temporary again at any time, from what no step changes.
  struct Recipe {
    int step = none;  // a map, or none if there is no such way
    int lines = 0;    // with those of the recipes that it reads
    bool reads_narrow = false;
    bool transposes = false;  // adjacent elements come from afar
  };

  explicit Widenings(const Schedule& schedule)
      : recipes_(std::size_t(schedule.buffers.size())), is_stored_(recipes_.size()) {
    std::vector<int> writes(recipes_.size());
    for (const StepOperand& operand : schedule.operands) {
      if (operand.written) ++writes[std::size_t(operand.buffer)];
    }
    std::vector<int> results(std::size_t(schedule.steps.size()), none);
    for (int step = 0; step < schedule.steps.size(); ++step) {
      const int result = result_of_map(schedule, schedule.steps[step]);
      if (result == none || writes[std::size_t(result)] > 1) continue;
      results[std::size_t(step)] = result;
      recipes_[std::size_t(result)] = find_recipe(schedule, step);
    }
    for (int step = schedule.steps.size() - 1; step >= 0; --step) {
      if (!omits(results[std::size_t(step)])) store_operands(schedule, schedule.steps[step]);
    }
  }

  const Recipe& recipe(int buffer) const { return recipes_[std::size_t(buffer)]; }

  bool omits(int buffer) const {
    return buffer != none && recipe(buffer).step != none && !is_stored_[std::size_t(buffer)];
  }

 private:
  static constexpr int most_lines = 48;

  static bool are_static(std::span<const Size> sizes) {
    return std::ranges::all_of(sizes, [](const Size& size) { return size.is_static(); });
  }

  /// The temporary that a step fills, if it is elementwise and does nothing else. Otherwise none.
  static int result_of_map(const Schedule& schedule, const Step& step) {
    if (step.kind != StepKind::loops) return none;
    const Kernel& kernel = schedule.kernels[step.kernel];
    if (kernel.rank > kernel.kept || !are_static(kernel.extents)) return none;
    int result = none;
    for (const Instruction& line : schedule.body(kernel)) {
      if (line.action <= Action::cast) continue;
      if (line.action != Action::store || result != none) return none;
      const StepOperand& operand = schedule.operands_of(step)[line.operand];
      if (!operand.whole || schedule.buffers[operand.buffer].storage != Storage::temporary)
        return none;
      result = operand.buffer;
    }
    return result;
  }

  Recipe find_recipe(const Schedule& schedule, int number) const {
    const Step& step = schedule.steps[number];
    const Kernel& kernel = schedule.kernels[step.kernel];
    Recipe own{number, kernel.instruction_count};
    for (int i = 0; const StepOperand& operand : schedule.operands_of(step)) {
      const Layout& layout = schedule.layouts[kernel.first_layout + i++];
      if (operand.advance != none || !layout.offset.is_static() || !are_static(layout.strides))
        return {};
      if (operand.written || operand.buffer == none) continue;
      const Buffer& buffer = schedule.buffers[operand.buffer];
      const Recipe& source = recipe(operand.buffer);
      const ElementType element = schedule.type(operand.buffer).element;
      const bool is_weight = buffer.storage == Storage::variable && !buffer.written;
      if (!is_weight && buffer.storage != Storage::literal && source.step == none) return {};
      own.lines += source.lines;
      own.reads_narrow |= source.reads_narrow ||
                          (is_weight && bytes_of(element) < 4 && element != ElementType::boolean);
      own.transposes |= layout.strides[kernel.rank - 1].fixed > 1;
    }
    return own.lines <= most_lines ? own : Recipe{};
  }

  /// A copy that is no larger than the product saves little, and lets a library multiply.
  bool widens_on_load(const Schedule& schedule, const Kernel& kernel,
                      const StepOperand& factor) const {
    if (!kernel.is_matmul() || factor.advance != none || !recipe(factor.buffer).reads_narrow)
      return false;
    Index volume = 1;
    for (int axis = 0; axis < kernel.rank; ++axis) volume *= kernel.extents[axis].fixed;
    return !are_static(kernel.extents) ||
           volume < schedule.type(factor.buffer).shape.largest_volume();
  }

  /// Of a step that runs.
  void store_operands(const Schedule& schedule, const Step& step) {
    for (int i = 0; const StepOperand& operand : schedule.operands_of(step)) {
      const bool is_factor = step.has_kernel() && i++ < Kernel::product_operand;
      if (operand.buffer == none) continue;
      if (!is_factor || !widens_on_load(schedule, schedule.kernels[step.kernel], operand))
        is_stored_[std::size_t(operand.buffer)] = true;
    }
  }

  std::vector<Recipe> recipes_;  // by buffer
  std::vector<bool> is_stored_;  // likewise
};

}  // namespace TENON_NAMESPACE::detail::device
