#pragma once

#include <algorithm>
#include <cstdint>

#include <tenon/cpu/convolution/method.hpp>
#include <tenon/cpu/convolution/toom_cook.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Winograd's minimal filtering at stride 1, in tiles of 4 x 4 or 2 x 2 places for a 3 x 3 filter
/// and of 4 x 4 for a 5 x 5 one. They take 4, 2.25 and 6.25 times fewer products.
///
/// A transformed patch is laid out by panel, point and tile, and a block by point and deep channel.
template <class Arch>
class WinogradMethod final : public PatchMethod<Arch> {
  using enum Convolution::Part;
  static constexpr Index width = Panel<Arch>::width;

 public:
  /// The side of the tiles that should be fastest, or 0 if the direct method should be.
  static constexpr Index best_tile(const Geometry& g) {
    const Index taps = g.down.taps;
    const auto fits = [taps](const SlidingAxis& axis) {
      return axis.taps == taps && axis.stride == 1 && axis.dilation == 1;
    };
    if ((taps != 3 && taps != 5) || !fits(g.down) || !fits(g.across)) return 0;
    if (g.inputs < 16 || g.outputs < 16 || deep_channels(g) > 2048) return 0;
    // In multiply-adds. To fetch or transform a weight costs about 8, and an activation about 12.
    const auto pairs = double(deep_channels(g) * Panel<Arch>::padded(wide_channels(g)));
    const auto channels = double(Panel<Arch>::padded(g.inputs) + Panel<Arch>::padded(g.outputs));
    double least = 0.9 * double(g.taps()) * pairs * double(g.images * g.places() + 8);
    Index best = 0;
    for (Index tile = taps - 1; tile <= 4; tile += 2) {
      const Index area = round_up(g.down.places, tile) * round_up(g.across.places, tile);
      const double tiles = double(g.images * area) / double(tile * tile);
      const double patches = tiles / double(cutting(g, tile).tiles());
      const double cost =
          double(points_of(g, tile)) * (pairs * (tiles + 8 * patches) + 12 * tiles * channels);
      if (cost >= least) continue;
      least = cost;
      best = tile;
    }
    return best;
  }

  static constexpr Cutting cutting(const Geometry& g, Index tile) {
    const Index points = points_of(g, tile);
    const Index deep = deep_channels(g);
    Cutting c{.tile = tile};
    c.chunk = GemmBlocking<Arch, float>::even_step(deep, 64, width);
    c.chunk = (std::min)(c.chunk, deep);
    c.block = points * pitch_for(c.chunk);
    // A patch should stay in L2, but each one reads all the weights, so it needs tiles enough.
    const Index panels = Panel<Arch>::count_for(g.result == filter ? c.chunk : deep);
    const Index of_tile = (panels + 1) * points * width;
    const Index room = (std::max)(Index{320} * 1024, 2 * g.inputs * g.outputs);
    const Index least = std::clamp<Index>(room / of_tile, 4, 32);
    c.patch = Patches::first_of<Arch>(g, std::clamp<Index>(64 * 1024 / of_tile, least, 64), tile);
    const Index tiles = c.tiles();
    c.sums = points * pitch_for(tiles);
    c.source = panels * c.sums;
    c.staging = (std::max)(g.under(c.patch).size(), c.chunk * g.taps()) * width;
    c.table = (std::max)(tiles, c.chunk);
    return c;
  }

  void load(const PatchWork& work, const Planes<Arch>& deep) const override {
    const Tiling tiling(work);
    const Index next_panel = tiling.points * tiling.pitch;
    for (Index first = 0; first < deep.channels; first += width) {
      to_points(work, work.geometry.result == image ? response : image,
                deep.only(Interval::from(first, width, deep.channels)),
                work.source + first / width * next_panel);
    }
    for (Index tile = 0; tile < tiling.tiles; ++tile) work.rows[tile] = std::int32_t(tile * width);
    for (Index c = 0; c < work.cutting.chunk; ++c) {
      work.steps[c] = std::int32_t(c / width * next_panel + c % width);
    }
  }

  void pack(const PatchWork& work, const FilterBlock<Arch>& from, float* block) const override {
    from.pack(work.staging);
    transforms(work).there[filter](staged_taps(work), points_of_block(work, block), from.deep,
                                   Panel<Arch>::used_by(from.wide));
  }

