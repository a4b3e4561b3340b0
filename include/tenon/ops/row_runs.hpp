#pragma once

#include <utility>

#include <tenon/ops/gather.hpp>
#include <tenon/ops/loop.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Writes a loop over runs of the rows of matrices [..., rows, columns], so that what is computed
/// from them takes the memory of one run. The last run repeats the last row, if it overhangs.
template <class Tensor = Symbol>
class RowRuns : public LoopWriter {
 public:
  static constexpr Index longest = 512;

  /// Whether a result of this shape has several runs, and lengths that are not too intricate.
  static constexpr bool suit(const Shape& shape) {
    const Extent rows = shape[shape.rank - 2];
    return shape.rank < max_rank && rows.largest() > longest &&
           (shape.without(1 << (shape.rank - 2)).volume() * count(rows) * min(rows, longest))
               .is_valid();
  }

  constexpr RowRuns(Builder& builder, const Extent& rows)
      : LoopWriter(builder, count(rows), false), rows_(rows), numbers_(next_numbers(builder)) {}

  /// This run's rows of `x`, or `x` if it has one row for all.
  constexpr Tensor of(Tensor x) const {
    if (x.rank() < 2 || x.shape()[x.rank() - 2] == 1) return x;
    const Tensor last = length_of(x.builder(), rows_) - 1;
    return add_op<IndexSelect>({{"axis", -2}}, x, minimum(numbers_, last));
  }

  /// The rows of a run, with zeros for those that overhang.
  constexpr Tensor trimmed(Tensor run) const {
    const Tensor column = reshaped(numbers_, Shape::of({min(rows_, longest), 1}));
    return where(column < length_of(run.builder(), rows_), run, 0);
  }

  /// Closes the loop. Gives all the rows, of which each trip makes `run`, and the Scan.
  constexpr std::pair<Tensor, Tensor> close_with(Tensor run) {
    keep(run);
    const Tensor scan = close();
    Shape shape = run.shape();
    const int axis = shape.rank - 2;
    shape[axis] = shape[axis] * trips();
    return {narrowed(reshaped(stacked(run, scan, axis), shape), axis, 0, rows_), scan};
  }

 private:
  static constexpr Extent count(const Extent& rows) { return (rows + (longest - 1)) / longest; }

  /// They are carried, since a loop with no carry would be run as one batch.
  constexpr Tensor next_numbers(Builder& builder) {
    const Tensor numbers = carry(index_along(builder, Shape::of({min(rows_, longest)}), 1));
    pass_on(numbers + longest);
    return numbers;
  }

  Extent rows_;
  Tensor numbers_;  // of the rows in this run
};

}  // namespace TENON_NAMESPACE::detail::ops
