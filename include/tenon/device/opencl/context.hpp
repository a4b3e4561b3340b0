#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <string>
#include <vector>

#include <tenon/device/accelerator.hpp>
#include <tenon/device/opencl/commands.hpp>

namespace TENON_NAMESPACE::detail::opencl {

/// The devices of all platforms: GPUs, then the rest.
inline std::vector<cl_device_id> all_devices() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
  std::vector<cl_device_id> devices;
  for (auto* platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    devices.resize(devices.size() + count);
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &*(devices.end() - count), nullptr),
          "clGetDeviceIDs");
  }
  auto others = devices.begin();
  for (auto device = others; device != devices.end(); ++device) {
    if ((property<cl_device_type>(*device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) == 0) continue;
    others = std::rotate(others, device, device + 1);
  }
  return devices;
}

class Context final : public device::Accelerator {
 public:
  explicit Context(cl_device_id id)
      : id_(id),
        context_(create(clCreateContext, "clCreateContext", nullptr, 1U, &id_, nullptr, nullptr)),
        service_(make_queue()) {
    const auto text = [id](cl_device_info which) { return text_from(clGetDeviceInfo, id, which); };
    const auto type = property<cl_device_type>(id, CL_DEVICE_TYPE);  // a simulator claims them all
    const bool is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0 && (type & CL_DEVICE_TYPE_GPU) == 0;
    const bool rounds = (property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
                         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    options_ = rounds ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    name = text(CL_DEVICE_NAME);
    compiler = device::fill("OpenCL $, $, $, $",
                            {name, text(CL_DEVICE_VERSION), text(CL_DRIVER_VERSION), options_});
    has_double = text(CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos;

    const auto threads = std::min({property<std::size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                   most_items_along_x(), std::size_t(is_cpu ? 64 : 256)});
    const auto units = int(property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS));
    target = {device::opencl_dialect, int(std::bit_floor(threads)), units,
              Index(property<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
              Index(property<std::size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE))};
    // OpenCL tells neither the width of a compute unit nor any bandwidth, so these are typical.
    const double cycles =
        1e6 * units * std::max<cl_uint>(property<cl_uint>(id, CL_DEVICE_MAX_CLOCK_FREQUENCY), 1);
    const bool shares_memory = property<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
    speed = {cycles * (is_cpu ? 2 : 32), shares_memory ? 20e9 : 200e9, 10e-6, 50e-6, 10e9};
  }

  OwnedQueue make_queue() const {
    return OwnedQueue(create(clCreateCommandQueue, "clCreateCommandQueue", context_.get(), id_,
                             cl_command_queue_properties{}));
  }

  device::Memory allocate(Index bytes) override {
    const std::string action = device::fill("allocating $ bytes", {bytes});
    if (bytes > target.buffer_bytes) {
      fail<DeviceError>(concatenate("OpenCL: ", action,
                                    ": out of device memory, since a buffer on ", name,
                                    " holds at most ", target.buffer_bytes));
    }
    const auto size = std::size_t(std::max(bytes, memory_alignment));
    OwnedBuffer buffer(create(clCreateBuffer, action, context_.get(),
                              cl_mem_flags{CL_MEM_READ_WRITE}, size, nullptr));
    // A driver may find the memory only at its first use. That should fail here, and not in a call.
    const std::byte zero{};
    transfer(clEnqueueWriteBuffer, action, buffer.get(), size - 1, 1, &zero);
    return buffer;
  }

  OwnedBuffer make_table(std::span<Index> numbers) const {
    return OwnedBuffer(create(clCreateBuffer, "clCreateBuffer", context_.get(),
                              cl_mem_flags{CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR},
                              numbers.size_bytes(), numbers.data()));
  }

  /// The largest work-group of a kernel, which is less than the device's if it needs many
  /// registers.
  std::size_t most_threads_of(cl_kernel kernel) const {
    std::size_t threads = 0;
    check(clGetKernelWorkGroupInfo(kernel, id_, CL_KERNEL_WORK_GROUP_SIZE, sizeof threads, &threads,
                                   nullptr),
          "clGetKernelWorkGroupInfo");
    return threads;
  }

  std::string compile(const std::string& source) override {
    const char* text = source.c_str();
    const OwnedProgram program(create(clCreateProgramWithSource, "clCreateProgramWithSource",
                                      context_.get(), 1U, &text, nullptr));
    build(program.get());
    std::size_t size = 0;
    check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
          "clGetProgramInfo");
    std::string binary(size, '\0');
    char* bytes = binary.data();
    check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof bytes,
                           static_cast<void*>(&bytes), nullptr),
          "clGetProgramInfo");
    return binary;
  }

  OwnedProgram load(const std::string& binary) const {
    const std::size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    OwnedProgram program(create(clCreateProgramWithBinary, "clCreateProgramWithBinary",
                                context_.get(), 1U, &id_, &size, &bytes, nullptr));
    build(program.get());
    return program;
  }

  void write(void* memory, const Region& host) override {
    transfer(clEnqueueWriteBuffer, "clEnqueueWriteBuffer", cl_mem(memory), 0, host.bytes,
             host.data);
  }

  void read(void* host, void* memory, Index bytes) override {
    transfer(clEnqueueReadBuffer, "clEnqueueReadBuffer", cl_mem(memory), 0, bytes, host);
  }

 private:
  std::size_t most_items_along_x() const {
    std::vector<std::size_t> sizes(property<cl_uint>(id_, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
    check(clGetDeviceInfo(id_, CL_DEVICE_MAX_WORK_ITEM_SIZES, std::span(sizes).size_bytes(),
                          sizes.data(), nullptr),
          "clGetDeviceInfo");
    return sizes.at(0);
  }

  /// Returns when the bytes have moved, and other queues see them.
  void transfer(auto enqueue, std::string_view action, cl_mem buffer, std::size_t offset,
                Index bytes, auto* host) const {
    if (bytes == 0) return;
    Commands commands(service_.get());
    commands.add(enqueue, action, buffer, cl_bool{CL_TRUE}, offset, std::size_t(bytes), host);
    commands.finish();
  }

  void build(cl_program program) const {
    const cl_int status = clBuildProgram(program, 1, &id_, options_.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      fail<DeviceError>(concatenate("OpenCL: the kernels did not build for ", name, ":\n",
                                    text_from(clGetProgramBuildInfo, program, id_,
                                              cl_program_build_info{CL_PROGRAM_BUILD_LOG})));
    }
    check(status, "clBuildProgram");
  }

  cl_device_id id_;
  OwnedContext context_;
  OwnedQueue service_;  // moves variables
  std::string options_;
};

}  // namespace TENON_NAMESPACE::detail::opencl
