#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <io/files.hpp>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::testing;
using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;

// The version1_* files hold this program after one step, at seed 7, rate 0.1 and memory {3, 4}.
constexpr auto w = parameter<"w", float, 2, init::constant(1)>;
constexpr auto gain = buffer<"gain", float, init::constant(2)>;
constexpr auto memory = state<"memory", float, 2, init::uniform(0, 1)>;
constexpr auto loss = sum(w * w * (gain + randu<"noise", float, 2>));
constexpr auto step = with_updates(optim::adam(loss), assign(memory, memory + w));

const auto weights_file = fixture("version1_weights.safetensors");
const auto checkpoint_file = fixture("version1_checkpoint.safetensors");
const auto checksums_file = fixture("version1_checksums.safetensors");  // the same checkpoint

template <auto... Outputs>
Workspace declared() {
  Workspace ws{"model"};
  declare<Outputs...>(ws);
  return ws;
}

std::string rejection(Workspace& ws, const std::string& content, const LoadOptions& options = {}) {
  return file_error_of([&] { load(ws, in_memory(content), options); });
}

LoadOptions only(const std::string& stored, const std::string& variable) {
  return {.allow_missing = true,
          .rename = [=](const std::string& name) { return name == stored ? variable : ""; }};
}

}  // namespace

TEST_CASE("files of format version 1 open") {
  Workspace ws = declared<step>();
  load(ws, weights_file);
  CHECK(ws.value(w)(1) == Approx(0.9));  // Adam's first step is the rate
  CHECK(ws.value<std::int64_t>("adam.step").item() == 0);

  load(ws, GENERATE(checkpoint_file, checksums_file));
  CHECK(ws.value(gain).item() == 2);
  CHECK(elements(ws.value(memory)) == std::vector{4.F, 5.F});
  CHECK(ws.value("adam.lr").item() == 0.1F);
  CHECK(ws.value<std::int64_t>("adam.step").item() == 1);
  CHECK(ws.value<std::int64_t>("adam.step.w").item() == 1);
  CHECK(ws.value<std::int64_t>("random.seed").item() == 7);
  CHECK(ws.value<std::int64_t>("random.noise.calls").item() == 1);
}

TEST_CASE("saving writes the bytes that Python is known to read, and leaves state out of weights") {
  const ScratchFolder folder;
  Workspace ws;
  load(ws, checkpoint_file);
  save(ws, folder.path() / "weights");
  save_checkpoint(ws, folder.path() / "checkpoint");
  CHECK(content_of(folder.path() / "checkpoint") == content_of(checksums_file));
  Workspace weights;
  load(weights, folder.path() / "weights");
  CHECK(weights.tensors() == Names{"gain", "w"});
}

TEST_CASE("a checkpoint resumes with the same bits, loaded before or after compile") {
  const ScratchFolder folder;
  const auto path = folder.path() / "checkpoint";
  const auto carry_on = [](Workspace& ws) {
    auto train = compile<step>(ws);
    std::vector<float> trace;
    for (int i = 0; i < 6; ++i) {
      if (i == 3) train.reset();
      trace.insert(trace.end(), {train().item(), ws.value(w)(0), ws.value(memory)(1)});
    }
    constexpr auto later = parameter<"later", float, init::uniform(0, 1)>;
    declare<later>(ws);
    trace.push_back(ws.value(later).item());
    return trace;
  };
  Workspace original;
  original.seed(3);
  auto train = compile<step>(original);
  original.seed(~std::uint64_t{});
  original.set("adam.lr", 0.05F);
  for (int i = 0; i < 4; ++i) train();
  save_checkpoint(original, path);
  const auto expected = carry_on(original);

  Workspace empty;
  load(empty, path, {.allow_missing = true});  // for `later`
  CHECK(carry_on(empty) == expected);
  Workspace filled = declared<step>();
  load(filled, path);
  CHECK(carry_on(filled) == expected);
}

TEST_CASE("seeding after a load restarts the draws") {
  Workspace ws;
  load(ws, checkpoint_file);
  ws.seed(9);
  CHECK(ws.value<std::int64_t>("random.seed").item() == 9);
  CHECK(ws.value<std::int64_t>("random.noise.calls").item() == 0);
}

