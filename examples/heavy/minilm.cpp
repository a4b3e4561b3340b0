// Embeds sentences with sentence-transformers/all-MiniLM-L6-v2, from its own model.safetensors.
// check_minilm.py compares the result with that of transformers.

#include <tenon/io.hpp>
#include <tenon/models/bert.hpp>
#include <tenon/tenon.hpp>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "word_pieces.hpp"

using namespace tenon;

namespace {

constexpr const char* usage = R"(Usage: minilm MODEL.safetensors SENTENCE...
       minilm MODEL.safetensors --ids "101 7592 102"...

Prints a line of 384 numbers for each sentence, which may have up to 256 tokens.
Sentences are ASCII, and need vocab.txt beside the model. Give any other text as token ids.
)";

constexpr models::Bert minilm{.hidden_size = 384,
                              .num_hidden_layers = 6,
                              .num_attention_heads = 12,
                              .intermediate_size = 1536};

constexpr auto tokens = input<"tokens", std::int32_t, upto<256>>;
constexpr auto pooled = mean<0>(models::bert<minilm>(tokens));
constexpr auto embedding = pooled / maximum(norm(pooled), 1e-12F);

using Sentences = std::vector<std::vector<std::int32_t>>;

std::vector<std::int32_t> parse_ids(const std::string& text) {
  std::istringstream numbers(text);
  std::vector<std::int32_t> ids;
  do {
    if (!(numbers >> ids.emplace_back())) throw DataError("'" + text + "' is not a list of ids");
  } while (!(numbers >> std::ws).eof());
  return ids;
}

Sentences read_sentences(const std::filesystem::path& model, std::span<char*> arguments) {
  Sentences sentences;
  if (arguments.front() == std::string_view("--ids")) {
    for (const char* text : arguments.subspan(1)) sentences.push_back(parse_ids(text));
  } else {
    const WordPieces vocabulary(model.parent_path() / "vocab.txt");
    for (const char* text : arguments) sentences.push_back(vocabulary.encode(text));
  }
  return sentences;
}

/// The file also holds BERT's pooler and a list of positions, which an embedding does not use.
std::string skip_unused(const std::string& name) {
  return name.starts_with("pooler.") || name == "embeddings.position_ids" ? "" : name;
}

void print_embeddings(const std::filesystem::path& model, const Sentences& sentences) {
  Workspace ws{"minilm"};
  auto embed = compile<embedding>(ws);
  load(ws, model, {.rename = skip_unused});
  for (const auto& ids : sentences) {
    for (const float value : embed(tokens = ids)) std::printf("%.9g ", double(value));
    std::printf("\n");
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs(usage, stderr);
    return 1;
  }
  try {
    print_embeddings(argv[1], read_sentences(argv[1], {argv + 2, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "minilm: %s\n", error.what());
    return 1;
  }
}
