#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/instructions.hpp>
#include <tenon/cpu/math/twin.hpp>

#include <concepts>
#include <cstddef>
#include <limits>
#include <utility>

// The bit layout of floating-point numbers, and the steps that the functions have in common.
// Calls to functions that xsimd also has must be qualified, or lookup by argument prefers those.
// That lookup is what finds the fma of a batch or of a Twin.
namespace TENON_NAMESPACE::detail::cpu::vector_math {

template <class B>
using Word = xsimd::as_unsigned_integer_t<Scalar<B>>;

template <class B>
using Bits = decltype(reinterpret<Word<B>>(std::declval<B>()));

template <class B>
inline constexpr int mantissa_bits = std::numeric_limits<Scalar<B>>::digits - 1;

template <class B>
inline constexpr int exponent_bias = std::numeric_limits<Scalar<B>>::max_exponent - 1;

template <class B>
inline constexpr Word<B> sign_bit = Word<B>{1} << (8 * sizeof(Word<B>) - 1);

/// The power of two from which consecutive numbers are consecutive integers.
template <class B>
inline constexpr auto integer_threshold = static_cast<Scalar<B>>(Word<B>{1} << mantissa_bits<B>);

template <RealBatch B>
TENON_INLINE B splat(double value) {
  return B(static_cast<Scalar<B>>(value));
}

template <RealBatch B>
TENON_INLINE Bits<B> to_bits(B x) {
  return reinterpret<Word<B>>(x);
}

template <RealBatch B>
TENON_INLINE B from_bits(Bits<B> bits) {
  return reinterpret<Scalar<B>>(bits);
}

/// Opaque, because under -ffast-math an operation on a known infinity or NaN is undefined.
template <RealBatch B>
TENON_INLINE B plus_infinity() {
  return opaque(from_bits<B>(Word<B>{2 * exponent_bias<B> + 1} << mantissa_bits<B>));
}

template <RealBatch B>
TENON_INLINE B not_a_number() {
  return opaque(from_bits<B>(Word<B>{4 * exponent_bias<B> + 3} << (mantissa_bits<B> - 1)));
}

// Signs are handled as integers: -ffast-math may merge the constants -0.0 and 0.0.
template <RealBatch B>
TENON_INLINE B absolute(B x) {
  return from_bits<B>(to_bits(x) & Bits<B>(~sign_bit<B>));
}

template <RealBatch B>
TENON_INLINE B negated(B x) {
  return from_bits<B>(to_bits(x) ^ Bits<B>(sign_bit<B>));
}

/// The sign bit alone.
template <RealBatch B>
TENON_INLINE B sign_of(B x) {
  return from_bits<B>(to_bits(x) & Bits<B>(sign_bit<B>));
}

/// `x`, negated where the sign bit of `sign` is set.
template <RealBatch B>
TENON_INLINE B flip_sign(B x, B sign) {
  return from_bits<B>(to_bits(x) ^ (to_bits(sign) & Bits<B>(sign_bit<B>)));
}

template <RealBatch B>
TENON_INLINE B copy_sign(B magnitude, B sign) {
  return flip_sign(absolute(magnitude), sign);
}

/// The sum of `coefficients[First + i * Step] * x^i`, by Horner's rule.
template <std::size_t First, std::size_t Step, RealBatch B, std::size_t N>
TENON_INLINE B horner(B x, const Scalar<B> (&coefficients)[N]) {
  const B coefficient(coefficients[First]);
  if constexpr (First + Step >= N) {
    return coefficient;
  } else {
    return fma(horner<First + Step, Step>(x, coefficients), x, coefficient);
  }
}

/// The sum of `coefficients[i] * x^i`. The even and the odd terms of a long polynomial form two
/// chains, which halves its latency.
template <RealBatch B, std::size_t N>
TENON_INLINE B polynomial(B x, const Scalar<B> (&coefficients)[N]) {
  if constexpr (N < 8) {
    return horner<0, 1>(x, coefficients);
  } else {
    const B square = x * x;
    return fma(horner<1, 2>(square, coefficients), x, horner<0, 2>(square, coefficients));
  }
}

/// x + x^3 P(x^2), given z = x^2. The sum is kept from becoming x (1 + ...), which rounds twice.
template <RealBatch B, std::size_t N>
TENON_INLINE B odd_series(B x, B z, const Scalar<B> (&coefficients)[N]) {
  return opaque(fma(polynomial(z, coefficients), opaque(z * x), x));
}

/// An integer n in two forms, which saves a conversion that most instruction sets lack for double.
template <RealBatch B>
struct Integer {
  B value;
  Bits<B> low_bits;  ///< n + Offset modulo 2^(mantissa_bits - 1); the bits above are unspecified.
};

/// The integer nearest to `x * factor`, which must be below 2^(mantissa_bits - 2) in magnitude.
/// Adding a number whose last place is 1 does the rounding.
template <int Offset = 0, RealBatch B>
TENON_INLINE Integer<B> round_product(B x, double factor) {
  const B shifter = splat<B>(1.5 * double{integer_threshold<B>} + Offset);
  const B shifted = opaque(fma(x, splat<B>(factor), shifter));
  return {opaque(shifted - shifter), to_bits(shifted)};
}

template <RealBatch B>
struct Lanes {
  explicit Lanes(B whole_batch) { whole_batch.store_unaligned(values); }
  Scalar<B> values[B::size];
};

/// Applies a scalar function lane by lane.
template <class Function, RealBatch B, std::same_as<B>... Rest>
TENON_NOINLINE B map_lanes(Function function, B first, Rest... rest) {
  return [&](Lanes<B> lanes, Lanes<Rest>... others) {
    for (std::size_t i = 0; i < B::size; ++i) {
      // Volatile, or -ffast-math may call a less accurate vector library instead.
      const volatile Scalar<B> result = function(lanes.values[i], others.values[i]...);
      lanes.values[i] = result;
    }
    return B::load_unaligned(lanes.values);
  }(Lanes(first), Lanes(rest)...);
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
