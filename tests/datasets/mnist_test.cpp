#include <tenon/datasets/mnist.hpp>

#include <datasets/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <filesystem>
#include <string>

namespace {

using Catch::Matchers::ContainsSubstring;
using tenon::datasets::load_mnist;
using namespace tenon::testing;

/// Two training images and one test image, of 2 x 3 pixels.
struct TinyMnist : ScratchFolder {
  explicit TinyMnist(const std::string& separator = "-") {
    write("train-images" + separator + "idx3-ubyte",
          idx(0x08, {2, 2, 3}, bytes({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 255})));
    write("train-labels" + separator + "idx1-ubyte", idx(0x08, {2}, bytes({3, 9})));
    write("t10k-images" + separator + "idx3-ubyte",
          idx(0x08, {1, 2, 3}, bytes({9, 8, 7, 6, 5, 4})));
    write("t10k-labels" + separator + "idx1-ubyte", idx(0x08, {1}, bytes({5})));
  }

  std::string rejection() const {
    return file_error_of([&] { load_mnist(path()); });
  }
};

}  // namespace

TEST_CASE("load_mnist gives rows of unscaled pixels, under either spelling") {
  for (const char* separator : {"-", "."}) {
    const auto data = load_mnist(TinyMnist{separator}.path());
    CHECK(data.height == 2);
    CHECK(data.width == 3);
    CHECK(data.train.inputs.shape() == xt::svector<std::size_t>{2, 6});
    CHECK(data.train.inputs(1, 5) == 255.0f);
    CHECK(data.train.labels(1) == 9);
    CHECK(data.test.inputs.shape() == xt::svector<std::size_t>{1, 6});
    CHECK(data.test.inputs(0, 0) == 9.0f);
    CHECK(data.test.labels(0) == 5);
  }
}

TEST_CASE("load_mnist finds .gz names, and passes over a folder named like a file") {
  const TinyMnist folder;
  const auto labels = folder.path() / "t10k-labels-idx1-ubyte";
  rename(labels, folder.path() / "t10k-labels.idx1-ubyte.gz");
  create_directory(labels);
  CHECK(load_mnist(folder.path()).test.labels(0) == 5);
}

TEST_CASE("load_mnist names the file that is missing or disagrees") {
  const TinyMnist folder;
  SECTION("no folder") {
    CHECK_THAT(file_error_of([&] { load_mnist(folder.path() / "absent"); }),
               ContainsSubstring("absent: cannot open"));
  }
  SECTION("no file") {
    remove(folder.path() / "t10k-images-idx3-ubyte");
    CHECK_THAT(folder.rejection(), ContainsSubstring("found no t10k-images-idx3-ubyte"));
  }
  SECTION("counts") {
    folder.write("train-labels-idx1-ubyte", idx(0x08, {3}, "abc"));
    CHECK_THAT(folder.rejection(),
               ContainsSubstring("train-labels-idx1-ubyte: holds 3 labels for 2 images"));
  }
  SECTION("image sizes") {
    folder.write("t10k-images-idx3-ubyte", idx(0x08, {1, 3, 2}, "abcdef"));
    CHECK_THAT(folder.rejection(),
               ContainsSubstring("[1, 3, 2]") && ContainsSubstring("[2, 2, 3]"));
  }
  SECTION("the rank of the images") {
    folder.write("train-images-idx3-ubyte", idx(0x08, {2}, "ab"));
    CHECK_THAT(folder.rejection(), ContainsSubstring("[images, height, width], found [2]"));
  }
  SECTION("the rank of the labels") {
    folder.write("train-labels-idx1-ubyte", idx(0x08, {}, "a"));
    CHECK_THAT(folder.rejection(), ContainsSubstring("[labels], found []"));
  }
}
