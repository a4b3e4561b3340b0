#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <stdexcept>

namespace support {
namespace {

using enum tenon::ElementType;
using tenon::ElementType;
using tenon::detail::Attributes;
using tenon::detail::is_floating;
using Operands = std::vector<const Tensor*>;
using Row = std::vector<double>;
using Axes = std::vector<std::size_t>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double margin = 1e-3;

/// Calls `visit` with each index of `shape`, in row-major order.
void for_each_index(const Dims& shape, const std::function<void(const Dims&)>& visit) {
  Dims at(shape.size());
  for (std::size_t left = volume(shape); left > 0; --left) {
    visit(at);
    for (std::size_t axis = at.size(); axis-- > 0;) {
      if (++at[axis] < shape[axis]) break;
      at[axis] = 0;
    }
  }
}

Tensor tabulate(ElementType element, const Dims& shape,
                const std::function<double(const Dims&)>& value) {
  Tensor result{element, shape, {}};
  for_each_index(shape, [&](const Dims& at) { result.values.push_back(value(at)); });
  return result;
}

/// The flat position of an index that is broadcast against `shape`.
std::size_t offset(const Dims& shape, const Dims& at) {
  const std::size_t rank = shape.size();
  const std::int64_t* lengths = shape.data();
  const std::int64_t* index = at.data() + (at.size() - rank);
  std::int64_t flat = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (lengths[axis] != 1) flat = flat * lengths[axis] + index[axis];
  }
  return std::size_t(flat);
}

double read(const Tensor& x, const Dims& at) { return x.values.at(offset(x.shape, at)); }

Dims broadcast(Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (std::size_t i = 1; i <= b.size(); ++i) {
    if (a[a.size() - i] == 1) a[a.size() - i] = b[b.size() - i];
  }
  return a;
}

std::size_t wrap(std::int64_t axis, const Tensor& x) {
  return std::size_t(axis < 0 ? axis + std::ssize(x.shape) : axis);
}

double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
double smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }

double wrapped(double value, ElementType element) {
  if (std::isnan(value) || (element != uint8 && element != int32)) return value;
  const auto whole = std::int64_t(value);
  return element == uint8 ? double(std::uint8_t(whole)) : double(std::int32_t(whole));
}

using Formula = double (*)(const double*);
using Formulas = std::map<std::string_view, Formula>;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FORMULA(name, value) {name, [](const double* x) { return double(value); }}
const Formulas arithmetic{
    FORMULA("add", x[0] + x[1]),
    FORMULA("sub", x[0] - x[1]),
    FORMULA("mul", x[0] * x[1]),
    FORMULA("div", x[0] / x[1]),
    FORMULA("maximum", larger(x[0], x[1])),
    FORMULA("minimum", smaller(x[0], x[1])),
    FORMULA("pow", std::pow(x[0], x[1])),
    FORMULA("atan2", std::atan2(x[0], x[1])),
    FORMULA("neg", -x[0]),
    FORMULA("abs", std::abs(x[0])),
    FORMULA("sign", x[0] > 0   ? 1
                    : x[0] < 0 ? -1
                               : 0),
    FORMULA("square", x[0] * x[0]),
    FORMULA("exp", std::exp(x[0])),
    FORMULA("expm1", std::expm1(x[0])),
    FORMULA("log", std::log(x[0])),
    FORMULA("log1p", std::log1p(x[0])),
    FORMULA("sqrt", std::sqrt(x[0])),
    FORMULA("rsqrt", 1 / std::sqrt(x[0])),
    FORMULA("sigmoid", 1 / (1 + std::exp(-x[0]))),
    FORMULA("erf", std::erf(x[0])),
    FORMULA("sin", std::sin(x[0])),
    FORMULA("cos", std::cos(x[0])),
    FORMULA("tan", std::tan(x[0])),
    FORMULA("asin", std::asin(x[0])),
    FORMULA("acos", std::acos(x[0])),
    FORMULA("atan", std::atan(x[0])),
    FORMULA("sinh", std::sinh(x[0])),
    FORMULA("cosh", std::cosh(x[0])),
    FORMULA("tanh", std::tanh(x[0])),
    FORMULA("asinh", std::asinh(x[0])),
    FORMULA("acosh", std::acosh(x[0])),
    FORMULA("atanh", std::atanh(x[0])),
    FORMULA("relu", larger(x[0], 0)),
    FORMULA("gelu", x[0] / 2 * (1 + std::erf(x[0] / std::sqrt(2.0)))),
    FORMULA("gelu_tanh", x[0] / 2 *
                             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                                            (x[0] + 0.044715 * std::pow(x[0], 3))))),
    FORMULA("hardswish", x[0] * smaller(larger(x[0] + 3, 0), 6) / 6),
    FORMULA("mish", x[0] * std::tanh(std::log1p(std::exp(x[0])))),
    FORMULA("bitwise_xor",
            std::isnan(x[0] + x[1]) ? nan : double(std::int64_t(x[0]) ^ std::int64_t(x[1]))),
    FORMULA("clamp", smaller(larger(x[0], x[1]), x[2])),
    FORMULA("where", std::isnan(x[0]) ? nan
                     : x[0] != 0      ? x[1]
                                      : x[2])};
