#include <tenon/cpu/math.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ios>
#include <limits>
#include <numbers>
#include <random>
#include <string_view>
#include <type_traits>
#include <vector>

namespace {

using Exact = long double;

template <class T>
using Batch = xsimd::batch<T>;

template <class T>
using Limits = std::numeric_limits<T>;

namespace vector_math = tenon::detail::cpu::vector_math;
constexpr tenon::detail::cpu::VectorMath math;

#ifdef __FAST_MATH__
constexpr bool fast_math = true;
#else
constexpr bool fast_math = false;
#endif

/// Values from `low` to `high`: uniform, or with both signs and a uniform logarithm.
struct Range {
  Exact low;
  Exact high;
  bool logarithmic = false;
};

/// A function of one or two arguments, its oracle, and where it is worth sampling densely.
template <class T>
struct Function {
  const char* name;
  Batch<T> (*vector)(Batch<T>, Batch<T>);
  Exact (*exact)(Exact, Exact);
  double max_ulps;
  std::vector<Range> ranges;
  bool binary = false;
};

// The oracles are called through pointers so that -ffast-math cannot put x87 code in their place.
template <Exact (*Oracle)(Exact)>
Exact call(Exact x, Exact) {
  Exact (*volatile oracle)(Exact) = Oracle;
  return oracle(x);
}

template <Exact (*Oracle)(Exact, Exact)>
Exact call(Exact x, Exact y) {
  Exact (*volatile oracle)(Exact, Exact) = Oracle;
  return oracle(x, y);
}

Exact sigmoidl(Exact x) { return 1 / (1 + call<expl>(-x, 0)); }

Exact dividel(Exact a, Exact b) { return a / b; }
Exact round_downl(Exact x) { return call<floorl>(x, 0); }
Exact round_to_evenl(Exact x) { return call<rintl>(x, 0); }

#define UNARY(name) #name, [](Batch<T> x, Batch<T>) { return vector_math::name(x); }, call<name##l>
#define BINARY(name) \
  #name, [](Batch<T> x, Batch<T> y) { return vector_math::name(x, y); }, call<name##l>

template <class T>
std::vector<Function<T>> functions() {
  constexpr bool single = std::is_same_v<T, float>;
  const Exact overflow = std::log(Exact{Limits<T>::max()});
  const Range exp_range{std::log(Exact{Limits<T>::min()}) - 40, overflow + 2};
  const Range overflow_edge{overflow - 1, overflow + 1};
  const std::vector<Range> angles{{-7, 7}, {-3e4, 3e4}, {1e3, 2e7, true}};
  return {
      {BINARY(divide), 0.501, {{-4, 4}}, true},
      {"sqrt",
       [](Batch<T> x, Batch<T>) { return vector_math::square_root(x); },
       call<sqrtl>,
       0.501,
       {{0, 4}}},
      {UNARY(exp), single ? 3 : 1.5, {{-2, 2}, exp_range, overflow_edge}},
      {UNARY(expm1), 3, {{-2, 2}, {-45, 45}, overflow_edge}},
      {UNARY(log), 2, {{0.5, 2}, {0, 100}}},
      {UNARY(log2), 3, {{0.5, 2}, {0, 100}}},
      {UNARY(log1p), 2.5, {{-1, 2}, {1e-18L, 1, true}}},
      {UNARY(sigmoid), 3, {{-4, 4}, {-45, 45}, exp_range}},
      {UNARY(tanh), 3, {{-1, 1}, {-22, 22}, {1e-9L, 1, true}}},
      {UNARY(erf), 3, {{-1, 1}, {-7, 7}, {1e-9L, 1, true}}},
      {UNARY(sin), 1.5, angles},
      {UNARY(cos), 1.5, angles},
      {UNARY(tan), 3.5, angles},
      {UNARY(asin), 3, {{-1, 1}, {0.999L, 1}}},
      {UNARY(acos), 3, {{-1, 1}, {0.999L, 1}}},
      {UNARY(atan), 3, {{-4, 4}, {1e-3L, 1e3, true}}},
      {UNARY(sinh), 3, {{-2, 2}, {-45, 45}, overflow_edge}},
      {UNARY(cosh), 3, {{-2, 2}, {-45, 45}, overflow_edge}},
      {UNARY(asinh), 3, {{-2, 2}, {1e-9L, 1e10, true}}},
      {UNARY(acosh), 3, {{1, 1.01L}, {1, 4}, {1, 1e10, true}}},
      {UNARY(atanh), 3, {{-1, 1}, {1e-9L, 1, true}}},
      {BINARY(atan2), 3, {{-2, 2}, {1e-3L, 1e3, true}}, true},
      {BINARY(pow), 1, {{0, 4}, {0, 40}, {1e-3L, 1e2, true}}, true},
      {BINARY(fmod), 0, {{-9, 9}, {1e-2L, 1e4, true}, {1, 1e17L, true}}, true},
      {UNARY(round_down), 0, {{-3, 3}, {1e5L, 1e17L, true}}},
      {UNARY(round_to_even), 0, {{-3, 3}, {1e5L, 1e17L, true}}},
  };
}

#undef UNARY
#undef BINARY

/// TENON_MATH_SAMPLES asks for a denser sweep, and for its results to be printed.
const char* const requested_samples = std::getenv("TENON_MATH_SAMPLES");

template <class T>
std::vector<T> sample(Range range, std::mt19937_64& random) {
  std::vector<T> values(requested_samples ? std::strtoul(requested_samples, nullptr, 10) : 10'000);
  for (T& value : values) {
    const Exact u = static_cast<Exact>(random()) * 0x1p-64L;
    value = static_cast<T>(range.logarithmic
                               ? range.low * std::exp(u * std::log(range.high / range.low))
                               : range.low + u * (range.high - range.low));
    if (range.logarithmic && random() % 2 == 0) value = -value;
  }
  return values;
}

template <class T>
auto bits_of(T x) {
  return std::bit_cast<xsimd::as_unsigned_integer_t<T>>(x);
}

/// Reads the bits through a volatile, since -ffast-math folds std::isfinite to true.
template <class T>
bool is_finite(T x) {
  const volatile auto bits = bits_of(x);
  return bits << 1 <= bits_of(Limits<T>::max()) << 1;
}

template <class T>
bool is_normal_as(Exact x) {
  return is_finite(static_cast<T>(x)) && std::abs(x) >= Limits<T>::min();
}

/// The distance in units of the last place of `exact`. Infinities and NaN must match in kind, and
/// zeros in sign.
template <class T>
double ulps(T actual, Exact exact) {
  constexpr double mismatch = 1e30;
#ifndef __FAST_MATH__
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) && std::isnan(actual) ? 0 : mismatch;
  }
  if (std::signbit(actual) != std::signbit(exact)) return mismatch;
  if (std::isinf(static_cast<T>(exact))) return actual == static_cast<T>(exact) ? 0 : mismatch;
#endif
  if (!is_finite(actual)) return mismatch;
  if (fast_math && std::abs(actual - exact) < Limits<T>::min()) return 0;  // A flushed term.
  const int exponent = std::ilogb(std::max(std::abs(exact), Exact{Limits<T>::min()}));
  return static_cast<double>(
      std::ldexp(std::abs(actual - exact), Limits<T>::digits - 1 - exponent));
}

