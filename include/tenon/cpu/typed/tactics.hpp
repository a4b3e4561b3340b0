#pragma once

#include <algorithm>
#include <cstdint>

#include <tenon/cpu/loop/accumulator.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/cpu/typed/descriptor.hpp>
#include <tenon/ops/registry.hpp>
#include <tenon/passes/schedule/fuse.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// How many bytes ahead a kernel with one pass prefetches.
inline constexpr Index prefetch_distance = 2048;

/// Whether a line is a long chain of instructions, which is quicker on several packs in step.
constexpr bool is_long_chain(const Instruction& line) {
  return line.action == Action::compute && line.element == ElementType::float32 &&
         ops::Arithmetic::cost_of(line.bits) == Cost::long_chain;
}

/// Whether a line is a sum or a difference of two values.
constexpr bool is_addition(const Instruction& line) {
  return line.action == Action::compute &&
         (line.bits == op_id<ops::Add> || line.bits == op_id<ops::Sub>);
}

/// Whether a load or a store is of every other float.
constexpr bool is_spaced(const Instruction& line, const Kernel& kernel, const Layout* layouts) {
  return line.element == ElementType::float32 &&
         layouts[line.operand].strides[kernel.vector_axis()].is(2);
}

/// Whether line `at` and the next are stores that store_pair can do together.
constexpr bool starts_pair(const Kernel& kernel, ListView<Instruction> body, const Layout* layouts,
                           int at) {
  const auto is_spaced_store = [&](const Instruction& line) {
    return line.action == Action::store && is_spaced(line, kernel, layouts);
  };
  return at + 1 < body.size() && is_spaced_store(body[at]) && is_spaced_store(body[at + 1]) &&
         body[at].section == body[at + 1].section &&
         layouts[body[at].operand] == layouts[body[at + 1].operand] &&
         (at == 0 || !starts_pair(kernel, body, layouts, at - 1));
}

/// Whether a kernel is so short that a call, and looking up operands, would show.
constexpr bool is_brief(const Kernel& kernel) {
  constexpr Index most = 256;
  Index volume = 1;
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const Size& extent = kernel.extents[axis];
    volume = (std::min)(volume * (!extent.is_static() ? most + 1 : extent.fixed), most + 1);
  }
  return volume <= most;
}

/// How a typed kernel arranges its loops. Each choice costs compile time, and so is made only for
/// the kernels that gain from it.
struct Tactics {
  static constexpr int most_lines = 8 * largest_group;

  /// Bit s: section s is interleaved. The processor looks too few instructions ahead to overlap
  /// long chains of dependent ones by itself, and a running result is such a chain too.
  std::uint64_t interleaved = 0;

  /// How many positions such a section runs side by side. A reduction always takes four.
  int interleaving = 4;

  /// How many of those go through a long chain in step. A brief kernel has room for fewer, since
  /// the values of the one before it are still in their registers.
  int in_step = 4;

  /// A reduction over outer axes reads its rows in order, and so keeps the values that outlive a
  /// section in memory: a column of them for each pack of a row.
  bool has_columns = false;
  bool in_column[most_lines]{};

  /// For each line, the section that prefetches its operand, or 0. With several passes over a row,
  /// the later ones would leave memory idle, so they share the fetching of the next row.
  int fetched_in[most_lines]{};

  constexpr bool prefetches_in(int section) const { return has(prefetching_, section); }

  bool is_paired[most_lines]{};  // the line before starts_pair, and so does its work
  bool sums_are_long = false;    // longer than a summation_block
  bool may_share = false;        // among threads
  bool is_cut[max_rank]{};       // a box may hold only a part of the axis

  /// `bounds` has the most that each extent can be.
  constexpr Tactics(const Kernel& kernel, const Instruction* lines, const Layout* layouts,
                    const Index* bounds, Index width, int registers) {
    const auto longest = [bounds](int along) { return (std::min)(bounds[along], endless); };
    const ListView<Instruction> body(lines, kernel.instruction_count);
    const int axis = kernel.vector_axis();
    Index volume = 1;
    for (int i = 0; i < kernel.rank; ++i) volume = product(volume, longest(i));
    packs_ = packs(longest(axis), width);
    if (kernel.stages == 0 && packs_ < 4) interleaving = 2;
    in_step = is_brief(kernel) && registers == 16 ? 2 : interleaving;
    may_share = kernel.kept > 0 && cost_of(kernel, body) * volume >= 2 * least_work_of_a_thread;
    for (int i = 0; i < kernel.kept; ++i) {
      is_cut[i] =
          kernel.has_product() || (may_share && (i != axis || longest(i) > share_of_vector_axis));
    }

    has_columns = kernel.stages > 0 && !kernel.vectorises_reduced && packs_ > 1;
    for (const Instruction& line : body) {
      for (int i = 0; has_columns && i < line.arity; ++i) {
        const int made_in = lines[line.arguments[i]].section;
        if (made_in != 0 && made_in != line.section) in_column[line.arguments[i]] = true;
      }
    }

    for (int at = 0; at < body.size(); ++at) {
      is_paired[at + 1] =
          body[at].action == Action::store && starts_pair(kernel, body, layouts, at);
    }
    choose_streams(kernel, body, layouts);
    const int last = kernel.rank - 1;
    if (longest(last) >= interleaving * (last == axis ? width : 1)) {
      choose_sections(kernel, body);
    }
    for (const Instruction& line : body) {
      if (line.action != Action::accumulate) continue;
      Index steps = last == axis ? packs_ : longest(last);
      if (interleaves(line.section)) steps = steps / interleaving + interleaving;
      for (int i = kernel.kept; i < last; ++i) steps = product(steps, longest(i));
      sums_are_long = sums_are_long || steps > summation_block;
    }
  }

