#pragma once

#include <tenon/optim/clip.hpp>
#include <tenon/optim/step.hpp>

// A step on a batch that is given in parts. The sums are the state `N.<parameter>`.
namespace TENON_NAMESPACE::optim {

/// Adds the gradients of `trained` to their sums, as PyTorch's `loss.backward()` does, and yields
/// the loss. It is for every part of a batch but the last.
template <Name N = "gradient", TensorExpression Loss, class Trained = detail::AllParameters>
constexpr auto accumulate(const Loss& loss, const Trained& trained = {}) {
  using namespace detail;
  const auto objective = training(loss);
  return with_each(objective, trained_by(loss, trained), [&](const auto& p) {
    const auto sum = slot<N + ".">(p);
    return assign(sum, sum + grad(objective, p));
  });
}

/// For the last part: `loss`, with those sums added to its gradients, and then set to zero. Any
/// optimiser takes it, and so does clipping.
template <Name N = "gradient", TensorExpression Loss, class Trained = detail::AllParameters>
constexpr auto accumulated(const Loss& loss, const Trained& trained = {}) {
  using namespace detail;
  return change_gradients(loss, trained_by(loss, trained), [](const auto& g, const auto& p) {
    const auto sum = slot<N + ".">(p);
    return with_updates(sum + g, assign(sum, zeros_as(sum)));
  });
}

}  // namespace TENON_NAMESPACE::optim