/// They jump at whole numbers or at halves.
const Formulas roundings{FORMULA("floor", std::floor(x[0])), FORMULA("ceil", std::ceil(x[0])),
                         FORMULA("trunc", std::trunc(x[0])),
                         FORMULA("round", std::nearbyint(x[0]))};
const Formulas predicates{FORMULA("lt", x[0] < x[1]),
                          FORMULA("le", x[0] <= x[1]),
                          FORMULA("gt", x[0] > x[1]),
                          FORMULA("ge", x[0] >= x[1]),
                          FORMULA("eq", x[0] == x[1]),
                          FORMULA("ne", x[0] != x[1]),
                          FORMULA("logical_and", x[0] != 0 && x[1] != 0),
                          FORMULA("logical_or", x[0] != 0 || x[1] != 0),
                          FORMULA("logical_not", x[0] == 0)};
#undef FORMULA

Tensor elementwise(Formula formula, const Operands& in, ElementType element, bool may_jump) {
  Dims shape;
  for (const Tensor* operand : in) shape = broadcast(shape, operand->shape);
  const double too_close = is_floating(in[0]->element) ? margin : 0;
  return tabulate(element, shape, [&](const Dims& at) {
    double x[3]{};
    for (std::size_t i = 0; i < in.size(); ++i) x[i] = read(*in[i], at);
    return may_jump && !(std::abs(x[0] - x[1]) >= too_close) ? nan : wrapped(formula(x), element);
  });
}

Tensor cast(const Tensor& x, std::string_view name, bool cautious) {
  Tensor y = x;
  y.element = float32;
  while (tenon::detail::name_of(y.element) != name) y.element = ElementType(int(y.element) + 1);
  if (is_floating(y.element)) return y;
  const double top = y.element == uint8 ? 255 : y.element == int32 ? 0x1p31 - 1 : 0x1p63;
  const bool real = is_floating(x.element);
  for (double& v : y.values) {
    if (cautious && !(std::abs(v - std::round(v)) >= (real ? margin : 0))) {
      v = nan;
    } else if (y.element == boolean) {
      v = v != 0 ? 1 : 0;
    } else if (real) {
      v = std::isnan(v) ? 0 : std::clamp(std::trunc(v), y.element == uint8 ? 0 : -top - 1, top);
    } else {
      v = wrapped(v, y.element);
    }
  }
  return y;
}

/// Applies `fold` to the elements along `axes`, which stay with length 1.
Tensor reduce(const Tensor& x, const Axes& axes, const std::function<double(const Row&)>& fold) {
  Tensor y{x.element, x.shape, {}};
  for (const std::size_t axis : axes) y.shape[axis] = 1;
  std::vector<Row> rows(volume(y.shape));
  auto next = x.values.begin();
  for_each_index(x.shape, [&](const Dims& at) { rows[offset(y.shape, at)].push_back(*next++); });
  for (const Row& row : rows) y.values.push_back(fold(row));
  return y;
}

double total(const Row& row) { return std::accumulate(row.begin(), row.end(), 0.0); }
double product(const Row& row) {
  return std::accumulate(row.begin(), row.end(), 1.0, std::multiplies());
}
double average(const Row& row) { return total(row) / double(row.size()); }
double largest(const Row& row) {
  return std::accumulate(row.begin(), row.end(), -HUGE_VAL, larger);
}
double least(const Row& row) { return std::accumulate(row.begin(), row.end(), HUGE_VAL, smaller); }

