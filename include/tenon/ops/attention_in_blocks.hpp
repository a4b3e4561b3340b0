#pragma once

#include <tenon/ops/attend.hpp>
#include <tenon/ops/attention_weights.hpp>
#include <tenon/ops/dropout.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/row_runs.hpp>

// Attention that never stores all its scores: by the CPU's routines where they serve, and
// elsewhere by a loop over runs of queries.
namespace TENON_NAMESPACE::detail::ops {

/// If an op `Drops` weights, with probability "p", the two operands before any mask are the call
/// count and the key of that draw. So each run of queries can make its own part of it.
template <bool Drops>
struct AttendingInBlocks {
  static constexpr bool is_internal = true;
  static constexpr int draw_operands = Drops ? 2 : 0;

  static constexpr bool has_routines(const Call& call) {
    return !Drops && call.builder.graph.tables.is_for_cpu &&
           call[0].element_type() == ElementType::float32;
  }

  /// `x` after any dropout of `some` weights, which are those of the queries that `rows` takes.
  static constexpr Symbol dropped(Symbol x, [[maybe_unused]] Symbol some,
                                  [[maybe_unused]] const auto& call, [[maybe_unused]] int unmasked,
                                  [[maybe_unused]] auto rows) {
    if constexpr (Drops) {
      Shape all = some.shape();
      const int last = all.rank - 1;
      all[last - 1] = Attending::rows_of(call[0]);
      const auto along = [&](AxisSet axes) { return index_along(call.builder, all, axes); };
      const auto length = [&](int axis) { return length_of(call.builder, all[axis]); };
      const Symbol row =
          along(all_axes(last - 1)) * length(last - 1) + rows(along(1 << (last - 1)));
      const Symbol draw =
          RandomStream::uniform_at(row * length(last) + along(1 << last), call[unmasked - 2],
                                   call[unmasked - 1], ElementType::float32);
      return Dropout::applied(x, draw, call.attributes());
    } else {
      return x;
    }
  }

