#pragma once

#include <numbers>

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reshape.hpp>

// Random draws. Each is a pure function of the seed, its name, the number of earlier calls and the
// element's index, so it fuses like any arithmetic, and a backward pass can make it again.
namespace TENON_NAMESPACE::detail::ops {

/// The top `Bits` bits of Philox at (element index, call count, key).
template <int Bits>
struct RandomBits : Elementwise<3, Domain::int64> {
  static constexpr std::string_view name = Bits == 24 ? "philox24" : "philox53";
  static constexpr Cost cost = Cost::slow;
  static constexpr bool is_internal = true;
  TENON_INLINE static auto compute(auto math, auto index, auto count, auto key) {
    return math.random_bits(index, count, key, Bits);
  }
};

inline constexpr std::string_view seed_variable = "random.seed";

/// What the variables of random draws are named under.
inline constexpr Name random_scope = "random.";

/// Tells one draw from all others in a call.
struct DrawKey {
  Text name;
  int use = 0;          // which of the independent draws under that name
  Vector<int> trips{};  // of the loops at each step of which it is new
};

/// The numbers of one draw. Making it advances the call count of its name.
class RandomStream {
 public:
  constexpr RandomStream(Builder& builder, const TensorInfo& type, const DrawKey& key)
      : type_(type) {
    const TensorInfo scalar{ElementType::int64, {}};
    const Symbol seed = leaf(builder, Role::state, seed_variable, scalar, {Fill::seed, 0, 0});
    count_ = leaf(builder, Role::state, concatenate(random_scope.view(), key.name, ".calls"),
                  scalar, {Fill::draw_count, 0, 0});
    key_ = seed + std::int64_t(key.use == 0 ? key.name.hash() : mix(key.name.hash(), key.use));
    for (const int trip : key.trips) {
      key_ = emit<RandomBits<53>>(Symbol(builder, trip), count_, key_);
    }
    const Update advance{count_.node(), (count_ + 1).node()};
    builder.graph.updates.push(advance);
  }

  constexpr Symbol uniform() const { return uniform_at(element_index()); }

  /// Box and Muller's transform of two uniform draws.
  constexpr Symbol normal() const {
    const Symbol even = element_index() * 2;
    const Symbol radius = sqrt(log(1 - uniform_at(even)) * -2);
    return radius * cos(uniform_at(even + 1) * (2 * std::numbers::pi));
  }

  /// Exact multiples of 2^-24 or 2^-53 in [0, 1), so the same on every device.
  static constexpr Symbol uniform_at(Symbol index, Symbol count, Symbol key, ElementType element) {
    if (element == ElementType::float32) {
      return cast_to(emit<RandomBits<24>>(index, count, key), element) * 0x1p-24;
    }
    return cast_to(emit<RandomBits<53>>(index, count, key), element) * 0x1p-53;
  }

  /// If `draw` is what `uniform` makes for floats, the node of its RandomBits. Otherwise none.
  static constexpr int bits_behind(Symbol draw) {
    const ValueGraph& graph = draw.builder().graph;
    int at = draw.node();
    while (graph.is<Identity>(at)) at = graph.input(at, 0);
    if (draw.element_type() != ElementType::float32 || !graph.is<Mul>(at)) return none;
    const int whole = graph.input(at, 0);
    const int unit = graph.input(at, 1);
    if (!graph.is<Cast>(whole) || !graph.is<Constant>(unit)) return none;
    const int bits = graph.input(whole, 0);
    const bool is_plain = graph.is<RandomBits<24>>(bits) && graph.is<Iota>(graph.input(bits, 0)) &&
                          graph.attributes(unit).real("value", 0) == 0x1p-24;
    return is_plain ? bits : none;
  }

 private:
  constexpr Symbol element_index() const {
    return source<Iota>(key_.builder(), {ElementType::int64, type_.shape});
  }

  constexpr Symbol uniform_at(Symbol index) const {
    return uniform_at(index, count_, key_, type_.element);
  }