double log_sum_exp(const Row& row) {
  const double top = largest(row);
  double sum = 0;
  for (const double v : row) sum += std::exp(v - top);
  return top + std::log(sum);
}

Tensor reduction(std::string_view op, const Tensor& x, const Attributes& attributes,
                 bool cautious) {
  Axes axes;
  for (const auto& axis : attributes.integers("axes")) axes.push_back(wrap(axis.fixed, x));
  if (axes.empty()) {
    axes.resize(x.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  const bool indexes = op.starts_with("arg");
  const auto fold = op == "sum"           ? total
                    : op == "mean"        ? average
                    : op == "prod"        ? product
                    : op.ends_with("max") ? largest
                                          : least;
  Tensor y = reduce(x, axes, [&](const Row& row) {
    const double best = fold(row);
    if (!indexes) return best;
    const auto is_close = [&](double v) { return std::abs(v - best) < margin; };
    const bool is_tie = is_floating(x.element) && std::ranges::count_if(row, is_close) > 1;
    if (cautious && (std::isnan(best) || is_tie)) return nan;
    const auto first =
        std::ranges::find_if(row, [&](double v) { return v == best || std::isnan(v); });
    return double(first - row.begin());
  });
  if (indexes || (op == "sum" && !is_floating(x.element))) y.element = int64;
  if (attributes.integer("keepdim") != 0) return y;
  std::ranges::sort(axes, std::greater());
  for (const std::size_t axis : axes) y.shape.erase(y.shape.begin() + std::ptrdiff_t(axis));
  return y;
}

/// Replaces each row along `axis` by one of `length` elements, where `element(row, i)` is the ith.
Tensor map_rows(const Tensor& x, std::size_t axis, std::int64_t length,
                const std::function<double(Row, std::int64_t)>& element) {
  Dims shape = x.shape;
  shape[axis] = length;
  return tabulate(x.element, shape, [&](Dims at) {
    const std::int64_t position = at[axis];
    Row row;
    for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) row.push_back(read(x, at));
    return element(std::move(row), position);
  });
}

/// The ops that work on each row along an axis. `number` is the one setting of those that have one.
Tensor along_rows(std::string_view op, const Tensor& x, std::size_t axis, std::int64_t number) {
  const std::int64_t length = x.shape[axis];
  const std::int64_t count = op == "topk"                ? number
                             : op == "repeat_interleave" ? number * length
                                                         : length;
  return map_rows(x, axis, count, [&](Row row, std::int64_t i) {
    if (op == "cumprod")
      return std::accumulate(row.begin(), row.begin() + i + 1, 1.0, std::multiplies());
    if (op == "roll") return row[std::size_t(((i - number) % length + length) % length)];
    if (op == "repeat_interleave") return row[std::size_t(i / number)];
    if (std::isnan(total(row))) return nan;
    std::ranges::sort(row);
    return op == "sort" ? row[std::size_t(i)] : row[std::size_t(length - 1 - i)];
  });
}

Tensor log_softmax(const Tensor& x, std::size_t axis) {
  const Tensor shift = reduce(x, {axis}, log_sum_exp);
  return elementwise(arithmetic.at("sub"), {&x, &shift}, x.element, false);
}

Tensor layer_norm(const Operands& in, double epsilon) {
  const Tensor& x = *in[0];
  Axes axes(in.size() > 1 ? in[1]->shape.size() : 1);
  std::iota(axes.begin(), axes.end(), x.shape.size() - axes.size());
  const Tensor mean = reduce(x, axes, average);
  const Tensor variance = reduce(x, axes, [](Row row) {
    const double centre = average(row);
    for (double& v : row) v = (v - centre) * (v - centre);
    return average(row);
  });
  return tabulate(x.element, x.shape, [&](const Dims& at) {
    const double y = (read(x, at) - read(mean, at)) / std::sqrt(read(variance, at) + epsilon);
    return y * (in.size() > 1 ? read(*in[1], at) : 1) + (in.size() > 2 ? read(*in[2], at) : 0);
  });
}

Tensor matmul(Tensor a, Tensor b) {
  const bool is_row = a.shape.size() == 1;
  const bool is_column = b.shape.size() == 1;
  if (is_row) a.shape.insert(a.shape.begin(), 1);
  if (is_column) b.shape.push_back(1);
  Dims shape =
      broadcast({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.shape.end()[-2], b.shape.back()});
  Tensor y = tabulate(a.element, shape, [&](const Dims& at) {
    Dims left = at;
    Dims right = at;
    double sum = 0;
    for (std::int64_t k = 0; k < a.shape.back(); ++k) {
      left.back() = right.end()[-2] = k;
      sum += read(a, left) * read(b, right);
    }
    return sum;
  });
  if (is_row) y.shape.erase(y.shape.end() - 2);
  if (is_column) y.shape.pop_back();
  return y;
}

Tensor transpose(const Tensor& x, const Dims& axes) {
  Axes order(x.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (axes.empty()) std::ranges::reverse(order);
  if (axes.size() == 2) std::swap(order[wrap(axes[0], x)], order[wrap(axes[1], x)]);
  if (axes.size() > 2) {
    std::ranges::transform(axes, order.begin(), [&](auto a) { return wrap(a, x); });
  }
  Dims shape;
  for (const std::size_t axis : order) shape.push_back(x.shape[axis]);
  Dims from(shape.size());
  return tabulate(x.element, shape, [&](const Dims& at) {
    for (std::size_t i = 0; i < at.size(); ++i) from[order[i]] = at[i];
    return read(x, from);
  });
}

Tensor slice(const Tensor& x, std::size_t axis, std::int64_t start, std::int64_t stop,
             std::int64_t step) {
  const std::int64_t first = step < 0 ? -1 : 0;
  const auto limit = [first, length = x.shape[axis]](std::int64_t i) {
    return std::clamp<std::int64_t>(i < 0 ? i + length : i, first, length + first);
  };
  const std::int64_t end = step < 0 && stop == INT64_MAX ? -1 : limit(stop);
  Dims shape = x.shape;
  shape[axis] = 0;
  for (std::int64_t i = limit(start); step < 0 ? i > end : i < end; i += step) ++shape[axis];
  return tabulate(x.element, shape, [&](Dims at) {
    at[axis] = limit(start) + at[axis] * step;
    return read(x, at);
  });
}

Tensor pad(const Tensor& x, double fill, const Dims& widths) {
  Dims shape = x.shape;
  for (std::size_t i = 0; i < widths.size(); ++i) shape[shape.size() - 1 - i / 2] += widths[i];
  return tabulate(x.element, shape, [&](Dims at) {
    for (std::size_t i = 0; i < widths.size(); i += 2) {
      const std::size_t axis = at.size() - 1 - i / 2;
      at[axis] -= widths[i];
      if (at[axis] < 0 || at[axis] >= x.shape[axis]) return fill;
    }
    return read(x, at);
  });
}

Tensor concat(const Operands& in, std::size_t axis) {
  Dims shape = in[0]->shape;
  for (std::size_t i = 1; i < in.size(); ++i) shape[axis] += in[i]->shape[axis];
  return tabulate(in[0]->element, shape, [&](Dims at) {
    auto part = in.begin();
    while (at[axis] >= (*part)->shape[axis]) at[axis] -= (*part++)->shape[axis];
    return read(**part, at);
  });
}

Tensor tile(Tensor x, const Dims& repeats) {
  while (x.shape.size() < repeats.size()) x.shape.insert(x.shape.begin(), 1);
  Dims shape = x.shape;
  for (std::ptrdiff_t i = 1; i <= std::ssize(repeats); ++i) shape.end()[-i] *= repeats.end()[-i];
  return tabulate(x.element, shape, [&](Dims at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis) at[axis] %= x.shape[axis];
    return read(x, at);
  });
}

Tensor gather(const Tensor& x, const Tensor& index, std::size_t axis) {
  return tabulate(x.element, index.shape, [&](Dims at) {
    const double position = read(index, at);
    if (std::isnan(position)) return nan;
    at[axis] = std::int64_t(position);
    return read(x, at);
  });
}

Tensor cross_entropy(const Tensor& logits, Tensor target) {
  const std::size_t axis = logits.shape.size() > 1 ? 1 : 0;
  Tensor scores = log_softmax(logits, axis);
  if (is_floating(target.element)) {
    scores = reduce(elementwise(arithmetic.at("mul"), {&scores, &target}, float64, false), {axis},
                    total);
  } else {
    target.shape.insert(target.shape.begin() + std::ptrdiff_t(axis), 1);
    scores = gather(scores, target, axis);
  }
  return {logits.element, {}, {-average(scores.values)}};
}

}  // namespace

