#pragma once

#include <algorithm>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/interval.hpp>
#include <tenon/cpu/simd/pack.hpp>
#include <tenon/ops/attend.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The operands of ops::Attend for some queries of one head. The rows of the three matrices are
/// dense.
struct AttentionHead {
  Index queries;
  Index keys;
  Index features;  // of a query or a key
  Index outputs;   // the features of a value
  MatrixRef<float> query;
  MatrixRef<float> key;
  MatrixRef<float> value;
  MatrixRef<float> bias;  // with a row for each key, and a column for each query
  Index reach;            // query i sees no key from number `reach + i` on
  ops::Attend::Undefined undefined;
  bool bias_hides;

  /// For a run of its queries, without the keys that none of those sees.
  AttentionHead part(Interval run) const {
    AttentionHead head = *this;
    head.queries = run.size();
    head.query = query.from(run.begin, 0);
    head.bias = bias.from(0, run.begin);
    head.reach += run.begin;
    head.keys = std::clamp(reach + run.end - 1, Index{0}, keys);
    return head;
  }

  template <class Batch>
  TENON_INLINE Batch biased(Batch scores, Batch term) const {
    return bias_hides ? xsimd::select(term < Batch(0.F), term, scores) : scores + term;
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
