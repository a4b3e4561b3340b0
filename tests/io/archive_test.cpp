#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <fuzz/readers.hpp>
#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::testing;
using Catch::Matchers::ContainsSubstring;
using namespace std::string_literals;
using Floats = std::vector<float>;

std::string error_of_pickle(const std::string& pickle) {
  return file_error_of([&] { detail::StateDictReader::read(pickle, "net.pt"); });
}

}  // namespace

TEST_CASE("a pickle that holds more than tensors and containers is refused by name") {
  // Each level is a pair of the one below, so there are 2^30 ways to the last.
  std::string doubling = "}X\1\0\0\0a)q\0"s;
  for (int level = 0; level < 30; ++level) doubling += "h\0\x86q\0"s;
  for (const auto& [pickle, cause] :
       std::vector<Case>{{"cos\nsystem\nX\2\0\0\0ls\x85R."s, "'os.system'"},
                         {"\x8c\x08"s + "builtins\x8c\x04" + "eval\x93.", "'builtins.eval'"},
                         {"(ios\nsystem\n.", "opcode 105"},
                         {"}q\0X\1\0\0\0ah\0s."s, "in a cycle"},
                         {doubling + "s.", "64 MiB"},
                         {std::string((1 << 21) + 1, '('), "2^21 opcodes"},
                         {"].", "no dict"},
                         {"}N.", "no dict"},
                         {"}NNs.", "neither text nor an integer"},
                         {"}K\1ctorch\nFloatStorage\ns.", "'1' is not a plain tensor"},
                         {"X\xff\xff\xff\xff.", "truncated"},
                         {"}.}", "trailing bytes"},
                         {"h\1.", "malformed"}}) {
    CHECK_THAT(error_of_pickle(pickle), ContainsSubstring(cause));
  }
}

TEST_CASE("the format of early PyTorch is told apart") {
  Workspace ws;
  CHECK_THAT(file_error_of([&] { load(ws, fixture("old.pt")); }), ContainsSubstring("before 1.6"));
}

#ifdef TENON_WITH_LIBZIP

namespace {

template <class T>
std::vector<T> counting() {
  std::vector<T> all(24);
  std::iota(all.begin(), all.end(), T{});
  return all;
}

}  // namespace

TEST_CASE("PyTorch's views and element types load as their values") {
  Workspace ws;
  load(ws, fixture("views.pt"));
  CHECK(elements(ws.value("plain")) == counting<float>());
  CHECK(elements(ws.value("tied")) == counting<float>());
  CHECK(elements(ws.value("permuted")) == Floats{0, 4, 8,  12, 16, 20, 1, 5, 9,  13, 17, 21,
                                                 2, 6, 10, 14, 18, 22, 3, 7, 11, 15, 19, 23});
  CHECK(ws.value("permuted").shape(0) == 4);
  CHECK(elements(ws.value("sliced")) == Floats{13, 15, 17, 19, 21, 23});
  CHECK(elements(ws.value("expanded")) == Floats{2, 3, 2, 3});
  CHECK(elements(ws.value("scalar")) == Floats{23});
  CHECK(ws.value("empty").empty());
  CHECK(elements(ws.value("parameter")) == Floats{1.5F, -2});
  for (const char* name : {"float16", "bfloat16", "float32"}) {
    CHECK(elements(ws.value(name)) == Floats{1, 0, 100});
  }
  for (const char* name : {"int8", "int16", "int32"}) {
    CHECK(elements(ws.value<std::int32_t>(name)) == std::vector<std::int32_t>{1, 0, 100});
  }
  CHECK(elements(ws.value<double>("float64")) == std::vector<double>{1, 0, 100});
  CHECK(elements(ws.value<std::int64_t>("int64")) == std::vector<std::int64_t>{1, 0, 100});
  CHECK(elements(ws.value<std::uint8_t>("uint8")) == std::vector<std::uint8_t>{1, 0, 100});
  CHECK(elements(ws.value<bool>("bool")) == std::vector<bool>{true, false});
}

