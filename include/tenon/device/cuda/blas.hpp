#pragma once

#include <cublasLt.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include <tenon/device/cuda/context.hpp>
#include <tenon/device/recent_cache.hpp>

namespace TENON_NAMESPACE::detail::cuda {

template <>
struct Library<cublasStatus_t> {
  static std::string file() { return Loader::file("cublasLt", CUBLAS_VER_MAJOR); }
  static std::string_view describe(cublasStatus_t status) {
    return TENON_NVIDIA(cublasLtGetStatusString).from<cublasStatus_t>(status);
  }
};

/// A matmul in BLAS's terms. Its matrices are column-major, so it computes the transposed product.
struct BlasForm {
  struct Matrix {
    bool is_transposed;
    Size pitch;
    Size batch_stride;
  };

  device::Count batch;
  Matrix factors[2]{};

  /// Nothing if a factor has no contiguous axis, or if the batch axes do not step as one.
  static std::optional<BlasForm> of(const Schedule& schedule, const Kernel& kernel) {
    const int row = kernel.rank - 2;
    const Size extents[] = {kernel.extents[row], kernel.depth, kernel.extents[row + 1]};
    // As a formula, which is invalid and equal to no product if it is too long.
    const auto length_of = [&](const Size& size) {
      return extent_of(size, schedule.size_rules.begin());
    };
    BlasForm form;
    for (const int i : {0, 1}) {
      const Size* strides = schedule.layouts[kernel.first_layout + i].strides;
      Matrix& matrix = form.factors[i];
      const auto lies_along = [&](int axis) {
        const Size& length = extents[i + axis];
        matrix.is_transposed = axis == 0;
        matrix.pitch = extents[i + 1 - axis].is(1) ? length : strides[row + 1 - axis];
        const Extent slack = length_of(matrix.pitch) - length_of(length);
        return (length.is(1) || strides[row + axis].is(1)) && length_of(matrix.pitch).is_valid() &&
               slack.is_valid() && slack.smallest() >= 0;
      };
      if (!lies_along(1) && !lies_along(0)) return {};
      form.batch = {};
      Extent reach = 0;  // of the batch axes so far
      for (int axis = row - 1; axis >= 0; --axis) {
        if (kernel.extents[axis].is(1)) continue;
        if (form.batch.is(1)) {
          matrix.batch_stride = strides[axis];
        } else if (!reach.is_valid() || length_of(strides[axis]) != reach) {
          return {};
        }
        reach = length_of(strides[axis]) * length_of(kernel.extents[axis]);
        form.batch = form.batch * kernel.extents[axis];
      }
    }
    return form;
  }
};

/// Matmuls by cuBLASLt.
class Blas {
 public:
  static constexpr Index workspace_bytes = Index{32} << 20;

  explicit Blas(bool allow_tf32) : allow_tf32_(allow_tf32), handle_(TENON_NVIDIA(cublasLtCreate)) {}

  static device::LibraryProduct offer(const device::Unit& unit) {
    const auto form = BlasForm::of(unit.schedule, unit.kernel);
    if (!form || !library<cublasStatus_t>().is_open()) return {};
    const Index largest =
        std::max({form->batch.at(unit.bounds) << 15, unit.type(0).shape.largest_volume(),
                  unit.type(1).shape.largest_volume(), unit.type(2).shape.largest_volume()});
    if (largest > INT32_MAX) return {};
    device::LibraryProduct product{"cuBLASLt"};
    if (form->batch.is(1)) fold_bias(unit, product);
    return product;
  }

  /// The product must not be empty on any axis.
  void multiply(const Schedule& schedule, int kernel_id, const device::LibraryProduct& product,
                const device::Arguments& arguments, void* workspace, CUstream stream) {
    const Kernel& kernel = schedule.kernels[kernel_id];
    const auto pointer = [&](int operand) {
      const Index offset = schedule.layouts[kernel.first_layout + operand].offset.at(arguments.n);
      return pointer_to(arguments.operands[std::size_t(operand)] +
                        offset * bytes_of(kernel.element));
    };
    const Key key{kernel_id,
                  device::chosen_sizes(schedule, arguments.n),
                  alignment_of(pointer(0)),
                  alignment_of(pointer(1)),
                  alignment_of(pointer(product.result)),
                  product.bias};
    const Plan& plan = plans_.get(key, [&] { return make_plan(schedule, key, arguments.n); });
    if (product.bias != none)
      set(plan.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(product.bias));
    visit_floating(kernel.element, [&]<class T>(T zero) {
      const auto one = T(1);
      void* const result = as_pointer(pointer(product.result));
      TENON_NVIDIA(cublasLtMatmul)(handle_, plan.operation, &one, as_pointer(pointer(1)),
                                   plan.layouts[1], as_pointer(pointer(0)), plan.layouts[0], &zero,
                                   result, plan.layouts[2], result, plan.layouts[2],
                                   &plan.algorithm, workspace, workspace_bytes, stream);
    });
  }

 private:
  using Operation = Owned<cublasLtMatmulDesc_t, TENON_NVIDIA(cublasLtMatmulDescDestroy)>;
  using MatrixLayout = Owned<cublasLtMatrixLayout_t, TENON_NVIDIA(cublasLtMatrixLayoutDestroy)>;
  using Preference =
      Owned<cublasLtMatmulPreference_t, TENON_NVIDIA(cublasLtMatmulPreferenceDestroy)>;

