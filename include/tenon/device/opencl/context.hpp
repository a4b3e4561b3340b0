#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include <tenon/device/accelerator.hpp>
#include <tenon/device/opencl/api.hpp>

namespace tenon::detail::opencl {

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
    const bool is_cpu = (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
    const bool rounds = (property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
                         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    options_ = rounds ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    name = text(CL_DEVICE_NAME);
    compiler = device::fill("OpenCL $, $, $, $",
                            {name, text(CL_DEVICE_VERSION), text(CL_DRIVER_VERSION), options_});
    has_double = text(CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos;

    const auto threads = std::min<std::size_t>(
        property<std::size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), is_cpu ? 64 : 256);
    const auto units = int(property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS));
    target = {device::opencl_dialect, int(std::bit_floor(threads)), units};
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
    const auto size = std::size_t(std::max(bytes, memory_alignment));
    return Owned<cl_mem, clReleaseMemObject>(
        create(clCreateBuffer, concatenate("allocating ", bytes, " bytes"), context_.get(),
               cl_mem_flags{CL_MEM_READ_WRITE}, size, nullptr));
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
    if (host.bytes == 0) return;
    check(clEnqueueWriteBuffer(service_.get(), cl_mem(memory), CL_TRUE, 0, std::size_t(host.bytes),
                               host.data, 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
    // A blocking write promises only that the host's memory is free, not that other queues see it.
    check(clFinish(service_.get()), "clFinish");
  }

  void read(void* host, void* memory, Index bytes) override {
    if (bytes == 0) return;
    check(clEnqueueReadBuffer(service_.get(), cl_mem(memory), CL_TRUE, 0, std::size_t(bytes), host,
                              0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

 private:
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

}  // namespace tenon::detail::opencl