  TensorInfo type_;
  Symbol count_{};
  Symbol key_{};
};

/// A draw whose identity is its name, as a leaf's is.
template <bool Normal>
struct NamedDraw : Composite<0> {
  static constexpr std::string_view name = Normal ? "randn" : "randu";
  static constexpr Symbol expand(const Call& call) {
    const Tables& tables = call.builder.graph.tables;
    return draw(call.builder, call.type(), {tables.names[tables.labels[call.spec.label].name]});
  }
  static constexpr Symbol draw(Builder& builder, const TensorInfo& type, const DrawKey& key) {
    const RandomStream stream(builder, type, key);
    return Normal ? stream.normal() : stream.uniform();
  }
};

using RandomUniform = NamedDraw<false>;
using RandomNormal = NamedDraw<true>;

/// The name in a "stream", which is `random.<name>` so that no file takes it for a number.
constexpr Text name_of_stream(const Attributes& attributes) {
  return Text(attributes.text("stream").substr(random_scope.view().size()));
}

/// A draw with the type of its operand, unless "to" gives another element type or "row_length"
/// another last axis. It does not read the operand, which with its "stream" only says which draw
/// this is: see passes/rewrite/draws.hpp.
template <bool Normal>
struct DrawLike : Composite<1> {
  static constexpr std::string_view name = Normal ? "randn_like" : "randu_like";
  static constexpr TensorInfo infer(Signature& s) {
    const std::string_view stream = s.attributes.text("stream");
    s.require(stream.starts_with(random_scope) && stream != random_scope.view(),
              "'stream' must be random.<name>");
    TensorInfo type = s.attributes.has("to") ? Cast::infer(s) : s[0];
    if (s.attributes.has("row_length") &&
        s.require(type.shape.rank > 0, "the operand needs an axis")) {
      type.shape[type.shape.rank - 1] = s.attributes.integer("row_length");
    }
    s.require(is_floating(type.element), "the operand must be float or double");
    return type;
  }
  /// `resolve` makes the draws of the graph as it was written, which has no sight into a custom op.
  static constexpr Symbol expand(const Call& call) {
    call.builder.graph.reject(concatenate(
        name,
        " cannot be used in the compose or gradient of a custom op; make the draw an operand"));
    return source<Uninitialized>(call.builder, call.type());
  }
};

constexpr bool is_draw_like(Hash op) {
  return op == op_id<DrawLike<false>> || op == op_id<DrawLike<true>>;
}

// These two tell `resolve` how the draws in their operand relate to the scans around it.

struct HoldDraws : Marker {
  static constexpr std::string_view name = "hold_draws";
};

struct FreshDraws : Marker {
  static constexpr std::string_view name = "fresh_draws";
};

template <bool Normal, Name N, class... Settings>
  requires(!N.view().empty())
using DrawLikeAs = With<DrawLike<Normal>, Setting<"stream", random_scope + N>, Settings...>;

using RandomOps =
    OpList<RandomBits<24>, RandomBits<53>, DrawLike<false>, DrawLike<true>, HoldDraws, FreshDraws>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Uniform on [0, 1), with the element type and shape of `x`, which it does not read. It is new at
/// each call, at each step of every scan around it, and for each `x` that the name `N` is used on.
template <Name N>
constexpr auto randu_like(const TensorExpression auto& x) {
  return detail::emit<detail::ops::DrawLikeAs<false, N>>(x);
}

/// Like randu_like, from the standard normal distribution.
template <Name N>
constexpr auto randn_like(const TensorExpression auto& x) {
  return detail::emit<detail::ops::DrawLikeAs<true, N>>(x);
}

/// `x`, with its dropout masks and `_like` draws the same at all steps of the innermost scan that
/// reads it. That covers all the draws that `x` depends on, so for one mask over a sequence write
/// `h * hold_draws(nn::dropout<"d">(ones<float, 8>))`.
constexpr auto hold_draws(const TensorExpression auto& x) {
  return detail::emit<detail::ops::HoldDraws>(x);
}

/// `x`, with its draws new at each step of the scans that read it. That is the default, but a typed
/// scan asks to be told for a draw of a model's output that does not vary with the step.
constexpr auto fresh_draws(const TensorExpression auto& x) {
  return detail::emit<detail::ops::FreshDraws>(x);
}

}  // namespace TENON_NAMESPACE
