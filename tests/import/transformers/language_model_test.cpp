// The models and their results come from tests/fixtures/language_models.py.

#include <tenon/quantize.hpp>
#include <tenon/transformers.hpp>

#include <io/files.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "support/checks.hpp"
#include "support/counting_resource.hpp"
#include "support/devices.hpp"
#include "support/fixture.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace tenon;
using checks::ContainsSubstring;
using checks::message_of;
using support::Tensor;

const std::filesystem::path folder = TENON_SOURCE_DIR "/tests/import/transformers/data";

/// The logits of the fixture's ids, which are given in parts of these lengths.
Tensor logits_of(support::Runner& run, const Tensor& ids, const std::vector<int>& parts) {
  Tensor all{ElementType::float32, {0, 40}, {}};
  for (const int count : parts) {
    const auto first = ids.values.begin() + all.shape[0];
    const Tensor some = run({{"input_ids", {ElementType::int64, {count}, {first, first + count}}},
                             {"past", {ElementType::int64, {}, {double(all.shape[0])}}}})[0];
    all.values.insert(all.values.end(), some.values.begin(), some.values.end());
    all.shape[0] += count;
  }
  return all;
}

void check_models_on(const char* device) {
  const support::Fixture fixture("language_models");
  for (const auto& [name, table, element] :
       {std::tuple{"llama", "model.embed_tokens.weight", ElementType::bfloat16},
        {"gpt2", "wte.weight", ElementType::float16}}) {
    INFO(name);
    Workspace ws;
    const Graph graph =
        load_language_model(folder / name, ws, {.tokens = 20, .context = 20, .all_logits = true});
    CHECK(ws.get_tensor(table).element_type() == element);
    support::Runner run(Graph::from_json(graph.to_json()), device);
    run.set_all(ws);
    const Tensor ids = fixture[name].tensor("ids");
    for (const std::vector<int>& parts : {std::vector{20}, {1, 1, 9, 3, 0, 6}}) {
      support::check_close(logits_of(run, ids, parts), fixture[name].tensor("logits"));
    }
    CHECK_THAT(message_of<DataError>([&] {
                 run({{"input_ids", {ElementType::int64, {2}, {1, 2}}},
                      {"past", {ElementType::int64, {}, {19}}}});
               }),
               ContainsSubstring("the cache has no room"));
  }
}

}  // namespace

TEST_CASE("Llama and GPT-2 give transformers' logits, however the tokens are cut") {
  check_models_on("cpu");
  check_models_on("generic");
}

TEST_CASE("Llama and GPT-2 give transformers' logits on opencl") { check_models_on("opencl"); }
TEST_CASE("Llama and GPT-2 give transformers' logits on cuda") { check_models_on("cuda"); }

TEST_CASE("a cache is written in place, and takes no room in the arena") {
  const auto arena_at = [](int context) {
    Workspace ws;
    const Graph graph =
        load_language_model(folder / "llama", ws, {.tokens = 4, .context = context});
    return support::Runner(graph, "cpu").arena_bytes();
  };
  CHECK(arena_at(8192) == arena_at(16));
}

TEST_CASE("a decoder of floats holds each weight once") {
  constexpr models::Llama config{.vocab_size = 2048,
                                 .hidden_size = 256,
                                 .intermediate_size = 512,
                                 .num_hidden_layers = 2,
                                 .num_attention_heads = 4,
                                 .num_key_value_heads = 4};
  constexpr std::size_t weights = 2048 * 256 + 2 * (4 * 256 * 256 + 3 * 256 * 512);
  constexpr std::size_t cache = std::size_t{2} * 2 * 64 * 256;
  Graph graph;
  const Symbol ids = graph.input<std::int64_t>("ids", {upto<32, "tokens">});
  graph.add_output(models::llama_logits(config, models::llama(config, ids, upto<64, "past">)));
  support::CountingResource memory;
  Workspace ws{&memory};
  const GraphPlan<Cpu> plan(graph, ws);
  CHECK(memory.used > sizeof(float) * weights);
  CHECK(memory.used <= sizeof(float) * (weights * 5 / 4 + cache) + plan.arena_bytes());
}

TEST_CASE("LoRA over bfloat16 weights, with accumulated gradients, has PyTorch's losses") {
  const models::Llama config{.vocab_size = 40,
                             .hidden_size = 32,
                             .intermediate_size = 48,
                             .num_hidden_layers = 2,
                             .num_attention_heads = 4,
                             .num_key_value_heads = 2,
                             .rms_norm_eps = 1e-6,
                             .rope = {.theta = 500, .factor = 4, .original_length = 32},
                             .tie_word_embeddings = false,
                             .weights = ElementType::bfloat16,
                             .lora = {.rank = 2, .alpha = 6}};
  Workspace ws;
  const auto plan_of = [&](const auto& step) {
    Graph graph;
    const Symbol ids = graph.input<std::int64_t>("ids", {3, 10});
    const Symbol logits = models::llama_logits(config, models::llama(config, slice<1, 0, 9>(ids)));
    graph.add_output(step(nn::cross_entropy(transpose<1, 2>(logits), slice<1, 1, 10>(ids))));
    return support::compile_on("cpu", graph, ws);
  };
  const std::array plans{plan_of([](Symbol loss) { return optim::accumulate(loss); }),
                         plan_of([](Symbol loss) {
                           return optim::adam<optim::Adam{.lr = 0.01}>(optim::accumulated(loss));
                         })};
  load(ws, folder / "llama", {.allow_missing = true});
  const support::Case lora = support::Fixture("language_models")["lora"];
  for (const auto& [name, value] : lora.tensors("variable")) {
    ws.set(name, std::vector<float>(value.values.begin(), value.values.end()));
  }
  const std::vector<double>& batches = lora.tensor("batches").values;
  Tensor losses{ElementType::float32, {6}, {}};
  for (std::ptrdiff_t call = 0; call < 6; ++call) {
    const std::vector<std::int64_t> ids(batches.begin() + call % 2 * 30,
                                        batches.begin() + call % 2 * 30 + 30);
    const GraphInput feeds[] = {{"ids", ids}};
    losses.values.push_back(plans[std::size_t(call % 2)]->run(feeds).get<float>().item());
  }
  support::check_close(losses, lora.tensor("losses"));
}

