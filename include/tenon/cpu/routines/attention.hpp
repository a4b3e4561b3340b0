#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <limits>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/gemm.hpp>
#include <tenon/cpu/routines/call.hpp>
#include <tenon/cpu/simd/pack.hpp>
#include <tenon/ops/attention.hpp>

namespace tenon::detail::cpu {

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

  struct Lengths {
    Index keys;
    Index features;  // of a query or a key
    Index outputs;   // the features of a value
  };

  static constexpr Index scratch_bytes(const Lengths& n) {
    const Index longest = (std::max)({n.features, n.outputs, most_keys});
    return 4 * most_queries * (n.features + n.outputs + 2 * most_keys + 2) +
           gemm_scratch_bytes<Arch, float>({longest, most_queries, longest});
  }

  AttendingBlock(const Lengths& n, Index queries, void* scratch)
      : n_(n), queries_(queries), query_(static_cast<float*>(scratch)) {}

  /// `bias` has a row for each key and a column for each query.
  void run(const float* query, const float* key, const float* value, MatrixRef<float> bias) const {
    pack_from_columns<Arch, float>({query, 1, n_.features}, n_.features, queries_, query_);
    std::fill_n(sums_, n_.outputs * width_, 0.F);
    std::fill_n(largest_, width_, std::numeric_limits<float>::lowest());
    std::fill_n(totals_, width_, 0.F);
    const Index step = Blocking::even_step(n_.keys, most_keys, Blocking::tile_rows);
    for (Index first = 0; first < n_.keys; first += step) {
      const Index count = (std::min)(step, n_.keys - first);
      gemm<Arch, float>({count, width_, n_.features}, {key + first * n_.features, n_.features, 1},
                        {query_, width_, 1}, scores_, for_products_);
      add_bias(bias.from(first, 0), count);
      for (Index lane = 0; lane < width_; lane += lanes) weigh(lane, count);
      gemm<Arch, float>({n_.outputs, width_, count}, {value + first * n_.outputs, 1, n_.outputs},
                        {scores_, width_, 1}, MatrixTarget<float>{sums_, width_, true},
                        for_products_);
    }
  }

  /// Divides the sums by the total weights, and writes a row for each query.
  void finish(float* result, ops::Attend::Undefined undefined) const {
    using enum ops::Attend::Undefined;
    for (Index lane = 0; lane < width_; lane += lanes) {
      Batch total = Batch::load_aligned(totals_ + lane);
      if (undefined != is_nan || n_.keys == 0) total = PackMath::maximum(total, Batch(1.F));
      const auto vanishes = undefined == is_zero ? xsimd::isnan(total) : Mask<Arch>(false);
      const Batch scale = PackMath::divide(Batch(1.F), total * unit_);
      for (Index first = 0; first < n_.outputs; first += lanes) {
        Batch square[Batch::size];
        for (Index i = 0; i < lanes; ++i) {
          const float* const row = sums_ + (std::min)(first + i, n_.outputs - 1) * width_;
          square[i] = xsimd::select(vanishes, Batch(0.F), Batch::load_aligned(row + lane) * scale);
        }
        transpose_square(square);
        for (Index i = 0; i < (std::min)(lanes, queries_ - lane); ++i) {
          write_sum(result + (lane + i) * n_.outputs + first, square[i], n_.outputs - first, false);
        }
      }
    }
  }

