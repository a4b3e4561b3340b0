#pragma once

#include <cstddef>
#include <iterator>
#include <source_location>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tenon/core/view.hpp>
#include <tenon/expr/make.hpp>

// Users' own ops. docs/ops.md says what such a struct holds.
namespace tenon::common_detail {

/// The same for every instruction set, which may differ among ranks.
template <class T>
consteval const char* text_naming() {
  return std::source_location::current().function_name();
}

}  // namespace tenon::common_detail

namespace TENON_NAMESPACE {

/// What the `shape` function of a host op is asked about, and where it says what is wrong.
class ShapeRule {
 public:
  /// Tenon makes one for each use of the op.
  constexpr explicit ShapeRule(detail::Signature& signature) : signature_(signature) {}

  /// An operand's Extents, as a range.
  constexpr detail::Shape shape(int operand) const {
    const bool exists = operand >= 0 && operand < signature_.arity();
    require(exists, "its shape rule asks for an operand that it does not have");
    return signature_[exists ? operand : 0].shape;
  }

  /// An operand's number of axes.
  constexpr int rank(int operand) const { return shape(operand).rank; }

  /// A negative axis counts from the end.
  constexpr Extent extent(int operand, int axis) const {
    const detail::Shape all = shape(operand);
    if (!signature_.require_axis(axis, all.rank)) return 0;
    return all[detail::wrap_axis(axis, all.rank)];
  }

  /// Refuses the operands unless `holds`. The error quotes `rule`, which must be a literal.
  constexpr void require(bool holds, std::string_view rule) const {
    signature_.require(holds, rule);
  }

  /// Refuses the operands unless two lengths are equal. If only a call can tell, each call does.
  constexpr void require_equal(const Extent& a, const Extent& b, std::string_view rule) const {
    signature_.require_equal(a, b, rule);
  }

 private:
  detail::Signature& signature_;
};

namespace detail {

/// The number of Symbols that `Op::compose` takes.
template <class Op, class... Symbols>
consteval int composed_arity() {
  if constexpr (requires(Symbols... operands) { Op::compose(operands...); }) {
    return int(sizeof...(Symbols));
  } else {
    static_assert(sizeof...(Symbols) < most_host_operands,
                  "tenon: a custom op needs `compose`, taking any tensors, or `run` and `shape`");
    return composed_arity<Op, Symbol, Symbols...>();
  }
}

template <int Arity>
constexpr auto spread(const auto& function, Builder& builder, const int* nodes) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return function(Symbol(builder, nodes[I])...);
  }(std::make_integer_sequence<int, Arity>{});
}

template <class Op>
struct Composition {
  static constexpr OpKind kind = OpKind::composite;
  static constexpr int arity = composed_arity<Op, Symbol>();
  static constexpr bool takes_halves = true;  // if its expansion does

  static constexpr Symbol composed(Builder& builder, const int* nodes) {
    return spread<arity>([](auto... operands) { return Op::compose(operands...); }, builder, nodes);
  }

  /// The type of the expansion, tried out in a graph apart.
  static constexpr TensorInfo infer(Signature& s) {
    PlainBuilder trial;
    int nodes[arity]{};
    for (int i = 0; i < arity; ++i) nodes[i] = source<ops::Uninitialized>(trial, s[i]).node();
    const int result = composed(trial, nodes).node();
    s.conditions = trial.graph.tables.sizes.all();
    return trial.graph.type(result);
  }

  static constexpr Symbol expand(const Call& call) {
    return composed(call.builder, call.spec.inputs);
  }
};

template <class View>
struct ViewRule;

template <class T, std::size_t Rank>
struct ViewRule<TensorView<T, Rank>> {
  static constexpr bool accepts(const TensorInfo& type) {
    return type.element == element_type_of<T> &&
           (Rank == dynamic_rank || Rank == type.shape.size());
  }
  static TensorView<T, Rank> of(const HostOperand& operand, Sizes n) {
    return {static_cast<const T*>(operand.address), operand.shape->at(n)};
  }
};

template <class Op, class Result, class... Views>
struct HostFunction {
  static constexpr OpKind kind = OpKind::host;
  static constexpr int arity = sizeof...(Views);
  static constexpr bool takes_halves = true;  // if its `run` does
  static_assert(arity > 0 && arity < most_host_operands,
                "tenon: a host op takes from 1 to 15 operands");

