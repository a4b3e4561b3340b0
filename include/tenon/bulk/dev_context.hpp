#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <tenon/bulk/dispatcher.hpp>
#include <tenon/bulk/per_process.hpp>

namespace TENON_NAMESPACE {

/// A model that is registered with a DevContext.
enum class ModelId : std::uint64_t {};

/// Some devices, and the threads that feed them: `DevContext context{Cuda{0}, Cuda{1}}`. Copies
/// share all that, and any thread may use any of them.
class DevContext {
 public:
  using Seconds = std::chrono::duration<double>;

  static constexpr Seconds default_time_limit{60};

  /// Shares each run among these devices.
  template <class... Devices>
    requires(sizeof...(Devices) > 0) && (!std::same_as<Devices, DevContext> && ...) &&
            (Device<Devices> && ...)
  explicit DevContext(const Devices&... devices) {
    Lanes lanes;
    (add_lanes(lanes, devices), ...);
    shared_ = std::make_shared<Shared>(std::move(lanes), sizeof...(Devices));
  }

  /// For as many devices as a machine turns out to have.
  template <Device D>
  explicit DevContext(const std::vector<D>& devices) {
    if (devices.empty()) detail::fail<DeviceError>("a DevContext needs at least one device");
    Lanes lanes;
    for (const D& device : devices) add_lanes(lanes, device);
    shared_ = std::make_shared<Shared>(std::move(lanes), devices.size());
  }

  // With no move, none is ever empty.
  DevContext(const DevContext&) = default;
  DevContext& operator=(const DevContext&) = default;

  /// The number of devices that it was given.
  std::size_t device_count() const { return shared_->devices; }

  /// Reads a model package and compiles it for every device, or for none if it throws.
  ModelId register_model(const std::filesystem::path& package) {
    auto model = std::make_shared<detail::bulk::Model>(package, shared_->lanes);
    const std::scoped_lock lock(shared_->mutex);
    return shared_->models.emplace(ModelId{++shared_->last_id}, std::move(model)).first->first;
  }

  /// Requests that are running go on. Throws Error if there is no such model.
  void unregister_model(ModelId id) {
    if (!take(id)) reject(id);
  }

  /// Runs a model on all the rows of its inputs, which may be more than its bound if they are
  /// independent. If it throws, the outputs may hold some rows, and nothing touches them later.
  void request_run(ModelId id, const std::vector<BulkInput>& inputs,
                   const std::vector<BulkOutput>& outputs,
                   Seconds time_limit = default_time_limit) {
    if (!(time_limit.count() > 0)) detail::fail<DataError>("a time limit must be positive");
    const auto model = find(id);
    shared_->dispatcher().run(model, {*model, inputs, outputs, detail::Index(shared_->devices)},
                              time_limit);
  }

 private:
  friend class BulkLayer;

  using Lanes = std::vector<detail::bulk::PlanMaker>;

  struct Shared {
    Shared(Lanes own_lanes, std::size_t device_count)
        : lanes(std::move(own_lanes)), devices(device_count) {
      dispatcher();
    }

    detail::bulk::Dispatcher& dispatcher() {
      const std::scoped_lock lock(mutex);
      return threads.get(lanes.size());
    }

    const Lanes lanes;
    const std::size_t devices;
    std::mutex mutex;
    std::uint64_t last_id = 0;
    std::map<ModelId, std::shared_ptr<detail::bulk::Model>> models;
    detail::bulk::PerProcess<detail::bulk::Dispatcher> threads;
  };

  /// An accelerator has two, so that one chunk's transfers overlap another's kernels.
  template <Device D>
  static void add_lanes(Lanes& lanes, const D& device) {
    lanes.insert(lanes.end(), detail::runs_on_host<D, detail::RunTimeProgram> ? 1 : 2,
                 detail::bulk::plan_maker(device));
  }

  std::shared_ptr<detail::bulk::Model> find(ModelId id) const {
    const std::scoped_lock lock(shared_->mutex);
    const auto found = shared_->models.find(id);
    if (found == shared_->models.end()) reject(id);
    return found->second;
  }

  /// Removes a model, and returns it, so that it is freed outside the lock. Null if there is none.
  std::shared_ptr<detail::bulk::Model> take(ModelId id) {
    const std::scoped_lock lock(shared_->mutex);
    const auto entry = shared_->models.extract(id);
    return entry ? entry.mapped() : nullptr;
  }

  [[noreturn]] static void reject(ModelId id) {
    detail::fail<Error>(detail::concatenate("no model ", std::uint64_t(id), " is registered"));
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace TENON_NAMESPACE
