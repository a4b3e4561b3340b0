// The dispatcher, on CPUs that can be held up. It runs under TSan where that is available.

#include <algorithm>
#include <chrono>
#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "bulk/gate.hpp"
#include "support/scratch_folder.hpp"

using namespace tenon;
using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;
using support::Gated;
using Floats = std::vector<float>;
using Ints = std::vector<std::int32_t>;

namespace {

/// A package that looks up each of up to 8 indices i, and gives 10 i.
struct Lookup {
  testing::ScratchFolder folder;
  std::filesystem::path path = folder.path() / "lookup.tenon";

  Lookup() {
    Graph graph;
    graph.add_output(index_select<0>(graph.parameter<float>("table", {4}),
                                     graph.input<std::int32_t>("index", {upto<8>})));
    Workspace ws;
    compile(graph, ws, Gated{});
    ws.set("table", {0.0F, 10.0F, 20.0F, 30.0F});
    save_package(graph, ws, path);
  }
};

Ints indices(std::size_t count) {
  Ints values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = std::int32_t(i * i % 7 % 4);
  return values;
}

bool is_right(const Ints& index, const Floats& result) {
  return std::ranges::equal(index, result,
                            [](int i, float value) { return value == float(10 * i); });
}

}  // namespace

TEST_CASE("a device that is held up leaves its share to the others") {
  const Lookup lookup;
  const Gated held;
  const Gated running;
  DevContext context{held, running};
  const ModelId id = context.register_model(lookup.path);
  const Ints index = indices(75);
  Floats result(75);
  held.gate->is_open = running.gate->is_open = false;
  const std::jthread opener([&] {
    held.gate->calls.wait(0);
    running.gate->open();
    while (running.gate->calls < 9) std::this_thread::yield();
    held.gate->open();
  });
  context.request_run(id, {{"index", index}}, {result});
  CHECK(is_right(index, result));
  CHECK(held.gate->calls == 1);
  CHECK(held.gate->rows + running.gate->rows == 75);
}

TEST_CASE("many threads use one context") {
  const Lookup lookup;
  DevContext context{std::vector<Gated>(3)};
  const ModelId shared = context.register_model(lookup.path);
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads(4);
    for (std::size_t i = 0; i < 4; ++i) {
      threads[i] = std::jthread([&, i] {
        for (std::size_t rows = 0; rows < 40; ++rows) {
          const ModelId id = i == 0 ? context.register_model(lookup.path) : shared;
          const Ints index = indices(rows);
          Floats result(rows);
          context.request_run(id, {{"index", index}}, {result});
          right += is_right(index, result) ? 1 : 0;
          if (id != shared) context.unregister_model(id);
        }
      });
    }
  }
  CHECK(right == 160);
}

TEST_CASE("after a time-out nothing touches the caller's memory") {
  const Lookup lookup;
  const Gated device;
  DevContext context{device};
  Floats result(30, -1);
  {
    const Ints gone = indices(30);
    BulkLayer layer;
    layer.configure({{"index", gone}}, {result}, lookup.path, context);
    layer.time_limit = 20ms;
    device.gate->is_open = false;
    CHECK_THROWS_WITH(layer.run(),
                      "the request ran out of time after 20 ms, with 0 of 4 chunks done");
  }
  device.gate->open();
  const Ints index = indices(5);
  Floats next(5);
  context.request_run(context.register_model(lookup.path), {{"index", index}}, {next});
  CHECK(is_right(index, next));
  CHECK(result == Floats(30, -1));
  CHECK(device.gate->plans == 1);
}

TEST_CASE("a failure in one chunk ends its request alone") {
  const Lookup lookup;
  const Gated device;
  Ints index = indices(100);
  Floats result(100);
  BulkLayer layer;
  layer.configure({{"index", index}}, {result}, lookup.path, DevContext{device, device});
  index[50] = 9;
  CHECK_THROWS_WITH(layer.run(), ContainsSubstring("index 9 is out of range"));
  index[50] = 3;
  layer.run();
  CHECK(is_right(index, result));
  layer = {};
  CHECK(device.gate->plans == 0);
}

TEST_CASE("registration is all or nothing") {
  const Lookup lookup;
  const Gated first;
  const Gated second;
  DevContext context{first, second};
  const Ints index = indices(9);
  Floats result(9);
  BulkLayer layer;
  second.gate->refuses_plans = true;
  CHECK_THROWS_WITH(layer.configure({{"index", index}}, {result}, lookup.path, context),
                    "a planted refusal");
  second.gate->refuses_plans = false;
  CHECK_THROWS_WITH(layer.configure({{"indices", index}}, {result}, lookup.path, context),
                    "the model has no input 'indices'");
  CHECK(first.gate->plans == 0);
  CHECK_THROWS_WITH(layer.prepare(), ContainsSubstring("before being configured"));
  CHECK_THROWS_WITH(layer.run(), ContainsSubstring("before being configured"));

  const ModelId id = context.register_model(lookup.path);
  context.unregister_model(id);
  CHECK_THROWS_WITH(context.unregister_model(id), ContainsSubstring("is registered"));
  CHECK_THROWS_WITH(context.request_run(id, {{"index", index}}, {result}),
                    ContainsSubstring("is registered"));
}
