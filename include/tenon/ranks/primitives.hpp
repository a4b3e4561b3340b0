#pragma once

#include <tenon/ops/batch_norm.hpp>
#include <tenon/ops/check.hpp>

// What the ops across ranks are made of.
namespace TENON_NAMESPACE::detail::ops {

/// A step that a Distributed device runs. Its "settings" are those of a routine.
template <int Arity>
struct Collective : OfKind<OpKind::host, Arity> {
  static constexpr bool is_collective = true;
  static constexpr bool is_internal = true;
};

/// This rank's number, as an int64.
struct Rank : Collective<0> {
  static constexpr std::string_view name = "rank";
};

struct RankCount : Collective<0> {
  static constexpr std::string_view name = "rank_count";
};

template <class Op>
constexpr Symbol int64_of(Builder& builder) {
  return source<Op>(builder, {ElementType::int64, {}});
}

/// The sum of all ranks' operands. It and Shared are each other's transposes.
struct Total : Collective<1> {
  static constexpr std::string_view name = "sum_of_ranks";
  static constexpr TensorInfo infer(Signature& s) { return s[0]; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand);
};

/// Its operand, which all ranks have, for use with this rank's own values. Each rank then has only
/// its part of the gradient.
struct Shared : LikeFirst<OpKind::composite, 1> {
  static constexpr std::string_view name = "shared_by_ranks";
  static constexpr bool is_internal = true;
  static constexpr Symbol expand(const Call& call) { return call[0]; }
  static constexpr Symbol differentiate(const Call& /*call*/, Symbol g, int /*operand*/) {
    return emit<Total>(g);
  }
};

constexpr Symbol Total::differentiate(const Call& /*call*/, Symbol g, int /*operand*/) {
  return emit<Shared>(g);
}

/// The largest of all ranks' operands, none of which is NaN.
struct Highest : Collective<1> {
  static constexpr std::string_view name = "max_of_ranks";
  static constexpr TensorInfo infer(Signature& s) { return s[0]; }
};

/// Puts its operand in a message, and gives a receipt. The settings are the message's number and
/// whether it takes maxima. A message leaves with its last part.
struct Send : Collective<1> {
  static constexpr std::string_view name = "send";
  static constexpr TensorInfo infer(Signature& s) {
    s.attributes.integers("settings");
    return {ElementType::boolean, {}};
  }
};

/// Waits for the message of a receipt, and gives that part of it. Throws if a rank has failed.
struct Receive : Collective<1> {
  static constexpr std::string_view name = "receive";
};

/// The op data_parallel, as passes know it.
struct WholeBatch : LikeFirst<OpKind::composite, 1> {
  static constexpr std::string_view name = "data_parallel";
};

/// Has Moments cover the samples of all ranks.
struct AllSamples {
  static constexpr bool are_own = false;

  static constexpr Symbol total(Symbol own) { return emit<Shared>(emit<Total>(own)); }

  static constexpr Symbol count(Symbol x, AxisSet axes) {
    const Symbol all = total(cast_to(count_of(x.builder(), x.shape(), axes), x.element_type()));
    return checked(all, all > 1, DataRule::two_samples);
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
