#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <limits>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/attention/head.hpp>
#include <tenon/cpu/gemm/pack.hpp>
#include <tenon/cpu/gemm/tile.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Attention for a block of queries, whose scores never leave L1.
///
/// The queries lie along the lanes, so the softmax sums across no vector, and both products read
/// the keys and the values where they lie. The keys come a chunk at a time, and what has been
/// summed is scaled down whenever a larger score turns up.
template <class Arch>
class AttendingBlock {
  using Batch = xsimd::batch<float, Arch>;
  using Blocking = GemmBlocking<Arch, float>;
  static constexpr Index lanes = Batch::size;

 public:
  static constexpr Index most_queries = 64;
  static constexpr Index most_keys = 10 * Blocking::tile_rows;

  /// For keys and values of at most `width` features.
  static constexpr Index scratch_bytes(Index width) {
    return 8 * most_queries * (width + most_keys + 1);
  }

  /// Sums the weighted values.
  AttendingBlock(const AttentionHead& head, void* scratch)
      : head_(head), query_(static_cast<float*>(scratch)) {
    pack_from_columns<Arch, float>(head_.query.transposed(), head_.features, head_.queries, query_);
    std::fill_n(sums_, head_.outputs * width_, 0.F);
    std::fill_n(largest_, width_, std::numeric_limits<float>::lowest());
    std::fill_n(totals_, width_, 0.F);
    const Index step = Blocking::even_step(head_.keys, most_keys, Blocking::tile_rows);
    for (Index first = 0; first < head_.keys; first += step) {
      const Index count = (std::min)(step, head_.keys - first);
      multiply({head_.key.from(first, 0), count, head_.features, width_, false}, query_, scores_);
      add_bias(head_.bias.from(first, 0), count);
      hide_later_keys(first, count);
      for (Index lane = 0; lane < width_; lane += lanes) weigh(lane, count);
      multiply({head_.value.from(first, 0).transposed(), head_.outputs, count, width_, true},
               scores_, sums_);
    }
  }

  /// Divides the sums by the total weights, and writes a row for each query.
  void finish(MatrixTarget<float> result) const {
    using enum ops::Attend::Undefined;
    for (Index lane = 0; lane < width_; lane += lanes) {
      Batch total = Batch::load_aligned(totals_ + lane);
      if (head_.undefined != is_nan || head_.keys == 0)
        total = PackMath::maximum(total, Batch(1.F));
      const auto vanishes = head_.undefined == is_zero ? xsimd::isnan(total) : Mask<Arch>(false);
      const Batch scale = PackMath::divide(Batch(1.F), total * unit_);
      for (Index first = 0; first < head_.outputs; first += lanes) {
        Batch square[Batch::size];
        for (Index i = 0; i < lanes; ++i) {
          const float* const row = sums_ + (std::min)(first + i, head_.outputs - 1) * width_;
          square[i] = xsimd::select(vanishes, Batch(0.F), Batch::load_aligned(row + lane) * scale);
        }
        transpose_square(square);
        for (Index i = 0; i < (std::min)(lanes, head_.queries - lane); ++i) {
          write_sum(result.data + (lane + i) * result.row_stride + first, square[i],
                    head_.outputs - first, false);
        }
      }
    }
  }

 private:
  /// Of all the rows of `whole` with `b`, into `c`. These two have the block's width, and all is in
  /// L1, so the micro-kernel needs no blocking around it.
  void multiply(const Strip<float>& whole, const float* b, float* c) const {
    constexpr Index panel = Blocking::panel_columns;
    const Index rest = width_ % panel;
    const Panels<float> full{b, width_, panel, width_ / panel, panel};
    const Panels<float> last{b + width_ - rest, width_, 0, 1, rest};
    Lookahead nothing;
    Strip<float> strip = whole;
    for (Index row = 0; row < whole.rows; row += strip.rows) {
      strip.a = whole.a.from(row, 0);
      strip.rows = Blocking::strip_rows(whole.rows - row, Blocking::tile_rows);
      float* const to = c + row * width_;
      tile_kernel<Arch>(strip.rows, full)(strip, full, to, nothing);
      if (rest > 0) tile_kernel<Arch>(strip.rows, last)(strip, last, to + width_ - rest, nothing);
    }
  }

