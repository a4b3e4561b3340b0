// Whole models, and the features of training, each against one process.

#include <tenon/models.hpp>

#include "mpi/ranks.hpp"

namespace {

using namespace ranks;

Symbol hidden_of(Symbol x) { return tanh(nn::linear<"hidden", features>(x)); }

/// Each sample as six tokens.
Symbol tokens_of(Symbol x) { return cast<std::int64_t>((x + 2) * 2); }

/// A sample is six steps of six features, so that every axis is as long as a fixed batch.
Symbol steps_of(Symbol x) {
  return reshape<-1, features, features>(nn::linear<"steps", features * features>(x));
}

TEST_CASE("convolutions and pooling of floats take an empty share") {
  const Loss loss = [](Graph&, Symbol x, Symbol label) {
    const Symbol images = reshape<-1, 2, 8, 8>(nn::linear<"image", 128>(cast<float>(x)));
    const Symbol wide = nn::conv2d<"first", 16, 3, nn::Conv{.padding = 1}>(images);
    const Symbol planes = nn::max_pool2d<2>(relu(nn::group_norm<"norm", 2>(wide)));
    const Symbol grown = nn::conv_transpose2d<"second", 4, 2>(nn::avg_pool2d<2>(planes));
    return cast<double>(nn::cross_entropy(logits_of(nn::flatten(grown)), label));
  };
  check_like_one_process(loss, plain_sgd, Cpu{}, 1e-5);
}

TEST_CASE("a residual network trains as on one process") {
  check_like_one_process([](Graph&, Symbol x, Symbol label) {
    constexpr models::WideResNet options{.num_classes = classes, .base_channels = 2};
    const Symbol images = reshape<-1, 3, 8, 8>(nn::linear<"image", 192>(x));
    return nn::cross_entropy(models::wide_resnet<10, 1, options>(images), label);
  });
}

TEST_CASE("language models train as on one process") {
  const Loss bert = [](Graph&, Symbol x, Symbol label) {
    constexpr models::Bert config{.vocab_size = 8,
                                  .hidden_size = 6,
                                  .num_hidden_layers = 1,
                                  .num_attention_heads = 2,
                                  .intermediate_size = 12,
                                  .max_position_embeddings = 8};
    const Symbol hidden = inference(models::bert<config>(tokens_of(x), tokens_of(x)));
    return cast<double>(nn::cross_entropy(models::bert_pooler<config>(hidden), label));
  };
  check_like_one_process(bert, plain_sgd, Cpu{}, 1e-5);

  const Loss llama = [](Graph&, Symbol x, Symbol) {
    constexpr models::Llama config{.vocab_size = 8,
                                   .hidden_size = 12,
                                   .intermediate_size = 6,
                                   .num_hidden_layers = 1,
                                   .num_attention_heads = 6,
                                   .num_key_value_heads = 3};
    const Symbol hidden = models::llama<config>(slice<1, 0, -1>(tokens_of(x)));
    const Symbol logits = reshape<-1, 8>(models::llama_logits<config>(hidden));
    return cast<double>(nn::cross_entropy(logits, reshape<-1>(slice<1, 1>(tokens_of(x)))));
  };
  check_like_one_process(llama, plain_sgd, Cpu{}, 1e-5);
}

TEST_CASE("the batch is followed through loops whose other axes are as long") {
  const std::map<std::string, Loss> losses{
      {"a recurrent layer's outputs",
       [](Graph&, Symbol x, Symbol label) {
         constexpr nn::Recurrent options{.batch_first = true};
         return nn::cross_entropy(mean<1>(nn::gru<"gru", classes, options>(steps_of(x)).output),
                                  label);
       }},
      {"the last states of six layers and directions",
       [](Graph&, Symbol x, Symbol label) {
         constexpr nn::Recurrent options{
             .num_layers = 3, .batch_first = true, .bidirectional = true};
         return nn::cross_entropy(mean<0>(nn::gru<"gru", classes, options>(steps_of(x)).h), label);
       }},
      {"steps stacked after the batch",
       [](Graph& graph, Symbol x, Symbol label) {
         const auto body = [](Symbol h, Symbol row) { return std::pair{tanh(h + row), h + row}; };
         const Symbol first = hidden_of(x) * graph.parameter<double>("gain", {}, init::constant(2));
         return nn::cross_entropy(mean<1>(scan<1>(body, first, steps_of(x)).outputs), label);
       }},
      {"a carry whose batch is its second axis",
       [](Graph&, Symbol x, Symbol label) {
         const auto body = [](Symbol h, Symbol row) {
           return std::pair{tanh(h + transpose(row)), std::tuple{}};
         };
         const Symbol last = scan<1>(body, transpose(hidden_of(x)), steps_of(x)).carry;
         return nn::cross_entropy(transpose(last - mean<0>(last)), label);
       }},
      {"a loss for each sample", [](Graph&, Symbol x, Symbol) {
         return mean(vmap([](Symbol row) { return square(sum(row)); }, hidden_of(x)));
       }}};
  for (const auto& [name, loss] : losses) {
    INFO(name);
    CHECK_NOTHROW(check_like_one_process(loss));
  }
}

TEST_CASE("the batch is followed through reshapes that name its length") {
  using Reshaping = std::function<Symbol(Symbol steps, Extent rows)>;
  static constexpr auto as = [](Symbol x, const std::vector<Extent>& shape) {
    return detail::add_op<detail::ops::Reshape>({{"shape", detail::Shape::of(shape)}}, x);
  };
  const std::map<std::string, Reshaping> summaries{
      {"the rest of a sample", [](Symbol x, Extent rows) { return sum<1>(as(x, {rows, -1})); }},
      {"merged with time",
       [](Symbol x, Extent rows) {
         return sum<1, 2>(as(tanh(as(x, {-1, features})), {rows, -1, features}));
       }},
      {"merged after time",
       [](Symbol x, Extent rows) {
         const Symbol merged = tanh(nn::flatten<0>(transpose<0, 1>(x)));
         return sum<0, 2>(as(merged, {features, rows, features}));
       }},
      {"joined to itself", [](Symbol x, Extent rows) {
         return sum<0, 2>(as(tile<features, 1>(sum<1>(x)), {features, rows, features}));
       }}};
  for (const auto& [name, summary] : summaries) {
    INFO(name);
    CHECK_NOTHROW(check_like_one_process([&](Graph&, Symbol x, Symbol) {
      return mean(tanh(0.1 * summary(steps_of(x), x.shape()[0])));
    }));
  }
}

TEST_CASE("two views of each sample may share a pass") {
  check_like_one_process([](Graph&, Symbol x, Symbol) {
    const auto [a, b] = chunk<0, 2>(nn::batch_norm<"bn">(hidden_of(concat(x, square(x)))));
    return nn::mse_loss(a, b);
  });
}

TEST_CASE("a step within the loss acts as on one process") {
  check_like_one_process([](Graph& graph, Symbol x, Symbol label) {
    const Symbol w = graph.parameter<double>("w", {features, classes}, init::normal(0, 1));
    const Symbol adapted = w - 0.1 * grad(nn::cross_entropy(matmul(x, w), label), w);
    return nn::cross_entropy(matmul(x, adapted), label);
  });
}

TEST_CASE("frozen layers, penalties and projections act as on one process") {
  check_like_one_process([](Graph&, Symbol x, Symbol label) {
    return nn::cross_entropy(logits_of(frozen(hidden_of(x))), label);
  });
  check_like_one_process(mlp_loss,
                         [](Symbol loss) { return optim::adam(loss, parameters(loss, "out")); });
  check_like_one_process(mlp_loss, [](Symbol loss) {
    return plain_sgd(loss + 0.1 * optim::spectral_decay(optim::weights(loss)));
  });
  Symbol layer;
  const Loss loss = [&](Graph&, Symbol x, Symbol label) {
    layer = nn::linear<"first", 12>(x);
    return nn::cross_entropy(logits_of(tanh(layer)), label);
  };
  check_like_one_process(loss, [&](Symbol value) {
    return optim::project(plain_sgd(value), optim::lipschitz(layer, 0.5));
  });
}

TEST_CASE("a step descends the whole batch's gradient of a term outside data_parallel too") {
  Symbol term;
  const auto with_term = [&](Symbol loss) { return with_updates(loss, plain_sgd(loss + term)); };
  check_like_one_process(
      [&](Graph& graph, Symbol x, Symbol label) {
        term = mean(square(logits_of(x)));
        return mlp_loss(graph, x, label);
      },
      with_term);
  check_like_one_process(
      [&](Graph& graph, Symbol x, Symbol label) {
        const Symbol w =
            tanh(graph.parameter<double>("w", {features, classes}, init::normal(0, 1)));
        term = sum(square(w));
        return nn::cross_entropy(matmul(x, w), label);
      },
      with_term);
}

TEST_CASE("a batch in parts, and a step that was saved as a file, train as on one process") {
  const auto finishing = [](Symbol loss) { return plain_adam(optim::accumulated(loss)); };
  const auto starting = [](Symbol loss) { return optim::accumulate(loss); };
  const auto train = [&](Workspace& ws, bool is_shared, const auto& device) {
    for (const Optimiser& part : {Optimiser(starting), Optimiser(finishing)}) {
      const Graph graph = Graph::from_json(step_of(mlp_loss, part, upto<32>, is_shared).to_json());
      auto compiled = compile(graph, ws, device);
      auto plan = std::move(compiled);
      CHECK_NOTHROW(compiled.explain());  // NOLINT(bugprone-use-after-move)
      const Batch batch = Batch::of(2 * world.ranks() + 1, 1);
      step_on(plan, is_shared ? batch.share(shares(3, 2)) : batch);
    }
  };
  Workspace shared;
  Workspace alone;
  train(shared, true, world);
  train(alone, false, Cpu{});
  check_close(values_of(shared), values_of(alone));
}

TEST_CASE("each rank may pad its sequences to a length of its own") {
  constexpr models::Gpt2 config{
      .vocab_size = 8, .n_positions = 8, .n_embd = 4, .n_layer = 1, .n_head = 2};
  const auto step_over = [&](bool is_shared) {
    Graph graph;
    const std::vector<Extent> shape{upto<4>, upto<8, "time">};
    const Symbol hidden = models::gpt2<config>(graph.input<std::int64_t>("ids", shape));
    const Symbol loss = nn::cross_entropy<nn::CrossEntropy{.ignore_index = 0}>(
        transpose<1, 2>(models::gpt2_logits<config>(hidden)),
        graph.input<std::int64_t>("next", shape));
    graph.add_output(plain_sgd(is_shared ? data_parallel(loss) : loss));
    return graph;
  };
  const auto ranks = std::size_t(world.ranks());
  const auto own = std::size_t(world.rank());
  xt::xarray<std::int64_t> all = xt::zeros<std::int64_t>({ranks, ranks + 1});
  xt::xarray<std::int64_t> part = xt::zeros<std::int64_t>({std::size_t{1}, own + 2});
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    for (std::size_t time = 0; time < rank + 2; ++time) {
      all(rank, time) = std::int64_t(1 + rank + time);
      if (rank == own) part(0, time) = all(rank, time);
    }
  }
  Workspace shared;
  Workspace alone;
  auto of_part = compile(step_over(true), shared, world);
  auto of_all = compile(step_over(false), alone);
  of_part({{"ids", part}, {"next", part}});
  of_all({{"ids", all}, {"next", all}});
  check_close(values_of(shared), values_of(alone), 1e-5);
  check_same_on_all_ranks(shared);
}

