#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <tenon/cpu/interpreter/pair_moves.hpp>
#include <tenon/cpu/interpreter/tile_ops.hpp>
#include <tenon/cpu/typed/tactics.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A kernel's instructions, made ready to run on tiles.
template <class Arch>
class TileBody {
  using Ops = TileOps<Arch>;
  using Moves = TileMoves<Arch>;
  using Pairs = PairMoves<Arch>;
  using Body = std::vector<Instruction>;

 public:
  /// The axes [first, end), along one of which a tile may take several rows. A tile of one short
  /// row would cost more to dispatch than to compute.
  struct RowAxes {
    int first;
    int end;
  };

  std::vector<std::vector<TileLine>> sections;
  RowAxes row_axes;
  bool may_join_rows;
  bool may_cut_tails;
  int single_pass_steps = 0;  // its computes, if it is for SinglePass

  /// What each thread needs: the number of the launch whose setup it holds, a Tile for each line,
  /// and then their packs.
  Index memory_bytes = 0;

  TileBody(const Schedule& schedule, const Kernel& kernel)
      : sections(std::size_t(outer_section(kernel.stages)) + 1),
        row_axes(row_axes_of(schedule, kernel)),
        may_join_rows(kernel.stages == 0 &&
                      std::ranges::none_of(schedule.body(kernel), moves_masks)),
        may_cut_tails(may_join_rows && kernel.has_product() &&
                      std::ranges::none_of(schedule.body(kernel), is_ordered)) {
    const Layout* layouts = schedule.layouts.begin() + kernel.first_layout;
    Body body(schedule.body(kernel).begin(), schedule.body(kernel).end());
    if (kernel.vectorises_reduced && row_axes.first < kernel.kept) {
      body = without_spills(body, kernel, layouts);
    }
    const MaxOfFour pool = MaxOfFourFinder::take_from(body, kernel, layouts);
    const std::vector<bool> starts_load_pair = pair_loads(body, kernel, layouts);
    const std::vector<FusedLine> fused = with_formulas<Arch>(body);
    const std::vector<std::size_t> last_use = last_uses(fused);
    const std::vector<Index> places = place_tiles(body, fused, last_use);
    const auto reach = !kernel.vectorises_reduced        ? Ops::Reach::in_one_lane
                       : sums_one_tile(schedule, kernel) ? Ops::Reach::across_one_tile
                                                         : Ops::Reach::across_lanes;
    single_pass_steps = plain_steps(body, fused, kernel, layouts);
    for (std::size_t at = 0; at < body.size(); ++at) {
      const auto& [formula, is_absorbed, arity, arguments] = fused[at];
      if (is_absorbed) continue;
      const Instruction& line = body[at];
      const auto last = std::size_t(line.arguments[std::max(line.arity - 1, 0)]);
      const Pace pace = line.operand == none
                            ? Pace::still
                            : pace_of(layouts[line.operand].strides[kernel.vector_axis()]);
      const Instruction& reader = body[last_use[at]];
      // A matmul prefetches for its epilogue. A convolution has just written its result, and what
      // its epilogue stores was loaded before. All that a direct one touches is in cache.
      const bool prefetches = !kernel.has_product() || (!kernel.is_matmul() && !kernel.is_direct &&
                                                        line.action == Action::load &&
                                                        line.operand != Kernel::product_operand);
      TileLine entry{Ops::routine_for(line, body[last], pace, reach),
                     Ops::loop_for(line, body[last]),
                     formula,
                     places[at],
                     Ops::pack_bytes(line.element),
                     places[line.action == Action::finish ? last : at],
                     int(at),
                     {},
                     line.operand,
                     prefetches,
                     reader.section == line.section && reader.action < Action::store,
                     line.bits};
      if (const int target = target_of(body, at);
          target != none && layouts[target].strides[kernel.vector_axis()].is(1)) {
        entry.routine = Moves::run_into;
        entry.operand = target;
        const auto section = std::size_t(line.section);
        for (const int rival : read_after(body, last_use, at)) {
          rivalries_.push_back({section, sections[section].size(), rival});
        }
      }
      for (int i = 0; i < most_tile_arguments; ++i)
        entry.arguments[i] = arguments[i < arity ? i : 0];
      entry.may_borrow_tails = kernel.vectorises_reduced && is_only_summed(body, at);
      if (starts_load_pair[at]) entry.routine = Pairs::run_load_pair;
      if (at > 0 && starts_load_pair[at - 1]) entry.routine = Pairs::skip;
      if (std::cmp_equal(at, pool.line)) {
        entry.routine = Pairs::routine_for(pool);
        std::copy(pool.operands.begin() + 1, pool.operands.end(), entry.partners.begin());
      }
      if (pool.has_winner && std::cmp_equal(at, pool.line + 1)) entry.routine = Pairs::skip;
      if (starts_pair(kernel, body, layouts, int(at))) {
        entry.routine = Pairs::run_store_pair;
        entry.partners[0] = body[++at].operand;
        entry.arguments[1] = body[at].arguments[0];
      }
      sections[std::size_t(line.section)].push_back(entry);
      if (line.action != Action::accumulate) continue;
      entry.routine = Ops::reduction(line, reach).start;
      sections[0].push_back(entry);
    }
  }

