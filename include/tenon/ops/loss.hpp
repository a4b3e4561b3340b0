#pragma once

#include <tenon/ops/gather.hpp>
#include <tenon/ops/normalize.hpp>

namespace tenon::detail::ops {

struct Loss {
  static constexpr OpKind kind = OpKind::composite;
  static constexpr int arity = 2;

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
                 : scores * target;
    return -mean_of_all(reduced<ReduceSum>(terms, 1 << axis));
  }
};

/// Unlike PyTorch's it does not broadcast, since [n] against [n, 1] is nearly always a mistake.
struct MseLoss : Loss {
  static constexpr std::string_view name = "mse_loss";
  static constexpr TensorInfo infer(Signature& s) {
    s.require_same_element();
    s.require_floating();
    s.require(s[0].shape == s[1].shape, "shapes must agree");
    return {s[0].element, {}};
  }
  static constexpr Symbol expand(const Call& call) {
    return mean_of_all(square(call[0] - call[1]));
  }
};

}  // namespace tenon::detail::ops
