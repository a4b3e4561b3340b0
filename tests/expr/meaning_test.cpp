#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <array>
#include <cmath>
#include <span>

namespace {

using namespace tenon;
using namespace tenon::checks;

constexpr auto t = input<"t", double>;
constexpr auto rows = input<"rows", float, upto<5>>;

}  // namespace

TEST_CASE("extents follow n, and results are dense in their actual shape") {
  constexpr auto outer = reshape<-1, 1>(rows) * rows;
  constexpr auto longer = pad<1, 0>(concat(rows, -rows));
  STATIC_CHECK(outer.shape() == std::array{upto<5>, upto<5>});
  STATIC_CHECK(longer.shape() == std::array{2 * upto<5> + 1});
  Workspace ws;
  auto plan = compile<outer, longer, sum(rows), mean(rows)>(ws);
  const Floats all{1, 2, 3, 4, 5};
  for (const std::size_t n : {5U, 2U, 0U, 1U, 3U}) {
    CAPTURE(n);
    const auto [square_view, line, total, average] = plan(rows = std::span(all).first(n));
    Floats products;
    Floats joined(2 * n + 1);
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0; j < n; ++j) products.push_back(all[i] * all[j]);
      joined[1 + i] = all[i];
      joined[1 + n + i] = -all[i];
    }
    CHECK(shape_of(square_view) == Sizes{n, n});
    CHECK(elements(square_view) == products);
    CHECK(elements(line) == joined);
    CHECK(total.item() == float(n * (n + 1)) / 2);
    CHECK((n == 0 ? std::isnan(average.item()) : average.item() == float(n + 1) / 2));
  }
}

TEST_CASE("a flat buffer settles n through a derived or repeated extent") {
  constexpr auto grid = input<"grid", float, upto<4>, upto<4>>;
  constexpr auto fence = input<"fence", float, upto<4> + 1>;
  Workspace ws;
  auto plan = compile<sum<0>(grid), fence>(ws);
  const auto [columns, posts] = plan(grid = {1, 2, 3, 4}, fence = {7, 8, 9});
  CHECK(elements(columns) == Floats{4, 6});
  CHECK(elements(posts) == Floats{7, 8, 9});
  CHECK(std::get<0>(plan(grid = Floats{}, fence = {7})).empty());
  CHECK_THAT(message_of<DataError>([&] { plan(grid = {1, 2, 3}, fence = {7, 8, 9}); }),
             ContainsSubstring("'grid'"));
  CHECK_THAT(message_of<DataError>([&] { plan(grid = Floats{}, fence = Floats{}); }),
             ContainsSubstring("'fence'"));
}

TEST_CASE("the gradient of a mean divides by n") {
  Workspace ws;
  auto plan = compile<grad(mean(rows * rows), rows)>(ws);
  CHECK(elements(plan(rows = {1, 2, 3, 4})) == Floats{0.5f, 1, 1.5f, 2});
  CHECK(elements(plan(rows = {3})) == Floats{6});
  CHECK(plan(rows = Floats{}).empty());
}

TEST_CASE("grad can be differentiated again") {
  constexpr auto first = grad(t * t * t * t + sin(2 * t), t);
  constexpr auto second = grad(first, t);
  const auto [d1, d2, d3] = evaluate<first, second, grad(second, t)>(t = 1.5);
  check_close(d1, {13.5 + 2 * std::cos(3.0)}, 1e-14);
  check_close(d2, {27 - 4 * std::sin(3.0)}, 1e-14);
  check_close(d3, {36 - 8 * std::cos(3.0)}, 1e-14);
}

TEST_CASE("grad speaks of an inner node as written") {
  constexpr auto u = t * t;
  constexpr auto same = t * 1;
  constexpr auto mixed = 5 * (t * 2) + 7 * (t * 3);
  const auto [by_leaf, by_inner, by_same, by_double, by_triple, stopped] =
      evaluate<grad(u + u * t, t), grad(u + u * t, u), grad(same * 2 + t, same), grad(mixed, t * 2),
               grad(mixed, t * 3), grad(stop_gradient(u) * t, t)>(t = 3);
  CHECK(by_leaf() == 33);
  CHECK(by_inner() == 4);
  CHECK(by_same() == 2);
  CHECK(by_double() == 5);
  CHECK(by_triple() == 7);
  CHECK(stopped() == 9);
}

