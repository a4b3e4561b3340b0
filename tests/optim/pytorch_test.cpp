// Training steps, run as Graphs and checked against tests/fixtures/training.py.

#include <tenon/tenon.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <boost/hana/unpack.hpp>

#include <cmath>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "support/fixture.hpp"

namespace {

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using optim::Norm;
using support::graph_of;
using support::Runner;
using support::Tensor;

constexpr auto x = input<"x", double, upto<6>, 3>;
constexpr auto y = input<"y", double, upto<6>, 2>;
constexpr auto fc1 = nn::linear<"fc1", 5>(x);
constexpr auto fc2 = nn::linear<"fc2", 2>(tanh(fc1));
constexpr auto loss = nn::mse_loss(fc2, y);

constexpr optim::Sgd plain{.lr = 0.05};
constexpr optim::Sgd heavy{.lr = 0.05, .momentum = 0.9};
constexpr auto real = ElementType::float64;

support::Case recorded(std::string_view name) {
  static const support::Fixture fixture("training");
  return fixture[name];
}

Tensor scalar(double value) { return {real, {}, {value}}; }

void check_ten_steps(std::string_view name, const Graph& step,
                     const std::map<std::string, double>& settings = {}) {
  CAPTURE(name);
  const support::Case start = recorded("start");
  Runner train(step);
  for (const auto& [variable, value] : start.tensors("variable")) train.set(variable, value);
  for (const auto& [variable, value] : settings) train.set(variable, scalar(value));
  Tensor losses{real, {10}, {}};
  for (int i = 0; i < 10; ++i) {
    losses.values.push_back(train(start.tensors(std::to_string(i)))[0].values[0]);
  }
  const support::Case end = recorded(name);
  support::check_close(losses, end.tensor("losses"));
  for (const auto& [variable, value] : end.tensors("updated")) {
    support::check_close(train.value(variable, real), value);
  }
}

/// The step that `optimise` makes of the loss in a graph file, itself through a file.
Graph loaded_step(const auto& optimise) {
  Graph graph = Graph::from_json(graph_of(loss).to_json());
  const Symbol step = optimise(graph.symbol(graph.outputs()[0]));
  graph.set_outputs({graph.entry(step)});
  return Graph::from_json(graph.to_json());
}

/// The role, type and initialiser of each variable.
std::map<std::string, TextMap> variables_of(const Graph& graph) {
  std::map<std::string, TextMap> variables;
  for (const GraphNode* node : graph.inputs()) variables.emplace(node->name(), node->attrs());
  return variables;
}

std::string names_of(const Graph& graph, const std::vector<Symbol>& variables) {
  std::string names;
  for (const Symbol variable : variables) names.append(graph.entry(variable).node->name()) += " ";
  return names;
}

/// Gradient descent as a user would write it, knowing nothing of clipping or projections.
constexpr auto own_descent(const auto& cost) {
  const auto objective = training(cost);
  return boost::hana::unpack(parameters(cost), [&](auto... p) {
    return with_updates(objective, assign(p, p - 0.05 * grad(objective, p))...);
  });
}

/// A step that changes nothing but by its projection, which must divide the weight by norm / 0.125.
void check_projection(const support::Case& layer, const char* norm, const Graph& step, int steps) {
  CAPTURE(norm);
  Runner project(step);
  Tensor weight = layer.tensor("weight");
  project.set("layer.weight", weight);
  for (int i = 0; i < steps; ++i) project({{"x", layer.tensor("x")}});
  for (double& value : weight.values) value *= 0.125 / layer.tensor(norm).values[0];
  support::check_close(project.value("layer.weight", real), weight);
}

void check_norms(const support::Case& expected, const auto& layer) {
  const auto still = optim::sgd<optim::Sgd{.lr = 0}>(sum(layer));
  const auto check = [&](const char* norm, const auto& projection, int steps) {
    check_projection(expected, norm, graph_of(optim::project(still, projection)), steps);
  };
  check("l1", optim::lipschitz<Norm::l1>(layer, 0.125), 1);
  check("inf", optim::lipschitz<Norm::inf>(layer, 0.125), 1);
  check("l2", optim::lipschitz(layer, 0.125), 400);
  check("gain", optim::max_gain(layer, 0.125), 1);

  const auto weights = optim::weights(layer);
  const auto penalty = training(optim::spectral_decay(weights));
  Runner estimate(graph_of(penalty, grad(penalty, boost::hana::at_c<0>(weights))));
  estimate.set("layer.weight", expected.tensor("weight"));
  for (int i = 0; i < 400; ++i) estimate();
  const auto results = estimate();
  support::check_close(results[0], expected.tensor("spectral"));
  support::check_close(results[1], expected.tensor("spectral_grad"));
}

}  // namespace

