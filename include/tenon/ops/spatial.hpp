#pragma once

#include <tenon/ops/batch_norm.hpp>
#include <tenon/ops/convolution.hpp>
#include <tenon/ops/op_list.hpp>
#include <tenon/ops/pooling.hpp>

namespace tenon::detail::ops {

/// Convolution, pooling and the norms that a run-time graph can name.
using Spatial =
    OpList<Conv<1, false>, Conv<2, false>, Conv<1, true>, Conv<2, true>, MaxPool<1>, MaxPool<2>,
           AvgPool<1>, AvgPool<2>, GlobalMaxPool, GlobalAvgPool, Flatten, BatchNormInference,
           BatchNormTraining, RunningMoment<false>, RunningMoment<true>, RmsNorm, GroupNorm>;

}  // namespace tenon::detail::ops
