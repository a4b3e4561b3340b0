#pragma once

#include <cstdint>

#include <tenon/nn/attention.hpp>
#include <tenon/nn/blocks.hpp>
#include <tenon/nn/embedding.hpp>
#include <tenon/nn/normalization.hpp>
#include <tenon/nn/rotary.hpp>

namespace TENON_NAMESPACE {
namespace models {

/// The fields of a Hugging Face BertConfig, with the defaults of BERT base.
struct Bert {
  int vocab_size = 30522;
  int hidden_size = 768;
  int num_hidden_layers = 12;
  int num_attention_heads = 12;
  int intermediate_size = 3072;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  int max_position_embeddings = 512;
  int type_vocab_size = 2;
  double layer_norm_eps = 1e-12;
  int pad_token_id = 0;
};

}  // namespace models

namespace detail {

template <Name Inner, int Rows, int Columns>
constexpr VariableSpec bert_weight() {
  const TensorInfo type{ElementType::float32, Shape::of({Rows, Columns})};
  return {Role::parameter, Inner, type, init::normal(0, 0.02)};
}

template <int Out>
constexpr VariableSpec bert_bias() {
  return {Role::parameter, "bias", {ElementType::float32, Shape::of({Out})}};
}

template <Name N, int In, int Out>
constexpr auto bert_dense(const auto& x) {
  return emit_affine<ops::Linear, bert_weight<"weight", Out, In>, bert_bias<Out>>(
      scope_for<N>(x), Static<true>{}, x);
}

/// The sum of each token's embeddings for its word, its type and its position.
template <models::Bert Config>
struct BertEmbeddingsLayer {
  static constexpr Text fault(const TensorInfo& ids, const TensorInfo& /*type_ids*/) {
    if (ids.shape.rank == 0) return input_fault("bert", "the ids need a length axis", ids);
    if (ids.shape[ids.shape.rank - 1].largest() <= Config.max_position_embeddings) return {};
    return input_fault("bert", "the length can exceed max_position_embeddings", ids);
  }

  template <Name Kind, int Rows>
  static constexpr auto table(auto scope) {
    return declare_in<bert_weight<Kind + "_embeddings.weight", Rows, Config.hidden_size>>(scope);
  }

  static constexpr auto forward(auto scope, const auto& ids, const auto& type_ids) {
    const auto words = nn::embedding<nn::Embedding{Config.pad_token_id}>(
        ids, table<"word", Config.vocab_size>(scope));
    const auto types = nn::embedding(type_ids, table<"token_type", Config.type_vocab_size>(scope));
    const auto positions =
        nn::embedding(nn::positions(ids), table<"position", Config.max_position_embeddings>(scope));
    return words + types + positions;
  }
};

template <models::Bert Config>
class BertEncoder {
 public:
  template <Name N>
  static constexpr auto embed(const auto& ids, const auto& type_ids) {
    return drop<N>(normalize<N>(apply_layer<N, BertEmbeddingsLayer<Config>>(ids, type_ids)));
  }

  template <Name N>
  static constexpr auto layer(const auto& x, const auto& is_token) {
    constexpr auto self = N / "attention.self";
    constexpr int inner = Config.intermediate_size;
    const auto query = bert_dense<self / "query", width, width>(x);
    const auto key = bert_dense<self / "key", width, width>(x);
    const auto value = bert_dense<self / "value", width, width>(x);
    const auto mixed =
        attend(scope_for<self / "dropout">(x), Static<int(Config.num_attention_heads)>{},
               Static<double(Config.attention_probs_dropout_prob)>{}, Static<false>{}, query, key,
               value, is_token);
    const auto attended = join<N / "attention.output", width>(mixed, x);
    const auto expanded = gelu(bert_dense<N / "intermediate.dense", width, inner>(attended));
    return join<N / "output", inner>(expanded, attended);
  }

 private:
  static constexpr int width = Config.hidden_size;

  template <Name N>
  static constexpr auto normalize(const auto& x) {
    return nn::layer_norm<N / "LayerNorm", nn::LayerNorm{.eps = Config.layer_norm_eps}>(x);
  }

  template <Name N>
  static constexpr auto drop(const auto& x) {
    return nn::dropout<N / "dropout", Config.hidden_dropout_prob>(x);
  }

  /// Projects a branch back to the model's width, and adds it to the path around it.
  template <Name N, int In>
  static constexpr auto join(const auto& branch, const auto& skip) {
    return normalize<N>(drop<N>(bert_dense<N / "dense", In, width>(branch)) + skip);
  }
};

}  // namespace detail

namespace models {

/// The last hidden state of Hugging Face's BertModel, [..., length, hidden_size], under its
/// parameter names within `Scope`. The operands are [..., length].
/// `attention_mask` is zero or false for padding.
template <Bert Config, Name Scope = "">
constexpr auto bert(const TensorExpression auto& input_ids,
                    const TensorExpression auto& attention_mask,
                    const TensorExpression auto& token_type_ids) {
  using Encoder = detail::BertEncoder<Config>;
  const auto layer = [is_token = cast<bool>(attention_mask)]<Name N>(const auto& x) {
    return Encoder::template layer<N>(x, is_token);
  };
  return nn::scope<Scope / "encoder.layer">(nn::repeat<Config.num_hidden_layers>(layer))(
      Encoder::template embed<Scope / "embeddings">(input_ids, token_type_ids));
}

/// BertModel's last hidden state, with every token of type 0.
template <Bert Config, Name Scope = "">
constexpr auto bert(const TensorExpression auto& input_ids,
                    const TensorExpression auto& attention_mask) {
  using namespace detail;
  const StaticType<TensorType<std::int64_t>> scalar{};
  return bert<Config, Scope>(input_ids, attention_mask,
                             full_of<0>(scope_for<Scope>(input_ids), scalar));
}

/// BertModel's last hidden state, with every token of type 0 and no padding.
template <Bert Config, Name Scope = "">
constexpr auto bert(const TensorExpression auto& input_ids) {
  using namespace detail;
  const StaticType<TensorType<bool, 1>> flag{};
  return bert<Config, Scope>(input_ids, full_of<1>(scope_for<Scope>(input_ids), flag));
}

/// BertModel's pooler_output, [..., hidden_size], from its last hidden state.
template <Bert Config, Name Scope = "">
constexpr auto bert_pooler(const TensorExpression auto& hidden) {
  constexpr int width = Config.hidden_size;
  return tanh(detail::bert_dense<Scope / "pooler.dense", width, width>(
      squeeze<-2>(slice<-2, 0, 1>(hidden))));
}

}  // namespace models
}  // namespace TENON_NAMESPACE