TEST_CASE("a state dict loads from a file, from memory, as a shard, and from within a checkpoint") {
  const std::string content = content_of(fixture("state_dict.pt"));
  Workspace ws;
  SECTION("file") { load(ws, fixture("state_dict.pt")); }
  SECTION("memory") { load(ws, in_memory(content)); }
  SECTION("shard") {
    const ScratchFolder folder;
    folder.write("part.bin", content);
    std::string places = R"("0.weight": "part.bin", "0.bias": "part.bin")";
    for (const char* name :
         {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}) {
      places += ", \"1."s + name + R"(": "part.bin")";
    }
    load(ws, folder.write("index.json", R"({"weight_map": {)" + places + "}}"));
  }
  SECTION("checkpoint") {
    const auto shorten = [](const std::string& name) {
      return name.starts_with("model.") ? name.substr(6) : name;
    };
    load(ws, fixture("training.pt"), {.rename = shorten});
    CHECK(ws.tensors().size() == 9);
    CHECK(elements(ws.value("history.0")) == Floats{1});
    CHECK(elements(ws.value("history.1.7")) == Floats{0});
  }
  CHECK(elements(ws.value("0.weight")) == Floats{2, 3});
  CHECK(elements(ws.value("0.bias")) == Floats{0.5F});
  CHECK(elements(ws.value("1.running_var")) == Floats{1});
}

TEST_CASE("NumPy's archives load, in any order of axes and bytes") {
  for (const char* file : {"arrays.npz", "compressed.npz"}) {
    Workspace ws;
    load(ws, fixture(file));
    CHECK(elements(ws.value("plain")) == counting<float>());
    CHECK(elements(ws.value("fortran")) == counting<float>());
    CHECK(elements(ws.value<std::int32_t>("big")) == counting<std::int32_t>());
  }
}

TEST_CASE("a bad archive is refused, and changes nothing") {
  Workspace ws;
  const auto error_of = [&](const std::string& content, bool is_edited) {
    return file_error_of([&] { load(ws, in_memory(content), {.ignore_checksum = is_edited}); });
  };
  const auto edited = [](std::string content, const std::string& from, const std::string& to) {
    return content.replace(content.find(from), from.size(), to);
  };
  const std::string good = content_of(fixture("state_dict.pt"));
  const std::string flipped = edited(good, "\0\0\0\x40\0\0\x40\x40"s, "\0\0\x80\x40\0\0\x40\x40"s);
  const std::string shape = "K\1K\2\x86";  // of the first weight
  CHECK_THAT(error_of(content_of(fixture("module.pt")), false),
             ContainsSubstring("'torch.nn.modules.linear.Linear'"));
  CHECK_THAT(error_of(good.substr(0, good.size() / 2), false), ContainsSubstring("truncated"));
  CHECK_THAT(error_of(flipped, false), ContainsSubstring("ignore_checksum"));
  CHECK_THAT(error_of(edited(good, shape, "K\1K\3\x86"), true),
             ContainsSubstring("'0.weight' reaches beyond its storage"));
  // The shape [65535, 65535] with strides of 0 takes the place of the shape, the strides and their
  // memos.
  const std::string wide =
      edited(good, good.substr(good.find(shape), 14), "M\xff\xffM\xff\xff\x86K\0K\0\x86q\x7f"s);
  CHECK_THAT(error_of(wide, true), ContainsSubstring("512 MiB"));
  CHECK(ws.tensors().empty());

  load(ws, in_memory(flipped), {.ignore_checksum = true});
  CHECK(elements(ws.value("0.weight")) == Floats{4, 3});
}

TEST_CASE("damage to an archive is refused, or leaves its values as they were") {
  std::mt19937 random{1};
  const std::string good = content_of(fixture("compressed.npz"));
  int refusals = 0;
  for (int round = 0; round < 300; ++round) {
    std::string content = good;
    char& byte = content[random() % content.size()];
    byte = static_cast<char>(static_cast<unsigned char>(byte) ^ 1U << random() % 8);
    Workspace ws;
    if (!accepts([&] { load(ws, in_memory(content)); })) {
      ++refusals;
    } else if (ws.has_tensor("plain")) {
      CHECK(elements(ws.value("plain")) == counting<float>());
    }
  }
  CHECK(refusals > 150);
}

#else

TEST_CASE("PyTorch's and NumPy's archives load") { SKIP("Tenon was built without libzip"); }

#endif
