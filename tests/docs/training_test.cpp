#include <tenon/datasets.hpp>

#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

Doubles all_weights(const Workspace& ws) {
  Doubles weights;
  for (const char* name : {"fc1.weight", "fc1.bias", "fc2.weight", "fc2.bias"}) {
    weights.insert(weights.end(), ws.value(name).begin(), ws.value(name).end());
  }
  return weights;
}

}  // namespace

TEST_CASE("training.md: SGD with clipping, an initialiser and a schedule") {
  using namespace docs::digits;
  const int epochs = 1;
  datasets::DataSet<float> data;
  data.train.inputs.resize({2, 784});
  std::ranges::copy(sample_images(2), data.train.inputs.data());
  data.train.labels = {3, 8};
  datasets::Batches batches{128, 1, std::as_const(data).train.inputs,
                            std::as_const(data).train.labels};
  Workspace ws;

  constexpr optim::Sgd options{.momentum = 0.9, .weight_decay = 5e-4, .nesterov = true};
  auto train = compile<optim::sgd<options>(optim::clip_grad_norm(loss, constant<1>))>(ws);

  init::fill(ws, optim::weights(loss), init::kaiming_normal());
  optim::Scheduler<"sgd"> scheduler{ws, 0.1, optim::cosine_annealing_lr(epochs)};

  const Doubles before = all_weights(ws);

  for (; scheduler.steps() < epochs; scheduler.step())
    for (auto [x, y] : batches.shuffled()) train(image = x, label = y);

  // He's variance is 2 / 784, over 256 x 784 weights.
  const auto first = std::span(before).first(256 * 784);
  CHECK(std::abs(std::inner_product(first.begin(), first.end(), first.begin(), 0.0) - 512) < 7);

  // Nesterov's first step is lr (1 + momentum) (gradient + decay w), and the gradient's norm is 1.
  const Doubles after = all_weights(ws);
  double squares = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    squares += std::pow((before[i] - after[i]) / (0.1 * 1.9) - 5e-4 * before[i], 2);
  }
  CHECK(std::abs(squares - 1) < 1e-4);
  CHECK(ws.value("sgd.lr").item() == 0);
}

namespace {

constexpr auto sign_descent(auto loss) {
  return boost::hana::unpack(parameters(loss), [&](auto... p) {
    const auto objective = training(loss);
    return with_updates(objective, assign(p, p - 0.01f * sign(grad(objective, p)))...);
  });
}

}  // namespace

TEST_CASE("training.md: an optimiser of one's own") {
  constexpr auto a = parameter<"a", float, init::constant(3)>;
  constexpr auto b = parameter<"b", float, init::constant(-2)>;
  Workspace ws;
  auto train = compile(to_graph<sign_descent(a * b)>(), ws);
  CHECK(train().get<float>().item() == -6);
  docs::check_all(ws.value(a), 1, 3.01);
  docs::check_all(ws.value(b), 1, -2.01);
}

TEST_CASE("training.md: a loaded loss is clipped and trained") {
  const docs::InScratchFolder folder;
  save_graph(to_graph<parameter<"w", float> * 50>(), "model.json");
  Workspace ws;

  Graph graph = load_graph("model.json");  // its output is a loss
  const Symbol loss = graph.symbol(graph.outputs()[0]);
  graph.set_outputs({graph.entry(optim::adam(optim::clip_grad_norm(loss, 1)))});
  auto train = compile(graph, ws);

  train();
  docs::check_all(ws.value("w"), 1, -1e-3);
  docs::check_all(ws.value("adam.exp_avg.w"), 1, 0.1);  // a tenth of the gradient: 1, and not 50
}

TEST_CASE("training.md: the convolutions of a Graph are found and limited") {
  Graph graph;
  const Symbol filter = graph.parameter<float>("w", {1, 1, 1, 1}, init::constant(10));
  const Symbol loss = sum(conv2d(graph.add(ones<float, 1, 1, 2, 2>), filter));
  graph.add_output(loss);

  std::vector<optim::GraphProjection> limits;
  graph.dfs([&](const GraphNode& node) {
    if (node.op() == "conv2d") limits.push_back(optim::lipschitz(graph.symbol(node), 4));
  });
  const Symbol step = optim::project(optim::adam(loss), limits);

  graph.set_outputs({graph.entry(step)});
  Workspace ws;
  auto train = compile(graph, ws);
  train();
  docs::check_all(ws.value("w"), 1, 4);
}

// In these two the rate is 0 and each weight is a matrix of equal elements, whose norm and greatest
// gain are that element times the root of their number.

TEST_CASE("training.md: projections limit a layer's norm and its gain") {
  constexpr auto image = ones<float, 1, 1, 3, 3>;
  constexpr auto label = zeros<std::int32_t, 1>;

  constexpr auto conv = nn::conv2d<"c", 32, 3>(image);
  constexpr auto fc = nn::linear<"fc", 10>(nn::flatten(relu(conv)));
  constexpr auto step =
      optim::project(optim::adam(nn::cross_entropy(fc, label)),
                     optim::lipschitz<optim::Norm::l2>(conv, 4.f), optim::max_gain(fc, 3.f));

  Workspace ws;
  auto train = compile(to_graph<step>(), ws);
  docs::fill_all(ws, "c", 1);
  docs::fill_all(ws, "fc", 1);
  ws.set("adam.lr", 0.F);
  train();
  docs::check_all(ws.value("c.weight"), 288, 4 / std::sqrt(288));
  docs::check_all(ws.value("fc.weight"), 320, 3 / std::sqrt(320));
}

TEST_CASE("training.md: projections for all the layers of a scope") {
  constexpr auto features =
      nn::linear<"features.1", 4>(nn::linear<"features.0", 4>(ones<float, 1, 4>));
  constexpr auto loss = sum(nn::linear<"classifier.0", 9>(features));

  // For a model with the scopes of models::vgg16.
  constexpr auto smooth = optim::lipschitz(optim::layers<"features">(loss), constant<4>);
  constexpr auto quiet = optim::max_gain(optim::layers<"classifier">(loss), constant<3>);
  constexpr auto step = optim::project(optim::adam(loss), smooth, quiet);

  Workspace ws;
  auto train = compile(to_graph<step>(), ws);
  docs::fill_all(ws, "features", 2);
  docs::fill_all(ws, "classifier", 2);
  ws.set("adam.lr", 0.F);
  train();
  docs::check_all(ws.value("features.0.weight"), 16, 1);
  docs::check_all(ws.value("features.1.weight"), 16, 1);
  docs::check_all(ws.value("classifier.0.weight"), 36, 0.5);
}
