#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/io/weights.hpp>
#include <tenon/mpi/drift_guard.hpp>
#include <tenon/mpi/exchange.hpp>
#include <tenon/mpi/mpi_link.hpp>
#include <tenon/plan/call_binder.hpp>

namespace TENON_NAMESPACE {
namespace detail::mpi {

/// The executor of `D`, with the steps for the ranks taken out of its hands.
template <class D, class Program>
class Executor : public D::template Executor<Program> {
  using Local = typename D::template Executor<Program>;
  static constexpr bool is_on_host = runs_on_host<D, Program>;
  static_assert(
      !is_on_host || !requires(Local& local, RemoteCall call) { local.run(call); },
      "tenon: Distributed takes Cpu, Cuda or OpenCl, since Auto may choose differently "
      "on each rank");

 public:
  Executor(const auto& device, const Schedule& schedule, pmr::memory_resource& resource)
      : Local(device.local, schedule, resource),
        guard_(schedule),
        exchange_(std::make_unique<Exchange<typename LinkFor<D>::type>>(
            device.local, device.communicator, schedule, resource)),
        communicator_(device.communicator),
        is_fresh_(schedule.limits.shares_batch) {}

  void attach(const Schedule& schedule, ListView<std::shared_ptr<Variable>> variables) {
    if constexpr (requires { &Local::attach; }) Local::attach(schedule, variables);
    Compilation::compare(Ranks(communicator_), schedule);
    take_weights(exchange_->ranks(), schedule, guard_, variables);
  }

  /// Rank 0 alone may have loaded weights since the plan was made.
  void together(const CallBinder& binder, const auto& call) {
    binder.require_unmoved();
    if (std::exchange(is_fresh_, false)) {
      take_weights(exchange_->ranks(), binder.schedule(), guard_, binder.variables());
    }
    exchange_->together([&] { guard_.watch(exchange_->ranks(), binder.variables(), call); });
  }

  void run(const Frame& frame, const StepHook& hook = {})
    requires is_on_host
  {
    guard_.check(exchange_->ranks(), [&](int buffer) { return frame.addresses[buffer]; });
    const auto intercept = [&](int at, Sizes n, const std::function<void()>& launch) {
      const auto step = [&] {
        if (exchange_->run(at, [&](int buffer) { return frame.addresses[buffer]; })) return;
        launch();
        exchange_->poll();
      };
      hook ? hook(at, n, std::cref(step)) : step();
    };
    Local::run(frame, std::cref(intercept));
  }

  void run(const RemoteCall& call, const StepHook& hook = {})
    requires(!is_on_host)
  {
    guard_.check(exchange_->ranks(), [&](int buffer) { return input_on_host(call, buffer); });
    const auto messenger = [&]<class Queue, class Address>(int at, Queue& queue,
                                                           std::span<const Address> addresses) {
      exchange_->run(at, [&](int buffer) {
        return Remote<Queue, Address>{queue, addresses[std::size_t(buffer)]};
      });
    };
    Local::run(call, hook, std::cref(messenger));
  }

  std::string explain([[maybe_unused]] const Schedule& schedule) const {
    if (!exchange_) return {};  // it has been moved from
    if constexpr (is_on_host) {
      return exchange_->explain();
    } else {
      return Local::explain(schedule) + exchange_->explain();
    }
  }

 private:
  /// Null if the input is in an accelerator's memory.
  static const void* input_on_host(const RemoteCall& call, int buffer) {
    const Buffer* const first = call.schedule.buffers.begin();
    const auto place = std::ranges::count(first, first + buffer, Storage::input, &Buffer::storage);
    const Argument& input = call.inputs[int(place)];
    return input.is_on_device ? nullptr : input.data;
  }

  DriftGuard guard_;
  std::unique_ptr<Exchange<typename LinkFor<D>::type>> exchange_;
  MPI_Comm communicator_;
  bool is_fresh_;  // it is data-parallel, and has not been called
};

}  // namespace detail::mpi

/// A device on each rank of an MPI communicator. All ranks compile the same plans in the same
/// order, and call together those that have `data_parallel`, `all_reduce` or `broadcast`. A plan
/// that would give the ranks different weights throws; for that, compile it for `local`.
template <Device D>
struct Distributed {
  D local{};
  MPI_Comm communicator = MPI_COMM_WORLD;

  /// The number of this process in the communicator, from 0.
  int rank() const { return detail::mpi::Ranks(communicator).own(); }

  /// The number of processes in the communicator.
  int ranks() const { return detail::mpi::Ranks(communicator).count(); }

  /// Called by all ranks. Runs `action` on rank 0 while the others wait, and if it throws, all do.
  void on_first_rank(const auto& action) const {
    detail::mpi::Ranks(communicator).on_first(action);
  }

  static constexpr std::string_view name = D::name;

  /// What each rank's own device needs.
  static constexpr detail::Index scratch_bytes(const auto& schedule) {
    return D::scratch_bytes(schedule);
  }

  template <class Program>
  using Executor = detail::mpi::Executor<D, Program>;
  using Compilation = detail::mpi::Compilation;
};

template <class D>
Distributed(D) -> Distributed<D>;
template <class D>
Distributed(D, MPI_Comm) -> Distributed<D>;

/// This rank's number among those on its machine, which suits `Cuda::index`. All ranks call it.
inline int local_rank(MPI_Comm communicator = MPI_COMM_WORLD) {
  using namespace detail::mpi;
  MPI_Comm machine = MPI_COMM_NULL;
  require_success(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, Ranks(communicator).own(),
                                      MPI_INFO_NULL, &machine));
  const int rank = Ranks(machine).own();
  MPI_Comm_free(&machine);
  return rank;
}

/// Called by all ranks. Rank 0 writes the file, and if it cannot, all throw. Needs <tenon/io.hpp>.
template <class D>
void save(const Workspace& ws, const std::filesystem::path& path, const Distributed<D>& device) {
  device.on_first_rank([&] { save(ws, path); });
}

/// Called by all ranks, as `save` is. A run resumes from the file with any number of ranks.
template <class D>
void save_checkpoint(const Workspace& ws, const std::filesystem::path& path,
                     const Distributed<D>& device) {
  device.on_first_rank([&] { save_checkpoint(ws, path); });
}

}  // namespace TENON_NAMESPACE
