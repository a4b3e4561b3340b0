// Activations, indexing, statistics, losses and attention, against PyTorch's values and gradients.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include "support/checks.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using checks::ContainsSubstring;
using checks::message_of;
using support::check_values;
using support::Runner;
using support::Symbols;
using support::Tensor;

namespace {

/// The fixture's axes of this length are also tried as run-time extents.
constexpr std::int64_t n = 5;
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

support::Case pytorch(const std::string& name) {
  static const support::Fixture fixture("layers");
  return fixture[name];
}

Symbols all_of(const auto& tuple) {
  return std::apply([](const auto&... parts) { return Symbols{parts...}; }, tuple);
}

template <int... Axes>
Symbols statistics(Symbol x) {
  return {var<Axes...>(x),
          stddev<Axes...>(x),
          norm<Axes..., with_ord<1>>(x),
          norm<Axes...>(x),
          norm<Axes..., with_ord<inf>>(x),
          logsumexp<Axes...>(x)};
}

/// The outputs that `build` makes of a float vector of run-time length, at these values.
std::vector<Tensor> run_on(const std::vector<double>& values, const auto& build) {
  Graph graph;
  for (const Symbol y : build(graph.input<float>("x", {upto<8>}))) graph.add_output(y);
  return Runner(graph)({{"x", {float32, {std::ssize(values)}, values}}});
}

}  // namespace

TEST_CASE("activations, near zero and far from it") {
  const auto check = [](const std::string& name, const auto& op) {
    pytorch(name).check_op(op, n);
    pytorch(name + "_far").check_op(op);
  };
  check("leaky_relu", [](Symbol x) { return leaky_relu(x); });
  check("leaky_relu_steep", [](Symbol x) { return leaky_relu<1.5F>(x); });
  check("elu", [](Symbol x) { return elu(x); });
  check("elu_half", [](Symbol x) { return elu<0.5>(x); });
  check("silu", [](Symbol x) { return silu(x); });
  check("softplus", [](Symbol x) { return softplus(x); });
  check("softplus_sharp", [](Symbol x) { return softplus<4>(x); });
  for (const char* op : {"leaky_relu", "elu", "silu", "softplus"}) pytorch(op).check_named(op);
}

TEST_CASE("activations pass NaN and infinity, and softplus keeps its small values") {
  const auto y = run_on({not_a_number, inf, -inf},
                        [](Symbol x) { return Symbols{leaky_relu(x), elu(x), softplus(x)}; });
  check_values(y[0], {not_a_number, inf, -inf});
  check_values(y[1], {not_a_number, inf, -1});
  check_values(y[2], {not_a_number, inf, 0});
  const auto small = run_on({-40}, [](Symbol x) { return Symbols{softplus(x)}; });
  check_values(small[0], {std::exp(-40.0)}, 1e-6 * std::exp(-40.0));
}

TEST_CASE("second derivatives follow from the rules that ops give themselves") {
  const auto y = run_on({-2, 0, 1}, [](Symbol x) {
    const auto curvature = [x](Symbol f) { return grad(sum(grad(sum(f), x)), x); };
    return Symbols{curvature(softplus(x)),
                   curvature(3 * nn::binary_cross_entropy_with_logits(x, cast<float>(x > 0))),
                   curvature(3 * nn::binary_cross_entropy(sigmoid(x), cast<float>(x > 0)))};
  });
  const auto bell = [](double x) { return 1 / (2 + 2 * std::cosh(x)); };
  for (const Tensor& each : y) check_values(each, {bell(-2), bell(0), bell(1)}, 1e-6);
}

TEST_CASE("index_select, scatter_add, embedding and one_hot") {
  for (int axis = 0; axis < 3; ++axis) {
    for (const std::string op : {"index_select", "scatter_add"}) {
      pytorch(op + "_" + std::to_string(axis)).check_named(op, {{"axis", axis}}, n);
    }
  }
  for (const char* name : {"index_select_one", "index_select_none"}) {
    pytorch(name).check_op([](Symbol x, Symbol i) { return index_select<-2>(x, i); }, n);
  }
  for (const char* name : {"scatter_add_int32", "scatter_add_uint8"}) {
    pytorch(name).check_op([](Symbol x, Symbol i, Symbol s) { return scatter_add<0>(x, i, s); },
                           19);
  }
  pytorch("embedding").check_op([](Symbol i, Symbol w) { return nn::embedding(i, w); }, n);
  pytorch("embedding_one").check_named("embedding");
  pytorch("one_hot").check_op([](Symbol i) { return one_hot<9>(i); }, n);
}

