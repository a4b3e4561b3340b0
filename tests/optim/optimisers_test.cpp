#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <boost/hana/unpack.hpp>

#include <array>
#include <cmath>
#include <cstdint>

namespace {

using namespace tenon;
using namespace tenon::checks;

constexpr auto x = input<"x", double, upto<4>, 2>;
constexpr auto y = input<"y", double, upto<4>, 1>;
constexpr auto loss = nn::mse_loss(nn::linear<"fc", 1>(x), y);

constexpr std::array xs{1.0, 2.0, -0.5, 0.25, 3.0, -1.0};
constexpr std::array ys{1.0, -2.0, 0.5};

/// The two weights, then the bias.
Doubles weights_in(const Workspace& ws) {
  Doubles all = elements(ws.value<double>("fc.weight"));
  all.push_back(ws.value<double>("fc.bias").item());
  return all;
}

/// Runs `train` beside plain C++, in which `update(weight, gradient, index)` is the optimiser.
void check_steps(auto& train, const Workspace& ws, auto update) {
  Doubles w = weights_in(ws);
  for (std::size_t step = 0; step < 6; ++step) {
    const std::size_t n = 3 - step % 2;
    double value = 0;
    Doubles gradient(3);
    for (std::size_t row = 0; row < n; ++row) {
      const std::array features{xs[2 * row], xs[2 * row + 1], 1.0};
      const double error = w[0] * features[0] + w[1] * features[1] + w[2] - ys[row];
      value += error * error / double(n);
      for (std::size_t i = 0; i < 3; ++i) gradient[i] += 2 * error * features[i] / double(n);
    }
    for (std::size_t i = 0; i < 3; ++i) w[i] = update(w[i], gradient[i], i);
    check_close(train(x = std::span(xs).first(2 * n), y = std::span(ys).first(n)), {value}, 1e-13);
    check_close(weights_in(ws), w, 1e-13);
  }
}

/// Algorithm 1 of Kingma and Ba, with PyTorch's defaults.
struct PlainAdam {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  std::array<double, 3> m{};
  std::array<double, 3> v{};
  std::array<double, 3> t{};

  double operator()(double weight, double g, std::size_t i) {
    t[i] += 1;
    m[i] = beta1 * m[i] + (1 - beta1) * g;
    v[i] = beta2 * v[i] + (1 - beta2) * g * g;
    return weight - rate * m[i] / (1 - std::pow(beta1, t[i])) /
                        (std::sqrt(v[i] / (1 - std::pow(beta2, t[i]))) + epsilon);
  }
};

template <Name N, class T, auto... Dims>
constexpr auto state_for(TensorType<T, Dims...> /*type*/) {
  return state<N, T, Dims...>;
}

template <class Parameter>
constexpr auto momentum_update(Parameter p, auto objective) {
  constexpr auto velocity = state_for<"velocity." + Parameter::name()>(Parameter::output_type());
  return assign(p, p - 0.05 * assign(velocity, 0.9 * velocity + grad(objective, p)));
}

constexpr auto momentum(auto cost) {
  const auto objective = training(cost);
  return boost::hana::unpack(parameters(cost), [&](auto... each) {
    return with_updates(objective, momentum_update(each, objective)...);
  });
}

}  // namespace

TEST_CASE("sgd follows the gradient at the rate in its variable") {
  Workspace ws;
  auto train = compile<optim::sgd(loss)>(ws);
  check_steps(train, ws, [](double w, double g, std::size_t /*i*/) { return w - 1e-3 * g; });
  ws.set("sgd.lr", 0.1);
  check_steps(train, ws, [](double w, double g, std::size_t /*i*/) { return w - 0.1 * g; });
}

