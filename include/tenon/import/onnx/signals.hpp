#pragma once
// Fourier transforms, whose last axis holds a real part and perhaps an imaginary one, and windows.

#include <numbers>
#include <tenon/import/onnx/node.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline Symbol transformed_signal(Symbol x, int axis, const Extent& points, bool is_inverse,
                                 bool is_one_sided) {
  const bool is_real = length_along(x, -1) == 1;
  const std::vector<NodeAttribute> settings{{"axis", axis}, {"n", points}};
  require(points != 0, "a transform needs at least one point");
  if (is_one_sided && !is_inverse) {
    require(is_real, "a one-sided transform needs a real signal");
    return apply("rfft", {part_at(x, -1, 0)}, settings);
  }
  if (is_real) x = padded(x, x.rank() - 1, 0, 1, scalar_like(x, 0));
  if (is_one_sided) return with_unit_axis(apply("irfft", {x}, settings), -1);
  return apply(is_inverse ? "ifft" : "fft", {x}, settings);
}

inline Symbol fourier_transform(Node& node) {
  const Symbol x = node[0];
  const int axis = checked_axis(node.opset() < 20   ? node.integer("axis", 1)
                                : node.has_input(2) ? node.fixed_number(2)
                                                    : -2,
                                x.rank());
  const bool is_inverse = node.flag("inverse");
  const bool is_one_sided = node.flag("onesided");
  const Extent length = x.shape()[axis];
  const Extent points = node.has_input(1)            ? node.length(1)
                        : is_inverse && is_one_sided ? (length - 1) * 2
                                                     : length;
  return transformed_signal(x, axis, points, is_inverse, is_one_sided);
}

inline Symbol short_time_transform(Node& node) {
  // PyTorch's first exporter leaves out the last axis of a real signal.
  const Symbol x = node[0].rank() == 2 ? with_unit_axis(node[0], -1) : node[0];
  require_rank(x, 3);
  const Index step = node.fixed_number(1);
  const Index frame =
      node.has_input(3) ? node.fixed_number(3) : fixed_length(length_along(node[2], 0));
  require(step > 0, "the step must be positive");
  const Symbol starts = counting(node.builder(), (x.shape()[1] - frame) / step + 1, 1) * step;
  Symbol frames = apply("index", {x, starts + counting(node.builder(), frame)}, {{"axis", 1}});
  if (node.has_input(2)) frames = frames * along(node[2], 2, 4);
  return transformed_signal(frames, 2, frame, /*is_inverse=*/false, node.flag("onesided", true));
}

inline Symbol cosine_window(Node& node) {
  const Extent size = node.length(0);
  const Symbol period =
      as_double(length_of(node.builder(), node.flag("periodic", true) ? size : size - 1));
  const Symbol angle = as_double(counting(node.builder(), size)) * (2 * std::numbers::pi) / period;
  Symbol window = 0.5 - cos(angle) * 0.5;
  if (node.op() == "BlackmanWindow") window = window + (cos(angle * 2) - 1) * 0.08;
  if (node.op() == "HammingWindow") {
    window = node.opset() < 29 ? (25 - cos(angle) * 21) / 46
                               : node.real("alpha", 0.54F) - cos(angle) * node.real("beta", 0.46F);
  }
  return cast_to(window, node.element("output_datatype", ElementType::float32));
}

inline constexpr Rule signal_rules[] = {
    {"DFT", fourier_transform, "axis inverse onesided"},
    {"STFT", short_time_transform, "onesided"},
    {"BlackmanWindow HannWindow", cosine_window, "output_datatype periodic"},
    {"HammingWindow", cosine_window, "alpha beta output_datatype periodic"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
