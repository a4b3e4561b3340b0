#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/core/name_map.hpp>
#include <tenon/core/text_table.hpp>
#include <tenon/ops/registry.hpp>
#include <tenon/plan/explain.hpp>
#include <tenon/plan/size_solver.hpp>

namespace TENON_NAMESPACE::detail {

/// The name to show for an instruction, or nothing for one that only moves data.
inline std::string_view op_name(const Instruction& line) {
  switch (line.action) {
    case Action::compute: return ops::Arithmetic::name_of(line.bits);
    case Action::accumulate: return ops::Reductions::name_of(line.bits);
    case Action::cast: return ops::Cast::name;
    case Action::check: return ops::CheckIndex::name;
    case Action::take: return ops::Take::name;
    case Action::add_at: return ops::AddAt::name;
    case Action::put: return ops::Put::name;
    default: return {};
  }
}

/// What a host call computes is its own business, so it counts no FLOPs.
inline StepWork work_of_host_call(const Schedule& schedule, const Step& step, Sizes n) {
  StepWork work;
  for (int i = 0; i < step.operand_count; ++i) {
    const SizedType& type = schedule.types[schedule.host_calls[step.host].types[i]];
    work.bytes += type.shape.volume_at(n) * bytes_of(type.element);
  }
  return work;
}

TENON_IMPL StepWork work_of(const Schedule& schedule, const Step& step, Sizes n) {
  if (!step.has_kernel()) return work_of_host_call(schedule, step, n);
  const Kernel& kernel = schedule.kernels[step.kernel];
  Index outer = 1;
  Index all = 1;
  for (int axis = 0; axis < kernel.rank; ++axis) {
    all *= kernel.extents[axis].at(n);
    if (axis < kernel.kept) outer = all;
  }
  StepWork work;
  if (kernel.is_matmul()) work.flops = 2 * all * kernel.depth.at(n);
  if (kernel.convolution != none) {
    work.flops = 2 * schedule.convolutions[kernel.convolution].multiply_adds(n);
  }
  for (const Instruction& line : schedule.body(kernel)) {
    if (op_name(line).empty()) continue;
    work.flops += line.section == 0 ? 1 : is_inner(line.section) ? all : outer;
  }
  for (int i = 0; i < kernel.operand_count; ++i) {
    const int buffer = schedule.operands_of(step)[i].buffer;
    if (buffer == none) continue;
    Index elements =
        kernel.convolution != none && i < 2 ? schedule.type(buffer).shape.volume_at(n) : 1;
    for (int axis = 0; axis < kernel.rank; ++axis) {
      const bool is_depth = kernel.has_product() && i < 2 && axis == kernel.rank - 1 - i;
      if (schedule.layouts[kernel.first_layout + i].strides[axis].is(0)) continue;
      elements *= (is_depth ? kernel.depth : kernel.extents[axis]).at(n);
    }
    work.bytes += elements * bytes_of(schedule.type(buffer).element);
  }
  return work;
}

inline std::string_view product_name(const Schedule& schedule, const Kernel& kernel) {
  if (kernel.convolution == none) return name_of(kernel.kind);
  constexpr std::string_view passes[] = {"conv_input_gradient", "conv_weight_gradient", "conv"};
  return passes[schedule.convolutions[kernel.convolution].result];
}

TENON_IMPL StepSummary summarize(const Schedule& schedule, const Step& step) {
  if (!step.has_kernel()) {
    const OpDef& op = *schedule.host_calls[step.host].op;
    const std::string_view kind = op.is_routine ? "routine" : op.is_collective ? "ranks" : "host";
    return {Text(kind), Text("-"), {op.name}};
  }
  const Kernel& kernel = schedule.kernels[step.kernel];
  StepSummary summary;
  if (kernel.kept == 0) summary.loops << 1;
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const Index extent = kernel.extents[axis].at(schedule.bounds());
    summary.loops << (axis == kernel.kept ? " / " : axis > 0 ? "x" : "") << extent;
  }
  summary.kind << (kernel.stages > 0 ? "reduce" : name_of(kernel.kind));
  if (kernel.is_matmul()) summary.loops << " / " << kernel.depth.at(schedule.bounds());
  if (kernel.has_product()) summary.ops.push(product_name(schedule, kernel));
  for (const Instruction& line : schedule.body(kernel)) {
    if (!op_name(line).empty()) summary.ops.push(op_name(line));
  }
  if (summary.ops.empty()) summary.ops.push("copy");
  return summary;
}

TENON_IMPL Text tally(ListView<std::string_view> names) {
  NameMap<std::size_t> counts;
  for (const std::string_view name : names) ++counts[name];
  Text text;
  for (const auto& [name, count] : counts) {
    text << (text.empty() ? "" : ", ") << name;
    if (count > 1) text << " x" << count;
  }
  return text;
}

TENON_IMPL std::string explain(const Schedule& schedule, std::string_view device,
                               std::size_t arena_bytes) {
  TextTable table("rllrrl");
  table.add_row({"#", "kernel", "loops", "FLOPs", "bytes", "fused ops"});
  Index flops = 0;
  Index bytes = 0;
  for (int step = 0; step < schedule.steps.size(); ++step) {
    StepSummary summary = summarize(schedule, schedule.steps[step]);
    StepWork work = work_of(schedule, schedule.steps[step], schedule.bounds());
    if (step > 0 && schedule.steps[step - 1].leads_pair)
      summary.kind = concatenate("+ ", summary.kind);
    for (const Loop& loop : schedule.loops) {
      if (step < loop.first_step || step >= loop.end_step) continue;
      const Index trips = loop.trips.at(schedule.bounds());
      summary.kind << " x" << trips;
      work.flops *= trips;
      work.bytes *= trips;
    }
    table.add_row({concatenate(step + 1), summary.kind, summary.loops, concatenate(work.flops),
                   concatenate(work.bytes), tally(summary.ops)});
    flops += work.flops;
    bytes += work.bytes;
  }
  Text totals = concatenate(schedule.steps.size(),
                            schedule.steps.size() == 1 ? " kernel on " : " kernels on ", device);
  for (std::string_view separator = " at "; const SizeRule& size : schedule.size_rules) {
    if (size.kind != SizeRule::chosen) continue;
    totals << std::exchange(separator, ", ") << title_of(size) << " = " << size.extent.bound;
  }
  totals << ": " << flops << " FLOPs, " << bytes << " bytes moved, arena " << arena_bytes
         << " bytes\n";
  return table.text().append(totals.view());
}

}  // namespace TENON_NAMESPACE::detail
