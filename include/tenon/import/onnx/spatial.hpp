#pragma once
// Convolution and pooling, over [batch, channels, spatial axes...].

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <string>
#include <string_view>
#include <tenon/import/onnx/node.hpp>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// How a window moves along one spatial axis.
struct Sweep {
  int axis;
  Index kernel;
  Index stride;
  Index dilation;
  Extent before;  // of padding, which under auto_pad may vary from call to call
  Extent after;

  Index span() const { return dilation * (kernel - 1) + 1; }
  bool has_fixed_padding() const { return before.is_static() && after.is_static(); }

  /// The odd element goes at the end under SAME_UPPER, and else at the start.
  void share_padding(const Extent& total, std::string_view mode) {
    before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    after = total - before;
  }
};

/// The attributes that place the windows of a node.
class Windows {
 public:
  std::string_view mode;
  std::vector<Sweep> sweeps;

  /// The kernel is that of the attribute unless one is given.
  Windows(Node& node, Symbol x, Integers kernel = {})
      : mode(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    require(x.rank() >= 3, "the input must be [batch, channels, spatial axes...]; got ", x.shape());
    const std::size_t count = x.shape().size() - 2;
    if (kernel.empty()) kernel = node.integers("kernel_shape");
    require(kernel.size() == count &&
                (!node.has("kernel_shape") || node.integers("kernel_shape") == kernel),
            "the kernel must have ", count, " axes, and 'kernel_shape' be theirs");
    const Integers strides = per_axis(node, "strides", count, 1);
    const Integers dilations = per_axis(node, "dilations", count, 1);
    const Integers pads = per_axis(node, "pads", 2 * count, 0);
    require(mode == "NOTSET" || std::ranges::max(pads) == 0, "it takes 'pads' or 'auto_pad'");
    for (std::size_t i = 0; i < count; ++i) {
      require(kernel[i] > 0 && kernel[i] <= ops::Slides::largest,
              "a kernel must be from 1 to 2^20");
      sweeps.push_back({int(i) + 2, kernel[i], strides[i], dilations[i], pads[i], pads[count + i]});
    }
  }

  /// A list of numbers from `least` up, which is also their default.
  static Integers per_axis(Node& node, std::string_view key, std::size_t count, Index least) {
    Integers values = node.has(key) ? node.integers(key) : Integers(count, least);
    require(values.size() == count && std::ranges::min(values) >= least &&
                std::ranges::max(values) <= ops::Slides::largest,
            "'", key, "' must have ", count, " numbers from ", least, " to 2^20");
    return values;
  }

  bool keeps_size() const { return mode.starts_with("SAME"); }

  /// Under auto_pad, pads so that there is a place for every stride.
  void pad_for(Symbol x) {
    for (Sweep& sweep : sweeps) {
      if (!keeps_size()) return;
      const Extent length = x.shape()[sweep.axis];
      const Extent total = (length - 1) / sweep.stride * sweep.stride + sweep.span() - length;
      sweep.share_padding(sweep.span() >= sweep.stride ? total : max(total, Extent(0)), mode);
    }
  }

  std::string op(std::string_view stem) const {
    require(sweeps.size() <= 3, "it takes at most 3 spatial axes");
    return spell(stem, sweeps.size(), "d");
  }

  Extents list(Index Sweep::* member) const {
    Extents values;
    for (const Sweep& sweep : sweeps) values.emplace_back(sweep.*member);
    return values;
  }

  Extents padding() const {
    Extents values;
    for (const Sweep& sweep : sweeps) values.insert(values.end(), {sweep.before, sweep.after});
    return values;
  }

  /// A convolution or a transposed one by these windows.
  Symbol convolve(std::string_view stem, const Symbols& operands,
                  std::vector<NodeAttribute> others) const {
    others.insert(others.begin(), {{"stride", list(&Sweep::stride)},
                                   {"dilation", list(&Sweep::dilation)},
                                   {"padding", padding()}});
    return apply(op(stem), operands, others);
  }
};

