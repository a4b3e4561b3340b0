#pragma once

#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail {

/// Whether step `at` is a direct convolution whose epilogue makes the image of a 1x1 convolution in
/// the next step, such that the two can take turns along their samples.
constexpr bool can_pair(const ScheduleDraft& schedule, int at) {
  const Step& first = schedule.steps[at];
  const Step& second = schedule.steps[at + 1];
  if (first.kind != StepKind::convolution || second.kind != StepKind::convolution) return false;
  const Convolution& wide = schedule.convolutions[schedule.kernels[first.kernel].convolution];
  const Convolution& narrow = schedule.convolutions[schedule.kernels[second.kernel].convolution];
  const auto is_pointwise = [](const Convolution& sizes) {
    return sizes.shapes[Convolution::filter][3].is(1);
  };
  if (!wide.is_direct || !narrow.is_direct || is_pointwise(wide) || !is_pointwise(narrow) ||
      wide.sliding.groups != 1 || narrow.sliding.groups != 1) {
    return false;
  }
  for (const int axis : {0, 1, 3}) {
    if (wide.shapes[Convolution::response][axis] != narrow.shapes[Convolution::image][axis]) {
      return false;
    }
  }
  for (const Loop& loop : schedule.loops) {
    if (at + 1 >= loop.first_step && at < loop.end_step) return false;
  }

  // What one of them writes, the other may touch only at the same sample.
  bool feeds = false;
  for (int i = 0; i < first.operand_count; ++i) {
    const StepOperand& early = schedule.operands[first.first_operand + i];
    for (int j = 0; j < second.operand_count; ++j) {
      const StepOperand& late = schedule.operands[second.first_operand + j];
      if (early.buffer != late.buffer || !(early.written || late.written)) continue;
      if (!early.whole || !(late.whole || j == 0)) return false;
      feeds = feeds || j == 0;
    }
  }
  return feeds;
}

/// Fuses such pairs. A check could fail after the second had written a variable, so a schedule with
/// checks has none.
constexpr void pair_convolutions(ScheduleDraft& schedule) {
  for (int at = 0; at + 1 < schedule.steps.size() && !schedule.limits.has_checks; ++at) {
    schedule.steps[at].leads_pair = can_pair(schedule, at);
  }
}

}  // namespace TENON_NAMESPACE::detail
