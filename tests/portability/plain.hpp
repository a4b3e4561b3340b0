#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "expect.hpp"

// The definitions of what is checked, as plain loops in double.
namespace portability::plain {

inline Doubles matmul(const Doubles& a, const Doubles& b, std::size_t depth) {
  const std::size_t columns = b.size() / depth;
  Doubles c(a.size() / depth * columns);
  for (std::size_t i = 0; i < c.size(); ++i) {
    for (std::size_t k = 0; k < depth; ++k) {
      c[i] += a[i / columns * depth + k] * b[k * columns + i % columns];
    }
  }
  return c;
}

inline Doubles transposed(const Doubles& a, std::size_t columns) {
  const std::size_t rows = a.size() / columns;
  Doubles flipped(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) flipped[i % columns * rows + i / columns] = a[i];
  return flipped;
}

inline Doubles row_sums(const Doubles& a, std::size_t columns) {
  return matmul(a, Doubles(columns, 1), columns);
}

/// A NaN wins.
inline Doubles row_maxima(const Doubles& a, std::size_t columns) {
  Doubles maxima(a.size() / columns);
  for (std::size_t i = 0; i < a.size(); ++i) {
    double& most = maxima[i / columns];
    if (i % columns == 0 || a[i] > most || is_nan(a[i])) most = a[i];
  }
  return maxima;
}

inline Doubles softmax(Doubles a, std::size_t columns) {
  for (double& value : a) value = std::exp(value);
  const Doubles sums = row_sums(a, columns);
  for (std::size_t i = 0; i < a.size(); ++i) a[i] /= sums[i / columns];
  return a;
}

/// Columns `first`, `first + step` and so on.
inline Doubles every(const Doubles& a, std::size_t columns, std::size_t first, std::size_t step) {
  Doubles chosen;
  for (std::size_t row = 0; row < a.size(); row += columns) {
    for (std::size_t i = first; i < columns; i += step) chosen.push_back(a[row + i]);
  }
  return chosen;
}

/// Of two square images by square filters, padded by half a filter.
struct Convolution {
  static constexpr int images = 2;

  int inputs;
  int outputs;
  int side;
  int taps;
  int stride = 1;
  int groups = 1;

  constexpr int places() const { return (side + taps / 2 * 2 - taps) / stride + 1; }
  constexpr int image_size() const { return images * inputs * side * side; }
  constexpr int filter_size() const { return outputs * (inputs / groups) * taps * taps; }
  constexpr int response_size() const { return images * outputs * places() * places(); }

  /// The response, and the gradients of sum(response * dy) by the image and by the filter.
  std::array<Doubles, 3> passes(const Doubles& x, const Doubles& w, const Doubles& dy) const {
    Doubles y(dy.size());
    Doubles dx(x.size());
    Doubles dw(w.size());
    const int depth = inputs / groups;
    const int area = places() * places();
    for (int at = 0; at < response_size(); ++at) {
      const int output = at / area % outputs;
      const int first_plane = at / area / outputs * inputs + output / (outputs / groups) * depth;
      for (int term = 0; term < depth * taps * taps; ++term) {
        const int row = at % area / places() * stride - taps / 2 + term / taps % taps;
        const int column = at % places() * stride - taps / 2 + term % taps;
        if (row < 0 || row >= side || column < 0 || column >= side) continue;
        const int pixel = ((first_plane + term / (taps * taps)) * side + row) * side + column;
        const int weight = output * depth * taps * taps + term;
        y[std::size_t(at)] += x[std::size_t(pixel)] * w[std::size_t(weight)];
        dx[std::size_t(pixel)] += dy[std::size_t(at)] * w[std::size_t(weight)];
        dw[std::size_t(weight)] += dy[std::size_t(at)] * x[std::size_t(pixel)];
      }
    }
    return {y, dx, dw};
  }
};

}  // namespace portability::plain
