#pragma once

#include <algorithm>

#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/convolution/unfolded.hpp>
#include <tenon/cpu/gemm.hpp>

namespace tenon::detail::cpu {

/// The three passes as matrix products, where X and Y are the unfolded image and response:
///
///   Y = W X        X = W^T Y        W = Y X^T
///
/// X and Y exist only as blocks that stay in L2. The columns of a block are part of one image, or
/// several whole ones, so that small images still make long rows.
template <class Arch, class T>
class ConvolutionByProducts {
  using Blocking = GemmBlocking<Arch, T>;
  using Matrix = Unfolded<Arch, T>;
  using enum Convolution::Part;

 public:
  /// Enough for every n up to the bound.
  static constexpr Index scratch_bytes(const Convolution& sizes, Index bound) {
    const Blocks blocks(sizes, bound);
    const Index x = Unfolding(sizes, image, bound).rows();
    const Index y = Unfolding(sizes, response, bound).rows();
    const GemmSizes products[] = {{x, blocks.columns, (std::min)(y, block_rows)},
                                  {y, (std::min)(x, block_rows), blocks.columns},
                                  {y, blocks.columns, (std::min)(x, block_rows)}};
    return (blocks.of_image + blocks.of_response) * Blocking::element_bytes +
           gemm_scratch_bytes<Arch, T>(products[sizes.result]);
  }

  explicit ConvolutionByProducts(const ConvolutionJob<Arch, T>& job) : job_(job) {
    const Blocks blocks(job.sizes, job.launch.frame.n);
    image_block_ = static_cast<T*>(job.launch.scratch);
    response_block_ = image_block_ + blocks.of_image;
    gemm_scratch_ = response_block_ + blocks.of_response;
  }

  void run() const {
    const Convolution::Part result = job_.sizes.result;
    if (result == filter) job_.clear_result();
    for (Index group = 0; group < job_.sizes.sliding.groups; ++group) {
      const Matrix x(job_.unfolding(image), job_.data(image), group);
      const Matrix y(job_.unfolding(response), job_.data(response), group);
      T* const w = job_.data(filter) + group * y.rows() * x.rows();
      const MatrixRef<T> weights{w, x.rows(), 1};
      for_each_piece(y.places(), [&](const Piece& piece) {
        if (result == filter) {
          add_to_filter(x, y, w, piece.columns);
        } else if (result == response) {
          transform(weights, x, image_block_, y, response_block_, piece);
          job_.finish(piece.images, channels_of(y, group), piece.places);
        } else {
          transform(weights.transposed(), y, response_block_, x, image_block_, piece);
          if (piece.places.end < y.places()) return;
          job_.finish(piece.images, channels_of(x, group), {0, x.plane()});
        }
      });
    }
    if (result == filter) job_.finish_all();
  }

 private:
  static constexpr Index block_columns =
      Blocking::lanes * Blocking::element_bytes >= 64 ? 256 : 128;
  static constexpr Index block_rows = Blocking::slab_elements / 2 / block_columns;
  static_assert(block_rows % Blocking::panel_columns == 0);

  /// The elements of scratch that a block of X and a block of Y need.
  struct Blocks {
    Index columns;
    Index of_image;
    Index of_response;

    constexpr Blocks(const Convolution& sizes, Index n)
        : columns((std::min)(block_columns, sizes.shapes[response].without(0b10).volume_at(n))),
          of_image(elements(Unfolding(sizes, image, n))),
          of_response(elements(Unfolding(sizes, response, n))) {}

    constexpr Index elements(const Unfolding& matrix) const {
      return round_up((std::min)(matrix.rows(), block_rows) * Matrix::pitch_for(columns),
                      memory_alignment / Blocking::element_bytes);
    }
  };

  struct Piece {
    Interval images;
    Interval places;  // within each of the images
    Interval columns;
  };

  static Interval channels_of(const Matrix& matrix, Index group) {
    return {group * matrix.channels(), (group + 1) * matrix.channels()};
  }

  void for_each_piece(Index places, const auto& visit) const {
    const Index together = (std::max)(Index{1}, block_columns / places);
    const Index step = Blocking::even_step(places, block_columns, Blocking::panel_columns);
    for (Index first = 0; first < job_.images; first += together) {
      const auto images = Interval::from(first, together, job_.images);
      for (Index place = 0; place < places; place += step) {
        const auto within = Interval::from(place, step, places);
        visit(Piece{
            images, within, {first * places + place, (images.end - 1) * places + within.end}});
      }
    }
  }

  static void for_each_block(const Matrix& matrix, Index most_rows, Index unit, const auto& visit) {
    const Index step = Blocking::even_step(matrix.rows(), most_rows, unit);
    for (Index row = 0; row < matrix.rows(); row += step) {
      visit(Interval::from(row, step, matrix.rows()));
    }
  }

  /// to = weights * from, on one piece.
  TENON_NOINLINE void transform(MatrixRef<T> weights, const Matrix& from, T* from_block,
                                const Matrix& to, T* to_block, const Piece& piece) const {
    const Interval columns = piece.columns;
    const bool in_place = to.holds(columns);
    if (!in_place && piece.places.begin == 0) to.clear(piece.images);
    for_each_block(to, in_place ? to.rows() : block_rows, 1, [&](Interval rows) {
      MatrixTarget<T> target = in_place
                                   ? to.in_place(rows.begin, columns)
                                   : MatrixTarget<T>{to_block, Matrix::pitch_for(columns.size())};
      for_each_block(from, block_rows, 1, [&](Interval depth) {
        gemm<Arch>({rows.size(), columns.size(), depth.size()},
                   weights.from(rows.begin, depth.begin), from.read(depth, columns, from_block),
                   target, gemm_scratch_);
        target.accumulate = true;
      });
      if (!in_place) to.add(rows, columns, to_block);
    });
  }

  void add_to_filter(const Matrix& x, const Matrix& y, T* w, Interval columns) const {
    for_each_block(y, y.holds(columns) ? y.rows() : block_rows, 1, [&](Interval outputs) {
      const MatrixRef<T> left = y.read(outputs, columns, response_block_);
      for_each_block(x, block_rows, Blocking::panel_columns, [&](Interval taps) {
        const MatrixTarget<T> target{w + outputs.begin * x.rows() + taps.begin, x.rows(), true};
        gemm<Arch>({outputs.size(), taps.size(), columns.size()}, left,
                   x.read(taps, columns, image_block_).transposed(), target, gemm_scratch_);
      });
    });
  }

  const ConvolutionJob<Arch, T>& job_;
  T* image_block_;
  T* response_block_;
  T* gemm_scratch_;
};

}  // namespace tenon::detail::cpu
