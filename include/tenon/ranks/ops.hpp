#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include <tenon/ranks/post_messages.hpp>
#include <tenon/ranks/share_batch.hpp>

namespace TENON_NAMESPACE::detail::ops {

struct AcrossRanks {
  static constexpr OwnPasses passes{share_batch, post_messages};
};

/// The batch is the "axis" of the inputs.
struct DataParallel : WholeBatch, AcrossRanks {
  static constexpr TensorInfo infer(Signature& s) {
    const Index axis = s.attributes.integer("axis");
    s.require(axis >= 0 && axis < max_rank, "'axis' must be from 0 to 5");
    return s[0];
  }
  static constexpr Symbol expand(const Call& call) { return call[0]; }
};

/// The gradient of either is that of the sum of all ranks' objectives.
struct Exchanging : Composite<1>, AcrossRanks {
  static constexpr TensorInfo infer(Signature& s) {
    s.require(s[0].shape.is_static(), "the operand must have a fixed shape");
    return s[0];
  }
};

/// Its "op" is "sum", which is the default, "mean", "max" or "min". Integers and bools sum to
/// int64.
struct AllReduce : Exchanging {
  static constexpr std::string_view name = "all_reduce";

  static constexpr TensorInfo infer(Signature& s) {
    TensorInfo type = Exchanging::infer(s);
    const std::string_view op = s.attributes.text("op");
    const bool sums = op == "sum" || !s.attributes.has("op");
    s.require(sums || op == "mean" || op == "max" || op == "min",
              "'op' must be sum, mean, max or min");
    if (op == "mean") s.require_floating();
    if (sums && !is_floating(type.element)) type.element = ElementType::int64;
    return type;
  }

  static constexpr Symbol expand(const Call& call) {
    const Text op(call.attributes().text("op"));
    const ElementType element = call.type().element;
    if (op.view() == "max" || op.view() == "min") {
      const Symbol x = OverAxes::widened(call[0]);
      return cast_to(op.view() == "max" ? highest(x) : mirrored(highest(mirrored(x))), element);
    }
    const Symbol sum = AllSamples::total(cast_to(call[0], element));
    return op.view() == "mean" ? sum / cast_to(int64_of<RankCount>(call.builder), element) : sum;
  }

 private:
  static constexpr Symbol mirrored(Symbol x) { return is_floating(x.element_type()) ? -x : -1 - x; }

  /// MPI leaves the maximum of a NaN open, so that ranks could differ.
  static constexpr Symbol highest(Symbol x) {
    if (!is_floating(x.element_type())) return emit<Highest>(x);
    const Symbol is_nan = x != x;  // NOLINT(misc-redundant-expression)
    const Symbol number = emit<Highest>(where(is_nan, 0, x));
    const Symbol has_nan = emit<Highest>(cast_to(is_nan, x.element_type()));
    return where(has_nan > 0, std::numeric_limits<double>::quiet_NaN(), number);
  }
};

/// The operand of the rank "root": a sum in which all others add -0, which changes no number.
struct BroadcastFrom : Exchanging {
  static constexpr std::string_view name = "broadcast";

  static constexpr TensorInfo infer(Signature& s) {
    s.require(s.attributes.integer("root") >= 0, "'root' cannot be negative");
    return Exchanging::infer(s);
  }

  static constexpr Symbol expand(const Call& call) {
    const Symbol count = int64_of<RankCount>(call.builder);
    const Symbol given =
        constant_of(call.builder, call.attributes().integer("root"), ElementType::int64);
    const Symbol root = checked(given, given < count, DataRule::root_rank);
    const Symbol is_root = int64_of<Rank>(call.builder) == root;
    const Symbol x = OverAxes::widened(call[0]);
    const Symbol own =
        is_floating(x.element_type()) ? where(is_root, x, -0.0) : where(is_root, x, 0);
    return cast_to(AllSamples::total(own), call.type().element);
  }
};

using RankOps = OpList<DataParallel, AllReduce, BroadcastFrom>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

enum class ReduceOp : std::uint8_t { sum, mean, max, min };

/// `x` as one process would compute it from the batches of all ranks, with its gradients. The batch
/// lies along `Axis` of the inputs, and `x` is a loss or a metric that sums or averages over it.
template <int Axis = 0>
constexpr auto data_parallel(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::DataParallel, detail::Setting<"axis", Axis>>>(x);
}

/// Combines all ranks' `x`, element by element.
template <ReduceOp Op = ReduceOp::sum>
constexpr auto all_reduce(const TensorExpression auto& x) {
  using namespace detail;
  const auto by = [&]<Name N>() { return emit<With<ops::AllReduce, Setting<"op", N>>>(x); };
  if constexpr (Op == ReduceOp::sum) return by.template operator()<"sum">();
  if constexpr (Op == ReduceOp::mean) return by.template operator()<"mean">();
  if constexpr (Op == ReduceOp::max) return by.template operator()<"max">();
  if constexpr (Op == ReduceOp::min) return by.template operator()<"min">();
}

/// The `x` of the rank `Root`, on every rank.
template <int Root = 0>
constexpr auto broadcast(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::BroadcastFrom, detail::Setting<"root", Root>>>(x);
}

}  // namespace TENON_NAMESPACE
