#pragma once

#include <algorithm>

#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/convolution/pointwise.hpp>
#include <tenon/cpu/convolution/unfolded.hpp>
#include <tenon/cpu/gemm.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The three passes as matrix products, where X and Y are the unfolded image and response:
///
///   Y = W X        X = W^T Y        W = Y X^T
///
/// X and Y exist only as blocks that stay in L2. The columns of a block are part of one image, or
/// several whole ones, so that small images still make long rows.
template <class Arch, class T>
class ConvolutionByProducts {
  using Blocking = GemmBlocking<Arch, T>;
  using Job = ConvolutionJob<Arch, T>;
  using Pointwise = PointwiseConvolution<Arch, T>;
  using Matrix = Unfolded<Arch, T>;
  using enum Convolution::Part;

 public:
  /// Enough for every n up to the bound.
  static constexpr Index scratch_bytes(const Convolution& sizes, Sizes bound) {
    const Blocks blocks(sizes, bound);
    const Index x = Unfolding({sizes, bound}, image).rows();
    const Index y = Unfolding({sizes, bound}, response).rows();
    const GemmSizes products[] = {{x, blocks.columns, (std::min)(y, block_rows)},
                                  {y, (std::min)(x, block_rows), blocks.columns},
                                  {y, blocks.columns, (std::min)(x, block_rows)}};
    const Geometry largest(sizes, bound);
    const Index pointwise = largest.taps() == 1 ? Pointwise::scratch_bytes(largest) : 0;
    return (std::max)(pointwise, (blocks.of_image + blocks.of_response) * Blocking::element_bytes +
                                     gemm_scratch_bytes<Arch, T>(products[sizes.result]));
  }

