#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <tenon/cpu/narrow/by_widening.hpp>
#include <tenon/cpu/simd/pack.hpp>

// Products of floats and quantised weights [columns, depth], in integers. Each row of x is rounded
// to 16 bits under one scale, the sum over a group is exact, and the groups add up as floats.
namespace TENON_NAMESPACE::detail::cpu {

/// The scale of rows of x, which lie along the lanes. It is not finite if an element is not.
template <class Arch>
class RowScale {
 public:
  TENON_INLINE void cover(Floats<Arch> x) {
    largest_ = xsimd::max(largest_, xsimd::bitwise_cast<std::int32_t>(x) & Ints<Arch>(INT32_MAX));
  }

  /// For one row that lies across all the lanes.
  TENON_INLINE void join_lanes() { largest_ = Ints<Arch>(xsimd::reduce_max(largest_)); }

  TENON_INLINE Floats<Arch> step() const {
    return xsimd::bitwise_cast<float>(largest_) * (1.F / 32767);
  }

  TENON_INLINE Floats<Arch> inverse() const {
    return VectorMath::divide(Floats<Arch>(1.F), step());
  }

  TENON_INLINE static Ints<Arch> pairs(const float* first, const float* second,
                                       Floats<Arch> inverse) {
    return paired(xsimd::nearbyint_as_int(Floats<Arch>::load_aligned(first) * inverse),
                  xsimd::nearbyint_as_int(Floats<Arch>::load_aligned(second) * inverse));
  }

 private:
  Ints<Arch> largest_{std::bit_cast<std::int32_t>(0x1p-110F)};  // the bits of a magnitude
};

/// For few rows of x. A vector of codes is taken apart by shifts alone, into fields of pairs, and x
/// is put in the order that this gives.
template <class Arch, int Bits>
class CodeDots {
  static constexpr Index lanes = Ints<Arch>::size;
  static constexpr int fields = 16 / Bits;
  static constexpr Index codes_of_a_lane = 2 * fields;
  // Codes take so many instructions that the hardware's prefetches alone fall behind.
  static constexpr Index bytes_ahead = 2048;

 public:
  static constexpr Index most_rows = 7;

  static constexpr Index scratch_bytes(Index depth, Index groups) {
    const Index words = round_up(depth / codes_of_a_lane, lanes);
    return 4 * (words * (2 * codes_of_a_lane + most_rows * (fields + 1)) +
                weight_streams * (groups + 2) * lanes);
  }

  CodeDots(const NarrowJob& job, const CodeMatrix<Arch>& matrix, float* scratch)
      : job_(job), matrix_(matrix), scales_(scratch) {
    for (Index row = 0; row < job.sizes.rows; ++row) read_row(row);
    const Index kept = (std::min)(job.sizes.columns * matrix.row_bytes, 4 * lanes);
    std::copy(end_ - kept, end_, ending_ + (4 * lanes - kept));
  }

  TENON_NOINLINE void run(Interval part) const {
    const bool spans_groups = lanes * codes_of_a_lane > matrix_.group();
    spans_groups ? run_with<true>(part) : run_with<false>(part);
  }

 private:
  TENON_INLINE static Ints<Arch> pairs_in(Ints<Arch> codes, int field) {
    auto halves = xsimd::bitwise_cast<std::uint16_t>(codes);
    if (field > 0) halves >>= field * Bits;
    const auto pairs = xsimd::bitwise_cast<std::int32_t>(halves);
    return field == fields - 1 ? pairs : pairs & Ints<Arch>(((1 << Bits) - 1) * 0x10001);
  }