TEST_CASE("all reads in a call see the old values") {
  constexpr auto a = state<"a", std::int64_t>;
  constexpr auto b = state<"b", std::int64_t, init::constant(1)>;
  Workspace ws;
  auto fibonacci = compile<with_updates(a, assign(a, b), assign(b, a + b))>(ws);
  for (const int expected : {0, 1, 1, 2, 3, 5, 8}) CHECK(fibonacci().item() == expected);
  fibonacci.reset();
  CHECK(ws.value(a).item() == 0);
  CHECK(ws.value(b).item() == 1);
}

TEST_CASE("an assign yields the new value, and the same assign may be written twice") {
  constexpr auto total = state<"total", double>;
  Workspace ws;
  auto plan = compile<assign(total, total + t) * 10, assign(total, total + t), total>(ws);
  plan(t = 1);
  const auto [scaled, next, old] = plan(t = 2);
  CHECK(scaled.item() == 30);
  CHECK(next.item() == 3);
  CHECK(old.item() == 1);
  CHECK(ws.value(total).item() == 3);
}

TEST_CASE("the innermost mode wins, and the other alternative's assign does not run") {
  constexpr auto calls = state<"calls", double>;
  constexpr auto y = if_training(with_updates(t * 2, assign(calls, calls + 1)), t * 3);
  Workspace ws;
  declare<training(y)>(ws);
  const auto [plain, inner] = evaluate<y, training(inference(y) + t)>(ws, t = 1);
  CHECK(plain() == 3);
  CHECK(inner() == 4);
  CHECK(ws.value(calls).item() == 0);
  const auto [both, slope] = evaluate<training(y) * 10 + y, grad(training(y), t)>(ws, t = 1);
  CHECK(both() == 23);
  CHECK(slope() == 2);
  CHECK(ws.value(calls).item() == 1);
}

TEST_CASE("what simplification removes is still declared, bound and checked") {
  constexpr auto unused = parameter<"unused", float, 2>;
  Workspace ws;
  auto plan = compile<with_updates(t, rows, unused)>(ws);
  CHECK(ws.has_tensor("unused"));
  CHECK(plan(t = 2, rows = {1}).item() == 2);
  CHECK_THAT(message_of<DataError>([&] { plan(t = 2, rows = Floats(6)); }),
             ContainsSubstring("'rows'"));
}

TEST_CASE("n is bounded below by the nodes that run, and by no others") {
  const Floats one{3};
  constexpr auto pair = sum(slice<0, 0, 2>(rows));
  CHECK(evaluate<if_training(pair, sum(rows))>(rows = one)() == 3);
  CHECK_THAT(message_of<DataError>([&] { evaluate<pair>(rows = one); }),
             ContainsSubstring("at least 2"));
  constexpr auto shorter = concat(zeros<float, upto<5> - 2>, rows);
  CHECK_THAT(message_of<DataError>([&] { evaluate<shorter>(rows = one); }),
             ContainsSubstring("at least 2"));
  STATIC_CHECK(slice<0, 0, 5>(rows).shape() == std::array<std::size_t, 1>{5});
}

TEST_CASE("grad takes an inner expression in the mode in which y uses it") {
  constexpr auto z = if_training(t * 2, t);
  constexpr auto slope = grad(training(z * z * z) * 2, z);
  const auto [first, second] = evaluate<slope, grad(slope, z)>(t = 1.5);
  CHECK(first() == 54);   // 6 z^2 at z = 3
  CHECK(second() == 36);  // 12 z
}

TEST_CASE("a bad index names the input that it was computed from") {
  constexpr auto picked = gather<0>(parameter<"table", float, 2>, cast<std::int32_t>(rows));
  CHECK_THAT(message_of<DataError>([&] { evaluate<picked>(rows = {0, 2}); }),
             ContainsSubstring("input 'rows'"));
}
