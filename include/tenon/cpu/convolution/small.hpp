#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/one_sample.hpp>
#include <tenon/cpu/interval.hpp>
#include <tenon/cpu/launch.hpp>
#include <tenon/cpu/simd/registers.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The kernel of ops::ConvolveDirectly: a small filter along one axis, with time along the lanes.
/// It reads the filter and a stream's history where they lie.
///
/// Each weight of an output multiplies one *row*: a channel of the input as one tap sees it.
template <class Arch>
class SmallConvolution {
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index lanes = Batch::size;
  static constexpr int history_operand = Kernel::history_operand;

 public:
  /// A table of its rows, one for those of the second of a pair, and then its seams. Or, for a
  /// single sample, a copy of the filter.
  static constexpr Index scratch_bytes(const Convolution& sizes, Sizes bounds) {
    const SizedShape& filter = sizes.shapes[Convolution::filter];
    const Index length = sizes.shapes[Convolution::response][3].at(bounds);
    const Index row = sizes.sliding.padding[1] > 0 ? pitch_of_seam(length) : 0;
    const Index channel = filter[3].fixed * Index{sizeof(float*)} + row * Index{sizeof(float)};
    const Index tables = filter[1].fixed * channel + filter[0].fixed * Index{sizeof(float*)};
    const Index copy = OneSampleProduct<Arch>::derivation(sizes).bytes;
    return round_up((std::max)(tables, copy), memory_alignment);
  }

  /// Runs a step, or a pair: the `second` then takes each chunk of samples while that is in L1. For
  /// a single sample, a body is called once, on the whole result.
  static void run(const BoundLaunch& first, const BoundLaunch* second = nullptr);

 private:
  static constexpr Index most_outputs = 4;
  static constexpr Index most_vectors = 3;
  static constexpr Index chunk = 192;  // of samples, which an epilogue then finds in L1

  /// Some outputs, over some samples of theirs.
  struct Tile {
    const float* const* rows;
    Index depth;
    const float* weights;
    float* response;
    Index count;  // the length of a row of the response
    Interval samples;
  };

  explicit SmallConvolution(const BoundLaunch& step) : step_(step) {}

  static constexpr Index pitch_of_seam(Index count) { return round_up(2 * count, lanes) + lanes; }

  Index extent(Convolution::Part part, int axis) const {
    return sizes_.shapes[part][axis].at(launch_.frame.n);
  }

  /// The last vector overlaps the one before it.
  TENON_INLINE static void copy(const float* from, Index count, float* to) {
    if (count < lanes) {
      TENON_UNROLL(1)
      for (Index i = 0; i < count; ++i) to[i] = from[pinned(i)];
      return;
    }
    TENON_UNROLL(1)
    for (Index i = 0; i < count - lanes; i = pinned(i + lanes)) {
      Batch::load_unaligned(from + i).store_unaligned(to + i);
    }
    Batch::load_unaligned(from + count - lanes).store_unaligned(to + count - lanes);
  }

  /// A tap lies in the history or in the block. Those that cross from one to the other read a
  /// *seam*, which is a copy of the end of the first and the start of the second.
  TENON_INLINE void list_rows(Index first_channel, const float** rows, float* seam) const {
    const Index dilation = sizes_.sliding.dilation[1];
    const Index length = extent(Convolution::image, 3);
    const float* const block = launch_.address<float>(0) + first_channel * length;
    const float* const history = history_of(first_channel);
    const Index seam_pitch = pitch_of_seam(count_);
    Index seam_start = none;  // in the history
    for (Index tap = 0, start = 0; tap < taps_; ++tap, start += dilation) {
      const bool crosses = start < past_ && start + count_ > past_;
      if (crosses && seam_start == none) seam_start = start;
      const Index pitch = crosses ? seam_pitch : start < past_ ? past_ : length;
      const float* const first = crosses         ? seam + (start - seam_start)
                                 : start < past_ ? history + start
                                                 : block + (start - past_);
      TENON_UNROLL(1)
      for (Index c = 0; c < inputs_; ++c) rows[pinned(c) * taps_ + tap] = first + c * pitch;
    }
    for (Index c = 0; seam_start != none && c < inputs_; ++c, seam += seam_pitch) {
      copy(history + c * past_ + seam_start, past_ - seam_start, seam);
      copy(block + c * length, count_, seam + (past_ - seam_start));
    }
  }

