#pragma once

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <tenon/device/cuda/context.hpp>
#include <tenon/device/recent_cache.hpp>

namespace TENON_NAMESPACE::detail::cuda {

template <>
struct Library<cudnnStatus_t> {
  static std::string file() { return Loader::file("cudnn", CUDNN_MAJOR); }
  static std::string_view describe(cudnnStatus_t status) {
    return TENON_NVIDIA(cudnnGetErrorString).from<cudnnStatus_t>(status);
  }
};

/// Convolutions by cuDNN. It takes the best guess among the deterministic algorithms, and times
/// none: another choice at the next run would give other bits.
class Dnn {
 public:
  explicit Dnn(bool allow_tf32) : allow_tf32_(allow_tf32), handle_(TENON_NVIDIA(cudnnCreate)) {}

  /// The caller's stream may be gone by now.
  ~Dnn() { TENON_NVIDIA(cudnnSetStream).attempt(handle_, nullptr); }

  /// cuDNN pads both sides alike, and counts in ints.
  static device::LibraryProduct offer(const device::Unit& unit) {
    using enum Convolution::Part;
    const Convolution& sizes = unit.schedule.convolutions[unit.kernel.convolution];
    const auto& [stride, padding, dilation, groups] = sizes.sliding;
    for (const int axis : {0, 1}) {
      const auto length = [&](Convolution::Part part) {
        return extent_of(sizes.shapes[part][2 + axis], unit.schedule.size_rules.begin());
      };
      const Extent reach =
          length(image) + 2 * padding[axis] - (length(filter) - 1) * dilation[axis] - 1;
      if (padding[axis] < 0 || length(response) != reach / stride[axis] + 1) return {};
    }
    for (const SizedShape& shape : sizes.shapes) {
      if (shape.largest_volume() > INT32_MAX || shape.largest_volume() == 0) return {};
    }
    return {library<cudnnStatus_t>().is_open() ? "cuDNN" : ""};
  }

  /// What the best algorithm wants at these sizes, within reason. Nothing if there is none.
  std::optional<Index> workspace_wanted(const Schedule& schedule, const Kernel& kernel,
                                        Sizes n) const {
    try {
      return make_plan(schedule, kernel, n, Index{1} << 30).workspace_bytes;
    } catch (const DeviceError&) {
      return {};
    }
  }

  /// No tensor may be empty.
  void convolve(const Schedule& schedule, int kernel_id, const device::Arguments& arguments,
                void* workspace, Index workspace_bytes, CUstream stream) {
    using enum Convolution::Part;
    const Kernel& kernel = schedule.kernels[kernel_id];
    const Convolution& sizes = schedule.convolutions[kernel.convolution];
    TENON_NVIDIA(cudnnSetStream)(handle_, stream);
    const Plan& plan =
        plans_.get(std::pair(kernel_id, device::chosen_sizes(schedule, arguments.n)),
                   [&] { return make_plan(schedule, kernel, arguments.n, workspace_bytes); });
    const auto data = [&](Convolution::Part part) {
      return as_pointer(pointer_to(arguments.operands[std::size_t(sizes.position_of(part))]));
    };
    const auto room = std::size_t(plan.workspace_bytes);

    visit_floating(kernel.element, [&]<class T>(T zero) {
      const auto one = T(1);
      if (sizes.result == response) {
        TENON_NVIDIA(cudnnConvolutionForward)(handle_, &one, plan.image, data(image), plan.filter,
                                              data(filter), plan.sliding,
                                              cudnnConvolutionFwdAlgo_t(plan.algorithm), workspace,
                                              room, &zero, plan.response, data(response));
      } else if (sizes.result == image) {
        TENON_NVIDIA(cudnnConvolutionBackwardData)(handle_, &one, plan.filter, data(filter),
                                                   plan.response, data(response), plan.sliding,
                                                   cudnnConvolutionBwdDataAlgo_t(plan.algorithm),
                                                   workspace, room, &zero, plan.image, data(image));
      } else {
        TENON_NVIDIA(cudnnConvolutionBackwardFilter)(
            handle_, &one, plan.image, data(image), plan.response, data(response), plan.sliding,
            cudnnConvolutionBwdFilterAlgo_t(plan.algorithm), workspace, room, &zero, plan.filter,
            data(filter));
      }
    });
  }

 private:
  using Tensor = Owned<cudnnTensorDescriptor_t, TENON_NVIDIA(cudnnDestroyTensorDescriptor)>;

  struct Plan {
    Tensor image{TENON_NVIDIA(cudnnCreateTensorDescriptor)};
    Tensor response{TENON_NVIDIA(cudnnCreateTensorDescriptor)};
    Owned<cudnnFilterDescriptor_t, TENON_NVIDIA(cudnnDestroyFilterDescriptor)> filter{
        TENON_NVIDIA(cudnnCreateFilterDescriptor)};
    Owned<cudnnConvolutionDescriptor_t, TENON_NVIDIA(cudnnDestroyConvolutionDescriptor)> sliding{
        TENON_NVIDIA(cudnnCreateConvolutionDescriptor)};
    int algorithm = none;  // until it is chosen, the one to try first
    Index workspace_bytes = 0;
  };

