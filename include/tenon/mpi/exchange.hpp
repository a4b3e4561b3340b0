#pragma once

#include <cstddef>
#include <cstring>
#include <exception>
#include <string>

#include <tenon/mpi/agreement.hpp>
#include <tenon/mpi/messages.hpp>

namespace TENON_NAMESPACE::detail::mpi {

/// One plan's dealings with the other ranks, over a `Link`.
///
/// Every rank takes part in every message of a call, even after it has failed, and each message
/// says whether any has. Every check comes before the last message and every write to a variable
/// after it, so either all ranks finish a call or none changes anything.
template <class Link>
class Exchange {
 public:
  Exchange(const auto& device, MPI_Comm communicator, const Schedule& schedule,
           pmr::memory_resource& resource)
      : messages_(schedule),
        link_(device, messages_, resource),
        ranks_(agreed(communicator, schedule)) {
    link_.connect(ranks_);
  }

  const Ranks& ranks() const { return ranks_; }

  /// Runs `call`. If that throws on any rank, so does this on all.
  void together(const auto& call) {
    started_ = finished_ = 0;
    try {
      call();
    } catch (const Abandoned&) {
      give_up(nullptr);
    } catch (...) {
      give_up(std::current_exception());
    }
  }

  /// Runs a step if it is one for the ranks, and returns whether it was. `place_of(buffer)` gives
  /// an address on the host, or a Remote.
  bool run(int step, const auto& place_of) {
    const Errand& errand = messages_.errands[std::size_t(step)];
    const auto number = std::size_t(errand.message);
    switch (errand.kind) {
      case Errand::nothing: return false;
      case Errand::tell_rank: write(ranks_.own(), place_of(errand.buffer)); break;
      case Errand::tell_rank_count: write(ranks_.count(), place_of(errand.buffer)); break;
      case Errand::send:
        if (errand.bytes > 0) link_.store(errand, place_of(errand.buffer));
        if (messages_.all[number].last_step == step) start_next(false);
        break;
      case Errand::receive:
        if (finished_ != number + 1 && link_.finish(number, messages_.all[number]))
          throw Abandoned{};
        finished_ = number + 1;
        if (errand.bytes > 0) link_.load(errand, place_of(errand.buffer));
        break;
    }
    return true;
  }

  void poll() { link_.poll(); }

  std::string explain() const {
    Text text =
        concatenate("Among ", ranks_.count(), " ranks, by ", Link::name, ": ", messages_.all.size(),
                    messages_.all.size() == 1 ? " message" : " messages");
    for (std::string_view separator = ", of "; const Message& message : messages_.all) {
      text << std::exchange(separator, ", ") << message.count * bytes_of(message.element);
    }
    return std::string((text << (messages_.all.empty() ? "\n" : " bytes\n")).view());
  }

 private:
  /// Ends a call in which another rank has failed.
  struct Abandoned : std::exception {};

  static Ranks agreed(MPI_Comm communicator, const Schedule& schedule) {
    const Ranks ranks(communicator);
    Compilation::compare(ranks, schedule);
    return ranks;
  }

  static void write(Index value, void* place) { std::memcpy(place, &value, sizeof value); }

  template <class Queue, class Address>
  static void write(Index value, Remote<Queue, Address> place) {
    place.queue.upload(place.address, {&value, sizeof value});
    place.queue.finish();
  }

  void start_next(bool has_failed) {
    link_.start(started_, messages_.all[started_], has_failed);
    ++started_;
  }

  /// A failure after the last message, such as a device's, stays this rank's alone.
  void give_up(const std::exception_ptr& error) {
    while (started_ < messages_.all.size()) start_next(true);
    bool all_know = false;
    for (std::size_t at = 0; at < started_; ++at) all_know |= link_.finish(at, messages_.all[at]);
    if (all_know) ranks_.throw_together(error);
    std::rethrow_exception(error);
  }

  Messages messages_;
  Link link_;
  Communicator ranks_;
  std::size_t started_ = 0;
  std::size_t finished_ = 0;  // one past the message that was last waited for
};

}  // namespace TENON_NAMESPACE::detail::mpi