TEST_CASE("a checkpoint's undeclared state is held, unless declared state is missing") {
  Workspace inference = declared<w, gain>();
  load(inference, checkpoint_file);
  CHECK(inference.tensors() == Names{"gain", "w"});
  declare<memory>(inference);
  CHECK(inference.value(memory)(0) == 4);

  Workspace other = declared<w, gain, memory, state<"sgd.lr", float>>();
  CHECK_THAT(rejection(other, content_of(checkpoint_file)),
             ContainsSubstring("missing 'sgd.lr'") && ContainsSubstring("unexpected 'adam.step'"));
}

TEST_CASE("one error lists every mismatch, and nothing changes") {
  Workspace ws = declared<w, gain, parameter<"a", float>, parameter<"b", float, 3>>();
  const std::string file = safetensors(
      '{' + entry("w", "F32", "2", "0,8") + ',' + entry("gain", "I32", "", "8,12") + ',' +
          entry("b", "F32", "1,3", "12,24") + ',' + entry("c", "U8", "1", "24,25") + '}',
      std::string(25, '\0'));
  CHECK(rejection(ws, file) ==
        "<memory>: does not match workspace 'model':\n"
        "  missing 'a', float[]\n"
        "  unexpected 'c', U8[1]\n"
        "  wrong shape 'b': the file has F32[1, 3], the workspace float[3]\n"
        "  wrong type 'gain': the file has I32[], the workspace float[]");
  CHECK_THAT(rejection(ws, file, {.allow_missing = true}),
             !ContainsSubstring("missing") && ContainsSubstring("unexpected"));
  CHECK_THAT(rejection(ws, file, {.allow_unexpected = true}),
             ContainsSubstring("missing") && !ContainsSubstring("unexpected"));
  CHECK(elements(ws.value(w)) == std::vector{1.F, 1.F});

  load(ws, in_memory(file), only("w", "w"));
  CHECK(elements(ws.value(w)) == std::vector{0.F, 0.F});
  CHECK(ws.value(gain).item() == 2);
  CHECK_THAT(rejection(ws, file, {.rename = [](const std::string&) { return "w"; }}),
             ContainsSubstring("ambiguous 'w': both 'b' and 'c'"));
}

TEST_CASE("every element type loads, converted to that of the variable") {
  const auto path = fixture("dtypes.safetensors");
  Workspace ws = declared<parameter<"f", float, 3>, parameter<"d", double, 3>,
                          buffer<"i", std::int32_t, 3>, buffer<"u", std::uint8_t, 3>>();
  for (const char* name : {"float16", "bfloat16", "float32", "float64"}) {
    ws.set("f", {0.F, 0.F, 0.F});
    ws.set("d", {0., 0., 0.});
    for (const char* variable : {"f", "d"}) load(ws, path, only(name, variable));
    CHECK(elements(ws.value("f")) == std::vector{1.5F, -0.25F, 96.F});
    CHECK(elements(ws.value<double>("d")) == std::vector{1.5, -0.25, 96.});
  }
  for (const char* name :
       {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}) {
    ws.set("i", {9, 9, 9});
    ws.set<std::uint8_t>("u", {9, 9, 9});
    for (const char* variable : {"i", "u"}) load(ws, path, only(name, variable));
    CHECK(elements(ws.value<std::int32_t>("i")) == std::vector{0, 1, 127});
    CHECK(elements(ws.value<std::uint8_t>("u")) == std::vector<std::uint8_t>{0, 1, 127});
  }

  const ScratchFolder folder;
  Workspace made;
  load(made, path);
  save(made, folder.path() / "again");
  Workspace again;
  load(again, folder.path() / "again");
  CHECK(again.tensors().size() == 15);
  CHECK(again.value<float>("bfloat16")(2) == 96);
  CHECK(again.value<double>("float64")(1) == -0.25);
  CHECK(again.value<std::int64_t>("count").item() == (std::int64_t{1} << 53) + 1);
  CHECK(elements(again.value<bool>("bool")) == std::vector{true, false, true});
  CHECK(again.value("empty").shape()[1] == 3);
}