/// Checks f(xs[i], ys[i]) against the oracle for each i, and returns the largest error.
/// -ffast-math flushes subnormals and has no infinities, so there only normal results count.
template <class T>
double check_accuracy(const Function<T>& f, std::vector<T> xs, std::vector<T> ys) {
  const std::size_t count = xs.size();
  xs.resize(count + Batch<T>::size);
  ys.resize(xs.size());
  std::vector<T> results(xs.size());
  for (std::size_t i = 0; i < count; i += Batch<T>::size) {
    f.vector(Batch<T>::load_unaligned(&xs[i]), Batch<T>::load_unaligned(&ys[i]))
        .store_unaligned(&results[i]);
  }

  double worst = 0;
  std::size_t at = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Exact exact = f.exact(xs[i], ys[i]);
    if (fast_math && !is_normal_as<T>(exact)) continue;
    if (const double error = ulps(results[i], exact); error > worst) {
      worst = error;
      at = i;
    }
  }
  INFO(f.name << " at " << std::hexfloat << xs[at] << ", " << ys[at] << " gives " << results[at]);
  CHECK(worst <= f.max_ulps);
  return worst;
}

template <class T>
const Function<T>& function_named(std::string_view name) {
  static const auto all = functions<T>();
  return *std::ranges::find(all, name, &Function<T>::name);
}