inline Integers kernel_of(Symbol weight) {
  require(weight.rank() >= 3, "the weight must have two channel axes and a kernel");
  Integers kernel;
  for (int axis = 2; axis < weight.rank(); ++axis)
    kernel.push_back(fixed_length(weight.shape()[axis]));
  return kernel;
}

inline Symbols weighted(Node& node, Symbol x) {
  return node.has_input(2) ? Symbols{x, node[1], node[2]} : Symbols{x, node[1]};
}

/// Of an input, a weight and perhaps a bias, by the node's attributes.
inline Symbol convolved(Node& node, Symbols operands) {
  Symbol& x = operands[0];
  Windows windows(node, x, kernel_of(operands[1]));
  windows.pad_for(x);
  for (Sweep& sweep : windows.sweeps) {
    if (sweep.has_fixed_padding()) continue;
    x = padded(x, sweep.axis, sweep.before, sweep.after, scalar_like(x, 0));
    sweep.before = sweep.after = 0;
  }
  return windows.convolve("conv", operands, {{"groups", node.integer("group", 1)}});
}

inline Symbol transposed_convolution(Node& node) {
  const Symbol x = node[0];
  Windows windows(node, x, kernel_of(node[1]));
  const std::size_t count = windows.sweeps.size();
  Integers extra = Windows::per_axis(node, "output_padding", count, 0);
  const Integers wanted = node.integers("output_shape");
  require(wanted.empty() || wanted.size() == count, "'output_shape' must have ", count, " numbers");
  for (std::size_t i = 0; i < count && (windows.keeps_size() || !wanted.empty()); ++i) {
    Sweep& sweep = windows.sweeps[i];
    Index total = sweep.span() + extra[i] - sweep.stride;
    if (!wanted.empty())
      total +=
          Index(std::min<Index>(fixed_length(x.shape()[sweep.axis]), INT32_MAX) * sweep.stride) -
          wanted[i];
    extra[i] += std::max<Index>(-total, 0);
    sweep.share_padding(std::max<Index>(total, 0), windows.mode);
  }
  return windows.convolve(
      "conv_transpose", weighted(node, x),
      {{"output_padding", extents_of(extra)}, {"groups", node.integer("group", 1)}});
}

inline Symbol causal_convolution(Node& node) {
  const Symbol x = node[0];
  require_rank(x, 3);
  require_rank(node[1], 3);
  const Index dilation = node.integer("dilation", 1);
  const Index kernel = kernel_of(node[1])[0];
  require(kernel <= ops::Slides::largest, "a kernel must be from 1 to 2^20");
  const Index history = (kernel - 1) * dilation;
  const Symbol all =
      node.has_input(3) ? joined({node[3], x}, 2) : padded(x, 2, history, 0, scalar_like(x, 0));
  require(all.shape()[2] - x.shape()[2] == history, "the state must hold ", history, " steps");
  node.add_output(part_of(all, 2, x.shape()[2], history));
  const bool is_linear = node.choice("activation", {"none", "silu", "swish"}) == "none";
  const Symbol y =
      apply("conv1d", weighted(node, all), {{"dilation", dilation}, {"groups", x.shape()[1]}});
  return is_linear ? y : silu(y);
}

/// A pool. Where Tenon's own ops do not reach, it is done one axis at a time, by combining a slice
/// for each position in the window.
class Pool {
 public:
  static Symbol translate(Node& node) {
    const Pool pool(node);
    return node.op() == "MaxPool"  ? pool.largest()
           : node.op() == "LpPool" ? pool.norm()
                                   : pool.average();
  }

