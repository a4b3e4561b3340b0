#include <tenon/graph.hpp>
#include <tenon/workload.hpp>

#include <plan/allocations.hpp>
#include <support/checks.hpp>

#include <algorithm>
#include <any>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::checks;
using Names = std::vector<std::string>;

constexpr auto x = input<"x", float, upto<4>, 2>;
constexpr auto w = parameter<"w", float, 2, 3, init::constant(1)>;
constexpr auto total = state<"total", float>;
constexpr auto y = relu(matmul(x, w));
using Model = Plan<Cpu, y, assign(total, total + sum(y))>;

/// Gives `tensor` one, two and three rows of ones, and then ends.
void feed_three_blocks(WorkloadTensor& tensor) {
  tensor.set_accessor([rows = std::size_t{0}](WorkloadTensor& block) mutable {
    if (++rows > 3) return false;
    std::ranges::fill(block.write(rows), 1.0f);
    return true;
  });
}

bool discard(WorkloadTensor& /*tensor*/) { return true; }

Names names_of(const auto& items) {
  Names names;
  for (const auto& item : items) names.push_back(item.name());
  return names;
}

TEST_CASE("a workload shows its plan's tensors, tasks, graph and context") {
  std::pmr::monotonic_buffer_resource resource;
  Workspace ws{&resource};
  Model plan{ws, Cpu{.flush_denormals = true}};
  ExecutionWorkload workload{plan};

  CHECK(names_of(workload.inputs()) == Names{"x"});
  CHECK(workload.input("x").shape() == std::vector<Extent>{upto<4>, 2});
  CHECK(names_of(workload.outputs()) == Names{"output0", "output1"});
  CHECK(workload.output(1).element_type() == ElementType::float32);
  REQUIRE(workload.tasks().size() == plan.kernel_count());
  CHECK(workload.tasks()[0].name() == "1 matmul: matmul");
  CHECK(workload.tasks()[0].ops() == Names{"matmul"});
  CHECK(workload.tasks()[0].flops() == 2 * 4 * 2 * 3);
  CHECK_THAT(workload.graph().to_string(), ContainsSubstring("relu"));
  CHECK(workload.ctx().device == "cpu");
  CHECK(std::any_cast<Cpu>(workload.ctx().config).flush_denormals);
  CHECK(workload.ctx().arena_bytes == Model::arena_bytes);
  CHECK(workload.ctx().resource == &resource);

  const Floats row{1, 2};
  workload.input(0).bind(row);
  workload.run_once();
  CHECK(elements(workload.output().value()) == Floats{3, 3, 3});
  CHECK(std::get<1>(plan(x = row)).item() == 18);
}

TEST_CASE("a workload streams until an accessor returns false") {
  Workspace ws;
  ExecutionWorkload workload{Model{ws}};
  feed_three_blocks(workload.input("x"));
  Sizes rows;
  Floats totals;
  workload.output(0).set_accessor([&](const WorkloadTensor& result) {
    rows.push_back(result.value().shape()[0]);
    return true;
  });

  SECTION("an input ends it before the tasks") {
    workload.output(1).set_accessor([&](const WorkloadTensor& result) {
      totals.push_back(result.value().item());
      return true;
    });
    CHECK(workload.run() == 3);
    CHECK(rows == Sizes{1, 2, 3});
    CHECK(totals == Floats{6, 18, 36});
  }
  SECTION("an output ends it once all outputs have been taken") {
    workload.output(0).set_accessor([](WorkloadTensor& /*result*/) { return false; });
    workload.output(1).set_accessor([&](const WorkloadTensor& result) {
      totals.push_back(result.value().item());
      return true;
    });
    CHECK(workload.run() == 1);
    CHECK(totals == Floats{6});
  }
  SECTION("a missing accessor is an error, and nothing runs") {
    CHECK(message_of<DataError>([&] { workload.run(); }) == "tensor 'output1' has no accessor");
    CHECK(ws.value(total).item() == 0);
  }
  SECTION("an error is not the end of the data") {
    workload.output(1).set_accessor(discard);
    workload.input(0).set_accessor(
        [](WorkloadTensor& /*block*/) -> bool { throw std::range_error("disk"); });
    CHECK_THROWS_AS(workload.run(), std::range_error);
    feed_three_blocks(workload.input(0));
    CHECK(workload.run() == 3);
  }
  SECTION("nothing is allocated once it is prepared") {
    workload.output(0).set_accessor(discard);
    workload.output(1).set_accessor(discard);
    SECTION("plainly") {}
    SECTION("with an executor") {
      workload.set_executor([](ExecutionTask& task) { task(); });
    }
    workload.prepare();
    CHECK(allocations_in([&] { workload.run(); }) == 0);
    CHECK(ws.value(total).item() == 36);
  }
}