  constexpr bool interleaves(int section) const { return has(interleaved, section); }

  /// How many columns of this size to keep: those of a whole row, if they fit in half of L1.
  constexpr Index columns(Index bytes) const {
    constexpr Index room = Index{16} << 10;
    return has_columns ? std::clamp<Index>(room / bytes, 1, packs_) : 1;
  }

 private:
  static constexpr int longest_interleaved = 24;  // in lines

  /// With no chain to overlap, a section still gains by sharing a prefetch among packs, and by
  /// loading them all before a store that may seem to alias the next load.
  static constexpr int longest_unrolled = 8;

  static constexpr bool has(std::uint64_t sections, int section) {
    return section < 64 && (sections >> section & 1) != 0;
  }
  static constexpr Index product(Index a, Index b) { return (std::min)(a * b, endless); }
  static constexpr Index packs(Index length, Index width) { return (length + width - 1) / width; }

  constexpr void choose_streams(const Kernel& kernel, ListView<Instruction> body,
                                const Layout* layouts) {
    const auto typical = [](const Size& extent) { return extent.fixed + 64 * extent.scale; };
    constexpr Index cached_elements = Index{1} << 16;
    constexpr Index longest_fetched_row = Index{1} << 14;
    Index volume = 1;
    for (int i = 0; i < kernel.rank; ++i) {
      volume = product(volume, std::clamp<Index>(typical(kernel.extents[i]), 0, endless));
    }
    const int axis = kernel.vector_axis();
    if (kernel.has_product() || axis != kernel.rank - 1 || volume <= cached_elements) return;
    if (kernel.stages > 1 && (kernel.kept != axis || kernel.kept == 0 ||
                              typical(kernel.extents[axis]) > longest_fetched_row)) {
      return;
    }
    const int first =
        kernel.stages == 0 ? outer_section(0) : inner_section(kernel.stages > 1 ? 1 : 0);
    bool is_taken[most_operands]{};
    for (int at = 0; at < body.size(); ++at) {
      const Instruction& line = body[at];
      if (line.action != Action::load && line.action != Action::store) continue;
      const Size* strides = layouts[line.operand].strides;
      if (!is_taken[line.operand] && !strides[0].is(0) &&
          (strides[axis].is(1) || strides[axis].is(2))) {
        const bool waits = line.action == Action::load && kernel.stages > 2;
        fetched_in[at] = waits ? inner_section(2) : first;
        prefetching_ |= std::uint64_t{1} << fetched_in[at];
      }
      is_taken[line.operand] = true;
    }
  }

  constexpr void choose_sections(const Kernel& kernel, ListView<Instruction> body) {
    // A brief kernel has no later rounds for the processor to overlap with.
    const int longest_body = (is_brief(kernel) ? 2 : 1) * longest_interleaved;
    int section = 0;
    int lines = 0;
    bool waits = false;
    const auto close_section = [&] {
      const bool gains =
          waits ? lines <= longest_body : prefetches_in(section) && lines <= longest_unrolled;
      if (gains && section < 64 && repeats_most(kernel, section)) {
        interleaved |= std::uint64_t{1} << section;
      }
    };
    for (const Instruction& line : body) {
      if (line.section != section) {
        close_section();
        section = line.section;
        lines = 0;
        waits = false;
      }
      lines += is_ordered(line) ? longest_body + 1 : 1;
      waits = waits || line.action == Action::accumulate || is_long_chain(line);
    }
    close_section();
  }

  Index packs_ = 0;                // of the vector axis
  std::uint64_t prefetching_ = 0;  // bit s: section s is among `fetched_in`
};

}  // namespace TENON_NAMESPACE::detail::cpu
