// What plans on accelerators promise beyond their values: where variables live, the kernel cache,
// Auto, and failures.

#include <tenon/io.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "device/watched.hpp"
#include "support/devices.hpp"
#include "support/scratch_folder.hpp"

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using support::Watched;
using Floats = std::vector<float>;

namespace {

constexpr auto x = input<"x", float, upto<1000>, 3>;
constexpr auto w = parameter<"w\"; a secret */", float, 3, init::constant(1)>;
constexpr auto add = assign(w, w + sum<0>(x));
constexpr auto scaled = x * w;

Floats floats(const auto& view) { return {view.begin(), view.end()}; }

void check_variables_stay(const Watched& device) {
  Workspace ws;
  auto step = compile<add>(ws, device);
  auto on_device = compile<scaled>(ws, device);
  auto on_cpu = compile<scaled>(ws);
  Watched::Record& record = device.start_counting();
  for (int i = 0; i < 4; ++i) step(x = {1, 2, 3});
  CHECK(floats(on_device(x = {1, 1, 2})) == Floats{5, 9, 26});
  CHECK((record.writes == 1 && record.reads == 0));
  CHECK(floats(on_cpu(x = {1, 1, 1})) == Floats{5, 9, 13});
  CHECK(floats(ws.value(w)) == Floats{5, 9, 13});
  step(x = {1, 1, 1});
  CHECK((record.writes == 1 && record.reads == 1));

  const testing::ScratchFolder folder;
  save(ws, folder.path() / "w.safetensors");
  ws.set(w, {0, 0, 7});
  CHECK(floats(step(x = {1, 1, 1})) == Floats{1, 1, 8});
  load(ws, folder.path() / "w.safetensors");
  CHECK(floats(on_device(x = {1, 1, 1})) == Floats{6, 10, 14});
  CHECK((record.writes == 3 && record.reads == 2));

  Floats own{2, 2, 2};
  ws.set_buffer(w, own);
  step(x = {1, 2, 3});
  CHECK(own == Floats{3, 4, 5});
  own[0] = 10;
  CHECK(floats(on_device(x = {1, 1, 1})) == Floats{10, 4, 5});
}

void check_shared_weights(const Watched& device) {
  Workspace owner;
  auto step = compile<add>(owner, device);
  step(x = {1, 2, 3});
  std::vector<Floats> results(4);
  {
    std::vector<std::jthread> threads(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        Workspace ws;
        ws.merge_from(owner);
        const auto run = [&](auto plan) {
          for (int call = 0; call < 20; ++call) results[i] = floats(plan(x = {2, 2, 2}));
        };
        i % 2 == 0 ? run(compile<scaled>(ws, device)) : run(compile<scaled>(ws));
      });
    }
  }
  for (const Floats& result : results) CHECK(result == Floats{4, 6, 8});

  Workspace ws;
  auto plan = compile<scaled>(ws, device);
  for (int call = 0; call < 3; ++call) CHECK(floats(plan(x = {1, 1, 1})) == Floats{1, 1, 1});
  plan.use_weights(owner);
  auto moved = std::move(plan);
  CHECK(floats(moved(x = {1, 1, 1})) == Floats{2, 3, 4});
}

void check_large_arguments(const Watched& device) {
  constexpr auto big = input<"big", float, upto<400'000>>;
  Workspace ws;
  auto plan = compile<big + constant<1>, max(big)>(ws, device);
  for (const std::size_t size : {400'000U, 400'000U, 400'000U, 5U, 300'001U}) {
    Floats values(size);
    Floats expected(size);
    std::iota(values.begin(), values.end(), 0.0F);
    std::iota(expected.begin(), expected.end(), 2.0F);
    const auto once = std::get<0>(plan(big = values));
    CHECK(std::get<1>(plan(big = once, into<0>(values))).item() == float(size));
    CHECK(std::ranges::equal(values, expected));
  }
}

void check_cache(Watched device) {
  const testing::ScratchFolder folder;
  device.cache_folder = folder.path() / "made";
  const Watched::Record& record = device.start_counting();
  const auto builds_so_far = [&] {
    Workspace ws;
    auto plan = compile<scaled>(ws, device);
    CHECK(floats(plan(x = {1, 2, 3})) == Floats{1, 2, 3});
    return record.builds.load();
  };
  CHECK(builds_so_far() == 1);
  CHECK(builds_so_far() == 1);
  CHECK(record.source.find("secret") == std::string::npos);
  const std::filesystem::path entry = *std::filesystem::directory_iterator(device.cache_folder);
  std::fstream(entry, std::ios::in | std::ios::out | std::ios::binary).seekp(-9, std::ios::end)
      << "damage";
  CHECK(builds_so_far() == 2);
  resize_file(entry, file_size(entry) / 2);
  CHECK(builds_so_far() == 3);
  CHECK(builds_so_far() == 3);
  device.cache_folder = entry / "within a file";
  CHECK(builds_so_far() == 4);
  device.cache_folder.clear();
  CHECK(builds_so_far() == 5);
}

