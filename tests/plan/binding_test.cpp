#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xfixed.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xstrided_view.hpp>
#include <xtensor/views/xview.hpp>

#include <array>
#include <cstdint>
#include <numeric>
#include <span>

namespace {

using namespace tenon;
using namespace tenon::checks;
using Matrix = xt::xtensor<float, 2>;

constexpr auto x = input<"x", float, upto<4>, 2>;
constexpr auto square_input = input<"square", float, 2, 2>;
constexpr auto a = state<"a", float, 2, 2>;

template <class Target>
concept Writable = requires(Target&& target) { into(std::forward<Target>(target)); };

}  // namespace

TEST_CASE("every kind of host memory binds without a copy") {
  Workspace ws;
  auto plan = compile<x * 2>(ws);
  // The memory changes after it is bound, so a binding that copied would give the old result.
  const auto check_binds = [&](const auto& source, float& first) {
    const auto binding = x = source;
    first = 10;
    const auto result = plan(binding);
    CHECK(shape_of(result) == Sizes{2, 2});
    CHECK(elements(result) == Floats{20, 4, 6, 8});
    first = 1;
  };
  Matrix tensor{{1, 2}, {3, 4}};
  xt::xarray<float> dynamic{{1, 2}, {3, 4}};
  xt::xtensor_fixed<float, xt::xshape<2, 2>> fixed{{1, 2}, {3, 4}};
  xt::xtensor<float, 3> stack{{{0, 0}, {0, 0}}, {{1, 2}, {3, 4}}};
  Matrix tall{{0, 0}, {1, 2}, {3, 4}, {0, 0}};
  Floats vector{1, 2, 3, 4};
  std::array<float, 4> array{1, 2, 3, 4};
  float raw[] = {1, 2, 3, 4};
  constexpr std::array<std::size_t, 2> shape{2, 2};
  check_binds(tensor, tensor(0, 0));
  check_binds(dynamic, dynamic(0, 0));
  check_binds(fixed, fixed(0, 0));
  check_binds(xt::adapt(vector, shape), vector[0]);
  check_binds(xt::adapt(array.data(), 4, xt::no_ownership(), shape), array[0]);
  check_binds(xt::view(stack, 1), stack(1, 0, 0));
  check_binds(xt::view(tall, xt::range(1, 3), xt::all()), tall(1, 0));
  check_binds(xt::strided_view(tall, {xt::range(1, 3), xt::all()}), tall(1, 0));
  check_binds(vector, vector[0]);
  check_binds(array, array[0]);
  check_binds(raw, raw[0]);
  check_binds(std::span<const float>(vector), vector[0]);
  CHECK(elements(plan(x = {1, 2})) == Floats{2, 4});
  CHECK(elements(plan(x = Matrix{{1, 2}})) == Floats{2, 4});
  CHECK(elements(plan(x = xt::view(tall, xt::range(2, 3)))) == Floats{6, 8});
}

TEST_CASE("numbers bind to scalar inputs of every element type") {
  constexpr auto real = input<"real", float>;
  constexpr auto byte = input<"byte", std::uint8_t>;
  constexpr auto flag = input<"flag", bool>;
  Workspace ws;
  auto plan = compile<where(flag, real, cast<float>(byte))>(ws);
  CHECK(plan(real = 0.5, byte = 200, flag = true).item() == 0.5f);
  CHECK(plan(flag = false, byte = 200, real = 3).item() == 200);
  CHECK(plan(real = xt::xtensor<float, 0>(4.0f), byte = {1}, flag = {true}).item() == 4);
  CHECK_THAT(message_of<DataError>([&] { plan(real = 0, byte = 256, flag = true); }),
             ContainsSubstring("'byte'"));
}

