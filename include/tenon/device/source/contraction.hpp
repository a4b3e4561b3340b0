#pragma once

#include <string>

#include <tenon/device/source/unit.hpp>

namespace TENON_NAMESPACE::detail::device {

/// A product as a batch of matrix products, whose indices each stand for several coordinates. A
/// convolution is one without its patches ever being stored.
struct Contraction {
  struct Factor {
    int operand;
    std::string setup;      // statements
    std::string exists;     // if this is false, the element is zero
    std::string offset;     // of the element
    bool runs_along_depth;  // in memory
  };

  Digits batch;
  Digits rows;
  Digits columns;
  Digits depth;
  Factor left;         // of batch, rows and depth
  Factor right;        // of batch, depth and columns
  std::string result;  // the element's offset
};

inline Contraction matmul_contraction(const Unit& unit) {
  const Kernel& kernel = unit.kernel;
  const int row = kernel.rank - 2;
  Contraction product{};
  product.rows = {{"y", kernel.extents[row]}};
  product.columns = {{"x", kernel.extents[row + 1]}};
  product.depth = {{"c", kernel.depth}};
  for (int axis = 0; axis < row; ++axis)
    product.batch.push_back({fill("b$", {axis}), kernel.extents[axis]});
  const auto offset = [&](int operand, const char* first, const char* second) {
    const Layout& layout = unit.layout(operand);
    std::string text = fill("$ + $ * $ + $ * $", {layout.offset, first, layout.strides[row], second,
                                                  layout.strides[row + 1]});
    for (int axis = 0; axis < row; ++axis) text += fill(" + b$ * $", {axis, layout.strides[axis]});
    return text;
  };
  const auto runs_down = [&](int operand) {
    return unit.layout(operand).strides[row].is(1) !=
           (unit.is_omitted(operand) && unit.recipe(operand).transposes);
  };
  product.left = {0, "", "true", offset(0, "y", "c"), !runs_down(0)};
  product.right = {1, "", "true", offset(1, "c", "x"), runs_down(1)};
  product.result = offset(2, "y", "x");
  return product;
}

/// In the coordinates of Convolution's formula, with (h, w) for a place in the image.
inline Contraction convolution_contraction(const Unit& unit) {
  using enum Convolution::Part;
  const Convolution& sizes = unit.schedule.convolutions[unit.kernel.convolution];
  const auto& [stride, padding, dilation, groups] = sizes.sliding;
  const auto digit = [&](const char* name, Convolution::Part part, int axis) {
    return Digit{name, sizes.shapes[part][axis]};
  };
  const Digit g{"g", Size::of(groups)};
  const Digit k{"k", Size::of(sizes.shapes[filter][0].fixed / groups)};
  const Digit b = digit("b", image, 0), h = digit("h", image, 2), w = digit("w", image, 3);
  const Digit c = digit("c", filter, 1), i = digit("i", filter, 2), j = digit("j", filter, 3);
  const Digit y = digit("y", response, 2), x = digit("x", response, 3);
  const auto whole = [&](Convolution::Part part, const Digits& digits, bool runs_along_depth) {
    return Contraction::Factor{sizes.position_of(part), "", "true", flat_index(digits),
                               runs_along_depth};
  };
  auto pixels = whole(image, {b, g, c, h, w}, sizes.result == filter);
  auto taps = whole(filter, {g, k, c, i, j}, true);
  auto responses = whole(response, {b, g, k, y, x}, sizes.result == filter);

  if (sizes.result == image) {
    responses.setup =
        fill("const idx top = h + $ - i * $, left = w + $ - j * $, y = top / $, x = left / $;",
             {padding[0], dilation[0], padding[1], dilation[1], stride[0], stride[1]});
    responses.exists =
        fill("top >= 0 && left >= 0 && top % $ == 0 && left % $ == 0 && y < $ && x < $",
             {stride[0], stride[1], y.extent, x.extent});
    return {{g}, {c}, {b, h, w}, {k, i, j}, taps, responses, pixels.offset};
  }
  pixels.setup = fill("const idx h = y * $ + i * $ - $, w = x * $ + j * $ - $;",
                      {stride[0], dilation[0], padding[0], stride[1], dilation[1], padding[1]});
  pixels.exists = fill("h >= 0 && w >= 0 && h < $ && w < $", {h.extent, w.extent});
  if (sizes.result == filter)
    return {{g}, {k}, {c, i, j}, {b, y, x}, responses, pixels, taps.offset};
  return {{g}, {k}, {b, y, x}, {c, i, j}, taps, pixels, responses.offset};
}

}  // namespace TENON_NAMESPACE::detail::device
