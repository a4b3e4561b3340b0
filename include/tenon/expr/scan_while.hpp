#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include <tenon/expr/scan.hpp>
#include <tenon/ops/reduce.hpp>

namespace TENON_NAMESPACE {

/// What scan_while returns.
template <class Carry, class Outputs, class Steps>
struct ScanWhileResult {
  Carry carry;      // after the last step that ran
  Outputs outputs;  // which are zero at the steps that did not
  Steps steps;      // how many ran, as an int64 of rank 0
};

namespace detail {

constexpr auto with_limit(const auto& limit, const auto& pack) {
  return std::tuple_cat(std::tuple{limit}, as_tuple(pack));
}

template <std::same_as<Symbol> S>
std::vector<S> with_limit(const S& limit, std::vector<S> pack) {
  pack.insert(pack.begin(), limit);
  return pack;
}

template <class Position>
constexpr auto after_limit(const auto& all, [[maybe_unused]] Position i) {
  if constexpr (std::same_as<Position, std::size_t>) {
    return all.at(i + 1);
  } else {
    return std::get<Position::value + 1>(all);
  }
}

/// The inverse of with_limit, in the form of the pack `like`.
constexpr auto without_limit(const auto& all, const auto& like) {
  return transformed(like, [&](const auto& /*tensor*/, auto i) { return after_limit(all, i); });
}

}  // namespace detail

/// A `scan` that takes each step only while `condition(carry)`, a bool of one element, holds. The
/// length of `inputs` bounds the steps. Gradients go through those that ran.
template <int Axis = 0, detail::TensorPack First, detail::TensorPack Inputs>
constexpr auto scan_while(const auto& condition, const auto& body, const First& first,
                          const Inputs& inputs) {
  using namespace detail;
  // Each step that the condition allows raises the loop's limit by one.
  const auto allowed = [&](const auto& carry) {
    const auto holds = reshape<>(condition(carry));
    return cast<std::int64_t>(holds && holds);  // which must be a bool
  };
  const auto step = [&](const auto& all, const auto& rows) {
    const auto stepped = run_body(body, without_limit(all, first), rows);
    const auto& next = std::get<0>(stepped);
    return std::pair{with_limit(first_of(all) + allowed(next), next), std::get<1>(stepped)};
  };
  const auto loop =
      any_scan<Axis, false, Setting<"stops", 1>>(step, with_limit(allowed(first), first), inputs);
  const auto steps = minimum(first_of(loop.carry), size_along<Axis>(first_of(inputs)));
  const auto last = without_limit(loop.carry, first);
  return ScanWhileResult<std::remove_const_t<decltype(last)>, decltype(loop.outputs),
                         std::remove_const_t<decltype(steps)>>{last, loop.outputs, steps};
}

}  // namespace TENON_NAMESPACE
