#pragma once

#include <tenon/core/error.hpp>
#include <tenon/datasets/row_source.hpp>
#include <tenon/datasets/split_mix.hpp>
#include <tenon/files/stored.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace TENON_NAMESPACE::datasets {

/// What is done to each image, in this order.
struct Augmentation {
  /// Zeros to add on each of the four sides.
  std::size_t padding = 0;
  /// The size of the crop, which is taken from a random place. 0 stands for the image's own.
  std::size_t height = 0;
  std::size_t width = 0;
  /// Whether to mirror it left to right, half of the time.
  bool flip = false;
};

/// Pads, crops and flips batches of images [n, channels..., height, width]:
///
///     Augmenter augment{128, seed, images, {.padding = 4, .flip = true}};
///     for (auto [x, y] : batches.shuffled()) train(image = augment(x), label = y);
///
/// Only the constructor allocates, as long as each result is dropped before the next call.
template <class T>
class Augmenter {
  using Dense = detail::DenseXtensor<T, -1>;
  using Buffer = std::shared_ptr<xt::uvector<T>>;
  using Storage = xt::xbuffer_adaptor<const T*, xt::smart_ownership, Buffer>;

 public:
  using Result = xt::xarray_adaptor<Storage, xt::layout_type::row_major, typename Dense::Shape>;

  /// For batches of up to `batch_size` images like those of `images`, of which it keeps only the
  /// shape. Throws DataError if they have no height and width, or the crop does not fit.
  Augmenter(std::size_t batch_size, std::uint64_t seed, const auto& images,
            const Augmentation& options)
      : options_(options), from_(images.shape().begin(), images.shape().end()) {
    if (from_.size() < 3) {
      reject("expected the shape [n, ..., height, width], found " + detail::text_of_shape(from_));
    }
    from_[0] = batch_size;
    if (options_.height == 0) options_.height = height();
    if (options_.width == 0) options_.width = width();
    to_ = typename Dense::Shape(from_.begin(), from_.end() - 2);
    to_.push_back(options_.height);
    to_.push_back(options_.width);
    const auto volume = detail::addressable_volume({to_.data(), to_.size()});
    if (!volume || options_.padding > most_padding) reject("the padding or the crop is too large");
    if (options_.height > padded(height()) || options_.width > padded(width())) {
      reject("a crop of " + std::to_string(options_.height) + " x " +
             std::to_string(options_.width) + " does not fit a padded image of " +
             std::to_string(padded(height())) + " x " + std::to_string(padded(width())));
    }
    for (std::size_t axis = 1; axis + 2 < from_.size(); ++axis) planes_ *= from_[axis];
    buffers_.push_back(std::make_shared<xt::uvector<T>>(*volume));
    this->seed(seed);
  }

  /// Restarts the draws, which depend only on the seed and the number of images since.
  void seed(std::uint64_t seed) {
    random_ = detail::SplitMix{~seed};  // not the draws of a Batches with the same seed
  }

  /// A read-only xtensor adaptor, which later calls leave alone. `batch` is a row-major container
  /// or adaptor. Throws DataError if it has too many images, or images of another shape.
  template <class Batch>
    requires(std::derived_from<Batch, xt::xcontainer<Batch>> &&
             Batch::static_layout == xt::layout_type::row_major)
  Result operator()(const Batch& batch) & {
    require_fit({batch.shape().data(), batch.dimension()});
    const T* from = batch.data();
    for (const Buffer& own : buffers_) {
      if (from == own->data() && batch.size() > 0) reject("it cannot take its own result");
    }
    const Buffer result = free_buffer();
    T* to = result->data();
    to_[0] = batch.shape()[0];
    for (std::size_t image = 0; image < to_[0]; ++image) {
      const Draw draw{.top = random_.below(padded(height()) - options_.height + 1),
                      .left = random_.below(padded(width()) - options_.width + 1),
                      .flip = random_.below(2) == 1 && options_.flip};
      for (std::size_t plane = 0; plane < planes_; ++plane, from += height() * width()) {
        to = crop(from, draw, to);
      }
    }
    const auto size = static_cast<std::size_t>(to - result->data());
    return {Storage(static_cast<const T*>(result->data()), size, result), to_};
  }

 private:
  static constexpr std::size_t most_padding = std::size_t{1} << 24;

  /// The corner of a crop is counted from that of the padded image.
  struct Draw {
    std::size_t top;
    std::size_t left;
    bool flip;
  };

  /// One that no result refers to, so that two views of a batch do not overwrite each other.
  Buffer free_buffer() {
    for (const Buffer& buffer : buffers_) {
      if (buffer.use_count() == 1) return buffer;
    }
    return buffers_.emplace_back(std::make_shared<xt::uvector<T>>(buffers_.front()->size()));
  }

  std::size_t height() const { return from_[from_.size() - 2]; }
  std::size_t width() const { return from_.back(); }
  std::size_t padded(std::size_t extent) const { return extent + 2 * options_.padding; }

  /// Writes one plane, and returns its end.
  T* crop(const T* plane, const Draw& draw, T* to) const {
    const std::size_t padding = options_.padding;
    const std::size_t first = std::max(draw.left, padding);
    const std::size_t last = std::min(draw.left + options_.width, padding + width());
    for (std::size_t y = draw.top; y < draw.top + options_.height; ++y, to += options_.width) {
      std::fill_n(to, options_.width, T{});
      if (y < padding || y >= padding + height() || first >= last) continue;
      std::copy_n(plane + (y - padding) * width() + (first - padding), last - first,
                  to + (first - draw.left));
      if (draw.flip) std::reverse(to, to + options_.width);
    }
    return to;
  }

  void require_fit(std::span<const std::size_t> shape) const {
    if (shape.size() == from_.size() && shape[0] <= from_[0] &&
        std::ranges::equal(shape.subspan(1), std::span(from_).subspan(1))) {
      return;
    }
    reject("it takes batches of up to " + detail::text_of_shape(from_) + "; got " +
           detail::text_of_shape(shape));
  }

  [[noreturn]] static void reject(const std::string& cause) {
    detail::fail<DataError>("Augmenter: " + cause);
  }

  Augmentation options_;
  std::vector<std::size_t> from_;  // the shape of the largest batch
  typename Dense::Shape to_;       // that of the latest result
  std::size_t planes_ = 1;
  detail::SplitMix random_{0};
  std::vector<Buffer> buffers_;
};

template <class Images>
Augmenter(std::size_t, std::uint64_t, const Images&, const Augmentation&)
    -> Augmenter<std::remove_const_t<typename Images::value_type>>;

}  // namespace TENON_NAMESPACE::datasets
