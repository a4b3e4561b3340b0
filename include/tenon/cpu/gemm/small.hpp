#pragma once

// Products of a few microseconds at most, whose sizes and strides are constants. All of this is
// inlined where they are known, so nothing is left to decide at run time.

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/matrix_vector.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/simd/registers.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Whether a product needs no blocking for the caches, and is so short that the bookkeeping of
/// `gemm` would show. If so, all of b packs into the scratch that `gemm` would have.
template <class Arch, class T>
constexpr bool is_small_product(GemmSizes sizes) {
  using Blocking = GemmBlocking<Arch, T>;
  const auto [rows, columns, depth] = sizes;
  constexpr Index most_elements = 4 * Blocking::l1_elements;
  if ((std::min)({rows, columns, depth}) == 0 || rows * columns > most_elements) return false;
  if (depth > Blocking::max_slab_depth || columns > Blocking::max_slab_columns) return false;
  const Index padded = depth * round_up(columns, Blocking::lanes);
  return padded <= most_elements && rows * padded <= 64 * 64 * 64;
}

/// Element I of the four at `quad`, in every lane. AVX loads the four once and shuffles them, which
/// leaves more of its two loads a cycle to the other operand.
template <class Arch, int I, class T>
TENON_INLINE xsimd::batch<T, Arch> spread_from_four(const T* quad) {
#if XSIMD_WITH_AVX
  if constexpr (std::derived_from<Arch, xsimd::avx> && std::same_as<T, float>) {
    return _mm256_permute_ps(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(quad)), I * 0x55);
  }
#endif
  return xsimd::batch<T, Arch>(quad[I]);
}

/// c = a * b for a dense c, as sums of the rows of b.
template <class Arch, class T, Index Rows, Index Columns, Index Depth>
class SmallProduct {
  using Blocking = GemmBlocking<Arch, T>;
  using Batch = xsimd::batch<T, Arch>;
  static constexpr Index lanes = Blocking::lanes;
  static constexpr Index panel_columns = Blocking::panel_columns;

 public:
  /// The rows of b are contiguous.
  TENON_INLINE static void run(MatrixRef<T> a, MatrixRef<T> b, T* c) {
    run_strips<false>(a, {b.data, b.row_stride, panel_columns}, c);
  }

  /// b is as `pack_whole` writes it.
  TENON_INLINE static void run_packed(MatrixRef<T> a, const T* b, T* c) {
    run_strips<true>(a, {b, panel_columns, Depth * panel_columns}, c);
  }

 private:
  struct Panels {
    const T* data;
    Index row_stride;
    Index panel_stride;

    TENON_INLINE Panels from(Index column) const {
      return {data + column / panel_columns * panel_stride, row_stride, panel_stride};
    }
  };

  /// How many sums must be under way to keep two units busy, when each takes four cycles.
  static constexpr Index busy_sums = 8;

  /// Strips are as even as they can be: the first are one row higher than the others. With 16
  /// registers, tiles of no more than `busy_sums` are the fastest at these depths.
  template <bool Packed>
  TENON_INLINE static void run_strips(MatrixRef<T> a, Panels b, T* c) {
    constexpr Index most = Columns <= lanes ? Blocking::registers / 2 : Blocking::tile_rows;
    constexpr Index best =
        Columns > lanes && Blocking::registers == 16 ? busy_sums / Blocking::tile_vectors : most;
    constexpr Index strips = (std::max)((Rows + most - 1) / most, Rows / best);
    constexpr Index low = Rows / strips;
    constexpr Index high_rows = Rows % strips * (low + 1);
    if constexpr (high_rows > 0) {
      TENON_UNROLL(1)
      for (Index row = 0; row < high_rows; row += low + 1) {
        run_strip<Packed, low + 1>(a.from(row, 0), b, c + row * Columns);
      }
    }
    TENON_UNROLL(1)
    for (Index row = high_rows; row < Rows; row += low) {
      run_strip<Packed, low>(a.from(row, 0), b, c + row * Columns);
    }
  }

  /// A low strip fills its registers by taking several panels at once.
  template <bool Packed, Index Height>
  TENON_INLINE static void run_strip(MatrixRef<T> a, Panels b, T* c) {
    constexpr Index step =
        (std::max)(busy_sums / (Height * Blocking::tile_vectors), Index{1}) * panel_columns;
    constexpr Index stepped = Columns / step * step;
    constexpr Index whole = Columns / panel_columns * panel_columns;
    if constexpr (stepped > 0) {
      TENON_UNROLL(1)
      for (Index j = 0; j < stepped; j += step) run_tile<Packed, Height, step>(a, b.from(j), c + j);
    }
    if constexpr (whole > stepped) {
      run_tile<Packed, Height, whole - stepped>(a, b.from(stepped), c + stepped);
    }
    if constexpr (Columns > whole) {
      if (Packed) b.row_stride = round_up(Columns - whole, lanes);
      run_tile<Packed, Height, Columns - whole>(a, b.from(whole), c + whole);
    }
  }

