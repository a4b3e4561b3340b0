#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/cuda/queue.hpp>
#include <tenon/device/offloader.hpp>
#include <tenon/device/registry.hpp>

namespace TENON_NAMESPACE {

/// An NVIDIA GPU. A plan that cannot run there throws DeviceError.
struct Cuda {
  /// Which of devices().
  int index = 0;

  /// The caller's stream, which must outlive the plan's calls. With one, a call returns without
  /// waiting if all its inputs and outputs are CudaSpans and it has no index to check.
  std::optional<CUstream> stream{};

  /// Lets cuBLASLt and cuDNN round the factors of float products to 10 bits, for the tensor cores.
  bool allow_tf32 = false;

  /// Products of at least this many FLOPs, at the bound, go to cuBLASLt and cuDNN. Smaller ones are
  /// generated, which fuses what follows them.
  double library_flops = 2e8;

  /// Where compiled kernels are kept. Empty for nowhere.
  std::filesystem::path cache_folder = detail::device::default_cache_folder();

  /// The names of the GPUs: none if there is no working driver.
  static std::vector<std::string> devices() {
    std::vector<std::string> names;
    try {
      for (int i = 0; i < detail::cuda::device_count(); ++i)
        names.push_back(detail::cuda::device_name(i));
    } catch (const DeviceError&) {
      names.clear();
    }
    return names;
  }

  static constexpr std::string_view name = "cuda";

  /// None on the host.
  static constexpr detail::Index scratch_bytes(const auto& /*schedule*/) { return 0; }

  template <class Program>
  using Executor = detail::device::AcceleratorExecutor<Cuda, Program>;

  friend std::unique_ptr<detail::device::Queue> open_queue(const Cuda& options) {
    using namespace detail;
    device::require_device("CUDA", options.index, cuda::device_count());
    return std::make_unique<cuda::Queue>(device::context_for<cuda::Context>(options.index),
                                         options.stream, options.allow_tf32, options.library_flops);
  }
};

}  // namespace TENON_NAMESPACE
