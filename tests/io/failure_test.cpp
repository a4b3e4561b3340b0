#include <tenon/io.hpp>

#include <fuzz/readers.hpp>
#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::testing;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
namespace fs = std::filesystem;

void check_rejections(const std::vector<Case>& cases, auto read) {
  const ScratchFolder folder;
  for (const Case& each : cases) {
    const auto path = folder.write("bad", each.content);
    const std::string message = file_error_of([&] { read(path); });
    CHECK_THAT(message, StartsWith(path.string() + ": ") && ContainsSubstring(each.cause));
    CHECK(message.size() < 1000);
  }
  CHECK_THAT(file_error_of([&] { read(folder.path() / "absent"); }),
             ContainsSubstring("absent: cannot open"));
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

/// Damages `original` in seeded ways. Both outcomes must occur, or the damage tests little.
void check_mutations(const std::string& original, bool (*feed)(Content)) {
  const auto feed_text = [feed](const std::string& text) {
    const std::vector<unsigned char> exact(text.begin(), text.end());  // so ASan sees an overrun
    return feed(exact);
  };
  REQUIRE(feed_text(original));
  for (std::size_t length = 0; length < original.size(); ++length) {
    REQUIRE(!feed_text(original.substr(0, length)));
  }

  const std::string syntax = "0123456789-,:[]{}()\"' ";
  std::mt19937 random{1};
  constexpr int rounds = 1000;
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    std::string content = original;
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      const std::size_t at = random() % content.size();
      switch (random() % 4) {
        case 0: content[at] = static_cast<char>(random()); break;
        case 1: content[at] = syntax[random() % syntax.size()]; break;
        case 2: std::swap(content[at], content[random() % content.size()]); break;
        default: content.insert(at, 1, '9').pop_back();
      }
    }
    if (feed_text(content)) ++accepted;
  }
  CHECK(accepted > 0);
  CHECK(accepted < rounds);
}

Workspace loaded(const std::string& content) {
  Workspace ws;
  load(ws, in_memory(content));
  return ws;
}

auto files_in(const ScratchFolder& folder) {
  return std::distance(fs::directory_iterator{folder.path()}, fs::directory_iterator{});
}

}  // namespace

