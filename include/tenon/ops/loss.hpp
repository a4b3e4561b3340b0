#pragma once

#include <tenon/ops/gather.hpp>
#include <tenon/ops/normalize.hpp>

namespace tenon::detail::ops {

struct Loss : Composite<2> {
  /// `weight * x`, where a weight of 0 cancels even an infinite x.
  static constexpr Symbol weighted(Symbol x, Symbol weight) {
    return where(weight == 0 && abs(x) == infinite, 0, x) * weight;
  }

  static constexpr Symbol mean_of_all(Symbol x) {
    return reshaped(averaged(x, all_axes(x.rank())), {});
  }
};

/// The classes lie along axis 1, or along the only axis. The target holds a class for each
/// sample, or a probability for each class.
struct CrossEntropy : Loss {
  static constexpr std::string_view name = "cross_entropy";
  static constexpr int class_axis(int rank) { return rank > 1 ? 1 : 0; }

  static constexpr TensorInfo infer(Signature& s) {
    const Shape& shape = s[0].shape;
    s.require(is_floating(s[0].element) && shape.rank > 0,
              "logits must be floating, with a class axis");
    if (is_integer(s[1].element)) {
      s.require(s[1].shape == shape.without(1 << class_axis(shape.rank)),
                "labels must have the logits' shape without the class axis");
    } else {
      s.require(s[1] == s[0], "probabilities must have the logits' type");
    }
    return {s[0].element, {}};
  }

  static constexpr Symbol expand(const Call& call) {
    const Shape shape = call[0].shape();
    const int axis = class_axis(shape.rank);
    Symbol target = call[1];
    const bool labelled = is_integer(target.element_type());
    if (labelled) target = reshaped(checked_index(target, shape[axis]), shape.collapsed(1 << axis));
    const Symbol scores = add_op<LogSoftmax>({{"axis", axis}}, call[0]);
    const Symbol terms =
        labelled ? where(index_along(call.builder, shape, 1 << axis) == target, scores, 0)
                 : weighted(scores, target);
    return -mean_of_all(reduced<ReduceSum>(terms, 1 << axis));
  }
};

/// The mean of a term for each element. Unlike PyTorch's these do not broadcast, since [n] against
/// [n, 1] is nearly always a mistake.
struct PointwiseLoss : Loss {
  static constexpr TensorInfo infer(Signature& s) {
    s.require_same_element();
    s.require_floating();
    s.require(s[0].shape == s[1].shape, "shapes must agree");
    return {s[0].element, {}};
  }

  /// The gradient of each term, given that of their mean.
  static constexpr Symbol share_of(const Call& call, Symbol g) {
    const Symbol count = count_of(call.builder, call[0].shape(), all_axes(max_rank));
    return g / cast_to(count, g.element_type());
  }

  /// For a term that is a function of the first operand less the second, with this derivative.
  static constexpr Symbol by_slope(const Call& call, Symbol g, int operand, Symbol slope) {
    const Symbol share = share_of(call, g);
    return share * (operand == 0 ? slope : -slope);
  }
};

struct MseLoss : PointwiseLoss {
  static constexpr std::string_view name = "mse_loss";
  static constexpr Symbol expand(const Call& call) {
    return mean_of_all(square(call[0] - call[1]));
  }
};

struct L1Loss : PointwiseLoss {
  static constexpr std::string_view name = "l1_loss";
  static constexpr Symbol expand(const Call& call) { return mean_of_all(abs(call[0] - call[1])); }
};

struct SmoothL1Loss : PointwiseLoss {
  static constexpr std::string_view name = "smooth_l1_loss";
  static constexpr TensorInfo infer(Signature& s) {
    s.require(s.attributes.real("beta", 1) >= 0, "'beta' cannot be negative");
    return PointwiseLoss::infer(s);
  }
  static constexpr Symbol expand(const Call& call) {
    const double beta = call.attributes().real("beta", 1);
    if (beta == 0) return L1Loss::expand(call);
    const Symbol error = call[0] - call[1];
    const Symbol within = clamp(error, -beta, beta);
    return mean_of_all(within / beta * (error - within * 0.5));
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const double beta = call.attributes().real("beta", 1);
    const Symbol error = call[0] - call[1];
    return by_slope(call, g, operand, beta == 0 ? sign(error) : clamp(error, -beta, beta) / beta);
  }
};

struct HuberLoss : PointwiseLoss {
  static constexpr std::string_view name = "huber_loss";
  static constexpr TensorInfo infer(Signature& s) {
    s.require(s.attributes.real("delta", 1) > 0, "'delta' must be positive");
    return PointwiseLoss::infer(s);
  }
  static constexpr Symbol expand(const Call& call) {
    const double delta = call.attributes().real("delta", 1);
    const Symbol error = call[0] - call[1];
    const Symbol slope = clamp(error, -delta, delta);
    return mean_of_all(slope * (error - slope * 0.5));
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const double delta = call.attributes().real("delta", 1);
    return by_slope(call, g, operand, clamp(call[0] - call[1], -delta, delta));
  }
};

/// PyTorch's limits keep it and its gradient finite at a probability of 0 or 1.
struct BinaryCrossEntropy : PointwiseLoss {
  static constexpr std::string_view name = "binary_cross_entropy";
  static constexpr double least_log = -100;
  static constexpr double least_variance = 1e-12F;

  static constexpr Symbol log_of_yes(Symbol p) { return maximum(log(p), least_log); }
  static constexpr Symbol log_of_no(Symbol p) { return maximum(log1p(-p), least_log); }

  static constexpr Symbol expand(const Call& call) {
    const Symbol yes = call[1] * log_of_yes(call[0]);
    const Symbol no = log_of_no(call[0]);
    return mean_of_all((call[1] - 1) * no - yes);
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const Symbol p = call[0];
    const Symbol share = share_of(call, g);
    if (operand == 1) {
      const Symbol no = log_of_no(p);
      return share * (no - log_of_yes(p));
    }
    const Symbol variance = maximum(p * (1 - p), least_variance);
    return share * (p - call[1]) / variance;
  }
};

struct BinaryCrossEntropyWithLogits : PointwiseLoss {
  static constexpr std::string_view name = "binary_cross_entropy_with_logits";

  /// The large terms meet first, so a confident right answer keeps its tiny loss.
  static constexpr Symbol expand(const Call& call) {
    const Symbol x = call[0];
    const Symbol hinge = weighted(x, cast_to(x > 0, x.element_type()) - call[1]);
    return mean_of_all(hinge + Softplus::excess(x));
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const Symbol share = share_of(call, g);
    return share * (operand == 0 ? sigmoid(call[0]) - call[1] : -call[0]);
  }
};

using LossOps = OpList<CrossEntropy, MseLoss, L1Loss, SmoothL1Loss, HuberLoss, BinaryCrossEntropy,
                       BinaryCrossEntropyWithLogits>;

}  // namespace tenon::detail::ops
