// Swings a pendulum up: differentiates through a Runge-Kutta rollout, and optimises the torques.

#include <tenon/tenon.hpp>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <numbers>
#include <tuple>
#include <utility>

using namespace tenon;

namespace {

constexpr int steps = 80;
constexpr double dt = 0.05;
constexpr double gravity = 9.81;
constexpr double damping = 0.1;
constexpr double strongest_torque = 6;  // less than gravity's, so it has to swing first

/// The physics is generic: it runs on expressions in the plan, and on doubles in the check.
constexpr auto acceleration(auto angle, auto speed, auto torque) {
  using std::sin;
  return torque - gravity * sin(angle) - damping * speed;
}

/// The angle and the speed, `dt` later.
constexpr auto rk4(auto angle, auto v1, auto torque) {
  const auto a1 = acceleration(angle, v1, torque);
  const auto v2 = v1 + dt / 2 * a1;
  const auto a2 = acceleration(angle + dt / 2 * v1, v2, torque);
  const auto v3 = v1 + dt / 2 * a2;
  const auto a3 = acceleration(angle + dt / 2 * v2, v3, torque);
  const auto v4 = v1 + dt * a3;
  const auto a4 = acceleration(angle + dt * v3, v4, torque);
  return std::tuple{angle + dt / 6 * (v1 + 2 * (v2 + v3) + v4),
                    v1 + dt / 6 * (a1 + 2 * (a2 + a3) + a4)};
}

constexpr auto controls = parameter<"controls", double, steps>;
constexpr auto torques = strongest_torque * tanh(controls);

constexpr auto rollout = scan(
    [](auto now, auto torque) {
      return std::pair{rk4(std::get<0>(now), std::get<1>(now), torque), square(torque)};
    },
    std::tuple{zeros<double>, zeros<double>}, torques);

constexpr auto miss = square(std::get<0>(rollout.carry) - std::numbers::pi) +
                      0.1 * square(std::get<1>(rollout.carry));
constexpr auto cost = miss + 1e-3 * mean(rollout.outputs);

int run() {
  Workspace ws;
  auto improve = compile<optim::adam(cost)>(ws);
  ws.set("adam.lr", 0.03);
  for (int iteration = 0; iteration <= 1000; ++iteration) {
    const double value = improve().item();
    if (iteration % 200 == 0) std::printf("iteration %4d: cost %.5f\n", iteration, value);
  }

  double angle = 0;
  double speed = 0;
  for (const double control : ws.value(controls)) {
    std::tie(angle, speed) = rk4(angle, speed, strongest_torque * std::tanh(control));
  }
  std::printf("after %.1f s: %.4f rad from upright, at %.4f rad/s\n", steps * dt,
              angle - std::numbers::pi, speed);
  const bool is_upright = std::abs(angle - std::numbers::pi) < 0.05 && std::abs(speed) < 0.1;
  return is_upright ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main() try { return run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "rk4_control: %s\n", error.what());
  return EXIT_FAILURE;
}
