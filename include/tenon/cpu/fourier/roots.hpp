#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include <tenon/cpu/fourier/planes.hpp>

namespace TENON_NAMESPACE::detail::cpu::fourier {

/// The roots of unity of one order. Each is the product of a coarse and a fine one, so a change of
/// length costs only about 2 * sqrt(order) sines and cosines.
template <class T, class Arch>
class Roots {
 public:
  /// Keeps its tables in `memory`, which must hold 5 * sqrt(order) + 4 doubles.
  TENON_SETUP Roots(Index order, void* memory)
      : shift_(int(std::bit_width(std::uint64_t(order))) / 2),
        fine_(static_cast<Root*>(memory)),
        coarse_(fine_ + (Index{1} << shift_)) {
    for (Index k = 0; k < Index{1} << shift_; ++k) fine_[k] = exact(k, order);
    for (Index k = 0; k << shift_ < order; ++k) coarse_[k] = exact(k << shift_, order);
  }

  /// Sets `table[at]` to exp(-2 pi i k / order), for k from 0 to order - 1.
  TENON_INLINE void put(Planes<T, Arch> table, Index at, Index k) const {
    const Root a = coarse_[k >> shift_];
    const Root b = fine_[k & ((Index{1} << shift_) - 1)];
    table.set(at, T(a.re * b.re - a.im * b.im), T(a.re * b.im + a.im * b.re));
  }

 private:
  struct Root {
    double re;
    double im;
  };

  /// Whole quarter turns are taken out in integers, which keeps the angle's rounding error small.
  TENON_SETUP static Root exact(Index k, Index order) {
    const Index quarters = (4 * k + order / 2) / order;
    const double angle = std::numbers::pi / 2 * double(quarters * order - 4 * k) / double(order);
    Root root{std::cos(angle), std::sin(angle)};
    for (Index i = 0; i < quarters; ++i) root = {root.im, -root.re};
    return root;
  }

  int shift_;
  Root* fine_;
  Root* coarse_;
};

}  // namespace TENON_NAMESPACE::detail::cpu::fourier
