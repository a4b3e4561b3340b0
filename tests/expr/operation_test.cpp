#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <boost/hana/at.hpp>
#include <boost/hana/at_key.hpp>
#include <boost/hana/equal.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/length.hpp>

#include <array>
#include <cstdint>

namespace {

using namespace tenon;
using namespace tenon::checks;
namespace hana = boost::hana;
using Names = std::vector<std::string>;

constexpr auto x = input<"x", float, 2>;
constexpr auto matrix = input<"matrix", float, 3, 2>;
constexpr auto value_key = hana::string_c<'v', 'a', 'l', 'u', 'e'>;

template <class A, class B>
constexpr bool same_type(const A& /*a*/, const B& /*b*/) {
  return std::same_as<A, B>;
}

template <std::size_t I>
constexpr auto dep(const auto& operation) {
  return hana::at_c<I>(operation.deps());
}

constexpr auto scalar_in(const auto& operation) { return operation.attributes()[value_key]; }

Names names_of(const auto& leaves) {
  Names names;
  hana::for_each(leaves, [&](const auto& leaf) { names.emplace_back(leaf.name().view()); });
  return names;
}

/// Written once, for tensors and for plain numbers. Each step reads its operand twice.
template <int Steps>
constexpr auto logistic(auto value, double rate) {
  if constexpr (Steps == 0) {
    return value;
  } else {
    return logistic<Steps - 1>(rate * value * (1.0 - value), rate + 0.015625);
  }
}

template <Name N>
constexpr auto scaled(auto in) {
  return in * parameter<N + ".gain", float, 2, init::constant(3)> + buffer<N + ".shift", float>;
}

/// Its operands are gone by the time the result is used.
constexpr auto blend() {
  auto a = input<"a", float, 2>;
  auto b = input<"b", float, 2>;
  auto difference = a - b;
  return 2 * difference + b;
}

}  // namespace

TEST_CASE("an operation describes itself") {
  constexpr auto y = matrix + x;
  STATIC_CHECK(y.op_type() == "add");
  STATIC_CHECK(same_type(y.output_type(), TensorType<float, 3, 2>{}));
  STATIC_CHECK(y.shape() == std::array<std::size_t, 2>{3, 2});
  STATIC_CHECK(y.element_type() == ElementType::float32);
  STATIC_CHECK(y.volume() == 6);
  STATIC_CHECK(y.rank() == 2);
  STATIC_CHECK(same_type(y.deps(), hana::make_tuple(matrix, x)));
  STATIC_CHECK(hana::length(y.attributes())() == 0);
  STATIC_CHECK(hana::length(x.deps())() == 0);
  STATIC_CHECK((y > 0).element_type() == ElementType::boolean);
  CHECK(y.to_string() == "add(float[3, 2], float[2]) -> float[3, 2]");
  CHECK(x.to_string() == "input(\"x\") -> float[2]");
  CHECK_THAT(softmax<-1>(y).to_string(), ContainsSubstring("axis") && ContainsSubstring("-1"));
  CHECK_THAT(cast<double>(x).to_string(), ContainsSubstring("-> double[2]"));
}

TEST_CASE("attributes are a Hana map") {
  STATIC_CHECK(softmax<-1>(matrix).attributes()[hana::string_c<'a', 'x', 'i', 's'>] == -1);
  STATIC_CHECK(x.attributes()[hana::string_c<'n', 'a', 'm', 'e'>] == "x");
  CHECK(bool(sum<0, 1>(matrix).attributes()[hana::string_c<'a', 'x', 'e', 's'>] ==
             hana::make_tuple(0, 1)));
  STATIC_CHECK(scalar_in(dep<1>(x * constant<0.5>)) == 0.5f);
  STATIC_CHECK(scalar_in(literal<std::array{1, 2}>) == std::array{1, 2});
}

TEST_CASE("equal shapes are one type however they are spelled") {
  STATIC_CHECK(same_type(input<"x", float, std::size_t{2}>, x));
  STATIC_CHECK(same_type(reshape<-1>(matrix).output_type(), TensorType<float, 6>{}));
  STATIC_CHECK(same_type((input<"rows", float, upto<4>, 1> * x).output_type(),
                         TensorType<float, upto<4>, 2>{}));
}

TEST_CASE("there are four kinds of leaf") {
  STATIC_CHECK(x.op_type() == "input");
  STATIC_CHECK(parameter<"p", float>.op_type() == "parameter");
  STATIC_CHECK(buffer<"b", float>.op_type() == "buffer");
  STATIC_CHECK(state<"s", float>.op_type() == "state");
  STATIC_CHECK(std::is_assignable_v<decltype(x), Floats>);
  STATIC_CHECK(!std::is_assignable_v<decltype(parameter<"p", float, 2>), Floats>);
}

