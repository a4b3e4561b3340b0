#pragma once

#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

/// The command line of a training example.
struct TrainOptions {
  static constexpr const char* usage = R"([FOLDER] [options]

  FOLDER            the four MNIST-format files, plain or .gz (default: the bundled digits)
  --epochs N        passes over the training set (default: 20)
  --seed N          for the first weights and the shuffling (default: 0)
  --min-accuracy P  fail if the held-out accuracy ends below P percent
  --explain         print the kernels of the training step
  --help            print this
)";

  std::string folder;
  unsigned epochs = 20;
  std::uint64_t seed = 0;
  double min_accuracy = 0;
  bool explain = false;
  bool help = false;
};

/// Throws std::invalid_argument for anything that it does not understand.
inline TrainOptions parse_train_options(const std::vector<std::string_view>& words,
                                        std::string_view default_folder) {
  TrainOptions options;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string name(*word);
    const auto read_into = [&](auto& number) {
      if (++word == words.end()) throw std::invalid_argument(name + " needs a number");
      const std::string text(*word);
      const char* const end = text.data() + text.size();
      const auto [stop, error] = std::from_chars(text.data(), end, number);
      if (error != std::errc() || stop != end) {
        throw std::invalid_argument(name + " cannot be '" + std::string(*word) + "'");
      }
    };
    if (name == "--epochs") {
      read_into(options.epochs);
    } else if (name == "--seed") {
      read_into(options.seed);
    } else if (name == "--min-accuracy") {
      read_into(options.min_accuracy);
    } else if (name == "--explain") {
      options.explain = true;
    } else if (name == "--help" || name == "-h") {
      options.help = true;
    } else if (name.starts_with('-') || !options.folder.empty()) {
      throw std::invalid_argument("unexpected argument '" + name + "'; see --help");
    } else {
      options.folder = name;
    }
  }
  if (options.epochs == 0) throw std::invalid_argument("--epochs must be at least 1");
  if (options.folder.empty()) options.folder = default_folder;
  return options;
}