  TENON_INLINE void run_one_sample() const {
    const OneSampleProduct<Arch> product(sizes_);
    const float* const weights = product.transposed_filter(launch_);
    const Index length = extent(Convolution::image, 3);
    for (Index image = 0; image < images_; ++image) {
      for (Index group = 0; group < groups_; ++group) {
        const Index channel = (image * groups_ + group) * inputs_;
        const float* const block = launch_.address<float>(0) + channel * length;
        product.run({history_of(channel), past_, block, length}, weights + group * outputs_,
                    outputs_, response_of(image, group));
      }
    }
    step_.run_body({{}, {images_, groups_ * outputs_, 1, 1}});
  }

  TENON_INLINE void run_group(Index image, Index group, const SmallConvolution* second) const {
    auto* const rows = static_cast<const float**>(launch_.scratch);
    auto* const later_rows = rows + inputs_ * taps_;
    list_rows((image * groups_ + group) * inputs_, rows,
              reinterpret_cast<float*>(later_rows + outputs_));
    if (second != nullptr) {
      const float* const image_start =
          second->launch_.template address<float>(0) + image * outputs_ * count_;
      TENON_UNROLL(1)
      for (Index c = 0; c < outputs_; ++c) later_rows[pinned(c)] = image_start + c * count_;
    }
    for (Index begin = 0, end = 0; begin < count_; begin = end) {
      end = count_ - begin < chunk + lanes ? count_ : begin + chunk;
      run_chunk(image, group, rows, {begin, end});
      if (second != nullptr) second->run_chunk(image, 0, later_rows, {begin, end});
    }
  }

  TENON_INLINE void run_chunk(Index image, Index group, const float* const* rows,
                              Interval samples) const {
    multiply({rows, inputs_ * taps_, weights_of(group), response_of(image, group), count_, samples},
             outputs_);
    step_.run_body({{image, group * outputs_, 0, samples.begin},
                    {image + 1, (group + 1) * outputs_, 1, samples.end}});
  }

  const float* weights_of(Index group) const {
    return launch_.address<float>(1) + group * outputs_ * inputs_ * taps_;
  }

  float* response_of(Index image, Index group) const {
    return launch_.address<float>(Kernel::product_operand) +
           (image * groups_ + group) * outputs_ * count_;
  }

  const float* history_of(Index channel) const {
    return past_ > 0 ? launch_.address<float>(history_operand) + channel * past_ : nullptr;
  }

  Index all_outputs() const { return sizes_.shapes[Convolution::filter][0].fixed; }

  TENON_INLINE static void multiply(Tile tile, Index outputs) {
    static constexpr auto kernels = []<int... I>(std::integer_sequence<int, I...>) {
      return std::array{&multiply_outputs<I + 1>...};
    }(std::make_integer_sequence<int, most_outputs>{});
    for (;;) {
      const bool is_tall = tile.count <= lanes && outputs >= 2 * most_outputs;
      const Index taken = is_tall ? 2 * most_outputs : (std::min)(outputs, Index{most_outputs});
      (is_tall ? multiply_one_vector : kernels[std::size_t(taken - 1)])(tile);
      if (taken == outputs) return;
      outputs -= taken;
      tile.weights += taken * tile.depth;
      tile.response += taken * tile.count;
    }
  }

  /// Twice the usual outputs, since fewer sums than that would wait for each other.
  static void multiply_one_vector(const Tile& tile) {
    multiply_vectors<2 * most_outputs, 1, true>(tile, 0, 0);
  }

  /// Two pairs of vectors are quicker than three and one.
  template <int Outputs>
  static void multiply_outputs(const Tile& tile) {
    const auto [begin, end] = tile.samples;
    if (end - begin < lanes) return multiply_vectors<Outputs, 1, true>(tile, begin, begin);
    Index at = begin;
    for (Index left = (end - begin + lanes - 1) / lanes; left > 0;) {
      const Index vectors = left == 4 ? 2 : (std::min)(left, Index{most_vectors});
      const Index last = (std::min)(at + (vectors - 1) * lanes, end - lanes);
      if (vectors == 3) multiply_vectors<Outputs, 3>(tile, at, last);
      if (vectors == 2) multiply_vectors<Outputs, 2>(tile, at, last);
      if (vectors == 1) multiply_vectors<Outputs, 1>(tile, last, last);
      at += vectors * lanes;
      left -= vectors;
    }
  }

