#pragma once

// The activations of a .nam file.

#include <tenon/graph.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include "network.hpp"
#include "setting.hpp"

namespace nam {

/// The rational function that the Neural Amp Modeler calls "Fasttanh".
inline Symbol fast_tanh(Symbol x) {
  const Symbol m = abs(x);
  const Symbol above = 2.4555075F + m * (2.4555075F + m * (0.89322985F + m * 0.82122667F));
  const Symbol below = 2.4450663F + (2.4450663F + m * m) * m * (1.0F + 0.81464273F * m);
  return x * above / below;
}

/// `setting` is a name, or an object with the name under "type" and any options beside it.
inline Symbol activate(Symbol x, const Setting& setting, Network& network) {
  const bool has_options = setting.json().is_object();
  const std::string type = (has_options ? setting["type"] : setting).text();
  const auto option = [&](const std::string& key, float otherwise) {
    return has_options ? setting.number(key, otherwise) : otherwise;
  };

  if (type == "Tanh") return tanh(x);
  if (type == "Fasttanh") return fast_tanh(x);
  if (type == "ReLU") return relu(x);
  if (type == "Sigmoid") return sigmoid(x);
  if (type == "SiLU") return silu(x);
  if (type == "Hardswish") return hardswish(x);
  if (type == "Softsign") return x / (1.0F + abs(x));
  if (type == "Hardtanh") return clamp(x, option("min_val", -1), option("max_val", 1));
  if (type == "LeakyHardtanh" || type == "LeakyHardTanh") {
    const Symbol within = clamp(x, option("min_val", -1), option("max_val", 1));
    return within - option("min_slope", 0.01F) * relu(within - x) +
           option("max_slope", 0.01F) * relu(x - within);
  }
  if (type == "PReLU" && has_options && setting.find("negative_slopes")) {
    const Setting list = setting["negative_slopes"];
    const std::vector<float> slopes = list.numbers();
    const auto count = std::int64_t(slopes.size());
    if (count != 1 && count != channels_of(x)) {
      list.refuse("must have one slope, or one for each of " + std::to_string(channels_of(x)) +
                  " channels");
    }
    const Symbol slope = network.parameter({count, 1}, slopes);
    return where(x > 0.0F, x, slope * x);
  }
  if (type == "LeakyReLU" || type == "PReLU") {
    const float slope = option("negative_slope", 0.01F);
    return network.graph.apply("leaky_relu", {x}, {{"negative_slope", slope}});
  }
  setting.refuse("is '" + type + "', which is not supported");
}

}  // namespace nam