TEST_CASE("a fixed share may be a single sample") {
  const Loss loss = [](Graph&, Symbol x, Symbol label) {
    const Symbol mixed = nn::multi_head_attention<"attention", 2>(steps_of(x));
    const Symbol rows = nn::layer_norm<"norm">(reshape<-1, features>(mixed));
    return nn::cross_entropy(mean<1>(reshape<-1, features, features>(rows)), label);
  };
  Workspace shared;
  Workspace alone;
  auto part = compile(step_of(loss, plain_sgd, 1, true), shared, world);
  auto whole = compile(step_of(loss, plain_sgd, world.ranks(), false), alone);
  const Batch batch = Batch::of(world.ranks(), 1);
  step_on(part, batch.share(shares(1, 1)));
  step_on(whole, batch);
  check_close(values_of(shared), values_of(alone));
}

TEST_CASE("dropout in a scan differs between ranks, and leaves them the same weights") {
  for (const Extent& rows : {upto<8>, Extent(features)}) {
    Graph graph;
    const auto body = [](Symbol h, Symbol row) {
      return std::pair{tanh(nn::dropout<"drop">(h) + row), std::tuple{}};
    };
    const Symbol x = graph.input<double>("x", {rows, features});
    const Symbol last = training(scan<1>(body, x, steps_of(x)).carry);
    graph.add_output(plain_sgd(data_parallel(mean(square(last)))));
    graph.add_output(last);
    Workspace ws;
    auto plan = compile(graph, ws, world);
    const auto own = plan({{"x", Batch::of(features, 1).x}}).get<double>(1);
    CHECK(is_as_on_rank_0({own.begin(), own.end()}) == (world.rank() == 0));
    check_same_on_all_ranks(ws);
  }
}

}  // namespace