  void multiply(const PatchWork& work, Interval chunk, Index wide, const float* block,
                bool streams) const override {
    const Tiling tiling(work);
    const float* const a = work.source + chunk.begin / width * tiling.points * tiling.pitch;
    for (Index p = 0; p < tiling.points; ++p) {
      multiply_panel<Arch>({a + p * tiling.pitch, work.rows, tiling.tiles, work.steps, chunk.size(),
                            block + p * pitch_for(work.cutting.chunk), work.sums + p * tiling.pitch,
                            wide, chunk.begin > 0, streams});
    }
  }

  void store(const PatchWork& work, const Planes<Arch>& wide, bool accumulate) const override {
    const Convolution::Part part = work.geometry.result;
    const Area area = work.made();
    if (part == image) std::fill_n(work.staging, area.size() * width, 0.F);
    transform_patch(work, area, work.sums, wide.channels, transforms(work).back[part], true);
    wide.separate(area, work.staging, accumulate);
  }

  void gather(const PatchWork& work, const Planes<Arch>& wide, Index deep,
              float* block) const override {
    const Tiling tiling(work);
    to_points(work, response, wide, work.sums);
    for (Index p = 0; p < tiling.points; ++p) {
      multiply_panel<Arch>({work.source + p * tiling.pitch, work.steps, deep, work.rows,
                            tiling.tiles, work.sums + p * tiling.pitch,
                            block + p * pitch_for(work.cutting.chunk), wide.channels, true});
    }
  }

  void unpack(const PatchWork& work, float* block, const FilterBlock<Arch>& to) const override {
    transforms(work).back[filter](points_of_block(work, block), staged_taps(work), to.deep,
                                  Panel<Arch>::used_by(to.wide));
    to.unpack(work.staging);
  }

 private:
  static constexpr Index points_of(const Geometry& g, Index tile) {
    return (tile + g.down.taps - 1) * (tile + g.down.taps - 1);
  }

  /// The distance between points that have this many panels each. It is odd, or else the points of
  /// a tile could compete for one set of the cache.
  static constexpr Index pitch_for(Index count) { return (count | 1) * width; }

  struct Tiling {
    Index side;  // of the square of points
    Index points;
    Index tiles;
    Index pitch;

    explicit Tiling(const PatchWork& work)
        : side(work.cutting.tile + work.geometry.down.taps - 1),
          points(side * side),
          tiles(work.patch.size() / (work.cutting.tile * work.cutting.tile)),
          pitch(pitch_for(tiles)) {}
  };

  /// By part.
  struct Transforms {
    TileTransform there[3];
    TileTransform back[3];
  };

  template <int Tile, int Taps, int Points = Tile + Taps - 1,
            class Image = PointTransform<Arch, image, Points, Points>,
            class Filter = PointTransform<Arch, filter, Points, Taps>,
            class Response = PointTransform<Arch, response, Points, Tile>>
  static constexpr Transforms transforms_for{
      {Image::template run<false>, Filter::template run<false>, Response::template run<false>},
      {Image::template run<true>, Filter::template run<true>, Response::template run<true>}};

  static const Transforms& transforms(const PatchWork& work) {
    if (work.geometry.down.taps == 5) return transforms_for<4, 5>;
    return work.cutting.tile == 4 ? transforms_for<4, 3> : transforms_for<2, 3>;
  }

  static Tiles staged_taps(const PatchWork& work) {
    const Index taps = work.geometry.down.taps;
    return {work.staging, taps * width, width, taps * taps * width};
  }

  static Tiles points_of_block(const PatchWork& work, float* block) {
    const Index pitch = pitch_for(work.cutting.chunk);
    return {block, Tiling(work).side * pitch, pitch, width};
  }

  static void to_points(const PatchWork& work, Convolution::Part part, const Planes<Arch>& from,
                        float* to) {
    const Area area = part == image ? work.window() : work.patch;
    from.interleave(area, work.staging);
    transform_patch(work, area, to, from.channels, transforms(work).there[part], false);
  }

  /// From the staged area to the points, or back.
  TENON_NOINLINE static void transform_patch(const PatchWork& work, const Area& area, float* points,
                                             Index channels, TileTransform transform, bool back) {
    const Tiling tiling(work);
    const Index tile = work.cutting.tile;
    const Index count = work.patch.columns.size() / tile;
    const Index line = area.columns.size() * width;
    Tiles at_points{points, tiling.side * tiling.pitch, tiling.pitch, width};
    for (Index n = 0; n < area.images.size(); ++n) {
      for (Index y = 0; y < work.patch.rows.size(); y += tile) {
        const Tiles staged{work.staging + (n * area.rows.size() + y) * line, line, width,
                           tile * width};
        transform(back ? at_points : staged, back ? staged : at_points, count,
                  Panel<Arch>::used_by(channels));
        at_points.data += count * width;
      }
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
