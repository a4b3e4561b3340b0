// Typed plans with linear algebra, sorting and sampling, whose code is compiled for their sizes.

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include <plan/allocations.hpp>
#include <tenon/tenon.hpp>

#include "support/checks.hpp"

using namespace tenon;

TEST_CASE("a small solve takes the quick paths, and a singular one changes nothing") {
  static constexpr auto a = input<"a", float, 3, 3>;
  static constexpr auto x = state<"x", float, 3>;
  static constexpr auto next = assign(x, linalg::solve(a, x + 1));
  static_assert(detail::cpu::ShortProgram<detail::ProgramOf<next>>);
  static_assert(detail::FastCall<detail::ProgramOf<next>>::is_possible);
  Workspace ws;
  auto plan = compile<next>(ws);
  const std::array<float, 9> regular{0, 2, 0, 0, 1, 4, 8, 0, 0};
  const std::array<float, 9> singular{1, 2, 3, 2, 4, 6, 0, 1, 1};
  checks::Floats result(3);
  CHECK(checks::allocations_in([&] { plan(a = regular, into(result)); }) == 0);
  CHECK(result == checks::Floats{0.125, 0.5, 0.125});
  CHECK_THROWS_AS(plan(a = singular, into(result)), DataError);
  CHECK(result == checks::Floats{0.125, 0.5, 0.125});
  CHECK(checks::elements(ws.value("x")) == result);
}

TEST_CASE("a small solve exchanges rows, for more columns than a vector holds") {
  constexpr std::size_t columns = 11;
  static constexpr auto a = input<"a", double, 3, 3>;
  static constexpr auto b = input<"b", double, 3, columns>;
  const checks::Doubles matrix{0, 2, 0, 2, 1, 4, 8, 4, 0};
  checks::Doubles solution(3 * columns);
  for (std::size_t at = 0; at < solution.size(); ++at) solution[at] = double(at * at % 17) - 5;
  checks::Doubles product(solution.size());
  for (std::size_t at = 0; at < product.size(); ++at) {
    for (std::size_t k = 0; k < 3; ++k)
      product[at] += matrix[at / columns * 3 + k] * solution[k * columns + at % columns];
  }
  Workspace ws;
  auto plan = compile<linalg::solve(a, b)>(ws);
  CHECK(checks::elements(plan(a = matrix, b = product)) == solution);
}

TEST_CASE("routines allocate nothing, and those with a status are no checks") {
  static constexpr auto a = input<"a", double, upto<3, "batch">, 2, 2>;
  static constexpr auto attempt = linalg::cholesky_ex(a);
  static constexpr auto inverse = linalg::cholesky_solve(eye<double, 2>, attempt.result);
  static constexpr auto best = topk<1>(linalg::det(a));
  static_assert(!detail::ProgramOf<inverse, attempt.info, best.values>::staged.limits.has_checks);
  static constexpr auto drawn = multinomial<"draw">(cast<double>(attempt.info));
  Workspace ws;
  auto plan = compile<inverse, attempt.info, best.values, best.indices, drawn>(ws);
  const checks::Doubles matrices{1, 2, 2, 1, 4, 2, 2, 2};
  checks::Doubles inverses(8);
  checks::Doubles greatest(1);
  std::vector<std::int32_t> info(2);
  std::vector<std::int64_t> position(1);
  std::vector<std::int64_t> failed{-1};
  CHECK(checks::allocations_in([&] {
          plan(a = matrices, into<0>(inverses), into<1>(info), into<2>(greatest), into<3>(position),
               into<4>(failed));
        }) == 0);
  CHECK(checks::Doubles(inverses.begin() + 4, inverses.end()) ==
        checks::Doubles{0.5, -0.5, -0.5, 1});
  CHECK(info == std::vector{2, 0});
  CHECK(greatest[0] == 4);
  CHECK(position[0] == 1);
  CHECK(failed[0] == 0);
}

TEST_CASE("calls of a routine that are alike share their code, and not their operands") {
  static constexpr auto a = input<"a", double, 2, 2>;
  static constexpr auto b = input<"b", double, 2, 2>;
  using Program = detail::ProgramOf<linalg::det(a), linalg::det(b)>;
  static_assert(std::ranges::count(detail::cpu::first_like<Program>, 0) == 2);
  Workspace ws;
  auto plan = compile<linalg::det(a), linalg::det(b)>(ws);
  const auto [of_a, of_b] = plan(a = {2, 0, 0, 4}, b = {0, 1, 2, 0});
  CHECK(of_a.item() == 8);
  CHECK(of_b.item() == -2);
}
