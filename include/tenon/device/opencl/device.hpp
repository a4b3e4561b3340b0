#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/offloader.hpp>
#include <tenon/device/opencl/queue.hpp>
#include <tenon/device/registry.hpp>

namespace TENON_NAMESPACE {

/// A device of OpenCL 1.2 or later. A plan that cannot run there throws DeviceError.
struct OpenCl {
  /// Which of devices().
  int index = 0;

  /// Where compiled kernels are kept. Empty for nowhere.
  std::filesystem::path cache_folder = detail::device::default_cache_folder();

  /// Has each call first copy the variables that it writes, so that a failure of the device changes
  /// none. Without that they take half the memory, but a failed call may lose them.
  bool back_up_variables = true;

  /// The names of the devices of all platforms, GPUs first.
  static std::vector<std::string> devices() {
    std::vector<std::string> names;
    for (auto* id : detail::opencl::all_devices()) {
      names.push_back(
          detail::opencl::text_from(clGetDeviceInfo, id, cl_device_info{CL_DEVICE_NAME}));
    }
    return names;
  }

  static constexpr std::string_view name = "opencl";

  /// None on the host.
  static constexpr detail::Index scratch_bytes(const auto& /*schedule*/) { return 0; }

  template <class Program>
  using Executor = detail::device::AcceleratorExecutor<OpenCl, Program>;

  friend std::unique_ptr<detail::device::Queue> open_queue(const OpenCl& options) {
    using namespace detail;
    const auto ids = opencl::all_devices();
    device::require_device("OpenCL", options.index, int(ids.size()));
    return std::make_unique<opencl::Queue>(
        device::context_for<opencl::Context>(ids[std::size_t(options.index)]),
        options.back_up_variables);
  }
};

}  // namespace TENON_NAMESPACE