TEST_CASE("as_xtensor shares a view's memory, and evaluate owns its results") {
  Workspace ws;
  auto plan = compile<x * 2>(ws);
  const auto view = plan(x = {1, 2, 3, 4, 5, 6});
  const auto adapted = as_xtensor(view);
  CHECK(adapted.data() == view.data());
  CHECK(shape_of(adapted) == Sizes{3, 2});
  CHECK(adapted(2, 0) == 10);
  const auto owned = evaluate<x * 2>(x = adapted);
  STATIC_CHECK(std::same_as<decltype(owned), const Matrix>);
  CHECK(elements(owned) == Floats{4, 8, 12, 16, 20, 24});
  CHECK(shape_of(evaluate<x * 2>(x = Floats{})) == Sizes{0, 2});
}

TEST_CASE("into writes to the caller's memory, and only the rows in use") {
  STATIC_CHECK(Writable<Floats&> && Writable<std::span<float>>);
  STATIC_CHECK(!Writable<Floats> && !Writable<const Floats&> && !Writable<std::span<const float>>);
  Workspace ws;
  auto plan = compile<x * 2, sum(x), x * 2>(ws);
  Floats roomy(8, -1);
  float total = 0;
  const auto results = plan(into<1>(std::span(&total, 1)), x = {1, 2}, into<0>(roomy));
  CHECK(std::get<0>(results).data() == roomy.data());
  CHECK(roomy == Floats{2, 4, -1, -1, -1, -1, -1, -1});
  CHECK(total == 3);
  CHECK(elements(std::get<2>(results)) == Floats{2, 4});

  Matrix table{{0, 0}, {0, 0}, {0, 0}};
  plan(x = {3, 4}, into<2>(xt::view(table, xt::range(1, 2))));
  CHECK(elements(table) == Floats{0, 0, 6, 8, 0, 0});
  CHECK(roomy[0] == 2);
  CHECK(total == 3);
  CHECK_THAT(message_of<DataError>([&] { plan(x = {3, 4}, into<0>(table)); }),
             ContainsSubstring("output 0") && ContainsSubstring("float[3, 2]"));
  CHECK_THAT(message_of<DataError>([&] { plan(x = {3, 4}, into<0>(roomy), into<2>(roomy)); }),
             ContainsSubstring("overlapping"));
}

TEST_CASE("inputs, outputs and variables need no alignment") {
  constexpr auto signal = input<"signal", float, upto<70>>;
  constexpr auto gain = parameter<"gain", float, 70>;
  Workspace ws;
  auto plan = compile<signal * 2, assign(gain, gain + 1)>(ws);
  Floats in(71);
  Floats weights(71);
  std::iota(in.begin(), in.end(), -1.0f);
  ws.set_buffer(gain, std::span(weights).subspan(1));
  for (std::size_t n = 1; n <= 70; ++n) {
    Floats out(n + 2, -1);
    Floats expected = out;
    for (std::size_t i = 0; i < n; ++i) expected[i + 1] = 2 * float(i);
    plan(signal = std::span(in).subspan(1, n), into(std::span(out).subspan(1, n)));
    CHECK(out == expected);
  }
  Floats expected(71, 70);
  expected[0] = 0;
  CHECK(weights == expected);
}

TEST_CASE("an assign may read its variable at other elements") {
  constexpr auto b = state<"b", float, 2, 2>;
  constexpr auto c = state<"c", float, 2, 2>;
  constexpr auto d = state<"d", float, 2, 2>;
  constexpr auto line = state<"line", float, 40>;
  Workspace ws;
  auto plan =
      compile<assign(a, a + transpose(a)), assign(b, matmul(b, b)), assign(c, c - sum(c)),
              assign(d, d - slice<0, 0, 1>(d)), assign(line, pad<1, 0>(slice<0, 0, 39>(line)))>(ws);
  for (const char* name : {"a", "b", "c", "d"}) ws.set(name, Floats{1, 2, 3, 4});
  Floats ramp(41);
  std::iota(ramp.begin(), ramp.end(), 0.0f);
  ws.set(line, std::span(ramp).last(40));
  plan();
  CHECK(elements(ws.value(a)) == Floats{2, 5, 5, 8});
  CHECK(elements(ws.value(b)) == Floats{7, 10, 15, 22});
  CHECK(elements(ws.value(c)) == Floats{-9, -8, -7, -6});
  CHECK(elements(ws.value(d)) == Floats{0, 0, 2, 2});
  CHECK(elements(ws.value(line)) == elements(std::span(ramp).first(40)));
}

