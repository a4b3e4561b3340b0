#pragma once

#include <tenon/ops/gather.hpp>
#include <tenon/ops/normalize.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Its "reduction" is "mean", which is the default, "sum" or "none".
struct Loss : Composite<2> {
  /// The type of the result, given the shape of its terms.
  static constexpr TensorInfo result_type(Signature& s, const Shape& terms) {
    const std::string_view reduction = s.attributes.text("reduction");
    s.require(!s.attributes.has("reduction") || reduction == "mean" || reduction == "sum" ||
                  reduction == "none",
              "'reduction' must be mean, sum or none");
    return {s[0].element, reduction == "none" ? terms : Shape{}};
  }

  static constexpr bool takes_mean(const Call& call) {
    const std::string_view reduction = call.attributes().text("reduction");
    return reduction.empty() || reduction == "mean";
  }

  static constexpr Symbol reduce(const Call& call, Symbol terms) {
    const Shape shape = call.type().shape;
    const AxisSet axes = shape.rank == 0 ? all_axes(terms.rank()) : 0;
    return reshaped(takes_mean(call) ? averaged(terms, axes) : reduced<ReduceSum>(terms, axes),
                    shape);
  }

  /// `weight * x`, where a weight of 0 cancels even an infinite x.
  static constexpr Symbol weighted(Symbol x, Symbol weight) {
    return where(weight == 0 && abs(x) == infinite, 0, x) * weight;
  }
};

/// `(logits, target[, weight])`. The classes lie along axis 1, or along the only axis. The target
/// holds a class for each sample, or a probability for each class, and the weight a factor for each
/// class. "label_smoothing" moves that share of the target evenly to all classes. Samples whose
/// label is "ignore_index" count for nothing.
struct CrossEntropy : Loss {
  static constexpr std::string_view name = "cross_entropy";
  static constexpr int max_arity = 3;
  static constexpr int class_axis(int rank) { return rank > 1 ? 1 : 0; }

  static constexpr TensorInfo infer(auto& s) {
    const Shape& shape = s[0].shape;
    const int axis = class_axis(shape.rank);
    const Index ignored = s.attributes.integer("ignore_index", -1);
    const double smoothing = s.attributes.real("label_smoothing", 0);
    s.require(is_floating(s[0].element) && shape.rank > 0,
              "logits must be floating, with a class axis");
    if (is_integer(s[1].element)) {
      s.agree(s[1].shape, shape.without(1 << axis),
              "labels must have the logits' shape without the class axis");
    } else {
      s.agree(s[1], s[0], "probabilities must have the logits' type");
      s.require(ignored < 0, "'ignore_index' needs integer labels");
    }
    if (s.arity() > 2) {
      s.require(s[2].element == s[0].element, "element types must agree");
      s.agree(s[2].shape, Shape::of({shape[axis]}), "the weight must be [classes]");
    }
    s.require(smoothing >= 0 && smoothing <= 1, "'label_smoothing' must be from 0 to 1");
    return result_type(s, shape.without(1 << axis));
  }

  static constexpr Symbol expand(const auto& call) {
    return is_integer(call[1].element_type()) ? of_labels(call) : of_probabilities(call);
  }

  /// What its mean divides by: the number of samples, or the weights of the labels that count.
  static constexpr Symbol weight_of_samples(const auto& call) {
    if (!weighs_labels(call)) return count_of(call.builder, call[0].shape(), ~classes(call));
    const auto weights =
        call.arity() > 2
            ? emit<Take>(call[2], label_of(call))
            : broadcasted(constant_of(call.builder, 1, call[0].element_type()), by_sample(call));
    return summed_to(unless_ignored(call, weights), {});
  }

 private:
  static constexpr AxisSet classes(const Call& call) { return 1 << class_axis(call[0].rank()); }
  static constexpr double smoothing(const Call& call) {
    return call.attributes().real("label_smoothing", 0);
  }

  /// The logarithm of each probability, times its class's weight.
  static constexpr Symbol scores_of(const auto& call) {
    const auto scores = add_op<LogSoftmax>({{"axis", class_axis(call[0].rank())}}, call[0]);
    if (call.arity() == 2) return scores;
    return weighted(scores, reshaped(call[2], scores.shape().collapsed(~classes(call))));
  }

  /// What smoothing adds to the probability of each class.
  static constexpr Symbol even_share(const auto& call) {
    const auto count = count_of(call.builder, call[0].shape(), classes(call));
    return smoothing(call) / cast_to(count, call[0].element_type());
  }

  static constexpr Symbol of_probabilities(const auto& call) {
    auto target = call[1];
    if (smoothing(call) != 0) {
      const auto share = even_share(call);
      target = target * (1 - smoothing(call)) + share;
    }
    return -reduce(call, reduced<ReduceSum>(weighted(scores_of(call), target), classes(call)));
  }

