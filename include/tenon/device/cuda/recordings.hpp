#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include <tenon/device/cuda/context.hpp>

namespace tenon::detail::cuda {

/// The CUDA graphs of a plan's calls, one for each n and set of addresses. A call is recorded when
/// it comes for the second time: by then the libraries have loaded their kernels, and a call that
/// never comes again has not paid for a graph. The context must be current.
class Recordings {
 public:
  /// `enqueue` puts the call's work on the stream that it is given.
  void run(std::span<const device::Address> key, CUstream stream,
           const std::function<void(CUstream)>& enqueue) {
    const auto found = graphs_.find(key);
    if (found == graphs_.end()) {
      if (graphs_.size() == most_graphs) graphs_.clear();
      graphs_.try_emplace({key.begin(), key.end()});
      enqueue(stream);
    } else {
      if (found->second == nullptr) found->second = record(enqueue);
      TENON_NVIDIA(cuGraphLaunch)(found->second, stream);
    }
  }

 private:
  using Graph = Owned<CUgraph, TENON_NVIDIA(cuGraphDestroy)>;
  using Executable = Owned<CUgraphExec, TENON_NVIDIA(cuGraphExecDestroy)>;

  static constexpr std::size_t most_graphs = 256;

  struct InOrder {
    using is_transparent = void;
    bool operator()(std::span<const device::Address> a, std::span<const device::Address> b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };

  /// On a stream of its own, since the caller's may be one that cannot be captured.
  static Executable record(const std::function<void(CUstream)>& enqueue) {
    const Stream stream(TENON_NVIDIA(cuStreamCreate), unsigned{CU_STREAM_NON_BLOCKING});
    TENON_NVIDIA(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    try {
      enqueue(stream);
    } catch (...) {
      const Graph abandoned(
          [&](CUgraph* graph) { TENON_NVIDIA(cuStreamEndCapture).attempt(stream, graph); });
      throw;
    }
    const Graph whole([&](CUgraph* graph) { TENON_NVIDIA(cuStreamEndCapture)(stream, graph); });
    return Executable(TENON_NVIDIA(cuGraphInstantiateWithFlags), whole.get(), 0ULL);
  }

  std::map<std::vector<device::Address>, Executable, InOrder> graphs_;
};

}  // namespace tenon::detail::cuda