  /// The vectors start at sample `first`, but for the last one, which starts at `last`.
  template <int Outputs, int Vectors, bool IsPartial = false>
  TENON_INLINE static void multiply_vectors(const Tile& tile, Index first, Index last) {
    const auto start = [=](int v) TENON_INLINE_LAMBDA {
      return v == Vectors - 1 ? last : first + v * lanes;
    };
    const Index depth = tile.depth;
    const Index count = tile.count;
    Batch sums[std::size_t{Outputs}][std::size_t{Vectors}];
    TENON_UNROLL(16)
    for (int i = 0; i < Outputs * Vectors; ++i) sums[i / Vectors][i % Vectors] = Batch(0.F);
    const float* weights = tile.weights;
    TENON_UNROLL(1)
    for (const float *const *row = tile.rows, *const *end = row + depth; row != end; ++row) {
      Batch samples[std::size_t{Vectors}];
      TENON_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) {
        samples[v] =
            IsPartial ? load_first<Arch>(*row, count) : Batch::load_unaligned(*row + start(v));
      }
      TENON_UNROLL(8)
      for (int i = 0; i < Outputs; ++i) {
        const Batch weight(weights[i * depth]);
        TENON_UNROLL(4)
        for (int v = 0; v < Vectors; ++v) sums[i][v] = plus_product(sums[i][v], weight, samples[v]);
      }
      weights = pinned(weights + 1);
    }
    float* const response = tile.response;
    TENON_UNROLL(16)
    for (int i = 0; i < Outputs * Vectors; ++i) {
      write_sum(response + i / Vectors * count + start(i % Vectors), sums[i / Vectors][i % Vectors],
                IsPartial ? count : lanes, false);
    }
  }

  /// The rows of a history lie end to end. So once the whole has lost `count_` samples from its
  /// start, each row lacks just its last, which now lie over the oldest of the next row.
  TENON_INLINE void remember() const {
    const Index channels = images_ * groups_ * inputs_;
    const Index fresh = (std::min)(count_, past_);
    auto* history = launch_.address<float>(history_operand);
    if (fresh < past_) {
      Variable& variable = *launch_.frame.variables[launch_.operands[history_operand].buffer];
      history = static_cast<float*>(variable.drop_front(fresh * Index{sizeof(float)}));
    }
    const float* const latest = launch_.address<float>(0) + (count_ - fresh);
    const Index past = past_;
    const Index count = count_;
    for (Index c = 0; c < channels; ++c) {
      float* const to = history + (c + 1) * past - fresh;
      if (fresh == 1) {
        *to = latest[c * count];
      } else {
        copy(latest + c * count, fresh, to);
      }
    }
  }

  const BoundLaunch& step_;
  const Launch& launch_ = step_.launch;
  const Convolution& sizes_ = launch_.frame.schedule.convolutions[launch_.kernel.convolution];
  Index count_ = extent(Convolution::response, 3);
  Index past_ = sizes_.sliding.padding[1];
  Index inputs_ = sizes_.shapes[Convolution::filter][1].fixed;  // of a group
  Index images_ = extent(Convolution::response, 0);
  Index groups_ = sizes_.sliding.groups;
  Index outputs_ = groups_ == 1 ? all_outputs() : all_outputs() / groups_;  // of a group
  Index taps_ = sizes_.shapes[Convolution::filter][3].fixed;
};

// Not inline, so that `extern template` can leave it to the compiled library.
template <class Arch>
TENON_NOINLINE void SmallConvolution<Arch>::run(const BoundLaunch& first,
                                                const BoundLaunch* second) {
  const SmallConvolution self(first);
  const SmallConvolution next(second != nullptr ? *second : first);
  if (self.count_ == 0) return;
  if (self.count_ == 1) {
    self.run_one_sample();
    if (second != nullptr) next.run_one_sample();
  } else {
    for (Index image = 0; image < self.images_; ++image) {
      for (Index group = 0; group < self.groups_; ++group) {
        self.run_group(image, group, second != nullptr ? &next : nullptr);
      }
    }
  }
  if (self.past_ > 0) self.remember();
}

}  // namespace TENON_NAMESPACE::detail::cpu