  static constexpr TensorInfo infer(Signature& s) {
    int i = 0;
    if (!s.require((ViewRule<Views>::accepts(s[i++]) && ...),
                   "operands must have the element types and ranks that its `run` takes")) {
      return {};
    }
    const auto extents = Op::shape(ShapeRule(s));
    if (!s.require(extents.size() <= max_rank, "a tensor has at most 6 axes")) return {};
    TensorInfo type{element_type_of<Result>, {}};
    for (const auto& extent : extents) type.shape.push(extent);
    return type;
  }

  static void run(const HostOperand* operands, Sizes n) {
    const HostOperand& last = operands[arity];
    const std::span<Result> result(static_cast<Result*>(last.address),
                                   std::size_t(last.shape->volume_at(n)));
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      Op::run(result, ViewRule<Views>::of(operands[I], n)...);
    }(std::index_sequence_for<Views...>{});
  }
};

template <class Op, class Result, class... Views>
HostFunction<Op, Result, std::remove_cvref_t<Views>...> host_function_of(
    void (*run)(std::span<Result>, Views...));

template <class Op>
struct Implementation {
  using type = Composition<Op>;
};

template <class Op>
  requires requires { &Op::run; }
struct Implementation<Op> {
  using type = decltype(host_function_of<Op>(&Op::run));
};

struct GradientName {
  int gradient;
};

template <class Op>
struct GradientProbe : Op, GradientName {};

/// True of any member of that name, so that one with the wrong parameters is an error and is not
/// passed over.
template <class Op>
concept HasOwnGradient = !requires { &GradientProbe<Op>::gradient; };

template <class Op>
struct CustomOp : Implementation<Op>::type {
  static constexpr std::string_view name = Op::name;
};

template <HasOwnGradient Op>
struct CustomOp<Op> : Implementation<Op>::type {
  static constexpr std::string_view name = Op::name;

  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    constexpr int count = Implementation<Op>::type::arity;
    const auto gradients = spread<count>(
        [&](auto... operands) { return std::tuple(Op::gradient(g, call.result(), operands...)); },
        call.builder, call.spec.inputs);
    static_assert(std::tuple_size_v<decltype(gradients)> == std::size_t(count),
                  "tenon: a custom op's gradient returns one tensor for each operand");
    const Symbol part = std::apply(
        [operand](auto... each) {
          const Symbol all[] = {each...};
          return all[operand];
        },
        gradients);
    ValueGraph& graph = call.builder.graph;
    const TensorInfo& wanted = graph.type(call[operand].node());
    Shape widened = part.shape();
    const auto may_agree = [](const Extent& a, const Extent& b) { return a.id != 0 || b.id != 0; };
    if (part.element_type() != wanted.element ||
        !broadcast_into(widened, wanted.shape, may_agree) ||
        widened.unit_axes() != part.shape().unit_axes() || widened.rank != part.rank()) {
      graph.reject(concatenate(name, ": its gradient for operand ", operand, " must be ", wanted,
                               "; got ", graph.type(part.node())));
    }
    return part;
  }
};

/// The instances of one template may share a name, and any op may share one with Tenon's.
template <class Op>
inline constexpr Hash op_id<CustomOp<Op>> =
    mix(hash_of(Op::name), hash_of(common_detail::text_naming<Op>()));

template <class Op>
consteval OpDef define_custom_op() {
  OpDef def = define_op<CustomOp<Op>>();
  def.is_custom = true;
  if constexpr (requires { Op::batch_dims; }) {
    static_assert(std::ssize(Op::batch_dims) == CustomOp<Op>::arity,
                  "tenon: a custom op's batch_dims has one number for each operand");
    def.batch_dims = std::data(Op::batch_dims);
  }
  return def;
}

template <class Op>
inline constexpr OpDef op_def<CustomOp<Op>> = define_custom_op<Op>();

/// Whether composing typed operands is an error, which is then reported like any other.
template <class Op, class... Es>
concept FailsToCompose = (TypedExpression<Es> && ...) && requires(const Es&... operands) {
  { Op::compose(operands...) } -> std::same_as<Rejected>;
};

}  // namespace detail

/// Applies a user's op: a struct with a `name`, either `compose` or `shape` and `run`, and
/// optionally `gradient`.
///
/// It may also have `batch_dims`, an array that gives for each operand the number of leading axes
/// along which the op and its gradient treat each position alone. The result starts with those
/// axes. data_parallel needs this of an op whose code it cannot follow.
template <class Op, TensorExpression... Es>
constexpr auto custom([[maybe_unused]] const Es&... operands) {
  if constexpr (detail::FailsToCompose<Op, Es...>) {
    return detail::Rejected{};
  } else {
    return detail::emit<detail::CustomOp<Op>>(operands...);
  }
}

}  // namespace TENON_NAMESPACE
