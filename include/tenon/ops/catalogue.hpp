#pragma once

#include <string_view>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/convolution_primitives.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/dropout.hpp>
#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/frozen.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/generate.hpp>
#include <tenon/ops/loss.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/normalize.hpp>
#include <tenon/ops/op_list.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/ops/spatial.hpp>
#include <tenon/ops/statistics.hpp>
#include <tenon/ops/structure.hpp>
#include <tenon/ops/window.hpp>
#include <tenon/ops/with_gradients.hpp>

namespace tenon::detail::ops {

/// The ops with a compute(): with loads, stores, casts and reductions, all that a device runs.
using Arithmetic =
    OpList<Add, Sub, Mul, Div, Maximum, Minimum, Neg, Abs, Less, LessEqual, Greater, GreaterEqual,
           Equal, NotEqual, Attains, And, Or, Not, Where, Exp, Expm1, Log, Log1p, Sqrt, Sigmoid,
           Erf, Pow, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
           RandomBits<24>, RandomBits<53>>;

using Reductions = OpList<ReduceSum, ReduceMax, ReduceMin>;

/// The other ops that a run-time graph can name.
using HighLevel =
    OpList<Cast, Sign, Relu, LeakyRelu, Elu, Silu, Softplus, Gelu, GeluTanh, Rsqrt, Square, Clamp,
           Dropout, Reshape, Squeeze, Unsqueeze, BroadcastTo, Transpose, Tile, Slice, Select, Split,
           Pad, Concat, Stack, Gather, ScatterAdd, IndexSelect, Embedding, OneHot, Sum, Mean, Max,
           Min, ArgMax, ArgMin, Variance, StandardDeviation, Norm, LogSumExp, Matmul, Linear,
           Softmax, LogSoftmax, SafeSoftmax, LayerNorm, AttentionWeights, ScaledDotProductAttention,
           SplitHeads, MergeHeads, CrossEntropy, MseLoss, L1Loss, SmoothL1Loss, HuberLoss,
           BinaryCrossEntropy, BinaryCrossEntropyWithLogits, Grad, StopGradient, WithGradients,
           Frozen, Assign, WithUpdates, Training, Inference, IfTraining, IfGradient,
           DrawLike<false>, DrawLike<true>, HoldDraws, FreshDraws>;

/// The op that a run-time graph may use under this name, or null.
inline const OpDef* find_op(std::string_view name) {
  if (OpList<RandomBits<24>, RandomBits<53>, Attains>::find(name) != nullptr) return nullptr;
  for (const auto find : {Arithmetic::find, HighLevel::find, Spatial::find, Control::find}) {
    if (const OpDef* def = find(name)) return def;
  }
  return nullptr;
}

}  // namespace tenon::detail::ops
