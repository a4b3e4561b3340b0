// cumsum, which expands to scans.

#include <numeric>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using support::check_values;
using support::graph_of;
using support::Runner;

TEST_CASE("cumsum gives PyTorch's values and gradients, and stays accurate") {
  const support::Fixture fixture("loops");
  fixture["cumsum0"].check_op([](Symbol x) { return cumsum<0>(x); }, 3);
  fixture["cumsum1"].check_named("cumsum", {{"axis", 1}}, 3);
  fixture["cumsum-1"].check_op([](Symbol x) { return cumsum<-1>(x); }, 19);
  fixture["cumsum_int"].check_op([](Symbol x) { return cumsum<0>(x); });
  fixture["cumsum_long"].check_op([](Symbol x) { return cumsum<1>(x); }, 2);
  check_values(Runner(graph_of(slice<0, -1>(cumsum<0>(full<0.1F, 1000000>))))()[0], {100000}, 0.01);
  std::vector<double> counts(5000);
  std::iota(counts.begin(), counts.end(), 1.0);
  check_values(Runner(graph_of(cumsum<0>(full<true, 5000>)))()[0], counts);
}