  /// Given the number of operands before the mask, and the shape of attention's result.
  static constexpr auto attendance(const auto& call, int unmasked, const Shape& shape) {
    using enum Attend::Causality;
    const auto causality = call.attributes().integer("lower_right") != 0 ? lower_right
                           : call.attributes().integer("is_causal") != 0 ? upper_left
                                                                         : absent;
    const bool is_masked = call.arity() > unmasked;
    const bool hides = is_masked && !is_floating(call[unmasked].element_type());
    auto bias =
        is_masked && !hides ? call[unmasked] : constant_of(call.builder, 0, ElementType::float32);
    if (hides) bias = where(call[unmasked], bias, -infinite);
    return Attendance<decltype(bias)>{
        shape, call[0] * Attending::scale_of(call),  call[1],   call[2],
        bias,  Attend::Undefined::is_zero_if_masked, causality, hides};
  }
};

/// Of the query, the key, the value, the gradient of their attention, and its further operands. It
/// has a row for each matrix of that gradient, as AttendBack has.
template <bool Drops, class Blocks = AttendingInBlocks<Drops>>
struct AttentionGradients : Composite<4 + Blocks::draw_operands, 5 + Blocks::draw_operands>,
                            Attending,
                            Blocks {
  static constexpr std::string_view name =
      Drops ? "dropped_attention_gradients" : "attention_gradients";
  static constexpr int unmasked = 4 + Blocks::draw_operands;

  static constexpr Symbol expand(const auto& call) {
    const auto g = call[3];
    if (Blocks::has_routines(call))
      return Blocks::attendance(call, unmasked, g.shape()).backward(g, call.type().shape);

    const auto key = for_each_head(call, 1);
    const auto value = for_each_head(call, 2);
    const auto zero = constant_of(call.builder, 0, g.element_type());
    RowRuns<decltype(call[0])> runs(call.builder, rows_of(g));
    const auto add_up = [&](int operand, auto term) {
      const auto total = runs.carry(broadcasted(zero, shape_of_part(call, g, operand)));
      runs.pass_on(total + term);
      return total;
    };
    const auto rows = [&](auto all) { return runs.of(all); };
    const auto some = weights(call, unmasked, rows);
    const auto dropped = [&](auto x) { return Blocks::dropped(x, some, call, unmasked, rows); };
    const auto of_result = runs.trimmed(runs.of(g));
    const auto of_weights = dropped(matmul(of_result, matrix_transposed(value)));
    const auto mean = reduced<ReduceSum>(some * of_weights, 1 << (g.rank() - 1));
    const auto of_scores = some * (of_weights - mean);
    const auto query = runs.of(call[0]) * scale_of(call);
    const auto of_key = add_up(1, matmul(matrix_transposed(of_scores), query));
    const auto of_value = add_up(2, matmul(matrix_transposed(dropped(some)), of_result));
    const auto [of_query, scan] = runs.close_with(matmul(of_scores, key));

    const auto in_rows = [](auto x) {
      Shape shape = Matmul::batch_of(x.shape());
      shape.push(rows_of(x) * columns_of(x));
      return reshaped(x, shape);
    };
    const Symbol parts[] = {in_rows(of_query), in_rows(emit<Final>(of_key, scan)),
                            in_rows(emit<Final>(of_value, scan))};
    return add_op_over<Concat>({{"axis", -1}}, ListView<Symbol>(parts));
  }

  /// The gradient of operand 0, 1 or 2 of the attention in `call`, with the batch axes of `g`.
  static constexpr Symbol part(const auto& call, Symbol g, int operand) {
    Extent starts[4]{};
    for (int i = 0; i < 3; ++i) starts[i + 1] = starts[i] + rows_of(call[i]) * columns_of(call[i]);
    Shape shape = Matmul::batch_of(g.shape());
    shape.push(starts[3]);
    int operands[unmasked + 1] = {call[0].node(), call[1].node(), call[2].node(), g.node()};
    for (int i = 3; i < call.arity(); ++i) operands[i + 1] = call[i].node();
    // It is appended unexpanded, so that `simplify` makes one loop for the three operands.
    const Symbol all{call.builder,
                     call.builder.append({&op_def<AttentionGradients>, operands, call.arity() + 1,
                                          call.builder.intern(TensorInfo{g.element_type(), shape}),
                                          call.spec.attributes, none})};
    const Extent length = rows_of(call[operand]) * columns_of(call[operand]);
    return reshaped(narrowed(all, shape.rank - 1, starts[operand], length),
                    shape_of_part(call, g, operand));
  }

 private:
  static constexpr Shape shape_of_part(const Call& call, Symbol g, int operand) {
    Shape shape = Matmul::batch_of(g.shape());
    shape.push(rows_of(call[operand]));
    shape.push(columns_of(call[operand]));
    return shape;
  }
};

/// ScaledDotProductAttention or AttentionWithDropout, forwards and backwards.
template <bool Drops, class Blocks = AttendingInBlocks<Drops>>
struct AttentionInBlocks : AttendingToValues<3 + Blocks::draw_operands>, Blocks {
  static constexpr std::string_view name =
      Drops ? "dropped_attention_in_blocks" : "attention_in_blocks";
  static constexpr int unmasked = 3 + Blocks::draw_operands;

  static constexpr Symbol expand(const auto& call) {
    if (Blocks::has_routines(call))
      return Blocks::attendance(call, unmasked, call.type().shape).forward();
    const auto value = Attending::for_each_head(call, 2);
    RowRuns<decltype(call[0])> runs(call.builder, Attending::rows_of(call[0]));
    const auto rows = [&](auto all) { return runs.of(all); };
    const auto some = Attending::weights(call, unmasked, rows);
    return runs.close_with(matmul(Blocks::dropped(some, some, call, unmasked, rows), value)).first;
  }

  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    if (operand == unmasked) {  // a learned bias, which may well be as large as the scores
      const Symbol all = Attending::weights(call, unmasked);
      const Symbol mean = reduced<ReduceSum>(g * call.result(), 1 << (g.rank() - 1));
      const Symbol of_weights = matmul(g, matrix_transposed(Attending::for_each_head(call, 2)));
      const auto every_row = [](Symbol x) { return x; };
      return all * (Blocks::dropped(of_weights, all, call, unmasked, every_row) - mean);
    }
    const Symbol part = AttentionGradients<Drops>::part(call, g, operand);
    if (operand == 0) return part * Attending::scale_of(call);
    const Index group = Attending::group_of(call, call[operand]);
    if (group == 1) return part;
    Shape shape = part.shape();
    const int heads = shape.rank - 3;
    shape[heads] = shape[heads] / group;
    const Shape by_group =
        Shape::of({Matmul::batch_of(shape).volume(), group, shape[heads + 1], shape[heads + 2]});
    return reshaped(reduced<ReduceSum>(reshaped(part, by_group), 0b10), shape);
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
