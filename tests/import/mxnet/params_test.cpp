#include <tenon/mxnet.hpp>
#include <tenon/tenon.hpp>

#include <array>
#include <bit>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "fuzz/params.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::MessageMatches;
using Names = std::vector<std::string>;
using std::int64_t;
using std::uint64_t;

constexpr std::uint32_t v1 = 0xF993FAC8;
constexpr std::uint32_t v2 = 0xF993FAC9;
constexpr std::uint32_t v3 = 0xF993FACA;
constexpr uint64_t on_gpu = 2;

template <class... Numbers>
std::string bytes(Numbers... numbers) {
  return (
      std::string(std::bit_cast<std::array<char, sizeof numbers>>(numbers).data(), sizeof numbers) +
      ...);
}

std::string file_of(const std::vector<std::string>& arrays, const Names& names) {
  std::string file = bytes(uint64_t{0x112}, uint64_t{0}, uint64_t{arrays.size()});
  for (const std::string& array : arrays) file += array;
  file += bytes(uint64_t{names.size()});
  for (const std::string& name : names) file += bytes(uint64_t{name.size()}) + name;
  return file;
}

std::span<const unsigned char> content(const std::string& file) {
  return {reinterpret_cast<const unsigned char*>(file.data()), file.size()};
}

const std::string pair = bytes(v2, 0, 1, int64_t{2}, on_gpu, 0, 1.F, 2.F);

const std::string every_form =
    file_of({bytes(2, 1, 2, on_gpu, 0, 3.F, 4.F), bytes(v1, 1, int64_t{1}, on_gpu, 1, 0.1), pair,
             bytes(v3, 0, 0, on_gpu, 6, int64_t{-5}), bytes(v2, 0, 0), bytes(v3, 0, -1),
             bytes(v2, 0, 1, int64_t{1}, on_gpu, 2, std::uint16_t{0xC100})},
            {"arg:oldest", "aux:v1", "v2", "arg:scalar", "arg:none", "arg:unknown", "arg:half"});

}  // namespace

TEST_CASE("every form of array loads, without its prefix") {
  Workspace ws;
  mxnet::load_params(ws, content(every_form));
  CHECK(ws.tensors() == Names{"half", "oldest", "scalar", "v1", "v2"});
  CHECK(ws.value<float>("oldest")(0, 1) == 4);
  CHECK(ws.value<double>("v1")(0) == 0.1);
  CHECK(ws.value<float>("v2")(1) == 2);
  CHECK(ws.value<int64_t>("scalar").item() == -5);
  CHECK(ws.value<float>("half")(0) == -2.5F);
  CHECK(detail::WorkspaceAccess::get(ws, "v1").role == detail::Role::buffer);
}

TEST_CASE("a parameter that a .params file lacked cannot be declared later") {
  constexpr auto weight = parameter<"fc.weight", float, 2>;
  const std::string file = file_of({pair}, {"arg:fc_weight"});
  Workspace ws;
  mxnet::load_params(ws, content(file));
  CHECK_THROWS_WITH(declare<weight>(ws), ContainsSubstring("missing 'fc.weight'") &&
                                             ContainsSubstring("unused 'fc_weight'"));
  mxnet::load_params(ws, content(file), {.allow_missing = true});
  declare<weight>(ws);
  CHECK(ws.tensors() == Names{"fc.weight", "fc_weight"});
}

TEST_CASE("a bad .params file is refused by name and cause, and changes nothing") {
  const testing::ScratchFolder folder;
  Workspace ws;
  mxnet::load_params(ws, content(file_of({pair, pair}, {"a", "b"})));
  ws.set("a", {7.F, 8.F});
  const auto refuses = [&](const std::string& file, const std::string& cause) {
    CHECK_THROWS_MATCHES(
        mxnet::load_params(ws, folder.write("bad.params", file)), FileError,
        MessageMatches(ContainsSubstring("bad.params: ") && ContainsSubstring(cause)));
    CHECK(ws.value<float>("a")(0) == 7);
  };
  const auto second = [](const std::string& array) { return file_of({pair, array}, {"a", "b"}); };
  constexpr int64_t huge = int64_t{1} << 40;

  refuses("", "truncated: the file ends within the header");
  refuses("PK\3\4", "a zip");
  refuses("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer");
  refuses("<!DOCTYPE html>", "web page");
  refuses(bytes(uint64_t{0x113}), "wrong signature");
  refuses(bytes(uint64_t{0x112}, uint64_t{0}, huge), "claims 1099511627776 arrays");
  refuses(second(bytes(v2, 0, 1, huge, on_gpu, 0)), "ends within array 1, F32[1099511627776]");
  refuses(second(bytes(v2, 0, 2, huge, huge, on_gpu, 0)), "too large to address");
  refuses(second(bytes(v2, 0, 1, int64_t{-2}, on_gpu, 0)), "the extent -2");
  refuses(second(bytes(v3 + 1)), "axes, and the limit is 64");
  refuses(second(bytes(v2, 1)), "no sparse arrays");
  refuses(second(bytes(v2, 0, 1, int64_t{0}, on_gpu, 13)), "unknown element type 13");
  refuses(file_of({pair, pair}, {}), "0 names for 2 arrays");
  refuses(file_of({pair, pair}, {"arg:a", "aux:a"}), "'a' twice");
  refuses(file_of({pair, pair}, {"a", "arg:"}), "an empty name");
  refuses(file_of({pair, pair}, {"a", std::string(5000, 'b')}), "a name of 5000 bytes");
  refuses(second(pair) + '\0', "trailing bytes");
  refuses(file_of({pair}, {"a"}), "missing 'b'");
  refuses(file_of({pair, pair, pair}, {"a", "b", "c"}), "unexpected 'c'");
  refuses(second(bytes(1, 1, on_gpu, 0, 1.F)), "wrong shape 'b'");
}

TEST_CASE("truncated .params files are refused, and corrupt ones fail only as FileError") {
  for (std::size_t size = 0; size < every_form.size(); ++size) {
    CHECK_FALSE(testing::feed_params(content(every_form).first(size)));
  }
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int trials = 3000;
  for (int trial = 0; trial < trials; ++trial) {
    std::string file = every_form;
    for (int edit = 0; edit <= trial % 3; ++edit) file[random() % file.size()] = char(random());
    accepted += testing::feed_params(content(file)) ? 1 : 0;
  }
  CHECK(accepted > 0);
  CHECK(accepted < trials);
}
