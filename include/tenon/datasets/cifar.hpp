#pragma once

#include <tenon/datasets/data_set.hpp>
#include <tenon/files/byte_reader.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <system_error>
#include <vector>

namespace TENON_NAMESPACE::detail {

/// A CIFAR file has no header. Each record is its labels, a byte each, then three planes of pixels.
class CifarFile {
 public:
  static constexpr std::size_t channels = 3;
  static constexpr std::size_t side = 32;
  static constexpr std::size_t image_bytes = channels * side * side;

  /// Checks the size and every label. `classes` has the number of classes of each label.
  CifarFile(const std::filesystem::path& path, std::initializer_list<unsigned char> classes)
      : file_(path), classes_(classes) {
    if (const std::string fault = failed_download_in(file_); !fault.empty()) file_.reject(fault);
    if (file_.size() == 0) file_.reject("truncated: the file is empty");
    if (file_.size() % record_bytes() != 0) {
      file_.reject(
          "truncated, or not of this data set's binary version: " + std::to_string(file_.size()) +
          " bytes are no whole number of records of " + std::to_string(record_bytes()));
    }
    if (count() > most_records) {
      file_.reject("it holds " + std::to_string(count()) + " records, and the limit is " +
                   std::to_string(most_records));
    }
    for (std::size_t record = 0; record < count(); ++record) read_labels(record);
  }

  std::size_t count() const { return static_cast<std::size_t>(file_.size() / record_bytes()); }

  void require_records(std::size_t published) const {
    if (count() >= published) return;
    file_.reject("truncated: it holds " + std::to_string(count()) +
                 " records, and the published file has " + std::to_string(published));
  }

  /// Fills count() images, and as many labels from those at position `kept` of each record.
  void read(std::uint8_t* images, std::int32_t* labels, std::size_t kept) {
    for (std::size_t record = 0; record < count(); ++record) {
      labels[record] = read_labels(record)[kept];
      file_.read_exactly({images + record * image_bytes, image_bytes});
    }
  }

 private:
  /// Any run of zeros is a valid file, so nothing else bounds what a stray one could cost.
  static constexpr std::size_t most_records = std::size_t{1} << 17;

  std::uint64_t record_bytes() const { return classes_.size() + image_bytes; }

  std::array<unsigned char, 2> read_labels(std::size_t record) {
    std::array<unsigned char, 2> labels{};
    file_.seek(record * record_bytes());
    file_.read_exactly(std::span(labels).first(classes_.size()));
    for (std::size_t i = 0; i < classes_.size(); ++i) {
      if (labels[i] < classes_[i]) continue;
      file_.reject("corrupt: record " + std::to_string(record) + " has the label " +
                   std::to_string(labels[i]) + ", and there are " + std::to_string(classes_[i]) +
                   " classes");
    }
    return labels;
  }

  RawFile file_;
  std::vector<unsigned char> classes_;
};

/// The format has no count, so only the published sizes show a file that was cut between two
/// records. A data set in which no file has its published size is the user's own, and may have any.
inline void require_whole_cifar(std::span<const CifarFile> train, const CifarFile& test) {
  const std::size_t train_records = 50'000 / train.size();
  const std::size_t test_records = 10'000;
  bool is_published = test.count() == test_records;
  for (const CifarFile& file : train) is_published = is_published || file.count() == train_records;
  if (!is_published) return;
  for (const CifarFile& file : train) file.require_records(train_records);
  test.require_records(test_records);
}

inline datasets::DataSet<std::uint8_t>::Split read_cifar_split(std::span<CifarFile> files,
                                                               std::size_t kept_label) {
  std::size_t count = 0;
  for (const CifarFile& file : files) count += file.count();
  datasets::DataSet<std::uint8_t>::Split split;
  split.inputs.resize({count, CifarFile::channels, CifarFile::side, CifarFile::side});
  split.labels.resize({count});
  std::size_t done = 0;
  for (CifarFile& file : files) {
    file.read(split.inputs.data() + done * CifarFile::image_bytes, split.labels.data() + done,
              kept_label);
    done += file.count();
  }
  return split;
}

/// The folder that the archive unpacks to, if that is inside `folder`, or else `folder` itself.
inline std::filesystem::path unpacked_folder(const std::filesystem::path& folder,
                                             const char* name) {
  require_folder(folder);
  std::error_code ignored;
  return is_directory(folder / name, ignored) ? folder / name : folder;
}

}  // namespace TENON_NAMESPACE::detail

namespace TENON_NAMESPACE::datasets {

/// Loads `data_batch_1.bin` to `data_batch_5.bin` and `test_batch.bin`, from `folder` or from
/// `cifar-10-batches-bin` within it. The inputs are [n, 3, 32, 32].
///
/// Throws FileError, before allocating the result, if a file is missing or malformed.
inline DataSet<std::uint8_t> load_cifar10(const std::filesystem::path& folder) {
  const auto home = detail::unpacked_folder(folder, "cifar-10-batches-bin");
  std::vector<detail::CifarFile> train;
  for (int batch = 1; batch <= 5; ++batch) {
    train.push_back({home / ("data_batch_" + std::to_string(batch) + ".bin"), {10}});
  }
  detail::CifarFile test{home / "test_batch.bin", {10}};
  detail::require_whole_cifar(train, test);
  return {detail::read_cifar_split(train, 0), detail::read_cifar_split({&test, 1}, 0)};
}

/// CIFAR-100's 20 superclasses, or its 100 classes.
enum class CifarLabels : std::uint8_t { coarse, fine };

/// Like load_cifar10, for `train.bin` and `test.bin` in `folder` or its `cifar-100-binary`.
inline DataSet<std::uint8_t> load_cifar100(const std::filesystem::path& folder,
                                           CifarLabels labels = CifarLabels::fine) {
  const auto home = detail::unpacked_folder(folder, "cifar-100-binary");
  detail::CifarFile train{home / "train.bin", {20, 100}};
  detail::CifarFile test{home / "test.bin", {20, 100}};
  detail::require_whole_cifar({&train, 1}, test);
  const auto kept = static_cast<std::size_t>(labels);
  return {detail::read_cifar_split({&train, 1}, kept), detail::read_cifar_split({&test, 1}, kept)};
}

}  // namespace TENON_NAMESPACE::datasets