  /// Writes, for each vector of codes, its fields of x and then what the codes' zero takes away.
  void read_row(Index row) {
    const Index depth = job_.sizes.depth;
    const Index length = words_ * codes_of_a_lane;
    float* const in_order = scales_ + weight_streams * scale_stride_;
    float* const by_place = in_order + length;  // of a code within its lane
    std::fill(std::copy_n(job_.x + row * depth, depth, in_order), by_place, 0.F);
    RowScale<Arch> scale;
    for (Index k = 0; k < length; k += lanes) scale.cover(Floats<Arch>::load_aligned(in_order + k));
    scale.join_lanes();
    steps_[row] = scale.step().get(0);
    pack_from_columns<Arch, float>({in_order, 1, codes_of_a_lane}, codes_of_a_lane, words_,
                                   by_place);
    const Floats<Arch> inverse = scale.inverse();
    std::int32_t* to = x_ + row * words_ * (fields + 1);
    for (Index word = 0; word < words_; word += lanes, to += lanes) {
      Ints<Arch> of_zero(0);
      for (Index field = 0; field < fields; ++field, to += lanes) {
        const float* const first = by_place + field * words_ + word;
        const Ints<Arch> pairs = scale.pairs(first, first + fields * words_, inverse);
        pairs.store_aligned(to);
        of_zero = plus_dot(of_zero, pairs, Ints<Arch>(0x10001 << (Bits - 1)));
      }
      (-of_zero).store_aligned(to);
    }
  }

  template <bool SpansGroups>
  TENON_INLINE void run_with(Interval part) const {
    const Index row_bytes = matrix_.row_bytes;
    const Index groups = matrix_.groups;
    const Index scale_stride = scale_stride_;
    const int shift = std::countr_zero(std::uint64_t(matrix_.group() / codes_of_a_lane));
    const auto group_of_lane =
        xsimd::bitwise_cast<std::uint32_t>(lane_numbers<std::int32_t, Arch>() >> shift);
    const auto prepare = [&](int stream, Interval columns) TENON_INLINE_LAMBDA {
      float* const to = scales_ + stream * scale_stride;
      matrix_.read_scales(columns.begin * groups, columns.size() * groups, to);
      Floats<Arch>(0.F).store_unaligned(to + columns.size() * groups);
      matrix_.fetch_scales(columns.end * groups, lanes * groups);
    };
    const auto dots = [&](Index row, const auto& firsts, Index i, auto& sums) TENON_INLINE_LAMBDA {
      const std::int32_t* x = x_ + row * words_ * (fields + 1);
      const auto add = [&](Index word, auto load) TENON_INLINE_LAMBDA {
        const float* const scales = pinned(scales_ + i * groups + (word >> shift));
        TENON_UNROLL(4)
        for (int stream = 0; stream < weight_streams; ++stream) {
          const std::uint8_t* const from =
              matrix_.codes + (firsts[stream] + i) * row_bytes + 4 * word;
          prefetch(from, bytes_ahead);
          const Ints<Arch> codes = pinned(load(from));
          Ints<Arch> total = Ints<Arch>::load_aligned(x + fields * lanes);
          TENON_UNROLL(4)
          for (int field = 0; field < fields; ++field) {
            total = plus_dot(total, pairs_in(codes, field),
                             Ints<Arch>::load_aligned(x + field * lanes));
          }
          const float* const own = scales + stream * scale_stride;
          const auto scale = SpansGroups
                                 ? xsimd::swizzle(Floats<Arch>::load_unaligned(own), group_of_lane)
                                 : Floats<Arch>(*own);
          sums[stream] = xsimd::fma(xsimd::batch_cast<float>(total), scale, sums[stream]);
        }
        x += (fields + 1) * lanes;
      };
      Index word = 0;
      for (; 4 * (word + lanes) <= row_bytes; word += lanes) {
        add(word,
            [](const std::uint8_t* from) TENON_INLINE_LAMBDA { return load_words<Arch>(from); });
      }
      if (4 * word < row_bytes) {
        // It reads on into the next row, whose codes meet zeros of x.
        add(word, [&](const std::uint8_t* from) TENON_INLINE_LAMBDA {
          const Index left = end_ - from;
          return load_words<Arch>(left >= 4 * lanes ? from : ending_ + (4 * lanes - left));
        });
      }
      TENON_UNROLL(4)
      for (auto& sum : sums) sum *= steps_[row];
    };
    multiply_by_dots<Arch>(job_, part, prepare, dots);
  }

