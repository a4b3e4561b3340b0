#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>
#include <tenon/cpu/math/exponential.hpp>
#include <tenon/cpu/math/logarithm.hpp>

#include <cmath>
#include <cstddef>

// exp(y log(x)) magnifies the error of the logarithm by y log(x), so it needs a wider type.
namespace TENON_NAMESPACE::detail::cpu::vector_math {

/// exp(y log(x)), computed in double.
template <class Arch>
TENON_INLINE xsimd::batch<float, Arch> widened_pow(xsimd::batch<float, Arch> x,
                                                   xsimd::batch<float, Arch> y) {
  using B = xsimd::batch<float, Arch>;
  using Wide = xsimd::batch<double, Arch>;
  double xs[B::size], ys[B::size];
  x.store_unaligned(xs);
  y.store_unaligned(ys);
  for (std::size_t i = 0; i < B::size; i += Wide::size) {
    vector_math::exp(Wide::load_unaligned(ys + i) * vector_math::log(Wide::load_unaligned(xs + i)))
        .store_unaligned(xs + i);
  }
  return B::load_unaligned(xs);
}

/// Infinities count as integers; NaN does not.
template <RealBatch B>
TENON_INLINE Mask<B> is_integer(B x) {
  const B a = absolute(x);
  const B threshold(integer_threshold<B>);
  return (a >= threshold) | (opaque(opaque(a + threshold) - threshold) == a);
}

template <class Arch>
TENON_NOINLINE xsimd::batch<float, Arch> pow(xsimd::batch<float, Arch> x,
                                             xsimd::batch<float, Arch> y) {
  using B = xsimd::batch<float, Arch>;
  const B one(1);
  const B magnitude =
      xsimd::select((y == B(0)) | (absolute(x) == one), one, widened_pow(absolute(x), y));
  const Mask<B> integral = is_integer(y);
  const Mask<B> odd = integral & !is_integer(B(0.5f) * y);
  const Mask<B> undefined = (x < B(0)) & (absolute(x) < plus_infinity<B>()) & !integral;
  return xsimd::select(undefined, not_a_number<B>(),
                       xsimd::select(odd, flip_sign(magnitude, x), magnitude));
}

/// No vector type is wider than double, so the C library takes each lane.
template <class Arch>
TENON_NOINLINE xsimd::batch<double, Arch> pow(xsimd::batch<double, Arch> x,
                                              xsimd::batch<double, Arch> y) {
  return map_lanes([](double base, double exponent) { return std::pow(base, exponent); }, x, y);
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
