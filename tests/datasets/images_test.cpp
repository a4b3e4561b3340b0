// CIFAR, data sets in .npy files, and augmentation.

#include <tenon/datasets.hpp>

#include <datasets/files.hpp>
#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace {

using namespace tenon::datasets;
using namespace tenon::testing;
using Catch::Matchers::ContainsSubstring;
using Ints = std::vector<int>;
using Sizes = std::vector<std::size_t>;

Sizes shape_of(const auto& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

/// The pixels are `first`, `first` + 1 and so on, modulo 251.
std::string record(std::string labels, int first = 0) {
  for (int i = 0; i < 3072; ++i) labels += static_cast<char>((first + i) % 251);
  return labels;
}

void write_cifar10(const ScratchFolder& folder, const std::string& prefix = "") {
  for (int batch = 1; batch <= 5; ++batch) {
    folder.write(prefix + "data_batch_" + std::to_string(batch) + ".bin",
                 record(bytes({batch}), batch) + record(bytes({0})));
  }
  folder.write(prefix + "test_batch.bin", record(bytes({9}), 77));
}

void write_npy_data_set(const ScratchFolder& folder) {
  folder.write("x_train.npy", npy(npy_dict("|u1", "3, 1, 2"), bytes({1, 2, 3, 4, 5, 255})));
  folder.write("y_train.npy", npy(npy_dict("<i2", "3,"), bytes({7, 0, 0, 1, 255, 255})));
  folder.write("x_test.npy", npy(npy_dict("|i1", "1, 1, 2"), bytes({8, -9})));
  folder.write("y_test.npy", npy(npy_dict("|u1", "1,"), bytes({4})));
}

/// `count` images of two planes of 2 x 3, each numbered from 1 to 12.
xt::xtensor<int, 4> numbered_images(std::size_t count) {
  auto images = xt::xtensor<int, 4>::from_shape({count, 2, 2, 3});
  for (std::size_t i = 0; i < images.size(); ++i) images.flat(i) = int(i % 12) + 1;
  return images;
}

/// Every result that `options` allow for such an image, and in how many ways it can come about.
std::map<Ints, int> possible_results(const Augmentation& options, int height, int width) {
  const int padding = int(options.padding);
  std::map<Ints, int> ways;
  for (int top = -padding; top + height <= 2 + padding; ++top) {
    for (int left = -padding; left + width <= 3 + padding; ++left) {
      for (const bool flip : {false, options.flip}) {
        Ints pixels;
        for (int i = 0; i < 2 * height * width; ++i) {
          const int y = top + i / width % height;
          const int x = left + (flip ? width - 1 - i % width : i % width);
          const bool is_inside = y >= 0 && y < 2 && x >= 0 && x < 3;
          pixels.push_back(is_inside ? i / (height * width) * 6 + y * 3 + x + 1 : 0);
        }
        ++ways[pixels];
      }
    }
  }
  return ways;
}

}  // namespace

TEST_CASE("CIFAR-10's batches are joined in order, with planes before rows") {
  const ScratchFolder folder;
  create_directory(folder.path() / "cifar-10-batches-bin");
  write_cifar10(folder, "cifar-10-batches-bin/");
  for (const auto& path : {folder.path(), folder.path() / "cifar-10-batches-bin"}) {
    const auto data = load_cifar10(path);
    CHECK(shape_of(data.train.inputs) == Sizes{10, 3, 32, 32});
    CHECK(elements(data.train.labels) == Ints{1, 0, 2, 0, 3, 0, 4, 0, 5, 0});
    CHECK(data.train.inputs(8, 2, 5, 7) == (5 + 2 * 1024 + 5 * 32 + 7) % 251);
    CHECK(elements(data.test.labels) == Ints{9});
    CHECK(data.test.inputs(0, 2, 31, 31) == (77 + 3071) % 251);
  }
}

TEST_CASE("CIFAR-100 gives either of its labels") {
  const ScratchFolder folder;
  folder.write("train.bin", record(bytes({19, 99})) + record(bytes({3, 42}), 9));
  folder.write("test.bin", record(bytes({1, 2})));
  const auto data = load_cifar100(folder.path());
  CHECK(elements(data.train.labels) == Ints{99, 42});
  CHECK(data.train.inputs(1, 0, 0, 0) == 9);
  CHECK(elements(load_cifar100(folder.path(), CifarLabels::coarse).train.labels) == Ints{19, 3});

  folder.write("test.bin", record(bytes({20, 2})));
  CHECK_THAT(file_error_of([&] { load_cifar100(folder.path()); }),
             ContainsSubstring("test.bin: corrupt: record 0 has the label 20"));
}

