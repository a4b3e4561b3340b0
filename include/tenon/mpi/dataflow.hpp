#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <tenon/ir/schedule.hpp>
#include <tenon/ranks/primitives.hpp>

namespace TENON_NAMESPACE::detail::mpi {

/// Which of a schedule's buffers are computed from which, on one rank. The trail ends at a message,
/// whose result all ranks share.
///
/// Its nodes are the buffers, then `own_facts`, and then the lines of each step's kernel, since one
/// kernel may do unrelated things.
class Dataflow {
 public:
  /// A flag for each node.
  class Set {
   public:
    bool has(int node) const { return flags_[std::size_t(node)]; }

   private:
    friend Dataflow;
    std::vector<bool> flags_;
  };

  explicit Dataflow(const Schedule& schedule)
      : own_facts_(schedule.buffers.size()), nodes_(std::size_t(own_facts_) + 1) {
    for (const Step& step : schedule.steps) {
      step.has_kernel() ? add_kernel(schedule, step) : add_host_call(schedule, step);
    }
    for (const Loop& loop : schedule.loops) {
      for (int at = loop.first_step; at < loop.end_step; ++at) {
        for (const StepOperand& operand : schedule.operands_of(schedule.steps[at])) {
          if (!operand.written) continue;
          link(loop.limit, operand.buffer);
          if (varies(loop.trips)) link(own_facts_, operand.buffer);
        }
      }
    }
  }

  /// The node that stands for this rank's number, and for the lengths that its call has.
  int own_facts() const { return own_facts_; }

  /// What is computed from any of `nodes`, and what any of them is computed from. Either has one of
  /// `nodes` only if the trail leads to it.
  Set results_of(std::vector<int> nodes) const { return reach(std::move(nodes), &Links::results); }
  Set sources_of(std::vector<int> nodes) const { return reach(std::move(nodes), &Links::sources); }

 private:
  struct Links {
    std::vector<int> sources;
    std::vector<int> results;
  };

  static bool varies(const Size& size) { return !size.is_static(); }

  void link(int source, int result) {
    if (source == none) return;
    nodes_[std::size_t(source)].results.push_back(result);
    nodes_[std::size_t(result)].sources.push_back(source);
  }

  void add_host_call(const Schedule& schedule, const Step& step) {
    const auto operands = schedule.operands_of(step);
    const int result = operands.back().buffer;
    if (schedule.host_calls[step.host].op->id == op_id<ops::Rank>) link(own_facts_, result);
    if (schedule.is_collective(step)) return;
    for (int i = 0; i < operands.size() - 1; ++i) link(operands[i].buffer, result);
  }

  void add_kernel(const Schedule& schedule, const Step& step) {
    const Kernel& kernel = schedule.kernels[step.kernel];
    const auto buffer = [&](int i) { return schedule.operands_of(step)[i].buffer; };
    if (kernel.has_product()) {
      for (const int factor : {0, 1}) link(buffer(factor), buffer(Kernel::product_operand));
    }
    if (has_history(schedule, step)) {
      link(buffer(0), buffer(Kernel::history_operand));
      link(buffer(Kernel::history_operand), buffer(Kernel::product_operand));
    }
    const int first = int(nodes_.size());
    nodes_.resize(nodes_.size() + std::size_t(kernel.instruction_count));
    for (int node = first; const Instruction& line : schedule.body(kernel)) {
      // A check passes its first argument on, whatever the bound.
      for (int i = 0; i < (line.action == Action::check ? 1 : line.arity); ++i) {
        link(first + line.arguments[i], node);
      }
      if (line.action == Action::load || line.action == Action::take) {
        link(buffer(line.operand), node);
      }
      if (line.action >= Action::store) link(node, buffer(line.operand));
      if (reads_lengths(schedule, kernel, line)) link(own_facts_, node);
      ++node;
    }
  }

  /// Whether it is a convolution that streams, and so writes that operand with no line of its body.
  static bool has_history(const Schedule& schedule, const Step& step) {
    const Kernel& kernel = schedule.kernels[step.kernel];
    const auto uses_it = [](const Instruction& line) {
      return line.operand == Kernel::history_operand;
    };
    return kernel.is_direct && kernel.operand_count > Kernel::history_operand &&
           std::ranges::none_of(schedule.body(kernel), uses_it);
  }

  static bool reads_lengths(const Schedule& schedule, const Kernel& kernel,
                            const Instruction& line) {
    if (line.action == Action::index) {
      return varies(schedule.layouts[kernel.first_layout + line.operand].offset);
    }
    return line.action == Action::accumulate &&
           std::any_of(kernel.extents + kernel.kept, kernel.extents + kernel.rank, varies);
  }

  Set reach(std::vector<int> pending, std::vector<int> Links::* next) const {
    Set reached;
    reached.flags_.resize(nodes_.size());
    while (!pending.empty()) {
      const Links& links = nodes_[std::size_t(pending.back())];
      pending.pop_back();
      for (const int node : links.*next) {
        if (!reached.has(node)) pending.push_back(node);
        reached.flags_[std::size_t(node)] = true;
      }
    }
    return reached;
  }

  int own_facts_;
  std::vector<Links> nodes_;
};

}  // namespace TENON_NAMESPACE::detail::mpi
