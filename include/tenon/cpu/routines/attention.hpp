#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <tenon/cpu/attention/by_lanes.hpp>
#include <tenon/cpu/attention/by_rows.hpp>
#include <tenon/cpu/routines/call.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The heads of a call of ops::Attend or ops::AttendBack. They are numbered as the matrices of
/// operand 5, which is the result or its gradient.
template <class Call>
class AttentionHeads {
  static constexpr int query = 0, key = 1, value = 2, bias = 3, key_count = 4;

 public:
  static constexpr int result = 5;

  explicit AttentionHeads(const Call& call) : call_(call) {}

  /// The longest that the keys can be, and the widest of a key and a value.
  static std::array<Index, 2> bounds(const Call& call) {
    const Shape keys = call.type(key).shape;
    const int last = keys.rank - 1;
    return {keys[last - (is_swapped(call, key) ? 2 : 1)].largest(),
            (std::max)(keys[last].fixed, call.type(value).shape[last].fixed)};
  }

  Index count() const {
    Dims heads = all_;
    heads.rank -= 2;
    return heads.volume();
  }
  Index queries() const { return all_[all_.rank - 2]; }
  Index keys() const { return *call_.template data<std::int64_t>(key_count); }
  Index features() const { return call_.template length<key, -1>(); }
  Index outputs() const { return call_.template length<value, -1>(); }
  Index work() const {
    return count() * (std::max)(queries(), Index{8}) * keys() * (features() + outputs());
  }

  AttentionHead operator[](Index head) const {
    using enum ops::Attend::Causality;
    const auto causality = ops::Attend::Causality(Index{call_.template setting<1>()});
    const Index bias_columns = call_.template length<bias, -1>();
    return {queries(),
            keys(),
            features(),
            outputs(),
            rows_of(query, head),
            rows_of(key, head),
            rows_of(value, head),
            {matrix_of(bias, head).data, bias_columns == 1 ? 0 : 1,
             call_.template length<bias, -2>() == 1 ? 0 : bias_columns},
            causality == absent       ? keys()
            : causality == upper_left ? 1
                                      : keys() - queries() + 1,
            ops::Attend::Undefined(Index{call_.template setting<0>()}),
            call_.template setting<2>() != 0};
  }

  /// Along an axis on which an operand is shorter, neighbouring heads share its matrix.
  MatrixTarget<float> matrix_of(int operand, Index head) const {
    const Dims own = lengths(operand);
    const int heads = own.rank - 3;
    const bool swapped = is_swapped(call_, operand);
    const Index columns = own[own.rank - 1];
    Index offset = 0;
    Index stride = own[own.rank - 2] * columns;
    for (int axis = heads; axis >= 0; head /= all_[axis--]) {
      offset += head % all_[axis] * own[axis] / all_[axis] *
                (swapped && axis == heads ? columns : stride);
      stride *= own[axis];
    }
    return {call_.template data<float>(operand) + offset, swapped ? own[heads] * columns : columns};
  }

 private:
  static bool is_swapped(const Call& call, int operand) {
    return (Index{call.template setting<3>()} >> operand & 1) != 0;
  }

  /// With the heads before the rows, however it lies.
  Dims lengths(int operand) const {
    Dims own = call_.lengths(operand);
    if (is_swapped(call_, operand)) std::swap(own.lengths[own.rank - 3], own.lengths[own.rank - 2]);
    return own;
  }

  MatrixRef<float> rows_of(int operand, Index head) const {
    const MatrixTarget<float> matrix = matrix_of(operand, head);
    return {matrix.data, matrix.row_stride, 1};
  }

  const Call& call_;
  Dims all_ = lengths(result);
};

template <class Arch>
struct RoutineCode<ops::Attend, Arch> {
  template <class Call>
  static Index thread_bytes(const Call& call) {
    const auto [keys, width] = AttentionHeads<Call>::bounds(call);
    return (std::max)(Block::scratch_bytes(width),
                      Rows::scratch_bytes(Rows::most_queries_alone, keys, width));
  }

  static void run(const auto& call) {
    const AttentionHeads heads(call);
    const Index queries = heads.queries();
    const Index step =
        GemmBlocking<Arch, float>::even_step((std::max)(queries, Index{1}), Block::most_queries,
                                             GemmBlocking<Arch, float>::panel_columns);
    const Index blocks = round_up(queries, step) / step;
    call.share(heads.count() * blocks, heads.work(), [&](int thread, Interval run) {
      for (Index i = run.begin; i < run.end; ++i) {
        const Index first = i % blocks * step;
        const AttentionHead head = heads[i / blocks].part(Interval::from(first, step, queries));
        MatrixTarget<float> result = heads.matrix_of(heads.result, i / blocks);
        result.data += first * result.row_stride;
        if (queries <= Rows::most_queries_alone) {
          Rows(head, queries, call.scratch_of(thread)).finish(result);
        } else {
          Block(head, call.scratch_of(thread)).finish(result);
        }
      }
    });
  }

 private:
  using Block = AttendingBlock<Arch>;
  using Rows = AttendingRows<Arch>;
};

template <class Arch>
struct RoutineCode<ops::AttendBack, Arch> {
  template <class Call>
  static Index thread_bytes(const Call& call) {
    const auto [keys, width] = AttentionHeads<Call>::bounds(call);
    return AttendingRows<Arch>::scratch_bytes(2 * step, keys, width);
  }

  static void run(const auto& call) {
    const AttentionHeads heads(call);
    const Index of_query = heads.queries() * heads.features();
    const Index of_key = heads.keys() * heads.features();
    const Index length = of_query + of_key + heads.keys() * heads.outputs();
    call.share(heads.count(), 3 * heads.work(), [&](int thread, Interval run) {
      for (Index i = run.begin; i < run.end; ++i) {
        float* const to = call.template data<float>(heads.result + 1) + i * length;
        std::fill(to + of_query, to + length, 0.F);
        const AttentionHead head = heads[i];
        const float* const g = heads.matrix_of(heads.result, i).data;
        for (Index first = 0; first < head.queries; first += step) {
          AttendingRows<Arch>(head.part(Interval::from(first, step, head.queries)), 2 * step,
                              call.scratch_of(thread))
              .pull_back(g + first * head.outputs, to + first * head.features, to + of_query,
                         to + of_query + of_key);
        }
      }
    });
  }

 private:
  static constexpr Index step = AttendingRows<Arch>::most_queries_of_gradients;
};

}  // namespace TENON_NAMESPACE::detail::cpu