TEST_CASE("a workload rejects what does not fit") {
  Workspace ws;
  ExecutionWorkload workload{Model{ws}};
  WorkloadTensor& block = workload.input(0);
  const auto fault = [](auto call) { return message_of<DataError>(call); };

  CHECK(fault([&] { workload.run_once(); }) == "tensor 'x' has no value");
  CHECK(fault([&] { workload.output().value(); }) == "tensor 'output0' has no value");
  CHECK(fault([&] { block.write(5); }) == "tensor 'x' cannot take more than 4 rows");
  CHECK_THAT(fault([&] { block.write<double>(); }), ContainsSubstring("not of double"));
  CHECK_THAT(fault([&] { block.set(Floats(3)); }), ContainsSubstring("given 3 elements"));
  CHECK_THAT(fault([&] { block.set(Floats(10)); }), ContainsSubstring("more than 4 rows"));
  CHECK(fault([&] { workload.input("z"); }) == "the workload has no input 'z'");
  CHECK(fault([&] { workload.output(2); }) == "the workload has no output 2");
  CHECK_THAT(fault([&] { workload.add_input<float>("x"); }), ContainsSubstring("already"));
  CHECK_THAT(fault([&] { workload.add_output<float>("z", {-1}); }), ContainsSubstring("negative"));
  CHECK_THAT(fault([&] { workload.insert_task(99, {"late", [] {}}); }), ContainsSubstring("99"));
  CHECK_THAT(fault([] { ExecutionWorkload().run(); }), ContainsSubstring("run_once"));

  block.set({1.0f, 2.0f});
  workload.add_task({"again", [&] { workload.run_once(); }});
  CHECK_THAT(message_of<Error>([&] { workload.run_once(); }), ContainsSubstring("is running"));
}

TEST_CASE("the executor belongs to one workload, and sees the user's tasks in their places") {
  Workspace ws;
  Model plan{ws};
  ExecutionWorkload workload{plan};
  ExecutionWorkload other{plan};
  other.input(0).set({0.0f, 0.0f});
  float result = 0;
  float total_between = -1;
  workload.insert_task(1, {"between", [&] { total_between = ws.value(total).item(); }});
  workload.insert_task(0, {"first", [&] { workload.input(0).set({1.0f, 2.0f}); }});
  workload.add_task({"last", [&] { result = workload.output(1).value().item(); }});

  workload.run_once();
  CHECK(total_between == 0);
  CHECK(result == 9);

  Names seen;
  ExecutionTask* kernel = nullptr;
  workload.set_executor([&](ExecutionTask& task) {
    seen.push_back(task.name());
    if (!task.ops().empty()) kernel = &task;
    task();
  });
  other.run_once();
  workload.run_once();
  CHECK(seen == names_of(workload.tasks()));
  CHECK(seen[2] == "between");
  CHECK(result == 18);
  REQUIRE(kernel != nullptr);
  CHECK_THAT(message_of<Error>([&] { (*kernel)(); }), ContainsSubstring("can run only when"));
}