TEST_CASE("sgd takes PyTorch's steps") {
  constexpr optim::Sgd nesterov{.lr = 0.05, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true};
  check_ten_steps("sgd", graph_of(optim::sgd(loss)));
  check_ten_steps("sgd_decay",
                  graph_of(optim::sgd<optim::Sgd{.lr = 0.05, .weight_decay = 0.1}>(loss)));
  check_ten_steps("sgd_momentum", graph_of(optim::sgd<heavy>(loss)));
  check_ten_steps("sgd_nesterov", graph_of(optim::sgd<"named", nesterov>(loss)));
  check_ten_steps("sgd_decay", graph_of(optim::sgd<"named", nesterov>(loss)),
                  {{"named.momentum", 0}});
  check_ten_steps("sgd_momentum", graph_of(optim::sgd<optim::Sgd{1, 0.5, 0.5}>(loss)),
                  {{"sgd.lr", 0.05}, {"sgd.momentum", 0.9}, {"sgd.weight_decay", 0}});
}

TEST_CASE("adam, amsgrad and adamw take PyTorch's steps") {
  check_ten_steps("adam", graph_of(optim::adam(loss)));
  check_ten_steps("adam_decay",
                  graph_of(optim::adam<optim::Adam{0.05, 0.8, 0.5, 1e-3, 0.1}>(loss)));
  check_ten_steps(
      "amsgrad", graph_of(optim::adam<optim::Adam{.amsgrad = true}>(loss)),
      {{"adam.lr", 0.05}, {"adam.beta1", 0.8}, {"adam.beta2", 0.5}, {"adam.eps", 1e-3}});
  check_ten_steps("adamw", graph_of(optim::adamw(loss)));
  constexpr optim::AdamW both{.lr = 0.05, .beta1 = 0.8, .beta2 = 0.5, .eps = 1e-3, .amsgrad = true};
  check_ten_steps("adamw_amsgrad", graph_of(optim::adamw<both>(loss)),
                  {{"adamw.weight_decay", 0.1}});
}

TEST_CASE("clipping agrees with PyTorch's, under any optimiser") {
  check_ten_steps("clip_norm", graph_of(optim::adam<optim::Adam{0.05, 0.8, 0.5, 1e-3}>(
                                   optim::clip_grad_norm(loss, constant<2>))));
  check_ten_steps("clip_value", graph_of(own_descent(optim::clip_grad_value(loss, 0.25))));

  constexpr auto first = optim::clip_grad_value(loss, 0.2, parameters<"fc1">(loss));
  constexpr auto both =
      optim::clip_grad_norm(first, state<"limit", double>, parameters<"fc2">(loss));
  check_ten_steps("clip_both", graph_of(optim::sgd<plain>(both)), {{"limit", 1.5}});
}

TEST_CASE("a loaded Graph takes PyTorch's steps, with the typed optimisers' variables") {
  static constexpr optim::Sgd nesterov{0.05, 0.9, 0.1, true};
  static constexpr optim::AdamW all{0.05, 0.8, 0.5, 1e-3, 0.1, true};
  const auto check = [](std::string_view name, const auto& optimise) {
    const Graph step = loaded_step(optimise);
    check_ten_steps(name, step);
    CHECK(variables_of(step) == variables_of(graph_of(optimise(loss))));
  };
  check("sgd", [](auto cost) { return optim::sgd(cost); });
  check("sgd_nesterov", [](auto cost) { return optim::sgd<"named", nesterov>(cost); });
  check("adam_decay",
        [](auto cost) { return optim::adam<optim::Adam{0.05, 0.8, 0.5, 1e-3, 0.1}>(cost); });
  check("adamw", [](auto cost) { return optim::adamw(cost); });
  check("adamw_amsgrad", [](auto cost) { return optim::adamw<all>(cost); });
  check("clip_norm", [](auto cost) {
    return optim::adam<optim::Adam{0.05, 0.8, 0.5, 1e-3}>(optim::clip_grad_norm(cost, constant<2>));
  });
  check_ten_steps(
      "clip_both", loaded_step([](Symbol cost) {
        const Symbol first = optim::clip_grad_value(cost, 0.2, parameters<"fc1">(cost));
        return optim::sgd<plain>(optim::clip_grad_norm(first, 1.5, parameters(cost, "fc2")));
      }));
}

