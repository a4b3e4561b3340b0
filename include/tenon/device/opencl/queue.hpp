#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <tenon/device/opencl/context.hpp>

namespace TENON_NAMESPACE::detail::opencl {

class Queue final : public device::Queue {
 public:
  Queue(Context& context, bool backs_up)
      : context_(context),
        queue_(context.make_queue()),
        commands_(queue_.get()),
        backs_up_(backs_up) {}

  device::Accelerator& accelerator() const override { return context_; }

  void load(const std::string& binary, int function_count) override {
    const OwnedProgram program = context_.load(binary);
    kernels_.clear();
    for (int i = 0; i < function_count; ++i) {
      kernels_.emplace_back(create(clCreateKernel, "clCreateKernel", program.get(),
                                   device::function_name(i).c_str()));
    }
  }

  int most_threads() const override {
    auto threads = std::size_t(context_.target.threads);
    for (const OwnedKernel& kernel : kernels_)
      threads = std::min(threads, context_.most_threads_of(kernel.get()));
    return int(threads);
  }

  bool backs_up_variables() const override { return backs_up_; }

  device::Memory allocate_staging(Index bytes) override {
    return std::make_shared<std::byte[]>(std::size_t(bytes));
  }

  bool owns(const Region& /*region*/) const override { return false; }

  void end(bool has_failed) noexcept override {
    if (has_failed) commands_.abandon();
  }

  void upload(device::Address to, const Region& host) override {
    commands_.add(clEnqueueWriteBuffer, "clEnqueueWriteBuffer", cl_mem(to.memory),
                  cl_bool{CL_FALSE}, std::size_t(to.offset), std::size_t(host.bytes), host.data);
  }

  void download(void* host, device::Address from, Index bytes) override {
    commands_.add(clEnqueueReadBuffer, "clEnqueueReadBuffer", cl_mem(from.memory),
                  cl_bool{CL_FALSE}, std::size_t(from.offset), std::size_t(bytes), host);
  }

  void copy(device::Address to, device::Address from, Index bytes) override {
    commands_.add(clEnqueueCopyBuffer, "clEnqueueCopyBuffer", cl_mem(from.memory),
                  cl_mem(to.memory), std::size_t(from.offset), std::size_t(to.offset),
                  std::size_t(bytes));
  }

  void launch(int function, Index groups, const device::Arguments& arguments) override {
    auto* const kernel = kernels_[std::size_t(function)].get();
    cl_uint position = 0;
    const auto pass = [&]<class T>(const T& value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression)
      check(clSetKernelArg(kernel, position++, sizeof(T), static_cast<const void*>(&value)),
            "clSetKernelArg");
    };
    arguments.each_memory(pass);
    OwnedBuffer table;  // which the driver keeps until the kernel has run
    if (arguments.signature.has_table) {
      std::vector<Index> numbers;
      arguments.each_number([&](Index number) { numbers.push_back(number); });
      table = context_.make_table(numbers);
      pass(table.get());
    } else {
      arguments.each_number(pass);
    }
    const auto local = std::size_t(arguments.threads);
    const std::size_t global = local * std::size_t(groups);
    commands_.add(clEnqueueNDRangeKernel, "clEnqueueNDRangeKernel", kernel, 1U, nullptr, &global,
                  &local);
  }

  void finish() override { commands_.finish(); }

 private:
  Context& context_;
  OwnedQueue queue_;
  Commands commands_;
  bool backs_up_;
  std::vector<OwnedKernel> kernels_;
};

}  // namespace TENON_NAMESPACE::detail::opencl
