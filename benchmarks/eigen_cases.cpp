// Eigen's side of the cases in speed.py, each in the fastest form found for it.

#if defined(__GNUC__) && !defined(__clang__)
// g++ 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <Eigen/Core>

namespace {

using Source = Eigen::Map<const Eigen::ArrayXf, Eigen::Aligned64>;
using Target = Eigen::Map<Eigen::ArrayXf, Eigen::Aligned64>;

}  // namespace

extern "C" {

void eigen_gelu(const float* from, float* to) {  // NOLINT(readability-non-const-parameter)
  constexpr Eigen::Index count = 1 << 20;
  const Source x(from, count);
  const auto u = x * 1.5F + 0.25F;
  Target(to, count) = 0.5F * u * (1.0F + (0.7978845608F * (u + 0.044715F * u.cube())).tanh());
}

void eigen_softmax(const float* from, float* to) {
  constexpr Eigen::Index rows = 256;
  constexpr Eigen::Index columns = 1024;
  for (Eigen::Index row = 0; row < rows; ++row) {
    const Source x(from + row * columns, columns);
    Target y(to + row * columns, columns);
    y = (x - x.maxCoeff()).exp();
    y *= 1.0F / y.sum();
  }
}
}