TEST_CASE("the parameters of a Symbol follow scopes, freezing and subgraphs") {
  Graph graph;
  const Symbol cost = graph.add(loss);
  CHECK(names_of(graph, parameters(cost)) == "fc1.weight fc1.bias fc2.weight fc2.bias ");
  CHECK(names_of(graph, parameters<"fc2">(cost)) == "fc2.weight fc2.bias ");
  CHECK(names_of(graph, parameters(frozen<"fc2">(cost))) == "fc1.weight fc1.bias ");
  CHECK(names_of(graph, parameters(cost + sum(frozen(graph.add(fc1))))) == "fc2.weight fc2.bias ");
  CHECK_THROWS_WITH(parameters(cost, "fc"), ContainsSubstring("none within 'fc'"));

  Graph outer;
  const Symbol called = outer.call(graph_of(loss), {outer.add(x), outer.add(y)})[0];
  outer.add_output(optim::sgd<heavy>(called));
  check_ten_steps("sgd_momentum", outer);
}

TEST_CASE("an optimiser refuses a Symbol that it cannot train, and declares nothing") {
  Graph graph;
  const Symbol cost = graph.add(loss);
  const auto before = variables_of(graph);
  CHECK_THROWS_WITH(optim::adam(graph.add(fc2)), ContainsSubstring("a floating scalar"));
  CHECK_THROWS_WITH(optim::adam(frozen(cost)), ContainsSubstring("no parameters to train"));
  CHECK_THROWS_WITH(optim::adam(cost, std::vector{graph.add(x)}),
                    ContainsSubstring("only a floating variable"));
  CHECK_THROWS_WITH(optim::clip_grad_norm(cost, graph.add(x)), ContainsSubstring("rank 0"));
  CHECK(variables_of(graph) == before);
}

TEST_CASE("a clipped loss refuses a gradient that it does not have") {
  constexpr auto clipped = optim::clip_grad_norm(frozen<"fc1">(loss), constant<2>);
  constexpr auto bias = boost::hana::at_c<1>(parameters(loss));
  CHECK_THROWS_WITH(Runner(graph_of(grad(clipped, x))),
                    ContainsSubstring("use the unclipped loss for input 'x'"));
  CHECK_THROWS_WITH(Runner(graph_of(grad(2 * clipped, bias))),
                    ContainsSubstring("parameter 'fc1.bias'"));
  CHECK_THROWS_WITH(Runner(graph_of(grad(clipped, fc2))), ContainsSubstring("a clipped loss"));
  CHECK_NOTHROW(Runner(graph_of(grad(stop_gradient(clipped) * sum(x), x))));
}

TEST_CASE("clipping spans element types, leaves zero alone, and keeps NaN") {
  constexpr auto a = parameter<"a", float>;
  constexpr auto b = parameter<"b", double>;
  constexpr auto g = input<"g", double>;
  constexpr auto cost = (3 * cast<double>(a) + 4 * b) * g;
  constexpr auto clipped = optim::clip_grad_norm(cost, 1);
  Runner run(graph_of(optim::grad_norm(cost), grad(clipped, a), grad(2 * clipped, b)));
  const auto large = run({{"g", scalar(100)}});
  support::check_close(large[0], scalar(500));
  support::check_close(large[1], scalar(0.6));
  support::check_close(large[2], scalar(800 / (500 + 1e-6)));
  CHECK(run({{"g", scalar(0)}})[2].values[0] == 0);
  CHECK(std::isnan(run({{"g", scalar(std::numeric_limits<double>::quiet_NaN())}})[2].values[0]));
  CHECK_THROWS_AS(optim::clip_grad_norm(cost, -1), GraphError);
}

TEST_CASE("parameter groups and the gradient's norm share one backward pass") {
  const auto products = [](const Graph& graph) {
    const std::string table = Runner(graph).explain();
    int count = 0;
    for (auto at = table.find(" matmul  "); at != std::string::npos;
         at = table.find(" matmul  ", at + 1)) {
      ++count;
    }
    return count;
  };
  constexpr auto first = optim::sgd<"first">(loss, parameters<"fc1">(loss));
  constexpr auto second = optim::sgd<"second", heavy>(loss, parameters<"fc2">(loss));
  CHECK(products(graph_of(first, second, optim::grad_norm(loss))) == 5);
}

TEST_CASE("with_gradients refuses a gradient that it would lose") {
  Graph graph;
  const Symbol w = graph.parameter<double>("w", {2});
  CHECK_THROWS_WITH(graph.apply("with_gradients", {sum(w), w, sum(w)}),
                    ContainsSubstring("its tensor's type"));
  graph.add_output(grad(graph.apply("with_gradients", {sum(w), w, stop_gradient(w)}), w));
  CHECK_THROWS_WITH(Runner(graph), ContainsSubstring("behind stop_gradient"));
}

