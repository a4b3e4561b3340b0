#pragma once

#include <cstdint>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/narrow/quads.hpp>

// Where a product of quads takes two multiplications, the second only widens the first's sums from
// 16 bits to 32. A *chain* is a run of a panel's steps that are added in 16 bits, and widened once.
//
// Those additions wrap, which does no harm if the end result fits. With 128 taken from each element
// on the left it does, so long as the magnitudes on the right add up to less than 256.
namespace TENON_NAMESPACE::detail::cpu {

/// A panel of quads, cut into chains.
template <class Arch>
class ChainedPanel {
  using Dot = QuadDot<Arch>;
  using Shorts = Dot::Shorts;
  using Shape = IntegerTile<Arch, Dot>;
  static constexpr int vectors = Shape::vectors;

 public:
  /// What the tiles take from each element on the left.
  static constexpr std::int32_t centre = 128;

  struct Chain {
    Shorts start[vectors];  // takes the centre's share away
    Index steps;
  };

  /// `room` holds a Chain for each step, of which there is at least one.
  TENON_NOINLINE ChainedPanel(const std::int32_t* panel, Index steps, Chain* room)
      : panel_(panel), first_(room), end_(room) {
    const Ints<Arch> ones(0x01010101);
    const Ints<Arch> centres(std::int32_t(0x01010101U * centre));
    Chain chain{};
    Shorts magnitudes[vectors]{};
    for (Index step = 0; step < steps; ++step, ++chain.steps, panel += Shape::columns) {
      const auto left = Ints<Arch>::load_aligned(panel);
      const auto right = Ints<Arch>::load_aligned(panel + Shape::lanes);
      const Shorts own[] = {Dot::halves(ones, absolute_bytes(left)),
                            Dot::halves(ones, absolute_bytes(right))};
      magnitudes[0] += own[0];
      magnitudes[1] += own[1];
      if (xsimd::any(xsimd::max(magnitudes[0], magnitudes[1]) > Shorts(255))) {
        *end_++ = std::exchange(chain, {});
        magnitudes[0] = own[0];
        magnitudes[1] = own[1];
      }
      chain.start[0] -= Dot::halves(centres, left);
      chain.start[1] -= Dot::halves(centres, right);
    }
    *end_++ = chain;
  }

  /// The products of a strip, less the centre, with the panel.
  TENON_INLINE Shape tile(const std::int32_t* strip, Index stride) const {
    Shape tile{};
    const std::int32_t* panel = panel_;
    for (const Chain* chain = first_; chain != end_; ++chain) {
      Shorts sums[Shape::rows][vectors];
      const std::int32_t* const end = strip + chain->steps;
      Shape::step(sums, strip, stride, panel,
                  [&](const Shorts& /*none*/, int v, auto a, auto b)
                      TENON_INLINE_LAMBDA { return pinned(chain->start[v] + Dot::halves(a, b)); });
      while (strip != end) {
        Shape::step(sums, strip, stride, panel,
                    [](Shorts sum, int /*v*/, auto a, auto b)
                        TENON_INLINE_LAMBDA { return Dot::add_halves(sum, a, b); });
      }
      auto* const wide = pinned(+tile.sums);  // no register is left for any of these
      TENON_UNROLL(16)
      for (int i = 0; i < Shape::rows * vectors; ++i) {
        auto& total = wide[i / vectors][i % vectors];
        total = Dot::plus_widened(total, sums[i / vectors][i % vectors]);
      }
    }
    return tile;
  }

 private:
  const std::int32_t* panel_;
  Chain* first_;
  Chain* end_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