  NarrowJob job_;
  CodeMatrix<Arch> matrix_;
  Index words_ = round_up(matrix_.row_bytes / 4, lanes);  // of a row, in whole vectors
  Index scale_stride_ = (matrix_.groups + 2) * lanes;     // from one stream's to the next
  float* scales_;
  std::int32_t* x_ = reinterpret_cast<std::int32_t*>(scales_) + weight_streams * scale_stride_ +
                     2 * words_ * codes_of_a_lane;
  float steps_[most_rows]{};
  const std::uint8_t* end_ = matrix_.codes + job_.sizes.columns * matrix_.row_bytes;
  std::uint8_t
      ending_[std::size_t{8 * lanes}]{};  // the last vector of codes, with room to read past it
};

/// For many rows of x, which lie along the lanes of a tile. So the weights are its strip, and widen
/// in the order in which they are stored. A band of strips is transposed into y at the end.
template <class Arch, int Bits>
class CodeTiles {
  using Tile = IntegerTile<Arch>;
  static constexpr Index lanes = Tile::lanes;
  static constexpr Index band = GemmBlocking<Arch, float>::band_rows;

 public:
  static constexpr Index scratch_bytes(Index depth, Index groups) {
    return 4 * (block_rows(depth) * (depth / 2 + band + 1) + depth * lanes +
                Tile::rows * (round_up(depth / 2, lanes) + groups) + lanes);
  }

  CodeTiles(const NarrowJob& job, const CodeMatrix<Arch>& matrix, float* scratch)
      : job_(job), matrix_(matrix), steps_(scratch) {}

  TENON_NOINLINE void run(Interval part) const {
    const Index step =
        GemmBlocking<Arch, float>::even_step(job_.sizes.rows, height_, Tile::columns);
    for (Index row = 0; row < job_.sizes.rows; row += step) {
      const Interval rows = Interval::from(row, step, job_.sizes.rows);
      for (Index i = 0; i < round_up(rows.size(), Tile::columns); i += lanes) read_rows(rows, i);
      for (Index column = part.begin; column < part.end; column += band) {
        const Interval columns = Interval::from(column, band, part.end);
        for (Index j = 0; j < columns.size(); j += Tile::rows) {
          read_strip(Interval::from(column + j, Tile::rows, part.end));
          for (Index i = 0; i < rows.size(); i += Tile::columns) {
            fetch_next_strip(column + j + Tile::rows, i, rows.size());
            multiply(panels_ + i * pairs_, sums_ + j * height_ + i);
          }
        }
        write(rows, columns);
      }
    }
  }

 private:
  /// The rows of x whose pairs stay in L2.
  static constexpr Index block_rows(Index depth) {
    const Index fitting = GemmBlocking<Arch, float>::slab_bytes * 4 / 3 / (2 * depth);
    return std::clamp(fitting / Tile::columns, Index{2}, Index{16}) * Tile::columns;
  }

  /// Rounds the vector of rows from number `i` of a block on, into its half of a panel.
  void read_rows(Interval rows, Index i) const {
    const Index depth = job_.sizes.depth;
    const Index count = (std::min)(lanes, rows.size() - i);
    if (count > 0) {
      pack_from_columns<Arch, float>({job_.x + (rows.begin + i) * depth, 1, depth}, depth, count,
                                     transposed_);
    }
    std::fill(transposed_ + (count > 0 ? depth * lanes : 0), transposed_ + 2 * pairs_ * lanes, 0.F);
    RowScale<Arch> scale;
    for (Index k = 0; k < depth; ++k)
      scale.cover(Floats<Arch>::load_aligned(transposed_ + k * lanes));
    scale.step().store_aligned(steps_ + i);
    const Floats<Arch> inverse = scale.inverse();
    std::int32_t* const to =
        panels_ + i / Tile::columns * Tile::columns * pairs_ + i % Tile::columns;
    for (Index k = 0; k < pairs_; ++k) {
      const float* const first = transposed_ + 2 * k * lanes;
      scale.pairs(first, first + lanes, inverse).store_aligned(to + k * Tile::columns);
    }
  }

