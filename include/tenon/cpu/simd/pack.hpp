#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/core/philox.hpp>
#include <tenon/cpu/math.hpp>
#include <tenon/cpu/simd/widening.hpp>

// A kernel's values. Whatever its element type, a Pack has as many lanes as a batch of floats, so
// one body can mix types: 8-byte elements take two batches, small integers and the bits of halves
// are widened, and bool is a mask.
namespace TENON_NAMESPACE::detail::cpu {

template <class Arch>
inline constexpr Index lanes_of = xsimd::batch<float, Arch>::size;

/// As a count of lanes: all of them. Any other count is an Index.
template <class Arch>
using AllLanes = std::integral_constant<Index, lanes_of<Arch>>;

template <class Half>
struct Pair {
  Half low;
  Half high;
};

template <class T>
using Lane = std::conditional_t<(sizeof(T) < 4), std::int32_t, T>;

template <class T>
TENON_INLINE constexpr Lane<T> to_lane(T value) {
  if constexpr (HalfFloat<T>) {
    return value.bits;
  } else {
    return +value;
  }
}

template <class T>
TENON_INLINE constexpr T from_lane(Lane<T> lane) {
  if constexpr (HalfFloat<T>) {
    return std::bit_cast<T>(std::uint16_t(lane));
  } else {
    return T(lane);
  }
}

template <class Arch>
using Mask = xsimd::batch_bool<float, Arch>;

template <class T, class Arch>
using Pack =
    std::conditional_t<std::same_as<T, bool>, Mask<Arch>,
                       std::conditional_t<sizeof(T) == 8, Pair<xsimd::batch<Lane<T>, Arch>>,
                                          xsimd::batch<Lane<T>, Arch>>>;

template <class T, class Arch>
TENON_INLINE Pack<T, Arch> splat(T value) {
  if constexpr (std::same_as<T, bool>) {
    return Mask<Arch>(value);
  } else if constexpr (sizeof(T) == 8) {
    return {xsimd::batch<T, Arch>(value), xsimd::batch<T, Arch>(value)};
  } else {
    return Pack<T, Arch>(to_lane(value));
  }
}

/// A Pack laid out in memory, for what has to be done lane by lane.
template <class T, class Arch>
struct Lanes {
  using Batch = xsimd::batch<Lane<T>, Arch>;

  alignas(Arch::alignment()) Lane<T> at[lanes_of<Arch>];

  TENON_INLINE static Lanes of(const Pack<T, Arch>& pack) {
    Lanes lanes;
    if constexpr (std::same_as<T, bool>) {
      xsimd::select(xsimd::batch_bool_cast<std::int32_t>(pack), Batch(1), Batch(0))
          .store_aligned(lanes.at);
    } else if constexpr (sizeof(T) == 8) {
      pack.low.store_aligned(lanes.at);
      pack.high.store_aligned(lanes.at + Batch::size);
    } else {
      pack.store_aligned(lanes.at);
    }
    return lanes;
  }

  TENON_INLINE Pack<T, Arch> pack() const {
    if constexpr (sizeof(T) == 8) {
      return {Batch::load_aligned(at), Batch::load_aligned(at + Batch::size)};
    } else {
      return pack_of(Batch::load_aligned(at));
    }
  }

  TENON_INLINE static Pack<T, Arch> pack_of(const Batch& batch) {
    if constexpr (std::same_as<T, bool>) {
      return xsimd::batch_bool_cast<float>(batch != Batch(0));
    } else {
      return batch;
    }
  }
};

/// 0, 1, 2, ...
template <class T, class Arch>
TENON_INLINE Pack<T, Arch> lane_numbers() {
  static constexpr auto numbers = [] {
    Lanes<T, Arch> lanes{};
    for (Index i = 0; i < lanes_of<Arch>; ++i) lanes.at[i] = T(i);
    return lanes;
  }();
  return numbers.pack();
}

struct PackMath : VectorMath {
  using VectorMath::select;

  template <class T, class Arch>
  TENON_INLINE static auto select(xsimd::batch_bool<T, Arch> condition,
                                  xsimd::batch_bool<T, Arch> a, xsimd::batch_bool<T, Arch> b) {
    return (condition & a) | (~condition & b);
  }

