#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <tenon/device/cuda/device.hpp>
#include <tenon/mpi/mpi_link.hpp>

namespace TENON_NAMESPACE::detail {

template <>
struct cuda::Library<ncclResult_t> {
  static std::string file() { return Loader::file("nccl", NCCL_MAJOR); }
  static std::string_view describe(ncclResult_t status) {
    return TENON_NVIDIA(ncclGetErrorString).from<ncclResult_t>(status);
  }
};

namespace mpi {

/// Carries a plan's messages by NCCL, from GPU to GPU, on a stream beside the plan's own.
class NcclLink {
 public:
  static constexpr std::string_view name = "NCCL";

  /// Does all that one rank can fail at alone, since `connect` waits for every rank.
  NcclLink(const Cuda& device, const Messages& messages, pmr::memory_resource& /*resource*/)
      : context_(&device::context_for<cuda::Context>(device.index)),
        memory_(context_->allocate(messages.bytes)),
        flags_(open_queue(device)->allocate_staging(flag_bytes * (std::ssize(messages.all) + 1))) {
    const cuda::Current current(context_->handle());
    stream_ = cuda::Stream(TENON_NVIDIA(cuStreamCreate), unsigned{CU_STREAM_NON_BLOCKING});
    int version = 0;
    TENON_NVIDIA(ncclGetVersion)(&version);
  }

  /// NCCL takes its GPU from the current context.
  void connect(const Ranks& ranks) {
    const cuda::Current current(context_->handle());
    ncclUniqueId id{};
    ranks.on_first([&] { TENON_NVIDIA(ncclGetUniqueId)(&id); });
    ranks.broadcast(&id, sizeof id);
    communicator_ = Communicator(TENON_NVIDIA(ncclCommInitRank), ranks.count(), id, ranks.own());
  }

  template <class Queue, class Address>
  void store(const Errand& part, Remote<Queue, Address> from) {
    from.queue.copy(address(part.offset), from.address, part.bytes);
    filler_ = &from.queue;
  }

  template <class Queue, class Address>
  void load(const Errand& part, Remote<Queue, Address> to) const {
    to.queue.copy(to.address, address(part.offset), part.bytes);
  }

  void start(std::size_t number, const Message& message, bool has_failed) {
    const cuda::Current current(context_->handle());
    if (filler_ != nullptr && !has_failed) filler_->finish();
    const CUdeviceptr remote_flag = cuda::pointer_to(address(message.flag_offset()));
    const auto width = std::size_t(bytes_of(message.element));
    void* const data = cuda::as_pointer(cuda::pointer_to(address(message.offset)));
    write_flag(message, flag(number), has_failed);
    TENON_NVIDIA(cuMemcpyHtoDAsync)(remote_flag, flag(number), width, stream_);
    TENON_NVIDIA(ncclAllReduce)(data, data, std::size_t(message.count), type_of(message.element),
                                message.takes_maxima ? ncclMax : ncclSum, communicator_, stream_);
    TENON_NVIDIA(cuMemcpyDtoHAsync)(flag(number), remote_flag, width, stream_);
  }

  /// Waits for all messages that have left, and returns whether this one tells of a failure.
  bool finish(std::size_t number, const Message& message) const {
    const cuda::Current current(context_->handle());
    TENON_NVIDIA(cuStreamSynchronize)(stream_);
    return is_flag_raised(message, flag(number));
  }

 private:
  using Communicator = cuda::Owned<ncclComm_t, TENON_NVIDIA(ncclCommDestroy)>;

  static constexpr Index flag_bytes = sizeof(std::int64_t);

  static ncclDataType_t type_of(ElementType element) {
    if (is_floating(element)) return element == ElementType::float32 ? ncclFloat32 : ncclFloat64;
    return element == ElementType::int32 ? ncclInt32 : ncclInt64;
  }

  device::Address address(Index offset) const { return {memory_.get(), offset}; }
  void* flag(std::size_t number) const { return static_cast<std::int64_t*>(flags_.get()) + number; }

  cuda::Context* context_;
  device::Memory memory_;
  device::Memory flags_;  // on the host, by message
  cuda::Stream stream_;
  Communicator communicator_;
  device::Queue* filler_ = nullptr;  // the plan's queue
};

template <>
struct LinkFor<Cuda> {
  using type = NcclLink;
};

}  // namespace mpi
}  // namespace TENON_NAMESPACE::detail
