#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/ops/window.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// "widths" holds a pair (before, after) for each axis from the last, as in PyTorch. The "mode" is
/// "constant", which takes a fill value as a second operand, "reflect", "replicate" or "circular".
struct Pad : Composite<1, 2> {
  static constexpr std::string_view name = "pad";

  static constexpr TensorInfo infer(auto& s) {
    const auto mode = s.attributes.text("mode");
    const auto widths = s.attributes.integers("widths");
    const bool fills = mode.empty() || mode == "constant";
    auto type = s[0];
    s.require(fills || mode == "reflect" || mode == "replicate" || mode == "circular",
              "the mode must be constant, reflect, replicate or circular");
    s.require(fills == (s.arity() == 2), "the constant mode, and no other, takes a fill value");
    s.require_same_element();
    s.require(s.arity() == 1 || s[1].shape.rank == 0, "the fill value must be a scalar");
    s.require(widths.size() % 2 == 0 && widths.size() <= 2 * type.shape.rank,
              "it takes a pair of widths for each padded axis");
    for (int i = 0; i < widths.size(); ++i) {
      const auto& width = widths[i];
      if (!s.require(width.is_static() && width.fixed >= 0 && width.fixed <= INT32_MAX,
                     "widths cannot be negative")) {
        return {};
      }
      const int axis = type.shape.rank - 1 - i / 2;
      if (!fills && width != 0) check_margin(s, mode, s[0].shape[axis], width);
      type.shape[axis] = type.shape[axis] + width;
    }
    return type;
  }

  static constexpr Symbol expand(const auto& call) {
    const auto widths = call.attributes().integers("widths");
    if (call.arity() == 1) return extended(call[0], call.attributes().text("mode"), widths);
    const auto shape = call.type().shape;
    auto grid = Grid::whole(shape);
    for (int i = 0; i < widths.size(); i += 2) {
      grid.start[shape.rank - 1 - i / 2] = widths[i];
    }
    return overwritten(broadcasted(call[1], shape), grid, call[0]);
  }

  /// For a mode other than constant.
  static constexpr void check_margin(auto& s, auto mode, const Extent& length, const auto& width) {
    if (mode == "reflect") {
      s.require_at_least(length, width + 1, "a width must be less than its axis's length");
    } else if (mode == "circular") {
      s.require_at_least(length, width, "a width cannot be more than its axis's length");
    } else {
      s.require_at_least(length, 1, "a padded axis cannot be empty");
    }
  }

 private:
  /// Pads `x` with its own elements, one axis at a time.
  static constexpr Symbol extended(auto x, auto mode, auto widths) {
    for (int i = 0; i < widths.size(); i += 2) {
      const int axis = x.rank() - 1 - i / 2;
      Vector<decltype(x)> parts;
      if (widths[i] != 0) parts.push(margin(x, axis, mode, widths[i], true));
      parts.push(x);
      if (widths[i + 1] != 0) parts.push(margin(x, axis, mode, widths[i + 1], false));
      x = add_op_over<Concat>({{"axis", axis}}, parts);
    }
    return x;
  }

  /// What goes before `x` on one axis, or after it.
  static constexpr Symbol margin(auto x, int axis, auto mode, const Extent& width, bool is_before) {
    auto shape = x.shape();
    const auto length = shape[axis];
    if (mode == "reflect") return narrowed(x, axis, is_before ? width : length - 2, width, -1);
    if (mode == "circular") return narrowed(x, axis, is_before ? length - width : Extent(0), width);
    shape[axis] = width;
    return broadcasted(narrowed(x, axis, is_before ? Extent(0) : length - 1, 1), shape);
  }
};

using PaddingOps = OpList<Pad>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// `pad<left, right, top, bottom>(x)`: a pair of widths for each axis, starting from the last.
template <int... Widths, TensorExpression X, detail::Operand Value = detail::ScalarConstant<0>>
constexpr auto pad(const X& x, const Value& value = {}) {
  using namespace detail;
  return emit<With<ops::Pad, Settings<"widths", Widths...>>>(x, value);
}

/// `pad<"reflect", left, right, top, bottom>(x)` pads with the elements of `x`: mirrored about the
/// edge, or with "replicate" the edge itself, or with "circular" those from the other end.
template <Name Mode, int... Widths>
constexpr auto pad(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Pad, Setting<"mode", Mode>, Settings<"widths", Widths...>>>(x);
}

}  // namespace TENON_NAMESPACE
