#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <array>
#include <cmath>

namespace {

using namespace tenon;
using namespace tenon::checks;

/// Position, velocity, angle and angular velocity.
using State = std::array<double, 4>;

constexpr double gravity = 9.8;
constexpr double pole_mass = 0.1;
constexpr double total_mass = 1.1;
constexpr double half_length = 0.5;

State plain_slope(const State& s, double push) {
  const double sine = std::sin(s[2]);
  const double cosine = std::cos(s[2]);
  const double shared = (push + pole_mass * half_length * s[3] * s[3] * sine) / total_mass;
  const double angular = (gravity * sine - cosine * shared) /
                         (half_length * (4.0 / 3 - pole_mass * cosine * cosine / total_mass));
  return {s[1], shared - pole_mass * half_length * angular * cosine / total_mass, s[3], angular};
}

State plain_step(const State& s, double push, double step) {
  State next = s;
  State k{};
  for (const auto& [reach, weight] : {std::pair{0.0, 1}, {0.5, 2}, {0.5, 2}, {1.0, 1}}) {
    State probe = s;
    for (std::size_t i = 0; i < 4; ++i) probe[i] += reach * step * k[i];
    k = plain_slope(probe, push);
    for (std::size_t i = 0; i < 4; ++i) next[i] += weight * step / 6 * k[i];
  }
  return next;
}

double plain_cost(const State& s, double push, double step) {
  double total = 0;
  for (const double value : plain_step(s, push, step)) total += value * value;
  return total;
}

/// The five-point rule, whose error here is about 1e-12.
double derivative_at_zero(auto f) {
  constexpr double h = 1e-3;
  return (8 * (f(h) - f(-h)) - (f(2 * h) - f(-2 * h))) / (12 * h);
}

constexpr auto now = input<"now", double, 4>;
constexpr auto force = input<"force", double>;
constexpr auto dt = input<"dt", double>;

constexpr auto slope(auto s) {
  const auto angle = slice<0, 2, 3>(s);
  const auto spin = slice<0, 3, 4>(s);
  const auto shared = (force + pole_mass * half_length * spin * spin * sin(angle)) / total_mass;
  const auto angular = (gravity * sin(angle) - cos(angle) * shared) /
                       (half_length * (4.0 / 3 - pole_mass * square(cos(angle)) / total_mass));
  return concat(slice<0, 1, 2>(s),
                shared - pole_mass * half_length * angular * cos(angle) / total_mass, spin,
                angular);
}

constexpr auto k1 = slope(now);
constexpr auto k2 = slope(now + 0.5 * dt * k1);
constexpr auto k3 = slope(now + 0.5 * dt * k2);
constexpr auto k4 = slope(now + dt * k3);
constexpr auto later = now + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
constexpr auto cost = sum(later * later);

}  // namespace

TEST_CASE("a cart-pole RK4 step and its gradient") {
  Workspace ws;
  auto plan = compile<later, grad(cost, now), grad(cost, force)>(ws);
  constexpr double step = 0.02;
  State s{0.1, -0.3, 0.2, 0.4};
  for (const double push : {10.0, -10.0, 0.0, 3.5}) {
    CAPTURE(push);
    const auto [next, by_state, by_force] = plan(now = s, force = push, dt = step);
    Doubles expected;
    for (std::size_t i = 0; i < 4; ++i) {
      expected.push_back(derivative_at_zero([&](double h) {
        State moved = s;
        moved[i] += h;
        return plain_cost(moved, push, step);
      }));
    }
    check_close(by_state, expected, 1e-10);
    check_close(by_force,
                {derivative_at_zero([&](double h) { return plain_cost(s, push + h, step); })},
                1e-10);
    s = plain_step(s, push, step);
    check_close(next, elements(s), 1e-14);
  }
}