  struct Key {
    int kernel;
    device::ChosenSizes sizes;
    std::uint32_t left_alignment;
    std::uint32_t right_alignment;
    std::uint32_t result_alignment;
    int bias;

    auto operator<=>(const Key&) const = default;
  };

  struct Plan {
    Operation operation;
    MatrixLayout layouts[3];
    cublasLtMatmulAlgo_t algorithm;
  };

  /// An epilogue that only adds a bias is left to the library. Its ReLU and GELU are not used: it
  /// does not promise that NaN passes through them.
  static void fold_bias(const device::Unit& unit, device::LibraryProduct& product) {
    const auto body = unit.body();
    const auto is = [&](std::size_t at, Action action) { return body[at].action == action; };
    if (body.size() != 4 || !is(0, Action::load) || !is(1, Action::load) ||
        !is(2, Action::compute) || body[2].bits != op_id<ops::Add> || !is(3, Action::store) ||
        body[3].arguments[0] != 2) {
      return;
    }
    const int bias = body[0].operand == 2 ? body[1].operand : body[0].operand;
    const int result = body[3].operand;
    Layout row{};
    row.strides[unit.kernel.rank - 1] = Size::of(1);
    if ((body[0].operand == 2 || body[1].operand == 2) && unit.is_private(2) &&
        unit.layout(bias) == row && !unit.operand(bias).whole && unit.starts_aligned(bias) &&
        unit.operand(result).whole && !unit.is_guarded(result) &&
        unit.kernel.element == ElementType::float32 && unit.kernel.depth.fixed > 0 &&
        unit.kernel.depth.is_static()) {
      product.bias = bias;
      product.result = result;
    }
  }

  static std::uint32_t alignment_of(CUdeviceptr pointer) {
    return std::uint32_t(1) << std::countr_zero(pointer | 16U);
  }

  static void set(const Operation& operation, cublasLtMatmulDescAttributes_t which, auto value) {
    TENON_NVIDIA(cublasLtMatmulDescSetAttribute)(operation, which, &value, sizeof value);
  }

  static void set(const MatrixLayout& layout, cublasLtMatrixLayoutAttribute_t which, auto value) {
    TENON_NVIDIA(cublasLtMatrixLayoutSetAttribute)(layout, which, &value, sizeof value);
  }

  static void set(const Preference& preference, cublasLtMatmulPreferenceAttributes_t which,
                  auto value) {
    TENON_NVIDIA(cublasLtMatmulPreferenceSetAttribute)(preference, which, &value, sizeof value);
  }

  Plan make_plan(const Schedule& schedule, const Key& key, Sizes n) const {
    const Kernel& kernel = schedule.kernels[key.kernel];
    const BlasForm form = *BlasForm::of(schedule, kernel);
    const Index extents[] = {kernel.extents[kernel.rank - 2].at(n), kernel.depth.at(n),
                             kernel.extents[kernel.rank - 1].at(n)};
    const bool is_double = kernel.element == ElementType::float64;
    const cudaDataType_t type = is_double ? CUDA_R_64F : CUDA_R_32F;
    const auto describe = [&](Index contiguous, Index other, Index pitch, Index batch_stride) {
      MatrixLayout layout(TENON_NVIDIA(cublasLtMatrixLayoutCreate), type, std::uint64_t(contiguous),
                          std::uint64_t(other), pitch);
      set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, std::int32_t(form.batch.at(n)));
      set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
      return layout;
    };

    Plan plan{};
    plan.operation = Operation(TENON_NVIDIA(cublasLtMatmulDescCreate),
                               is_double     ? CUBLAS_COMPUTE_64F
                               : allow_tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32
                                             : CUBLAS_COMPUTE_32F,
                               type);
    for (const int i : {0, 1}) {
      const auto& [is_transposed, pitch, batch_stride] = form.factors[i];
      plan.layouts[i] =
          describe(extents[is_transposed ? i : i + 1], extents[is_transposed ? i + 1 : i],
                   pitch.at(n), batch_stride.at(n));
      set(plan.operation, i == 0 ? CUBLASLT_MATMUL_DESC_TRANSB : CUBLASLT_MATMUL_DESC_TRANSA,
          is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    }
    plan.layouts[2] = describe(extents[2], extents[0], extents[2], extents[0] * extents[2]);
    if (key.bias != none)
      set(plan.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);

    const Preference preference(TENON_NVIDIA(cublasLtMatmulPreferenceCreate));
    set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t(workspace_bytes));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, key.right_alignment);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, key.left_alignment);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, key.result_alignment);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, key.result_alignment);
    cublasLtMatmulHeuristicResult_t best{};
    int count = 0;
    TENON_NVIDIA(cublasLtMatmulAlgoGetHeuristic)(handle_, plan.operation, plan.layouts[1],
                                                 plan.layouts[0], plan.layouts[2], plan.layouts[2],
                                                 preference, 1, &best, &count);
    if (count == 0) {
      fail<DeviceError>(concatenate("CUDA: cuBLASLt has no algorithm for ", extents[0], "x",
                                    extents[1], " by ", extents[1], "x", extents[2]));
    }
    plan.algorithm = best.algo;
    return plan;
  }

  bool allow_tf32_;
  Owned<cublasLtHandle_t, TENON_NVIDIA(cublasLtDestroy)> handle_;
  device::RecentCache<Key, Plan> plans_{4096};
};

}  // namespace TENON_NAMESPACE::detail::cuda
