#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include <tenon/core/quoting.hpp>
#include <tenon/core/real_to_chars.hpp>
#include <tenon/core/text_table.hpp>
#include <tenon/files/atomic_file.hpp>
#include <tenon/workload/task.hpp>

namespace TENON_NAMESPACE {

/// A task executor that times what it runs: `workload.set_executor(std::ref(profiler))`.
class Profiler {
 public:
  /// The totals of all the runs of the tasks that have one name.
  struct Row {
    std::string name;
    std::int64_t runs = 0;
    double seconds = 0;
    double flops = 0;
    double bytes = 0;
  };

  /// The trace keeps the first `most_events` runs. The rows count them all.
  explicit Profiler(std::size_t most_events = 1'000'000) : most_events_(most_events) {}

  /// Not copyable, so that an executor cannot fill a copy by mistake.
  Profiler(Profiler&&) = default;
  Profiler& operator=(Profiler&&) = default;

  /// A run that throws is not counted.
  void operator()(ExecutionTask& task) {
    const Clock::time_point start = Clock::now();
    task();
    const Clock::duration length = Clock::now() - start;
    const std::size_t number = row_of(task.name());
    Row& row = rows_[number];
    ++row.runs;
    row.seconds += std::chrono::duration<double>(length).count();
    row.flops += double(task.flops());
    row.bytes += double(task.bytes());
    if (events_.size() < most_events_) {
      events_.push_back({number, start, length, task.flops(), task.bytes()});
    }
  }

  /// In the order of their first runs.
  const std::vector<Row>& rows() const { return rows_; }

  /// Forgets all runs, such as those that warmed the caches.
  void clear() { *this = Profiler(most_events_); }

  /// The rows as a table, and their total.
  std::string report() const {
    Row total{"total"};
    for (const Row& row : rows_) {
      total = {total.name, total.runs + row.runs, total.seconds + row.seconds,
               total.flops + row.flops, total.bytes + row.bytes};
    }
    detail::TextTable table("rrrrrrl");
    table.add_row({"runs", "total ms", "us/run", "share", "GFLOP/s", "GB/s", "task"});
    const auto print = [&](const Row& row) {
      table.add_row({std::to_string(row.runs), ratio(row.seconds, 1e-3, 3),
                     ratio(row.seconds, 1e-6 * double(row.runs), 2),
                     ratio(100 * row.seconds, total.seconds, 1) + "%",
                     ratio(row.flops, 1e9 * row.seconds, 2), ratio(row.bytes, 1e9 * row.seconds, 2),
                     detail::escaped(row.name)});
    };
    std::ranges::for_each(rows_, print);
    print(total);
    return table.text();
  }

  /// JSON for chrome://tracing and Perfetto. Bytes of a name that are not UTF-8 become U+FFFD.
  std::string chrome_trace() const {
    using Microseconds = std::chrono::duration<double, std::micro>;
    const Clock::time_point origin =
        events_.empty() ? Clock::time_point() : std::ranges::min(events_, {}, &Event::start).start;
    std::string text = R"({"traceEvents": [)";
    for (const Event& event : events_) {
      const nlohmann::json entry = {{"name", rows_[event.row].name},
                                    {"ph", "X"},
                                    {"pid", 1},
                                    {"tid", 1},
                                    {"ts", Microseconds(event.start - origin).count()},
                                    {"dur", Microseconds(event.length).count()},
                                    {"args", {{"flops", event.flops}, {"bytes", event.bytes}}}};
      text += &event == events_.data() ? "\n" : ",\n";
      text += entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    }
    return text + "\n]}\n";
  }

  /// If it throws FileError, whatever was at `path` is left whole.
  void write_chrome_trace(const std::filesystem::path& path) const {
    detail::AtomicFile file(path);
    file.write(chrome_trace());
    file.commit();
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Event {
    std::size_t row;
    Clock::time_point start;
    Clock::duration length;
    std::int64_t flops;
    std::int64_t bytes;
  };

  static std::string ratio(double amount, double per, int decimals) {
    return detail::real_with_decimals(per > 0 ? amount / per : 0, decimals);
  }

  std::size_t row_of(const std::string& name) {
    if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
    rows_.push_back({name});
    return numbers_[name] = rows_.size() - 1;
  }

  std::size_t most_events_;
  std::vector<Row> rows_;
  std::map<std::string, std::size_t> numbers_;  // of the rows, by name
  std::vector<Event> events_;
};

}  // namespace TENON_NAMESPACE