TEST_CASE("deps gives real operations, with their scalars, through handles") {
  constexpr auto seed = input<"seed", double>;
  constexpr auto early = logistic<5>(seed, 3.0);
  constexpr auto late = early * 7.0 + early * 9.0;
  STATIC_CHECK(same_type(dep<0>(dep<0>(late)), early));
  STATIC_CHECK(scalar_in(dep<1>(dep<0>(late))) == 7.0);
  STATIC_CHECK(scalar_in(dep<1>(dep<1>(late))) == 9.0);
  constexpr auto recovered = dep<0>(dep<1>(late));
  STATIC_CHECK(scalar_in(dep<0>(dep<0>(recovered))) == 3.0625);
  const auto [first, second] = evaluate<recovered, dep<1>(late)>(seed = 0.25);
  check_close(first, {logistic<5>(0.25, 3.0)}, 1e-14);
  check_close(second, {9 * logistic<5>(0.25, 3.0)}, 1e-14);
}

TEST_CASE("expressions of one type keep their own scalars") {
  STATIC_CHECK(same_type(x * 2.f, x * 3.f));
  STATIC_CHECK(!same_type(x * constant<2>, x * constant<3>));
  CHECK(elements(evaluate<x * 2.f>(x = {1, 2})) == Floats{2, 4});
  CHECK(elements(evaluate<x * 3.f>(x = {1, 2})) == Floats{3, 6});
  const auto [a, b, c, d] =
      evaluate<x * 2.f - x * 3.f, x * 3.f - x * 2.f, 2 - x, -x * constant<0.5>>(x = {1, 2});
  CHECK(elements(a) == Floats{-1, -2});
  CHECK(elements(b) == Floats{1, 2});
  CHECK(elements(c) == Floats{1, 0});
  CHECK(elements(d) == Floats{-0.5f, -1});
}

TEST_CASE("zero and negative zero are different scalars") {
  const auto [above, below] = evaluate<1 / (x * 0.0f), 1 / (x * -0.0f)>(x = {1, 2});
  CHECK(above(0) == HUGE_VALF);
  CHECK(below(0) == -HUGE_VALF);
}

TEST_CASE("many scalars survive heavy reuse") {
  constexpr auto seed = input<"seed", double>;
  // Spelled as a tree, this has 2^40 leaves.
  check_close(evaluate<logistic<40>(seed, 2.0)>(seed = 0.25), {logistic<40>(0.25, 2.0)}, 1e-14);
}

TEST_CASE("a scalar takes the tensor's element type") {
  constexpr auto wide = input<"wide", std::int64_t>;
  constexpr auto precise = input<"precise", double>;
  STATIC_CHECK((x * 0.1).element_type() == ElementType::float32);
  const auto [count, tenth] =
      evaluate<wide + 9'007'199'254'740'993, precise * 0.1>(wide = 2, precise = 1);
  CHECK(count() == 9'007'199'254'740'995);
  CHECK(tenth() == 0.1);
}

TEST_CASE("expressions can be built at run time") {
  const volatile float hidden = 5;
  const float factor = hidden;
  const auto y = x * factor + x * (factor + 1);
  CHECK(scalar_in(dep<1>(dep<0>(y))) == 5);
  CHECK(scalar_in(dep<1>(dep<1>(y))) == 6);
  CHECK_THROWS_AS((input<"byte", std::uint8_t> + int(factor * 100)), GraphError);
}

TEST_CASE("an expression refers to nothing, and a binding owns a temporary") {
  const auto a = input<"a", float, 2> = Floats{3, 4};
  const auto b = input<"b", float, 2> = {1, 1};
  CHECK(elements(evaluate<blend()>(a, b)) == Floats{5, 7});
}

TEST_CASE("constant tensors") {
  const auto [ramp, diagonal, table, none] =
      evaluate<arange<std::int32_t, 3> + ones<std::int32_t, 3>, eye<float, 2, 3>,
               literal<std::array{1.0, 2.0, 3.0, 4.0}, 2, 2> * full<2.0, 2>, zeros<float, 2>>();
  CHECK(elements(ramp) == std::vector{1, 2, 3});
  CHECK(elements(diagonal) == Floats{1, 0, 0, 0, 1, 0});
  CHECK(elements(table) == Doubles{2, 4, 6, 8});
  CHECK(shape_of(table) == Sizes{2, 2});
  CHECK(elements(none) == Floats{0, 0});
}

TEST_CASE("a block's name is its identity") {
  constexpr auto y = scaled<"a">(scaled<"b">(scaled<"a">(x)));
  Workspace ws;
  declare<y>(ws);
  CHECK(ws.tensors() == Names{"a.gain", "a.shift", "b.gain", "b.shift"});
  ws.set("b.shift", 1);
  CHECK(elements(evaluate<y>(ws, x = {1, 2})) == Floats{30, 57});
}

TEST_CASE("parameters lists each once, and narrows by whole path segments") {
  constexpr auto y = scaled<"actor2">(scaled<"actor.b">(scaled<"actor.a">(scaled<"actor.a">(x)))) *
                     2.0f * state<"h", float>;
  CHECK(names_of(parameters(y)) == Names{"actor.a.gain", "actor.b.gain", "actor2.gain"});
  CHECK(names_of(parameters<"actor">(y)) == Names{"actor.a.gain", "actor.b.gain"});
  CHECK(names_of(parameters<"actor2.gain">(y)) == Names{"actor2.gain"});
  CHECK(names_of(parameters(x)).empty());
}
