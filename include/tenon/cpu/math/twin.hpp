#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/instructions.hpp>

#include <type_traits>

namespace TENON_NAMESPACE::detail::cpu::vector_math {

/// Two batches that go through a function in step. Their instructions alternate, so the processor
/// overlaps the two chains, and each constant is loaded once. The results are those of each alone.
template <class B>
struct Twin {
  using value_type = typename B::value_type;
  using arch_type = typename B::arch_type;

  // Or else g++ would keep each const Twin in memory.
  mutable B first;
  mutable B second;

  TENON_INLINE Twin(B first_batch, B second_batch) : first(first_batch), second(second_batch) {}
  TENON_INLINE explicit Twin(value_type each_lane) : first(each_lane), second(first) {}

  TENON_INLINE friend Twin operator+(Twin a, Twin b) {
    return {a.first + b.first, a.second + b.second};
  }
  TENON_INLINE friend Twin operator-(Twin a, Twin b) {
    return {a.first - b.first, a.second - b.second};
  }
  TENON_INLINE friend Twin operator*(Twin a, Twin b) {
    return {a.first * b.first, a.second * b.second};
  }
  TENON_INLINE friend Twin operator&(Twin a, Twin b) {
    return {a.first & b.first, a.second & b.second};
  }
  TENON_INLINE friend Twin operator^(Twin a, Twin b) {
    return {a.first ^ b.first, a.second ^ b.second};
  }
  TENON_INLINE friend Twin operator<<(Twin a, int by) { return {a.first << by, a.second << by}; }

  TENON_INLINE friend Twin fma(Twin a, Twin b, Twin c) {
    return {fma(a.first, b.first, c.first), fma(a.second, b.second, c.second)};
  }
  TENON_INLINE friend Twin fms(Twin a, Twin b, Twin c) {
    return {fms(a.first, b.first, c.first), fms(a.second, b.second, c.second)};
  }
  TENON_INLINE friend Twin opaque(Twin x) { return {opaque(x.first), opaque(x.second)}; }
  TENON_INLINE friend Twin divide(Twin a, Twin b) {
    return {divide(a.first, b.first), divide(a.second, b.second)};
  }
  TENON_INLINE friend Twin at_most(Twin limit, Twin x) {
    return {at_most(limit.first, x.first), at_most(limit.second, x.second)};
  }
  TENON_INLINE friend Twin at_least(Twin limit, Twin x) {
    return {at_least(limit.first, x.first), at_least(limit.second, x.second)};
  }

  /// One mask, of the lanes in which both are.
  TENON_INLINE friend auto below(Twin x, Twin limit) {
    return below(x.first, limit.first) & below(x.second, limit.second);
  }
};

template <class B>
inline constexpr bool is_twin = false;

template <class B>
inline constexpr bool is_twin<Twin<B>> = true;

template <class B>
inline constexpr bool is_batch<Twin<B>> = true;

/// The same bits as elements of type T.
template <class T, class B>
TENON_INLINE auto reinterpret(B x) {
  if constexpr (is_twin<B>) {
    return Twin(reinterpret<T>(x.first), reinterpret<T>(x.second));
  } else {
    return xsimd::bitwise_cast<T>(x);
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