TEST_CASE("a workload can be made of the user's tasks alone") {
  struct Doubler {
    WorkloadTensor* from;
    WorkloadTensor* to;
    int preparations = 0;

    void prepare() { ++preparations; }
    void run() const {
      const auto values = from->value();
      std::ranges::transform(values, to->write(values.size()).begin(),
                             [](float value) { return 2 * value; });
    }
  };
  ExecutionWorkload built;
  Doubler doubler{&built.add_input<float>("in", {upto<3>}),
                  &built.add_output<float>("out", {upto<3>})};
  built.add_task({"double", std::ref(doubler)});
  int attempts = 0;
  built.add_task({"move-only", [owned = std::make_unique<int>()] { ++*owned; },
                  [&] {
                    if (++attempts == 1) throw std::range_error("not yet");
                  }});

  ExecutionWorkload workload = std::move(built);
  CHECK_THROWS_AS(workload.prepare(), std::range_error);
  feed_three_blocks(workload.input("in"));
  workload.output("out").set_accessor(discard);
  CHECK(workload.run() == 3);
  CHECK(elements(workload.output("out").value()) == Floats{2, 2, 2});
  CHECK(doubler.preparations == 1);
  CHECK(attempts == 2);
}

TEST_CASE("the profiler counts each task's work at the size it ran at") {
  Workspace ws;
  ExecutionWorkload workload{Model{ws}};
  const std::string odd_name = "say \"hi\"\\\n\xc3\xa9\xe6\xa6\xab";
  workload.add_task({odd_name, [] {}});
  workload.add_task({"bad \xff", [] {}});
  feed_three_blocks(workload.input(0));
  workload.output(0).set_accessor(discard);
  workload.output(1).set_accessor(discard);
  const std::size_t count = workload.tasks().size();
  Profiler profiler{2 * count};
  workload.set_executor(std::ref(profiler));
  workload.run();

  REQUIRE(profiler.rows().size() == count);
  const Profiler::Row& product = profiler.rows()[0];
  CHECK(product.runs == 3);
  CHECK(product.flops == (1 + 2 + 3) * (2 * 2 * 3));
  CHECK(product.seconds > 0);
  const std::string report = profiler.report();
  CHECK_THAT(report, ContainsSubstring("GFLOP/s") && ContainsSubstring(product.name));
  CHECK(std::size_t(std::ranges::count(report, '\n')) == count + 2);

  const nlohmann::json events = nlohmann::json::parse(profiler.chrome_trace()).at("traceEvents");
  REQUIRE(events.size() == 2 * count);
  CHECK(events[count - 2]["name"].get<std::string>() == odd_name);
  CHECK(events[count - 1]["name"].get<std::string>() == "bad \xef\xbf\xbd");
  CHECK(events[count]["args"]["flops"].get<int>() == 2 * (2 * 2 * 3));
  CHECK(events[1]["ts"].get<double>() >= events[0]["dur"].get<double>());
  CHECK_THROWS_AS(profiler.write_chrome_trace(TENON_SOURCE_DIR), FileError);

  profiler.clear();
  CHECK(nlohmann::json::parse(profiler.chrome_trace()).at("traceEvents").empty());
}

TEST_CASE("a graph's plan is a workload too, whose looped kernels come on each trip") {
  Graph graph;
  const auto body = [](Symbol carry, Symbol item) { return std::pair{carry + item, carry}; };
  const Symbol items = graph.input<float>("x", {upto<8>});
  const auto loop = scan(body, graph.parameter<float>("start"), items);
  graph.add_output(loop.carry);
  graph.add_output(loop.outputs);  // or it would be one reduction
  Workspace ws;
  ExecutionWorkload workload{compile(graph, ws)};
  CHECK(workload.graph().size() == graph.size());
  const auto is_sum = [](const ExecutionTask& task) { return task.ops() == Names{"add"}; };
  const auto place = std::ranges::find_if(workload.tasks(), is_sum) - workload.tasks().begin();
  int own_runs = 0;
  workload.insert_task(std::size_t(place), {"own", [&] { ++own_runs; }});
  int sums = 0;
  workload.set_executor([&](ExecutionTask& task) {
    sums += is_sum(task) ? 1 : 0;
    task();
  });
  workload.input("x").set({1.0f, 2.0f, 3.0f});
  workload.run_once();
  CHECK(workload.output().value().item() == 6);
  workload.input("x").set(Floats{});
  workload.run_once();
  CHECK(sums == 3);
  CHECK(own_runs == 2);
}

}  // namespace
