#pragma once

#include <tenon/passes/schedule/kernel_body.hpp>

namespace TENON_NAMESPACE::detail {

class KernelWriter {
 public:
  constexpr explicit KernelWriter(WorkList& work)
      : work_(work), schedule_(work.schedule), body_(work) {}

  constexpr void run() {
    Vector<Vector<int>> segments(work_.segment + 1, {});
    for (int id = 0; id < work_.groups.size(); ++id) {
      if (work_.groups[id].size > 0) segments[work_.groups[id].segment].push(id);
    }
    Vector<int> first_steps;
    for (const Vector<int>& groups : segments) {
      first_steps.push(schedule_.steps.size());
      for (const int id : groups) {
        const int product = work_.groups[id].product;
        const bool calls_host = product != none && work_.items[product].work == Work::host;
        schedule_.steps.push(calls_host ? host_step(product) : kernel_step(id));
      }
    }
    for (Loop& loop : schedule_.loops) {
      loop.first_step = first_steps[loop.first_step];
      loop.end_step = first_steps[loop.end_step];
    }
    list_types();
    list_sizes();
  }

 private:
  /// Keeps the types that buffers and host calls have, and numbers them anew.
  constexpr void list_types() {
    Vector<int> numbers(work_.types.size(), none);
    const auto renumber = [&](int& type) {
      int& number = numbers[type];
      if (number == none) number = schedule_.types.push(work_.sizes.of(work_.types[type]));
      type = number;
    };
    for (Buffer& buffer : schedule_.buffers) renumber(buffer.type);
    for (const Step& step : schedule_.steps) {
      for (int i = 0; !step.has_kernel() && i < step.operand_count; ++i) {
        renumber(schedule_.host_calls[step.host].types[i]);
      }
    }
  }

  constexpr void list_sizes() {
    // The mean over no rows is NaN, which a training step would write into every weight. A
    // step that shares its batch checks the count of all ranks instead.
    const bool needs_rows = work_.trains && !schedule_.limits.shares_batch;
    for (SizeRule& rule : work_.sizes.rules) {
      if (!needs_rows || rule.extent.size_name().starts_with(phase_prefix)) continue;
      if (rule.least == 0) rule.least = 1;
    }
    schedule_.size_rules = std::move(work_.sizes.rules);
    schedule_.size_bounds = std::move(work_.sizes.bounds);
  }

  constexpr Step host_step(int result) {
    const int call = work_.items[result].host;
    const int arity = schedule_.host_calls[call].arity;
    const int first_operand = schedule_.operands.size();
    for (int at = result - arity; at < result; ++at) {
      schedule_.operands.push(
          {work_.buffer_of(work_.items[at].reads[0].item), false, false, none, 0});
    }
    schedule_.operands.push({work_.buffer_of(result), false, true, none, 0});
    return {StepKind::host, none, call, first_operand, arity + 1, false};
  }

  constexpr Step kernel_step(int id) {
    const Group& group = work_.groups[id];
    body_.write(id);
    Hash key = mix(Hash(group.space), group.over);
    if (group.product != none) {
      const Item& product = work_.items[group.product];
      key = mix(key, product.type, product.depth, product.convolution, steady_factors());
    }
    for (const Instruction& line : body_.drafts) key = mix(key, line.hash());
    const int first_operand = schedule_.operands.size();
    for (const Slot& slot : body_.slots) {
      key = mix(key, both(slot.layout, slot.space));
      const Index offset = slot.layout == dense ? 0 : work_.layouts[slot.layout].offset.fixed;
      schedule_.operands.push({slot.buffer, slot.layout == dense && slot.space == group.space,
                               slot.written, slot.advance, offset});
    }
    int kernel = kernels_.find(key);
    if (kernel == none) kernel = kernels_.insert(key, add_kernel(group));
    return {schedule_.kernels[kernel].kind, kernel, none, first_operand, body_.slots.size(), false};
  }

  constexpr std::uint8_t steady_factors() const {
    int steady = 0;
    for (int factor = 0; factor < 2; ++factor) {
      const Slot& slot = body_.slots[factor];
      const Buffer& buffer = schedule_.buffers[slot.buffer];
      if (buffer.storage == Storage::variable && !buffer.written && slot.advance == none) {
        steady |= 1 << factor;
      }
    }
    return std::uint8_t(steady);
  }

  /// A slot's layout over all axes of the group.
  constexpr Layout spread_over(const Group& group, const Slot& slot) const {
    Layout own = slot.layout == dense ? work_.dense_layout(work_.spaces[slot.space])
                                      : work_.layouts[slot.layout];
    own.offset.fixed = 0;  // the step has it
    if (slot.space == group.space || slot.space == none) return own;
    Layout layout{own.offset, {}};
    for (int axis = 0, next = 0; axis < work_.spaces[group.space].rank; ++axis) {
      if (!contains(group.over, axis)) layout.strides[axis] = own.strides[next++];
    }
    return layout;
  }