  /// The slices of `x` that lie under each position of the window, in its first `places` places.
  static Symbols taps(Symbol x, const Sweep& sweep, const Extent& places, Symbol fill) {
    require(sweep.kernel <= limits::taps, "this kind of pool takes a kernel of at most ",
            limits::taps);
    require(places.largest() > 0, "the kernel must fit in the padded input");
    x = padded(x, sweep.axis, sweep.before, sweep.after + (sweep.stride - 1),
               fill);  // for ceil_mode
    Symbols all;
    for (Index tap = 0; tap < sweep.kernel; ++tap)
      all.push_back(part_of(x, sweep.axis, tap * sweep.dilation, places, sweep.stride));
    return all;
  }

  static Symbol sum_of(const Symbols& terms) {
    Symbol total = terms[0];
    for (std::size_t i = 1; i < terms.size(); ++i) total = total + terms[i];
    return total;
  }

 private:
  explicit Pool(Node& node) : node_(&node), x_(node[0]), windows_(node, x_) {
    rounds_up_ = node.flag("ceil_mode") && windows_.mode == "NOTSET";
    windows_.pad_for(x_);
  }

  /// No window starts in the padding at the end.
  Extent places(const Sweep& sweep) const {
    const Extent reach = x_.shape()[sweep.axis] + sweep.before;
    const Extent slack = reach + sweep.after - sweep.span();
    return (rounds_up_ ? min(slack + (sweep.stride - 1), reach - 1) : slack) / sweep.stride + 1;
  }

  bool is_native() const {
    return is_floating(x_.element_type()) && windows_.sweeps.size() <= 3 &&
           std::ranges::all_of(windows_.sweeps, [](const Sweep& sweep) {
             return sweep.dilation == 1 && sweep.has_fixed_padding() &&
                    std::max(sweep.before.fixed, sweep.after.fixed) < sweep.kernel;
           });
  }

  Symbol native(std::string_view stem, std::vector<NodeAttribute> attributes = {}) const {
    attributes.insert(attributes.end(), {{"kernel", windows_.list(&Sweep::kernel)},
                                         {"stride", windows_.list(&Sweep::stride)},
                                         {"padding", windows_.padding()},
                                         {"ceil_mode", rounds_up_}});
    return apply(windows_.op(stem), {x_}, attributes);
  }

  Symbol summed(Symbol x) const {
    for (const Sweep& sweep : windows_.sweeps)
      x = sum_of(taps(x, sweep, places(sweep), scalar_like(x, 0)));
    return x;
  }

  Symbol norm() const {
    const auto p = double(node_->integer("p", 2));
    require(p > 0, "'p' must be positive");
    return pow(summed(pow(abs(x_), p)), 1 / p);
  }

  Symbol average() const {
    const bool counts_padding = node_->flag("count_include_pad");
    if (is_native()) return native("avg_pool", {{"count_include_pad", counts_padding}});
    Symbol count = scalar_like(x_, 1);
    for (Sweep sweep : windows_.sweeps) {
      // ONNX's own test and ONNX Runtime disagree on what then counts.
      require(!counts_padding || !rounds_up_ || sweep.dilation == 1,
              "'count_include_pad' with both 'ceil_mode' and 'dilations' is not supported");
      const Extent all_places = places(sweep);
      Shape line = x_.shape().collapsed(~(1 << sweep.axis));
      if (counts_padding)
        line[sweep.axis] =
            line[sweep.axis] + std::exchange(sweep.before, 0) + std::exchange(sweep.after, 0);
      count = count * sum_of(taps(broadcasted(scalar_like(x_, 1), line), sweep, all_places,
                                  scalar_like(x_, 0)));
    }
    return summed(x_) / count;
  }

  /// The last axis goes first, so that the winner of a tie is the first in row-major order.
  Symbol largest() const {
    const bool is_column_major = node_->flag("storage_order");
    if (is_native() && !node_->wants(1)) return native("max_pool");
    Symbol best = x_;
    Symbol place = element_numbers(is_column_major);
    for (const Sweep& sweep : std::views::reverse(windows_.sweeps)) {
      const Symbols values = taps(best, sweep, places(sweep), extreme_like(x_, false));
      const Symbols numbers = taps(place, sweep, places(sweep), scalar_like(place, -1));
      best = values[0];
      place = numbers[0];
      for (std::size_t i = 1; i < values.size(); ++i) {
        place = where(values[i] > best || place < 0, numbers[i], place);
        best = maximum(best, values[i]);
      }
    }
    node_->add_output(place);
    return best;
  }

