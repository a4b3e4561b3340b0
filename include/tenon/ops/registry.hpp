#pragma once

#include <string_view>
#include <type_traits>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/adaptive_pooling.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/batch_norm.hpp>
#include <tenon/ops/convolution.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/derivatives.hpp>
#include <tenon/ops/diagonal.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/division.hpp>
#include <tenon/ops/dropout.hpp>
#include <tenon/ops/einsum.hpp>
#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/grid_sample.hpp>
#include <tenon/ops/indexing.hpp>
#include <tenon/ops/interpolate.hpp>
#include <tenon/ops/linalg.hpp>
#include <tenon/ops/loss.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/normalize.hpp>
#include <tenon/ops/optimizer.hpp>
#include <tenon/ops/order.hpp>
#include <tenon/ops/padding.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/product.hpp>
#include <tenon/ops/quantized.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/rearrange.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/ops/rounding.hpp>
#include <tenon/ops/sequence.hpp>
#include <tenon/ops/sequence_mask.hpp>
#include <tenon/ops/statistics.hpp>
#include <tenon/ops/stft.hpp>
#include <tenon/ops/structure.hpp>
#include <tenon/ops/window.hpp>
#include <tenon/ops/with_gradients.hpp>

// Each file of ops lists those that must be found by name or by id. All other lists come from
// these, by the members of the ops.
namespace TENON_NAMESPACE::detail::ops {

/// The lists that have arithmetic or reductions. Every program looks through these, and no others.
using KernelOps = Joined<ArithmeticOps, ExponentialOps, LogicOps, TrigonometricOps, RandomOps,
                         ReduceOps, BitwiseOps, DivisionOps, ProductOps, RoundingOps>;

/// A template, so that only a program with Graphs joins them.
template <class First = KernelOps>
using Registry =
    Joined<First, ActivationOps, AttentionOps, BatchNormOps, ConvolutionOps, CumsumOps,
           DerivativesOps, DirectivesOps, DropoutOps, CastOps, SignOps, GatherOps, LossOps,
           MatmulOps, NormalizeOps, PoolingOps, ReshapeOps, StatisticsOps, WindowOps,
           WithGradientsOps, ClassifyOps, SequenceMaskOps, LinalgOps, OrderOps, AdaptivePoolingOps,
           DiagonalOps, EinsumOps, GridSampleOps, IndexingOps, InterpolateOps, PaddingOps,
           RearrangeOps, FourierOps, OptimizerOps, StftOps, QuantizedOps, SequenceOps>;

template <class Op>
    struct HasArithmetic : std::bool_constant < requires {
  Op::cost;
}>{};

template <class Op>
struct IsReduction : std::bool_constant<Op::kind == OpKind::reduction> {};

/// With loads, stores, casts and Reductions, all that a device runs.
using Arithmetic = Selected<KernelOps, HasArithmetic>;
using Reductions = Selected<KernelOps, IsReduction>;

/// The op that a run-time graph may use under this name, or null. A template, so that a typed
/// program defines only the ops that it uses.
template <class First = KernelOps>
const OpDef* find_op(std::string_view name) {
  const OpDef* const def = Registry<First>::find(name);
  return def != nullptr && !def->is_internal ? def : nullptr;
}

}  // namespace TENON_NAMESPACE::detail::ops
