#ifdef TENON_WITH_OPENCL
#include <tenon/opencl.hpp>
#endif

#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "mpi/ranks.hpp"

namespace {

using namespace ranks;
using Catch::Matchers::ContainsSubstring;

Symbol normalised_loss(Graph& /*graph*/, Symbol x, Symbol label) {
  const Symbol images = reshape<-1, 1, 2, 3>(x);
  const Symbol planes = tanh(nn::batch_norm<"bn">(nn::conv2d<"conv", 4, 2>(images)));
  return nn::cross_entropy(nn::batch_norm<"last">(logits_of(nn::flatten(planes))), label);
}

TEST_CASE("each optimiser steps as one process would") {
  check_like_one_process(mlp_loss);
  check_like_one_process(mlp_loss, plain_adam);
  check_like_one_process(mlp_loss, [](Symbol loss) { return optim::adamw(loss); });
  check_like_one_process(mlp_loss, [](Symbol loss) {
    return optim::sgd<optim::Sgd{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01}>(loss);
  });
  check_like_one_process(mlp_loss, [](Symbol loss) { return optim::accumulate(loss); });
}

TEST_CASE("clipping sees the gradients of the whole batch") {
  check_like_one_process(mlp_loss,
                         [](Symbol loss) { return plain_sgd(optim::clip_grad_norm(loss, 0.05)); });
  check_like_one_process(mlp_loss,
                         [](Symbol loss) { return plain_sgd(optim::clip_grad_value(loss, 0.01)); });
  check_like_one_process([](Graph& graph, Symbol x, Symbol label) {
    return optim::clip_grad_norm(mlp_loss(graph, x, label), 0.05);
  });
}

TEST_CASE("a loss means what it would on the whole batch, however it sums") {
  const std::map<std::string, Loss> losses{
      {"a sum",
       [](Graph&, Symbol x, Symbol label) {
         return nn::cross_entropy<nn::CrossEntropy{.reduction = nn::Reduction::sum}>(logits_of(x),
                                                                                     label);
       }},
      {"weighted and ignored labels",
       [](Graph& graph, Symbol x, Symbol label) {
         const Symbol weight = graph.buffer<double>("weight", {classes}, init::uniform(1, 3));
         return nn::cross_entropy<nn::CrossEntropy{.ignore_index = 2}>(logits_of(x), label, weight);
       }},
      {"a root of a mean",
       [](Graph&, Symbol x, Symbol) { return sqrt(nn::huber_loss(logits_of(x), x)); }},
      {"a masked mean",
       [](Graph&, Symbol x, Symbol) {
         const Symbol mask = cast<double>(x > 0);
         return sum(square(logits_of(x)) * mask) / sum(mask);
       }},
      {"the batch's mean first",
       [](Graph&, Symbol x, Symbol) { return sum(square(mean<1>(transpose(logits_of(x))))); }},
      {"a sum over its length",
       [](Graph&, Symbol x, Symbol) {
         return sum(square(logits_of(x))) / cast<double>(size_along<0>(x) * size_along<1>(x));
       }},
      {"a covariance",
       [](Graph&, Symbol x, Symbol) {
         const Symbol centred = logits_of(x) - mean<0>(logits_of(x));
         return mean(square(matmul(transpose(centred), centred)));
       }},
      {"a penalty on a tied weight",
       [](Graph& graph, Symbol x, Symbol) {
         const Symbol w = graph.parameter<double>("w", {4, features}, init::normal(0, 0.5));
         return nn::mse_loss(matmul(tanh(matmul(x, transpose(w))), w), x) + 0.1 * sum(square(w));
       }},
      {"a penalty on a gradient",
       [](Graph&, Symbol x, Symbol) {
         return mean(square(grad(square(mean(logits_of(x))) + sum(logits_of(x)), x)));
       }},
  };
  for (const auto& [name, loss] : losses) {
    INFO(name);
    check_like_one_process(loss);
  }
}

TEST_CASE("batch norm takes the whole batch's statistics") {
  check_like_one_process(normalised_loss);
}

TEST_CASE("embeddings, attention and recurrent layers train as on one process") {
  check_like_one_process([](Graph& graph, Symbol x, Symbol label) {
    const Symbol table = graph.parameter<double>("table", {classes, 2}, init::normal(0, 1));
    const Symbol steps = reshape<-1, 3, 2>(x) + reshape<-1, 1, 2>(nn::embedding(label, table));
    const Symbol mixed = nn::layer_norm<"norm">(nn::multi_head_attention<"attention", 1>(steps));
    return nn::cross_entropy(
        logits_of(mean<1>(nn::gru<"gru", 4, nn::Recurrent{.batch_first = true}>(mixed).output)),
        label);
  });
}

TEST_CASE("the batch may be another axis, as a recurrent layer's is by default") {
  const auto step_over = [](const Extent& rows, bool is_shared) {
    Graph graph;
    const Symbol x = graph.input<double>("x", {2, rows, 3});
    const Symbol loss = mean(square(sum<0>(nn::lstm<"lstm", 2>(x).output)));
    graph.add_output(plain_sgd(is_shared ? data_parallel<1>(loss) : loss));
    return graph;
  };
  Workspace shared;
  Workspace alone;
  auto part = compile(step_over(2, true), shared, world);
  auto whole = compile(step_over(2 * world.ranks(), false), alone);
  const std::vector<double> x = Batch::of(2 * world.ranks(), 1).x;
  std::vector<double> own;
  for (const int time : {0, 1}) {
    const auto first = x.begin() + std::ptrdiff_t{6} * (time * world.ranks() + world.rank());
    own.insert(own.end(), first, first + 6);
  }
  part({{"x", own}});
  whole({{"x", x}});
  check_close(values_of(shared), values_of(alone));
}

TEST_CASE("a large model's gradients leave in a few messages, while its backward pass goes on") {
  const Loss wide = [](Graph&, Symbol x, Symbol label) {
    x = tanh(nn::linear<"a", 200>(x));
    x = tanh(nn::linear<"b", 200>(x));
    x = tanh(nn::linear<"c", 200>(x));
    return nn::cross_entropy(logits_of(tanh(nn::linear<"d", 200>(x))), label);
  };
  check_like_one_process(wide);
  Workspace ws;
  const std::string steps = compile(step_of(wide, plain_sgd, upto<8>, true), ws, world).explain();
  CHECK_THAT(steps, ContainsSubstring("5 messages"));  // the count of rows, and four of gradients
  const std::size_t first_bucket = steps.find("send", steps.find("receive"));
  CHECK(steps.find("matmul", first_bucket) < steps.find("receive", first_bucket));
}

TEST_CASE("ranks draw different dropout masks from the same seed") {
  Graph graph;
  const Symbol x = graph.input<double>("x", {upto<8>, features});
  const Symbol kept = training(nn::dropout<"drop", 0.5>(x));
  graph.add_output(plain_sgd(data_parallel(mean(square(logits_of(kept))))));
  graph.add_output(kept);
  Workspace ws;
  auto plan = compile(graph, ws, world);
  const auto masked = plan({{"x", Batch::of(8, 1).x}}).get<double>(1);
  CHECK(is_as_on_rank_0({masked.begin(), masked.end()}) == (world.rank() == 0));
  check_same_on_all_ranks(ws);
}

TEST_CASE("ranks drop different weights of attention, whether or not it stores them") {
  for (const int length : {6, 520}) {
    CAPTURE(length);
    Graph graph;
    const Symbol x = graph.input<double>("x", {upto<2>, length, 2});
    const Symbol y = training(nn::multi_head_attention("attention", 1, {.dropout = 0.5}, x));
    graph.add_output(plain_sgd(data_parallel(mean(square(y)))));
    graph.add_output(y);
    Workspace ws;
    auto plan = compile(graph, ws, world);
    const auto own = plan({{"x", std::vector(2 * std::size_t(length), 1.0)}}).get<double>(1);
    CHECK(is_as_on_rank_0({own.begin(), own.end()}) == (world.rank() == 0));
    check_same_on_all_ranks(ws);
  }
}

TEST_CASE("outside data_parallel, a sum stays this rank's") {
  Graph graph;
  const Symbol total = sum(graph.input<double>("x", {upto<8>}));
  for (const Symbol y : {data_parallel(total), total, all_reduce(total)}) graph.add_output(y);
  Workspace ws;
  auto plan = compile(graph, ws, world);
  const GraphResults results = plan({{"x", std::vector{1.0, 2.0}}});
  CHECK(results.get<double>(0).item() == 3 * world.ranks());
  CHECK(results.get<double>(1).item() == 3);
  CHECK(results.get<double>(2).item() == 3 * world.ranks());
}

TEST_CASE("a sum of bytes over the batch wraps around as on one process") {
  Graph graph;
  const Symbol x = graph.input<std::uint8_t>("x", {upto<8>, 3});
  graph.add_output(data_parallel(einsum<"bi->i">(x)));
  Workspace ws;
  auto plan = compile(graph, ws, world);
  const auto sums = plan({{"x", std::vector<std::uint8_t>{200, 1, 2}}}).get<std::uint8_t>();
  CHECK(std::vector<int>(sums.begin(), sums.end()) ==
        std::vector{200 * world.ranks() % 256, world.ranks(), 2 * world.ranks()});
}

TEST_CASE("a plan on OpenCL shares its batch too") {
#ifdef TENON_WITH_OPENCL
  if (OpenCl::devices().empty()) SKIP("there is no OpenCL device");
  check_like_one_process(mlp_loss, plain_sgd, OpenCl{});

  Workspace ws;
  auto plan = compile(step_of(mlp_loss, plain_sgd, upto<8>, true), ws, Distributed{OpenCl{}});
  const Values before = values_of(ws);
  Batch batch = Batch::of(3, 1);
  if (world.rank() == 1) batch.label[1] = classes;
  CHECK_THROWS_WITH(step_on(plan, batch), ContainsSubstring("rank 1: index 6 is out of range"));
  CHECK(values_of(ws) == before);
  CHECK_NOTHROW(step_on(plan, Batch::of(3, 1)));
  check_same_on_all_ranks(ws);
#else
  SKIP("OpenCL was not found");
#endif
}

}  // namespace