TEST_CASE("a bad CIFAR file is refused by name and cause") {
  const ScratchFolder folder;
  const auto error = [&] { return file_error_of([&] { load_cifar10(folder.path()); }); };
  CHECK_THAT(error(), ContainsSubstring("data_batch_1.bin: cannot open"));
  write_cifar10(folder);
  const auto path = folder.write("data_batch_4.bin", "");
  CHECK_THAT(error(), ContainsSubstring("data_batch_4.bin: truncated: the file is empty"));
  folder.write("data_batch_4.bin", record(bytes({1, 2})));
  CHECK_THAT(error(), ContainsSubstring("3074 bytes are no whole number of records of 3073"));
  folder.write("data_batch_4.bin", record(bytes({1})) + record(bytes({10})));
  CHECK_THAT(error(), ContainsSubstring("record 1 has the label 10, and there are 10 classes"));
  resize_file(path, 3073ULL * (131072 + 1));
  CHECK_THAT(error(), ContainsSubstring("the limit is 131072"));
  CHECK_THAT(file_error_of([&] { load_cifar10(path); }), ContainsSubstring("not a folder"));
}

TEST_CASE("a published CIFAR file that was cut between two records is refused") {
  const ScratchFolder folder;
  write_cifar10(folder);
  for (const char* name : {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                           "data_batch_4.bin", "data_batch_5.bin", "test_batch.bin"}) {
    resize_file(folder.write(name, ""), 3073ULL * (name[11] == '3' ? 9'999 : 10'000));
  }
  CHECK_THAT(file_error_of([&] { load_cifar10(folder.path()); }),
             ContainsSubstring("data_batch_3.bin: truncated: it holds 9999 records"));

  resize_file(folder.write("train.bin", ""), 3074ULL * 7);
  resize_file(folder.write("test.bin", ""), 3074ULL * 10'000);
  CHECK_THAT(file_error_of([&] { load_cifar100(folder.path()); }),
             ContainsSubstring("train.bin: truncated") && ContainsSubstring("has 50000"));
}

TEST_CASE("two augmented views of a batch keep their own pixels") {
  const auto images = numbered_images(8);
  Augmenter augment{8, 1, images, {.padding = 1, .flip = true}};
  const auto first = augment(images);
  const Ints pixels = elements(first);
  const auto second = augment(images);
  CHECK(elements(second) != pixels);
  CHECK(elements(first) == pixels);
}

TEST_CASE("a shuffled pass cannot go on after another has begun") {
  const xt::xtensor<int, 1> rows{0, 1, 2, 3};
  Batches batches{2, 1, rows};
  auto outer = batches.shuffled();
  auto inner = batches.shuffled();
  CHECK_THROWS_AS(*outer.begin(), tenon::DataError);
  CHECK(std::get<0>(*inner.begin()).size() == 2);
}

TEST_CASE("a data set in .npy files keeps its shapes, in the types asked for") {
  const ScratchFolder folder;
  write_npy_data_set(folder);
  const auto data = load_npy(folder.path());
  CHECK(shape_of(data.train.inputs) == Sizes{3, 1, 2});
  CHECK(elements(data.train.inputs) == std::vector<float>{1, 2, 3, 4, 5, 255});
  CHECK(elements(data.train.labels) == Ints{7, 256, -1});
  CHECK(elements(data.test.inputs) == std::vector<float>{8, -9});
  CHECK(load_npy<double, double>(folder.path()).test.labels(0) == 4.0);
  CHECK_THAT(file_error_of([&] { load_npy<std::uint8_t>(folder.path()); }),
             ContainsSubstring("x_test.npy: element 1 is -9"));
}

TEST_CASE("the .npy files of a data set must agree") {
  const ScratchFolder folder;
  const auto error_with = [&](const std::string& name, const std::string& shape, std::size_t size) {
    write_npy_data_set(folder);
    folder.write(name, npy(npy_dict("|u1", shape), std::string(size, '\1')));
    return file_error_of([&] { load_npy(folder.path()); });
  };
  CHECK_THAT(error_with("y_train.npy", "2,", 2),
             ContainsSubstring("y_train.npy: the number of rows in [2] differs from that of "
                               "x_train.npy, [3, 1, 2]"));
  CHECK_THAT(error_with("y_test.npy", "2,", 2), ContainsSubstring("y_test.npy: the number of"));
  CHECK_THAT(error_with("x_test.npy", "1, 2", 2), ContainsSubstring("x_test.npy: the shape of"));
  CHECK_THAT(error_with("y_test.npy", "1, 1", 1), ContainsSubstring("y_test.npy: the shape of"));
  CHECK_THAT(error_with("x_train.npy", "", 1), ContainsSubstring("x_train.npy: expected rows"));
  CHECK_THAT(error_with("x_test.npy", "1, 1, 2", 1), ContainsSubstring("x_test.npy: truncated"));
}

TEST_CASE("augmentation gives every crop and flip evenly, and nothing else") {
  constexpr std::size_t count = 20'000;
  const auto images = numbered_images(count);
  for (const Augmentation& options :
       {Augmentation{}, Augmentation{.flip = true}, Augmentation{.padding = 1, .flip = true},
        Augmentation{.height = 1, .width = 2}, Augmentation{3, 3, 2, true},
        Augmentation{1, 4, 5, false}}) {
    CAPTURE(options.padding, options.height, options.width, options.flip);
    Augmenter augment{count, 1, images, options};
    const auto result = augment(images);
    const std::size_t height = options.height == 0 ? 2 : options.height;
    const std::size_t width = options.width == 0 ? 3 : options.width;
    REQUIRE(shape_of(result) == Sizes{count, 2, height, width});

    std::map<Ints, int> seen;
    const std::size_t size = 2 * height * width;
    for (std::size_t i = 0; i < count; ++i) {
      ++seen[Ints(result.data() + i * size, result.data() + (i + 1) * size)];
    }
    const auto possible = possible_results(options, int(height), int(width));
    int all_ways = 0;
    for (const auto& [pixels, ways] : possible) all_ways += ways;
    for (const auto& [pixels, ways] : possible) {
      const double expected = double(count) * ways / all_ways;
      CHECK(std::abs(seen[pixels] - expected) < 4 * std::sqrt(expected));
    }
    CHECK(seen.size() == possible.size());
  }
}

TEST_CASE("augmentation depends on the seed, and not on the size of the batches") {
  const auto images = numbered_images(7);
  const xt::xtensor<int, 1> labels{0, 1, 2, 3, 4, 5, 6};
  Augmenter augment{7, 5, images, {.padding = 1, .flip = true}};
  const Ints whole = elements(augment(images));
  CHECK(elements(augment(images)) != whole);
  augment.seed(6);
  CHECK(elements(augment(images)) != whole);

  augment.seed(5);
  Ints pieces;
  for (const auto [x, y] : Batches{3, 0, images, labels}) {
    for (const int pixel : augment(x)) pieces.push_back(pixel);
  }
  CHECK(pieces == whole);
  CHECK(augment(numbered_images(0)).size() == 0);
}

TEST_CASE("augmentation refuses what does not fit") {
  const auto images = numbered_images(2);
  CHECK_THROWS_WITH(Augmenter(2, 0, xt::xtensor<int, 2>{{1}}, {}),
                    ContainsSubstring("found [1, 1]"));
  CHECK_THROWS_WITH(Augmenter(2, 0, images, {.padding = 1, .height = 5}),
                    ContainsSubstring("a crop of 5 x 3 does not fit a padded image of 4 x 5"));
  CHECK_THROWS_WITH(Augmenter(2, 0, images, {.padding = ~std::size_t{}}),
                    ContainsSubstring("too large"));
  Augmenter augment{2, 0, images, {}};
  CHECK_THROWS_WITH(augment(numbered_images(3)),
                    ContainsSubstring("up to [2, 2, 2, 3]; got [3, 2, 2, 3]"));
  CHECK_THROWS_AS(augment(xt::xtensor<int, 4>::from_shape({1, 2, 3, 2})), tenon::DataError);
  CHECK_THROWS_AS(augment(xt::xtensor<int, 1>{1}), tenon::DataError);
  CHECK_THROWS_WITH(augment(augment(images)), ContainsSubstring("its own result"));
}
