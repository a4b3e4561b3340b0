#pragma once

#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/derivatives.hpp>
#include <tenon/ops/index_copy.hpp>
#include <tenon/ops/loop.hpp>
#include <tenon/ops/op_list.hpp>

namespace tenon::detail::ops {

/// The ops over sequences, and the derivatives, that a run-time graph can name.
using Control = OpList<Cumsum, IndexCopy, Vjp, Jvp, Jacobian>;

}  // namespace tenon::detail::ops
