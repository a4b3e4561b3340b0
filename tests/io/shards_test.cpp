#include <tenon/io.hpp>

#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::testing;
using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;

const std::string index_name = "model.safetensors.index.json";
const std::string first_shard = safetensors(
    '{' + entry("a", "U8", "", "0,1") + ',' + entry("b", "U8", "", "1,2") + '}', bytes({1, 2}));
const std::string second_shard = safetensors('{' + entry("c", "U8", "", "0,1") + '}', bytes({3}));

std::string index_of(const std::string& members) {
  return R"({"metadata": {"total_size": 3, "weight_map": [1.5, null]}, "weight_map": {)" + members +
         "}}";
}

const std::string good_index = index_of(R"("a": "one", "c": "two", "b": "./one")");

void write_model(const ScratchFolder& folder) {
  folder.write("one", first_shard);
  folder.write("two", second_shard);
  folder.write(index_name, good_index);
}

std::vector<int> values_of(const Workspace& ws) {
  std::vector<int> values;
  for (const std::string& name : ws.tensors())
    values.push_back(ws.value<std::uint8_t>(name).item());
  return values;
}

}  // namespace

TEST_CASE("a sharded model loads from its index or its folder, with options across shards") {
  const ScratchFolder folder;
  write_model(folder);
  for (const auto& path : {folder.path(), folder.path() / index_name}) {
    Workspace ws;
    load(ws, path);
    CHECK(ws.tensors() == Names{"a", "b", "c"});
    CHECK(values_of(ws) == std::vector{1, 2, 3});
  }
  Workspace ws;
  for (const char* name : {"m.a", "m.c", "m.d"}) ws.create_tensor<std::uint8_t>(name);
  LoadOptions options{.rename = [](const std::string& name) { return "m." + name; }};
  CHECK_THAT(file_error_of([&] { load(ws, folder.path(), options); }),
             ContainsSubstring("missing 'm.d', uint8[]\n  unexpected 'm.b'"));
  options.allow_missing = options.allow_unexpected = true;
  load(ws, folder.path(), options);
  CHECK(values_of(ws) == std::vector{1, 3, 0});
}

TEST_CASE("a folder must hold one model") {
  const ScratchFolder folder;
  Workspace ws;
  CHECK_THAT(file_error_of([&] { load(ws, folder.path()); }), ContainsSubstring("neither"));
  folder.write("model.safetensors", second_shard);
  load(ws, folder.path());
  CHECK(values_of(ws) == std::vector{3});
  write_model(folder);
  CHECK_THAT(file_error_of([&] { load(ws, folder.path()); }), ContainsSubstring("has both"));
}

TEST_CASE("a fault in the last shard leaves the first unloaded") {
  const ScratchFolder folder;
  write_model(folder);
  Workspace ws;
  ws.create_tensor<std::uint8_t>("c");
  save(ws, folder.path() / "two");
  std::string damaged = content_of(folder.path() / "two");
  damaged.back() = 9;
  folder.write("two", damaged);
  for (const char* name : {"a", "b"}) ws.create_tensor<std::uint8_t>(name);
  CHECK_THAT(file_error_of([&] { load(ws, folder.path()); }), ContainsSubstring("two: damaged"));
  CHECK(values_of(ws) == std::vector{0, 0, 0});
  load(ws, folder.path(), {.ignore_checksum = true});
  CHECK(values_of(ws) == std::vector{1, 2, 9});
}

TEST_CASE("a bad index is refused by cause") {
  const ScratchFolder folder;
  write_model(folder);
  std::vector<Case> cases{{"", "not valid JSON"},
                          {good_index.substr(1), "not valid JSON"},
                          {R"(["weight_map"])", "no 'weight_map'"},
                          {index_of(""), "no 'weight_map'"},
                          {R"({"weight_map": ["one"]})", "an object of file names"},
                          {R"({"weight_map": {}, "weight_map": {}})", "two weight_maps"},
                          {index_of(R"("c": {"c": "two"})"), "an object of file names"},
                          {index_of(R"("c": 2)"), "an object of file names"},
                          {index_of(R"("c": "two", "c": "two")"), "'c' twice"},
                          {index_of(R"("c": "three")"), "three: cannot open"},
                          {index_of(R"("c": "two", "d": "two")"), "'two' lacks 'd'"},
                          {index_of(R"("a": "one", "c": "two")"), "'one' holds 'b'"}};
  for (const std::string name : {"", "..", "../two", "sub/../../two", "/two", "//host/two", "C:two",
                                 "C:/two", R"(..\\two)", R"(two\u0000)"}) {
    cases.push_back({index_of(R"("c": ")" + name + '"'), "not a file within the index's folder"});
  }
  for (const Case& each : cases) {
    Workspace ws;
    const auto path = folder.write(index_name, each.content);
    CHECK_THAT(file_error_of([&] { load(ws, path); }), ContainsSubstring(each.cause));
    CHECK(ws.tensors().empty());
  }
}

#ifndef _WIN32

TEST_CASE("a shard may be a link, as in Hugging Face's cache, but its name cannot cross one") {
  const ScratchFolder cache;
  const auto snapshot = cache.path() / "snapshots/main";
  create_directories(snapshot);
  create_directory(cache.path() / "blobs");
  cache.write("blobs/1", first_shard);
  cache.write("blobs/2", second_shard);
  cache.write("blobs/3", good_index);
  std::filesystem::create_symlink("../../blobs/1", snapshot / "one");
  std::filesystem::create_symlink("../../blobs/2", snapshot / "two");
  std::filesystem::create_symlink("../../blobs/3", snapshot / index_name);
  Workspace ws;
  load(ws, snapshot);
  CHECK(values_of(ws) == std::vector{1, 2, 3});

  std::filesystem::create_directory_symlink("../../blobs", snapshot / "out");
  cache.write("blobs/3", index_of(R"("c": "out/2")"));
  CHECK_THAT(file_error_of([&] { load(ws, snapshot); }), ContainsSubstring("not a file within"));
}

#endif
