#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/source/map.hpp>
#include <tenon/device/source/product.hpp>
#include <tenon/device/source/reduce.hpp>

namespace tenon::detail::device {

/// A product that a vendor's library computes.
struct LibraryProduct {
  std::string_view library;  // or empty, if the product is generated
  int bias = none;           // the operand that it adds to each row
  int result = 2;            // the operand that it writes
};

/// How an accelerator runs one step: a library's product if there is one, then some functions.
struct Task {
  struct Launch {
    int function;
    Grid grid;
  };

  LibraryProduct product;
  std::vector<Launch> launches;
  Index scratch_bytes = 0;
};

inline std::string function_name(int function) { return fill("k$", {function}); }

/// The device code of a schedule. It is made of sizes and ops alone, so no name that a user chose
/// can reach a compiler, and equal steps share their functions.
class Program {
 public:
  using LibraryChoice = std::function<LibraryProduct(const Unit&)>;

  std::string source;
  std::vector<Task> tasks;  // by step

  Program(const Schedule& schedule, const Target& target, const LibraryChoice& choose = {}) {
    std::vector<int> mentions(std::size_t(schedule.buffers.size()));
    for (const StepOperand& operand : schedule.operands) {
      if (operand.buffer != none) ++mentions[std::size_t(operand.buffer)];
    }
    // A step that stops leaves its other results unwritten too, so all after it must stop as well.
    bool may_stop = false;
    for (const Step& step : schedule.steps) {
      Task& task = tasks.emplace_back();
      if (!step.has_kernel()) continue;
      Unit unit(schedule, step, mentions, target);
      for (int i = 0; i < step.operand_count; ++i) may_stop = may_stop || unit.is_guarded(i);
      unit.is_stoppable = may_stop;
      // A library would write even after a check has failed.
      const bool may_delegate = choose && unit.kernel.has_product() && !unit.is_guarded(2);
      if (may_delegate) task.product = choose(unit);
      write(unit, task.product);
      for (const Unit::Function& function : unit.functions) {
        task.launches.push_back({add(function.text, target), function.grid});
      }
      task.scratch_bytes = unit.scratch_bytes;
    }
    const auto uses = [this](std::string_view call) {
      return source.find(call) != std::string::npos;
    };
    source =
        fill("$$$$$", {target.dialect, common_prelude, uses("philox(") ? philox_function() : "",
                       uses("sorted(") ? sort_function : "", source});
  }

  int function_count() const { return int(functions_.size()); }

 private:
  static void write(Unit& unit, const LibraryProduct& product) {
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

  int add(const std::string& text, const Target& target) {
    const auto [entry, is_new] = functions_.try_emplace(text, function_count());
    if (is_new)
      source += fill("\nKERNEL($) $$", {target.threads, function_name(entry->second), text});
    return entry->second;
  }

  std::map<std::string, int> functions_;
};

}  // namespace tenon::detail::device
