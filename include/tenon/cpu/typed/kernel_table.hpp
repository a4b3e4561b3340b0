#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include <tenon/core/pmr.hpp>
#include <tenon/cpu/typed/kernel.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The kernels of a typed program, by their numbers.
template <class Program, class Arch>
class Kernels {
 public:
  Kernels(const Schedule& /*schedule*/, int /*threads*/, pmr::memory_resource& /*resource*/) {}

  static void run(int kernel, const Launch& launch) {
    static constexpr auto table = []<int... K>(std::integer_sequence<int, K...>) {
      return std::array<void (*)(const Launch&), sizeof...(K)>{
          &KernelOf<Program, K, Arch>::launch...};
    }(std::make_integer_sequence<int, Program::staged.kernels.count>{});
    table[std::size_t(kernel)](launch);
  }

  /// Of a direct convolution.
  static BoundLaunch bind(int kernel, const Launch& launch) {
    static constexpr auto table = []<int... K>(std::integer_sequence<int, K...>) {
      return std::array{binder<K>()...};
    }(std::make_integer_sequence<int, Program::staged.kernels.count>{});
    return table[std::size_t(kernel)](launch);
  }

 private:
  template <int K>
  static constexpr auto binder() -> BoundLaunch (*)(const Launch&) {
    if constexpr (Program::staged.kernels[K].is_direct) return KernelOf<Program, K, Arch>::bind;
    return nullptr;
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