TEST_CASE("a quantised Llama stays near the original, and is the same after saving") {
  const support::Case llama = support::Fixture("language_models")["llama"];
  Workspace ws;
  const Graph graph = load_language_model(folder / "llama", ws, {.tokens = 20, .all_logits = true});
  const QuantizedModel model = quantize(graph, ws, {.group = 16});
  REQUIRE(model.layers.size() == 12);  // the keys' and values' weights are too small
  CHECK_THAT(model.report(),
             ContainsSubstring("lm_head.weight: 8 bits, 2560 to 1440 bytes, error 0.4"));
  support::Runner run(model.graph);
  run.set_all(model.weights);
  const Tensor logits = logits_of(run, llama.tensor("ids"), {12, 1, 7});
  support::check_close(logits, llama.tensor("logits"), 0.05);

  const testing::ScratchFolder scratch;
  save(model.weights, scratch.path() / "q8.safetensors");
  Workspace loaded;
  load(loaded, scratch.path() / "q8.safetensors");
  support::Runner again(Graph::from_json(model.graph.to_json()));
  again.set_all(loaded);
  CHECK(logits_of(again, llama.tensor("ids"), {12, 1, 7}).values == logits.values);
}

TEST_CASE("a head of its own counts, though the config calls it tied") {
  const testing::ScratchFolder scratch;
  copy_file(folder / "llama/model.safetensors", scratch.path() / "model.safetensors");
  std::string config = testing::content_of(folder / "llama/config.json");
  const std::string untied = R"(embeddings": false)";
  scratch.write("config.json",
                config.replace(config.find(untied), untied.size(), R"(embeddings": true)"));
  Workspace ws;
  support::Runner run(load_language_model(scratch.path(), ws, {.tokens = 20, .all_logits = true}));
  run.set_all(ws);
  const support::Fixture fixture("language_models");
  support::check_close(logits_of(run, fixture["llama"].tensor("ids"), {20}),
                       fixture["llama"].tensor("logits"));
}

TEST_CASE("a tied head that repeats the embedding table is not kept") {
  const testing::ScratchFolder scratch;
  copy_file(folder / "gpt2/config.json", scratch.path() / "config.json");
  Workspace stored;
  load_language_model(folder / "gpt2", stored);
  constexpr auto head = buffer<"lm_head.weight", float16, 40, 16>;
  declare<head>(stored);
  stored.set(head, stored.value<float16>("wte.weight"));
  save(stored, scratch.path() / "model.safetensors");

  Workspace ws;
  load_language_model(scratch.path(), ws);
  CHECK(ws.has_tensor("wte.weight"));
  CHECK_FALSE(ws.has_tensor("lm_head.weight"));
}

TEST_CASE("a config is read as it is saved, or refused with its cause") {
  const testing::ScratchFolder scratch;
  copy_file(folder / "llama/model.safetensors", scratch.path() / "model.safetensors");
  const auto outcome = [&](const std::string& old, const std::string& next) {
    std::string config = testing::content_of(folder / "llama/config.json");
    scratch.write("config.json", config.replace(config.find(old), old.size(), next));
    Workspace ws;
    const std::string message =
        message_of<FileError>([&] { load_language_model(scratch.path(), ws); });
    CHECK(ws.tensors().empty() == (message != "nothing was thrown"));
    return message;
  };
  CHECK(outcome("{\n", "\xef\xbb\xbf{\r\n") == "nothing was thrown");
  CHECK_THAT(outcome("{", "\xff\xfe{"), ContainsSubstring("not JSON in UTF-8"));
  CHECK_THAT(outcome("{", std::string(100, '[')), ContainsSubstring("nests over 32"));
  CHECK_THAT(outcome(R"("llama",)", R"("t5",)"), ContainsSubstring("model_type is 't5'"));
  CHECK_THAT(outcome("silu", "gelu"), ContainsSubstring("'hidden_act' is supported only as"));
  CHECK_THAT(outcome("llama3", "yarn"), ContainsSubstring("rope type 'yarn'"));
  CHECK_THAT(outcome(": 48", ": -48"), ContainsSubstring("'intermediate_size' must be an integer"));
  CHECK_THAT(outcome(": 48", ": 64"),
             ContainsSubstring("as bfloat16[48, 32], not as bfloat16[64, 32]"));
  CHECK_THAT(outcome(R"(layers": 2)", R"(layers": 1)"), ContainsSubstring("which the model lacks"));
  CHECK_THAT(outcome(R"(layers": 2)", R"(layers": 3)"),
             ContainsSubstring("has no variable 'model.layers.2."));
}
