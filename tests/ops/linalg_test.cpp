// Linear algebra: small systems against PyTorch, large ones by their residuals, and failures.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <tuple>
#include <utility>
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
constexpr std::int64_t varied = 5;

support::Case linalg_case(const std::string& name) {
  static const support::Fixture fixture("linalg");
  return fixture[name];
}

Symbols both_of(const auto& pair) {
  const auto [first, second] = pair;
  return {first, second};
}

Tensor noise(ElementType element, const support::Dims& shape) {
  std::mt19937 random(unsigned(shape.back()));
  Tensor tensor{element, shape, std::vector<double>(support::volume(shape))};
  for (double& value : tensor.values) value = double(random() % 2048) / 1024 - 1;
  return tensor;
}

}  // namespace

TEST_CASE("solve takes vectors and matrices, and broadcasts") {
  for (const std::string name : {"vector", "matrix", "vectors", "one_vector", "one_matrix",
                                 "crossed", "scalar", "empty", "no_columns"}) {
    linalg_case("solve_" + name).check_named("solve", {}, varied);
  }
  linalg_case("solve_right")
      .check_op([](Symbol a, Symbol b) { return linalg::solve<linalg::with_left<false>>(a, b); },
                varied);
  linalg_case("solve_ex").check_named("solve_ex", {}, varied);
}

TEST_CASE("inv, det and slogdet") {
  for (const std::string op : {"inv", "det", "slogdet"}) {
    for (const std::string name : {"_one", "_batch", "_scalar", "_empty"}) {
      linalg_case(op + name).check_named(op, {}, varied);
    }
  }
  linalg_case("inv_ex").check_op([](Symbol a) { return both_of(linalg::inv_ex(a)); }, varied);
  linalg_case("det_singular").check_named("det");
  linalg_case("det_zero").check_named("det");
}

TEST_CASE("solve_triangular, cholesky and cholesky_solve") {
  for (const int upper : {0, 1}) {
    const std::string suffix = "_" + std::to_string(upper);
    for (const int left : {0, 1}) {
      for (const int unit : {0, 1}) {
        linalg_case("solve_triangular" + suffix + std::to_string(left) + std::to_string(unit))
            .check_named("solve_triangular",
                         {{"upper", upper}, {"left", left}, {"unitriangular", unit}}, varied);
      }
    }
    for (const std::string op : {"cholesky", "cholesky_solve"}) {
      linalg_case(op + suffix).check_named(op, {{"upper", upper}}, varied);
    }
  }
  linalg_case("cholesky_ex").check_named("cholesky_ex", {}, varied);
}

TEST_CASE("linear algebra has second derivatives") {
  const auto slope = [](Symbol y, Symbol a) { return grad(sum(sin(y)), a); };
  linalg_case("solve_slope").check_op([&](Symbol a, Symbol b) {
    return slope(linalg::solve(a, b), a);
  });
  linalg_case("det_slope").check_op([&](Symbol a) { return slope(linalg::det(a), a); });
  linalg_case("cholesky_slope").check_op([&](Symbol a) { return slope(linalg::cholesky(a), a); });
}

TEST_CASE("systems of any size, known only at the call, are solved") {
  using namespace linalg;
  for (const ElementType element : {float32, float64}) {
    Graph graph;
    const Extent n = upto<150, "n">;
    const Symbol a = support::add_input(graph, "a", element, {2, n, n});
    const Symbol b = support::add_input(graph, "b", element, {upto<150, "rows">, upto<70, "k">});
    const Symbol transposed = transpose<1, 2>(a);
    const Symbol x = solve(a, b);
    const Symbol wide = cast<double>(b);
    // Each is the error of an equation, relative to the size of its terms.
    const auto residual = [&](Symbol matrix, Symbol solution) {
      const Symbol left = cast<double>(matrix);
      const Symbol right = cast<double>(solution);
      graph.add_output(max(abs(matmul(left, right) - wide)) / max(matmul(abs(left), abs(right))));
    };
    residual(a, x);
    residual(transposed, transpose<1, 2>(solve<with_left<false>>(a, transpose(b))));
    const Symbol definite = matmul(a, transposed) + matmul(transposed, a);
    const Symbol factor = cholesky<upper>(definite);
    residual(definite, cholesky_solve<upper>(b, factor));
    residual(factor, solve_triangular<upper>(factor, b));
    graph.add_output(slogdet(definite).logabsdet / 2 - slogdet(factor).logabsdet);
    graph.add_output(slogdet(definite).sign - 1);
    Runner plan(Graph::from_json(graph.to_json()));
    for (const auto& [size, columns] :
         {std::pair{16, 17}, {17, 1}, {33, 70}, {64, 3}, {150, 1}, {149, 21}, {2, 2}}) {
      CAPTURE(element, size, columns);
      const auto y =
          plan({{"a", noise(element, {2, size, size})}, {"b", noise(element, {size, columns})}});
      const double epsilon = element == float32 ? 0x1p-23 : 0x1p-52;
      for (std::size_t i = 0; i < 4; ++i) check_values(y[i], {0}, 8 * epsilon);
      check_values(y[4], {0, 0}, 16 * size * epsilon);
      check_values(y[5], {0, 0});
    }
  }
}

