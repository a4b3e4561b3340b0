#include <tenon/workload.hpp>

#include <functional>
#include <iostream>
#include <sstream>

#include "docs/context.hpp"
#include "io/files.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

using docs::digits::logits;
using docs::digits::plain_logits;
using docs::digits::sample_images;

struct Camera {
  Floats film;
  std::size_t next = 0;

  bool ended() const { return next == film.size(); }
  void read(std::span<float> frame) {
    for (float& pixel : frame) pixel = film.at(next++);
  }
};

/// Takes what is written to std::cout while it lives.
class Printed {
 public:
  ~Printed() { std::cout.rdbuf(previous_); }
  std::string text() const { return buffer_.str(); }

 private:
  std::stringbuf buffer_;
  std::streambuf* previous_ = std::cout.rdbuf(&buffer_);
};

}  // namespace

TEST_CASE("workloads.md: a stream runs until its input ends") {
  Camera camera{sample_images(3)};
  Floats shown;
  const auto show = [&](TensorView<float> row) {
    shown.insert(shown.end(), row.begin(), row.end());
  };
  Workspace ws;

  ExecutionWorkload workload{compile<logits>(ws)};
  workload.input("image").set_accessor([&](WorkloadTensor& image) {
    if (camera.ended()) return false;
    camera.read(image.write(1));  // one row, in the workload's own memory
    return true;
  });
  workload.output().set_accessor([&](WorkloadTensor& scores) {
    show(scores.value());
    return true;
  });
  std::size_t frames = workload.run();

  CHECK(frames == 3);
  check_close(shown, plain_logits(ws, camera.film), 1e-5);
}

TEST_CASE("workloads.md: an executor, the profiler, and tasks of one's own") {
  const docs::InScratchFolder folder;
  const Floats frame = sample_images(1);
  Workspace ws;
  ExecutionWorkload workload{compile<logits>(ws)};

  SECTION("an executor") {
    const Printed console;
    workload.input("image").set(frame);

    workload.set_executor([](ExecutionTask& task) {
      std::cout << task.name() << '\n';  // "2 matmul: matmul, add, maximum"
      task();
    });

    workload.run_once();
    CHECK_THAT(console.text(), ContainsSubstring("\n2 matmul: matmul, add, maximum\n"));
  }

  SECTION("the profiler") {
    const Printed console;
    workload.input("image").set(frame);

    Profiler profiler;
    workload.set_executor(std::ref(profiler));
    workload.run_once();
    std::cout << profiler.report();
    profiler.write_chrome_trace("trace.json");  // for chrome://tracing or Perfetto

    for (const ExecutionTask& task : workload.tasks()) {
      CHECK_THAT(console.text(), ContainsSubstring(task.name()));
      CHECK_THAT(testing::content_of("trace.json"), ContainsSubstring(task.name()));
    }
  }

  SECTION("tasks") {
    const auto resize = [](const Floats& from, std::span<float> to) {
      std::ranges::copy(from, to.begin());
    };
    Floats logged;
    const auto logger = [&] { logged = elements(workload.output().value()); };

    workload.insert_task(0, {"resize", [&] { resize(frame, workload.input("image").write(1)); }});
    workload.add_task({"log", std::ref(logger)});

    workload.run_once();
    check_close(logged, plain_logits(ws, frame), 1e-5);
  }

  check_close(workload.output().value(), plain_logits(ws, frame), 1e-5);
}

TEST_CASE("workloads.md: a workload with no plan") {
  const auto filter = [](std::span<const float> from, std::span<float> to) {
    std::partial_sum(from.begin(), from.end(), to.begin());
  };

  ExecutionWorkload workload;
  WorkloadTensor& in = workload.add_input<float>("in", {upto<256>});
  WorkloadTensor& out = workload.add_output<float>("out", {upto<256>});
  workload.add_task({"filter", [&] { filter(in.value(), out.write(in.value().size())); }});

  in.set({1.F, 2.F, 3.F});
  workload.run_once();
  CHECK(elements(out.value()) == Floats{1, 3, 6});
}