  Symbol element_numbers(bool is_column_major) const {
    Integers order{0, 1};
    for (int axis = 2; axis < x_.rank(); ++axis)
      order.push_back(is_column_major ? x_.rank() + 1 - axis : axis);
    return permute(flat_positions(permute(x_, order)), order);
  }

  Node* node_;
  Symbol x_;
  Windows windows_;
  bool rounds_up_;
};

inline Symbol global_pool(Node& node) {
  const Symbol x = node[0];
  require(x.rank() >= 2, "the input must be [batch, channels, spatial axes...]");
  if (node.op() != "GlobalLpPool")
    return reduce(node.op() == "GlobalMaxPool" ? "max" : "mean", x, axes_from(x, 2));
  const auto p = double(node.integer("p", 2));
  require(p > 0, "'p' must be positive");
  return pow(reduce("sum", pow(abs(x), p), axes_from(x, 2)), 1 / p);
}

inline Symbol local_response_norm(Node& node) {
  const Symbol x = node[0];
  const Index size = node.count("size");
  const Sweep channels{checked_axis(1, x.rank()), size, 1, 1, (size - 1) / 2, size / 2};
  const Symbol total = Pool::sum_of(Pool::taps(x * x, channels, x.shape()[1], scalar_like(x, 0)));
  return x / pow(total * (node.real("alpha", 1e-4) / double(size)) + node.real("bias", 1),
                 node.real("beta", 0.75));
}

/// A transposed convolution whose kernels each hold a single 1.
inline Symbol columns_to_image(Node& node) {
  const Symbol columns = node[0];
  require_rank(columns, 3);
  const Integers image = node.fixed(1);
  const Integers block = node.fixed(2);
  Extents filter = extents_of(block);
  const Extent taps = shape_of(filter).volume();
  filter.insert(filter.begin(), {taps, 1});
  Extents result = extents_of(image);
  result.insert(result.begin(), {columns.shape()[0], columns.shape()[1] / taps});
  const Windows windows(node, broadcasted(scalar_like(columns, 0), shape_of(result)), block);
  Extents grid{-1, taps};
  Extents extra;
  for (const Sweep& sweep : windows.sweeps) {
    const Extent slack =
        result[std::size_t(sweep.axis)] + sweep.before + sweep.after - sweep.span();
    grid.push_back(slack / sweep.stride + 1);
    extra.push_back(slack - slack / sweep.stride * sweep.stride);
  }
  const Symbol ones =
      cast_like(counting(node.builder(), taps, 1) == counting(node.builder(), taps), columns);
  const Symbols operands{reshape_to(columns, grid), reshape_to(ones, filter)};
  return reshape_to(windows.convolve("conv_transpose", operands, {{"output_padding", extra}}),
                    result);
}

inline constexpr std::string_view convolution_attributes =
    "auto_pad dilations group kernel_shape pads strides";

inline constexpr Rule spatial_rules[] = {
    {"Conv", [](Node& node) { return convolved(node, weighted(node, node[0])); },
     convolution_attributes},
    {"ConvTranspose", transposed_convolution,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"CausalConvWithState", causal_convolution, "activation dilation"},
    {"AveragePool", Pool::translate,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"LpPool", Pool::translate, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", Pool::translate,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"GlobalAveragePool GlobalMaxPool", global_pool},
    {"GlobalLpPool", global_pool, "p"},
    {"LRN", local_response_norm, "alpha beta bias size"},
    {"Col2Im", columns_to_image, "dilations pads strides"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
