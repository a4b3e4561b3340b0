#pragma once

#include <algorithm>
#include <cstddef>

#include <tenon/cpu/convolution/geometry.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A convolution of constant sizes, by its definition. It packs nothing and so needs no scratch,
/// and its code is a few hundred bytes. Offsets have the processor's own width, which Index may
/// not.
template <class T, Geometry G>
class PlainConvolution {
 public:
  /// `a` and `b` are the two parts that are not the result, in order.
  TENON_NOINLINE static void run(const T* a, const T* b, T* result) {
    if constexpr (G.result == Convolution::response) {
      for_each_place<block>([=](const Place& at) TENON_INLINE_LAMBDA {
        T sums[std::size_t{block}]{};
        for_each_tap(at, [&](Offset pixel, Offset weight) TENON_INLINE_LAMBDA {
          TENON_UNROLL(8)
          for (Offset k = 0; k < block; ++k) sums[k] += a[pixel] * b[weight + k * depth];
        });
        TENON_UNROLL(8)
        for (Offset k = 0; k < block; ++k) result[at.response + k * places] = sums[k];
      });
    } else {
      constexpr bool makes_image = G.result == Convolution::image;
      std::fill_n(result, G.groups * (makes_image ? G.images * inputs * plane : outputs * depth),
                  T{});
      for_each_place<1>([=](const Place& at) TENON_INLINE_LAMBDA {
        for_each_tap(at, [&, response = b[at.response]](Offset pixel, Offset weight) {
          result[makes_image ? pixel : weight] += a[makes_image ? weight : pixel] * response;
        });
      });
    }
  }

 private:
  using Offset = std::ptrdiff_t;

  static constexpr Offset inputs{G.inputs};
  static constexpr Offset outputs{G.outputs};
  static constexpr Offset taps{G.taps()};
  static constexpr Offset places{G.places()};
  static constexpr Offset plane{G.down.length * G.across.length};
  static constexpr Offset depth = inputs * taps;

  /// How many outputs share each load of a pixel.
  static constexpr Offset block = [] {
    Offset count = 8;
    while (outputs % count != 0) --count;
    return count;
  }();

  /// An element of the response, with the first of the pixels and of the weights that it is tied
  /// to.
  struct Place {
    Offset response;
    Offset image;
    Offset filter;
    Offset top;  // of the filter within a plane, or in its padding
    Offset left;
  };

  /// Takes every `Step`th output.
  template <Offset Step>
  TENON_INLINE static void for_each_place(const auto& visit) {
    for (Offset part = 0; part < Offset{G.images * G.groups}; ++part) {
      for (Offset k = 0; k < outputs; k += Step) {
        const Offset filter = (part % Offset{G.groups} * outputs + k) * depth;
        Offset response = (part * outputs + k) * places;
        for (Offset y = 0; y < Offset{G.down.places}; ++y) {
          for (Offset x = 0; x < Offset{G.across.places}; ++x) {
            visit(Place{response++, part * inputs * plane, filter,
                        y * Offset{G.down.stride} - Offset{G.down.padding},
                        x * Offset{G.across.stride} - Offset{G.across.padding}});
          }
        }
      }
    }
  }

  /// Calls `visit(pixel, weight)` for each weight that is not over padding.
  TENON_INLINE static void for_each_tap(const Place& at, const auto& visit) {
    constexpr Offset width{G.across.length};
    for (Offset i = 0; i < Offset{G.down.taps}; ++i) {
      const Offset row = at.top + i * Offset{G.down.dilation};
      if (row < 0 || row >= Offset{G.down.length}) continue;
      for (Offset j = 0; j < Offset{G.across.taps}; ++j) {
        const Offset column = at.left + j * Offset{G.across.dilation};
        if (column < 0 || column >= width) continue;
        for (Offset c = 0; c < inputs; ++c) {
          visit(at.image + c * plane + row * width + column,
                at.filter + c * taps + i * Offset{G.across.taps} + j);
        }
      }
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