void check_failures(const Watched& device) {
  Workspace ws;
  constexpr auto vast =
      sum(tanh(matmul(input<"a", float, 1 << 20, 2>, parameter<"b", float, 2, 1 << 20>)));
  CHECK_THROWS_WITH(compile<vast>(ws, device),
                    ContainsSubstring("allocating") && ContainsSubstring("out of"));
  Watched::Record& record = device.start_counting();
  record.breaks_source = true;
  Watched uncached = device;
  uncached.cache_folder.clear();
  CHECK_THROWS_WITH(compile<add>(ws, uncached),
                    ContainsSubstring("did not build") && ContainsSubstring("nonsense"));
  CHECK(ws.tensors().empty());
  record.breaks_source = false;

  auto step = compile<add>(ws, device);
  const auto fail_once = [&] {
    record.fails_next_finish = true;
    CHECK_THROWS_AS(step(x = {1, 1, 1}), DeviceError);
  };
  fail_once();
  CHECK(floats(ws.value(w)) == Floats{1, 1, 1});
  CHECK(floats(step(x = {1, 2, 3})) == Floats{2, 3, 4});
  fail_once();
  CHECK_THROWS_WITH(ws.value(w), ContainsSubstring("a secret") && ContainsSubstring("was lost"));
  CHECK_THROWS_WITH(step(x = {1, 2, 3}), ContainsSubstring("was lost"));
  ws.set(w, {5, 5, 5});
  CHECK(floats(step(x = {1, 2, 3})) == Floats{6, 7, 8});
  CHECK_THROWS_AS(step(x = {1, 2}), DataError);
  CHECK(floats(ws.value(w)) == Floats{6, 7, 8});
}

struct Reverse {
  static constexpr std::string_view name = "reverse";
  static constexpr auto shape(const ShapeRule& rule) { return rule.shape(0); }
  static void run(std::span<float> result, TensorView<float> operand) {
    if (!operand.empty() && operand.data()[0] < 0) throw std::domain_error("negative");
    std::ranges::reverse_copy(operand, result.begin());
  }
};

// With these, a call of `scaled` takes 27 n + 13.5 ns on the CPU and a little over 2000 ns
// elsewhere.
constexpr DeviceSpeed slow_host{.flops = 1e12, .memory_bandwidth = 24e9 / 27, .kernel_time = 0};
constexpr DeviceSpeed quick_accelerator{
    .flops = 1e15, .memory_bandwidth = 1e15, .kernel_time = 0, .call_time = 2e-6};

void check_auto(const Watched& device) {
  Workspace ws;
  const Watched::Record& record = device.start_counting();
  CHECK_THAT(compile<scaled>(ws, Auto{Cpu{}, device}).explain(),
             ContainsSubstring("Every call runs on the CPU"));
  CHECK(record.queues == 0);

  auto plan = compile<scaled>(ws, Auto{Cpu{}, device, slow_host, quick_accelerator});
  CHECK_THAT(plan.explain(), ContainsSubstring("on the CPU below n = 74"));
  ws.set(w, {2, 2, 2});
  for (const std::size_t rows : {73U, 74U, 1U, 1000U}) {
    const int before = record.finishes;
    CHECK(floats(plan(x = Floats(3 * rows, 4))) == Floats(3 * rows, 8));
    CHECK((record.finishes > before) == (rows >= 74));
  }

  constexpr auto sheet = input<"sheet", float, upto<40, "height">, upto<40, "width">, 3>;
  auto by_area = compile<sheet * w>(ws, Auto{Cpu{}, device, slow_host, quick_accelerator});
  for (const auto& [height, width] : {std::pair{40U, 1U}, {20U, 20U}, {1U, 40U}}) {
    const int before = record.finishes;
    const Floats fours(std::size_t{3} * height * width, 4);
    CHECK(floats(by_area(sheet = TensorView<float>(fours, {height, width, 3}))) ==
          Floats(fours.size(), 8));
    CHECK((record.finishes > before) == (height * width >= 74));
  }

  constexpr auto mixed = assign(w, w + sum<0>(custom<Reverse>(scaled) * x));
  CHECK_THROWS_WITH(compile<mixed>(ws, device), ContainsSubstring("'reverse' is a host kernel"));
  constexpr DeviceSpeed instant{.flops = 1e30, .memory_bandwidth = 1e30, .kernel_time = 0};
  auto split = compile<mixed>(ws, Auto{Cpu{}, device, slow_host, instant});
  CHECK_THAT(split.explain(), ContainsSubstring("Every call runs on the accelerator") &&
                                  ContainsSubstring("By the CPU, as host kernels: 2"));
  CHECK(floats(split(x = {1, 2, 3})) == Floats{8, 10, 8});
  CHECK_THROWS_AS(split(x = {-1, 2, 3}), std::domain_error);
  CHECK(floats(ws.value(w)) == Floats{8, 10, 8});
}

/// An absent device is an error, unless it is Auto's.
void check_absence(const Watched& absent) {
  Workspace ws;
  CHECK_THROWS_AS(compile<scaled>(ws, absent), DeviceError);
  CHECK(ws.tensors().empty());
  auto plan = compile<scaled>(ws, Auto{Cpu{}, absent, slow_host, quick_accelerator});
  CHECK_THAT(plan.explain(),
             ContainsSubstring("Every call runs on the CPU: the accelerator cannot be used"));
  CHECK(floats(plan(x = Floats(3000, 4))) == Floats(3000, 4));
}

const bool are_registered = [] {
  const std::pair<const char*, std::function<void(Watched)>> checks[] = {
      {"variables move only when needed", check_variables_stay},
      {"threads share weights", check_shared_weights},
      {"large arguments", check_large_arguments},
      {"the kernel cache", check_cache},
      {"failures", check_failures},
      {"Auto", check_auto}};
  for (const auto& [subject, check] : checks) {
    for (const std::string_view device : {"opencl", "cuda"}) {
      support::add_device_test(subject, device,
                               [run = check, device] { run(Watched::named(device)); });
    }
  }
  return true;
}();

}  // namespace

TEST_CASE("an OpenCL device that is not there") { check_absence(Watched::named("opencl", 99)); }
TEST_CASE("a CUDA device that is not there") { check_absence(Watched::named("cuda", 99)); }
