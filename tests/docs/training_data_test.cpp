#include <tenon/datasets.hpp>

#include <array>
#include <fstream>
#include <set>

#include "datasets/files.hpp"
#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

TEST_CASE("training.md: five epochs over a folder of IDX files") {
  using namespace docs::digits;
  const docs::InScratchFolder folder;
  std::filesystem::create_directory("fashion-mnist");
  std::string pixels;
  for (const float pixel : sample_images(4)) pixels += char(int(pixel));
  for (const std::string split : {"fashion-mnist/train", "fashion-mnist/t10k"}) {
    std::ofstream(split + "-images-idx3-ubyte", std::ios::binary)
        << testing::idx(8, {4, 28, 28}, pixels);
    std::ofstream(split + "-labels-idx1-ubyte", std::ios::binary)
        << testing::idx(8, {4}, testing::bytes({3, 1, 4, 9}));
  }
  Workspace ws;
  auto train = compile<optim::adam(loss)>(ws);

  const auto data = datasets::load_mnist("fashion-mnist");
  datasets::Batches batches{128, /*seed=*/1, data.train.inputs, data.train.labels};

  for (int epoch = 0; epoch < 5; ++epoch)
    for (auto [x, y] : batches.shuffled()) train(image = x, label = y);

  // To have learnt the four is to give each more than half, on average.
  CHECK(plain_loss(ws, sample_images(4), std::array{3, 1, 4, 9}) < std::log(2));
}

TEST_CASE("training.md: augmentation moves each image by up to its padding, and flips about half") {
  constexpr auto image = input<"image", std::uint8_t, upto<128>, 1, 16, 16>;
  constexpr auto label = input<"label", std::int32_t, upto<128>>;
  // Each image is blank but for its label in the middle, with a mark to the right of that.
  constexpr std::uint8_t mark = 255;
  datasets::DataSet<std::uint8_t> data;
  data.train.inputs.resize({200, 1, 16, 16});
  data.train.inputs.fill(0);
  data.train.labels.resize({200});
  for (std::size_t i = 0; i < 200; ++i) {
    data.train.labels(i) = data.train.inputs(i, 0, 8, 7) = std::uint8_t(i + 1);
    data.train.inputs(i, 0, 8, 8) = mark;
  }
  datasets::Batches batches{128, 1, data.train.inputs, data.train.labels};

  Workspace ws;
  auto echo = compile<image, label>(ws);
  std::set<std::ptrdiff_t> rows;
  int flipped = 0;
  const auto train = [&](const auto&... bindings) {
    const auto [pixels, classes] = echo(bindings...);
    for (std::size_t i = 0; i < classes.size(); ++i) {
      const std::uint8_t* first = &pixels(i, 0, 0, 0);
      const auto place = [first](int value) {
        return std::find(first, first + 256, value) - first;
      };
      REQUIRE(std::abs(place(mark) - place(classes(i))) == 1);
      flipped += int(place(mark) < place(classes(i)));
      rows.insert(place(mark) / 16);
    }
  };

  datasets::Augmenter augment{128, /*seed=*/1, data.train.inputs, {.padding = 4, .flip = true}};
  for (auto [x, y] : batches.shuffled()) train(image = augment(x), label = y);

  CHECK(rows == std::set<std::ptrdiff_t>{4, 5, 6, 7, 8, 9, 10, 11, 12});
  CHECK(std::abs(flipped - 100) < 30);  // four standard deviations
}
