#pragma once

#include <tenon/datasets/data_set.hpp>
#include <tenon/datasets/idx.hpp>
#include <tenon/files/byte_reader.hpp>

#include <cstddef>
#include <filesystem>
#include <string>
#include <system_error>

namespace TENON_NAMESPACE::detail {

/// Opens `<name>-idx<rank>-ubyte` under any of the spellings in circulation.
inline IdxFile open_mnist_file(const std::filesystem::path& folder, const std::string& name,
                               std::size_t rank) {
  const auto spelling = [&](const char* separator, const char* extension) {
    return name + separator + "idx" + std::to_string(rank) + "-ubyte" + extension;
  };
  for (const char* extension : {"", ".gz"}) {
    for (const char* separator : {"-", "."}) {
      const auto path = folder / spelling(separator, extension);
      if (std::error_code error; is_regular_file(path, error)) return IdxFile{path};
    }
  }
  fail_file(folder,
            "found no " + spelling("-", "") + " or " + spelling(".", "") + ", with or without .gz");
}

/// The two files of a split, whose headers agree with each other.
struct MnistFiles {
  using Split = datasets::DataSet<float>::Split;

  MnistFiles(const std::filesystem::path& folder, const std::string& split)
      : images(open_mnist_file(folder, split + "-images", 3)),
        labels(open_mnist_file(folder, split + "-labels", 1)) {
    if (images.shape().size() != 3) {
      images.reject("expected the shape [images, height, width], found " + images.shape_text());
    }
    if (labels.shape().size() != 1) {
      labels.reject("expected the shape [labels], found " + labels.shape_text());
    }
    if (labels.shape()[0] != count()) {
      labels.reject("holds " + std::to_string(labels.shape()[0]) + " labels for " +
                    std::to_string(count()) + " images");
    }
  }

  std::size_t count() const { return images.shape()[0]; }
  std::size_t height() const { return images.shape()[1]; }
  std::size_t width() const { return images.shape()[2]; }

  Split read() {
    return {.inputs = images.read<decltype(Split::inputs)>({count(), height() * width()}),
            .labels = labels.read<decltype(Split::labels)>({count()})};
  }

  IdxFile images;
  IdxFile labels;
};

}  // namespace TENON_NAMESPACE::detail

namespace TENON_NAMESPACE::datasets {

/// Grey images of one size, each with a class. An input is one row of unscaled pixels.
struct Mnist : DataSet<float> {
  std::size_t height = 0;
  std::size_t width = 0;
};

/// Loads `train-images-idx3-ubyte`, `train-labels-idx1-ubyte` and their `t10k-` counterparts.
/// A name may have a dot before `idx`, and `.gz` at its end.
///
/// Throws FileError if a file is missing or malformed, or disagrees with the others.
inline Mnist load_mnist(const std::filesystem::path& folder) {
  detail::require_folder(folder);
  detail::MnistFiles train{folder, "train"};
  detail::MnistFiles test{folder, "t10k"};
  if (test.height() != train.height() || test.width() != train.width()) {
    test.images.reject("the image size in " + test.images.shape_text() +
                       " differs from that of the training set, " + train.images.shape_text());
  }
  return {{.train = train.read(), .test = test.read()}, train.height(), train.width()};
}

}  // namespace TENON_NAMESPACE::datasets
