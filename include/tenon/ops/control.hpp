#pragma once

#include <tenon/ops/op_list.hpp>

namespace tenon::detail::ops {

/// Loops and derivatives that a run-time graph can name.
using Control = OpList<>;

}  // namespace tenon::detail::ops
