#pragma once

#include <tenon/ops/reshape.hpp>

namespace tenon::detail::ops {

/// Its operand. It hides from parameters() those within "scope", or with none those that it uses.
struct Frozen : OfOneTensor<OpKind::composite> {
  static constexpr std::string_view name = "frozen";
  static constexpr TensorInfo infer(Signature& s) {
    s.attributes.text("scope");
    return s[0];
  }
  static constexpr Symbol expand(const Call& call) { return call[0]; }
};

using FrozenOps = OpList<Frozen>;

}  // namespace tenon::detail::ops
