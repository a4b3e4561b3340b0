#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include <tenon/device/accelerator.hpp>
#include <tenon/device/cuda/compiler.hpp>

namespace TENON_NAMESPACE::detail::cuda {

inline CUdeviceptr pointer_to(device::Address address) {
  return reinterpret_cast<CUdeviceptr>(address.memory) + CUdeviceptr(address.offset);
}

inline void* as_pointer(CUdeviceptr pointer) {
  return reinterpret_cast<void*>(pointer);  // NOLINT(performance-no-int-to-ptr)
}

/// The number of GPUs. Throws if there is no driver.
inline int device_count() {
  if (TENON_NVIDIA(cuInit).attempt(0) == CUDA_ERROR_NO_DEVICE) return 0;
  TENON_NVIDIA(cuInit)(0);
  int count = 0;
  TENON_NVIDIA(cuDeviceGetCount)(&count);
  return count;
}

inline CUdevice device_id(int ordinal) {
  CUdevice id = 0;
  TENON_NVIDIA(cuDeviceGet)(&id, ordinal);
  return id;
}

inline std::string device_name(int ordinal) {
  std::array<char, 256> name{};
  TENON_NVIDIA(cuDeviceGetName)(name.data(), int(name.size()) - 1, device_id(ordinal));
  return name.data();
}

/// Makes a context current for a while. A failure to do so shows in the calls that follow.
class Current {
 public:
  explicit Current(CUcontext context)
      : is_pushed_(TENON_NVIDIA(cuCtxPushCurrent).attempt(context) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    if (is_pushed_) TENON_NVIDIA(cuCtxPopCurrent).attempt(&popped);
  }

 private:
  bool is_pushed_;
};

/// A GPU's primary context, which is also the runtime API's, so the caller's memory and streams
/// work here.
class Context final : public device::Accelerator {
 public:
  explicit Context(int index)
      : id_(device_id(index)),
        nvrtc_(10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
               attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)) {
    int driver = 0;
    TENON_NVIDIA(cuDriverGetVersion)(&driver);
    name = device_name(index);
    compiler = device::fill("CUDA $, driver $, $", {name, driver, nvrtc_.identity()});
    const int units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    target = {device::cuda_dialect, 256, units};
    // Half the peak of 128 multiply-adds a cycle, and 80% of that of memory at double data rate.
    const double cycles = 1e3 * units * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
    const double bits = 2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                        attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
    speed = {cycles * 128, std::max(0.8 * bits / 8, 1e9), 3e-6, 20e-6, 10e9};

    TENON_NVIDIA(cuDevicePrimaryCtxRetain)(&handle_, id_);
    const Current current(handle_);
    service_ = Stream(TENON_NVIDIA(cuStreamCreate), unsigned{CU_STREAM_NON_BLOCKING});
  }

  CUcontext handle() const { return handle_; }

  device::Memory allocate(Index bytes) override {
    const Current current(handle_);
    CUdeviceptr pointer = 0;
    const CUresult status =
        TENON_NVIDIA(cuMemAlloc).attempt(&pointer, std::size_t(std::max(bytes, memory_alignment)));
    if (status != CUDA_SUCCESS) {
      fail<DeviceError>(concatenate("CUDA: allocating ", bytes, " bytes on ", name, ": ",
                                    Library<CUresult>::describe(status)));
    }
    return {as_pointer(pointer), [this](void* memory) {
              const Current owner(handle_);
              TENON_NVIDIA(cuMemFree).attempt(pointer_to({memory, 0}));
            }};
  }

  std::string compile(const std::string& source) override { return nvrtc_.compile(source); }

  void write(void* memory, const Region& host) override {
    transfer([&] {
      TENON_NVIDIA(cuMemcpyHtoDAsync)(pointer_to({memory, 0}), host.data, std::size_t(host.bytes),
                                      service_);
    });
  }

  void read(void* host, void* memory, Index bytes) override {
    transfer([&] {
      TENON_NVIDIA(cuMemcpyDtoHAsync)(host, pointer_to({memory, 0}), std::size_t(bytes), service_);
    });
  }

  /// A call that uses variables is still running, until `done`. Calls are told apart by their
  /// events, since one handle, cudaStreamPerThread, stands for many streams.
  void note_running(const std::shared_ptr<Event>& done) {
    const std::scoped_lock lock(mutex_);
    running_.insert(done);
  }

  /// Makes later work on `stream` wait for such calls.
  void wait_for_running(CUstream stream) {
    const Current current(handle_);
    const std::scoped_lock lock(mutex_);
    std::erase_if(running_, [](const auto& done) {
      return TENON_NVIDIA(cuEventQuery).attempt(*done) == CUDA_SUCCESS;
    });
    for (const auto& done : running_) TENON_NVIDIA(cuStreamWaitEvent)(stream, *done, 0);
  }

 private:
  int attribute(CUdevice_attribute which) const {
    int value = 0;
    TENON_NVIDIA(cuDeviceGetAttribute)(&value, which, id_);
    return value;
  }

  void transfer(const auto& enqueue) {
    const Current current(handle_);
    wait_for_running(service_);
    enqueue();
    TENON_NVIDIA(cuStreamSynchronize)(service_);
  }

  CUdevice id_;
  Compiler nvrtc_;
  CUcontext handle_ = nullptr;
  Stream service_;  // moves variables
  std::mutex mutex_;
  std::set<std::shared_ptr<Event>> running_;
};

}  // namespace TENON_NAMESPACE::detail::cuda
