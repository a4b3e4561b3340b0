#pragma once

#include <algorithm>

#include <tenon/cpu/convolution/geometry.hpp>
#include <tenon/cpu/gemm/blocking.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Cuts a response into *patches*: areas that are worked on in cache. Each is whole images, whole
/// rows of one, or part of a row. They are numbered by bunch of images, by rows and by columns.
class Patches {
 public:
  /// The first of even patches of at most `most` square tiles.
  template <class Arch>
  static constexpr Area first_of(const Geometry& g, Index most, Index tile = 1) {
    using Blocking = GemmBlocking<Arch, float>;
    const auto even = [](Index size, Index limit, Index unit) {
      return (std::min)(size, Blocking::even_step(size, limit, unit));
    };
    const Index height = pieces(g.down.places, tile);
    const Index width = pieces(g.across.places, tile);
    // Pieces of a sequence that start at whole vectors can be finished while they are in cache.
    const Index unit = tile == 1 ? Blocking::lanes : 1;
    const Index columns = width <= most ? width : even(width, most / unit * unit, unit);
    const Index rows = columns < width ? 1 : even(height, most / columns, 1);
    const Index images = height * width <= most ? even(g.images, most / (height * width), 1) : 1;
    return {{0, images}, {0, rows * tile}, {0, columns * tile}};
  }

  /// The same for at most `most` places, or fewer if that keeps what the filter covers within
  /// `largest`. It is empty if that leaves too few to be worth having.
  template <class Arch>
  static constexpr Area fitting(const Geometry& g, Index most, Index largest) {
    for (; most >= 24; most = most * 3 / 4) {
      const Area first = first_of<Arch>(g, most);
      const auto [images, rows, columns] = g.under(first);
      if (rows.size() <= largest / columns.size() / images.size()) return first;
    }
    return {};
  }

  /// What a patch of one row or of whole rows is of each plane.
  static constexpr Interval in_plane(const Geometry& g, const Area& patch) {
    const Index width = g.across.places;
    const Index last_row = (std::min)(patch.rows.end, g.down.places) - 1;
    return {patch.rows.begin * width + patch.columns.begin,
            last_row * width + (std::min)(patch.columns.end, width)};
  }

  /// Patches reach beyond the response where it is not whole tiles.
  Patches(const Geometry& g, const Area& first, Index tile = 1)
      : g_(g),
        first_(first),
        tile_(tile),
        per_row_(pieces(g.across.places, first.columns.end)),
        per_bunch_(pieces(g.down.places, first.rows.end) * per_row_) {}

  Index count() const { return pieces(g_.images, first_.images.end) * per_bunch_; }
  Index per_bunch() const { return per_bunch_; }

  Area operator[](Index number) const {
    const auto piece = [](Index i, Interval first, Index limit) {
      return Interval::from(i * first.end, first.end, limit);
    };
    return {piece(number / per_bunch_, first_.images, g_.images),
            piece(number % per_bunch_ / per_row_, first_.rows, round_up(g_.down.places, tile_)),
            piece(number % per_row_, first_.columns, round_up(g_.across.places, tile_))};
  }

  /// Whether a job's epilogue can run on each patch by itself.
  bool can_finish_each(const auto& job) const {
    if (per_row_ > 1) return g_.down.places == 1 && job.can_finish_by(first_.columns.end);
    return job.can_finish_by(first_.rows.end * g_.across.places);
  }

 private:
  static constexpr Index pieces(Index length, Index piece) { return (length + piece - 1) / piece; }

  const Geometry& g_;
  Area first_;
  Index tile_;
  Index per_row_;
  Index per_bunch_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
