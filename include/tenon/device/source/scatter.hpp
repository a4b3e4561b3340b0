#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <tenon/core/error.hpp>
#include <tenon/device/source/code.hpp>
#include <tenon/device/source/unit.hpp>

namespace TENON_NAMESPACE::detail::device {

/// Sorts a linked list of positions, which ends in -1, and returns its new head.
inline constexpr std::string_view sort_function = R"(
FUNCTION i32 merged(GLOBAL i32* next, i32 a, i32 b) {
  i32 head = -1, tail = -1;
  while (a >= 0 && b >= 0) {
    const i32 least = a < b ? a : b;
    if (least == a) a = next[a]; else b = next[b];
    if (tail < 0) head = least; else next[tail] = least;
    tail = least;
  }
  if (tail < 0) return a >= 0 ? a : b;
  next[tail] = a >= 0 ? a : b;
  return head;
}

FUNCTION i32 sorted(GLOBAL i32* next, i32 head) {
  if (next[head] < 0) return head;
  i32 runs[32];  // runs[k] is empty, or holds 2^k positions
  int used = 0;
  while (head >= 0) {
    i32 run = head;
    head = next[head];
    next[run] = -1;
    int k = 0;
    for (; k < used && runs[k] >= 0; ++k) {
      run = merged(next, runs[k], run);
      runs[k] = -1;
    }
    runs[k] = run;
    if (k == used) ++used;
  }
  for (int k = 0; k < used; ++k) head = merged(next, runs[k], head);
  return head;
}
)";

/// Writes at computed offsets, which may repeat, with the result of doing so one by one in order.
/// Atomic adds would give other bits at each run, and OpenCL has none for floats. So the kernel
/// only records each offset and value; a second links the positions that share an offset into a
/// list; and in a third, the head of each list applies it.
class Scatter {
 public:
  Scatter(Unit& unit, const Instruction& line)
      : line_(line),
        positions_(unit.axes(0, is_inner(line.section) ? unit.kernel.rank : unit.kernel.kept)) {
    const Index count = volume_of(positions_).at(unit.bounds);
    if (count > INT32_MAX) {
      fail<DeviceError>(
          concatenate("an accelerator scatters at most 2^31 - 1 elements at once; got ", count));
    }
    offsets_ = unit.reserve(ElementType::int64, count);
    values_ = unit.reserve(line.element, count);
    next_ = unit.reserve(ElementType::int32, count);
    heads_ = unit.reserve(ElementType::int32, unit.type(line.operand).shape.largest_volume());
  }

  /// The statement that records one position.
  std::string record(std::string_view offset, std::string_view value) const {
    const std::string position = flat_index(positions_);
    return fill("{ $[$] = $; $[$] = $; $[$] = -1; }",
                {offsets_, position, offset, values_, position, value, heads_, offset});
  }

  void add_functions(Unit& unit) const {
    const Count count = volume_of(positions_);
    const Grid grid = Grid().times(count, unit.target.threads);
    Writer link;
    link.line("const idx position = (idx)GROUP_ID * $ + (idx)THREAD_ID;", {unit.target.threads});
    link.line("if (position >= $) return;", {count});
    link.line("const i64 offset = $[position];", {offsets_});
    Writer apply = link;
    link.line("$[position] = EXCHANGE($ + offset, (i32)position);", {next_, heads_});
    unit.add_function(link, grid);

    const Code total{"total", line_.element};
    const Code value{fill("$[i]", {values_}), line_.element};
    apply.line("if ($[offset] != position) return;", {heads_});
    apply.line("$ total = p$[offset];", {stored(line_.element), line_.operand});
    apply.line("for (i32 i = sorted($, (i32)position); i >= 0; i = $[i]) total = $;",
               {next_, next_, line_.action == Action::add_at ? (total + value).text : value.text});
    apply.line("p$[offset] = total;", {line_.operand});
    unit.add_function(apply, grid);
  }

 private:
  Instruction line_;
  Digits positions_;
  std::string offsets_;
  std::string values_;
  std::string next_;
  std::string heads_;
};

}  // namespace TENON_NAMESPACE::detail::device
