#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/core/error.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail::mpi {

/// MPI ends the job on an error, unless the program has given the communicator another handler.
inline void require_success(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail<DeviceError>(concatenate("MPI: ", std::string_view(text.data(), std::size_t(length))));
}

inline bool is_running() {
  int has_started = 0;
  int has_ended = 0;
  MPI_Initialized(&has_started);
  MPI_Finalized(&has_ended);
  return has_started != 0 && has_ended == 0;
}

/// The ranks of a communicator that belongs to someone else.
class Ranks {
 public:
  explicit Ranks(MPI_Comm handle) : handle_(handle) {
    if (!is_running()) fail<DeviceError>("Distributed: call MPI_Init first, and MPI_Finalize last");
    if (handle == MPI_COMM_NULL) fail<DeviceError>("Distributed: the communicator is null");
    require_success(MPI_Comm_rank(handle, &own_));
    require_success(MPI_Comm_size(handle, &count_));
  }

  MPI_Comm handle() const { return handle_; }
  int own() const { return own_; }
  int count() const { return count_; }

  void broadcast(void* data, std::size_t bytes, int root = 0) const {
    require_success(MPI_Bcast(data, int(bytes), MPI_BYTE, root, handle_));
  }

  struct Vote {
    bool is_unanimous;
    int failed_rank;  // or none
  };

  /// Called by all ranks, each with a value or, if it has failed, with nothing.
  Vote vote(std::optional<Hash> value) const {
    const auto own = std::int64_t(value.value_or(0));
    std::array<std::int64_t, 3> maxima{own, ~own, value ? none : own_};
    MPI_Allreduce(MPI_IN_PLACE, maxima.data(), 3, MPI_INT64_T, MPI_MAX, handle_);
    return {maxima[0] == ~maxima[1], int(maxima[2])};
  }

  /// Called by all ranks, each with its error or null. If there is any, all throw that of the first
  /// rank that has one, under that rank's number. An exception that is not Tenon's stays as it is
  /// on its own rank.
  void throw_together(const std::exception_ptr& error) const {
    int culprit = error ? own_ : count_;
    require_success(MPI_Allreduce(MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, handle_));
    if (culprit == count_) return;
    Report report = culprit == own_ ? Report::of(error) : Report{};
    broadcast(&report, sizeof report, culprit);
    if (culprit == own_ && report.kind == foreign) std::rethrow_exception(error);
    throw_as(report.kind, concatenate("rank ", culprit, ": ", std::string_view(report.text.data())),
             Kinds{});
  }

  /// Called by all ranks. Runs `action` on rank 0, and if that throws, all do.
  void on_first(const auto& action) const {
    std::exception_ptr error;
    try {
      if (own_ == 0) action();
    } catch (...) {
      error = std::current_exception();
    }
    throw_together(error);
  }

 private:
  template <class... Errors>
  struct ErrorKinds {};
  using Kinds =
      ErrorKinds<DataError, GraphError, WorkspaceError, FileError, MemoryError, DeviceError, Error>;
  static constexpr int foreign = -1;

  struct Report {
    int kind = foreign;  // among Kinds
    std::array<char, 2048> text{};

    static Report of(const std::exception_ptr& error) {
      Report report;
      std::string text = "an exception of an unknown type";
      try {
        std::rethrow_exception(error);
      } catch (const std::exception& known) {
        report.kind = kind_of(known, Kinds{});
        text = known.what();
      } catch (...) {  // NOLINT(bugprone-empty-catch): the text above stands
      }
      text.copy(report.text.data(), report.text.size() - 1);
      return report;
    }
  };

  template <class... Errors>
  static int kind_of(const std::exception& error, ErrorKinds<Errors...> /*kinds*/) {
    int kind = -1;
    return ((++kind, dynamic_cast<const Errors*>(&error) != nullptr) || ...) ? kind : foreign;
  }

  template <class... Errors>
  [[noreturn]] static void throw_as(int kind, std::string_view text,
                                    ErrorKinds<Errors...> /*kinds*/) {
    ((kind-- == 0 ? fail<Errors>(text) : void()), ...);
    fail<Error>(text);
  }

  MPI_Comm handle_;
  int own_ = 0;
  int count_ = 0;
};

/// A duplicate of a communicator, so that a plan's messages meet no others. It may outlive MPI.
class Communicator : public Ranks {
 public:
  explicit Communicator(const Ranks& ranks) : Ranks(duplicate(ranks.handle())) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() {
    MPI_Comm owned = handle();
    if (is_running()) MPI_Comm_free(&owned);
  }

 private:
  static MPI_Comm duplicate(MPI_Comm original) {
    MPI_Comm copy = MPI_COMM_NULL;
    require_success(MPI_Comm_dup(original, &copy));
    return copy;
  }
};

}  // namespace TENON_NAMESPACE::detail::mpi
