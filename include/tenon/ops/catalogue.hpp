#pragma once

#include <string_view>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/generate.hpp>
#include <tenon/ops/loss.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/normalize.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/ops/structure.hpp>
#include <tenon/ops/window.hpp>

namespace tenon::detail::ops {

template <class... Ops>
struct OpList {
  /// The op of this name, or null.
  static const OpDef* find(std::string_view name) {
    for (const OpDef* def : {&op_def<Ops>...}) {
      if (def->name == name) return def;
    }
    return nullptr;
  }

  static constexpr int index_of(Hash id) {
    constexpr Hash ids[] = {op_id<Ops>...};
    for (int i = 0; i < int(sizeof...(Ops)); ++i) {
      if (ids[i] == id) return i;
    }
    return none;
  }

  /// Calls `visitor` with the op that has this id. Returns whether there was one.
  template <class Visitor>
  static constexpr bool visit(Hash id, Visitor&& visitor) {
    return ((id == op_id<Ops> && (visitor(Ops{}), true)) || ...);
  }

  template <Hash Id>
  using Find = std::tuple_element_t<std::size_t(index_of(Id)), std::tuple<Ops...>>;
};

/// The ops with a compute(): with loads, stores, casts and reductions, all that a device runs.
using Arithmetic = OpList<Add, Sub, Mul, Div, Maximum, Minimum, Neg, Abs, Less, LessEqual, Greater,
                          GreaterEqual, Equal, NotEqual, And, Or, Not, Where, Exp, Expm1, Log,
                          Log1p, Sqrt, Sigmoid, Erf, Pow, Sin, Cos, Tan, Asin, Acos, Atan, Atan2,
                          Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, RandomBits<24>, RandomBits<53>>;

using Reductions = OpList<ReduceSum, ReduceMax, ReduceMin>;

/// The other ops that a run-time graph can name.
using HighLevel =
    OpList<Cast, Sign, Relu, Gelu, GeluTanh, Rsqrt, Square, Clamp, Reshape, BroadcastTo, Transpose,
           Tile, Slice, Split, Pad, Concat, Gather, Sum, Mean, Max, Min, ArgMax, ArgMin, Matmul,
           Linear, Softmax, LogSoftmax, LayerNorm, CrossEntropy, MseLoss, Grad, StopGradient,
           Assign, WithUpdates, Training, Inference, IfTraining>;

/// The op that a run-time graph may use under this name, or null.
inline const OpDef* find_op(std::string_view name) {
  if (name == RandomBits<24>::name || name == RandomBits<53>::name) return nullptr;
  const OpDef* def = Arithmetic::find(name);
  return def != nullptr ? def : HighLevel::find(name);
}

}  // namespace tenon::detail::ops
