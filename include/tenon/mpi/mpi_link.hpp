#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/mpi/communicator.hpp>
#include <tenon/mpi/messages.hpp>
#include <tenon/workspace/allocation.hpp>

namespace TENON_NAMESPACE::detail::mpi {

/// Carries a plan's messages by MPI, in the host's memory.
class MpiLink {
 public:
  static constexpr std::string_view name = "MPI";

  MpiLink(const auto& /*device*/, const Messages& messages, pmr::memory_resource& resource)
      : memory_(allocate_for([] { return "the plan's messages"; }, messages.bytes, resource)),
        requests_(messages.all.size(), MPI_REQUEST_NULL) {}

  void connect(const Ranks& ranks) { communicator_ = ranks.handle(); }

  void store(const Errand& part, const void* from) const {
    Region{from, part.bytes}.copy_to(memory_.data() + part.offset);
  }

  void load(const Errand& part, void* to) const { region_of(part).copy_to(to); }

  template <class Queue, class Address>
  void store(const Errand& part, Remote<Queue, Address> from) const {
    from.queue.download(memory_.data() + part.offset, from.address, part.bytes);
    from.queue.finish();
  }

  template <class Queue, class Address>
  void load(const Errand& part, Remote<Queue, Address> to) const {
    to.queue.upload(to.address, region_of(part));
    to.queue.finish();
  }

  /// A blocking reduction is the quicker, where there is nothing to overlap.
  void start(std::size_t number, const Message& message, bool has_failed) {
    write_flag(message, memory_.data() + message.flag_offset(), has_failed);
    void* const data = memory_.data() + message.offset;
    MPI_Op op = message.takes_maxima ? MPI_MAX : MPI_SUM;
    MPI_Datatype type = type_of(message.element);
    if (message.is_awaited_at_once) {
      require_success(
          MPI_Allreduce(MPI_IN_PLACE, data, int(message.count), type, op, communicator_));
    } else {
      require_success(MPI_Iallreduce(MPI_IN_PLACE, data, int(message.count), type, op,
                                     communicator_, &requests_[number]));
      is_busy_ = true;
    }
  }

  /// Most MPIs move a message along only while they are being called.
  void poll() {
    if (!is_busy_) return;
    int are_done = 0;
    require_success(
        MPI_Testall(int(requests_.size()), requests_.data(), &are_done, MPI_STATUSES_IGNORE));
    is_busy_ = are_done == 0;
  }

  /// Waits for a message, and returns whether any rank has failed.
  bool finish(std::size_t number, const Message& message) {
    require_success(MPI_Wait(&requests_[number], MPI_STATUS_IGNORE));
    return is_flag_raised(message, memory_.data() + message.flag_offset());
  }

 private:
  static MPI_Datatype type_of(ElementType element) {
    if (is_floating(element)) return element == ElementType::float32 ? MPI_FLOAT : MPI_DOUBLE;
    return element == ElementType::int32 ? MPI_INT32_T : MPI_INT64_T;
  }

  Region region_of(const Errand& part) const { return {memory_.data() + part.offset, part.bytes}; }

  Allocation memory_;
  std::vector<MPI_Request> requests_;  // by message
  MPI_Comm communicator_ = MPI_COMM_NULL;
  bool is_busy_ = false;
};

/// What carries the messages of plans on the device `D`.
template <class D>
struct LinkFor {
  using type = MpiLink;
};

}  // namespace TENON_NAMESPACE::detail::mpi