TEST_CASE("an index out of range throws, and changes no variable") {
  const std::vector<Symbol (*)(Symbol, Symbol)> uses{
      [](Symbol table, Symbol i) { return nn::embedding(i, table); },
      [](Symbol table, Symbol i) { return index_select<1>(table, i); },
      [](Symbol table, Symbol i) { return scatter_add<0>(sum<0>(table), i, cast<float>(i)); },
      [](Symbol table, Symbol i) { return matmul(cast<float>(one_hot<3>(i)), table); }};
  for (const auto use : uses) {
    Graph graph;
    const Symbol table = graph.parameter<float>("table", {3, 3}, init::constant(1));
    const Symbol y = sum(use(table, graph.input<std::int64_t>("i", {upto<4>})));
    graph.add_output(with_updates(y, assign(table, table - grad(y, table))));
    Runner plan(graph);
    for (const double bad : {-1.0, 3.0, 0x1p62}) {
      CHECK_THAT(message_of<DataError>([&] { plan({{"i", {int64, {3}, {0, 2, bad}}}}); }),
                 ContainsSubstring("out of range for an axis of length 3"));
    }
    check_values(plan.value("table", float32), std::vector<double>(9, 1));
  }
}

TEST_CASE("stack, split, chunk, squeeze and unsqueeze") {
  pytorch("stack_0").check_op([](Symbol a, Symbol b) { return stack(a, b, a); }, n);
  pytorch("stack_1").check_op([](Symbol a, Symbol b) { return stack<1>(a, b, a); }, n);
  pytorch("stack_-1").check_op([](Symbol a, Symbol b) { return stack<-1>(a, b, a); }, n);
  pytorch("stack_scalars").check_named("stack");
  pytorch("split_sizes").check_op([](Symbol x) { return all_of(split<-1, 2, 0, 1, 4>(x)); }, n);
  pytorch("split_sizes").check_named("split", {{"axis", 1}, {"sizes", {2, 0, 1, 4}}});
  pytorch("chunk").check_op([](Symbol x) { return all_of(chunk<1, 3>(x)); }, n);
  pytorch("squeeze").check_op(
      [](Symbol x) {
        return Symbols{squeeze(x), squeeze<-1>(x), unsqueeze<0>(x), unsqueeze<-2>(x)};
      },
      n);

  const auto [first, second, shorter] = split<1, 3>(input<"x", float, upto<8>, 7>);
  pytorch("split_size").check(first, second, shorter);
  const auto [head, tail] = split<0, 1, upto<8> - 1>(input<"x", float, upto<8>, 2>);
  pytorch("split_rows").check(head, tail);
  CHECK_THROWS_AS(Runner(support::graph_of(head))({{"x", {float32, {0, 2}, {}}}}), DataError);
}

TEST_CASE("var, stddev, norm and logsumexp") {
  pytorch("statistics_last").check_op(statistics<-1>, n);
  pytorch("statistics_outer").check_op(statistics<0, 2>, n);
  pytorch("statistics_all").check_op(statistics<>, n);
  pytorch("statistics_options")
      .check_op(
          [](Symbol x) {
            return Symbols{var<0, with_correction<0>, keepdim>(x),
                           stddev<with_correction<1.5>, 0>(x), norm<1, keepdim, with_ord<1>>(x),
                           logsumexp<1, keepdim>(x)};
          },
          n);
  pytorch("statistics_zero").check_op(statistics<0>, n);
  pytorch("statistics_tied").check_op(statistics<0>, n);
  pytorch("variance_far").check_op([](Symbol x) { return Symbols{var(x), stddev(x)}; });
  pytorch("logsumexp_far").check_named("logsumexp", {{"axes", {1}}});
}

