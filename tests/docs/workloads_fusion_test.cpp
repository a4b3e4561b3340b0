// The code of "Seeing what runs" in docs/workloads.md. It leaves fused.dot, from which this command
// draws docs/fused.svg:
//
//   dot -Tsvg fused.dot -o fused.svg -Gfontname=Helvetica -Nfontname=Helvetica -Nfontsize=11
//       -Gstyle=filled -Gfillcolor=lightblue -Glabeljust=l -Glabelloc=b -Granksep=0.25 -Gpad=0.2

#include <tenon/graph.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <fstream>
#include <iterator>
#include <string>

using namespace tenon;

TEST_CASE("workloads.md: a transformer's feed-forward block is three kernels") {
  using Catch::Matchers::ContainsSubstring;

  constexpr auto x = input<"x", float, upto<32>, 64>;
  constexpr auto hidden = gelu(nn::linear<"up", 256>(layer_norm(x)));
  constexpr auto y = x + nn::linear<"down", 64>(hidden);

  const Graph graph = to_graph<y>();
  std::ofstream("fused.dot") << graph.to_dot();

  Workspace ws;
  const std::string table = compile(graph, ws).explain();

  CHECK_THAT(table, ContainsSubstring("3 kernels on cpu at n = 32"));
  std::ifstream file("fused.dot");
  const std::string dot(std::istreambuf_iterator<char>(file), {});
  CHECK_THAT(dot, ContainsSubstring("kernel 1") && ContainsSubstring("kernel 2") &&
                      ContainsSubstring("kernel 3") && !ContainsSubstring("kernel 4"));
}
