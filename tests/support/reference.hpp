#pragma once

// Every op in float64, by plain loops and <cmath>. It works out its own shapes, and shares nothing
// with Tenon's type rules, expansions, passes or kernels.

#include <string_view>
#include <vector>

#include <tenon/ir/attributes.hpp>

#include "support/sizes.hpp"
#include "support/tensor.hpp"

namespace support {

/// With `cautious`, NaN stands for an element that rounding could change by a jump, such as the
/// comparison of two nearly equal numbers, and every op hands it on.
Tensor reference(std::string_view op, const std::vector<const Tensor*>& in,
                 const tenon::detail::Attributes& attributes, const SizeValues& n, bool cautious);

}  // namespace support
