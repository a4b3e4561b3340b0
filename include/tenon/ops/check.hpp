#pragma once

#include <tenon/ir/data_rule.hpp>
#include <tenon/ops/gather.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// `x`, once a call has made sure that `holds` is true throughout. Otherwise the call throws the
/// DataError of `rule`, though an accelerator first goes on with `x` as it is.
constexpr auto checked(auto x, auto holds, DataRule rule) {
  const auto index = where(holds, Index{0}, Index{-1});
  return x + cast_to(emit<CheckIndex>(index, Index(rule)), x.element_type());
}

}  // namespace TENON_NAMESPACE::detail::ops