TEST_CASE("an output may be an input") {
  Workspace ws;
  auto plan = compile<square_input + transpose(square_input)>(ws);
  Floats memory{1, 2, 3, 4};
  SECTION("in the same memory") {
    plan(square_input = memory, into(memory));
    CHECK(memory == Floats{2, 5, 5, 8});
  }
  SECTION("in overlapping memory") {
    memory.push_back(0);
    plan(square_input = std::span(memory).first(4), into(std::span(memory).last(4)));
    CHECK(memory == Floats{1, 2, 5, 5, 8});
  }
  SECTION("of the next call") {
    auto result = plan(square_input = {1, 2, 4, 8});
    result = plan(square_input = result);
    CHECK(elements(result) == Floats{4, 12, 12, 32});
  }
}

TEST_CASE("results may be fed back crosswise") {
  constexpr auto other = input<"other", float, 2, 2>;
  Workspace ws;
  auto plan = compile<transpose(square_input), transpose(other) * 10>(ws);
  const auto [first, second] = plan(square_input = {1, 2, 3, 4}, other = {5, 6, 7, 8});
  const auto [third, fourth] = plan(square_input = second, other = first);
  CHECK(elements(third) == Floats{50, 60, 70, 80});
  CHECK(elements(fourth) == Floats{10, 20, 30, 40});
}

TEST_CASE("a variable's memory may be an input or an output of the call that writes it") {
  Workspace ws;
  auto plan = compile<with_updates(a * 10, assign(a, a + transpose(square_input)))>(ws);
  ws.set(a, {1, 2, 3, 4});
  CHECK(elements(plan(square_input = ws.value(a))) == Floats{10, 20, 30, 40});
  CHECK(elements(ws.value(a)) == Floats{2, 5, 5, 8});

  auto flip = compile<transpose(a)>(ws);
  Floats memory{1, 2, 3, 4};
  ws.set_buffer(a, memory);
  flip(into(memory));
  CHECK(memory == Floats{1, 3, 2, 4});
}

TEST_CASE("a small plan of fixed sizes checks its arguments too") {
  Workspace ws;
  auto plan = compile<assign(a, a + square_input), transpose(square_input)>(ws);
  const Floats good{1, 2, 3, 4};
  const auto rejection = [&](const auto&... bindings) {
    std::string message = message_of<DataError>([&] { plan(bindings...); });
    CHECK(elements(ws.value(a)) == Floats(4, 0));
    return message;
  };
  Floats out(6);
  const Matrix square{{1, 2}, {3, 4}};
  CHECK_THAT(rejection(square_input = Floats(3)), ContainsSubstring("3 elements"));
  CHECK_THAT(rejection(square_input = Matrix{{1, 2, 3, 4}}), ContainsSubstring("float[1, 4]"));
  CHECK_THAT(rejection(square_input = xt::transpose(square)), ContainsSubstring("strides"));
  CHECK_THAT(rejection(square_input = good, into<1>(out)), ContainsSubstring("output 1"));
  CHECK_THAT(rejection(square_input = good, into<0>(std::span(out).first(4)),
                       into<1>(std::span(out).last(4))),
             ContainsSubstring("overlapping"));
  CHECK_THAT(message_of<DataError>([&] { compile<a + 1>(ws, Cpu{.threads = 0}); }),
             ContainsSubstring("threads"));
}

