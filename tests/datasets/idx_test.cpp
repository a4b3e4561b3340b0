#include <tenon/datasets/idx.hpp>

#include <datasets/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace {

using Catch::Matchers::ContainsSubstring;
using tenon::datasets::read_idx;
using namespace tenon::testing;

template <class T>
xt::xarray<T> parse(const std::string& content) {
  const ScratchFolder folder;
  return read_idx<T>(folder.write("sample", content));
}

template <class T>
std::vector<T> values(const std::string& content) {
  const auto tensor = parse<T>(content);
  return {tensor.data(), tensor.data() + tensor.size()};
}

template <class T = float>
std::string rejection(const std::string& content) {
  auto message = file_error_of([&] { parse<T>(content); });
  CHECK_THAT(message, ContainsSubstring("sample: "));
  return message;
}

std::string two_by_three() { return idx(0x08, {2, 3}, bytes({1, 2, 3, 4, 5, 255})); }

}  // namespace

TEST_CASE("an IDX file gives its shape and its elements in row-major order") {
  const auto tensor = parse<int>(two_by_three());
  CHECK(tensor.shape() == xt::svector<std::size_t>{2, 3});
  CHECK(tensor(0, 2) == 3);
  CHECK(tensor(1, 2) == 255);

  CHECK(parse<int>(idx(0x08, {}, bytes({7}))).dimension() == 0);
  CHECK(values<int>(idx(0x08, {}, bytes({7}))) == std::vector{7});
  CHECK(parse<int>(idx(0x08, {0, 5}, "")).shape() == xt::svector<std::size_t>{0, 5});
}

TEST_CASE("all six IDX element types are big-endian") {
  CHECK(values<int>(idx(0x08, {2}, bytes({1, 0xfe}))) == std::vector{1, 254});
  CHECK(values<int>(idx(0x09, {2}, bytes({1, 0xfe}))) == std::vector{1, -2});
  CHECK(values<int>(idx(0x0b, {2}, bytes({1, 2, 0xff, 0xfe}))) == std::vector{258, -2});
  CHECK(values<int>(idx(0x0c, {2}, bytes({1, 2, 3, 4, 0xff, 0xff, 0xff, 0xfe}))) ==
        std::vector{0x01020304, -2});
  CHECK(values<float>(idx(0x0d, {1}, bytes({0xbf, 0xc0, 0, 0}))) == std::vector{-1.5f});
  CHECK(values<double>(idx(0x0e, {1}, bytes({0x3f, 0xb9, 0x99, 0x99, 0x99, 0x99, 0x99, 0x9a}))) ==
        std::vector{0.1});
}

TEST_CASE("a value must fit the requested type") {
  const auto misfit = ContainsSubstring("does not fit");
  CHECK_THAT(rejection<std::int8_t>(two_by_three()), ContainsSubstring("element 5 is 255"));
  CHECK_THAT(rejection<bool>(two_by_three()), ContainsSubstring("element 1 is 2"));
  CHECK_THAT(rejection<std::uint64_t>(idx(0x09, {1}, bytes({0xff}))), misfit);
  CHECK_THAT(rejection<int>(idx(0x0d, {1}, bytes({0x3f, 0xc0, 0, 0}))), ContainsSubstring("1.5"));

  const auto nan = idx(0x0e, {1}, bytes({0x7f, 0xf8, 0, 0, 0, 0, 0, 0}));
  CHECK(std::isnan(values<float>(nan)[0]));
  CHECK_THAT(rejection<int>(nan), misfit);
  CHECK_THAT(rejection<float>(idx(0x0e, {1}, bytes({0x7f, 0, 0, 0, 0, 0, 0, 0}))), misfit);

  const auto two_to_the_63 = idx(0x0d, {1}, bytes({0x5f, 0, 0, 0}));
  CHECK_THAT(rejection<std::int64_t>(two_to_the_63), misfit);
  CHECK(values<std::uint64_t>(two_to_the_63)[0] == std::uint64_t{1} << 63);
}

TEST_CASE("a path that is no file is named") {
  const ScratchFolder folder;
  CHECK_THAT(file_error_of([&] { read_idx<float>(folder.path() / "absent"); }),
             ContainsSubstring("absent: cannot open"));
  CHECK_THAT(file_error_of([&] { read_idx<float>(folder.path()); }),
             ContainsSubstring("not a regular file"));
}

TEST_CASE("a malformed IDX file is rejected with its cause") {
  const auto whole = two_by_three();
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_THAT(rejection(whole.substr(0, length)), ContainsSubstring("truncated"));
  }

  CHECK_THAT(rejection(whole + 'x'), ContainsSubstring("trailing bytes"));
  CHECK_THAT(rejection("<html>404</html>"), ContainsSubstring("not an IDX file"));
  CHECK_THAT(rejection(idx(0x0a, {1}, "x")), ContainsSubstring("unknown element type 10"));
  CHECK_THAT(rejection(idx(0x08, {0xffffffff, 784}, "x")), ContainsSubstring("[4294967295, 784]"));
  CHECK_THAT(rejection(idx(0x08, {65536, 65536, 65536, 65536}, "")),
             ContainsSubstring("too large"));
  CHECK_THAT(rejection(idx(0x08, {0, 0xffffffff, 0xffffffff}, "")), ContainsSubstring("too large"));
}

#ifdef TENON_WITH_ZLIB

TEST_CASE("gzip is recognised by content, in one member or several") {
  const auto plain = two_by_three();
  CHECK(values<int>(gzip(plain)) == values<int>(plain));
  CHECK(values<int>(gzip(plain.substr(0, 5)) + gzip(plain.substr(5))) == values<int>(plain));

  const ScratchFolder folder;
  CHECK(read_idx<int>(folder.write("plain.gz", plain)).size() == 6);
}

TEST_CASE("a file longer than the read buffer is read whole") {
  std::string body;
  std::vector<int> expected;
  for (int i = 0; i < 100'000; ++i) {
    expected.push_back(i % 30'011);
    body += bytes({expected.back() / 256, expected.back() % 256});
  }
  const auto plain = idx(0x0b, {100'000}, body);
  CHECK(values<int>(plain) == expected);
  CHECK(values<int>(gzip(plain)) == expected);
  CHECK(values<int>(gzip(plain, Z_NO_COMPRESSION)) == expected);
}

TEST_CASE("the most compressible content is not mistaken for an absurd header") {
  const auto zeros = idx(0x08, {1 << 22}, std::string(1 << 22, '\0'));
  CHECK(parse<std::uint8_t>(gzip(zeros)).size() == 1 << 22);
}

TEST_CASE("a malformed gzip file is rejected with its cause") {
  const auto whole = gzip(two_by_three());
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_THAT(rejection(whole.substr(0, length)), ContainsSubstring("truncated"));
  }

  auto wrong_checksum = whole;
  wrong_checksum[whole.size() - 8] ^= 1;
  CHECK_THAT(rejection(wrong_checksum), ContainsSubstring("corrupt gzip"));
  CHECK_THAT(rejection(whole + 'x'), ContainsSubstring("trailing bytes"));
  CHECK_THAT(rejection(gzip(two_by_three() + 'x')), ContainsSubstring("trailing bytes"));
  CHECK_THAT(rejection(gzip(idx(0x08, {7}, "short"))), ContainsSubstring("truncated"));
}

#else

TEST_CASE("without zlib, a gzip file is rejected with the remedy") {
  CHECK_THAT(rejection(bytes({0x1f, 0x8b, 8, 0})), ContainsSubstring("TENON_WITH_ZLIB"));
}

#endif