  static constexpr Shape by_sample(const Call& call) {
    return call[0].shape().collapsed(classes(call));
  }

  static constexpr bool weighs_labels(const Call& call) {
    return is_integer(call[1].element_type()) &&
           (call.attributes().has("ignore_index") || call.arity() > 2);
  }

  /// `x`, which has an element for each sample, or 0 where the label is ignored.
  static constexpr Symbol unless_ignored(const auto& call, Symbol x) {
    if (!call.attributes().has("ignore_index")) return x;
    const Index ignored = call.attributes().integer("ignore_index");
    return where(reshaped(cast_to(call[1], ElementType::int64), x.shape()) == ignored, 0, x);
  }

  static constexpr Symbol label_of(const auto& call) {
    const auto length = call[0].shape()[class_axis(call[0].rank())];
    const auto given = unless_ignored(call, cast_to(call[1], ElementType::int64));
    return reshaped(checked_index(given, length), by_sample(call));
  }

  static constexpr Symbol of_labels(const auto& call) {
    const auto label = label_of(call);
    const auto scores = scores_of(call);
    auto terms =
        where(index_along(call.builder, call[0].shape(), classes(call)) == label, scores, 0);
    if (smoothing(call) != 0) {
      const auto spread = scores * even_share(call);
      terms = terms * (1 - smoothing(call)) + spread;
    }
    const auto each = unless_ignored(call, reduced<ReduceSum>(terms, classes(call)));
    if (!takes_mean(call) || !weighs_labels(call)) return -reduce(call, each);
    const auto total = weight_of_samples(call);
    return -summed_to(each, {}) / total;
  }
};

/// Has a term for each element. Unlike PyTorch's these do not broadcast, since [n] against
/// [n, 1] is nearly always a mistake.
struct PointwiseLoss : Loss {
  static constexpr TensorInfo infer(auto& s) {
    s.require_same_element();
    s.require_floating();
    s.agree(s[0].shape, s[1].shape, "shapes must agree");
    return result_type(s, s[0].shape);
  }

  /// The gradient of each term, given that of the result.
  static constexpr Symbol share_of(const Call& call, Symbol g) {
    if (!takes_mean(call)) return g;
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
  static constexpr Symbol expand(const auto& call) {
    return reduce(call, square(call[0] - call[1]));
  }
};

struct L1Loss : PointwiseLoss {
  static constexpr std::string_view name = "l1_loss";
  static constexpr Symbol expand(const auto& call) { return reduce(call, abs(call[0] - call[1])); }
};

struct SmoothL1Loss : PointwiseLoss {
  static constexpr std::string_view name = "smooth_l1_loss";
  static constexpr TensorInfo infer(auto& s) {
    s.require(s.attributes.real("beta", 1) >= 0, "'beta' cannot be negative");
    return PointwiseLoss::infer(s);
  }
  static constexpr Symbol expand(const auto& call) {
    const double beta = call.attributes().real("beta", 1);
    if (beta == 0) return L1Loss::expand(call);
    const Symbol error = call[0] - call[1];
    const Symbol within = clamp(error, -beta, beta);
    return reduce(call, within / beta * (error - within * 0.5));
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    const double beta = call.attributes().real("beta", 1);
    const Symbol error = call[0] - call[1];
    return by_slope(call, g, operand, beta == 0 ? sign(error) : clamp(error, -beta, beta) / beta);
  }
};

struct HuberLoss : PointwiseLoss {
  static constexpr std::string_view name = "huber_loss";
  static constexpr TensorInfo infer(auto& s) {
    s.require(s.attributes.real("delta", 1) > 0, "'delta' must be positive");
    return PointwiseLoss::infer(s);
  }
  static constexpr Symbol expand(const auto& call) {
    const double delta = call.attributes().real("delta", 1);
    const Symbol error = call[0] - call[1];
    const Symbol slope = clamp(error, -delta, delta);
    return reduce(call, slope * (error - slope * 0.5));
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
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

  static constexpr Symbol expand(const auto& call) {
    const Symbol yes = call[1] * log_of_yes(call[0]);
    const Symbol no = log_of_no(call[0]);
    return reduce(call, (call[1] - 1) * no - yes);
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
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
  static constexpr Symbol expand(const auto& call) {
    const Symbol x = call[0];
    const Symbol hinge = weighted(x, cast_to(x > 0, x.element_type()) - call[1]);
    return reduce(call, hinge + Softplus::excess(x));
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    const Symbol share = share_of(call, g);
    return share * (operand == 0 ? sigmoid(call[0]) - call[1] : -call[0]);
  }
};

using LossOps = OpList<CrossEntropy, MseLoss, L1Loss, SmoothL1Loss, HuberLoss, BinaryCrossEntropy,
                       BinaryCrossEntropyWithLogits>;

}  // namespace TENON_NAMESPACE::detail::ops
