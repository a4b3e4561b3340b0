#pragma once

// GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>
#include <tenon/cpu/math/exponential.hpp>
#include <tenon/cpu/math/hyperbolic.hpp>
#include <tenon/cpu/math/instructions.hpp>
#include <tenon/cpu/math/logarithm.hpp>
#include <tenon/cpu/math/power.hpp>
#include <tenon/cpu/math/rounding.hpp>
#include <tenon/cpu/math/trigonometric.hpp>
#include <tenon/ops/elementwise.hpp>

#include <concepts>
#include <limits>
#include <type_traits>
#include <xsimd/xsimd.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The elementary functions on `xsimd::batch<T, Arch>`, for any instruction set.
///
/// Special values are C's, no lane affects another, and finite results stay right under
/// -ffast-math. docs/performance.md gives the measured errors.
struct VectorMath {
  template <class T, class Arch>
  using Batch = xsimd::batch<T, Arch>;

  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> select(xsimd::batch_bool<T, Arch> condition, Batch<T, Arch> a,
                                            Batch<T, Arch> b) {
    return xsimd::select(condition, a, b);
  }

  /// On AVX-512, xsimd's own is `0 - x`, which gives +0 for +0.
  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> negate(Batch<T, Arch> x) {
    if constexpr (std::floating_point<T>) {
      return vector_math::negated(x);
    } else {
      return -x;
    }
  }

  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> abs(Batch<T, Arch> x) {
    if constexpr (std::floating_point<T>) {
      return vector_math::absolute(x);
    } else {
      return xsimd::abs(x);
    }
  }

  /// NaN if either operand is. A constant is cheapest as `b`.
  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> maximum(Batch<T, Arch> a, Batch<T, Arch> b) {
    if constexpr (std::floating_point<T>) {
      return vector_math::with_nans_of(b, vector_math::at_least(b, a));
    } else {
      return xsimd::max(a, b);
    }
  }

  /// NaN if either operand is. A constant is cheapest as `b`.
  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> minimum(Batch<T, Arch> a, Batch<T, Arch> b) {
    if constexpr (std::floating_point<T>) {
      return vector_math::with_nans_of(b, vector_math::at_most(b, a));
    } else {
      return xsimd::min(a, b);
    }
  }

  /// Integers wrap. xsimd multiplies some lane by lane, where only unsigned ones may overflow.
  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> multiply(Batch<T, Arch> a, Batch<T, Arch> b) {
    if constexpr (std::floating_point<T>) {
      return a * b;
    } else {
      using Word = std::make_unsigned_t<T>;
      return xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Word>(a) * xsimd::bitwise_cast<Word>(b));
    }
  }

  /// Correctly rounded, which `a / b` is not on NEON or under -ffast-math.
  template <vector_math::RealBatch B>
  TENON_INLINE static B divide(B a, B b) {
    return vector_math::divide(a, b);
  }

  /// Of integers. No lane divides by 0 or -1, either of which could trap.
  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> quotient(Batch<T, Arch> a, Batch<T, Arch> b) {
    using B = Batch<T, Arch>;
    const auto negates = b == B(-1);
    return xsimd::select(negates, -a, a / xsimd::select(negates | (b == B(0)), B(1), b));
  }

  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> shift_left(Batch<T, Arch> x, Batch<T, Arch> count) {
    return x << (count & Batch<T, Arch>(std::numeric_limits<T>::digits));
  }

  template <class T, class Arch>
  TENON_INLINE static Batch<T, Arch> shift_right(Batch<T, Arch> x, Batch<T, Arch> count) {
    return x >> (count & Batch<T, Arch>(std::numeric_limits<T>::digits));
  }

  TENON_INLINE static auto round_down(auto x) { return vector_math::round_down(x); }
  TENON_INLINE static auto round_to_even(auto x) { return vector_math::round_to_even(x); }
  TENON_INLINE static auto fmod(auto a, auto b) { return vector_math::fmod(a, b); }

  TENON_INLINE static auto call(ops::Sqrt /*op*/, auto x) { return vector_math::square_root(x); }
  TENON_INLINE static auto call(ops::Exp /*op*/, auto x) { return vector_math::exp(x); }
  TENON_INLINE static auto call(ops::Expm1 /*op*/, auto x) { return vector_math::expm1(x); }
  TENON_INLINE static auto call(ops::Log /*op*/, auto x) { return vector_math::log(x); }
  TENON_INLINE static auto call(ops::Log2 /*op*/, auto x) { return vector_math::log2(x); }
  TENON_INLINE static auto call(ops::Log1p /*op*/, auto x) { return vector_math::log1p(x); }
  TENON_INLINE static auto call(ops::Sigmoid /*op*/, auto x) { return vector_math::sigmoid(x); }
  TENON_INLINE static auto call(ops::Erf /*op*/, auto x) { return vector_math::erf(x); }
  TENON_INLINE static auto call(ops::Sin /*op*/, auto x) { return vector_math::sin(x); }
  TENON_INLINE static auto call(ops::Cos /*op*/, auto x) { return vector_math::cos(x); }
  TENON_INLINE static auto call(ops::Tan /*op*/, auto x) { return vector_math::tan(x); }
  TENON_INLINE static auto call(ops::Asin /*op*/, auto x) { return vector_math::asin(x); }
  TENON_INLINE static auto call(ops::Acos /*op*/, auto x) { return vector_math::acos(x); }
  TENON_INLINE static auto call(ops::Atan /*op*/, auto x) { return vector_math::atan(x); }
  TENON_INLINE static auto call(ops::Sinh /*op*/, auto x) { return vector_math::sinh(x); }
  TENON_INLINE static auto call(ops::Cosh /*op*/, auto x) { return vector_math::cosh(x); }
  TENON_INLINE static auto call(ops::Tanh /*op*/, auto x) { return vector_math::tanh(x); }
  TENON_INLINE static auto call(ops::Asinh /*op*/, auto x) { return vector_math::asinh(x); }
  TENON_INLINE static auto call(ops::Acosh /*op*/, auto x) { return vector_math::acosh(x); }
  TENON_INLINE static auto call(ops::Atanh /*op*/, auto x) { return vector_math::atanh(x); }
  TENON_INLINE static auto call(ops::Pow /*op*/, auto x, auto y) { return vector_math::pow(x, y); }
  TENON_INLINE static auto call(ops::Atan2 /*op*/, auto y, auto x) {
    return vector_math::atan2(y, x);
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
#pragma GCC diagnostic pop
#endif
