#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/attention/head.hpp>
#include <tenon/cpu/gemm.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Attention for a block of queries, with a whole row of weights for each. That suits queries too
/// few to fill the lanes, and gradients.
template <class Arch>
class AttendingRows {
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index lanes = Batch::size;

 public:
  static constexpr Index most_queries_alone = 6;
  static constexpr Index most_queries_of_gradients = 48;

  /// For so many rows as long as the keys: one for each query, and as many again for gradients.
  static constexpr Index scratch_bytes(Index rows, Index keys, Index width) {
    const Index longest = (std::max)({rows, keys, width});
    return 4 * rows * round_up(keys, lanes) +
           gemm_scratch_bytes<Arch, float>({longest, longest, longest});
  }

  /// Works out the weights.
  AttendingRows(const AttentionHead& head, Index rows, void* scratch)
      : head_(head),
        weights_(static_cast<float*>(scratch)),
        for_products_(weights_ + rows * stride_) {
    gemm<Arch, float>({head.queries, head.keys, head.features}, head.query, head.key.transposed(),
                      MatrixTarget<float>{weights_, stride_}, for_products_);
    for (Index query = 0; query < head.queries; ++query) weigh(query);
  }

  void finish(MatrixTarget<float> result) const {
    gemm<Arch, float>({head_.queries, head_.outputs, head_.keys}, {weights_, stride_, 1},
                      head_.value, result, for_products_);
  }

  /// From `g`, the result's gradient, writes the queries' and adds to the keys' and the values'.
  void pull_back(const float* g, float* of_query, float* of_key, float* of_value) const {
    const auto [queries, keys, features, outputs] =
        std::array{head_.queries, head_.keys, head_.features, head_.outputs};
    float* const of_scores = weights_ + queries * stride_;
    const auto multiply = [&](GemmSizes sizes, MatrixRef<float> a, MatrixRef<float> b,
                              MatrixTarget<float> c) {
      gemm<Arch, float>(sizes, a, b, c, for_products_);
    };
    multiply({keys, outputs, queries}, {weights_, 1, stride_}, {g, outputs, 1},
             {of_value, outputs, true});
    multiply({queries, keys, outputs}, {g, outputs, 1}, head_.value.transposed(),
             {of_scores, stride_});
    for (Index query = 0; query < queries; ++query) {
      const float* const weights = weights_ + query * stride_;
      float* const row = of_scores + query * stride_;
      std::fill(row + keys, row + stride_, 0.F);
      Batch total(0.F);
      for (Index at = 0; at < stride_; at += lanes) {
        total = xsimd::fma(Batch::load_aligned(weights + at), Batch::load_aligned(row + at), total);
      }
      const Batch mean(xsimd::reduce_add(total));
      for (Index at = 0; at < stride_; at += lanes) {
        (Batch::load_aligned(weights + at) * (Batch::load_aligned(row + at) - mean))
            .store_aligned(row + at);
      }
    }
    multiply({queries, features, keys}, {of_scores, stride_, 1}, head_.key, {of_query, features});
    multiply({keys, features, queries}, {of_scores, 1, stride_}, head_.query,
             {of_key, features, true});
  }

 private:
  void weigh(Index query) const {
    using enum ops::Attend::Undefined;
    float* const row = weights_ + query * stride_;
    const Index seen = std::clamp(head_.reach + query, Index{0}, head_.keys);
    const MatrixRef<float> bias = head_.bias.from(0, query);
    std::fill(row + head_.keys, row + stride_, 0.F);
    for (Index at = 0; at < seen && (bias.row_stride != 0 || *bias.data != 0); at += lanes) {
      const Batch term = bias.row_stride == 0
                             ? Batch(*bias.data)
                             : load_first<Arch>(bias.data + at, (std::min)(lanes, seen - at));
      head_.biased(Batch::load_aligned(row + at), term).store_aligned(row + at);
    }
    std::fill(row + seen, row + stride_, -largest_value<float>);
    Batch top(std::numeric_limits<float>::lowest());
    for (Index at = 0; at < seen; at += lanes)
      top = vector_math::at_least(top, Batch::load_aligned(row + at));
    top = Batch(xsimd::reduce_max(top));
    Batch totals(0.F);
    for (Index at = 0; at < seen; at += lanes) {
      const Batch weight = vector_math::exp(Batch::load_aligned(row + at) - top);
      weight.store_aligned(row + at);
      totals += weight;
    }
    Batch total(xsimd::reduce_add(totals));
    if (head_.undefined != is_nan) total = PackMath::maximum(total, Batch(1.F));
    const Batch scale = PackMath::divide(Batch(1.F), total);
    for (Index at = 0; at < seen; at += lanes)
      (Batch::load_aligned(row + at) * scale).store_aligned(row + at);
    const bool vanishes = head_.undefined == is_zero && xsimd::any(xsimd::isnan(scale));
    std::fill(vanishes ? row : row + seen, row + stride_, 0.F);
  }

  AttentionHead head_;
  Index stride_ = round_up(head_.keys, lanes);
  float* weights_;
  float* for_products_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
