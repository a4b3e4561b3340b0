#pragma once

#include <functional>
#include <span>
#include <vector>

#include <tenon/device/cuda/context.hpp>
#include <tenon/device/recent_cache.hpp>

namespace TENON_NAMESPACE::detail::cuda {

/// The CUDA graphs of a plan's calls, one for each set of sizes and addresses. A call is recorded
/// when it comes for the second time: by then the libraries have loaded their kernels, and a call
/// that never comes again has not paid for a graph. The context must be current.
class Recordings {
 public:
  /// `enqueue` puts the call's work on the stream that it is given. It is recorded on `spare`,
  /// since the caller's stream may be one that cannot be captured.
  void run(std::span<const device::Address> key, CUstream stream, CUstream spare,
           const std::function<void(CUstream)>& enqueue) {
    auto& [graph, calls] = graphs_.get(key, [] { return Recording{}; });
    ++calls;
    if (graph == nullptr && calls > 1 && calls <= 1 + most_attempts) {
      try {
        graph = record(spare, enqueue);
      } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
        // Any thread that waits for the whole device spoils a recording. Nothing has run.
      }
    }
    graph == nullptr ? enqueue(stream) : TENON_NVIDIA(cuGraphLaunch)(graph, stream);
  }

 private:
  using Graph = Owned<CUgraph, TENON_NVIDIA(cuGraphDestroy)>;
  using Executable = Owned<CUgraphExec, TENON_NVIDIA(cuGraphExecDestroy)>;

  static constexpr std::size_t most_graphs = 256;
  static constexpr int most_attempts = 3;

  struct Recording {
    Executable graph;
    Index calls = 0;
  };

  struct InOrder {
    using is_transparent = void;
    bool operator()(std::span<const device::Address> a, std::span<const device::Address> b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };

  static Executable record(CUstream stream, const std::function<void(CUstream)>& enqueue) {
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

  device::RecentCache<std::vector<device::Address>, Recording, InOrder> graphs_{most_graphs};
};

}  // namespace TENON_NAMESPACE::detail::cuda
