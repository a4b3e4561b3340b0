#pragma once

#include <tenon/ops/padding.hpp>
#include <tenon/ops/sliding.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// A convolution over three axes, as one over images by `Planar::of_images`: the depth joins the
/// batch, and the kernel's depth joins the channels. So the input, or if transposed the output, is
/// held once for each plane of the kernel.
///
/// `Value` is Symbol: as a template, this costs nothing to compile in a program with no volumes.
template <class Planar, class Value>
class VolumeConvolution {
 public:
  constexpr VolumeConvolution(const auto& call, Index groups)
      : x_(reshaped(call[0], with_batch(call[0].shape()))),
        result_(with_batch(call.type().shape)),
        depth_(Slide::in(call.attributes(), 0, 3)),
        plane_{Slide::in(call.attributes(), 1, 3), Slide::in(call.attributes(), 2, 3)},
        groups_(groups) {
    const auto weight = call[1].shape();
    depth_.kernel = weight[2].fixed;
    filter_ =
        reshaped(call[1], Shape::of({weight[0], weight[1] * weight[2], weight[3], weight[4]}));
  }

  constexpr Value forward() const {
    auto x = depth_first(x_);
    if (depth_.before + depth_.after > 0) {
      x = add_op<Pad>({{"widths", {0, 0, 0, 0, 0, 0, depth_.before, depth_.after}}}, x, 0);
    }
    Vector<Value> taps;
    for (Index tap = 0; tap < depth_.kernel; ++tap) {
      taps.push(narrowed(x, 1, tap * depth_.dilation, result_[2], depth_.stride));
    }
    const auto from = x_.shape();
    const auto images =
        reshaped(add_op_over<Stack>({{"axis", 3}}, taps),
                 Shape::of({from[0] * result_[2], from[1] * depth_.kernel, from[3], from[4]}));
    const auto y =
        Planar::of_images(images, filter_, plane_, groups_,
                          Shape::of({result_[0] * result_[2], result_[1], result_[3], result_[4]}));
    return depth_first(
        reshaped(y, Shape::of({result_[0], result_[2], result_[1], result_[3], result_[4]})));
  }

  constexpr Value transposed() const {
    const auto from = x_.shape();
    const auto images =
        reshaped(depth_first(x_), Shape::of({from[0] * from[2], from[1], from[3], from[4]}));
    const auto y = Planar::of_images(
        images, filter_, plane_, groups_,
        Shape::of({from[0] * from[2], result_[1] * depth_.kernel, result_[3], result_[4]}));
    auto shape = Shape::of({from[0], from[2], result_[1], result_[3], result_[4]});
    const auto taps = reshaped(y, with_axis(shape, 3, depth_.kernel));
    shape[1] = result_[2] + (depth_.before + depth_.after);
    const auto zeros = broadcasted(constant_of(x_.builder(), 0, x_.element_type()), shape);
    auto total = zeros;
    auto grid = Grid::whole(shape);
    grid.step[1] = depth_.stride;
    for (Index tap = 0; tap < depth_.kernel; ++tap) {
      grid.start[1] = tap * depth_.dilation;
      total = total + overwritten(zeros, grid, add_op<Select>({{"axis", 3}, {"index", tap}}, taps));
    }
    return depth_first(narrowed(total, 1, depth_.before, result_[2]));
  }

 private:
  static constexpr Shape with_batch(const Shape& shape) {
    return shape.rank == 5 ? shape : with_axis(shape, 0, 1);
  }

  /// Swaps the channels and the depth, and so is its own inverse.
  static constexpr Value depth_first(Value x) { return permuted(x, {5, {0, 2, 1, 3, 4}}); }

  Value x_;
  Value filter_{};
  Shape result_;
  Slide depth_;
  Slides plane_;
  Index groups_;
};

}  // namespace TENON_NAMESPACE::detail::ops