  /// A line writes its own operand, unless in this launch that lies over one that is yet to be
  /// read.
  void choose_routines(const Launch& launch) {
    const auto memory_of = [&](int operand) {
      return launch.frame.addresses[launch.operands[operand].buffer];
    };
    for (const Rivalry& each : rivalries_) {
      sections[each.section][each.line].routine = Moves::run_into;
    }
    for (const auto& [section, at, rival] : rivalries_) {
      TileLine& line = sections[section][at];
      if (memory_of(line.operand) == memory_of(rival)) line.routine = run_compute;
    }
  }

 private:
  /// A line that would write its result in place, and an operand that is read after it.
  struct Rivalry {
    std::size_t section;
    std::size_t line;
    int rival;
  };

  std::vector<Rivalry> rivalries_;

  /// A mask cannot be read or written from the middle of a pack.
  static bool moves_masks(const Instruction& line) {
    return line.element == ElementType::boolean &&
           (line.action == Action::load || line.action == Action::store);
  }

  /// Whether only the vector axis is reduced, and it fits in a tile.
  static bool sums_one_tile(const Schedule& schedule, const Kernel& kernel) {
    const int lanes = kernel.vector_axis();
    return kernel.kept == lanes && kernel.extents[lanes].at(schedule.bounds()) <= tile_elements;
  }

  static RowAxes row_axes_of(const Schedule& schedule, const Kernel& kernel) {
    const int lanes = kernel.vector_axis();
    const int nearest = std::max(lanes - 1, 0);
    // A scatter's positions must keep their order.
    const bool scatters = std::ranges::any_of(schedule.body(kernel), [](const Instruction& line) {
      return line.action >= Action::add_at;
    });
    if (scatters) return {kernel.stages == 0 ? nearest : lanes, lanes};
    if (!kernel.vectorises_reduced) return {0, lanes};
    if (sums_one_tile(schedule, kernel)) return {0, lanes};
    return {std::max(nearest, kernel.kept), lanes};
  }

  /// A value that a later stage needs is spilt to one row of scratch, which cannot serve several
  /// rows at once. Whole rows fit in a tile, so that stage reads the value's own tile instead.
  static Body without_spills(const Body& body, const Kernel& kernel, const Layout* layouts) {
    Body kept;
    std::vector<int> places;                                           // in `kept`, of each value
    std::vector<int> stored(std::size_t(kernel.operand_count), none);  // to each operand
    for (Instruction line : body) {
      for (int i = 0; i < line.arity; ++i) {
        line.arguments[i] = places[std::size_t(line.arguments[i])];
      }
      const auto operand = std::size_t(line.operand);
      const bool stores = line.action == Action::store;
      const bool reloads = line.action == Action::load && stored[operand] != none;
      if (stores) stored[operand] = line.arguments[0];
      places.push_back(reloads ? stored[operand] : int(kept.size()));
      if (!reloads && !(stores && is_spill_row(kernel, layouts[operand]))) kept.push_back(line);
    }
    return kept;
  }

  /// Moves each load of every other float up to an earlier one whose gaps it may fill. Returns the
  /// first line of each such pair.
  static std::vector<bool> pair_loads(Body& body, const Kernel& kernel, const Layout* layouts) {
    const auto is_spaced_load = [&](const Instruction& line) {
      return line.action == Action::load && is_spaced(line, kernel, layouts);
    };
    std::vector<bool> starts(body.size());
    for (auto first = body.begin(); first != body.end(); ++first) {
      if (!is_spaced_load(*first)) continue;
      const auto second = std::find_if(first + 1, body.end(), is_spaced_load);
      if (second == body.end() || second->section != first->section ||
          layouts[second->operand] != layouts[first->operand]) {
        continue;
      }
      starts[std::size_t(first++ - body.begin())] = true;
      const auto to = int(first - body.begin());
      const auto from = int(second - body.begin());
      std::rotate(first, second, second + 1);
      for (Instruction& line : body) {
        for (int& argument : line.arguments) {
          if (argument >= to && argument <= from) argument = argument == from ? to : argument + 1;
        }
      }
    }
    return starts;
  }

