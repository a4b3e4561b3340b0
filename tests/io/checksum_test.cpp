#include <tenon/io.hpp>

#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::testing;
using Catch::Matchers::ContainsSubstring;

const auto checksums_file = fixture("version1_checksums.safetensors");

std::string replaced(std::string content, const std::string& from, const std::string& to) {
  return content.replace(content.find(from), from.size(), to);
}

std::string rejection(const std::string& content, const LoadOptions& options = {}) {
  Workspace ws;
  return file_error_of([&] { load(ws, in_memory(content), options); });
}

}  // namespace

TEST_CASE("XXH64 gives the values of the xxHash library, however the bytes are cut") {
  std::vector<unsigned char> bytes(1000);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<unsigned char>(i * 7);
  // xxhash.xxh64_hexdigest(bytes(i * 7 % 256 for i in range(length)))
  const std::pair<std::size_t, std::uint64_t> known[] = {
      {0, 0xef46db3751d8e999},   {3, 0x9ff70a635a6209ab},  {4, 0xae5acdc00a55ac41},
      {15, 0x02c53ab1e360882f},  {32, 0x91b0cb0931a8c629}, {63, 0x219110bf13e2fa26},
      {1000, 0x25275608a9cfc168}};
  for (const auto& [length, expected] : known) {
    for (const std::size_t piece : {1U, 13U, 64U, 1000U}) {
      detail::Xxh64 hash;
      detail::Xxh64 copying;
      std::vector<unsigned char> copy(length);
      for (std::size_t at = 0; at < length; at += piece) {
        const auto part = std::span(bytes).subspan(at, std::min(piece, length - at));
        hash.update(part);
        copying.update_and_copy(part, &copy[at]);
      }
      CHECK(hash.digest() == expected);
      CHECK(copying.digest() == expected);
      CHECK(std::ranges::equal(copy, std::span(bytes).first(length)));
    }
  }
}

TEST_CASE("every flipped bit of a checkpoint is refused") {
  const ScratchFolder folder;
  Workspace original;
  original.seed(5);
  load(original, checksums_file, {.rename = [](const std::string& name) {
         return name == "w" || name == "memory" ? name : "";
       }});
  original.seed(6);  // so that `memory` has a seed of its own
  save_checkpoint(original, folder.path() / "run");
  const std::string whole = content_of(folder.path() / "run");
  REQUIRE(rejection(whole) == "nothing was thrown");
  std::vector<std::size_t> accepted;
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string content = whole;
    content[bit / 8] = char(content[bit / 8] ^ (1 << bit % 8));
    if (rejection(content) == "nothing was thrown") accepted.push_back(bit);
  }
  CAPTURE(accepted);
  CHECK(accepted.empty());
}

TEST_CASE("a damaged tensor is named, changes nothing, and loads if it is skipped or meant") {
  std::string content = content_of(checksums_file);
  content.replace(content.size() - 4, 4, bytes({0, 0, 0x40, 0x40}));  // w[1] = 3
  Workspace ws;
  load(ws, checksums_file);
  ws.set("gain", 8);
  CHECK_THAT(file_error_of([&] { load(ws, in_memory(content)); }),
             ContainsSubstring("damaged: tensor 'w'") && ContainsSubstring("ignore_checksum"));
  CHECK(ws.value("gain").item() == 8);

  load(ws, in_memory(content), {.allow_missing = true, .rename = [](const std::string& name) {
                                  return name == "w" ? "" : name;
                                }});
  CHECK(ws.value("gain").item() == 2);
  load(ws, in_memory(content), {.ignore_checksum = true});
  CHECK(ws.value("w")(1) == 3);
}

TEST_CASE("a tensor that is converted is checked as it was stored") {
  const LoadOptions options{.allow_unexpected = true};
  Workspace ws;
  ws.create_tensor<double>("w", {2});
  std::string content = content_of(checksums_file);
  load(ws, in_memory(content), options);
  CHECK(float(ws.value<double>("w")(1)) == 0.9F);
  content.back() = 0;
  CHECK_THROWS_WITH(load(ws, in_memory(content), options), ContainsSubstring("damaged"));
}

TEST_CASE("the header is checked even for the tensors that are skipped") {
  const LoadOptions options{
      .rename = [](const std::string& name) { return name == "w" ? name : ""; }};
  CHECK_THAT(rejection(replaced(content_of(checksums_file), "\"gain\"", "\"gaio\""), options),
             ContainsSubstring("damaged: the header"));
}

TEST_CASE("a file that Python saved again keeps its checksums") {
  const std::string content = content_of(fixture("resaved.safetensors"));
  REQUIRE(content != content_of(checksums_file));
  Workspace ws;
  load(ws, in_memory(content));
  CHECK(elements(ws.value("memory")) == std::vector{4.F, 5.F});
  CHECK_THAT(rejection(content.substr(0, content.size() - 1) + 'x'), ContainsSubstring("damaged"));
}