template <class T>
bool all_equal(Batch<T> actual, std::type_identity_t<T> expected) {
  return xsimd::all(actual == Batch<T>(expected));
}

}  // namespace

TEMPLATE_TEST_CASE("vector maths stays within its ULP bounds", "[cpu][math]", float, double) {
  using T = TestType;
  const Range everything{fast_math ? Limits<T>::min() : Limits<T>::denorm_min(), Limits<T>::max(),
                         true};
  for (Function<T> f : functions<T>()) {
    std::mt19937_64 random(1);
    f.ranges.push_back(everything);
    double worst = 0;
    for (const Range& range : f.ranges) {
      const auto xs = sample<T>(range, random);
      worst = std::max(worst, check_accuracy(f, xs, f.binary ? sample<T>(range, random) : xs));
    }
    if (requested_samples) std::printf("ulps %s binary%zu %.2f\n", f.name, 8 * sizeof(T), worst);
  }
}

TEMPLATE_TEST_CASE("vector maths agrees with C at special values", "[cpu][math]", float, double) {
  using T = TestType;
  std::vector<T> magnitudes{0,
                            0.5,
                            1,
                            1.5,
                            2,
                            3,
                            45,
                            80,
                            100,
                            1000,
                            8388609,
                            static_cast<T>(0x1p52 + 1),
                            1 - Limits<T>::epsilon() / 2,
                            1 + Limits<T>::epsilon(),
                            Limits<T>::min(),
                            Limits<T>::max()};
#ifndef __FAST_MATH__
  magnitudes.insert(magnitudes.end(),
                    {Limits<T>::denorm_min(), Limits<T>::min() / 3, Limits<T>::infinity(),
                     Limits<T>::quiet_NaN(), std::bit_cast<T>(~bits_of(T{0}))});
#endif
  std::vector<T> xs, ys;
  for (const T x : magnitudes) {
    for (const T y : magnitudes) {
      // -ffast-math has no negative zero.
      const T minus_x = fast_math && x == 0 ? x : -x;
      const T minus_y = fast_math && y == 0 ? y : -y;
      xs.insert(xs.end(), {x, x, minus_x, minus_x});
      ys.insert(ys.end(), {y, minus_y, y, minus_y});
    }
  }
  for (const auto& f : functions<T>()) check_accuracy(f, xs, ys);
}

TEMPLATE_TEST_CASE("angles next to multiples of pi / 2 keep their digits", "[cpu][math]", float,
                   double) {
  std::vector<TestType> xs;
  for (int n = 1; n <= 16'000; ++n) {
    for (const int stride : {1, 509}) {
      xs.push_back(static_cast<TestType>(n * stride * std::numbers::pi_v<Exact> / 2));
    }
  }
  for (const char* name : {"sin", "cos", "tan"}) {
    check_accuracy(function_named<TestType>(name), xs, xs);
  }
}

TEMPLATE_TEST_CASE("exact points and limits are exact", "[cpu][math]", float, double) {
  using B = Batch<TestType>;
  CHECK(all_equal(vector_math::exp(B(0)), 1));
  CHECK(all_equal(vector_math::exp(B(-1000)), 0));
  CHECK(all_equal(vector_math::log(B(1)), 0));
  CHECK(all_equal(vector_math::sigmoid(B(0)), 0.5));
  CHECK(all_equal(vector_math::sigmoid(B(100)), 1));
  CHECK(all_equal(vector_math::sigmoid(B(-1000)), 0));
  CHECK(xsimd::all(math.abs(vector_math::sigmoid(B(-100))) < B(Limits<float>::min())));
  CHECK(all_equal(vector_math::tanh(B(45)), 1));
  CHECK(all_equal(vector_math::tanh(B(-45)), -1));
  CHECK(all_equal(vector_math::erf(B(45)), 1));
  CHECK(all_equal(vector_math::expm1(B(-1000)), -1));
  CHECK(all_equal(vector_math::cos(B(0)), 1));
  CHECK(all_equal(vector_math::cosh(B(0)), 1));
  CHECK(all_equal(vector_math::pow(B(0), B(0)), 1));
  CHECK(all_equal(vector_math::pow(B(0), B(2)), 0));
  CHECK(all_equal(vector_math::pow(B(-3), B(3)), -27));
  for (const char* name : {"sqrt", "expm1", "log1p", "tanh", "erf", "sin", "tan", "asin", "atan",
                           "atan2", "sinh", "asinh", "atanh"}) {
    INFO(name);
    CHECK(all_equal(function_named<TestType>(name).vector(B(0), B(0)), 0));
  }
#ifndef __FAST_MATH__
  CHECK(all_equal(vector_math::exp(B(-Limits<TestType>::infinity())), 0));
#endif
}

