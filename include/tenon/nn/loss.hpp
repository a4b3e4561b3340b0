#pragma once

#include <concepts>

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

/// The mean of the differences' magnitudes.
constexpr auto l1_loss(const TensorExpression auto& prediction,
                       const TensorExpression auto& target) {
  return detail::emit<detail::ops::L1Loss>(prediction, target);
}

/// `huber_loss<Beta>` over `Beta`, or `l1_loss` if that is 0.
template <std::convertible_to<double> auto Beta = 1>
constexpr auto smooth_l1_loss(const TensorExpression auto& prediction,
                              const TensorExpression auto& target) {
  using namespace detail;
  return emit<With<ops::SmoothL1Loss, Setting<"beta", double(Beta)>>>(prediction, target);
}

/// The mean of `d * d / 2` for differences within `Delta`, and of its tangent beyond.
template <std::convertible_to<double> auto Delta = 1>
constexpr auto huber_loss(const TensorExpression auto& prediction,
                          const TensorExpression auto& target) {
  using namespace detail;
  return emit<With<ops::HuberLoss, Setting<"delta", double(Delta)>>>(prediction, target);
}

/// The mean of `-t log(p) - (1 - t) log(1 - p)`, with each logarithm at least -100. It is NaN if a
/// probability lies outside [0, 1].
constexpr auto binary_cross_entropy(const TensorExpression auto& probability,
                                    const TensorExpression auto& target) {
  return detail::emit<detail::ops::BinaryCrossEntropy>(probability, target);
}

/// The same for `sigmoid(logits)`, and accurate however large they are.
constexpr auto binary_cross_entropy_with_logits(const TensorExpression auto& logits,
                                                const TensorExpression auto& target) {
  return detail::emit<detail::ops::BinaryCrossEntropyWithLogits>(logits, target);
}

}  // namespace tenon::nn