  template <bool Packed, Index Height, Index Width>
  TENON_INLINE static void run_tile(MatrixRef<T> a, Panels b, T* c) {
    constexpr Index vectors = (Width + lanes - 1) / lanes;
    // A tile with too few sums keeps several sets of them, which take turns along the depth.
    // A single row has registers to spare, and so rounds their number up.
    constexpr Index room = Height == 1 ? busy_sums + 4 : busy_sums;
    constexpr Index wanted = (std::min)(room / (Height * vectors), Depth / 4);
    constexpr Index sets = wanted >= 4 ? 4 : wanted >= 2 ? 2 : 1;
    Batch sums[std::size_t{sets}][std::size_t{Height * vectors}];
    TENON_UNROLL(32)
    for (Index i = 0; i < sets * Height * vectors; ++i) sums[i % sets][i / sets] = Batch(T{});

    // A factor that only one sum needs is best loaded by the instruction that multiplies it.
    constexpr bool shares = Height > 1 && (vectors > 1 || Blocking::registers == 16);
    const auto vector_of_b = [&](Index k, Index v) TENON_INLINE_LAMBDA {
      const T* const from = b.from(v * lanes).data + k * b.row_stride + v * lanes % panel_columns;
      return Packed || Width >= (v + 1) * lanes ? Batch::load_unaligned(from)
                                                : load_first<Arch>(from, Width % lanes);
    };
    const auto add_row = [&](Index k, Index set, const Batch* given = nullptr) TENON_INLINE_LAMBDA {
      Batch row[std::size_t{vectors}];
      TENON_UNROLL(8)
      for (Index v = 0; v < vectors; ++v) row[v] = vector_of_b(k, v);
      TENON_UNROLL(16)
      for (Index i = 0; i < Height; ++i) {
        const Batch element = given != nullptr ? *given : Batch(*a.from(i, k).data);
        TENON_UNROLL(8)
        for (Index v = 0; v < vectors; ++v) {
          Batch& sum = sums[set][i * vectors + v];
          sum = !shares                          ? xsimd::fma(element, row[v], sum)
                : Width - v * lanes <= lanes / 2 ? plus_lower_product(sum, element, row[v])
                                                 : plus_product(sum, element, row[v]);
        }
      }
    };
    Index k = 0;
    if constexpr (Height == 1 && Depth % 4 == 0 && 2 * Depth <= Blocking::registers) {
      // With all of a in registers, each vector of c is finished in turn. The work that waits for
      // the first, such as a gate's activation, then runs beside the sums of the others.
      Batch elements[std::size_t{Depth}];
      TENON_UNROLL(8)
      for (Index v = 0; v < vectors; ++v) {
        TENON_UNROLL(16)
        for (k = 0; k < Depth; ++k) {
          if (v == 0) elements[k] = pinned(Batch(*a.from(0, k).data));
          sums[k % sets][v] = xsimd::fma(elements[k], vector_of_b(k, v), sums[k % sets][v]);
        }
      }
    } else if constexpr (Height == 1 && Depth % 4 == 0) {
      const Index end = a.column_stride == 1 ? Depth : 0;
      TENON_UNROLL(2)
      for (; k < end; k += 4) {
        const T* const quad = a.data + k;
        const Batch four[] = {spread_from_four<Arch, 0>(quad), spread_from_four<Arch, 1>(quad),
                              spread_from_four<Arch, 2>(quad), spread_from_four<Arch, 3>(quad)};
        TENON_UNROLL(4)
        for (Index i = 0; i < 4; ++i) add_row(k + i, i % sets, four + i);
      }
    }
    // One row of a small tile is so few instructions that those of the loop would show, and more so
    // if g++ kept a pointer for each row of a and each vector of b.
    if constexpr (Height > 1 && Height * vectors <= busy_sums && Depth % 4 == 0) {
      TENON_UNROLL(1)
      for (; k < Depth; k += 4) {
        TENON_UNROLL(4)
        for (Index i = 0; i < 4; ++i) add_row(i, i % sets);
        a.data = pinned(a.data + 4 * a.column_stride);
        b.data = pinned(b.data + 4 * b.row_stride);
      }
    }
    TENON_UNROLL(1)
    for (; k < Depth / sets * sets; k += sets) {
      TENON_UNROLL(4)
      for (Index set = 0; set < sets; ++set) add_row(k + set, set);
    }
    if constexpr (Depth % sets != 0) {
      TENON_UNROLL(4)
      for (Index set = 0; set < Depth % sets; ++set) add_row(Depth - 1 - set, set);
    }

    TENON_UNROLL(32)
    for (Index i = 0; i < Height * vectors; ++i) {
      Batch sum = sums[0][i];
      TENON_UNROLL(4)
      for (Index set = 1; set < sets; ++set) sum += sums[set][i];
      const Index column = i % vectors * lanes;
      T* const to = c + i / vectors * Columns + column;
      if constexpr (Width % lanes == 0) {
        sum.store_unaligned(to);
      } else {
        write_sum(to, sum, Width - column, false);
      }
    }
  }
};

/// c = a * b for a dense c, as dot products. The rows of a and the columns of b are contiguous.
template <class Arch, Index Rows, Index Columns, Index Depth, class T>
TENON_INLINE void multiply_small_by_dots(MatrixRef<T> a, MatrixRef<T> b, T* c) {
  constexpr Index lanes = xsimd::batch<T, Arch>::size;
  constexpr Index rest = Columns % lanes;
  TENON_UNROLL(1)
  for (Index row = 0; row < Rows; ++row, c += Columns) {
    const T* const x = a.from(row, 0).data;
    Index j = 0;
    TENON_UNROLL(1)
    for (; j < Columns - rest; j += lanes) {
      dot_columns<Arch, lanes>(x, b.from(0, j), Depth, lanes).store_unaligned(c + j);
    }
    if constexpr (rest > 0) {
      constexpr auto most = Index(std::bit_ceil(std::size_t{rest}));
      store_first(c + j, dot_columns<Arch, most>(x, b.from(0, j), Depth, rest), rest);
    }
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
