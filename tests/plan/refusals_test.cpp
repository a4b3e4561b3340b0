// Calls and programs that could only go wrong unseen, and so are refused.

#include <tenon/bulk.hpp>
#include <tenon/workload.hpp>

#include <support/checks.hpp>
#include <support/scratch_folder.hpp>

#include <cstddef>
#include <memory_resource>
#include <new>

#include <tenon/device/cuda/span.hpp>

#include "support/run_graph.hpp"

namespace {

using namespace tenon;
using namespace tenon::checks;

constexpr auto grid = input<"grid", float, upto<8>, upto<8>>;
constexpr auto scale = input<"scale", float, upto<8>>;

/// Stands in for a heap of 1 GB while it lives.
class SmallHeap : public std::pmr::memory_resource {
 public:
  SmallHeap() : real_(std::pmr::set_default_resource(this)) {}
  SmallHeap(const SmallHeap&) = delete;
  SmallHeap& operator=(const SmallHeap&) = delete;
  ~SmallHeap() override { std::pmr::set_default_resource(real_); }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    if (bytes > 1'000'000'000) throw std::bad_alloc();
    return real_->allocate(bytes, alignment);
  }
  void do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) override {
    real_->deallocate(memory, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::pmr::memory_resource* real_;
};

}  // namespace

TEST_CASE("a flat buffer never settles a size that stands on two axes") {
  const Floats sixteen(16, 1);
  const TensorView<float> square(sixteen, {4, 4});
  const auto asks_for_shape = ContainsSubstring(
      "'grid' is float[upto<8>, upto<8>], so 16 elements with no shape are ambiguous; give them a "
      "shape");
  Workspace ws;
  auto typed = compile<sum(grid)>(ws);
  CHECK_THAT(message_of<DataError>([&] { typed(grid = sixteen); }), asks_for_shape);
  CHECK(typed(grid = square).item() == 16);
  CHECK_THAT(message_of<DataError>([&] { typed(grid = sixteen); }), asks_for_shape);
  CHECK_THROWS_AS(typed(grid = TensorView<float>(sixteen, {2, 8})), DataError);

  auto plan = compile(to_graph<sum(grid)>(), ws);
  CHECK_THAT(message_of<DataError>([&] { plan({{"grid", sixteen}}); }), asks_for_shape);
  ExecutionWorkload workload{plan};
  CHECK_THAT(message_of<DataError>([&] { workload.input(0).set(sixteen); }), asks_for_shape);

  const testing::ScratchFolder folder;
  save_package<sum(grid)>(ws, folder.path() / "model");
  DevContext context{Cpu{}};
  const ModelId model = context.register_model(folder.path() / "model");
  Floats total(1);
  CHECK_THAT(
      message_of<DataError>([&] { context.request_run(model, {{"grid", sixteen}}, {total}); }),
      asks_for_shape);
  context.request_run(model, {{"grid", square}}, {total});
  CHECK(total[0] == 16);
}

TEST_CASE("a flat buffer may fill two such axes once another input has settled the size") {
  Workspace ws;
  auto plan = compile(to_graph<sum(grid * scale)>(), ws);
  const Floats sixteen(16, 1);
  CHECK(plan({{"grid", sixteen}, {"scale", Floats{1, 2, 3, 4}}}).get<float>().item() == 40);
  CHECK_THROWS_AS(plan({{"grid", sixteen}, {"scale", Floats{1, 2}}}), DataError);
}

TEST_CASE("a CudaSpan can be given a shape") {
  float elements[16]{};  // never read
  CHECK(detail::argument_of(CudaSpan{+elements, 16}).rank == detail::flat);
  const detail::Argument shaped = detail::argument_of(CudaSpan{+elements, 16, {2, 8}});
  CHECK((shaped.rank == 2 && shaped.shape[0] == 2 && shaped.shape[1] == 8));
  CHECK_THROWS_AS((CudaSpan{+elements, 16, {4, 5}}), DataError);
}

TEST_CASE("a tensor that the heap has no room for is named, with its size") {
  const SmallHeap heap;
  Workspace ws;
  const auto refusal = [&ws](const auto& make) {
    Graph graph;
    graph.add_output(make(graph) + graph.parameter<float>("small"));
    return message_of<MemoryError>([&] { compile(graph, ws); });
  };
  CHECK(refusal([](Graph& graph) {
          return sum(graph.parameter<float>("w", {200'000, 300'000}));
        }) == "out of memory for 'w', float[200000, 300000]: it needs 240000000000 bytes (240 GB)");
  CHECK_THAT(
      refusal([](Graph& graph) { return graph.input<float>("x", {upto<200'000>, 300'000}); }),
      ContainsSubstring("output 0, float[upto<200000>, 300000] of 240000000000 bytes") &&
          ContainsSubstring("input 'x'"));
  CHECK_THAT(refusal([](Graph& graph) {
               const Symbol x = graph.input<float>("x", {100'000, 2});
               return sum(matmul(x, transpose(x)));
             }),
             ContainsSubstring("intermediate value, float[100000, 100000]"));
  CHECK_THAT(message_of<MemoryError>([&] { ws.create_tensor<double>("t", {1 << 30}); }),
             ContainsSubstring("'t', double[1073741824]"));
  CHECK(ws.tensors().empty());
}
