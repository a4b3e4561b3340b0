#pragma once

// What the pages' code takes for granted. Typed plans are slow to compile, so the pages share those
// of the README's model where they can.

#include <tenon/tenon.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/run_graph.hpp"  // so that compile(graph, ws) does not build the kernels again
#include "support/scratch_folder.hpp"

namespace docs {

using Names = std::vector<std::string>;

/// Makes a new folder the current one while it lives, for code that names files.
class InScratchFolder {
 public:
  InScratchFolder() { std::filesystem::current_path(folder_.path()); }
  ~InScratchFolder() { std::filesystem::current_path(previous_); }

 private:
  std::filesystem::path previous_ = std::filesystem::current_path();
  tenon::testing::ScratchFolder folder_;
};

/// Gives one value to every element of the variables whose names start with `prefix`.
inline void fill_all(tenon::Workspace& ws, const std::string& prefix, double value) {
  for (const std::string& name : ws.tensors()) {
    if (name.starts_with(prefix)) tenon::init::fill(ws, name, tenon::init::constant(value));
  }
}

/// Fails unless there are `count` elements, each within rounding of `value`.
void check_all(const auto& actual, std::size_t count, double value) {
  REQUIRE(actual.size() == count);
  const auto is_wrong = [value](double element) {
    return !(std::abs(element - value) <= 1e-5 * (1 + std::abs(value)));
  };
  CAPTURE(value, *actual.begin());
  CHECK(std::count_if(actual.begin(), actual.end(), is_wrong) == 0);
}

}  // namespace docs

/// The README's model.
namespace docs::digits {

inline constexpr auto image = tenon::input<"image", float, tenon::upto<128>, 784>;
inline constexpr auto label = tenon::input<"label", std::int32_t, tenon::upto<128>>;
inline constexpr auto hidden = relu(tenon::nn::linear<"fc1", 256>(image / 255.0f));
inline constexpr auto logits = tenon::nn::linear<"fc2", 10>(hidden);
inline constexpr auto loss = tenon::nn::cross_entropy(logits, label);

/// Images with pixels from 0 to 255, no two of them alike.
inline std::vector<float> sample_images(std::size_t count) {
  std::vector<float> pixels(count * 784);
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = float(i * i % 10007 % 256);
  return pixels;
}

/// The logits of those images, by plain loops over the weights in `ws`.
inline std::vector<double> plain_logits(const tenon::Workspace& ws, const auto& pixels) {
  const auto dense = [&ws](const std::string& layer, const std::vector<double>& x) {
    const auto weight = ws.value(layer + ".weight");
    const auto bias = ws.value(layer + ".bias");
    const std::size_t width = weight.size() / bias.size();
    std::vector<double> y;
    for (std::size_t row = 0; row < x.size(); row += width) {
      for (std::size_t unit = 0; unit < bias.size(); ++unit) {
        const float* taps = weight.data() + unit * width;
        y.push_back(std::inner_product(taps, taps + width, &x[row], double(bias(unit))));
      }
    }
    return y;
  };
  std::vector<double> values(pixels.begin(), pixels.end());
  for (double& value : values) value /= 255;
  values = dense("fc1", values);
  for (double& value : values) value = std::max(value, 0.0);
  return dense("fc2", values);
}

inline double plain_loss(const tenon::Workspace& ws, const auto& pixels, const auto& classes) {
  const std::vector<double> scores = plain_logits(ws, pixels);
  double total = 0;
  for (std::size_t row = 0; row < classes.size(); ++row) {
    double odds = 0;
    for (std::size_t digit = 0; digit < 10; ++digit) odds += std::exp(scores[10 * row + digit]);
    total += std::log(odds) - scores[10 * row + std::size_t(classes[row])];
  }
  return total / double(classes.size());
}

}  // namespace docs::digits
