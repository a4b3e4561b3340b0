#pragma once

#include <algorithm>
#include <concepts>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/matrix_matrix.hpp>
#include <tenon/cpu/gemm/matrix_vector.hpp>
#include <tenon/cpu/gemm/operands.hpp>

namespace tenon::detail::cpu {

/// Enough scratch for `gemm` with any strides and any sizes up to `largest` on each axis.
template <class Arch, class T>
constexpr Index gemm_scratch_bytes(GemmSizes largest) {
  using Blocking = GemmBlocking<Arch, T>;
  const Index packed =
      Blocking::packed_slab_elements(largest) + Blocking::packed_band_elements(largest);
  const Index vector = (std::min)(largest.depth, matrix_vector_chunk);
  return round_up((std::max)(packed, vector) * Blocking::element_bytes, memory_alignment);
}

/// c = a * b, or c += a * b. Any size may be zero; a depth of zero gives zeros.
///
/// `c` needs no alignment and must not overlap a or b. `scratch` holds
/// `gemm_scratch_bytes`, aligned to `memory_alignment`.
///
/// The epilogue sees each element of c in exactly one block, as soon as that block is final, and
/// may overwrite it. Blocks are not empty, and their column bounds are either `sizes.columns` or
/// multiples of the lanes in a batch of floats.
template <class Arch, class T>
TENON_NOINLINE void gemm(GemmSizes sizes, MatrixRef<T> a, MatrixRef<T> b, MatrixTarget<T> c,
                         void* scratch, Epilogue epilogue = {}) {
  static_assert(std::same_as<T, float> || std::same_as<T, double>);
  if (sizes.rows == 0 || sizes.columns == 0) return;
  if (sizes.depth == 0) {
    for (Index row = 0; row < sizes.rows && !c.accumulate; ++row) {
      std::fill_n(c.data + row * c.row_stride, sizes.columns, T{});
    }
    epilogue({0, sizes.rows, 0, sizes.columns});
    return;
  }

  T* const buffer = static_cast<T*>(scratch);
  const bool gives_vector =
      !c.accumulate && (sizes.rows == 1 || (sizes.columns == 1 && c.row_stride == 1));
  if (gives_vector && try_matrix_vector<Arch>(sizes, a, b, c.data, buffer, epilogue)) return;
  BlockedProduct<Arch, T>(sizes, a, b, c, buffer, epilogue).run();
}

/// c = a * b, for a dense c.
template <class Arch, class T>
TENON_INLINE void gemm(GemmSizes sizes, MatrixRef<T> a, MatrixRef<T> b, T* c, void* scratch,
                       Epilogue epilogue = {}) {
  gemm<Arch>(sizes, a, b, MatrixTarget<T>{c, sizes.columns}, scratch, epilogue);
}

}  // namespace tenon::detail::cpu