  template <class Arch>
  static auto random_bits(Batch<std::int64_t, Arch> index, Batch<std::int64_t, Arch> count,
                          Batch<std::int64_t, Arch> key, int bits) {
    using Words = Batch<std::uint64_t, Arch>;
    const Words drawn =
        philox(xsimd::bitwise_cast<std::uint64_t>(index), xsimd::bitwise_cast<std::uint64_t>(count),
               xsimd::bitwise_cast<std::uint64_t>(key), MultiplyLowHalves<Arch>{});
    return xsimd::bitwise_cast<std::int64_t>(drawn >> (64 - bits));
  }
};

/// The part of an operand that meets one batch of T: the low or high half if T has 8 bytes.
template <class T, class Arch, bool High, class Operand>
TENON_INLINE auto part_for(const Operand& operand) {
  constexpr bool is_mask = std::same_as<Operand, Mask<Arch>>;
  if constexpr (is_mask && sizeof(T) == 8) {
    constexpr Index half = lanes_of<Arch> / 2;
    return xsimd::batch_bool<T, Arch>::from_mask((operand.mask() >> (High ? half : 0)) &
                                                 ((1U << half) - 1));
  } else if constexpr (is_mask) {
    return xsimd::batch_bool_cast<std::int32_t>(operand);
  } else if constexpr (sizeof(T) == 8) {
    return High ? operand.high : operand.low;
  } else {
    return operand;
  }
}

/// An op's arithmetic on packs. T is the element type of its last operand.
template <class Op, class T, class Arch, class... Operands>
TENON_INLINE auto compute(const Operands&... operands) {
  if constexpr (std::same_as<T, float> || std::same_as<T, bool>) {
    return Op::compute(PackMath{}, operands...);
  } else {
    using Batch = xsimd::batch<Lane<T>, Arch>;
    const auto low = Op::compute(PackMath{}, part_for<T, Arch, false>(operands)...);
    constexpr bool gives_mask = !std::same_as<decltype(low), const Batch>;
    if constexpr (sizeof(T) == 8) {
      const auto high = Op::compute(PackMath{}, part_for<T, Arch, true>(operands)...);
      if constexpr (gives_mask) {
        return Mask<Arch>::from_mask(low.mask() | (high.mask() << Batch::size));
      } else {
        return Pair<Batch>{low, high};
      }
    } else if constexpr (gives_mask) {
      return xsimd::batch_bool_cast<float>(low);
    } else if constexpr (std::signed_integral<T> && sizeof(T) < 4) {
      constexpr int spare = 32 - 8 * sizeof(T);
      return (low << spare) >> spare;
    } else if constexpr (std::unsigned_integral<T>) {
      return low & Batch(std::numeric_limits<T>::max());
    } else {
      return low;
    }
  }
}

/// One element of Cast.
template <class To, class From>
TENON_INLINE constexpr To convert(From value) {
  if constexpr (HalfFloat<From>) {
    return convert<To>(float(value));
  } else if constexpr (std::same_as<To, bool>) {
    return value != From(0);
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= From(Limits::max())) return Limits::max();
    if (value <= From(Limits::min())) return Limits::min();
    return value > From(Limits::min()) ? To(value) : To(0);  // only NaN fails all three tests
  } else {
    return To(value);
  }
}

/// Each loop here has a fixed length, and compiles to the vector conversion.
template <class To, class From, class Arch>
TENON_INLINE Pack<To, Arch> cast(const Pack<From, Arch>& x) {
  if constexpr (std::same_as<To, float> && std::same_as<From, bool>) {
    return xsimd::select(x, splat<float, Arch>(1), splat<float, Arch>(0));
  } else if constexpr (std::same_as<To, float> && HalfFloat<From>) {
    return floats_of_halves<From>(x);
  } else if constexpr (std::same_as<To, float> && std::same_as<Lane<From>, std::int32_t>) {
    return xsimd::batch_cast<float>(x);
  } else if constexpr (std::same_as<From, float> && sizeof(To) == 1 && !std::same_as<To, bool>) {
    using Limits = std::numeric_limits<To>;
    const auto number = xsimd::select(xsimd::isnan(x), splat<float, Arch>(0), x);
    return xsimd::batch_cast<std::int32_t>(
        xsimd::clip(number, splat<float, Arch>(Limits::min()), splat<float, Arch>(Limits::max())));
  } else {
    const auto from = Lanes<From, Arch>::of(x);
    Lanes<To, Arch> to;
    for (Index i = 0; i < lanes_of<Arch>; ++i)
      to.at[i] = to_lane(convert<To>(from_lane<From>(from.at[i])));
    return to.pack();
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
