#pragma once

#include <tenon/ops/reduce.hpp>
#include <tenon/ops/sliding.hpp>
#include <tenon/ops/window.hpp>

// The sum and the maximum of each place of a sliding window. A tap is one position in the window,
// seen at every place at once: a strided view. So a small window is one elementwise kernel.
namespace TENON_NAMESPACE::detail::ops {

/// `x` within a larger `shape` of `fill`, starting at the given row and column.
constexpr Symbol framed(Symbol x, const Shape& shape, Index row, Index column, double fill) {
  if (shape == x.shape()) return x;
  Grid grid = Grid::whole(shape);
  grid.start[2] = row;
  grid.start[shape.rank - 1] = column;
  const Symbol value = is_floating(x.element_type())
                           ? constant_of(x.builder(), fill, x.element_type())
                           : constant_of(x.builder(), Index(fill), x.element_type());
  return overwritten(broadcasted(value, shape), grid, x);
}

class Taps {
 public:
  /// For a call on a batch of images, padded with `fill`.
  constexpr Taps(const Call& call, double fill)
      : slides_(Slides::in(call.attributes(), 2)), places_(call.type().shape) {
    Shape shape = call[0].shape();
    for (const int axis : {2, 3}) {
      shape[axis] = shape[axis] + (slides_[axis].before + slides_[axis].after);
    }
    padded_ = framed(call[0], shape, slides_.height.before, slides_.width.before, fill);
  }

  constexpr Index count() const { return slides_.height.kernel * slides_.width.kernel; }

  /// Taps are in row-major order.
  constexpr Symbol operator[](Index tap) const {
    Grid grid = Grid::whole(places_);
    grid.start[2] = tap / slides_.width.kernel;
    grid.start[3] = tap % slides_.width.kernel;
    grid.step[2] = slides_.height.stride;
    grid.step[3] = slides_.width.stride;
    return window(padded_, grid, places_);
  }

 private:
  Slides slides_;
  Shape places_;
  Symbol padded_{};
};

/// Sends a value at each place back to the elements under the window, with no scatter.
///
/// The padded input is cut into cells of stride x stride elements. An element is reached from the
/// place at its own cell and from a few before it, each through one tap. All rows of a cell are
/// done at once, as [batch, channels, cell row, row in cell, cell column], but each column of a
/// cell has a write of its own, since as an axis those would be a very short innermost loop.
class Spreader {
 public:
  constexpr explicit Spreader(const Call& call)
      : builder_(call.builder), slides_(Slides::in(call.attributes(), 2)), input_(call[0].shape()) {
    cells_ = Shape::of({input_[0], input_[1], cells_along(2), 1, cells_along(3)});
  }

  /// Makes room around a tensor of places, for seen_from.
  constexpr Symbol with_margin(Symbol x) const {
    const Shape shape = x.shape();
    Shape wide = cells_;
    wide[2] = wide[2] + reach(2);
    wide[4] = wide[4] + reach(3);
    return framed(reshaped(x, Shape::of({shape[0], shape[1], shape[2], 1, shape[3]})), wide,
                  reach(2), reach(3), 0);
  }

  /// At each cell, the place whose window puts the tap (row, column) in that cell.
  constexpr Symbol seen_from(Symbol wide, Index row, Index column) const {
    Grid grid = Grid::whole(cells_);
    grid.start[2] = reach(2) - row / slides_.height.stride;
    grid.start[4] = reach(3) - column / slides_.width.stride;
    return window(wide, grid, cells_);
  }

  /// Counted from `first`. As a view of a ramp, it takes no arithmetic.
  constexpr Symbol row_in_cell(Index first = 0) const {
    const Index rows = slides_.height.stride;
    if (rows == 1) return constant_of(builder_, first, ElementType::int32);
    const Symbol ramp = source<Iota>(builder_, {ElementType::int32, Shape::of({first + rows, 1})});
    return narrowed(ramp, 0, first, rows);
  }