TEST_CASE("a matrix with no inverse throws, or has a status") {
  const auto run = [](const Tensor& matrices, const auto& build) {
    Graph graph;
    const Symbol a = graph.input<double>("a", {upto<4, "batch">, upto<40, "n">, upto<40, "n">});
    for (const Symbol y : Symbols{build(a)}) graph.add_output(y);
    return Runner(graph)({{"a", matrices}});
  };
  const auto refusal = [&](const Tensor& matrices, const auto& build) {
    return message_of<DataError>([&] { run(matrices, build); });
  };
  const auto findings = [](Symbol a) {
    const auto [sign, logarithm] = linalg::slogdet(a);
    return Symbols{linalg::solve_ex(a, a).info, linalg::inv_ex(a).info, linalg::cholesky_ex(a).info,
                   sign, logarithm};
  };
  constexpr double inf = std::numeric_limits<double>::infinity();

  const Tensor small{float64, {4, 2, 2}, {1, 0, 0, 1, 1, 2, 2, 4, 0, 0, 0, 1, -1, 0, 0, 1}};
  const std::string singular = "matrix 1 of the batch is singular; it fails at pivot 2";
  CHECK_THAT(refusal(small, [](Symbol a) { return linalg::solve(a, a); }),
             ContainsSubstring(singular));
  CHECK_THAT(refusal(small, [](Symbol a) { return linalg::inv(a); }), ContainsSubstring(singular));
  auto y = run(small, findings);
  check_values(y[0], {0, 2, 1, 0});
  check_values(y[1], {0, 2, 1, 0});
  check_values(y[2], {0, 2, 1, 1});
  check_values(y[3], {1, 0, 0, -1});
  check_values(y[4], {0, -inf, -inf, 0}, 1e-15);

  Tensor large{float64, {1, 40, 40}, std::vector<double>(1600)};
  for (std::size_t i = 0; i < 40; ++i) large.values[41 * i] = i == 34 ? 0 : 1e300;
  y = run(large, findings);
  for (std::size_t i = 0; i < 3; ++i) check_values(y[i], {35});
  check_values(y[4], {-inf});
  large.values[std::size_t{41} * 34] = -1;
  check_values(run(large, findings)[4], {39 * std::log(1e300)}, 1e-10);
  CHECK_THAT(refusal(large, [](Symbol a) { return linalg::cholesky(a); }),
             ContainsSubstring("the matrix is not positive definite; it fails at pivot 35"));

  const double not_a_number = std::numeric_limits<double>::quiet_NaN();
  y = run({float64, {1, 2, 2}, {1, 0, 0, not_a_number}}, findings);
  check_values(y[0], {0});
  check_values(y[2], {2});
  check_values(y[4], {not_a_number});
}

TEST_CASE("a solve runs in a scan, and is differentiated there") {
  Graph graph;
  const Symbol a = graph.input<double>("a", {2, 2});
  const Symbol steps = graph.input<double>("b", {2, 2});
  const Symbol start = select<0, 0>(steps);
  const auto step = [a](Symbol x, Symbol b) { return linalg::solve(a, x + b); };
  const Symbol unrolled = sum(step(step(start, start), select<0, 1>(steps)));
  const auto body = [&](Symbol x, Symbol b) { return std::pair{step(x, b), std::tuple{}}; };
  const Symbol looped = sum(scan(body, start, steps).carry);
  for (const Symbol y : {looped, unrolled}) graph.add_output(grad(y, a));
  const auto y =
      Runner(graph)({{"a", {float64, {2, 2}, {0, 2, 1, 3}}}, {"b", noise(float64, {2, 2})}});
  check_values(y[0], y[1].values, 1e-12);
}

TEST_CASE("linear algebra refuses operands that make no system") {
  Graph graph;
  const Symbol square = graph.input<float>("square", {2, 3, 3});
  const Symbol wide = graph.input<float>("wide", {3, 4});
  const auto refuses = [&](const std::string& op, const Symbols& operands, const std::string& rule,
                           const std::vector<NodeAttribute>& attributes = {}) {
    CHECK_THAT(message_of<GraphError>([&] { graph.apply_all(op, operands, attributes); }),
               ContainsSubstring(rule));
  };
  for (const std::string op : {"inv", "inv_ex", "det", "slogdet", "cholesky", "cholesky_ex"}) {
    refuses(op, {wide}, "must be square");
    refuses(op, {sum(wide)}, "must be square");
    refuses(op, {cast<std::int32_t>(square)}, "float or double");
  }
  refuses("solve", {square, transpose(wide)}, "as long as the matrix");
  refuses("solve", {square, sum(wide)}, "a vector or a matrix");
  refuses("solve", {sum<0>(wide), wide}, "must be square");
  refuses("solve", {square, cast<double>(wide)}, "element types");
  refuses("solve", {square, broadcast_to<5, 3, 4>(wide)}, "batch axes");
  refuses("solve", {square, sum<1>(wide)}, "must be a matrix", {{"left", 0}});
  refuses("cholesky_solve", {square, wide}, "must be square");
  refuses("slogdet", {square}, "'part'", {{"part", 2}});
}
