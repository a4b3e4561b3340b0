#pragma once

#include <string_view>

#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/indexing.hpp>

// What a stream needs to know of lengths and ops along its one axis of run-time length.
namespace TENON_NAMESPACE::detail {

/// That axis, `none` if there is no such axis, or `max_rank` if there are several.
constexpr int time_axis(const Shape& shape) {
  int found = none;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (!shape[axis].is_static()) found = found == none ? axis : max_rank;
  }
  return found;
}

/// Whether a formula plainly passes every limit as the signal goes on.
constexpr bool grows(const Polynomial& x) {
  if (x.terms.size() != (x.constant() == 0 ? 1 : 2) || x.terms[0].coefficient < 0) return false;
  for (const Polynomial::Factor& factor : x.terms[0].factors) {
    if (factor.kind == Polynomial::Factor::minimum) return false;
  }
  return true;
}

/// What a formula comes to once the signal is long enough: `min(time - 4, 1)` is 1.
constexpr Polynomial in_the_long_run(const Polynomial& formula) {
  Polynomial total;
  for (const auto& [coefficient, factors] : formula.terms) {
    Polynomial term = coefficient;
    for (const Polynomial::Factor& factor : factors) {
      Polynomial part(Polynomial::Term{1, {factor}});
      if (factor.kind == Polynomial::Factor::minimum) {
        const Polynomial a = in_the_long_run(Polynomial::parse(factor.left()));
        const Polynomial b = in_the_long_run(Polynomial::parse(factor.right()));
        part = grows(b - a) ? a : grows(a - b) ? b : Polynomial::least(a, b);
      }
      term = term * part;
    }
    total = total + term;
  }
  return total;
}

inline constexpr std::string_view counts_from_end = "it counts from the end";
inline constexpr std::string_view stops_early = "it stops at a fixed sample";

/// Why a Slice cannot stream, or nothing. Its expansion drops limits that lie beyond the bound,
/// which a stream does pass.
template <class Graph>
constexpr std::string_view slice_fault(const Graph& graph, int at) {
  constexpr Index never = Index{1} << 28;  // exporters spell "to the end" as 10^9 or more
  const Shape& shape = graph.type(graph.input(at, 0)).shape;
  const Attributes& given = graph.attributes(at);
  const int axis = wrap_axis(given.integer("axis"), shape.rank);
  const Extent& length = shape[axis];
  if (length.is_static() || given.integer("step", 1) < 0) return {};
  const Extent start = ops::Slice::limit(given.integers("start"), 0);
  const Extent stop = ops::Slice::limit(given.integers("stop"), never);
  if (start.is_static() && start.fixed < 0 && start.fixed > -never) return counts_from_end;
  if (!stop.is_static() || stop.fixed < 0 || stop.fixed >= never) return {};
  const bool is_head = start.is_static() && start.fixed >= 0 && stop.fixed <= length.largest() &&
                       graph.type(at).shape[axis].is_static();
  return is_head ? "" : stops_early;
}

/// Whether a composite works along another axis of a signal than time. It then streams as it is,
/// where its expansion would need the length of the whole signal.
constexpr bool acts_within_samples(const Call& call) {
  const Hash id = call.spec.op->id;
  const bool has_one_axis = id == op_id<ops::IndexSelect> || id == op_id<ops::Gather> ||
                            id == op_id<ops::Cumsum> ||
                            (id == op_id<ops::IndexByTensors> && call.arity() == 2);
  if (!has_one_axis) return false;
  const int time = time_axis(call[0].shape());
  return time != none && time != call.axis(0);
}

}  // namespace TENON_NAMESPACE::detail
