#pragma once

#include <numbers>
#include <string_view>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/window.hpp>

// Ops for a sequence that comes a few tokens at a time.
namespace TENON_NAMESPACE::detail::ops {

/// An op that reads "past", the number of tokens that came before.
struct AfterPast {
  static constexpr Extent past(const Attributes& attributes) {
    return Slice::limit(attributes.integers("past"), 0);
  }

  static constexpr Extent checked_past(Signature& s) {
    s.require(s.attributes.integers("past").size() <= 1, "'past' is one length");
    const Extent length = past(s.attributes);
    const std::string_view fault = shape_fault(Shape::of({length}));
    if (!s.require(fault.empty(), fault)) return 0;
    s.require_nonnegative(length, "'past' cannot be negative");
    return length;
  }
};

/// "past", "past" + 1, ... as int64: one for each element along the operand's last axis.
struct Positions : Composite<1>, AfterPast {
  static constexpr std::string_view name = "positions";

  static constexpr TensorInfo infer(auto& s) {
    const Shape& shape = s[0].shape;
    checked_past(s);
    if (!s.require(shape.rank > 0, "the operand must have at least one axis")) return {};
    return {ElementType::int64, Shape::of({shape[shape.rank - 1]})};
  }

  static constexpr Symbol expand(const auto& call) {
    const auto first = length_of(call.builder, past(call.attributes()));
    return index_along(call.builder, call.type().shape, 1) + first;
  }
};

/// Of (a cache [..., capacity, features], rows [..., fresh, features]): the cache, with those rows
/// after its first "past".
struct WriteAfterPast : Moving<2>, AfterPast {
  static constexpr std::string_view name = "write_after_past";

  static constexpr TensorInfo infer(auto& s) {
    const Extent before = checked_past(s);
    const Shape& shape = s[0].shape;
    const int axis = shape.rank - 2;
    constexpr std::string_view rule = "the rows must be [..., fresh, features], as the cache is";
    s.require_same_element();
    if (!s.require(axis >= 0 && s[1].shape.rank == shape.rank, rule)) return {};
    s.agree(s[1].shape.without(1 << axis), shape.without(1 << axis), rule);
    s.require_at_least(shape[axis], before + s[1].shape[axis],
                       "the cache has no room for the rows");
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    Grid end = Grid::whole(call[0].shape());
    end.start[call[0].rank() - 2] = past(call.attributes());
    return overwritten(call[0], end, call[1]);
  }
};

/// Assigns that to a variable, and gives all its rows up to the last fresh one. A call checks only
/// the rules of the nodes that this expands to, which is why the write is an op of its own.
struct AppendToCache : Moving<2>, AfterPast {
  static constexpr std::string_view name = "append_to_cache";
  static constexpr bool is_expanded_first = true;

  static constexpr TensorInfo infer(auto& s) {
    TensorInfo type = WriteAfterPast::infer(s);
    const int axis = type.shape.rank - 2;
    if (s.ok()) type.shape[axis] = past(s.attributes) + s[1].shape[axis];
    return type;
  }

  static constexpr Symbol expand(const auto& call) {
    call.builder.graph.tables.has_cache = true;
    const auto next =
        assign(call[0], add_op<WriteAfterPast>(call.spec.attributes, call[0], call[1]));
    return window(next, Grid::whole(next.shape()), call.type().shape);
  }
};

/// Of (x [..., length, features], positions [..., length]). It turns each pair of features i and
/// i + features / 2 by the position times "theta"^(-2i / features). With a "factor" other than 1,
/// the slow pairs turn that much slower still, by Llama 3's rule.
struct Rotary : Composite<2> {
  static constexpr std::string_view name = "rotary";

  static constexpr TensorInfo infer(auto& s) {
    const Shape& shape = s[0].shape;
    const int last = shape.rank - 1;
    s.require_floating();
    s.require(
        s.attributes.real("theta", 10000) > 0 && s.attributes.real("factor", 1) > 0 &&
            s.attributes.real("original_length", 8192) > 0 &&
            s.attributes.real("low_freq_factor", 1) < s.attributes.real("high_freq_factor", 4),
        "its numbers must be positive, with 'low_freq_factor' below 'high_freq_factor'");
    if (!s.require(
            last >= 1 && shape[last].is_static() && shape[last].fixed % 2 == 0,
            "the operand must be [..., length, features], with an even number of features")) {
      return {};
    }
    s.require(is_integer(s[1].element), "the positions must be of an integer type");
    s.require_broadcast(s[1].shape, shape.without(1 << last),
                        "the positions must broadcast to [..., length]");
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const auto x = call[0];
    const int last = x.rank() - 1;
    const Index half = x.shape()[last].fixed / 2;
    const auto speeds = speeds_of(call, half);
    const auto column = unsqueezed(call[1], call[1].rank());
    const auto angles = cast_to(column, x.element_type()) * speeds;
    const auto cosine = cos(angles);
    const auto sine = sin(angles);
    const auto a = narrowed(x, last, 0, half);
    const auto b = narrowed(x, last, half, half);
    const auto first = a * cosine - b * sine;
    return add_op<Concat>({{"axis", last}}, first, b * cosine + a * sine);
  }

 private:
  static constexpr auto speeds_of(const auto& call, Index half) {
    const auto number = [&](std::string_view key, double otherwise) {
      return call.attributes().real(key, otherwise);
    };
    const auto pair = cast_to(index_along(call.builder, Shape::of({half}), 1, ElementType::int32),
                              call[0].element_type());
    const auto speeds = 1 / pow(number("theta", 10000), pair / half);
    const double factor = number("factor", 1);
    if (factor == 1) return speeds;
    const double low = number("low_freq_factor", 1);
    const auto turns = speeds * (number("original_length", 8192) / (2 * std::numbers::pi));
    const auto kept = clamp((turns - low) / (number("high_freq_factor", 4) - low), 0, 1);
    return speeds * (kept * (1 - 1 / factor) + 1 / factor);
  }
};

using SequenceOps = OpList<Positions, AppendToCache, Rotary>;

}  // namespace TENON_NAMESPACE::detail::ops
