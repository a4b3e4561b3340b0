#pragma once

#include <tenon/ops/loss.hpp>

namespace tenon::nn {

/// The mean cross entropy of `logits` [rows, classes] against integer labels [rows], or against
/// probabilities of the logits' shape. A call throws DataError if a label is not a class.
constexpr auto cross_entropy(const TensorExpression auto& logits,
                             const TensorExpression auto& target) {
  return detail::emit<detail::ops::CrossEntropy>(logits, target);
}

/// The mean of the squared differences. The shapes must be equal.
constexpr auto mse_loss(const TensorExpression auto& prediction,
                        const TensorExpression auto& target) {
  return detail::emit<detail::ops::MseLoss>(prediction, target);
}

}  // namespace tenon::nn