TEST_CASE("statistics of too few, infinite and NaN elements") {
  const auto both = [](Symbol x) { return Symbols{logsumexp(x), grad(logsumexp(x), x)}; };
  check_values(run_on({-inf, -inf}, both)[0], {-inf});
  check_values(run_on({-inf, -inf}, both)[1], {0, 0});
  check_values(run_on({1, inf, -inf}, both)[0], {inf});
  check_values(run_on({}, both)[0], {-inf});
  for (const Tensor& y : run_on({1, not_a_number}, statistics<>)) check_values(y, {not_a_number});

  const auto spread = [](Symbol x) { return Symbols{var(x), var<with_correction<0>>(x), norm(x)}; };
  check_values(run_on({3}, spread)[0], {not_a_number});
  check_values(run_on({3}, spread)[1], {0});
  check_values(run_on({}, spread)[2], {0});
  CHECK_THROWS_AS(run_on({}, [](Symbol x) { return Symbols{norm<with_ord<inf>>(x)}; }), DataError);
}

TEST_CASE("select takes one position and drops its axis") {
  constexpr auto grid = literal<std::array{1.F, 2.F, 3.F, 4.F, 5.F, 6.F}, 2, 3>;
  STATIC_CHECK(select<1, 0>(grid).shape() == std::array<std::size_t, 1>{2});
  const auto parts = Runner(support::graph_of(select<0, 1>(grid), select<-1, -3>(grid),
                                              select<0, 2>(select<0, 0>(grid))))();
  check_values(parts[0], {4, 5, 6});
  check_values(parts[1], {1, 4});
  check_values(parts[2], {3});

  const auto ends = [](Symbol x) {
    const Symbol product = select<0, 1>(x) * select<0, -1>(x);
    return Symbols{product, grad(product, x)};
  };
  const auto y = run_on({2, 3, 5, 7}, ends);
  check_values(y[0], {21});
  check_values(y[1], {0, 7, 0, 3});
  check_values(run_on({2, 3}, ends)[1], {0, 6});
  CHECK_THROWS_AS(run_on({2}, ends), DataError);

  const auto last = [](Symbol x) { return Symbols{select<0, -1>(x)}; };
  check_values(run_on({2}, last)[0], {2});
  CHECK_THROWS_AS(run_on({}, last), DataError);
}

TEST_CASE("L1 and smooth L1 losses, on both sides of the knee and at it") {
  const auto y = run_on({1, 1.25, 0.5, 4}, [](Symbol x) {
    const Symbol target = stop_gradient(x * 0 + 1);  // differences of 0, 0.25, -0.5 and 3
    Symbols results;
    for (const Symbol loss : {nn::l1_loss(x, target), nn::smooth_l1_loss<0>(x, target),
                              nn::smooth_l1_loss<0.5>(x, target), nn::smooth_l1_loss(x, target)}) {
      results.insert(results.end(), {loss, grad(loss, x)});
    }
    return results;
  });
  for (const std::size_t l1 : {0U, 2U}) {
    check_values(y[l1], {3.75 / 4});
    check_values(y[l1 + 1], {0, 0.25, -0.25, 0.25});
  }
  check_values(y[4], {(0.0625 + 0.25 + 2.75) / 4});
  check_values(y[5], {0, 0.125, -0.25, 0.25});
  check_values(y[6], {(0.03125 + 0.125 + 2.5) / 4});
  check_values(y[7], {0, 0.0625, -0.125, 0.25});
}