  /// The operand that a line may write itself, or none.
  static int target_of(const Body& body, std::size_t at) {
    const Instruction& line = body[at];
    if (line.action != Action::compute && line.action != Action::cast) return none;
    const auto store = std::ranges::find_if(body, [&](const Instruction& later) {
      return later.action == Action::store && later.section == line.section &&
             std::cmp_equal(later.arguments[0], at);
    });
    return store == body.end() || bytes_of(line.element) < 4 ? none : store->operand;
  }

  /// The operands whose memory a section may still read after one of its lines.
  static std::vector<int> read_after(const Body& body, const std::vector<std::size_t>& last_use,
                                     std::size_t at) {
    std::vector<int> operands;
    for (std::size_t other = 0; other < body.size(); ++other) {
      const Instruction& line = body[other];
      const bool reads = line.action == Action::load || line.action == Action::take;
      if (reads && line.section == body[at].section && last_use[other] > at) {
        operands.push_back(line.operand);
      }
    }
    return operands;
  }

  static bool is_only_summed(const Body& body, std::size_t at) {
    return std::ranges::all_of(body, [&](const Instruction& line) {
      return (line.action == Action::accumulate && line.section == body[at].section) ||
             std::count(line.arguments, line.arguments + line.arity, int(at)) == 0;
    });
  }

  static std::vector<std::size_t> last_uses(const std::vector<FusedLine>& lines) {
    std::vector<std::size_t> last_use(lines.size());
    for (std::size_t at = 0; at < lines.size(); ++at) {
      for (const int argument : lines[at].reads()) last_use[std::size_t(argument)] = at;
    }
    return last_use;
  }

  /// The place of each line's packs. One that only its own section reads is reused once it has
  /// been, which keeps a long body within L1.
  std::vector<Index> place_tiles(const Body& body, const std::vector<FusedLine>& fused,
                                 std::vector<std::size_t> last_use) {
    memory_bytes = round_up(Index(sizeof(Index) + body.size() * sizeof(Tile)), memory_alignment);
    std::vector<Index> places(body.size());
    std::vector<Index> spare;
    const bool is_wide = std::ranges::any_of(
        body, [](const Instruction& line) { return bytes_of(line.element) == 8; });
    const Index value_bytes = Ops::width * (is_wide ? 8 : 4);
    for (std::size_t at = 0; at < body.size(); ++at) {
      const Instruction& line = body[at];
      if (line.action >= Action::store || fused[at].is_absorbed) continue;
      if (spare.empty() || body[last_use[at]].section != line.section) {
        places[at] = memory_bytes;
        const Index each = line.action == Action::accumulate ? Ops::accumulator_bytes : value_bytes;
        // One more, so that tiles fall in different cache sets.
        memory_bytes += round_up((Ops::packs + 1) * each, memory_alignment);
      } else {
        places[at] = spare.back();
        spare.pop_back();
      }
      for (const int read : fused[at].reads()) {
        const auto argument = std::size_t(read);
        if (last_use[argument] != at || body[argument].section != line.section) continue;
        spare.push_back(places[argument]);
        last_use[argument] = body.size();  // in case it is this line's next argument too
      }
    }
    return places;
  }

  /// The computes, if all but the setup is arithmetic on floats between loads and a store that need
  /// no shuffles, or else 0. Only a direct convolution's may be several, since others then need
  /// the prefetching that tiles do.
  static int plain_steps(const Body& body, const std::vector<FusedLine>& fused,
                         const Kernel& kernel, const Layout* layouts) {
    int computes = 0;
    int stores = 0;
    for (std::size_t at = 0; at < body.size(); ++at) {
      const Instruction& line = body[at];
      if (line.section == 0 || fused[at].is_absorbed) continue;
      if (line.element != ElementType::float32) return 0;
      if (line.action == Action::compute) {
        ++computes;
        continue;
      }
      if (line.action != Action::load && line.action != Action::store) return 0;
      stores += line.action == Action::store ? 1 : 0;
      const Size& stride = layouts[line.operand].strides[kernel.vector_axis()];
      if (!stride.is(1) && !(stride.is(0) && line.action == Action::load)) return 0;
    }
    return kernel.stages == 0 && stores == 1 && (computes == 1 || kernel.is_direct) ? computes : 0;
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
