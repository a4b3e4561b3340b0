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
#include <tenon/cpu/math/trigonometric.hpp>

#include <concepts>
#include <type_traits>
#include <xsimd/xsimd.hpp>

namespace tenon::detail::cpu {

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

  template <vector_math::RealBatch B>
  TENON_INLINE static B sqrt(B x) {
    return vector_math::square_root(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B exp(B x) {
    return vector_math::exp(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B expm1(B x) {
    return vector_math::expm1(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B log(B x) {
    return vector_math::log(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B log1p(B x) {
    return vector_math::log1p(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B pow(B x, B y) {
    return vector_math::pow(x, y);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B sigmoid(B x) {
    return vector_math::sigmoid(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B erf(B x) {
    return vector_math::erf(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B sin(B x) {
    return vector_math::sin(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B cos(B x) {
    return vector_math::cos(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B tan(B x) {
    return vector_math::tan(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B asin(B x) {
    return vector_math::asin(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B acos(B x) {
    return vector_math::acos(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B atan(B x) {
    return vector_math::atan(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B atan2(B y, B x) {
    return vector_math::atan2(y, x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B sinh(B x) {
    return vector_math::sinh(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B cosh(B x) {
    return vector_math::cosh(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B tanh(B x) {
    return vector_math::tanh(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B asinh(B x) {
    return vector_math::asinh(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B acosh(B x) {
    return vector_math::acosh(x);
  }

  template <vector_math::RealBatch B>
  TENON_INLINE static B atanh(B x) {
    return vector_math::atanh(x);
  }
};

}  // namespace tenon::detail::cpu

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
#pragma GCC diagnostic pop
#endif