TEST_CASE("adam follows the paper, and reset keeps its hyperparameters") {
  Workspace ws;
  auto train = compile<optim::adam(loss)>(ws);
  check_steps(train, ws, PlainAdam{});
  for (const PlainAdam& adam : {PlainAdam{0.1, 0.5, 0.75, 0.01}, PlainAdam{0.1, 0, 0, 0.5}}) {
    ws.set("adam.lr", adam.rate);
    ws.set("adam.beta1", adam.beta1);
    ws.set("adam.beta2", adam.beta2);
    ws.set("adam.eps", adam.epsilon);
    train.reset();
    check_steps(train, ws, adam);
  }
}

TEST_CASE("adam counts one step for all tensors, and adds epsilon outside the root") {
  constexpr auto a = parameter<"a", float, init::constant(1)>;
  constexpr auto b = parameter<"b", float, init::constant(1)>;
  constexpr auto g = input<"g", float>;
  for (const auto& [gradient, expected] : {std::pair{1.0, 0.9}, {1e-8, 0.95}, {0.0, 1.0}}) {
    Workspace ws;
    auto train = compile<optim::adam((a + b) * g)>(ws);
    ws.set("adam.lr", 0.1f);
    train(g = gradient);
    check_close(ws.value(a), {expected}, 1e-7);
    check_close(ws.value(b), {expected}, 1e-7);
    CHECK(ws.value<std::int64_t>("adam.step").item() == 1);
  }
}

TEST_CASE("two named optimisers train separate parameters") {
  constexpr auto actor = parameter<"actor.w", double, init::constant(2)>;
  constexpr auto critic = parameter<"critic.w", double, init::constant(3)>;
  constexpr auto cost = square(actor * critic);
  constexpr auto actor_step = optim::adam<"actor_opt">(cost, parameters<"actor">(cost));
  constexpr auto critic_step = optim::adam<"critic_opt">(-cost, parameters<"critic">(cost));
  Workspace ws;
  auto train_actor = compile<actor_step>(ws);
  auto train_both = compile<actor_step, critic_step>(ws);
  ws.set("actor_opt.lr", 0.1);
  PlainAdam actor_adam{.rate = 0.1};
  PlainAdam critic_adam;
  double a = 2;
  double c = 3;
  for (int round = 0; round < 3; ++round) {
    train_actor();
    a = actor_adam(a, 2 * a * c * c, 0);
    check_close(ws.value(critic), {c}, 1e-13);
    train_both();
    const double old_a = a;
    a = actor_adam(a, 2 * a * c * c, 0);
    c = critic_adam(c, -2 * old_a * old_a * c, 0);
    check_close(ws.value(actor), {a}, 1e-13);
    check_close(ws.value(critic), {c}, 1e-13);
  }
  CHECK(ws.value<std::int64_t>("actor_opt.step").item() == 6);
  CHECK(ws.value<std::int64_t>("critic_opt.step").item() == 3);
  CHECK(!ws.has_tensor("actor_opt.exp_avg.critic.w"));
}

TEST_CASE("an optimiser trains in training mode, and only the parameters it uses there") {
  constexpr auto used = parameter<"used", float, init::constant(1)>;
  constexpr auto spare = parameter<"spare", double, init::constant(1)>;
  constexpr auto offset = buffer<"offset", double, init::constant(5)>;
  constexpr auto cost = if_training(cast<double>(used) * 2, spare * 3) + offset;
  Workspace ws;
  auto train = compile<optim::sgd(cost), cost>(ws);
  ws.set("sgd.lr", 0.25);
  const auto [training_cost, inference_cost] = train();
  CHECK(training_cost.item() == 7);
  CHECK(inference_cost.item() == 8);
  CHECK(ws.value(used).item() == 0.5f);
  CHECK(ws.value(spare).item() == 1);
  CHECK(ws.value(offset).item() == 5);
}

TEST_CASE("a user's optimiser needs only the public pieces") {
  Workspace ws;
  auto train = compile<momentum(loss)>(ws);
  check_steps(train, ws, [velocity = Doubles(3)](double w, double g, std::size_t i) mutable {
    velocity[i] = 0.9 * velocity[i] + g;
    return w - 0.05 * velocity[i];
  });
}