TEST_CASE("a value that does not fit leaves even the tensors before it unloaded") {
  Workspace ws = declared<gain, buffer<"n", std::int32_t>>();
  const std::string file =
      safetensors('{' + entry("gain", "F32", "", "0,4") + ',' + entry("n", "I64", "", "4,12") + '}',
                  little_endian(0, 4) + little_endian(1ULL << 31, 8));
  CHECK_THAT(rejection(ws, file),
             ContainsSubstring("'n': element 0 is 2147483648, which does not fit int32"));
  CHECK(ws.value(gain).item() == 2);
}

TEST_CASE("a header of odd length loads, and so does one with unreadable tensors to skip") {
  std::string header = R"({"__metadata__":null,)" + entry("gain", "F32", "", "1,5") + ',' +
                       entry("small", "F8_E4M3", "1", "0,1") + '}';
  header.resize(header.size() | 1, ' ');
  const std::string file = safetensors(header, bytes({7, 0, 0, 0x40, 0x40}));
  Workspace ws = declared<gain>();
  load(ws, in_memory(file), {.allow_unexpected = true});
  CHECK(ws.value(gain).item() == 3);
}

TEST_CASE("a load reaches the caller's memory and the owner of merged variables") {
  Workspace owner = declared<w, gain>();
  std::array<float, 2> mine{};
  owner.set_buffer(w, mine);
  Workspace sharer;
  sharer.merge_from(owner);
  load(sharer, weights_file);
  CHECK(mine[0] == Approx(0.9));
}

TEST_CASE("the first declaration of a loaded variable settles its role and initialiser") {
  constexpr auto count = state<"n", float, init::constant(5)>;
  const std::string file =
      safetensors('{' + entry("n", "F32", "", "0,4") + '}', bytes({0, 0, 0x40, 0x40}));
  Workspace ws;
  load(ws, in_memory(file));

  SECTION("when it is the Workspace's alone") {
    auto plan = compile<assign(count, count + 1)>(ws);
    CHECK(plan().item() == 4);
    plan.reset();
    CHECK(ws.value(count).item() == 5);
    CHECK_THROWS_AS((declare<buffer<"n", float>>(ws)), WorkspaceError);
  }
  SECTION("but one that is shared cannot become state") {
    Workspace sharer;
    sharer.merge_from(ws);
    CHECK_THROWS_AS(declare<count>(sharer), WorkspaceError);
    CHECK_THROWS_AS(declare<count>(ws), WorkspaceError);
    declare<buffer<"n", float>>(sharer);
    CHECK(sharer.value("n").item() == 3);
  }
}

TEST_CASE("a PyTorch model's weights give its published outputs") {
  const auto path = std::filesystem::path{TENON_SHARED_DATA_DIR} / "models/multi_layer.safetensors";
  if (!exists(path)) SKIP("there is no " << path);
  Workspace ws;
  load(ws, path);
  CHECK(ws.value<std::int64_t>("norm1.num_batches_tracked").rank() == 0);

  // A padded 3x3 convolution of ones[3, 8, 8], batch norm, ReLU, and a linear layer.
  const auto at = [&](const char* name, auto... index) { return double(ws.value(name)(index...)); };
  const auto inside = [](int position) { return position >= 0 && position < 8; };
  std::vector<double> features;
  for (int i = 0; i < 4 * 64; ++i) {
    const int c = i / 64;
    double x = at("conv1.bias", c);
    for (int k = 0; k < 27; ++k) {
      if (inside(i / 8 % 8 + k / 3 % 3 - 1) && inside(i % 8 + k % 3 - 1)) {
        x += at("conv1.weight", c, k / 9, k / 3 % 3, k % 3);
      }
    }
    x = (x - at("norm1.running_mean", c)) / std::sqrt(at("norm1.running_var", c) + 1e-5);
    features.push_back(std::fmax(x * at("norm1.weight", c) + at("norm1.bias", c), 0.0));
  }
  const std::array published{0.04971555,  -0.16849735, 0.05182848,  -0.18032673,
                             0.23138367,  0.05041867,  0.13005908,  -0.32202929,
                             -0.07915690, -0.03232457, -0.19790289, -0.17476529,
                             -0.19627589, -0.21757686, -0.31376451, 0.08377837};
  for (std::size_t row = 0; row < published.size(); ++row) {
    double y = at("fc1.bias", row);
    for (std::size_t i = 0; i < features.size(); ++i) y += at("fc1.weight", row, i) * features[i];
    CHECK(y == Approx(published[row]).margin(1e-6));
  }
}
