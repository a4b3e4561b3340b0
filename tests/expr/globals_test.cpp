// Compiled alone, since its names must be global. Tenon's templates use the same names.

#ifdef __GNUC__
#pragma GCC diagnostic error "-Wshadow"
#endif

#include <tenon/tenon.hpp>

#include <catch2/catch_test_macros.hpp>

constexpr auto x = tenon::input<"x", float, 3>;
constexpr auto p = tenon::parameter<"p", float, 3>;
constexpr auto value = sum(x * p);

TEST_CASE("a program's globals raise no warning of shadowing in Tenon's headers") {
  STATIC_CHECK(tenon::optim::adam(value).rank() == 0);
}
