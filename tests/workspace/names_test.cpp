// Named tensors, aliases and scratch.

#include <tenon/graph.hpp>

#include <workspace/by_name.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>

namespace {

using namespace tenon;
using namespace tenon::checks;
using namespace tenon::checks::by_name;

constexpr auto gain = parameter<"gain", float, 2>;
constexpr auto tied = parameter<"tied", float, 2>;

TEST_CASE("create_tensor gets or creates, and a handle outlives clear") {
  Workspace ws{"main"};
  const NamedTensor made = ws.create_tensor<std::int32_t>("layer.count", {2, 3});
  CHECK(shape_of(made) == Sizes{2, 3});
  CHECK(made.element_type() == ElementType::int32);
  made.write<std::int32_t>()[5] = 7;
  CHECK(ws.create_tensor<std::int32_t>("layer.count", {2, 3}) == made);
  CHECK(ws.try_get_tensor("layer.count") == made);
  CHECK(!ws.try_get_tensor("count"));

  CHECK(fault([&] { ws.create_tensor<float>("layer.count", {6}); }) ==
        "workspace 'main' holds 'layer.count' as int32[2, 3], not as float[6]");
  CHECK_THAT(fault([&] { made.write<float>(); }), ContainsSubstring("not of float"));
  for (const char* slip : {"layer.cuont", "count", "layer"}) {
    CHECK_THAT(fault([&] { ws.get_tensor(slip); }), ContainsSubstring("mean 'layer.count'?"));
  }
  CHECK_THAT(fault([&] { ws.get_tensor("other"); }), !ContainsSubstring("mean"));
  CHECK_THROWS_AS(ws.create_tensor<float>(""), WorkspaceError);
  CHECK_THROWS_AS(ws.create_tensor<float>("bad", {-1}), DataError);
  CHECK_THROWS_AS(ws.create_tensor<float>("bad", {upto<3>}), DataError);
  CHECK(ws.tensors() == Names{"layer.count"});

  ws.clear();
  CHECK(ws.tensors().empty());
  CHECK(made.value<std::int32_t>()(1, 2) == 7);
}

TEST_CASE("aliases resolve in chains, and neither loop nor hide") {
  Workspace ws;
  ws.set_alias("b", "c");
  ws.set_alias("a", "b");
  CHECK(!ws.has_tensor("c"));
  CHECK_THAT(fault([&] { ws.get_tensor("c"); }), ContainsSubstring("'a', which 'c' stands for"));
  CHECK(ws.create_tensor<float>("c").name() == "a");
  ws.create_tensor<float>("other");
  CHECK(ws.tensors() == Names{"a", "other"});

  CHECK_THAT(fault([&] { ws.set_alias("c", "b"); }), ContainsSubstring("cycle"));
  CHECK_THAT(fault([&] { ws.set_alias("z", "z"); }), ContainsSubstring("cycle"));
  CHECK_THAT(fault([&] { ws.set_alias("a", "other"); }), ContainsSubstring("hide"));
  CHECK(ws.get_tensor("c").name() == "a");
  ws.set_alias("other", "b");
  CHECK(ws.get_tensor("c").name() == "other");
}

TEST_CASE("typed plans, graphs and operators share tensors, through aliases too") {
  Workspace ws;
  ws.set_alias("gain", "tied");
  auto plan = compile<gain + 10.0f * tied>(ws);
  CHECK(ws.tensors() == Names{"gain"});
  {
    const auto guard = ws.get_tensor("tied").write();
    std::ranges::fill(guard, 1.0f);
    CHECK(elements(plan()) == Floats{11, 11});
    guard[1] = 2;
  }
  CHECK(elements(plan()) == Floats{11, 22});
  ws.run_operator({"add", {"gain", "tied"}, {"tied"}});
  CHECK(elements(plan()) == Floats{22, 44});

  Graph graph;
  graph.add_output(graph.add(assign(tied, gain + 1.0f)));
  CHECK_THAT(fault([&] { ws.create_graph(graph); }), ContainsSubstring("must use one name"));

  Workspace thread;
  thread.merge_from(ws);
  CHECK(thread.get_tensor("tied") == ws.get_tensor("gain"));
  ws.clear();
  CHECK(elements(plan()) == Floats{22, 44});
}

TEST_CASE("merge_from shares what the other owns, and local names win") {
  Workspace base;
  put(base, "deep", {1});
  Workspace other;
  other.merge_from(base);
  put(other, "both", {2});
  put(other, "theirs", {3});
  other.unique_name("x");
  other.unique_name("x");
  Workspace ws;
  put(ws, "both", {4});
  ws.unique_name("x");
  ws.merge_from(other);

  CHECK(ws.tensors() == Names{"both", "theirs"});
  CHECK(ws.tensors(false) == Names{"both"});
  CHECK(values(ws, "both") == Floats{4});
  CHECK(!ws.has_tensor("theirs", false));
  CHECK_THAT(fault([&] { ws.get_tensor("theirs", false); }), ContainsSubstring("of its own"));
  CHECK(ws.unique_name("x") == "x_3");
  other.clear();
  CHECK(values(ws, "theirs") == Floats{3});

  Workspace aliased;
  aliased.set_alias("elsewhere", "deep");
  base.unique_name("x");
  CHECK_THAT(fault([&] { aliased.merge_from(base); }), ContainsSubstring("its own 'deep'"));
  CHECK(aliased.unique_name("x") == "x_1");
}

TEST_CASE("unique_name counts each scope and name apart") {
  Workspace ws;
  const Names names{ws.unique_name("x"),
                    ws.unique_name("x"),
                    ws.unique_name("x", ":0"),
                    ws.unique_name("x", "", "other", true),
                    ws.unique_name("x", "", "other", true),
                    ws.unique_name("rx", "", "othe", true)};
  CHECK(names == Names{"x_1", "x_2", "x_1:0", "x", "x_1", "rx"});
}

TEST_CASE("scratch is shared by name and only grows") {
  Workspace ws;
  auto* const shared = ws.data<float, Cpu>(16);
  shared[15] = 3;
  CHECK(ws.data<Cpu>(64, "BufferShared") == shared);
  CHECK(ws.data<Cpu>(1) == shared);
  CHECK(ws.data<Cpu>(64, "other") != shared);
  CHECK_THROWS_AS((ws.data<double, Cpu>(std::numeric_limits<std::size_t>::max() / 4)), DataError);
  CHECK(ws.data<float, Cpu>(16)[15] == 3);
  CHECK(ws.data<Cpu>(65) != shared);
  CHECK(ws.tensors().empty());
}

}  // namespace