TEMPLATE_TEST_CASE("no lane affects another", "[cpu][math]", float, double) {
  using T = TestType;
  std::mt19937_64 random(2);
  const auto xs = sample<T>({1e-2L, 1e8, true}, random);
  for (const auto& f : functions<T>()) {
    INFO(f.name);
    int differences = 0;
    for (std::size_t i = 0; i + Batch<T>::size <= std::min<std::size_t>(xs.size(), 500); ++i) {
      const auto mixed = Batch<T>::load_unaligned(&xs[i]);
      const Batch<T> alone(xs[i]);
      differences +=
          bits_of(f.vector(mixed, mixed).get(0)) != bits_of(f.vector(alone, alone).get(0));
    }
    CHECK(differences == 0);
  }
}

TEST_CASE("batches that go through a function in step get the bits of each alone", "[cpu][math]") {
  using B = Batch<float>;
  std::mt19937_64 random(3);
  const auto xs = sample<float>({-88, 88}, random);  // a few batches take exp's longer way
  const auto differences = [&](auto f) {
    int count = 0;
    for (std::size_t i = 0; i + 2 * B::size <= xs.size(); i += 2 * B::size) {
      const B a = B::load_unaligned(&xs[i]);
      const B b = B::load_unaligned(&xs[i + B::size]);
      const auto both = f(vector_math::Twin(a, b));
      count += int(xsimd::any(both.first != f(a)) || xsimd::any(both.second != f(b)));
    }
    return count;
  };
  CHECK(differences([](auto x) { return vector_math::exp(x); }) == 0);
  CHECK(differences([](auto x) { return vector_math::sigmoid(x); }) == 0);
  CHECK(differences([](auto x) { return vector_math::tanh(x * decltype(x)(0.125F)); }) == 0);
  CHECK(differences([](auto x) { return vector_math::erf(x * decltype(x)(0.0625F)); }) == 0);
}

TEMPLATE_TEST_CASE("abs, maximum, minimum and select", "[cpu][math]", float, double, std::int32_t,
                   std::int64_t) {
  using T = TestType;
  const std::array<T, 7> values{-Limits<T>::max(), -70'000, -1, 0, 2, 70'000, Limits<T>::max()};
  for (const T a : values) {
    CHECK(all_equal(math.abs(Batch<T>(a)), std::abs(a)));
    for (const T b : values) {
      CAPTURE(a, b);
      const Batch<T> x(a), y(b);
      CHECK(all_equal(math.maximum(x, y), std::max(a, b)));
      CHECK(all_equal(math.minimum(x, y), std::min(a, b)));
      CHECK(all_equal(math.select(x < y, x, y), std::min(a, b)));
    }
  }
}

#ifndef __FAST_MATH__
TEMPLATE_TEST_CASE("maximum and minimum pass NaN from either side", "[cpu][math]", float, double) {
  using B = Batch<TestType>;
  const B nan(Limits<TestType>::quiet_NaN());
  const B infinity(Limits<TestType>::infinity());
  for (const B other : {-infinity, B(0), infinity, nan}) {
    CHECK(xsimd::all(xsimd::isnan(math.maximum(nan, other))));
    CHECK(xsimd::all(xsimd::isnan(math.maximum(other, nan))));
    CHECK(xsimd::all(xsimd::isnan(math.minimum(nan, other))));
    CHECK(xsimd::all(xsimd::isnan(math.minimum(other, nan))));
  }
}
#endif
