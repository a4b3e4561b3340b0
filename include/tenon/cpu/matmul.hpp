#pragma once

#include <algorithm>

#include <tenon/cpu/gemm.hpp>
#include <tenon/cpu/loops.hpp>
#include <tenon/cpu/threads.hpp>

namespace tenon::detail::cpu {

constexpr GemmSizes gemm_sizes(const Kernel& kernel, Index n) {
  return {kernel.extents[kernel.rank - 2].at(n), kernel.extents[kernel.rank - 1].at(n),
          kernel.depth.at(n)};
}

/// Enough scratch for every matmul of a schedule.
template <class Arch>
constexpr Index matmul_scratch_bytes(const auto& schedule) {
  Index bytes = 0;
  for (int i = 0; i < schedule.kernels.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    if (!kernel.is_matmul()) continue;
    const GemmSizes sizes = gemm_sizes(kernel, schedule.limits.bound);
    bytes = std::max(bytes, kernel.element == ElementType::float32
                                ? gemm_scratch_bytes<Arch, float>(sizes)
                                : gemm_scratch_bytes<Arch, double>(sizes));
  }
  return bytes;
}

template <class Arch>
constexpr Derivation matmul_derivation(const Schedule& /*schedule*/, const Kernel& /*kernel*/) {
  return {};
}

/// Runs a kernel's body over a box. `state` is the runner's own.
using BodyRunner = void (*)(void* state, const Launch& launch, const Box& box);

/// One product for each position of the batch axes. `body` gets each block of a product while that
/// block is still in cache.
template <class Arch, class T>
void run_matmul(const Launch& launch, BodyRunner body, void* state) {
  const Kernel& kernel = launch.kernel;
  const Index n = launch.frame.n;
  const int row = kernel.rank - 2;
  const GemmSizes sizes = gemm_sizes(kernel, n);
  if (sizes.rows == 0 || sizes.columns == 0) return;
  Box batch{};
  for (int axis = 0; axis < row; ++axis) batch.end[axis] = kernel.extents[axis].at(n);
  Index at[max_rank]{};

  auto finish_block = [&](const Block& block) {
    Box box{};
    for (int axis = 0; axis < row; ++axis) box.end[axis] = (box.begin[axis] = at[axis]) + 1;
    box.begin[row] = block.row_begin;
    box.end[row] = block.row_end;
    box.begin[row + 1] = block.column_begin;
    box.end[row + 1] = block.column_end;
    body(state, launch, box);
  };
  Epilogue epilogue;
  if (kernel.instruction_count > 0) {
    epilogue = {[](void* finish, const Block& block) {
                  (*static_cast<decltype(finish_block)*>(finish))(block);
                },
                &finish_block};
  }

  const auto start = [&](int operand) {
    const Layout& layout = launch.layout(operand);
    Index offset = layout.offset.at(n);
    for (int axis = 0; axis < row; ++axis) offset += at[axis] * layout.strides[axis].at(n);
    return launch.address<T>(operand) + offset;
  };
  const auto matrix = [&](int operand) {
    const Size* strides = launch.layout(operand).strides;
    return MatrixRef<T>{sizes.depth == 0 ? nullptr : start(operand), strides[row].at(n),
                        strides[row + 1].at(n)};
  };
  sweep(0, row, batch, at,
        [&] { gemm<Arch>(sizes, matrix(0), matrix(1), start(2), launch.scratch, epilogue); });
}

}  // namespace tenon::detail::cpu
