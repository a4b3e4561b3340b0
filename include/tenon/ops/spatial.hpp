#pragma once

#include <tenon/ops/op_list.hpp>

namespace tenon::detail::ops {

/// Convolution, pooling and the norms that a run-time graph can name.
using Spatial = OpList<>;

}  // namespace tenon::detail::ops
