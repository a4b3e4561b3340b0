#pragma once

#include <cstdint>

#include <tenon/core/size.hpp>
#include <tenon/cpu/simd/pack.hpp>
#include <tenon/cpu/simd/partial.hpp>
#include <tenon/cpu/simd/spaced.hpp>
#include <tenon/ops/elementwise.hpp>

// Moves packs between registers and memory. `count` is AllLanes or the number of lanes in use,
// at least one, and memory for the other lanes is never touched.
namespace TENON_NAMESPACE::detail::cpu {

/// How an operand moves from one lane to the next.
enum class Pace : std::uint8_t { still, adjacent, strided };

constexpr Pace pace_of(const Size& stride) {
  return stride.is(0) ? Pace::still : stride.is(1) ? Pace::adjacent : Pace::strided;
}

/// A bool is read as a byte, so that any non-zero value is true, and a half as its bits.
template <class T>
using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t,
                                  std::conditional_t<HalfFloat<T>, std::uint16_t, T>>;

template <class T, class Arch, Pace P, class Count>
TENON_INLINE Pack<T, Arch> load(const Stored<T>* from, Index stride, Count count) {
  using Batch = xsimd::batch<Lane<T>, Arch>;
  constexpr auto half = Index(Batch::size);
  constexpr bool whole = std::same_as<Count, AllLanes<Arch>>;
  if constexpr (P == Pace::still) {
    return splat<T, Arch>(from_lane<T>(*from));
  } else if constexpr (P == Pace::adjacent && sizeof(T) < 4 && whole) {
    return Lanes<T, Arch>::pack_of(load_widened<Arch>(from));
  } else if constexpr (P == Pace::strided && std::same_as<T, float>) {
    return load_spaced<Arch>(from, stride, count);
  } else if constexpr (P == Pace::strided || sizeof(T) < 4) {
    Lanes<T, Arch> lanes{};
    for (Index i = 0; i < count; ++i) lanes.at[i] = +from[P == Pace::strided ? i * stride : i];
    return lanes.pack();
  } else if constexpr (sizeof(T) == 4 && whole && Batch::size == 2) {
    return Batch(from[0], from[1]);  // xsimd's emulated load goes by way of the stack
  } else if constexpr (sizeof(T) == 4 && whole) {
    return Batch::load_unaligned(from);
  } else if constexpr (sizeof(T) == 4) {
    return load_first<Arch>(from, count);
  } else if constexpr (whole) {
    return {Batch::load_unaligned(from), Batch::load_unaligned(from + half)};
  } else {
    if (count <= half) return {load_first<Arch>(from, count), Batch(T(0))};
    return {Batch::load_unaligned(from), load_first<Arch>(from + half, count - half)};
  }
}

template <class T, class Arch, Pace P, class Count>
TENON_INLINE void store(Stored<T>* to, Index stride, const Pack<T, Arch>& value, Count count) {
  constexpr Index half = lanes_of<Arch> / 2;
  constexpr bool whole = std::same_as<Count, AllLanes<Arch>>;
  if constexpr (P == Pace::still) {
    *to = Stored<T>(Lanes<T, Arch>::of(value).at[0]);
  } else if constexpr (P == Pace::strided && std::same_as<T, float>) {
    store_spaced(to, stride, value, count);
  } else if constexpr (P == Pace::adjacent && sizeof(T) == 1 && !std::same_as<T, bool> && whole) {
    store_low_bytes(to, value);
  } else if constexpr (P == Pace::strided || sizeof(T) < 4) {
    const auto lanes = Lanes<T, Arch>::of(value);
    for (Index i = 0; i < count; ++i) {
      to[P == Pace::strided ? i * stride : i] = Stored<T>(lanes.at[i]);
    }
  } else if constexpr (sizeof(T) == 4 && whole) {
    value.store_unaligned(to);
  } else if constexpr (sizeof(T) == 4) {
    store_first<Arch>(to, value, count);
  } else if constexpr (whole) {
    value.low.store_unaligned(to);
    value.high.store_unaligned(to + half);
  } else if (count <= half) {
    store_first<Arch>(to, value.low, count);
  } else {
    value.low.store_unaligned(to);
    store_first<Arch>(to + half, value.high, count - half);
  }
}

/// first, first + stride, first + 2 * stride, ...
template <class T, class Arch>
TENON_INLINE Pack<T, Arch> ramp(Index first, Index stride) {
  const auto steps = compute<ops::Mul, T, Arch>(lane_numbers<T, Arch>(), splat<T, Arch>(T(stride)));
  return compute<ops::Add, T, Arch>(splat<T, Arch>(T(first)), steps);
}

template <class Arch>
TENON_INLINE Mask<Arch> first_lanes(Index count) {
  return lane_numbers<float, Arch>() < splat<float, Arch>(float(count));
}

template <class Arch>
using Offsets = Pack<std::int64_t, Arch>;

/// Lanes past `count` repeat the first, so a value that is the same in all lanes stays so.
template <class T, class Arch>
TENON_INLINE Pack<T, Arch> take(const Stored<T>* from, const Offsets<Arch>& offsets, Index count) {
  const auto where = Lanes<std::int64_t, Arch>::of(offsets);
  Lanes<T, Arch> lanes;
  for (Index i = 0; i < lanes_of<Arch>; ++i) lanes.at[i] = +from[where.at[i < count ? i : 0]];
  return lanes.pack();
}

/// Lane by lane, since offsets may repeat.
template <class T, class Arch>
TENON_INLINE void add_at(T* to, const Offsets<Arch>& offsets, const Pack<T, Arch>& value,
                         Index count) {
  const auto where = Lanes<std::int64_t, Arch>::of(offsets);
  const auto lanes = Lanes<T, Arch>::of(value);
  using Sum = std::conditional_t<std::integral<T>, std::uint64_t, T>;  // integers wrap around
  for (Index i = 0; i < count; ++i) to[where.at[i]] = T(Sum(to[where.at[i]]) + Sum(lanes.at[i]));
}

/// Lane by lane, so that the last of repeated offsets wins.
template <class T, class Arch>
TENON_INLINE void put(Stored<T>* to, const Offsets<Arch>& offsets, const Pack<T, Arch>& value,
                      Index count) {
  const auto where = Lanes<std::int64_t, Arch>::of(offsets);
  const auto lanes = Lanes<T, Arch>::of(value);
  for (Index i = 0; i < count; ++i) to[where.at[i]] = Stored<T>(lanes.at[i]);
}

}  // namespace TENON_NAMESPACE::detail::cpu
