#pragma once

#include <algorithm>
#include <concepts>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/matrix_matrix.hpp>
#include <tenon/cpu/gemm/matrix_vector.hpp>
#include <tenon/cpu/gemm/operands.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Enough scratch for `gemm` with any strides and any sizes up to `largest` on each axis.
template <class Arch, class T>
constexpr Index gemm_scratch_bytes(GemmSizes largest) {
  using Blocking = GemmBlocking<Arch, T>;
  const Index packed =
      Blocking::packed_slab_elements(largest) + Blocking::packed_band_elements(largest);
  const Index vector = (std::min)(largest.depth, matrix_vector_chunk);
  return round_up((std::max)(packed, vector) * Blocking::element_bytes, memory_alignment);
}

/// Computes a block of c, which is not empty and whose first column starts a panel. An element
/// gets the same bits however c is cut into blocks. A depth of zero gives zeros.
///
/// `c` needs no alignment and must not overlap a or b. `scratch` holds
/// `gemm_scratch_bytes`, aligned to `memory_alignment`.
///
/// The epilogue sees each element of `part` in exactly one block, as soon as that block is final,
/// and may overwrite it. Blocks are not empty, and their column bounds are either those of `part`
/// or multiples of the lanes in a batch of floats.
template <class Arch, class T>
TENON_NOINLINE void gemm_part(const GemmOperands<T>& operands, const Block& part, void* scratch,
                              Epilogue epilogue) {
  static_assert(std::same_as<T, float> || std::same_as<T, double>);
  const GemmSizes sizes = operands.sizes;
  const MatrixTarget<T> c = operands.c;
  if (sizes.depth == 0) {
    for (Index row = part.row_begin; row < part.row_end && !c.accumulate; ++row) {
      T* const first = c.data + row * c.row_stride;
      std::fill(first + part.column_begin, first + part.column_end, T{});
    }
    epilogue(part);
    return;
  }

  T* const buffer = static_cast<T*>(scratch);
  if (!operands.bias) {
    const bool gives_vector =
        !c.accumulate && (sizes.rows == 1 || (sizes.columns == 1 && c.row_stride == 1));
    if (gives_vector && try_matrix_vector<Arch>(operands, part, buffer, epilogue)) return;
    if (try_few_columns<Arch>(operands, part, buffer, epilogue)) return;
  }
  BlockedProduct<Arch, T>(operands, buffer, epilogue).run(part);
}

/// c = a * b, or c += a * b: all of it, as `gemm_part` does a block. Any size may be zero.
template <class Arch, class T>
TENON_INLINE void gemm(GemmSizes sizes, MatrixRef<T> a, MatrixRef<T> b, MatrixTarget<T> c,
                       void* scratch, Epilogue epilogue = {}) {
  if (sizes.rows == 0 || sizes.columns == 0) return;
  gemm_part<Arch, T>({sizes, a, b, c}, {0, sizes.rows, 0, sizes.columns}, scratch, epilogue);
}

/// c = a * b, for a dense c.
template <class Arch, class T>
TENON_INLINE void gemm(GemmSizes sizes, MatrixRef<T> a, MatrixRef<T> b, T* c, void* scratch,
                       Epilogue epilogue = {}) {
  gemm<Arch>(sizes, a, b, MatrixTarget<T>{c, sizes.columns}, scratch, epilogue);
}

}  // namespace TENON_NAMESPACE::detail::cpu