  Plan make_plan(const Schedule& schedule, const Kernel& kernel, Sizes n, Index room) const {
    using enum Convolution::Part;
    const Convolution& sizes = schedule.convolutions[kernel.convolution];
    const auto& [stride, padding, dilation, groups] = sizes.sliding;
    const cudnnDataType_t type =
        kernel.element == ElementType::float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    const auto with_shape = [&](Convolution::Part part, auto describe, auto... first) {
      const SizedShape& shape = sizes.shapes[part];
      describe(first..., int(shape[0].at(n)), int(shape[1].at(n)), int(shape[2].at(n)),
               int(shape[3].at(n)));
    };
    Plan plan;
    with_shape(image, TENON_NVIDIA(cudnnSetTensor4dDescriptor), plan.image.get(), CUDNN_TENSOR_NCHW,
               type);
    with_shape(response, TENON_NVIDIA(cudnnSetTensor4dDescriptor), plan.response.get(),
               CUDNN_TENSOR_NCHW, type);
    with_shape(filter, TENON_NVIDIA(cudnnSetFilter4dDescriptor), plan.filter.get(), type,
               CUDNN_TENSOR_NCHW);
    TENON_NVIDIA(cudnnSetConvolution2dDescriptor)(plan.sliding, int(padding[0]), int(padding[1]),
                                                  int(stride[0]), int(stride[1]), int(dilation[0]),
                                                  int(dilation[1]), CUDNN_CROSS_CORRELATION, type);
    TENON_NVIDIA(cudnnSetConvolutionGroupCount)(plan.sliding, int(groups));
    // The default would use TF32.
    TENON_NVIDIA(cudnnSetConvolutionMathType)(plan.sliding,
                                              allow_tf32_ ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH);

    if (sizes.result == response) {
      // cuDNN guesses that Winograd is slow. For deep 3x3 filters without tensor cores, it is not.
      const SizedShape& taps = sizes.shapes[filter];
      const bool is_deep = std::min(taps[0].fixed / groups, taps[1].fixed) >= 64;
      if (!allow_tf32_ && is_deep && taps[2].is(3) && taps[3].is(3)) {
        plan.algorithm = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
      }
      choose<cudnnConvolutionFwdAlgoPerf_t>(plan, room,
                                            TENON_NVIDIA(cudnnGetConvolutionForwardAlgorithm_v7),
                                            TENON_NVIDIA(cudnnGetConvolutionForwardWorkspaceSize),
                                            plan.image, plan.filter, plan.sliding, plan.response);
    } else if (sizes.result == image) {
      choose<cudnnConvolutionBwdDataAlgoPerf_t>(
          plan, room, TENON_NVIDIA(cudnnGetConvolutionBackwardDataAlgorithm_v7),
          TENON_NVIDIA(cudnnGetConvolutionBackwardDataWorkspaceSize), plan.filter, plan.response,
          plan.sliding, plan.image);
    } else {
      choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
          plan, room, TENON_NVIDIA(cudnnGetConvolutionBackwardFilterAlgorithm_v7),
          TENON_NVIDIA(cudnnGetConvolutionBackwardFilterWorkspaceSize), plan.image, plan.response,
          plan.sliding, plan.filter);
    }
    return plan;
  }

  template <class Candidate>
  void choose(Plan& plan, Index room, auto rank, auto workspace_of,
              const auto&... descriptors) const {
    std::array<Candidate, 16> candidates{};
    int count = 0;
    rank(handle_, descriptors..., int(candidates.size()), &count, candidates.data());
    const auto favourite = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return int(candidate.algo) == plan.algorithm;
    });
    if (favourite != candidates.end()) std::rotate(candidates.begin(), favourite, favourite + 1);
    for (const Candidate& candidate : std::span(candidates).first(std::size_t(count))) {
      std::size_t bytes = 0;
      if (candidate.status != CUDNN_STATUS_SUCCESS ||
          candidate.determinism != CUDNN_DETERMINISTIC ||
          workspace_of.attempt(handle_, descriptors..., candidate.algo, &bytes) !=
              CUDNN_STATUS_SUCCESS ||
          std::cmp_greater(bytes, room)) {
        continue;
      }
      plan.algorithm = int(candidate.algo);
      plan.workspace_bytes = Index(bytes);
      return;
    }
    fail<DeviceError>(concatenate(
        "CUDA: cuDNN has no deterministic algorithm for a convolution within ", room, " bytes"));
  }

  bool allow_tf32_;
  Owned<cudnnHandle_t, TENON_NVIDIA(cudnnDestroy)> handle_;
  device::RecentCache<std::pair<int, device::ChosenSizes>, Plan> plans_{
      4096};  // by kernel and sizes
};

}  // namespace TENON_NAMESPACE::detail::cuda
