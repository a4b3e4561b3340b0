#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <tenon/bulk/batch.hpp>

namespace TENON_NAMESPACE::detail::bulk {

/// One thread for each *lane*, a plan's worth of one device. A free lane takes the next chunk of
/// the oldest request, so a quicker device does more of the work.
///
/// A lane touches the caller's memory only to copy a chunk in or out, and never once the request
/// has ended. So a request can time out while a device is still busy with it.
class Dispatcher {
 public:
  /// It delegates so that, if a thread cannot start, the destructor stops those that did.
  explicit Dispatcher(std::size_t lanes) : Dispatcher() {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      threads_.emplace_back([this, lane] { serve(lane); });
    }
  }

  ~Dispatcher() {
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  /// Returns when all chunks are done, or throws the first error once no chunk is running.
  void run(std::shared_ptr<Model> model, Batch batch, std::chrono::duration<double> time_limit) {
    const auto request = std::make_shared<Request>(Request{model, std::move(batch)});
    std::unique_lock lock(mutex_);
    waiting_.push_back(request);
    changed_.notify_all();
    const auto is_over = [&] {
      return request->running == 0 && (request->error || request->done == request->batch.chunks());
    };
    const bool ended = changed_.wait_for(lock, std::min(time_limit, longest_wait), is_over);
    request->is_abandoned = true;
    std::erase(waiting_, request);
    changed_.wait(lock, [&] { return request->copying == 0; });
    if (request->running == 0) model = std::move(request->model);  // so that the caller frees it
    if (request->error) std::rethrow_exception(std::exchange(request->error, nullptr));
    if (!ended) {
      fail<DeviceError>(concatenate("the request ran out of time after ",
                                    Index(1e3 * time_limit.count()), " ms, with ", request->done,
                                    " of ", request->batch.chunks(), " chunks done"));
    }
  }

 private:
  /// A century, which no clock overflows at.
  static constexpr std::chrono::duration<double> longest_wait{3e9};

  /// The counts and flags are guarded by the mutex.
  struct Request {
    std::shared_ptr<Model> model;
    Batch batch;
    Index started = 0;
    Index done = 0;
    int running = 0;
    int copying = 0;
    bool is_abandoned = false;
    std::exception_ptr error{};
  };

  Dispatcher() = default;

  void serve(std::size_t lane) {
    Batch::Staging staging;
    std::unique_lock lock(mutex_);
    const auto next = [&] {
      return std::ranges::find_if(waiting_, [lane](const auto& request) {
        return lane < request->model->plans.size() && !request->error &&
               request->started < request->batch.chunks();
      });
    };
    while (true) {
      changed_.wait(lock, [&] { return is_stopping_ || next() != waiting_.end(); });
      if (is_stopping_) return;
      std::shared_ptr<Request> request = *next();
      ++request->running;
      try {
        run_chunk(*request, request->started++, request->model->plans[lane], staging, lock);
      } catch (...) {
        if (!request->error) request->error = std::current_exception();
      }
      --request->running;
      changed_.notify_all();
      // After a time-out this may be the last hold on the model, and freeing it waits for its
      // devices.
      lock.unlock();
      request = nullptr;
      lock.lock();
    }
  }

  void run_chunk(Request& request, Index chunk, const AnyPlan& plan, Batch::Staging& staging,
                 std::unique_lock<std::mutex>& lock) {
    int computing = 0;
    unlocked(lock, request.copying, [&] { request.batch.read(chunk, staging); });
    const GraphResults results = unlocked(lock, computing, [&] { return plan(staging.inputs); });
    if (request.is_abandoned) return;
    unlocked(lock, request.copying, [&] { request.batch.write(chunk, results); });
    ++request.done;
  }

  /// Does `work` without the lock, while `count` says so.
  template <class Work>
  std::invoke_result_t<Work> unlocked(std::unique_lock<std::mutex>& lock, int& count, Work work) {
    struct Relock {
      Dispatcher& owner;
      std::unique_lock<std::mutex>& held;
      int& busy;

      ~Relock() {
        held.lock();
        --busy;
        owner.changed_.notify_all();
      }
    };
    ++count;
    lock.unlock();
    const Relock relock{*this, lock, count};
    return work();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Request>> waiting_;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;  // libc++ 19 has no std::jthread
};

}  // namespace TENON_NAMESPACE::detail::bulk
