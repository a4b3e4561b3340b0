#include <tenon/core/name.hpp>
#include <tenon/core/philox.hpp>
#include <tenon/core/tensor_type.hpp>
#include <tenon/core/view.hpp>

#include <support/checks.hpp>

#include <array>
#include <cstdint>
#include <ranges>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>

namespace {

using namespace tenon;
using namespace tenon::checks;

template <Name N>
constexpr auto weight_of = "model." + N + ".weight";

constexpr std::array numbers{0.0f, 1.0f, 2.0f, 3.0f, 4.0f, 5.0f};

}  // namespace

TEST_CASE("a TensorType describes itself") {
  using Matrix = TensorType<float, 3, 4>;
  STATIC_CHECK(Matrix::element_type() == ElementType::float32);
  STATIC_CHECK(Matrix::rank() == 2);
  STATIC_CHECK(Matrix::volume() == 12);
  STATIC_CHECK(Matrix::shape() == std::array<std::size_t, 2>{3, 4});
  STATIC_CHECK(TensorType<double>::rank() == 0);
  STATIC_CHECK(TensorType<double>::volume() == 1);
  STATIC_CHECK(TensorType<bool, 2, 0>::volume() == 0);
  STATIC_CHECK(TensorType<std::uint8_t, 1, 2, 3, 4, 5, 6>::volume() == 720);
  CHECK(Matrix::to_string() == "float[3, 4]");
  CHECK(TensorType<std::int64_t>::to_string() == "int64[]");
}

TEST_CASE("a bounded extent is a * n + b") {
  using Batch = TensorType<std::int32_t, upto<8>, 2 * upto<8> + 1>;
  STATIC_CHECK(Batch::volume() == std::size_t{8} * 17);
  STATIC_CHECK(Batch::shape()[0] == upto<8>);
  STATIC_CHECK(Batch::shape()[1].at(3) == 7);
  STATIC_CHECK((upto<8> + 3) - upto<8> == Extent(3));
  STATIC_CHECK(upto<8> != upto<9>);
  CHECK(Batch::to_string() == "int32[upto<8>, 2 * upto<8> + 1]");
}

TEST_CASE("names join at compile time") {
  STATIC_CHECK(weight_of<"fc"> == "model.fc.weight");
  STATIC_CHECK(Name("a") + Name("") + Name("b") == "ab");
  STATIC_CHECK(Name("ab") != "a");
}

TEST_CASE("every failure is an Error") {
  STATIC_CHECK(std::derived_from<Error, std::runtime_error>);
  STATIC_CHECK(std::derived_from<DataError, Error>);
  STATIC_CHECK(std::derived_from<GraphError, Error>);
  STATIC_CHECK(std::derived_from<WorkspaceError, Error>);
}

TEST_CASE("Philox gives Random123's known answer") {
  STATIC_CHECK(detail::philox<std::uint64_t>(0, 0, 0) == 0xe169c58d'6627e8d5);
}

TEST_CASE("a view indexes row-major and checks its indices") {
  const TensorView<float, 2> view(numbers.data(), detail::Dims{2, {2, 3}});
  STATIC_CHECK(std::ranges::contiguous_range<TensorView<float, 2>>);
  CHECK(view.data() == numbers.data());
  CHECK(shape_of(view) == Sizes{2, 3});
  CHECK(elements(view) == elements(numbers));
  CHECK(view(1, 0) == 3);
  CHECK(view(std::size_t{0}, std::uint8_t{2}) == 2);
  CHECK_THAT(message_of<DataError>([&] { view(2, 0); }), ContainsSubstring("axis 0 of length 2"));
  CHECK_THAT(message_of<DataError>([&] { view(0, -1); }), ContainsSubstring("index -1"));
  CHECK_THAT(message_of<DataError>([&] { view.item(); }), ContainsSubstring("6 elements"));
}

TEST_CASE("a view gives a shape to the caller's memory, if that fits") {
  const TensorView<float, 2> view(numbers, {3, 2});
  CHECK(view(2, 0) == 4);
  CHECK(view[5] == 5);
  CHECK(std::span<const float>(TensorView<float>(numbers, {1, 6})).data() == numbers.data());
  CHECK_FALSE(view.empty());
  CHECK_THAT(message_of<DataError>([&] { view[6]; }), ContainsSubstring("index 6"));
  CHECK_THAT(message_of<DataError>([] { return TensorView<float, 2>(numbers, {6}); }),
             ContainsSubstring("a shape of 1 axes for a view of 2"));
  CHECK_THAT(
      message_of<DataError>([] { return TensorView<float>(numbers, {1, 1, 1, 1, 1, 1, 6}); }),
      ContainsSubstring("at most 6"));
  constexpr std::size_t wraps_to_six = (SIZE_MAX >> 1) + 4;
  CHECK_THAT(message_of<DataError>([] { return TensorView<float>(numbers, {2, wraps_to_six}); }),
             ContainsSubstring("its 6 elements"));
}

TEST_CASE("a view gives the length of one axis") {
  const TensorView<float, 2> view(numbers, {2, 3});
  CHECK(view.shape(0) == 2);
  CHECK(view.shape(std::size_t{1}) == 3);
  CHECK(view.shape(-2) == 2);
  CHECK(TensorView<float>(numbers, {1, 6}).shape(-1) == 6);
  CHECK(message_of<DataError>([&] { view.shape(2); }) == "a view of rank 2 has no axis 2");
  CHECK(message_of<DataError>([&] { view.shape(-3); }) == "a view of rank 2 has no axis -3");
  CHECK_THROWS_AS(TensorView<float>(numbers, {6}).shape(1), DataError);
}

TEST_CASE("to_vector copies a view's elements") {
  Floats memory{1, 2, 3, 4};
  const Floats copy = TensorView<float, 2>(memory, {2, 2}).to_vector();
  memory[0] = 9;
  CHECK(copy == Floats{1, 2, 3, 4});
  CHECK(TensorView<bool>(std::array{true, false}, {2}).to_vector() == std::vector{true, false});
  CHECK(TensorView<float>().to_vector().empty());
}

TEST_CASE("a view prints as nested lists") {
  const auto text = [](const auto& view) { return (std::ostringstream() << view).str(); };
  CHECK(text(TensorView<float, 2>(numbers, {2, 3})) == "[[0, 1, 2], [3, 4, 5]]");
  CHECK(text(TensorView<float, 0>(std::span(numbers).last(1), {})) == "5");
  CHECK(text(TensorView<float>({}, {2, 0})) == "[[], []]");
  CHECK(text(TensorView<std::uint8_t>(std::array<std::uint8_t, 1>{65}, {1})) == "[65]");
}

TEST_CASE("a view of dynamic rank checks the number of indices") {
  const TensorView<float> view(numbers.data(), TensorType<float, 3, 2>::info.shape.largest());
  CHECK(shape_of(view) == Sizes{3, 2});
  CHECK(view(2, 1) == 5);
  CHECK_THROWS_AS(view(1), DataError);
  const TensorView<float> scalar(&numbers[4], detail::Dims{});
  CHECK(scalar.item() == 4);
  CHECK(scalar() == 4);
}