  constexpr int add_kernel(const Group& group) {
    Vector<Layout> sources;
    for (const Slot& slot : body_.slots) sources.push(spread_over(group, slot));
    Vector<Layout> layouts;
    for (const Layout& source : sources) layouts.push({source.offset, {}});
    Kernel kernel{};
    kernel.kind = StepKind::loops;
    kernel.convolution = none;
    if (group.product == none) {
      nest_loops(group, sources, kernel, layouts);
    } else {
      nest_product(work_.items[group.product], sources, kernel, layouts);
    }
    kernel.stages = body_.stages;
    kernel.first_instruction = schedule_.instructions.size();
    kernel.instruction_count = body_.drafts.size();
    kernel.first_layout = schedule_.layouts.size();
    kernel.operand_count = layouts.size();
    schedule_.instructions.append(body_.sorted_lines());
    schedule_.layouts.append(layouts);
    return schedule_.kernels.push(kernel);
  }

  /// Kept axes go outside and reduced ones inside. Neighbours become one loop where every operand
  /// steps through them as one.
  constexpr void nest_loops(const Group& group, const Vector<Layout>& sources, Kernel& kernel,
                            Vector<Layout>& layouts) const {
    const Shape& space = work_.spaces[group.space];
    for (const bool reduced : {false, true}) {
      for (int axis = 0; axis < space.rank; ++axis) {
        if (contains(group.over, axis) != reduced) continue;
        const Size extent = work_.sizes.of(space[axis]);
        bool continues = kernel.rank > kernel.kept;
        for (int i = 0; continues && i < layouts.size(); ++i) {
          continues = layouts[i].strides[kernel.rank - 1] ==
                      work_.sizes.product(sources[i].strides[axis], extent);
        }
        const int loop = continues ? kernel.rank - 1 : kernel.rank++;
        kernel.extents[loop] =
            continues ? work_.sizes.product(kernel.extents[loop], extent) : extent;
        for (int i = 0; i < layouts.size(); ++i) {
          layouts[i].strides[loop] = sources[i].strides[axis];
        }
      }
      if (kernel.rank == 0 && group.over == 0) kernel.extents[kernel.rank++] = Size::of(1);
      if (!reduced) kernel.kept = kernel.rank;
    }
    kernel.vectorises_reduced = group.over != 0 && contains(group.over, space.rank - 1);
  }

  /// The loops are the product's own axes, unit ones included.
  constexpr void nest_product(const Item& product, const Vector<Layout>& sources, Kernel& kernel,
                              Vector<Layout>& layouts) const {
    const Shape& shape = work_.types[product.type].shape;
    kernel.kind = product.convolution == none ? StepKind::matmul : StepKind::convolution;
    kernel.element = product.element;
    kernel.steady = steady_factors();
    kernel.rank = kernel.kept = shape.rank;

    layouts[0] = sources[0];
    layouts[1] = sources[1];
    for (int axis = 0, source = 0; axis < shape.rank; ++axis) {
      kernel.extents[axis] = work_.sizes.of(shape[axis]);
      if (shape[axis] == 1) continue;
      for (int i = 2; i < layouts.size(); ++i) {
        layouts[i].strides[axis] = sources[i].strides[source];
      }
      ++source;
    }
    if (product.convolution == none) {
      kernel.depth = work_.sizes.of(work_.spaces[product.depth][0]);
    } else {
      kernel.convolution = schedule_.convolutions.push(work_.convolutions[product.convolution]);
      kernel.is_direct = work_.convolutions[product.convolution].is_direct;
      merge_plane(kernel, layouts);
    }
  }

  constexpr void merge_plane(Kernel& kernel, Vector<Layout>& layouts) const {
    const Size width = kernel.extents[3];
    for (const Layout& layout : layouts) {
      if (!width.is(1) && layout.strides[2] != work_.sizes.product(layout.strides[3], width))
        return;
    }
    kernel.extents[3] = work_.sizes.product(kernel.extents[2], width);
    kernel.extents[2] = Size::of(1);
    for (Layout& layout : layouts) {
      if (width.is(1)) layout.strides[3] = layout.strides[2];
      layout.strides[2] = {};
    }
  }

  WorkList& work_;
  ScheduleDraft& schedule_;
  BodyWriter body_;
  HashMap kernels_;
};

/// Adds a step for each group, and a kernel for each step unlike those before it.
constexpr void write_kernels(WorkList& work) { KernelWriter(work).run(); }

}  // namespace TENON_NAMESPACE::detail