TEST_CASE("randu_like and randn_like are the draws of their operand's type") {
  constexpr auto rows = input<"rows", double, upto<8>, 3> * 2;
  STATIC_CHECK(
      std::same_as<decltype(randu_like<"u">(rows).output_type()), decltype(rows.output_type())>);
  STATIC_CHECK(
      std::same_as<decltype(randn_like<"z">(rows).output_type()), decltype(rows.output_type())>);

  constexpr auto zero = input<"x", float, upto<8>>;
  const auto expected = Runner(
      support::graph_of(zero + randu<"u", float, upto<8>>, zero + randn<"z", float, upto<8>>))(
      {{"x", {float32, {3}, {0, 0, 0}}}});
  const auto y = run_on(
      {0, 0, 0}, [](Symbol x) { return Symbols{x + randu_like<"u">(x), x + randn_like<"z">(x)}; });
  check_values(y[0], expected[0].values);
  check_values(y[1], expected[1].values);

  Graph graph;
  const Symbol whole = graph.input<std::int32_t>("whole", {2});
  CHECK_THAT(
      message_of<GraphError>([&] { randn_like<"z">(whole); }),
      Catch::Matchers::StartsWith("randn_like: the operand must be float or double; got int32[2]"));
}

TEST_CASE("Huber loss and binary cross entropy") {
  pytorch("huber").check_named("huber_loss", {}, n);
  pytorch("huber_narrow").check_op([](Symbol x, Symbol t) { return nn::huber_loss<0.25>(x, t); });
  pytorch("huber_knee").check_op([](Symbol x, Symbol t) { return nn::huber_loss(x, t); });
  pytorch("bce").check_named("binary_cross_entropy", {}, n);
  pytorch("bce_sure")
      .check(
          nn::binary_cross_entropy(input<"p", float, 4>, literal<std::array{0.F, 1.F, 0.F, 1.F}>));
  for (const char* name : {"bce_logits", "bce_logits_far"}) {
    pytorch(name).check_named("binary_cross_entropy_with_logits", {}, n);
  }

  const auto y = run_on({30, -30}, [](Symbol x) {
    const Symbol right = cast<float>(x > 0);
    return Symbols{nn::binary_cross_entropy_with_logits(x, right),
                   nn::binary_cross_entropy(x, right)};
  });
  check_values(y[0], {std::exp(-30.0)}, 1e-6 * std::exp(-30.0));
  check_values(y[1], {not_a_number});
}

TEST_CASE("scaled dot product attention, with rows that are fully masked") {
  constexpr const char* op = "scaled_dot_product_attention";
  pytorch("attention").check_named(op, {}, n);
  pytorch("attention").check_named(op, {}, 17);
  for (const char* name : {"attention_causal_square", "attention_causal_wide"}) {
    pytorch(name).check_named(op, {{"is_causal", true}}, n);
  }
  pytorch("attention_scaled").check_op([](Symbol q, Symbol k, Symbol v) {
    return scaled_dot_product_attention<nn::Attention{.scale = 2}>(q, k, v);
  });
  pytorch("attention_biased").check_named(op, {}, n);
  pytorch("attention_masked")
      .check_op([](Symbol q, Symbol k, Symbol v,
                   Symbol mask) { return scaled_dot_product_attention(q, k, v, mask); },
                n);
}

TEST_CASE("attention to no keys at all gives zeros") {
  constexpr auto keys = input<"keys", float, upto<4>, 3>;
  Runner plan(support::graph_of(scaled_dot_product_attention(ones<float, 2, 3>, keys, keys)));
  check_values(plan({{"keys", {float32, {0, 3}, {}}}})[0], std::vector<double>(6, 0));
}

TEST_CASE("dropout zeroes a share of the elements in training, and scales the rest") {
  constexpr std::int64_t count = 20000;
  Graph graph;
  const Symbol x = graph.input<double>("x", {upto<count>});
  const Symbol y = nn::dropout<"first", 0.2>(x);
  for (const Symbol output :
       {y, training(y), grad(sum(training(y)), x), training(nn::dropout<"second", 0.2>(x)),
        training(nn::dropout<"none", 0>(x)), training(nn::dropout<"all", 1>(x)),
        graph.add(training(nn::dropout<"first", 0.2>(input<"x", double, upto<count>>)))}) {
    graph.add_output(output);
  }
  Runner plan(graph);
  const Tensor ones{float64, {count}, std::vector<double>(count, 1)};
  const auto out = plan({{"x", ones}});
  const std::vector<double>& mask = out[1].values;
  const auto dropped = std::ranges::count(mask, 0.0);
  CHECK(std::abs(double(dropped) - 0.2 * count) < 4 * std::sqrt(0.2 * 0.8 * count));
  CHECK(std::ranges::count(mask, 1.25) == count - dropped);
  check_values(out[0], ones.values);
  check_values(out[2], mask);
  CHECK_FALSE(std::ranges::equal(out[3].values, mask));
  check_values(out[4], ones.values);
  check_values(out[5], std::vector<double>(count, 0));
  check_values(out[6], mask);
  CHECK_FALSE(std::ranges::equal(plan({{"x", ones}})[1].values, mask));
}