  /// Adds up `share(row, column)`: what the taps (row + row_in_cell(), column) send to each cell.
  constexpr Symbol spread(ElementType element, auto share) const {
    const Slide& down = slides_.height;
    const Slide& across = slides_.width;
    Shape part = cells_;
    part[3] = down.stride;
    Shape whole = part;
    whole[4] = whole[4] * across.stride;
    Symbol result = across.stride > across.kernel
                        ? broadcasted(constant_of(builder_, 0, element), whole)
                        : source<Uninitialized>(builder_, {element, whole});
    Grid grid = Grid::whole(whole);
    grid.step[4] = across.stride;
    for (Index first = 0; first < across.stride && first < across.kernel; ++first) {
      Symbol total = constant_of(builder_, 0, element);
      for (Index row = 0; row < down.kernel; row += down.stride) {
        for (Index column = first; column < across.kernel; column += across.stride) {
          total = total + share(row, column);
        }
      }
      grid.start[4] = first;
      total = broadcasted(total, part);
      result = across.stride == 1 ? total : overwritten(result, grid, total);
    }
    grid = Grid::whole(input_);
    grid.start[2] = down.before;
    grid.start[3] = across.before;
    const Shape padded = Shape::of({whole[0], whole[1], whole[2] * down.stride, whole[4]});
    return window(reshaped(result, padded), grid, input_);
  }

 private:
  constexpr Extent cells_along(int axis) const {
    const Slide& slide = slides_[axis];
    return (input_[axis] + (slide.before + slide.stride - 1)) / slide.stride;
  }

  constexpr Index reach(int axis) const {
    return (slides_[axis].kernel - 1) / slides_[axis].stride;
  }

  Builder& builder_;
  Slides slides_;
  Shape input_;
  Shape cells_{};
};

/// Over a batch of images. Only expansions make it, with less padding than the kernel.
struct OverTaps : Composite<1> {
  static constexpr TensorInfo infer(auto& s) {
    const Slides slides = Slides::in(s.attributes, 2);
    TensorInfo type = s[0];
    for (const int axis : {2, 3}) type.shape[axis] = slides[axis].places(type.shape[axis]);
    return type;
  }
};

struct SumOfTaps : OverTaps {
  static constexpr std::string_view name = "sum_of_taps";
  static constexpr Symbol expand(const auto& call) {
    const Taps taps(call, 0);
    Symbol total = taps[0];
    for (Index tap = 1; tap < taps.count(); ++tap) total = total + taps[tap];
    return total;
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Slide down = Slides::in(call.attributes(), 2).height;
    const Spreader spreader(call);
    const Symbol wide = spreader.with_margin(g);
    return spreader.spread(g.element_type(), [&](Index row, Index column) {
      const Symbol share = spreader.seen_from(wide, row, column);
      if (row + down.stride <= down.kernel) return share;
      return where(spreader.row_in_cell() < down.kernel - row, share, 0);
    });
  }
};

/// The first tap that attains the maximum gets the whole gradient.
struct MaxOfTaps : OverTaps {
  static constexpr std::string_view name = "max_of_taps";
  static constexpr double lowest = -infinite;

  static constexpr Symbol expand(const auto& call) {
    const Taps taps(call, lowest);
    Symbol best = taps[0];
    for (Index tap = 1; tap < taps.count(); ++tap) best = maximum(best, taps[tap]);
    return best;
  }

  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Slides slides = Slides::in(call.attributes(), 2);
    const Index pitch = round_up(slides.height.kernel, slides.height.stride);
    const Spreader spreader(call);
    const Symbol winners = spreader.with_margin(winner(call, slides, pitch));
    const Symbol wide = spreader.with_margin(g);
    return spreader.spread(g.element_type(), [&](Index row, Index column) {
      const Symbol tap = spreader.row_in_cell(column * pitch + row);
      return where(spreader.seen_from(winners, row, column) == tap,
                   spreader.seen_from(wide, row, column), 0);
    });
  }

 private:
  /// At each place, `column * pitch + row` of the tap that won.
  static constexpr Symbol winner(const Call& call, const Slides& slides, Index pitch) {
    const Taps taps(call, lowest);
    const Symbol best = call.result();
    const auto number = [&](Index tap) {
      return tap % slides.width.kernel * pitch + tap / slides.width.kernel;
    };
    Symbol winner = constant_of(call.builder, number(taps.count() - 1), ElementType::int32);
    for (Index tap = taps.count() - 2; tap >= 0; --tap) {
      winner = where(attains(taps[tap], best), number(tap), winner);
    }
    // Padding ties with a window of minus infinities, and there the first real element wins.
    const auto first_real = [&](int axis) {
      const Symbol place = index_along(call.builder, best.shape(), 1 << axis, ElementType::int32);
      return maximum(slides[axis].before - place * slides[axis].stride, 0);
    };
    if (slides.height.before + slides.width.before > 0) {
      winner = where(best == lowest, first_real(3) * pitch + first_real(2), winner);
    }
    return broadcasted(winner, best.shape());
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
