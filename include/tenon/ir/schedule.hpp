#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>

#include <tenon/core/hash.hpp>
#include <tenon/core/initializer.hpp>
#include <tenon/core/shape.hpp>
#include <tenon/core/size.hpp>
#include <tenon/core/vector.hpp>
#include <tenon/ir/convolution.hpp>
#include <tenon/ir/instruction.hpp>
#include <tenon/ir/op_def.hpp>
#include <tenon/ir/size_conditions.hpp>
#include <tenon/ir/size_table.hpp>

// What the passes hand to a device: kernels, the order to run them in, and where their data lives.
namespace TENON_NAMESPACE::detail {

/// The element at position p of some loops is `offset + sum(p[axis] * strides[axis])`.
struct Layout {
  Size offset;
  Size strides[max_rank];

  static constexpr Layout dense(const Shape& shape, SizeTable& sizes) {
    Layout layout{};
    Size stride = Size::of(1);
    for (int axis = shape.rank - 1; axis >= 0; --axis) {
      layout.strides[axis] = stride;
      if (axis > 0) stride = sizes.product(stride, sizes.of(shape[axis]));
    }
    return layout;
  }

  /// Whether every position has the same element.
  constexpr bool is_uniform() const {
    for (const Size& stride : strides) {
      if (stride.scale != 0 || stride.fixed != 0) return false;
    }
    return true;
  }

  constexpr bool runs_backwards() const {
    bool any = false;
    for (const Size& stride : strides)
      any = any || (stride.scale == 0 ? stride.fixed : stride.scale) < 0;
    return any;
  }

  constexpr Hash hash() const {
    Hash hash = offset.hash();
    for (const Size& stride : strides) {
      hash = mix(hash, stride.scale == 0 ? Hash(stride.fixed) : stride.hash());
    }
    return hash;
  }

  friend constexpr bool operator==(const Layout&, const Layout&) = default;
};

/// What a step runs. The switches over it have no default, so the compiler finds those that lack a
/// new kind: here, in cpu/kernel_kinds.hpp and in device/program_impl.hpp.
enum class StepKind : std::uint8_t { loops, matmul, convolution, host };

/// What `explain` calls it.
constexpr std::string_view name_of(StepKind kind) {
  switch (kind) {
    case StepKind::loops: return "map";
    case StepKind::matmul: return "matmul";
    case StepKind::convolution: return "conv";
    case StepKind::host: return "host";
  }
  return {};
}

/// Whether its kernel starts with a product, whose epilogue is the kernel's body.
constexpr bool starts_with_product(StepKind kind) {
  switch (kind) {
    case StepKind::matmul:
    case StepKind::convolution: return true;
    case StepKind::loops:
    case StepKind::host: return false;
  }
  return false;
}

/// A nest of loops and the body they run, with no names or addresses: equal layers share one.
///
/// The first `kept` axes are the outer loops and the rest are reduced. The body is in sections:
/// 0 runs once, the odd ones at each outer position, and the other even ones at each position of
/// the reduced axes. Softmax is: nothing, maximum, -, exp and sum, reciprocal, scale, -.
///
/// A kernel may start with a product, whose two factors and result are its first operands and whose
/// epilogue is the body. A matmul has the axes [batch..., rows, columns]; the last two strides of
/// its A are by row and depth, and B's by depth and column. A convolution has the four axes of its
/// result, or [a, b, 1, height * width] if the epilogue can step through a plane as one.
struct Kernel {
  static constexpr int product_operand = 2;  // the result of its product
  static constexpr int history_operand = 3;  // of a direct convolution that streams

  StepKind kind;
  bool vectorises_reduced;  // lanes lie along the last reduced axis, not the last kept one
  ElementType element;      // of a product
  std::uint8_t steady;      // bit i: factor i is a variable that the plan only reads, in one place
  bool is_direct;           // of a convolution
  int rank;
  int kept;
  int stages;  // passes over the reduced axes
  Size extents[max_rank];
  Size depth;       // of a matmul
  int convolution;  // in Schedule::convolutions, or none
  int first_instruction;
  int instruction_count;
  int first_layout;
  int operand_count;

  constexpr bool has_product() const { return starts_with_product(kind); }
  constexpr bool is_matmul() const { return kind == StepKind::matmul; }
  constexpr bool is_steady(int factor) const { return (steady >> factor & 1) != 0; }
  constexpr int vector_axis() const { return (vectorises_reduced ? rank : kept) - 1; }
};

constexpr int outer_section(int stage) { return 2 * stage + 1; }
constexpr int inner_section(int stage) { return 2 * stage + 2; }
constexpr bool is_inner(int section) { return section > 0 && section % 2 == 0; }

/// The memory behind one of a kernel's layouts, in one step.
struct StepOperand {
  int buffer;  // or none
  bool whole;  // each position of the loops is that same element of the buffer
  bool written;
  int advance;   // the first of its Advances, or none
  Index offset;  // in elements, added to the layout's
};

/// One run of a kernel, or of a HostCall.
struct Step {
  StepKind kind;
  int kernel;  // or none
  int host;    // in Schedule::host_calls, or none
  int first_operand;
  int operand_count;
  bool leads_pair;  // it may take turns with the next step, a few samples at a time

