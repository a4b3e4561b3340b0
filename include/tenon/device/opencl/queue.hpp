#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <tenon/device/opencl/context.hpp>

namespace tenon::detail::opencl {

class Queue final : public device::Queue {
 public:
  explicit Queue(Context& context) : context_(context), queue_(context.make_queue()) {}

  device::Accelerator& accelerator() const override { return context_; }

  void load(const std::string& binary, int function_count) override {
    const OwnedProgram program = context_.load(binary);
    kernels_.clear();
    for (int i = 0; i < function_count; ++i) {
      kernels_.emplace_back(create(clCreateKernel, "clCreateKernel", program.get(),
                                   device::function_name(i).c_str()));
    }
  }

  device::Memory allocate_staging(Index bytes) override {
    return std::make_shared<std::byte[]>(std::size_t(bytes));
  }

  bool owns(const Region& /*region*/) const override { return false; }

  void end(bool has_failed) noexcept override {
    if (has_failed) clFinish(queue_.get());
  }

  void upload(device::Address to, const Region& host) override {
    check(clEnqueueWriteBuffer(queue_.get(), cl_mem(to.memory), CL_FALSE, std::size_t(to.offset),
                               std::size_t(host.bytes), host.data, 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }

  void download(void* host, device::Address from, Index bytes) override {
    check(clEnqueueReadBuffer(queue_.get(), cl_mem(from.memory), CL_FALSE, std::size_t(from.offset),
                              std::size_t(bytes), host, 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

  void copy(device::Address to, device::Address from, Index bytes) override {
    check(clEnqueueCopyBuffer(queue_.get(), cl_mem(from.memory), cl_mem(to.memory),
                              std::size_t(from.offset), std::size_t(to.offset), std::size_t(bytes),
                              0, nullptr, nullptr),
          "clEnqueueCopyBuffer");
  }

  void launch(int function, Index groups, const device::Arguments& arguments) override {
    auto* const kernel = kernels_[std::size_t(function)].get();
    cl_uint position = 0;
    arguments.each([&]<class T>(const T& value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression)
      check(clSetKernelArg(kernel, position++, sizeof(T), static_cast<const void*>(&value)),
            "clSetKernelArg");
    });
    const auto local = std::size_t(context_.target.threads);
    const std::size_t global = local * std::size_t(groups);
    check(clEnqueueNDRangeKernel(queue_.get(), kernel, 1, nullptr, &global, &local, 0, nullptr,
                                 nullptr),
          "clEnqueueNDRangeKernel");
  }

  void finish() override { check(clFinish(queue_.get()), "clFinish"); }

 private:
  Context& context_;
  OwnedQueue queue_;
  std::vector<OwnedKernel> kernels_;
};

}  // namespace tenon::detail::opencl
