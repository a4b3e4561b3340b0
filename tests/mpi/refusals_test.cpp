// What would differ from one process, or let the ranks' weights drift apart, is refused.

#include <catch2/matchers/catch_matchers_string.hpp>

#include "mpi/ranks.hpp"

namespace {

using namespace ranks;
using Catch::Matchers::ContainsSubstring;

void check_refused(const std::string& cause, const std::function<Symbol(Symbol)>& loss) {
  check_output_refused(cause, [&](Graph&, Symbol x) { return data_parallel(loss(x)); });
}

void check_mixes(const std::string& op, const std::function<Symbol(Symbol)>& mixed) {
  check_refused(op + " mixes the samples", [&](Symbol x) { return mean(mixed(x)); });
}

TEST_CASE("the operand of data_parallel must sum over the batch, and leave the ranks to it") {
  check_refused("must be a sum or a mean over the batch", [](Symbol x) { return sum<1>(x); });
  check_refused("cannot use all_reduce", [](Symbol x) { return all_reduce(sum(x)); });
}

TEST_CASE("an op that mixes samples is refused") {
  check_mixes("max", [](Symbol x) { return x - max<0>(x); });
  check_mixes("softmax", [](Symbol x) { return softmax<0>(x); });
  check_mixes("matmul", [](Symbol x) { return matmul(x, transpose(x)); });
  check_mixes("einsum", [](Symbol x) { return einsum<"ik,jk->i">(x, x); });
  check_mixes("flip", [](Symbol x) { return x * flip<0>(x); });
  check_mixes("roll", [](Symbol x) { return x * roll<1, 0>(x); });
  check_mixes("slice", [](Symbol x) { return slice<0, 1>(x); });
  check_mixes("pad", [](Symbol x) { return pad<0, 0, 6, 6>(x); });
  check_mixes("concat", [](Symbol x) { return concat(x, sum<0, keepdim>(x)); });
  check_mixes("reshape", [](Symbol x) { return reshape<2, -1, features>(x); });
  check_mixes("tril", [](Symbol x) { return tril(x); });
  check_mixes("layer_norm", [](Symbol x) { return layer_norm(transpose(x)); });
  check_mixes("instance_norm", [](Symbol x) { return instance_norm(unsqueeze<0>(transpose(x))); });
  check_mixes("attention", [](Symbol x) { return scaled_dot_product_attention(x, x, x); });
  check_mixes("avg_pool1d", [](Symbol x) {
    return nn::avg_pool1d<3, nn::Pool{.stride = 1, .padding = 1}>(transpose(x));
  });
  check_mixes("fft", [](Symbol x) { return fft<Fft{.axis = 0}>(reshape<-1, 3, 2>(x)); });
  check_mixes("cross_entropy", [](Symbol x) { return nn::cross_entropy(sum<1>(x), sum<1>(x)); });
  check_output_refused("cumsum mixes the samples", [](Graph& graph, Symbol x) {
    return data_parallel(sum(graph.apply("cumsum", {x})));
  });
  check_refused("a scan runs along the batch",
                [](Symbol x) { return sum(nn::gru<"gru", 2>(x).output); });
}

TEST_CASE("a sum over the batch of a loop's carry is refused") {
  check_refused("cannot be in the body", [](Symbol x) {
    const auto body = [](Symbol h, Symbol row) {
      return std::pair{h - mean<0>(h) + row, std::tuple{}};
    };
    return sum(scan<1>(body, x, reshape<-1, 60, 6>(tile<1, 60>(x))).carry);
  });
}

TEST_CASE("a second batch of another length is refused") {
  for (const Extent& rows : {upto<4, "other">, Extent(4)}) {
    check_output_refused("lacks the batch", [&](Graph& graph, Symbol x) {
      const Symbol other = graph.input<double>("other", {rows, features});
      return plain_sgd(data_parallel(mean(logits_of(x)) + mean(square(logits_of(other)))));
    });
  }
}

TEST_CASE("no weight or buffer may depend on one rank's samples") {
  check_output_refused("max mixes the samples", [](Graph&, Symbol x) {
    const Symbol layer = nn::linear<"layer", 2>(x);
    return optim::project(plain_sgd(data_parallel(mean(layer))), optim::max_gain(layer, 0.1));
  });

  Graph graph;
  const Symbol x = graph.input<double>("x", {4, features});
  const Symbol seen = graph.buffer<double>("seen", {4, features});
  graph.add_output(with_updates(data_parallel(mean(x)), assign(seen, x)));
  Workspace ws;
  CHECK_THROWS_WITH(compile(graph, ws, world), ContainsSubstring("'seen' would differ"));
}

TEST_CASE("a gradient of this rank's loss cannot share its work with data_parallel") {
  check_output_refused("the gradient of data_parallel(y)", [](Graph& graph, Symbol x) {
    const Symbol loss = mean(square(logits_of(x)));
    graph.add_output(optim::grad_norm(loss));
    return plain_sgd(data_parallel(loss));
  });
}

}  // namespace