  /// A strip that overhangs repeats its last row.
  void read_strip(Interval columns) const {
    const Index row_bytes = matrix_.row_bytes;
    const Index groups = matrix_.groups;
    matrix_.read_scales(columns.begin * groups, columns.size() * groups, scales_);
    std::fill(scales_ + columns.size() * groups, scales_ + Tile::rows * groups, 0.F);
    for (Index j = 0; j < Tile::rows; ++j) {
      const Index column = (std::min)(columns.begin + j, columns.end - 1);
      const std::uint8_t* const codes = matrix_.codes + column * row_bytes;
      std::int32_t* to = strip_ + j * stride_;
      for (Index at = 0; at < row_bytes; at += lanes * Bits / 4, to += lanes) {
        centred(load_pairs<Arch, Bits>(codes + at, row_bytes - at), Ints<Arch>(1 << (Bits - 1)))
            .store_aligned(to);
      }
    }
  }

  /// The panel from row `i` of `rows` on takes its share.
  TENON_INLINE void fetch_next_strip(Index column, Index i, Index rows) const {
    const Index bytes = Tile::rows * matrix_.row_bytes;
    for (Index at = bytes * i / rows; at < bytes * (std::min)(i + Tile::columns, rows) / rows;
         at += memory_alignment) {
      prefetch(matrix_.codes, column * matrix_.row_bytes + at);
    }
  }

  TENON_NOINLINE void multiply(const std::int32_t* panel, float* to) const {
    const Index groups = matrix_.groups;
    const Index steps = pairs_ / groups;
    const Index stride = stride_;
    const std::int32_t* strip = strip_;
    const float* scales = scales_;
    alignas(memory_alignment) float totals[Tile::rows][Tile::columns]{};
    for (Index group = 0; group < groups; ++group, ++scales) {
      Tile::of(strip, stride, panel, steps)
          .for_each([&](Ints<Arch> sum, int row, Index column) TENON_INLINE_LAMBDA {
            float* const total = pinned(&totals[0][0]) + row * Tile::columns + column;
            xsimd::fma(xsimd::batch_cast<float>(sum), Floats<Arch>(scales[row * groups]),
                       Floats<Arch>::load_aligned(total))
                .store_aligned(total);
          });
      strip += steps;
      panel += steps * Tile::columns;
    }
    for (int row = 0; row < Tile::rows; ++row)
      std::copy_n(totals[row], Tile::columns, to + row * height_);
  }

  void write(Interval rows, Interval columns) const {
    for (Index i = 0; i < rows.size(); i += lanes) {
      const Floats<Arch> step = Floats<Arch>::load_aligned(steps_ + i);
      for (Index j = 0; j < columns.size(); j += lanes) {
        Floats<Arch> square[Floats<Arch>::size];
        TENON_UNROLL(16)
        for (Index k = 0; k < lanes; ++k) {
          const Index column = (std::min)(j + k, columns.size() - 1);
          square[k] = Floats<Arch>::load_aligned(sums_ + column * height_ + i) * step;
        }
        transpose_square(square);
        float* const to = job_.y + (rows.begin + i) * job_.sizes.columns + columns.begin + j;
        TENON_UNROLL(16)
        for (Index k = 0; k < lanes; ++k) {
          if (i + k < rows.size())
            write_sum(to + k * job_.sizes.columns, square[k], columns.size() - j, false);
        }
      }
    }
  }

  NarrowJob job_;
  CodeMatrix<Arch> matrix_;
  Index pairs_ = matrix_.padded_columns() / 2;  // of a row
  Index stride_ = round_up(pairs_, lanes);      // of the strip
  Index height_ = block_rows(2 * pairs_);
  float* steps_;
  float* sums_ = steps_ + height_;
  float* transposed_ = sums_ + band * height_;
  std::int32_t* panels_ = reinterpret_cast<std::int32_t*>(transposed_ + 2 * pairs_ * lanes);
  std::int32_t* strip_ = panels_ + height_ * pairs_;
  float* scales_ = reinterpret_cast<float*>(strip_ + Tile::rows * stride_);
};

}  // namespace TENON_NAMESPACE::detail::cpu