TEST_CASE("a malformed safetensors file is refused by name and cause") {
  const auto file = [](const std::string& members, std::size_t data_bytes = 0) {
    return safetensors('{' + members + '}', std::string(data_bytes, '\2'));
  };
  const auto stamped = [&](const std::string& members) {
    return file(R"("__metadata__":{)" + members + '}');
  };
  const std::string a = entry("a", "F32", "2", "0,8");
  check_rejections(
      {{"", "truncated"},
       {little_endian(100, 8) + "{}", "ends within the header"},
       {little_endian(~0ULL, 8) + "{}", "the limit is 16777216"},
       {"PK\3\4 a pickle", "zip"},
       {safetensors(""), "not valid JSON"},
       {safetensors("{} x"), "not valid JSON"},
       {safetensors("{}" + bytes({0})), "zero byte"},
       {safetensors("{\"" + std::string(100'000, 'a')), "not valid JSON"},
       {file("\"\xff\":{}"), "not valid JSON"},
       {safetensors(std::string(1'000'000, '[')), "an array, not an object"},
       {safetensors(repeated(R"({"a":)", 100'000)), "cannot have an object"},
       {file(entry("a", "F32", "[2]", "0,8"), 8), "cannot have an array in 'shape'"},
       {file(a + ',' + a, 8), "'a' appears twice"},
       {file(R"("a":{"shape":[],"shape":[]})"), "'shape' twice"},
       {file(R"("a":{"dtype":"U8","shape":[]})"), "no 'data_offsets'"},
       {file(entry("a", "F32", "2", "0"), 8), "two data_offsets"},
       {file(entry("a", "F32", "-2", "0,8"), 8), "negative"},
       {file(entry("a", "F32", "2", "0,18446744073709551616"), 8), "18446744073709551616"},
       {file(entry("a", "F32", "2", "8,0"), 8), "ends before it begins"},
       {file(entry("a", "F32", "3", "0,8"), 8), "needs 12 bytes"},
       {file(entry("a", "F32", "4294967296,4294967296", "0,0")), "too large"},
       {file(entry("a", "F32", "0,1125899906842624", "0,0")), "2^48"},
       {file(entry("a", "U8", "1099511627776", "0,1099511627776")), "truncated: tensor 'a'"},
       {file(entry("a", "U8", repeated("1,", 64) + "1", "0,1"), 1), "more than 64 axes"},
       {file(entry("a", "U8", "1,1,1,1,1,1,1", "0,1"), 1), "at most 6 axes"},
       {file(a + ',' + entry("b", "F32", "2", "4,12"), 12), "'a' and 'b' overlap"},
       {file(a + ',' + entry("b", "F32", "", "12,16"), 16), "unused bytes before tensor 'b'"},
       {file(a, 9), "trailing bytes"},
       {file(entry("a", "C64", "", "0,8"), 8), "C64[], and Tenon cannot read"},
       {file(a + ',' + entry("b", "BOOL", "", "8,9"), 9), "does not fit bool"},
       {stamped(R"("epoch":3)"), "cannot have a number in 'epoch'"},
       {stamped(R"("tenon.version":"2","new":[])"), "format version 2"},
       {stamped(R"("tenon.version":"1.5")"), "not a number"},
       {stamped(R"("tenon.version":"1","tenon.kind":"x")"), "unknown kind 'x'"},
       {stamped(R"("tenon.version":"1","tenon.kind":"checkpoint")"), "lacks 'tenon.seed'"},
       {stamped(R"("tenon.version":"1","tenon.kind":"weights","tenon.role.a":"input")"),
        "unknown role"}},
      [](const fs::path& path) {
        Workspace ws;
        try {
          load(ws, path);
        } catch (const FileError&) {
          CHECK(ws.tensors().empty());
          throw;
        }
      });
}

TEST_CASE("a malformed .npy file is refused by name and cause") {
  check_rejections({{"", "truncated"},
                    {"1,2,3\n4,5,6\n", "not a .npy file"},
                    {"PK\3\4 an archive", ".npz"},
                    {"\x93NUMPY" + bytes({4, 0, 0, 0}), "version 4.0"},
                    {"\x93NUMPY" + bytes({1, 0, 9, 0}) + "{", "ends within the header"},
                    {"\x93NUMPY" + bytes({2, 0, 255, 255, 255, 255}), "the limit is 1048576"},
                    {npy("{'descr': '<f4"), "expected a string"},
                    {npy("{'descr': '<f4'}"), "needs descr, fortran_order and shape"},
                    {npy("{'shape': (), 'shape': ()}"), "'shape' twice"},
                    {npy("{'strides': ()}"), "unknown key 'strides'"},
                    {npy("{'fortran_order': 1}"), "True or False"},
                    {npy("{'descr': [('x', '<f4')]}"), "structured"},
                    {npy(npy_dict("|O", "")), "'|O' is not supported"},
                    {npy(npy_dict("", "")), "'' is not supported"},
                    {npy(npy_dict("<f4", "") + "x", "1234"), "expected its end"},
                    {npy(npy_dict("<f4", "-1,")), "expected an extent"},
                    {npy(npy_dict("<f4", std::string(100'000, '('))), "expected an extent"},
                    {npy(npy_dict("<f4", repeated("1,", 65))), "more than 64 axes"},
                    {npy(npy_dict("<f4", "4294967296, 4294967296")), "too large"},
                    {npy(npy_dict("<f4", "1099511627776,")), "truncated"},
                    {npy(npy_dict("<f4", ""), "12345"), "trailing bytes"}},
                   [](const fs::path& path) { read_npy<float>(path); });
}

TEST_CASE("each reader refuses every truncation, and survives damage") {
  check_mutations(content_of(fixture("version1_checkpoint.safetensors")), feed_weights);
  check_mutations(content_of(fixture("dtypes.safetensors")), feed_weights);
  check_mutations(content_of(fixture("views.pkl")), feed_pickle);
  check_mutations(content_of(fixture("training.pkl")), feed_pickle);
  check_mutations(content_of(fixture("fortran.npy")), feed_npy);
  check_mutations(idx(0x0d, {2, 3}, std::string(24, '\0')), feed_idx);
  check_mutations(bytes({19, 99}) + std::string(3072, 'x'), feed_cifar);
  const std::string inputs = npy(npy_dict("<f4", "2, 1"), std::string(8, '\0'));
  const std::string labels = npy(npy_dict("|u1", "2,"), "ab");
  check_mutations(inputs + labels + inputs + labels, feed_npy_data_set);
}

TEST_CASE("a save names the path that it cannot write") {
  const ScratchFolder folder;
  CHECK_THAT(file_error_of([&] { save(Workspace{}, folder.path() / "absent" / "model"); }),
             ContainsSubstring("model: cannot write"));
  CHECK_THAT(file_error_of([&] { save(Workspace{}, folder.path()); }),
             ContainsSubstring("not a regular file"));
  CHECK(files_in(folder) == 0);
}

TEST_CASE("a save never replaces a file with nothing") {
  const ScratchFolder folder;
  const auto path = folder.write("model", "old");
  Workspace moved = loaded(content_of(fixture("version1_weights.safetensors")));
  const Workspace owner = std::move(moved);
  Workspace state_only;
  load(state_only, fixture("version1_checkpoint.safetensors"),
       {.rename = [](const std::string& name) { return name == "memory" ? name : ""; }});
  xt::xarray<float> tensor{1, 2};
  const auto taken = std::move(tensor);
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK_THAT(file_error_of([&] { save(moved, path); }), ContainsSubstring("moved from"));
  CHECK_THROWS_AS(save_checkpoint(moved, path), FileError);
  CHECK_THROWS_AS(write_npy(path, tensor), FileError);
  // NOLINTEND(bugprone-use-after-move)
  CHECK_THROWS_AS(save(Workspace{}, path), FileError);
  CHECK_THAT(file_error_of([&] { save(state_only, path); }), ContainsSubstring("no parameters"));
  CHECK(content_of(path) == "old");
  CHECK(files_in(folder) == 1);

  save_checkpoint(state_only, path);
  CHECK(loaded(content_of(path)).value("memory")(1) == 5);
}

TEST_CASE("every reader tells a Git LFS pointer and a web page") {
  const ScratchFolder folder;
  for (const Case& each : failed_downloads()) {
    const auto check = [&](const std::string& name, auto read) {
      const auto path = folder.write(name, each.content);
      CHECK_THAT(file_error_of([&] { read(path); }),
                 ContainsSubstring(name + ": ") && ContainsSubstring(each.cause));
      remove(path);
    };
    Workspace ws;
    check("model.safetensors", [&](const fs::path& path) { load(ws, path); });
    check("model.safetensors.index.json", [&](const fs::path&) { load(ws, folder.path()); });
    const auto index = folder.write("index.json", R"({"weight_map": {"w": "shard"}})");
    check("shard", [&](const fs::path&) { load(ws, index); });
    check("x.npy", [](const fs::path& path) { read_npy<float>(path); });
    check("x_train.npy", [&](const fs::path&) { datasets::load_npy(folder.path()); });
    check("train-images-idx3-ubyte.gz",
          [&](const fs::path&) { datasets::load_mnist(folder.path()); });
    check("data_batch_1.bin", [&](const fs::path&) { datasets::load_cifar10(folder.path()); });
    CHECK_THAT(file_error_of([&] { loaded(each.content); }), ContainsSubstring(each.cause));
#ifdef TENON_WITH_ZLIB
    const auto zipped = folder.write("idx.gz", gzip(each.content));
    CHECK_THAT(file_error_of([&] { datasets::read_idx<float>(zipped); }),
               ContainsSubstring(each.cause));
#endif
  }
}

TEST_CASE("a header whose length reads as '<' is no web page") {
  std::string header = '{' + entry("a", "U8", "", "0,1") + '}';
  header.resize('<' + 256 * 'h', ' ');
  CHECK(loaded(safetensors(header, "x")).value<std::uint8_t>("a").item() == 'x');
}

TEST_CASE("saves at the same time leave each other's temporary files alone") {
  const ScratchFolder folder;
  detail::AtomicFile slow{folder.path() / "slow"};
  slow.write("whole");
  std::vector<std::string> errors(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(errors.size());
    for (std::string& error : errors) {
      threads.emplace_back([&folder, &error] {
        error = file_error_of([&] {
          for (int i = 0; i < 20; ++i) write_npy(folder.path() / "same", std::vector(1000, i));
        });
      });
    }
  }
  slow.commit();
  CHECK(errors == std::vector<std::string>(4, "nothing was thrown"));
  CHECK(content_of(folder.path() / "slow") == "whole");
  CHECK(elements(read_npy<int>(folder.path() / "same")) == std::vector(1000, 19));
  CHECK(files_in(folder) == 2);
}

TEST_CASE("another host's temporary file is removed only once it has lain idle") {
  const ScratchFolder folder;
  const auto fresh = folder.write("tenon-1-2.tmp", "");
  const auto idle = folder.write("tenon-1-3.tmp", "");
  const auto users = folder.write("tenon-my-notes.tmp", "");
  for (const auto& path : {idle, users}) {
    last_write_time(path, last_write_time(path) - std::chrono::hours(1));
  }
  write_npy(folder.path() / "x", std::vector{1});
  CHECK(exists(fresh));
  CHECK(!exists(idle));
  CHECK(exists(users));
}

TEST_CASE("a save does not replace a read-only file") {
  const ScratchFolder folder;
  const auto path = folder.write("best", "old");
  fs::permissions(path, fs::perms::owner_read);
  CHECK_THAT(file_error_of([&] { write_npy(path, std::vector{1}); }),
             ContainsSubstring("best: cannot write: the file is read-only"));
  CHECK(content_of(path) == "old");
}

TEST_CASE("any UTF-8 name is saved, but for the one that the format reserves") {
  const ScratchFolder folder;
  const auto path = folder.path() / "model";
  const auto save_as = [&](const std::string& name) {
    Workspace ws;
    load(ws, in_memory(safetensors('{' + entry("a", "U8", "", "0,1") + '}', "x")),
         {.rename = [&](const std::string&) { return name; }});
    save(ws, path);
  };
  save_as("gr\xc3\xb6\"\\\n");
  CHECK_THAT(file_error_of([&] { save_as("\xff"); }), ContainsSubstring("UTF-8"));
  CHECK_THAT(file_error_of([&] { save_as("__metadata__"); }), ContainsSubstring("cannot write"));
  CHECK(loaded(content_of(path)).has_tensor("gr\xc3\xb6\"\\\n"));
}

#ifdef _WIN32

extern "C" __declspec(dllimport) unsigned char __stdcall CreateSymbolicLinkW(const wchar_t*,
                                                                             const wchar_t*,
                                                                             unsigned long);

TEST_CASE("a save through a link replaces its target") {
  constexpr unsigned long without_privilege = 2;
  const ScratchFolder folder;
  const auto target = folder.write("target", "old");
  const auto link = folder.path() / "link";
  CreateSymbolicLinkW(link.c_str(), L"target", without_privilege);
  if (!exists(link)) SKIP("this system makes no symbolic links");
  save(loaded(content_of(fixture("version1_weights.safetensors"))), link);
  CHECK(loaded(content_of(target)).value("gain").item() == 2);
  CHECK(files_in(folder) == 2);
}

#else

TEST_CASE("a save through a link keeps the link, and the file's permissions") {
  const ScratchFolder folder;
  const auto target = folder.write("target", "old");
  const auto mode = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(target, mode);
  fs::create_symlink("target", folder.path() / "link");
  const std::string weights = content_of(fixture("version1_weights.safetensors"));
  save(loaded(weights), folder.path() / "link");
  CHECK(loaded(content_of(target)).value("gain").item() == 2);
  CHECK(fs::status(target).permissions() == mode);
  CHECK(files_in(folder) == 2);

  remove(target);
  save(loaded(weights), folder.path() / "link");
  CHECK(is_symlink(folder.path() / "link"));
  CHECK(loaded(content_of(target)).value("gain").item() == 2);

  remove(target);
  fs::create_symlink("link", target);
  CHECK_THAT(file_error_of([&] { save(loaded(weights), target); }),
             ContainsSubstring("levels of symbolic links"));
}

TEST_CASE(
    "a save that fails or is killed part-way leaves the old file whole, and no pile of others") {
  const ScratchFolder folder;
  const auto path = folder.write("model", "old");
  const Workspace ws = loaded(
      safetensors('{' + entry("a", "U8", "100000", "0,100000") + '}', std::string(100'000, 'x')));
  constexpr int threw = 7;
  // The wait status of a child that writes, and gets SIGXFSZ when a file outgrows 50,000 bytes.
  const auto run_out_of_room = [](void (*on_signal)(int), auto write) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      const rlimit limit{50'000, 50'000};
      setrlimit(RLIMIT_FSIZE, &limit);
      std::signal(SIGXFSZ, on_signal);
      std::_Exit(accepts(write) ? 0 : threw);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
  };
  const auto check_both_ways = [&](auto write) {
    const int failed = run_out_of_room(SIG_IGN, write);
    CHECK(WEXITSTATUS(failed) == threw);
    CHECK(files_in(folder) == 1);
    for (int kills = 0; kills < 3; ++kills) {
      const int killed = run_out_of_room([](int) { std::raise(SIGKILL); }, write);
      CHECK(WTERMSIG(killed) == SIGKILL);
      CHECK(files_in(folder) == 2);
    }
    CHECK(content_of(path) == "old");
  };
  check_both_ways([&] { save(ws, path); });
  check_both_ways([&] { write_npy(path, ws.value<std::uint8_t>("a")); });
  save(ws, folder.path() / "another");
  CHECK(files_in(folder) == 2);
}

#endif