  void add_bias(MatrixRef<float> bias, Index count) const {
    const bool is_shared = bias.column_stride == 0;  // by the queries
    if (!is_shared && bias.row_stride == 1)
      pack_from_columns<Arch>(bias, count, head_.queries, bias_);
    if (!is_shared && bias.row_stride != 1)
      pack_from_elements<Arch>(bias, count, head_.queries, bias_);
    for (Index key = 0; key < count; ++key) {
      const float shared = *bias.from(key, 0).data;
      if (is_shared && shared == 0) continue;
      for (Index at = key * width_, end = at + width_; at < end; at += lanes) {
        const Batch term = is_shared ? Batch(shared) : Batch::load_aligned(bias_ + at);
        head_.biased(Batch::load_aligned(scores_ + at), term).store_aligned(scores_ + at);
      }
    }
  }

  void hide_later_keys(Index first, Index count) const {
    for (Index key = (std::max)(head_.reach - first, Index{0}); key < count; ++key) {
      const Index blind = (std::min)(first + key - head_.reach + 1, width_);
      std::fill_n(scores_ + key * width_, blind, -largest_value<float>);
    }
  }

  /// Turns the scores of a vector of queries into weights.
  void weigh(Index lane, Index count) const {
    using vector_math::at_least, vector_math::exp, vector_math::Twin;
    const Index width = width_;
    float* const scores = scores_ + lane;
    const auto at = [=](Index key)
                        TENON_INLINE_LAMBDA { return Batch::load_aligned(scores + key * width); };
    const Batch before = Batch::load_aligned(largest_ + lane);
    Batch top = at_least(before, at(count - 1));
    for (Index key = 1; key < count; key += 2) top = at_least(top, at_least(at(key - 1), at(key)));

    const Batch unit(unit_);
    Batch total(0.F);
    const auto keep = [&](Index key, Twin<Batch> weights) TENON_INLINE_LAMBDA {
      (weights.first * unit).store_aligned(scores + key * width);
      (weights.second * unit).store_aligned(scores + (key + 1) * width);
      total += weights.first + weights.second;
    };
    Index key = 0;
    for (; key + 4 <= count; key += 4) {
      const auto weights = exp(
          Twin(Twin(at(key) - top, at(key + 1) - top), Twin(at(key + 2) - top, at(key + 3) - top)));
      keep(key, weights.first);
      keep(key + 2, weights.second);
    }
    for (; key < count; ++key) {
      const Batch weight = exp(at(key) - top);
      (weight * unit).store_aligned(scores + key * width);
      total += weight;
    }

    const Batch shrink = exp(before - top);
    xsimd::fma(Batch::load_aligned(totals_ + lane), shrink, total).store_aligned(totals_ + lane);
    top.store_aligned(largest_ + lane);
    if (xsimd::all(top == before)) return;
    for (float* sum = sums_ + lane; sum < sums_ + head_.outputs * width; sum += width) {
      (Batch::load_aligned(sum) * shrink).store_aligned(sum);
    }
  }

  AttentionHead head_;
  Index width_ = round_up(head_.queries, lanes);
  // The weights are scaled by this power of two, so that no sum exceeds the largest value.
  float unit_ = 1.F / float(std::bit_ceil(std::size_t(head_.keys)));
  // Each of these has rows of that width.
  float* query_;
  float* sums_ = query_ + head_.features * most_queries;
  float* scores_ = sums_ + head_.outputs * most_queries;
  float* bias_ = scores_ + most_keys * most_queries;
  float* largest_ = bias_ + most_keys * most_queries;
  float* totals_ = largest_ + most_queries;
};

}  // namespace TENON_NAMESPACE::detail::cpu
