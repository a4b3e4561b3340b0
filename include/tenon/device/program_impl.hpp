#pragma once

#include <map>
#include <string>
#include <vector>

#include <tenon/device/program.hpp>
#include <tenon/device/source/map.hpp>
#include <tenon/device/source/product.hpp>
#include <tenon/device/source/reduce.hpp>

namespace TENON_NAMESPACE::detail::device {

inline void write_functions(Unit& unit, const LibraryProduct& product) {
  if (!product.library.empty()) {
    if (product.bias == none && !unit.body().empty()) write_map(unit);
    return;
  }
  switch (unit.kernel.kind) {
    case StepKind::loops:
      if (unit.kernel.rank > unit.kernel.kept) {
        ReduceWriter(unit).run();
      } else {
        write_map(unit);
      }
      break;
    case StepKind::matmul:
    case StepKind::convolution: ProductWriter(unit).run(); break;
    case StepKind::host: break;
  }
}

TENON_IMPL Program::Program(const Schedule& schedule, const Target& target,
                            const LibraryChoice& choose)
    : memory(schedule, target.buffer_bytes), threads(target.threads) {
  std::vector<int> mentions(std::size_t(schedule.buffers.size()));
  for (const StepOperand& operand : schedule.operands) {
    if (operand.buffer != none) ++mentions[std::size_t(operand.buffer)];
  }
  std::map<std::string, int> numbers;  // of the functions, by their text
  // A step that stops leaves its other results unwritten too, so all after it must stop as well.
  bool may_stop = false;
  for (const Step& step : schedule.steps) {
    Task& task = tasks.emplace_back();
    if (!step.has_kernel()) continue;
    Unit unit(schedule, step, mentions, memory, target);
    if (unit.is_idle()) continue;
    for (int i = 0; i < step.operand_count; ++i) may_stop = may_stop || unit.is_guarded(i);
    unit.is_stoppable = may_stop;
    // A library would write even after a check has failed.
    const bool may_delegate = choose && unit.kernel.has_product() && !unit.is_guarded(2) &&
                              !unit.is_omitted(0) && !unit.is_omitted(1);
    if (may_delegate) task.product = choose(unit);
    write_functions(unit, task.product);
    for (const Unit::Function& function : unit.functions) {
      const auto [entry, is_new] = numbers.try_emplace(function.text, function_count);
      task.launches.push_back({entry->second, function.grid});
      if (!is_new) continue;
      source +=
          fill("\nKERNEL($) $$", {target.threads, function_name(function_count), function.text});
      ++function_count;
    }
    task.signature = unit.signature;
  }
  const auto uses = [this](std::string_view call) {
    return source.find(call) != std::string::npos;
  };
  source = fill("$$$$$", {target.dialect, common_prelude, uses("philox(") ? philox_function() : "",
                          uses("sorted(") ? sort_function : "", source});
}

}  // namespace TENON_NAMESPACE::detail::device
