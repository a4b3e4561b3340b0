// Compiled alone, since its macros must come before the headers.

// The macros come first, as they do after <windows.h>.
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define small char
#define near
#define far

#include <tenon/io.hpp>

#undef min
#undef max
#undef small
#undef near
#undef far

#include <io/files.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

namespace {

using namespace tenon;
using namespace tenon::testing;
using Catch::Matchers::ContainsSubstring;
using Lengths = xt::svector<std::size_t>;

std::vector<float> counting(std::size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.F);
  return values;
}

template <class T>
xt::xarray<T> parse(const std::string& content) {
  return read_npy<T>(ScratchFolder{}.write("a.npy", content));
}

std::string written(const auto& tensor) {
  const ScratchFolder folder;
  write_npy(folder.path() / "a.npy", tensor);
  return content_of(folder.path() / "a.npy");
}

}  // namespace

TEST_CASE("every form that NumPy writes gives the same tensor") {
  for (const std::string name :
       {"plain", "fortran", "version2", "version3", "big_endian_f2", "big_endian_i8"}) {
    INFO(name);
    const auto tensor = read_npy<float>(fixture(name + ".npy"));
    CHECK(tensor.shape() == Lengths{2, 3, 4});
    CHECK(elements(tensor) == counting(24));
  }
  const auto scalar = read_npy<double>(fixture("scalar.npy"));
  CHECK(scalar.dimension() == 0);
  CHECK(scalar() == 0.1);
  CHECK(read_npy<float>(fixture("empty.npy")).shape() == Lengths{0, 3});
  CHECK(elements(read_npy<bool>(fixture("flags.npy"))) == std::vector{true, false, true});
}

TEST_CASE("a .npy header may be long, reordered, or from Python 2") {
  const std::string header = R"({"shape":(2L,),"fortran_order":True,"descr":"i1"})";
  CHECK(elements(parse<float>(npy(header + std::string(70'000, ' '), bytes({0xff, 2})))) ==
        std::vector{-1.F, 2.F});
}

TEST_CASE("every float16 has the value that IEEE 754 gives it") {
  std::string data;
  for (unsigned bits = 0; bits < 65536; ++bits) data += little_endian(bits, 2);
  const auto values = parse<double>(npy(npy_dict("<f2", "65536,"), data));
  int wrong = 0;
  for (int bits = 0; bits < 65536; ++bits) {
    const int exponent = bits / 1024 % 32;
    const int fraction = bits % 1024;
    const double value = values.flat(std::size_t(bits));
    const bool right = exponent == 31 ? (fraction == 0 ? std::isinf(value) : std::isnan(value))
                       : exponent == 0
                           ? std::abs(value) == std::ldexp(fraction, -24)
                           : std::abs(value) == std::ldexp(1024 + fraction, exponent - 25);
    if (!right || std::signbit(value) != (bits >= 32768)) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a value in a .npy file must fit the requested type") {
  constexpr auto largest = std::numeric_limits<std::int64_t>::max();
  CHECK(parse<std::int64_t>(npy(npy_dict("<u8", ""), little_endian(largest, 8)))() == largest);
  const auto misfit = ContainsSubstring("does not fit the requested type");
  CHECK_THROWS_WITH(parse<std::int64_t>(npy(npy_dict("<u8", ""), little_endian(1ULL << 63, 8))),
                    misfit);
  CHECK_THROWS_WITH(parse<std::int64_t>(npy(npy_dict("<f2", ""), bytes({0, 0x38}))), misfit);
  CHECK_THROWS_WITH(parse<bool>(npy(npy_dict("|b1", ""), bytes({2}))), misfit);
  CHECK_THROWS_WITH(parse<float>(npy(npy_dict(">f8", ""), little_endian(0x7f, 8))), misfit);
}

TEST_CASE("write_npy writes the bytes that NumPy does") {
  const auto plain = read_npy<float>(fixture("plain.npy"));
  const std::string expected = content_of(fixture("plain.npy"));
  CHECK(written(plain) == expected);
  CHECK(written(xt::xarray<float, xt::layout_type::column_major>(plain)) == expected);
  CHECK(written(plain * 1.F) == expected);
  CHECK(written(TensorView<float>{plain.data(), detail::Dims{3, {2, 3, 4}}}) == expected);
  CHECK(written(xt::xarray<double>(0.1)) == content_of(fixture("scalar.npy")));
  CHECK(written(xt::xarray<std::int32_t>::from_shape({0, 3})) == content_of(fixture("empty.npy")));
  CHECK(written(std::vector{true, false, true}) == content_of(fixture("flags.npy")));
}

TEST_CASE("a .npy file of many chunks keeps every element") {
  CHECK(elements(parse<float>(written(counting(40'000)))) == counting(40'000));
}
