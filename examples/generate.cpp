// Continues sequences of tokens with a Llama or a GPT-2. examples/chat/run makes a chat of it.
//
//   generate FOLDER BITS TEMPERATURE SEED THREADS STOP_TOKEN
//
// Each line of the standard input is a whole conversation as token ids. The answer comes as one id
// on each line, as soon as it is drawn, and ends with an empty line.

#include <tenon/quantize.hpp>
#include <tenon/transformers.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <iterator>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace {

using namespace tenon;
using Tokens = std::vector<std::int64_t>;

constexpr int tokens_at_once = 256;
constexpr int context = 2048;
constexpr int longest_answer = 512;

class Generator {
 public:
  Generator(const std::string& folder, int bits, float temperature, std::uint64_t seed, int threads)
      : model_(model(folder, bits), ws_, Cpu{.threads = threads}),
        sampler_(sampler(temperature), ws_) {
    ws_.seed(seed);
  }

  /// The cache keeps whatever `tokens` has in common with the last call's.
  std::int64_t next(const Tokens& tokens) {
    auto past = std::size_t(std::ranges::mismatch(cached_, tokens).in1 - cached_.begin());
    past = std::min(past, tokens.size() - 1);
    cached_ = tokens;
    TensorView<float> logits;
    for (; past < tokens.size(); past += tokens_at_once) {
      const auto fresh = std::span(tokens).subspan(
          past, std::min<std::size_t>(tokens_at_once, tokens.size() - past));
      logits = model_({{"input_ids", fresh}, {"past", std::int64_t(past)}}).get<float>();
    }
    return sampler_({{"logits", logits}}).get<std::int64_t>().item();
  }

 private:
  Graph model(const std::string& folder, int bits) {
    Graph graph = load_language_model(folder, ws_, {.tokens = tokens_at_once, .context = context});
    if (bits == 16) return graph;
    QuantizedModel small = quantize(graph, ws_, {.bits = bits});
    ws_ = std::move(small.weights);
    return std::move(small.graph);
  }

  /// Draws among the 40 likeliest tokens. It is a plan of its own, since an op that may throw after
  /// the caches are written would have them copied.
  Graph sampler(float temperature) const {
    Graph model = model_.graph();
    Graph graph;
    const Symbol logits =
        graph.input<float>("logits", {model.symbol(model.outputs()[0]).shape()[0]});
    const auto likeliest = topk<40>(logits);
    graph.add_output(temperature == 0
                         ? argmax(logits)
                         : gather<0>(likeliest.indices, multinomial<"token">(softmax(
                                                            likeliest.values / temperature))));
    return graph;
  }

  Workspace ws_;
  GraphPlan<Cpu> model_;
  GraphPlan<Cpu> sampler_;
  Tokens cached_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 7)
    throw std::invalid_argument("usage: generate FOLDER BITS TEMPERATURE SEED THREADS STOP_TOKEN");
  Generator generator(argv[1], std::stoi(argv[2]), std::stof(argv[3]), std::stoull(argv[4]),
                      std::stoi(argv[5]));
  const std::int64_t stop = std::stoll(argv[6]);
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    std::istringstream words(line);
    Tokens tokens(std::istream_iterator<std::int64_t>(words), {});
    const std::size_t most = std::min<std::size_t>(tokens.size() + longest_answer, context);
    while (!tokens.empty() && tokens.size() < most) {
      tokens.push_back(generator.next(tokens));
      if (tokens.back() == stop) break;
      std::cout << tokens.back() << '\n' << std::flush;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