TEST_CASE("a penalty on the weights leaves the biases out") {
  constexpr auto penalised = loss + 0.1 * optim::weight_decay(optim::weights(loss));
  check_ten_steps("weight_decay", graph_of(optim::sgd<plain>(penalised)));
}

TEST_CASE("projections follow the step, in order, under any optimiser") {
  constexpr auto boxed = optim::projection(parameter<"fc1.weight", double, 5, 3>,
                                           [](const auto& next) { return clamp(next, -0.5, 0.5); });
  constexpr auto first =
      optim::project(optim::sgd<heavy>(loss), boxed, optim::lipschitz<Norm::l1>(fc1, 1.5));
  check_ten_steps("lipschitz",
                  graph_of(optim::project(first, optim::lipschitz<Norm::inf>(fc2, 1.25))));
  check_ten_steps("max_gain", graph_of(optim::project(own_descent(loss), optim::max_gain(fc1, 0.75),
                                                      optim::max_gain(fc2, constant<0.75>))));
}

TEST_CASE("a loaded Graph takes penalties and projections as a typed step does") {
  const auto loaded = [](const auto& typed, const auto& change) {
    Graph graph = Graph::from_json(graph_of(typed).to_json());
    std::vector<Symbol> layers;
    graph.dfs([&](const GraphNode& node) {
      if (detail::is_linear_layer(node.op())) layers.push_back(graph.symbol(node));
    });
    graph.set_outputs({graph.entry(change(graph.symbol(graph.outputs()[0]), layers))});
    return Graph::from_json(graph.to_json());
  };
  using Layers = const std::vector<Symbol>&;
  check_ten_steps(
      "weight_decay", loaded_step([](Symbol cost) {
        return optim::sgd<plain>(cost + 0.1 * optim::weight_decay(optim::weights(cost)));
      }));
  check_ten_steps("lipschitz", loaded(loss, [](Symbol cost, Layers layers) {
                    const auto boxed =
                        optim::projection(optim::weights<"fc1">(cost)[0],
                                          [](auto next) { return clamp(next, -0.5, 0.5); });
                    return optim::project(optim::sgd<heavy>(cost), boxed,
                                          optim::lipschitz<Norm::l1>(layers[0], 1.5),
                                          optim::lipschitz<Norm::inf>(layers[1], 1.25));
                  }));
  // Here the step itself comes from the file.
  check_ten_steps("max_gain", loaded(own_descent(loss), [](Symbol step, Layers layers) {
                    return optim::project(
                        step, {optim::max_gain(layers[0], 0.75), optim::max_gain(layers[1], 0.75)});
                  }));
  constexpr nn::Conv options{.stride = 2, .padding = 1, .groups = 2};
  constexpr auto conv = nn::conv2d<"layer", 6, 3, options>(input<"x", double, upto<4>, 4, 5, 4>);
  check_projection(recorded("conv"), "l2",
                   loaded(sum(conv),
                          [](Symbol cost, Layers layers) {
                            return optim::project(optim::sgd<optim::Sgd{.lr = 0}>(cost),
                                                  optim::lipschitz<Norm::l2, 8>(layers[0], 0.125));
                          }),
                   100);

  Graph graph;
  const Symbol cost = graph.add(loss);
  const Symbol last = graph.add(fc2);
  const Symbol step = optim::sgd(cost, parameters<"fc1">(cost));
  CHECK_THROWS_WITH(optim::project(step, optim::lipschitz(last, 1)),
                    ContainsSubstring("does not train 'fc2.weight'"));
  CHECK_THROWS_WITH(optim::project(cost), ContainsSubstring("an optimiser's step"));
  CHECK_THROWS_WITH(optim::max_gain(cost, 1), ContainsSubstring("convolution layer; got mse_loss"));
  CHECK_THROWS_WITH(optim::spectral_decay(parameters(cost)), ContainsSubstring("'fc1.bias'"));
  CHECK_THAT(graph.to_json(), !ContainsSubstring("power_iteration"));
}

TEST_CASE("projections apply to the layers that an expression is found to have") {
  constexpr auto first = optim::lipschitz<Norm::l1>(optim::layers<"fc1">(loss), 1.5);
  constexpr auto second = optim::lipschitz<Norm::inf>(optim::layers(frozen<"fc1">(loss)), 1.25);
  constexpr auto boxed = optim::projection(parameter<"fc1.weight", double, 5, 3>,
                                           [](const auto& next) { return clamp(next, -0.5, 0.5); });
  check_ten_steps("lipschitz",
                  graph_of(optim::project(optim::sgd<heavy>(loss), boxed, first, second)));

  // The layers keep their plain scalars, which here cancel.
  constexpr auto scaled =
      nn::mse_loss(nn::linear<"fc2", 2>(tanh(nn::linear<"fc1", 5>(x * 4.0 * 0.25))) * 1.0, y);
  check_ten_steps(
      "max_gain",
      graph_of(optim::project(own_descent(scaled), optim::max_gain(optim::layers(scaled), 0.75))));
}

