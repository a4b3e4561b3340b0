// A custom op on a shared batch acts as on one process, or is refused.

#include <array>

#include "mpi/ranks.hpp"

namespace {

using namespace ranks;

Symbol hidden_of(Symbol x) { return tanh(nn::linear<"hidden", features>(x)); }
Symbol gain_of(Graph& graph) {
  return graph.parameter<double>("gain", {features}, init::uniform(1, 2));
}

struct StraightThrough {
  static constexpr std::string_view name = "straight_through";
  static constexpr auto compose(auto x) { return sign(x); }
  static constexpr auto gradient(auto g, auto /*y*/, auto /*x*/) { return g; }
};

struct ClippedGradient {
  static constexpr std::string_view name = "clipped_gradient";
  static constexpr auto compose(auto x) { return x * 1; }
  static constexpr auto gradient(auto g, auto /*y*/, auto /*x*/) { return tanh(20 * g); }
};

template <int Axis>
struct Softened {
  static constexpr std::string_view name = "softened";
  static constexpr auto compose(auto x) { return softmax<Axis>(x); }
};

struct Centred {
  static constexpr std::string_view name = "centred";
  static constexpr auto compose(auto x) { return x - mean<0>(x); }
};

struct UnitGradient {
  static constexpr std::string_view name = "unit_gradient";
  static constexpr auto compose(auto x) { return x * 1; }
  static constexpr auto gradient(auto g, auto /*y*/, auto /*x*/) { return g / sum(abs(g)); }
};

enum class GainRule : std::uint8_t { unsummed, summed, zero, sign_of_sum, decay };

template <GainRule Rule>
struct Scaled {
  static constexpr std::string_view name = "scaled";
  static constexpr auto compose(auto x, auto gain) { return x * gain; }
  static constexpr auto gradient(auto g, auto /*y*/, auto x, auto gain) {
    const Symbol by_rule[] = {g * x, sum<0>(g * x), detail::ops::zeros_like(gain),
                              sign(sum<0>(g * x)), gain};
    return std::tuple{g * gain, by_rule[int(Rule)]};
  }
};

/// The running sums along each row.
struct RowSums {
  static constexpr std::string_view name = "row_sums";
  static constexpr auto shape(ShapeRule rule) { return rule.shape(0); }
  static void run(std::span<double> result, TensorView<double, 2> x) {
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = x.data()[i] + (i % features == 0 ? 0 : result[i - 1]);
    }
  }
};

struct DeclaredRowSums : RowSums {
  static constexpr std::array batch_dims{1};
};

struct Wrapper {
  static constexpr std::string_view name = "wrapper";
  static constexpr auto compose(auto x) { return custom<RowSums>(x); }
};

template <class Op>
Symbol unary_loss(Graph& graph, Symbol x, Symbol label) {
  return mlp_loss(graph, custom<Op>(hidden_of(x)), label);
}

template <GainRule Rule>
Symbol scaled_loss(Graph& graph, Symbol x, Symbol label) {
  return mlp_loss(graph, custom<Scaled<Rule>>(hidden_of(x), gain_of(graph)), label);
}

TEST_CASE("a composed op that keeps the samples apart trains as on one process") {
  check_like_one_process(unary_loss<StraightThrough>);
  check_like_one_process(unary_loss<ClippedGradient>);
  check_like_one_process(unary_loss<Softened<1>>);
  check_like_one_process(scaled_loss<GainRule::unsummed>);
  check_like_one_process(scaled_loss<GainRule::summed>);
  check_like_one_process(scaled_loss<GainRule::zero>);
}

TEST_CASE("a custom gradient of a weight is given the whole batch's") {
  check_like_one_process([](Graph& graph, Symbol x, Symbol label) {
    return mlp_loss(graph, x * custom<ClippedGradient>(gain_of(graph)), label);
  });
}

TEST_CASE("a host kernel that declares its batch_dims trains as on one process") {
  check_like_one_process([](Graph& graph, Symbol x, Symbol label) {
    return mlp_loss(graph, custom<DeclaredRowSums>(x), label);
  });
}

void check_refused(const std::string& op, const std::string& cause, const Formula& value) {
  for (const std::string& part : {"the custom op '" + op + "' may mix the samples", cause}) {
    check_output_refused(
        part, [&](Graph& graph, Symbol x) { return data_parallel(mean(value(graph, x))); });
  }
}

template <class Op>
void check_refused(const std::string& op, const std::string& cause) {
  check_refused(op, cause, [](Graph&, Symbol x) { return custom<Op>(x); });
}

TEST_CASE("a custom op that may mix the samples is refused by name") {
  check_refused<Softened<0>>("softened", "it uses softmax across them");
  check_refused<Centred>("centred", "it uses mean across them");
  check_refused<UnitGradient>("unit_gradient", "its gradient uses sum across them");
  check_refused<RowSums>("row_sums", "it is a host kernel");
  check_refused<Wrapper>("row_sums", "say so in its batch_dims");
  check_refused("row_sums", "leave out axis 1 of operand 0",
                [](Graph&, Symbol x) { return custom<DeclaredRowSums>(transpose(x)); });
  check_refused("scaled", "its gradient uses sum across them", [](Graph& graph, Symbol x) {
    return custom<Scaled<GainRule::sign_of_sum>>(x, gain_of(graph));
  });
  check_refused("scaled", "its gradient for operand 1 is no sum", [](Graph& graph, Symbol x) {
    return custom<Scaled<GainRule::decay>>(x, gain_of(graph));
  });
}

/// Whether the passes refuse a typed program, which `compile` would report as a compile error.
template <class Op>
consteval bool is_refused_when_typed() {
  constexpr auto x = input<"x", double, upto<8>, features>;
  return detail::share_batch(detail::resolve(detail::lower(data_parallel(sum(custom<Op>(x))))))
      .rejected();
}

static_assert(is_refused_when_typed<Centred>() && is_refused_when_typed<RowSums>());
static_assert(!is_refused_when_typed<StraightThrough>() &&
              !is_refused_when_typed<DeclaredRowSums>());

}  // namespace
