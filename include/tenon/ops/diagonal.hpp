#pragma once

#include <cstdint>

#include <tenon/ops/gather.hpp>

// The diagonals of matrices, and the triangles that they bound. Diagonal k holds the elements whose
// column is k more than their row.
namespace TENON_NAMESPACE::detail::ops {

constexpr Index checked_diagonal(auto& s, std::string_view key) {
  const Index diagonal = s.attributes.integer(key);
  s.require(s[0].shape.rank >= 2, "the operand must have at least two axes");
  s.require(diagonal >= INT32_MIN && diagonal <= INT32_MAX, "the diagonal must fit in 32 bits");
  return diagonal;
}

/// Zeroes what lies above "diagonal" in the last two axes, or with `Upper` what lies below it.
template <bool Upper>
struct Triangle : Composite<1> {
  static constexpr std::string_view name = Upper ? "triu" : "tril";

  static constexpr TensorInfo infer(auto& s) {
    checked_diagonal(s, "diagonal");
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const Index diagonal = call.attributes().integer("diagonal");
    const auto shape = call[0].shape();
    const auto edge = index_along(call.builder, shape, 1 << (shape.rank - 2)) + diagonal;
    const auto column = index_along(call.builder, shape, 1 << (shape.rank - 1));
    return where(Upper ? column >= edge : column <= edge, call[0], 0);
  }
};

/// Replaces the two "axes", which are rows and columns, by a last axis along the diagonal "offset".
struct Diagonal : Composite<1> {
  static constexpr std::string_view name = "diagonal";

  static constexpr TensorInfo infer(auto& s) {
    const Index offset = checked_diagonal(s, "offset");
    const AxisSet both = s.axes();
    const auto axes = s.attributes.integers("axes");
    if (!s.require(axes.size() == 2, "it takes two 'axes'")) return {};
    const auto& from = s[0].shape;
    const auto rows = from[wrap_axis(axes[0].fixed, from.rank)] - first_row(offset);
    const auto columns = from[wrap_axis(axes[1].fixed, from.rank)] - first_row(-offset);
    auto shape = from.without(both);
    shape.push(max(min(rows, columns), Extent(0)));
    return {s[0].element, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const Index offset = call.attributes().integer("offset");
    const AxisSet both = call.axes();
    const int rows = wrap_axis(call.attributes().integers("axes")[0].fixed, call[0].rank());
    const auto shape = call.type().shape;
    int kept = 0;
    const auto position = [&](int axis) {
      if (!contains(both, axis)) return index_along(call.builder, shape, 1 << kept++);
      const auto along = index_along(call.builder, shape, 1 << (shape.rank - 1));
      return along + first_row(axis == rows ? offset : -offset);
    };
    return emit<Take>(call[0], flat_offsets(call.builder, call[0].shape(), position));
  }

 private:
  static constexpr Index first_row(Index offset) { return offset < 0 ? -offset : 0; }
};

using DiagonalOps = OpList<Triangle<false>, Triangle<true>, Diagonal>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// `x` with zeros above a diagonal of its last two axes. The main one is 0, and 1 is above it.
template <int Diagonal = 0>
constexpr auto tril(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Triangle<false>, Setting<"diagonal", Diagonal>>>(x);
}

/// `x` with zeros below that diagonal.
template <int Diagonal = 0>
constexpr auto triu(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Triangle<true>, Setting<"diagonal", Diagonal>>>(x);
}

/// The elements `x[i][i + Offset]` of the axes `Rows` and `Columns`, along a last axis that
/// replaces those two.
template <int Offset = 0, int Rows = 0, int Columns = 1>
constexpr auto diagonal(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Diagonal, Setting<"offset", Offset>, Settings<"axes", Rows, Columns>>>(x);
}

}  // namespace TENON_NAMESPACE
