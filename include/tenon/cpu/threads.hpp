#pragma once

#include <algorithm>

#include <tenon/cpu/float_mode.hpp>
#include <tenon/cpu/interval.hpp>
#include <tenon/cpu/launch.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The work that pays for waking a thread, in multiply-adds: a few microseconds' worth.
inline constexpr Index least_work_of_a_thread = 200'000;

/// Calls `run(context, part)` for each part, on the team's threads and in this thread's
/// floating-point mode. Without OpenMP the parts take turns on this thread, which gives the same
/// bits.
void run_parts(const Team& team, int parts, void (*run)(const void*, int), const void* context);

/// How many of so many threads get `count` items that make `work` multiply-adds in all.
TENON_INLINE int parts_for(int threads, Index count, Index work) {
  if (threads == 1) return 1;
  return int(std::clamp<Index>((std::min)(count, work / least_work_of_a_thread), 1, threads));
}

/// Cuts [0, count) into even runs, and calls `body(part, run)` for each on a thread of its own.
template <class Body>
void share_among(const Team& team, int parts, Index count, const Body& body) {
  const auto run_part = [&](int part) {
    body(part, Interval{count * part / parts, count * (part + 1) / parts});
  };
  run_parts(
      team, parts,
      [](const void* context, int part) { (*static_cast<decltype(&run_part)>(context))(part); },
      &run_part);
}

/// Cuts [0, count) into one even run for each thread that the work is worth, and calls
/// `body(own, run)` for each. `own` is the launch as that thread sees it: with its own scratch, and
/// with no threads to share out further, unless it is the only one. The body must not throw.
template <class Body>
void share_out(const Launch& launch, Index count, Index work, const Body& body) {
  const int parts = parts_for(launch.threads, count, work);
  if (parts == 1) return body(launch, Interval{0, count});
  share_among(launch.team, parts, count, [&](int part, Interval run) {
    Launch own = launch;
    own.scratch = launch.team.scratch_of(part);
    own.threads = 1;
    own.thread = part;
    body(own, run);
  });
}

}  // namespace TENON_NAMESPACE::detail::cpu