  constexpr bool has_kernel() const { return kernel != none; }
};

inline constexpr int most_routine_settings = 4;

/// A user's function or a routine, as a step. Its operands are whole dense buffers, and it writes
/// only the last. If it may throw, it counts as a check.
struct HostCall {
  const OpDef* op;
  int arity;
  int types[most_host_operands];  // of the operands: a buffer's own may be a reshape away
  Index settings[most_routine_settings];

  constexpr bool is_like(const HostCall& other) const {
    return op->id == other.op->id && arity == other.arity &&
           std::equal(types, types + arity + 1, other.types) &&
           std::equal(settings, settings + most_routine_settings, other.settings);
  }
};

/// The steps [first_step, end_step), run once at each position from 0 to `trips` - 1. Loops nest,
/// and are listed in the order in which they open.
struct Loop {
  int first_step;
  int end_step;
  Size trips;
  bool reversed;  // the last position comes first
  int limit;      // or the buffer of an int64, from which position on the trips are skipped
};

/// Read before each trip. Only a schedule for the CPU has limits.
inline Index limit_of(const Loop& loop, void* const* addresses) {
  return *static_cast<const Index*>(addresses[loop.limit]);
}

/// Adds `stride` times the position of a loop to the offset of an operand within that loop.
struct Advance {
  int loop;
  int next;  // the operand's next Advance, or none
  Size stride;
};

enum class Storage : std::uint8_t { input, variable, literal, output, temporary };

struct Buffer {
  Storage storage;
  Role role;     // of a leaf
  bool written;  // of a variable
  int type;
  int first;  // a leaf's name in Schedule::names, or a literal's elements in Schedule::literals
  int count;
  Initializer initializer;
  Index offset;  // in the arena, in bytes

  constexpr bool in_arena() const { return storage >= Storage::literal; }
};

using SizeCheck = BasicCondition<Size>;

struct ScheduleLimits {
  Index arena_bytes;
  bool has_checks;  // a step may throw, though none after a variable is written
  bool has_collectives;
  bool shares_batch;  // with other ranks
  bool has_cache;     // of keys or values, as a decoder has
};

/// The lists of a schedule, each kept in a `List`.
template <template <class> class List>
struct BasicSchedule {
  ScheduleLimits limits;
  List<Step> steps;
  List<StepOperand> operands;
  List<Loop> loops;
  List<Advance> advances;
  List<HostCall> host_calls;
  List<Kernel> kernels;
  List<Instruction> instructions;
  List<Layout> layouts;
  List<Convolution> convolutions;
  List<Buffer> buffers;
  List<SizedType> types;
  List<int> outputs;
  List<ElementBits> literals;
  List<char> names;
  List<SizeRule> size_rules;  // by slot
  List<Index> size_bounds;    // likewise
  List<SizeCheck> size_checks;

  /// Fills `other` by calling `visitor` with each list of this schedule and the same list of it.
  constexpr void copy_to(auto& other, auto visitor) const {
    other.limits = limits;
    visitor(steps, other.steps);
    visitor(operands, other.operands);
    visitor(loops, other.loops);
    visitor(advances, other.advances);
    visitor(host_calls, other.host_calls);
    visitor(kernels, other.kernels);
    visitor(instructions, other.instructions);
    visitor(layouts, other.layouts);
    visitor(convolutions, other.convolutions);
    visitor(buffers, other.buffers);
    visitor(types, other.types);
    visitor(outputs, other.outputs);
    visitor(literals, other.literals);
    visitor(names, other.names);
    visitor(size_rules, other.size_rules);
    visitor(size_bounds, other.size_bounds);
    visitor(size_checks, other.size_checks);
  }

  /// Whether no length varies from call to call.
  constexpr bool is_static() const { return size_rules.size() == 0; }

  /// Each slot at its largest. No length is longer in any call, though no call need have them all.
  constexpr Sizes bounds() const { return {size_bounds.begin()}; }

  constexpr const SizedType& type(int buffer) const { return types[buffers[buffer].type]; }

  /// That type as it was written.
  constexpr TensorInfo declared_type(int buffer) const {
    return detail::declared_type(type(buffer), size_rules.begin());
  }

  constexpr std::string_view name(int buffer) const {
    return {names.begin() + buffers[buffer].first, std::size_t(buffers[buffer].count)};
  }

  constexpr bool is_collective(const Step& step) const {
    return !step.has_kernel() && host_calls[step.host].op->is_collective;
  }

  constexpr ListView<StepOperand> operands_of(const Step& step) const {
    return {operands.begin() + step.first_operand, step.operand_count};
  }

  constexpr ListView<Instruction> body(const Kernel& kernel) const {
    return {instructions.begin() + kernel.first_instruction, kernel.instruction_count};
  }
};

/// A schedule as the passes write it.
using ScheduleDraft = BasicSchedule<Vector>;

/// A schedule as plans and devices read it. Copies share the lists, which for a typed program are
/// constants and otherwise belong to `storage`.
struct Schedule : BasicSchedule<ListView> {
  std::shared_ptr<const void> storage;
};

}  // namespace TENON_NAMESPACE::detail
