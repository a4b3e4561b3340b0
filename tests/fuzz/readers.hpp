#pragma once

#include <tenon/datasets.hpp>
#include <tenon/io.hpp>
#include <tenon/io/state_dict.hpp>

#include <support/scratch_folder.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

// Each function gives one reader arbitrary bytes, and returns whether it accepted them. A FileError
// is the only right way to refuse; anything else that is thrown is a finding.
namespace tenon::testing {

using Content = std::span<const unsigned char>;

bool accepts(auto read) {
  try {
    read();
    return true;
  } catch (const FileError&) {
    return false;
  }
}

/// Safetensors, and with libzip the files of torch.save and numpy.savez.
inline bool feed_weights(Content content) {
  Workspace ws;
  if (!accepts([&] { load(ws, content); })) {
    if (!ws.tensors().empty()) throw std::logic_error("a failed load created variables");
    return false;
  }
  load(ws, content);  // now into variables that exist, which must suit it
  return true;
}

/// The pickle of a state dict by itself, since few changes to it would pass an archive's CRC.
inline bool feed_pickle(Content content) {
  return accepts([&] {
    detail::StateDictReader::read({reinterpret_cast<const char*>(content.data()), content.size()},
                                  "");
  });
}

inline bool feed_npy(Content content) {
  accepts([&] { detail::parse_npy<std::int32_t>(detail::ByteSource{content}); });
  return accepts([&] { detail::parse_npy<float>(detail::ByteSource{content}); });
}

/// For the readers that take only paths: a folder that lasts as long as the process.
inline const ScratchFolder& feeding_folder() {
  static const ScratchFolder folder;
  return folder;
}

inline bool feed_idx(Content content) {
  const auto path = feeding_folder().write("idx", {content.begin(), content.end()});
  accepts([&] { datasets::read_idx<std::int32_t>(path); });
  return accepts([&] { datasets::read_idx<float>(path); });
}

/// As a file of CIFAR-10, and as one of CIFAR-100, among good ones.
inline bool feed_cifar(Content content) {
  static const ScratchFolder& folder = []() -> const ScratchFolder& {
    for (const char* batch : {"1", "2", "3", "4", "5"}) {
      feeding_folder().write(std::string("data_batch_") + batch + ".bin", std::string(3073, 1));
    }
    feeding_folder().write("train.bin", std::string(3074, 1));
    return feeding_folder();
  }();
  const auto is_accepted = [&](const char* name, int classes, auto load) {
    folder.write(name, {content.begin(), content.end()});
    return accepts([&] {
      for (const std::int32_t label : load().test.labels) {
        if (label < 0 || label >= classes) throw std::logic_error("a label is out of range");
      }
    });
  };
  return is_accepted("test_batch.bin", 10, [] { return datasets::load_cifar10(folder.path()); }) ||
         is_accepted("test.bin", 100, [] { return datasets::load_cifar100(folder.path()); });
}

/// As the four files of a data set laid end to end, and cut apart at NumPy's signature.
inline bool feed_npy_data_set(Content content) {
  std::string rest(content.begin(), content.end());
  for (const char* name : {"x_train.npy", "y_train.npy", "x_test.npy", "y_test.npy"}) {
    const std::size_t next = rest.find(detail::npy_signature, 1);
    feeding_folder().write(name, rest.substr(0, next));
    rest.erase(0, next);
  }
  return accepts([] {
    const auto data = datasets::load_npy(feeding_folder().path());
    for (const auto* split : {&data.train, &data.test}) {
      if (split->inputs.shape(0) != split->labels.shape(0)) {
        throw std::logic_error("inputs and labels differ in number");
      }
    }
  });
}

}  // namespace tenon::testing
