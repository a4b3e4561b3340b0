// Compiled alone, since it replaces operator new.

#include <tenon/datasets.hpp>

#include <datasets/files.hpp>
#include <io/files.hpp>
#include <support/counting_new.hpp>

#include <catch2/catch_test_macros.hpp>

#include <cstddef>

namespace {

using namespace tenon::datasets;
using namespace tenon::testing;
using support::bytes_allocated_by;

}  // namespace

TEST_CASE("a pass over the batches allocates nothing, augmented or not") {
  const xt::xarray<float> rank_six(xt::svector<std::size_t>{5, 1, 2, 1, 2, 1}, 1.0f);
  const xt::xtensor<int, 1> labels{0, 1, 2, 3, 4};
  Batches batches{2, 0, rank_six, labels};
  Augmenter augment{2, 0, rank_six, {.padding = 1, .flip = true}};
  std::size_t elements = 0;
  CHECK(bytes_allocated_by([&] {
          for (auto [x, y] : batches.shuffled()) elements += augment(x).size() + y.size();
          for (auto [x, y] : batches) elements += x.size() + y.size();
        }) == 0);
  CHECK(elements == 50);
}

TEST_CASE("a bad file is rejected before its tensor is allocated") {
  constexpr std::size_t megabyte = 1 << 20;
  const ScratchFolder folder;
  const auto cost_of_rejecting = [&](const std::string& content) {
    const auto path = folder.write("sample", content);
    return bytes_allocated_by([&] { CHECK_THROWS_AS(read_idx<unsigned>(path), tenon::FileError); });
  };
  CHECK(cost_of_rejecting(idx(0x08, {1 << 30}, "x")) < megabyte);
  CHECK(cost_of_rejecting(idx(0x09, {megabyte}, std::string(megabyte - 1, 'x') + '\xff')) <
        megabyte);
#ifdef TENON_WITH_ZLIB
  const auto plausible = idx(0x08, {1 << 29}, std::string(megabyte, 'x'));
  CHECK(cost_of_rejecting(gzip(plausible, Z_NO_COMPRESSION)) < megabyte);
#endif
}

TEST_CASE("a data set with one bad file is rejected before its good ones are allocated") {
  constexpr std::size_t megabyte = 1 << 20;
  const ScratchFolder folder;
  folder.write("train.bin", std::string(3074 * 1000, '\0'));
  folder.write("test.bin", std::string(3074 * 999, '\0') + std::string(3074, 'x'));
  folder.write("x_train.npy", npy(npy_dict("|u1", "1, 1048576"), std::string(megabyte, 'x')));
  for (const char* name : {"y_train.npy", "x_test.npy", "y_test.npy"}) {
    folder.write(name, npy(npy_dict("|u1", "1,"), "x"));
  }
  CHECK(bytes_allocated_by([&] {
          CHECK_THROWS_AS(load_cifar100(folder.path()), tenon::FileError);
          CHECK_THROWS_AS(load_npy(folder.path()), tenon::FileError);
        }) < megabyte);
}
