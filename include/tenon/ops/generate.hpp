#pragma once

#include <numbers>

#include <tenon/ops/reduce.hpp>

// Composites that make a tensor from its type alone.
namespace tenon::detail::ops {

struct Generator {
  static constexpr OpKind kind = OpKind::composite;
  static constexpr int arity = 0;
};

struct Arange : Generator {
  static constexpr std::string_view name = "arange";
  static constexpr Symbol expand(const Call& call) {
    const TensorInfo type = call.type();
    const bool narrow =
        type.element != ElementType::int64 && type.shape.largest_volume() <= INT32_MAX;
    const ElementType counter = narrow ? ElementType::int32 : ElementType::int64;
    return cast_to(source<Iota>(call.builder, {counter, type.shape}), type.element);
  }
};

struct Eye : Generator {
  static constexpr std::string_view name = "eye";
  static constexpr Symbol expand(const Call& call) {
    const TensorInfo type = call.type();
    const Symbol row = index_along(call.builder, type.shape, 1);
    return cast_to(row == index_along(call.builder, type.shape, 2), type.element);
  }
};

/// The top `Bits` bits of Philox at (element index, call count, key).
template <int Bits>
struct RandomBits : Elementwise<3, Domain::int64> {
  static constexpr std::string_view name = Bits == 24 ? "philox24" : "philox53";
  TENON_INLINE static auto compute(auto math, auto index, auto count, auto key) {
    return math.random_bits(index, count, key, Bits);
  }
};

inline constexpr std::string_view seed_variable = "random.seed";

/// The numbers of one named random op. Making it advances the op's call count. Given Trips as
/// operands, the op has other numbers at each of their positions.
class RandomStream {
 public:
  constexpr explicit RandomStream(const Call& call) : element_(call.type().element) {
    Builder& builder = call.builder;
    const Tables& tables = builder.graph.tables;
    const Text name = tables.names[tables.labels[call.spec.label].name];
    const TensorInfo scalar{ElementType::int64, {}};
    const Symbol seed = leaf(builder, Role::state, seed_variable, scalar, {Fill::seed, 0, 0});
    count_ = leaf(builder, Role::state, concatenate("random.", name, ".calls"), scalar,
                  {Fill::draw_count, 0, 0});
    key_ = seed + std::int64_t(name.hash());
    for (int i = 0; i < call.arity(); ++i) key_ = emit<RandomBits<53>>(call[i], count_, key_);
    const Update advance{count_.node(), (count_ + 1).node()};
    builder.graph.updates.push(advance);
  }

  /// Exact multiples of 2^-24 or 2^-53 in [0, 1), so the same on every device.
  constexpr Symbol uniform(Symbol index) const {
    if (element_ == ElementType::float32) {
      return cast_to(emit<RandomBits<24>>(index, count_, key_), element_) * 0x1p-24;
    }
    return cast_to(emit<RandomBits<53>>(index, count_, key_), element_) * 0x1p-53;
  }

 private:
  ElementType element_;
  Symbol count_{};
  Symbol key_{};
};

constexpr Symbol element_index(const Call& call) {
  return source<Iota>(call.builder, {ElementType::int64, call.type().shape});
}

struct RandomUniform : Generator {
  static constexpr std::string_view name = "randu";
  static constexpr Symbol expand(const Call& call) {
    const RandomStream stream(call);
    return stream.uniform(element_index(call));
  }
};

/// Box and Muller's transform of two uniform draws.
struct RandomNormal : Generator {
  static constexpr std::string_view name = "randn";
  static constexpr Symbol expand(const Call& call) {
    const RandomStream stream(call);
    const Symbol even = element_index(call) * 2;
    const Symbol radius = sqrt(log(1 - stream.uniform(even)) * -2);
    return radius * cos(stream.uniform(even + 1) * (2 * std::numbers::pi));
  }
};

}  // namespace tenon::detail::ops
