#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <tenon/ops/loss.hpp>

namespace TENON_NAMESPACE {
namespace detail {

inline constexpr Index no_ignored_label = std::numeric_limits<Index>::min();

}  // namespace detail

namespace nn {

/// What a loss makes of its terms. With `none` it has one for each element, or for each sample.
enum class Reduction : std::uint8_t { mean, sum, none };

struct CrossEntropy {
  /// A label whose samples count for nothing. Unlike in PyTorch, there is none by default.
  std::int64_t ignore_index = detail::no_ignored_label;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

}  // namespace nn

namespace detail {

/// A mean takes no attribute, so releases that lack "reduction" can open its graph.
template <class Op, nn::Reduction Mode>
using ReducedBy =
    WithIf<Mode != nn::Reduction::mean, Op,
           std::conditional_t<Mode == nn::Reduction::sum, Setting<"reduction", Name("sum")>,
                              Setting<"reduction", Name("none")>>>;

}  // namespace detail

namespace nn {

/// The cross entropy of `logits` [rows, classes] against integer labels [rows], or against
/// probabilities of the logits' shape, with an optional `weight` [classes]. A call throws DataError
/// if a label is neither a class nor ignored.
template <CrossEntropy Options = CrossEntropy{}>
constexpr auto cross_entropy(const TensorExpression auto& logits,
                             const TensorExpression auto& target,
                             const TensorExpression auto&... weight) {
  using namespace detail;
  using Ignoring = WithIf<Options.ignore_index != no_ignored_label, ops::CrossEntropy,
                          Setting<"ignore_index", Index{Options.ignore_index}>>;
  using Smoothing = WithUnlessZero<Ignoring, "label_smoothing", double(Options.label_smoothing)>;
  return emit<ReducedBy<Smoothing, Options.reduction>>(logits, target, weight...);
}

/// The squared differences. The shapes must be equal.
template <Reduction Mode = Reduction::mean>
constexpr auto mse_loss(const TensorExpression auto& prediction,
                        const TensorExpression auto& target) {
  return detail::emit<detail::ReducedBy<detail::ops::MseLoss, Mode>>(prediction, target);
}

/// The differences' magnitudes.
template <Reduction Mode = Reduction::mean>
constexpr auto l1_loss(const TensorExpression auto& prediction,
                       const TensorExpression auto& target) {
  return detail::emit<detail::ReducedBy<detail::ops::L1Loss, Mode>>(prediction, target);
}

/// `huber_loss<Beta>` over `Beta`, or `l1_loss` if that is 0.
template <std::convertible_to<double> auto Beta = 1, Reduction Mode = Reduction::mean>
constexpr auto smooth_l1_loss(const TensorExpression auto& prediction,
                              const TensorExpression auto& target) {
  using namespace detail;
  using Op = With<ops::SmoothL1Loss, Setting<"beta", double(Beta)>>;
  return emit<ReducedBy<Op, Mode>>(prediction, target);
}

/// `d * d / 2` for differences within `Delta`, and its tangent beyond.
template <std::convertible_to<double> auto Delta = 1, Reduction Mode = Reduction::mean>
constexpr auto huber_loss(const TensorExpression auto& prediction,
                          const TensorExpression auto& target) {
  using namespace detail;
  using Op = With<ops::HuberLoss, Setting<"delta", double(Delta)>>;
  return emit<ReducedBy<Op, Mode>>(prediction, target);
}

/// `-t log(p) - (1 - t) log(1 - p)`, with each logarithm at least -100. It is NaN if a probability
/// lies outside [0, 1].
template <Reduction Mode = Reduction::mean>
constexpr auto binary_cross_entropy(const TensorExpression auto& probability,
                                    const TensorExpression auto& target) {
  using namespace detail;
  return emit<ReducedBy<ops::BinaryCrossEntropy, Mode>>(probability, target);
}

/// The binary cross entropy of `sigmoid(logits)`, accurate however large they are.
template <Reduction Mode = Reduction::mean>
constexpr auto binary_cross_entropy_with_logits(const TensorExpression auto& logits,
                                                const TensorExpression auto& target) {
  using namespace detail;
  return emit<ReducedBy<ops::BinaryCrossEntropyWithLogits, Mode>>(logits, target);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