Tensor reference(std::string_view op, const Operands& in, const Attributes& attributes,
                 const SizeValues& n, bool cautious) {
  const Tensor& x = *in[0];
  const auto list = [&](std::string_view key) {
    Dims values;
    for (const auto& extent : attributes.integers(key)) values.push_back(length_at(extent, n));
    return values;
  };
  const auto axis = [&](int otherwise) { return wrap(attributes.integer("axis", otherwise), x); };
  const auto apply = [&](std::string_view other, const auto&... operands) {
    return reference(other, {&operands...}, {}, n, cautious);
  };

  if (arithmetic.contains(op)) {
    return elementwise(arithmetic.at(op), in, in.back()->element, cautious && op == "sign");
  }
  if (predicates.contains(op)) return elementwise(predicates.at(op), in, boolean, cautious);
  if (roundings.contains(op)) {
    Tensor y = x;
    for (double& v : y.values) {
      const bool is_near_jump = std::abs(2 * v - std::round(2 * v)) < margin;
      v = cautious && is_near_jump ? nan : roundings.at(op)(&v);
    }
    return y;
  }
  if (op == "cumprod" || op == "sort" || op == "topk" || op == "repeat_interleave") {
    return along_rows(op, x, axis(0), attributes.integer(op == "topk" ? "k" : "repeats"));
  }
  if (op == "roll") return along_rows(op, x, wrap(list("axes").at(0), x), list("shifts").at(0));
  if (op == "tril" || op == "triu") {
    return tabulate(x.element, x.shape, [&](const Dims& at) {
      const std::int64_t above = at.back() - at.end()[-2] - attributes.integer("diagonal");
      return (op == "tril" ? above <= 0 : above >= 0) ? read(x, at) : 0;
    });
  }
  if (op == "cast") return cast(x, attributes.text("to"), cautious);
  if (op == "softmax") return apply("exp", log_softmax(x, axis(-1)));
  if (op == "log_softmax") return log_softmax(x, axis(-1));
  if (op == "sum" || op == "mean" || op == "prod" || op.ends_with("max") || op.ends_with("min")) {
    return reduction(op, x, attributes, cautious);
  }
  if (op == "layer_norm") return layer_norm(in, attributes.real("eps", 1e-5));
  if (op == "matmul") return matmul(x, *in[1]);
  if (op == "linear") {
    const Tensor product = matmul(x, transpose(*in[1], {}));
    return in.size() > 2 ? apply("add", product, *in[2]) : product;
  }
  if (op == "cross_entropy") return cross_entropy(x, *in[1]);
  if (op == "mse_loss") return apply("mean", apply("square", apply("sub", x, *in[1])));
  if (op == "transpose") return transpose(x, list("axes"));
  if (op == "pad") return pad(x, in[1]->values[0], list("widths"));
  if (op == "concat") return concat(in, axis(0));
  if (op == "tile") return tile(x, list("repeats"));
  if (op == "gather") return gather(x, *in[1], axis(0));
  if (op == "slice") {
    const auto limit = [&](std::string_view key, std::int64_t otherwise) {
      return list(key).empty() ? otherwise : list(key)[0];
    };
    return slice(x, axis(0), limit("start", 0), limit("stop", INT64_MAX), limit("step", 1));
  }
  if (op == "flip") return slice(x, wrap(list("axes").at(0), x), -1, INT64_MAX, -1);
  if (op == "size_along") return {int64, {}, {double(x.shape[axis(0)])}};
  if (op == "broadcast_to") {
    return tabulate(x.element, list("shape"), [&](const Dims& at) { return read(x, at); });
  }
  if (op == "reshape") {
    Dims shape = list("shape");
    if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
      *open = 1;
      *open = std::int64_t(x.values.size() / volume(shape));
    }
    return {x.element, shape, x.values};
  }
  throw std::logic_error("no reference for " + std::string(op));
}

}  // namespace support