  static void run(const Job& job) {
    if (Pointwise::suits(job)) return Pointwise::run(job);
    const bool makes_filter = job.sizes.result == filter;
    if (makes_filter) job.clear_result();
    const Index shares = ConvolutionByProducts(job).shares_of_group();
    job.share(job.geometry.groups * shares, [shares](const Job& own, Interval run) {
      for_each_row(run, shares, shares, [&](Index group, Interval some) {
        ConvolutionByProducts(own).run_group(group, some);
      });
    });
    if (makes_filter) job.finish_all();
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

    constexpr Blocks(const Convolution& sizes, Sizes n)
        : columns((std::min)(block_columns,
                             sizes.shapes[response][0].at(n) * Geometry(sizes, n).places())),
          of_image(elements(Unfolding({sizes, n}, image))),
          of_response(elements(Unfolding({sizes, n}, response))) {}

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

  TENON_NOINLINE explicit ConvolutionByProducts(const Job& job)
      : job_(job),
        places_(job.geometry.places()),
        together_((std::max)(Index{1}, block_columns / places_)),
        step_(Blocking::even_step(places_, block_columns, Blocking::panel_columns)),
        per_image_(round_up(places_, step_) / step_) {
    const Blocks blocks(job.sizes, job.launch.frame.n);
    image_block_ = static_cast<T*>(job.launch.scratch);
    response_block_ = image_block_ + blocks.of_image;
    gemm_scratch_ = response_block_ + blocks.of_response;
  }

  Index pieces() const {
    return round_up(job_.geometry.images, together_) / together_ * per_image_;
  }

  Piece piece(Index number) const {
    const Index first = number / per_image_ * together_;
    const auto images = Interval::from(first, together_, job_.geometry.images);
    const auto within = Interval::from(number % per_image_ * step_, step_, places_);
    return {
        images, within, {first * places_ + within.begin, (images.end - 1) * places_ + within.end}};
  }

  /// Whether a piece gives the same places of the result, and nothing else of it.
  bool pieces_are_final() const {
    return job_.sizes.result == response || job_.geometry.is_plain();
  }

  /// What a thread can do by itself is a piece, all the pieces of an image, or for the filter a
  /// panel of its columns.
  Index pieces_of_share() const {
    return pieces_are_final() && job_.can_finish_by(step_) ? 1 : per_image_;
  }

  Index shares_of_group() const {
    if (job_.sizes.result != filter) return pieces() / pieces_of_share();
    const Index columns = job_.geometry.inputs * job_.geometry.taps();
    return round_up(columns, Blocking::panel_columns) / Blocking::panel_columns;
  }

  TENON_NOINLINE void run_group(Index group, Interval shares) const {
    const Matrix x(job_.unfolding(image), job_.data(image), group);
    const Matrix y(job_.unfolding(response), job_.data(response), group);
    T* const w = job_.data(filter) + group * y.rows() * x.rows();
    if (job_.sizes.result == filter) {
      const Interval taps{shares.begin * Blocking::panel_columns,
                          (std::min)(shares.end * Blocking::panel_columns, x.rows())};
      for (Index i = 0; i < pieces(); ++i) add_to_filter(x, y, w, taps, piece(i).columns);
      return;
    }
    const MatrixRef<T> weights{w, x.rows(), 1};
    const Matrix& made = job_.sizes.result == response ? y : x;
    const Index each = pieces_of_share();
    for (Index i = shares.begin * each; i < shares.end * each; ++i) {
      const Piece at = piece(i);
      if (job_.sizes.result == response) {
        transform(weights, x, image_block_, y, response_block_, at);
      } else {
        transform(weights.transposed(), y, response_block_, x, image_block_, at);
      }
      if (!pieces_are_final() && at.places.end < places_) continue;
      job_.finish(at.images, channels_of(made, group),
                  pieces_are_final() ? at.places : Interval{0, made.plane()});
    }
  }

  static void for_each_block(Interval rows, Index most_rows, Index unit, const auto& visit) {
    const Index step = Blocking::even_step(rows.size(), most_rows, unit);
    for (Index row = rows.begin; row < rows.end; row += step) {
      visit(Interval::from(row, step, rows.end));
    }
  }

  /// to = weights * from, on one piece.
  TENON_NOINLINE void transform(MatrixRef<T> weights, const Matrix& from, T* from_block,
                                const Matrix& to, T* to_block, const Piece& piece) const {
    const Interval columns = piece.columns;
    const bool in_place = to.holds(columns);
    if (!in_place && piece.places.begin == 0) to.clear(piece.images);
    for_each_block({0, to.rows()}, in_place ? to.rows() : block_rows, 1, [&](Interval rows) {
      MatrixTarget<T> target = in_place
                                   ? to.in_place(rows.begin, columns)
                                   : MatrixTarget<T>{to_block, Matrix::pitch_for(columns.size())};
      for_each_block({0, from.rows()}, block_rows, 1, [&](Interval depth) {
        gemm<Arch>({rows.size(), columns.size(), depth.size()},
                   weights.from(rows.begin, depth.begin), from.read(depth, columns, from_block),
                   target, gemm_scratch_);
        target.accumulate = true;
      });
      if (!in_place) to.add(rows, columns, to_block);
    });
  }

  void add_to_filter(const Matrix& x, const Matrix& y, T* w, Interval all_taps,
                     Interval columns) const {
    for_each_block(
        {0, y.rows()}, y.holds(columns) ? y.rows() : block_rows, 1, [&](Interval outputs) {
          const MatrixRef<T> left = y.read(outputs, columns, response_block_);
          for_each_block(all_taps, block_rows, Blocking::panel_columns, [&](Interval taps) {
            const MatrixTarget<T> target{w + outputs.begin * x.rows() + taps.begin, x.rows(), true};
            gemm<Arch>({outputs.size(), taps.size(), columns.size()}, left,
                       x.read(taps, columns, image_block_).transposed(), target, gemm_scratch_);
          });
        });
  }

  const Job& job_;
  Index places_;
  Index together_;   // images in a piece
  Index step_;       // places of an image in a piece
  Index per_image_;  // pieces
  T* image_block_;
  T* response_block_;
  T* gemm_scratch_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
