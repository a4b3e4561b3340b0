// A model that is declared after its file was loaded.

#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::testing;
using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;

constexpr auto a = parameter<"a", float, init::constant(1)>;
constexpr auto b = buffer<"b", float, init::constant(2)>;
constexpr auto calls = state<"calls", float>;

/// Loads a file in which each of `names` is the float 3.
void load_names(Workspace& ws, const Names& names, const LoadOptions& options = {}) {
  std::string header;
  std::string data;
  for (const std::string& name : names) {
    header +=
        (header.empty() ? "" : ",") +
        entry(name, "F32", "", std::to_string(data.size()) + ',' + std::to_string(data.size() + 4));
    data += bytes({0, 0, 0x40, 0x40});
  }
  load(ws, in_memory(safetensors('{' + header + '}', data)), options);
}

/// What declaring the model throws, or an empty string.
std::string refusal(Workspace& ws) {
  const Names before = ws.tensors();
  try {
    declare<a, b, calls>(ws);
  } catch (const WorkspaceError& error) {
    CHECK(ws.tensors() == before);
    return error.what();
  }
  return "";
}

}  // namespace

TEST_CASE("declaring what a loaded file lacked lists it beside the file's unused names") {
  Workspace ws{"model"};
  load_names(ws, {"module.a", "module.b"});
  CHECK(refusal(ws) ==
        "workspace 'model' was loaded from <memory>, which did not give it all of this model:\n"
        "  missing 'a', float[]\n"
        "  missing 'b', float[]\n"
        "  unused 'module.a', float[]\n"
        "  unused 'module.b', float[]\n"
        "If the names differ, load into a new workspace with {.rename = ...}. If the missing ones "
        "are to start from their initialisers, load with {.allow_missing = true}");

  SECTION("after a move") {
    Workspace moved = std::move(ws);
    CHECK_THAT(refusal(moved), ContainsSubstring("missing 'a'"));
    ws = Workspace{};
    CHECK(refusal(ws).empty());
  }
  SECTION("in a Workspace that merges it") {
    Workspace sharer;
    sharer.merge_from(ws);
    CHECK_THAT(refusal(sharer), ContainsSubstring("unused 'module.a'"));
  }
  SECTION("after a second load, whole or in part") {
    load_names(ws, {"module.a", "module.b"});
    load_names(ws, {"module.a"}, {.allow_missing = true});
    CHECK_THAT(refusal(ws), ContainsSubstring("unused 'module.b'"));
  }
  SECTION("but not after a whole one with allow_missing") {
    load_names(ws, {"module.a", "module.b"}, {.allow_missing = true});
    CHECK(refusal(ws).empty());
    CHECK(ws.value(a).item() == 1);
  }
  SECTION("or after clear") {
    ws.clear();
    CHECK(refusal(ws).empty());
  }
  SECTION("and aliases and created tensors supply the names") {
    ws.set_alias("module.a", "a");
    CHECK_THAT(refusal(ws), ContainsSubstring("missing 'b'") && !ContainsSubstring("a'"));
    ws.create_tensor<float>("b");
    CHECK(refusal(ws).empty());
    CHECK(ws.value(a).item() == 3);
  }
}

TEST_CASE("a Workspace with only state takes a file as an empty one does") {
  Workspace ws;
  declare<calls>(ws);
  load_names(ws, {"a"}, {.allow_unexpected = true});
  CHECK(ws.value(a).item() == 3);
  CHECK_THAT(refusal(ws), ContainsSubstring("missing 'b'"));
}

TEST_CASE("a model may grow after a file that matched it, but not over weights that were skipped") {
  Workspace ws;
  declare<a>(ws);
  load_names(ws, {"a", "b"}, {.allow_unexpected = true});
  CHECK_THAT(refusal(ws), ContainsSubstring("unused 'b', which the load skipped"));
  load_names(ws, {"a"});
  CHECK(refusal(ws).empty());
  CHECK(ws.value(b).item() == 2);
}

TEST_CASE("a file's tensor and its alias must agree") {
  Workspace ws;
  declare<a>(ws);
  ws.set_alias("a", "tied");
  const std::string file =
      safetensors('{' + entry("a", "F32", "", "0,4") + ',' + entry("tied", "F32", "", "4,8") + '}',
                  bytes({0, 0, 0x40, 0x40, 0, 0, 0, 0}));
  CHECK_THROWS_WITH(load(ws, in_memory(file)), ContainsSubstring("its alias 'tied'"));
  load_names(ws, {"a", "tied"});
  CHECK(ws.value(a).item() == 3);
}