TEST_CASE("layers finds convolutions within blocks, and a shared weight once") {
  constexpr auto conv = []<Name N>(auto in) { return relu(nn::conv1d<N, 2, 1>(in)); };
  constexpr auto model =
      nn::sequential(nn::repeat<3>(nn::residual(conv)), nn::repeat<2>(nn::shared<"tied">(conv)));
  constexpr auto found = optim::layers(model(input<"x", double, 1, 2, 4>));
  const std::string weights = boost::hana::unpack(found, [](auto... layer) {
    return (... + (std::string(boost::hana::at_c<1>(layer.deps()).name().view()) + " "));
  });
  CHECK(weights == "0.0.weight 0.1.weight 0.2.weight tied.weight ");
}

TEST_CASE("the l1 norm holds for a model that reads ones, and when it is limited twice") {
  constexpr auto layer = nn::linear<"f", 2>(ones<double, 1, 2>);
  constexpr auto step = optim::sgd<optim::Sgd{.lr = 1}>(sum(square(layer)));
  constexpr auto once = optim::project(step, optim::lipschitz<Norm::l1>(layer, 2));
  const auto check = [](const Graph& graph, double limit) {
    Runner train(graph);
    train.set("f.weight", {real, {2, 2}, {1, 0, 0, 2}});
    train.set("f.bias", {real, {2}, {0, 0}});
    train();
    const double scale = limit / 5;  // the step gives column sums of 5 and 4
    support::check_close(train.value("f.weight", real),
                         {real, {2, 2}, {-1 * scale, -2 * scale, -4 * scale, -2 * scale}});
  };
  check(graph_of(once), 2);
  check(graph_of(optim::project(once, optim::lipschitz<Norm::l1>(layer, 1))), 1);
}

TEST_CASE("layers in an empty scope have plain names, and nn has the forms that take weights") {
  constexpr auto signal = input<"x", double, 2, 2, 4>;
  const auto names = [](const auto& layer) {
    Graph graph;
    return names_of(graph, parameters(graph.add(layer)));
  };
  CHECK(names(nn::linear<"", 2>(signal)) == "weight bias ");
  CHECK(names(nn::conv1d<"", 2, 1>(signal)) == "weight bias ");
  CHECK(names(nn::batch_norm<"">(signal)) == "weight bias ");
  CHECK(names(nn::embedding<"", 2, 2>(input<"i", int, 3>)) == "weight ");
  constexpr auto w = parameter<"w", double, 2, 2, 1>;
  STATIC_CHECK(std::same_as<decltype(nn::conv1d(signal, w)), decltype(conv1d(signal, w))>);
  STATIC_CHECK(std::same_as<decltype(nn::layer_norm<1e-3>(x)), decltype(layer_norm<1e-3>(x))>);
}

TEST_CASE("the norms of a layer are those of its whole matrix") {
  check_norms(recorded("linear"), nn::linear<"layer", 4>(input<"x", double, upto<4>, 6>));
  constexpr nn::Conv options{.stride = 2, .padding = 1, .groups = 2};
  check_norms(recorded("conv"),
              nn::conv2d<"layer", 6, 3, options>(input<"x", double, upto<4>, 4, 5, 4>));
}

TEST_CASE("power iteration outlives a zero weight, and rests outside training") {
  constexpr auto w = parameter<"w", double, 2, 2>;
  constexpr auto penalty = optim::spectral_decay(boost::hana::make_tuple(w));
  const Tensor diagonal{real, {2, 2}, {3, 0, 0, 1}};
  Runner train(graph_of(training(penalty)));
  CHECK(train()[0].values[0] == 0);
  train.set("w", diagonal);
  for (int i = 0; i < 30; ++i) train();
  support::check_close(train()[0], scalar(9));

  Graph sized;
  sized.add_output(optim::spectral_decay({sized.add(w)}));
  CHECK(variables_of(sized) == variables_of(graph_of(penalty)));

  Runner infer(graph_of(penalty));
  infer.set("w", diagonal);
  const double first = infer()[0].values[0];
  CHECK(first < 9);
  Runner same(sized);
  same.set("w", diagonal);
  support::check_close(same()[0], scalar(first));
  CHECK(infer()[0].values[0] == first);
}
