#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <tenon/core/text.hpp>
#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail {

/// How much one run of a step does at some sizes.
struct StepWork {
  Index flops = 0;  // a multiply-add is 2, and any other op on one element is 1
  Index bytes = 0;  // each operand's distinct elements, once
};

/// It allocates nothing.
StepWork work_of(const Schedule& schedule, const Step& step, Sizes n);

/// What a step does, in words.
struct StepSummary {
  Text kind;
  Text loops;
  Vector<std::string_view> ops;
};

/// At the bounds.
StepSummary summarize(const Schedule& schedule, const Step& step);

/// The names, with each repeat counted in: "mul x3, add".
Text tally(ListView<std::string_view> names);

/// A table of the steps, then their totals and the arena's size. A step in a loop is counted once
/// for each trip.
std::string explain(const Schedule& schedule, std::string_view device, std::size_t arena_bytes);

}  // namespace TENON_NAMESPACE::detail