 private:
  void add_bias(MatrixRef<float> bias, Index count) const {
    const bool is_shared = bias.column_stride == 0;  // by the queries
    if (!is_shared && bias.row_stride == 1) pack_from_columns<Arch>(bias, count, queries_, bias_);
    if (!is_shared && bias.row_stride != 1) pack_from_elements<Arch>(bias, count, queries_, bias_);
    for (Index key = 0; key < count; ++key) {
      const float shared = *bias.from(key, 0).data;
      if (is_shared && shared == 0) continue;
      for (Index at = key * width_, end = at + width_; at < end; at += lanes) {
        const Batch term = is_shared ? Batch(shared) : Batch::load_aligned(bias_ + at);
        (Batch::load_aligned(scores_ + at) + term).store_aligned(scores_ + at);
      }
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
    for (float* sum = sums_ + lane; sum < sums_ + n_.outputs * width; sum += width) {
      (Batch::load_aligned(sum) * shrink).store_aligned(sum);
    }
  }

  Lengths n_;
  Index queries_;
  Index width_ = round_up(queries_, lanes);
  // The weights are scaled by this power of two, so that no sum exceeds the largest value.
  float unit_ = 1.F / float(std::bit_ceil(std::size_t(n_.keys)));
  // Each of these has rows of that width.
  float* query_;
  float* sums_ = query_ + n_.features * most_queries;
  float* scores_ = sums_ + n_.outputs * most_queries;
  float* bias_ = scores_ + most_keys * most_queries;
  float* largest_ = bias_ + most_keys * most_queries;
  float* totals_ = largest_ + most_queries;
  float* for_products_ = totals_ + most_queries;
};

template <class Arch>
struct RoutineCode<ops::Attend, Arch> {
  static Index scratch_bytes(const auto& call) {
    return call.threads() *
           bytes_of_a_thread(call.type(1).shape[call.type(1).shape.rank - 1].fixed,
                             call.type(2).shape[call.type(2).shape.rank - 1].fixed);
  }

  static void run(const auto& call) {
    const Index queries = call.template length<result, -2>();
    const typename Block::Lengths n{call.template length<key, -2>(),
                                    call.template length<key, -1>(),
                                    call.template length<value, -1>()};
    const Index step =
        GemmBlocking<Arch, float>::even_step((std::max)(queries, Index{1}), Block::most_queries,
                                             GemmBlocking<Arch, float>::panel_columns);
    const Index blocks = round_up(queries, step) / step;
    const Index heads = call.template batch<result, 2>();
    const Index bias_columns = call.template length<bias, -1>();
    const Index next_key = bias_columns == 1 ? 0 : 1;
    const Index next_query = call.template length<bias, -2>() == 1 ? 0 : bias_columns;
    const Index work = heads * queries * n.keys * (n.features + n.outputs);
    call.share(heads * blocks, work, [&](int thread, Interval run) {
      void* const scratch = static_cast<std::byte*>(call.scratch()) +
                            thread * bytes_of_a_thread(n.features, n.outputs);
      for (Index i = run.begin; i < run.end; ++i) {
        const auto of_head = [&](int operand) { return matrix_of(call, operand, i / blocks); };
        const Index first = i % blocks * step;
        const Block block(n, (std::min)(step, queries - first), scratch);
        block.run(of_head(query) + first * n.features, of_head(key), of_head(value),
                  {of_head(bias) + first * next_query, next_key, next_query});
        block.finish(of_head(result) + first * n.outputs,
                     ops::Attend::Undefined(call.template setting<0>()));
      }
    });
  }

 private:
  using Block = AttendingBlock<Arch>;
  static constexpr int query = 0, key = 1, value = 2, bias = 3, result = 4;

  static Index bytes_of_a_thread(Index features, Index outputs) {
    return round_up(Block::scratch_bytes({0, features, outputs}), memory_alignment);
  }

  /// The matrix of an operand that is broadcast to number `head` of the result's.
  static float* matrix_of(const auto& call, int operand, Index head) {
    const Dims own = call.lengths(operand);
    const Dims all = call.lengths(result);
    Index offset = 0;
    Index stride = own[own.rank - 2] * own[own.rank - 1];
    for (int axis = all.rank - 3; axis >= 0; head /= all[axis--]) {
      offset += head % all[axis] % own[axis] * stride;
      stride *= own[axis];
    }
    return call.template data<float>(operand) + offset;
  }
};

}  // namespace tenon::detail::cpu
