#pragma once

#include <algorithm>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/unfolding.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// One group of a tensor as the matrix of an Unfolding, read and written a block at a time.
/// Channels are the innermost loop, so the bounds of a run are worked out once for all of them.
template <class Arch, class T>
class Unfolded : public Unfolding {
  using Batch = xsimd::batch<T, Arch>;
  static constexpr Index lanes = Batch::size;

 public:
  Unfolded(const Unfolding& unfolding, T* tensor, Index group)
      : Unfolding(unfolding), data_(tensor + group * channels() * plane()) {}

  /// The distance between the rows of a copied block. Runs are written as whole vectors.
  static constexpr Index pitch_for(Index columns) { return round_up(columns, lanes) + lanes; }

  /// Whether these columns are in memory as a matrix already.
  bool holds(Interval columns) const {
    return is_plain() && columns.begin / plane() == (columns.end - 1) / plane();
  }

  /// Requires holds(columns).
  MatrixTarget<T> in_place(Index row, Interval columns) const {
    const Index image = columns.begin / plane();
    return {data_ + image * image_size() + (row - image) * plane() + columns.begin, plane()};
  }

  /// A block, which is copied to `buffer` if it has to be.
  TENON_NOINLINE MatrixRef<T> read(Interval rows, Interval columns, T* buffer) const {
    if (holds(columns)) return {in_place(rows.begin, columns).data, plane(), 1};
    const Index gap = stride();
    const Index next_plane = plane();
    const Index pitch = pitch_for(columns.size());
    const Index next_row = taps() * pitch;
    for_each_tap(rows, [&](Index row, Index tap, const T* planes, Index count) TENON_INLINE_LAMBDA {
      T* const first = buffer + row * pitch;
      Index filled = 0;
      const auto pad_until = [&](Index column) TENON_INLINE_LAMBDA {
        for (; filled < column; filled += lanes) {
          for (Index c = 0; c < count; ++c)
            Batch(T{}).store_unaligned(first + c * next_row + filled);
        }
      };
      for_each_run(tap, columns, [&](Index column, Index offset, Index length) TENON_INLINE_LAMBDA {
        pad_until(column);
        for (Index j = 0; j < length; j += lanes) {
          const Index used = (std::min)(lanes, length - j);
          const T* const from = planes + offset + j * gap;
          T* const to = first + column + j;
          with_stride(gap, [=](auto step) TENON_INLINE_LAMBDA {
            for (Index c = 0; c < count; ++c) {
              load_spaced<Arch>(from + c * next_plane, step, used)
                  .store_unaligned(to + c * next_row);
            }
          });
        }
        filled = column + round_up(length, lanes);
      });
      pad_until(columns.size());
    });
    return {buffer, pitch, 1};
  }

  /// Adds each element of a block, laid out as read() copies it, to the one that it stands for.
  TENON_NOINLINE void add(Interval rows, Interval columns, const T* buffer) const {
    const Index gap = stride();
    const Index next_plane = plane();
    const Index pitch = pitch_for(columns.size());
    const Index next_row = taps() * pitch;
    for_each_tap(rows, [&](Index row, Index tap, T* planes, Index count) TENON_INLINE_LAMBDA {
      for_each_run(tap, columns, [&](Index column, Index offset, Index length) TENON_INLINE_LAMBDA {
        for (Index j = 0; j < length; j += lanes) {
          const Index used = (std::min)(lanes, length - j);
          const T* const from = buffer + row * pitch + column + j;
          T* const to = planes + offset + j * gap;
          with_stride(gap, [=](auto step) TENON_INLINE_LAMBDA {
            for (Index c = 0; c < count; ++c) {
              add_spaced(to + c * next_plane, step, Batch::load_unaligned(from + c * next_row),
                         used);
            }
          });
        }
      });
    });
  }

  void clear(Interval images) const {
    for (Index image = images.begin; image < images.end; ++image) {
      std::fill_n(data_ + image * image_size(), channels() * plane(), T{});
    }
  }

 private:
  /// Calls `visit(row, tap, planes, count)`: from that row of the block on, every taps()th row has
  /// this tap, on one of `count` consecutive planes.
  TENON_INLINE void for_each_tap(Interval rows, const auto& visit) const {
    const Index period = taps();
    for (Index row = 0; row < (std::min)(rows.size(), period); ++row) {
      const Index channel = (rows.begin + row) / period;
      visit(row, (rows.begin + row) % period, data_ + channel * plane(),
            (rows.size() - row + period - 1) / period);
    }
  }

  T* data_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