TEST_CASE("a call with a bad input names it and changes nothing") {
  constexpr auto label = input<"label", std::int32_t, upto<4>>;
  constexpr auto pick = input<"pick", std::int64_t, 1>;
  constexpr auto table = parameter<"table", float, 3, init::uniform(1, 2)>;
  constexpr auto loss = nn::cross_entropy(nn::linear<"fc", 3>(x), label) +
                        sum(gather<0>(table, pick) * randu<"noise", float, 1>);
  Workspace ws;
  auto train = compile<optim::adam(loss), x * 2>(ws);
  const Matrix good{{1, 2}, {3, 4}};
  const std::array classes{0, 2};
  train(x = good, label = classes, pick = {2});

  const auto snapshot = [&] {
    Floats all;
    for (const std::string& name : ws.tensors()) {
      if (name.starts_with("adam.step") || name.starts_with("random.")) {
        all.push_back(float(ws.value<std::int64_t>(name).item()));
      } else {
        for (const float value : ws.value(name)) all.push_back(value);
      }
    }
    return all;
  };
  const Floats before = snapshot();
  const auto rejection = [&](const auto&... bindings) {
    Floats out(8, -1);
    std::string message = message_of<DataError>([&] { train(bindings..., into<1>(out)); });
    CHECK(snapshot() == before);
    CHECK(out == Floats(8, -1));
    return message;
  };
  const auto bad_x = [&](const auto& source) {
    std::string message = rejection(x = source, label = classes, pick = {0});
    CHECK_THAT(message, ContainsSubstring("input 'x'"));
    return message;
  };
  const Matrix wide{{1, 2, 3, 4}, {5, 6, 7, 8}};
  CHECK_THAT(bad_x(Floats(5)), ContainsSubstring("5 elements"));
  CHECK_THAT(bad_x(Matrix{{1, 2, 3, 4}}), ContainsSubstring("float[1, 4]"));
  CHECK_THAT(bad_x(xt::xtensor<float, 1>{1, 2, 3, 4}), ContainsSubstring("float[4]"));
  CHECK_THAT(bad_x(xt::xarray<float>::from_shape({1, 1, 1, 1, 1, 2, 2})), ContainsSubstring("..."));
  CHECK_THAT(bad_x(Floats(10)), ContainsSubstring("more than 4 rows"));
  CHECK_THAT(bad_x(Matrix::from_shape({5, 2})), ContainsSubstring("more than 4 rows"));
  CHECK_THAT(bad_x(xt::transpose(good)), ContainsSubstring("strides"));
  CHECK_THAT(bad_x(xt::view(wide, xt::all(), xt::range(0, 2))), ContainsSubstring("strides"));
  CHECK_THAT(bad_x(xt::flip(good, 0)), ContainsSubstring("strides"));
  CHECK_THAT(bad_x(xt::xtensor<float, 2, xt::layout_type::column_major>(good)),
             ContainsSubstring("strides"));
  CHECK_THAT(rejection(x = Floats{}, label = std::vector<int>{}, pick = {0}),
             ContainsSubstring("input 'x' has too few rows"));
  CHECK_THAT(rejection(x = good, label = {0, 1, 2}, pick = {0}),
             ContainsSubstring("'label'") && ContainsSubstring("'x'"));
  for (const int wrong : {3, -1, INT32_MAX, INT32_MIN}) {
    CHECK_THAT(rejection(x = good, label = {0, wrong}, pick = {0}),
               ContainsSubstring("input 'label'") && ContainsSubstring(std::to_string(wrong)));
  }
  for (const std::int64_t wrong : {std::int64_t{3}, std::int64_t{-1}, std::int64_t{1} << 32}) {
    CHECK_THAT(rejection(x = good, label = classes, pick = {wrong}),
               ContainsSubstring("input 'pick'") && ContainsSubstring(std::to_string(wrong)));
  }
  train(x = good, label = classes, pick = {2});
  CHECK(ws.value<std::int64_t>("adam.step").item() == 2);
}
