#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <bit>
#include <cstdint>

#ifndef __FAST_MATH__
#error "this test is about -ffast-math"
#endif

namespace {

using namespace tenon;
using namespace tenon::checks;

/// Under -ffast-math a comparison may pass a NaN, so the exponent is looked at first.
void check_finite_and_close(const auto& actual, const Doubles& expected, double tolerance) {
  for (const float value : actual) CHECK((std::bit_cast<std::uint32_t>(value) >> 23) % 256 != 255);
  check_close(actual, expected, tolerance);
}

}  // namespace

TEST_CASE("activations saturate") {
  constexpr auto x = input<"x", float, 5>;
  const auto [hyperbolic, logistic] = evaluate<tanh(x), sigmoid(x)>(x = {45, -45, 100, -100, 0.5f});
  check_finite_and_close(hyperbolic, {1, -1, 1, -1, 0.46211715726}, 1e-7);
  check_finite_and_close(logistic, {1, 0, 1, 0, 0.62245933120}, 1e-7);
}

TEST_CASE("softmax does not overflow, and a variance does not cancel") {
  constexpr auto pairs = input<"pairs", float, 2, 2>;
  constexpr auto row = input<"row", float, 4>;
  const auto [shares, normal] = evaluate<softmax<-1>(pairs), layer_norm(row)>(
      pairs = {1000, 1001, -1001, -1000}, row = {40000, 40001, 40002, 40003});
  check_finite_and_close(shares, {0.268941, 0.731059, 0.268941, 0.731059}, 1e-6);
  check_finite_and_close(normal, {-1.341635, -0.447212, 0.447212, 1.341635}, 1e-6);
}

TEST_CASE("a masked attention row, logsumexp and a padded max pool stay finite") {
  constexpr auto x = input<"x", float, 1, 2, 1>;
  constexpr auto sees = input<"sees", bool, 2, 2>;
  constexpr auto far = x * -1000.0f;
  const auto [mixed, total, pooled] =
      evaluate<scaled_dot_product_attention(x, x, x, sees), logsumexp(far),
               nn::max_pool1d<2, nn::Pool{.stride = 1, .padding = 1}>(transpose<1, 2>(far))>(
          x = {1, 2}, sees = {false, false, true, false});
  check_finite_and_close(mixed, {0, 1}, 1e-6);
  check_finite_and_close(total, {-1000}, 1e-6);
  check_finite_and_close(pooled, {-1000, -1000, -2000}, 0);
}

TEST_CASE("a long sum stays accurate") {
  constexpr auto x = input<"x", float, 1'000'000>;
  check_finite_and_close(evaluate<sum(x)>(x = Floats(1'000'000, 0.1f)), {100000}, 1e-5);
}

TEST_CASE("adam takes finite steps, from a zero gradient too") {
  constexpr auto p = parameter<"p", float, 3, init::constant(1)>;
  constexpr auto g = input<"g", float, 3>;
  Workspace ws;
  auto train = compile<optim::adam(sum(p * g))>(ws);
  ws.set("adam.lr", 0.1f);
  train(g = {1, 1e-8f, 0});
  check_finite_and_close(ws.value(p), {0.9, 0.95, 1}, 1e-6);
}