TEST_CASE("composites name the rule that their operands break") {
  Graph graph;
  const Symbol a = graph.input<float>("a", {4, 6});
  const Symbol b = graph.input<float>("b", {3, 2});
  const Symbol rows = graph.input<float>("rows", {upto<4>, 6});
  const Symbol deep = graph.input<float>("deep", {1, 1, 1, 1, 1, 1});
  const Symbol whole = graph.input<std::int32_t>("whole", {4, 6});
  const Symbol flags = graph.input<bool>("flags", {4, 6});
  const auto refuses = [&](const std::string& op, const Symbols& operands,
                           const std::vector<NodeAttribute>& attributes, const std::string& rule) {
    CHECK_THAT(message_of<GraphError>([&] { graph.apply(op, operands, attributes); }),
               Catch::Matchers::StartsWith(op + ": ") && ContainsSubstring(rule));
  };
  refuses("elu", {whole}, {}, "float or double");
  refuses("leaky_relu", {a}, {{"negative_slope", "steep"}}, "wrong kind of value");
  refuses("softplus", {a}, {{"beta", 0}}, "must be positive");
  refuses("dropout", {a, a}, {{"p", 1.5}}, "from 0 to 1");
  refuses("squeeze", {rows}, {{"axes", {0}}}, "must have length 1");
  refuses("unsqueeze", {a}, {{"axis", 3}}, "one of the result's");
  refuses("select", {b}, {{"index", 3}}, "within the axis");
  refuses("select", {b}, {{"axis", 1}, {"index", -3}}, "within the axis");
  refuses("select", {rows}, {{"index", 4}}, "within the axis");
  refuses("select", {b}, {{"axis", 2}}, "axis");
  refuses("unsqueeze", {deep}, {}, "at most 6 axes");
  refuses("stack", {a, rows}, {}, "shapes must agree");
  refuses("stack", {a}, {{"axes", {1}}}, "not 'axes'");
  refuses("split", {a}, {{"sizes", {1, 2}}}, "must add up");
  refuses("split", {a}, {{"sizes", {4, 1, 1}}}, "must add up");
  refuses("split", {a}, {{"sizes", {5, -1}}}, "negative");
  refuses("index_select", {a, whole}, {}, "a vector");
  refuses("scatter_add", {a, whole, b}, {}, "longer than the source");
  refuses("scatter_add", {a, whole, whole}, {}, "element types must agree");
  refuses("embedding", {a, a}, {}, "integer type");
  refuses("embedding", {whole, a}, {{"padding_idx", 4}}, "one of the weight's rows");
  refuses("one_hot", {whole}, {}, "must be positive");
  refuses("var", {whole}, {}, "float or double");
  refuses("norm", {a}, {{"ord", 3}}, "1, 2 or infinity");
  refuses("l1_loss", {a, b}, {}, "shapes must agree");
  refuses("smooth_l1_loss", {a, a}, {{"beta", -1.0}}, "cannot be negative");
  refuses("huber_loss", {a, a}, {{"delta", -1.0}}, "must be positive");
  refuses("binary_cross_entropy", {a, b}, {}, "shapes must agree");
  const std::string attention = "scaled_dot_product_attention";
  refuses(attention, {a, b, b}, {}, "same number of features");
  refuses(attention, {a, a, b}, {}, "same length");
  refuses(attention, {a, a, a, flags}, {}, "the mask must broadcast");
  refuses(attention, {a, a, a, whole}, {}, "the mask must be bool");
  refuses("split_heads", {a}, {{"heads", 4}}, "must divide");
}
