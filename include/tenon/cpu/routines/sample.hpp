#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>

#include <tenon/core/error.hpp>
#include <tenon/cpu/routines/call.hpp>
#include <tenon/ops/order.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Samples from a binary tree of sums, whose node i has the children 2i and 2i + 1 and whose leaves
/// are the weights. Taking a weight out adds up its ancestors again, so no rounding lingers.
template <class Arch>
struct RoutineCode<ops::Sample, Arch> {
  static Index scratch_bytes(const auto& call) {
    const Shape& shape = call.type(0).shape;
    return 2 * shape[shape.rank - 1].largest() * Index{sizeof(double)};
  }

  static void run(const auto& call) {
    const Index rows = call.template batch<0, 1>();
    const Index length = call.template length<0, -1>();
    const Index count = call.template length<1, -1>();
    auto* const sums = static_cast<double*>(call.scratch());
    call.template visit_floating<0>([&]<class T>(T /*zero*/) {
      for (Index row = 0; row < rows; ++row) {
        add_up(call.template data<T>(0) + row * length, length, sums, row);
        for (Index at = row * count; at < (row + 1) * count; ++at) {
          if (sums[1] == 0) reject(row, "has too few positive weights");
          const Index leaf = choose(sums, length, double(call.template data<T>(1)[at]));
          call.template data<std::int64_t>(2)[at] = leaf - length;
          if (call.template setting<0>() == 0) take_out(sums, leaf);
        }
      }
    });
  }

 private:
  [[noreturn]] TENON_SETUP static void reject(Index row, std::string_view fault) {
    fail<DataError>(concatenate("multinomial: row ", row, " ", fault));
  }

  template <class T>
  static void add_up(const T* weights, Index length, double* sums, Index row) {
    for (Index i = 0; i < length; ++i) {
      if (!(weights[i] >= 0)) reject(row, "has a weight that is negative or NaN");
      sums[length + i] = double(weights[i]);
    }
    for (Index node = length - 1; node > 0; --node)
      sums[node] = sums[2 * node] + sums[2 * node + 1];
    if (sums[1] > std::numeric_limits<double>::max()) reject(row, "has weights of infinite sum");
  }

  /// Never a leaf of weight zero, whatever the draw.
  static Index choose(const double* sums, Index length, double draw) {
    double rest = std::max(draw, 0.0) * sums[1];
    Index node = 1;
    while (node < length) {
      node *= 2;
      if (!(rest < sums[node]) && sums[node + 1] > 0) rest -= sums[node++];
    }
    return node;
  }

  static void take_out(double* sums, Index leaf) {
    sums[leaf] = 0;
    for (Index node = leaf / 2; node > 0; node /= 2)
      sums[node] = sums[2 * node] + sums[2 * node + 1];
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
