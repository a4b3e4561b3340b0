#pragma once

#include <concepts>
#include <limits>

#include <tenon/cpu/math/instructions.hpp>
#include <tenon/cpu/simd/access.hpp>
#include <tenon/ops/product.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The most packs that are summed in a row. Rounding error grows with this, not with the length.
inline constexpr int summation_block = 128;

/// The running result of a reduction, one for each lane. `Long` says that a floating sum may take
/// more than one block, and so has to carry each finished block into a total of doubles.
template <class Reduce, class T, class Arch, bool Long>
class Accumulator {
 public:
  TENON_INLINE void add(const Pack<T, Arch>& x) {
    running_ = combine(running_, x);
    if constexpr (carries) {
      if (++carry_.count == summation_block) carry();
    }
  }

  /// Only one of the four steps waits for the running result. If the adders are busy making the
  /// four, two steps go to the multipliers, which on Zen are other units. The bits are the same.
  template <bool AddersAreBusy = false>
  TENON_INLINE void add(const Pack<T, Arch>& a, const Pack<T, Arch>& b, const Pack<T, Arch>& c,
                        const Pack<T, Arch>& d) {
    if constexpr (AddersAreBusy && sums && std::same_as<T, float> &&
                  vector_math::has_fused_multiply_add<xsimd::batch<float, Arch>>) {
      const auto one = vector_math::opaque(splat<T, Arch>(1));
      add(xsimd::fma(a, one, b) + xsimd::fma(c, one, d));
    } else {
      add(combine(combine(a, b), combine(c, d)));
    }
  }

  /// Adds only the first `count` lanes.
  TENON_INLINE void add(const Pack<T, Arch>& x, Index count) {
    add(compute<ops::Where, T, Arch>(first_lanes<Arch>(count), x, identity()));
  }

  /// Each lane's result, or with `Across` that of all lanes in every lane. Then it starts afresh.
  template <bool Across>
  TENON_INLINE Pack<T, Arch> finish() {
    Pack<T, Arch> result = running_;
    if constexpr (carries) {
      if (carry_.has_total) {
        carry();
        result = cast<T, double, Arch>(carry_.total);
      }
    }
    *this = {};
    if constexpr (Across) result = splat<T, Arch>(across(result));
    return result;
  }

 private:
  static constexpr bool sums = std::same_as<Reduce, ops::ReduceSum>;
  static constexpr bool multiplies = std::same_as<Reduce, ops::ReduceProduct>;
  static constexpr bool takes_largest = std::same_as<Reduce, ops::ReduceMax>;
  static constexpr bool carries = Long && sums && std::floating_point<T>;
  using Extreme = std::conditional_t<takes_largest, ops::Maximum, ops::Minimum>;
  using Combine =
      std::conditional_t<sums, ops::Add, std::conditional_t<multiplies, ops::Mul, Extreme>>;

  struct Carry {
    Pack<double, Arch> total = splat<double, Arch>(0);
    int count = 0;
    bool has_total = false;
  };
  struct NoCarry {};

  TENON_INLINE static Pack<T, Arch> identity() {
    constexpr T top = largest_value<T>;
    constexpr T bottom = std::floating_point<T> ? -top : std::numeric_limits<T>::lowest();
    return splat<T, Arch>(sums ? T(0) : multiplies ? T(1) : takes_largest ? bottom : top);
  }

  TENON_INLINE static Pack<T, Arch> combine(const Pack<T, Arch>& a, const Pack<T, Arch>& b) {
    return compute<Combine, T, Arch>(a, b);
  }

  TENON_INLINE void carry() {
    carry_ = {compute<ops::Add, double, Arch>(carry_.total, cast<double, T, Arch>(running_)), 0,
              true};
    running_ = identity();
  }

  TENON_INLINE static T across(const Pack<T, Arch>& pack) {
    if constexpr (sizeof(T) == 8) {
      return across_batch(Combine::compute(PackMath{}, pack.low, pack.high));
    } else {
      return across_batch(pack);
    }
  }

  TENON_INLINE static T across_batch(const xsimd::batch<T, Arch>& batch) {
    if constexpr (std::integral<T> || multiplies) {
      auto result = xsimd::batch<T, Arch>(batch.get(0));
      for (std::size_t i = 1; i < batch.size; ++i) {
        result = Combine::compute(PackMath{}, result, xsimd::batch<T, Arch>(batch.get(i)));
      }
      return result.get(0);
    } else if constexpr (sums) {
      return xsimd::reduce_add(batch);
    } else {
      if (xsimd::any(xsimd::isnan(batch))) return xsimd::reduce_add(batch);  // which is NaN
      return takes_largest ? xsimd::reduce_max(batch) : xsimd::reduce_min(batch);
    }
  }

  Pack<T, Arch> running_ = identity();
  [[no_unique_address]] std::conditional_t<carries, Carry, NoCarry> carry_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
