#pragma once

#include <tenon/ops/emit.hpp>
#include <tenon/ops/kinds.hpp>

namespace tenon::detail::ops {

/// The positions of the first "count" elements of each row, once it is sorted stably. NaN is the
/// greatest value. Its one setting is whether the order descends.
struct Order : Routine<1> {
  static constexpr std::string_view name = "order";

  static constexpr TensorInfo infer(auto& s) {
    Shape shape = s[0].shape;
    shape[shape.rank - 1] = s.attributes.integers("count")[0];
    return {ElementType::int64, shape};
  }
};

using OrderRoutines = OpList<Order>;

}  // namespace tenon::detail::ops
