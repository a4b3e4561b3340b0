#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tenon/device/cuda/libraries.hpp>
#include <tenon/device/cuda/recordings.hpp>

namespace TENON_NAMESPACE::detail::cuda {

class Queue final : public device::Queue {
 public:
  /// Without the caller's `stream` it has its own, which waits for the legacy default stream.
  Queue(Context& context, std::optional<CUstream> stream, bool allow_tf32, double library_flops)
      : context_(context), libraries_(allow_tf32, library_flops), is_callers_(stream.has_value()) {
    const Current current(context.handle());
    if (!stream) own_stream_ = Stream(TENON_NVIDIA(cuStreamCreate), unsigned{CU_STREAM_DEFAULT});
    spare_stream_ = Stream(TENON_NVIDIA(cuStreamCreate), unsigned{CU_STREAM_NON_BLOCKING});
    stream_ = filling_ = stream.value_or(own_stream_);
    done_ = std::make_shared<Event>(TENON_NVIDIA(cuEventCreate), unsigned{CU_EVENT_DISABLE_TIMING});
  }

  /// The members go with the context current, and once nothing uses them.
  ~Queue() override {
    current_.emplace(context_.handle());
    TENON_NVIDIA(cuEventSynchronize).attempt(*done_);
  }

  device::Accelerator& accelerator() const override { return context_; }

  device::LibraryProduct delegate(const device::Unit& unit) override {
    const Current current(context_.handle());
    return libraries_.delegate(unit);
  }

  void prepare() override { libraries_.allocate(context_); }

  void load(const std::string& binary, int function_count) override {
    const Current current(context_.handle());

    module_ = Module(TENON_NVIDIA(cuModuleLoadData), binary.data());
    functions_.resize(std::size_t(function_count));
    for (int i = 0; i < function_count; ++i) {
      TENON_NVIDIA(cuModuleGetFunction)(&functions_[std::size_t(i)], module_,
                                        device::function_name(i).c_str());
    }
  }

  device::Memory allocate_staging(Index bytes) override {
    const Current current(context_.handle());
    void* memory = nullptr;
    TENON_NVIDIA(cuMemAllocHost)(&memory, std::size_t(bytes));
    return {memory, [context = context_.handle()](void* pinned) {
              const Current owner(context);
              TENON_NVIDIA(cuMemFreeHost).attempt(pinned);
            }};
  }

  /// Both ends must be addresses that this GPU can reach.
  bool owns(const Region& region) const override {
    const Current current(context_.handle());
    for (const Index offset : {Index{0}, region.bytes - 1}) {
      const CUdeviceptr pointer = pointer_to({const_cast<void*>(region.data), offset});
      CUdeviceptr reached = 0;
      TENON_NVIDIA(cuPointerGetAttribute)
          .attempt(&reached, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer);
      if (reached != pointer) return false;
    }
    return true;
  }

  void begin(bool uses_variables) override {
    if (uses_variables) context_.wait_for_running(stream_);
    uses_variables_ = uses_variables;
    if (may_differ_by_thread()) {
      // The last call may have come from another thread, and be using the plan's memory still.
      const Current current(context_.handle());
      TENON_NVIDIA(cuStreamWaitEvent)(stream_, *done_, 0);
    }
    current_.emplace(context_.handle());
  }

  void end(bool has_failed) noexcept override {
    if (has_failed) TENON_NVIDIA(cuStreamSynchronize).attempt(stream_);
    filling_ = stream_;
    current_.reset();
  }

  void upload(device::Address to, const Region& host) override {
    TENON_NVIDIA(cuMemcpyHtoDAsync)(pointer_to(to), host.data, std::size_t(host.bytes), filling_);
  }

  void download(void* host, device::Address from, Index bytes) override {
    TENON_NVIDIA(cuMemcpyDtoHAsync)(host, pointer_to(from), std::size_t(bytes), filling_);
  }

  void copy(device::Address to, device::Address from, Index bytes) override {
    TENON_NVIDIA(cuMemcpyAsync)(pointer_to(to), pointer_to(from), std::size_t(bytes), filling_);
  }

  void launch(int function, Index groups, const device::Arguments& arguments) override {
    if (groups > INT32_MAX)
      fail<DeviceError>(concatenate("CUDA: a kernel needs ", groups, " blocks, which is too many"));
    parameters_.clear();
    const auto pass = [this](const auto& value) {
      parameters_.push_back(const_cast<void*>(static_cast<const void*>(&value)));
    };
    arguments.each_memory(pass);
    arguments.each_number(pass);
    TENON_NVIDIA(cuLaunchKernel)(functions_[std::size_t(function)], unsigned(groups), 1, 1,
                                 unsigned(arguments.threads), 1, 1, 0, filling_, parameters_.data(),
                                 nullptr);
  }

  void multiply(const Schedule& schedule, int kernel, const device::LibraryProduct& product,
                const device::Arguments& arguments) override {
    libraries_.multiply(schedule, kernel, product, arguments, filling_);
  }

  void replay(std::span<const device::Address> key, const std::function<void()>& enqueue) override {
    recordings_.run(key, stream_, spare_stream_, [this, &enqueue](CUstream stream) {
      filling_ = stream;
      enqueue();
      filling_ = stream_;
    });
  }

  void finish() override { TENON_NVIDIA(cuStreamSynchronize)(stream_); }

  /// Only a caller with the stream could wait for the results.
  void leave_running() override {
    if (!is_callers_) {
      finish();
      return;
    }
    TENON_NVIDIA(cuEventRecord)(*done_, stream_);
    if (uses_variables_) context_.note_running(done_);
  }

 private:
  using Module = Owned<CUmodule, TENON_NVIDIA(cuModuleUnload)>;

  /// Whether the stream's handle may name another stream on each thread. The null one does in a
  /// program that is built for per-thread default streams.
  bool may_differ_by_thread() const {
    return stream_ == CU_STREAM_PER_THREAD || stream_ == nullptr;
  }

  Context& context_;
  std::optional<Current> current_;
  Stream own_stream_;
  Stream spare_stream_;  // for recording
  Libraries libraries_;  // which may refer to either
  bool is_callers_;
  bool uses_variables_ = false;

  CUstream stream_;
  CUstream filling_;  // that, or the stream being recorded
  std::shared_ptr<Event> done_;
  Module module_;
  std::vector<CUfunction> functions_;
  std::vector<void*> parameters_;
  Recordings recordings_;
};

}  // namespace TENON_NAMESPACE::detail::cuda
