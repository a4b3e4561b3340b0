// Runs the code of docs/distributed.md, whose plans are typed.

#include <tenon/datasets.hpp>

#include "mpi/ranks.hpp"
#include "support/newed_bytes.hpp"

namespace {

using namespace ranks;
constexpr auto image = input<"image", float, upto<16>, 8>;
constexpr auto label = input<"label", std::int32_t, upto<16>>;
constexpr auto logits = nn::linear<"fc", 3>(image);
constexpr auto loss = nn::cross_entropy(logits, label);
constexpr auto hits = sum(cast<std::int32_t>(argmax<1>(logits)) == label);

TEST_CASE("a typed plan trains on sharded batches as one process would, and allocates nothing") {
  xt::xtensor<float, 2> images({33, 8});
  xt::xtensor<std::int32_t, 1> labels = xt::zeros<std::int32_t>({33});
  for (std::size_t i = 0; i < images.size(); ++i) images.flat(i) = std::sin(float(i * i));
  for (std::size_t i = 0; i < labels.size(); ++i) labels(i) = std::int32_t(i % 3);
  const std::uint64_t seed = 5;

  Workspace ws;
  const Distributed device{Cpu{}, MPI_COMM_WORLD};
  auto train = compile<optim::adam(data_parallel(loss))>(ws, device);

  datasets::Batches batches{16, seed, images, labels};
  batches.shard(device.rank(), device.ranks());
  for (auto [x, y] : batches.shuffled()) train(image = x, label = y);
  save_checkpoint(ws, "run.safetensors", device);

  auto score = compile<data_parallel(hits)>(ws, device);

  Workspace alone;
  Graph graph;
  graph.add_output(graph.add(optim::adam(loss)));
  graph.add_output(graph.add(hits));
  auto whole = compile(graph, alone);
  datasets::Batches unsharded{16, seed, images, labels};
  for (auto [x, y] : unsharded.shuffled()) whole({{"image", x}, {"label", y}});
  check_close(values_of(ws), values_of(alone), 1e-6);
  check_same_on_all_ranks(ws);

  const auto [x, y] = *batches.begin();
  const auto [all_x, all_y] = *unsharded.begin();
  CHECK(score(image = x, label = y).item() ==
        whole({{"image", all_x}, {"label", all_y}}).get<std::int64_t>(1).item());

  CHECK(support::bytes_allocated_by([&] {
          for (auto [pixels, digits] : batches.shuffled()) train(image = pixels, label = digits);
        }) == 0);
}

}  // namespace
