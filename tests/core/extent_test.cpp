// The algebra of lengths, against plain arithmetic on integers.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <tenon/core/tensor_type.hpp>
#include <tenon/ir/size_table.hpp>

#include "support/sizes.hpp"

using namespace tenon;

namespace {

constexpr Extent a = upto<6, "a">;
constexpr Extent b = upto<9, "b">;

static_assert(a + b == b + a && (a + 1) * b == a * b + b && a + b - a == b && a != b);
static_assert(a * b * 4 / (2 * a) == 2 * b && (a * a - b * b) / (a + b) == a - b);
static_assert(((b + 1) / 2 + 1) / 2 == (b + 3) / 4 && (2 * b + 5) / 2 == b + 2);
static_assert(b / 2 * 2 != b && min(a, a + b) == a && min(a, b) == min(b, a));
static_assert((a * b).largest() == 54 && (10 - b).largest() == 10 && (10 - b).smallest() == 1);
static_assert(upto<8> == upto<8, "upto"> && upto<8> == Extent(0, 1, 8) &&
              a + upto<8> - a == upto<8>);
static_assert(!(a / 0).is_valid() && !(a / 0 * 0).is_valid() && !(a / 0 - a / 0).is_valid());

std::string text_of(const Extent& extent) {
  return std::string(detail::concatenate(extent).view());
}

struct Formula {
  Extent extent;
  std::function<std::int64_t(std::int64_t, std::int64_t)> value;
};

Formula random_formula(std::mt19937_64& random, int depth) {
  const auto kind = depth == 0 ? random() % 3 : random() % 11;
  const auto number = std::int64_t(1 + random() % 6);
  if (kind == 0) return {a, [](auto x, auto /*y*/) { return x; }};
  if (kind == 1) return {b, [](auto /*x*/, auto y) { return y; }};
  if (kind == 2) {
    const std::int64_t fixed = random() % 2 == 0 ? number : -number;
    return {fixed, [fixed](auto /*x*/, auto /*y*/) { return fixed; }};
  }
  const Formula left = random_formula(random, depth - 1);
  const Formula right = random_formula(random, depth - 1);
  const auto both = [&](const Extent& extent, auto op) {
    return Formula{extent, [=](auto x, auto y) { return op(left.value(x, y), right.value(x, y)); }};
  };
  const auto floored = [](std::int64_t n, std::int64_t d) { return (n - (n % d + d) % d) / d; };
  const Extent& p = left.extent;
  const Extent& q = right.extent;
  switch (kind) {
    case 3: return both(p + q, std::plus{});
    case 4: return both(p - q, std::minus{});
    case 5: return both(p * q, std::multiplies{});
    case 6: return both(min(p, q), [](auto x, auto y) { return std::min(x, y); });
    case 7: return both(max(p, q), [](auto x, auto y) { return std::max(x, y); });
    case 8: return both(p / (q * q + 1), [=](auto x, auto y) { return floored(x, y * y + 1); });
    default: return both(p / number, [=](auto x, auto /*y*/) { return floored(x, number); });
  }
}

}  // namespace

TEST_CASE("a length reads as it was written") {
  CHECK(text_of(2 * upto<8> - 1) == "2 * upto<8> - 1");
  CHECK(text_of((b - 1) / 2 + 1) == "(b<9> + 1) / 2");
  CHECK(text_of(3 * a * (b / 2) + 1) == "3 * (a<6> * (b<9> / 2)) + 1");
  CHECK(text_of(Extent(-1) / b * b) == "((-1) / b<9>) * b<9>");
  CHECK(text_of(min(b, 4) - a) == "-a<6> + min(4, b<9>)");
}

TEST_CASE("a size needs a name that formulas can hold, and a positive bound") {
  CHECK(named_size("b", 9) == b);
  for (const std::string& name : {std::string(), std::string("a b"), std::string("1a"),
                                  std::string("a<2>+b"), std::string(101, 'a')}) {
    CHECK_THROWS_AS(named_size(name, 9), GraphError);
  }
  CHECK_THROWS_AS(named_size("b", 0), GraphError);
}

TEST_CASE("random formulas keep their values, in every form that they take") {
  std::mt19937_64 random(1);
  int valid = 0;
  for (int round = 0; round < 400; ++round) {
    const auto [extent, value] = random_formula(random, 1 + round % 4);
    if (!extent.is_valid()) continue;
    ++valid;
    const std::string text = text_of(extent);
    CAPTURE(text);
    REQUIRE(Extent::of(detail::Polynomial::parse(text)) == extent);
    detail::SizeTable table;
    table.of(a);
    table.of(b);
    const detail::Size size = table.of(extent);
    for (const auto& [x, y] : {std::pair{0, 0}, {6, 9}, {0, 9}, {6, 0}, {round % 7, round % 10}}) {
      std::vector<std::int64_t> slots{x, y};
      for (int slot = 2; slot < table.rules.size(); ++slot) {
        slots.push_back(table.rules[slot].at({slots.data()}));
      }
      const std::int64_t expected = value(x, y);
      REQUIRE(support::length_at(extent, {{"a", x}, {"b", y}}) == expected);
      REQUIRE(size.at({slots.data()}) == expected);
      REQUIRE((extent.smallest() <= expected && expected <= extent.largest()));
    }
  }
  CHECK(valid > 350);
}
