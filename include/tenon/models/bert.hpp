#pragma once

#include <cstdint>

#include <tenon/nn/attention.hpp>
#include <tenon/nn/blocks.hpp>
#include <tenon/nn/embedding.hpp>
#include <tenon/nn/normalization.hpp>

namespace tenon {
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

template <Name N, int Rows, int Columns>
inline constexpr auto bert_weight =
    parameter<N / "weight", float, Rows, Columns, init::normal(0, 0.02)>;

template <Name N, int In, int Out>
constexpr auto bert_dense(const auto& x) {
  return nn::linear(x, bert_weight<N, Out, In>, parameter<N / "bias", float, Out>);
}

template <models::Bert Config>
class BertEncoder {
 public:
  template <Name N, class Ids>
  static constexpr auto embed(const Ids& ids, const auto& type_ids) {
    constexpr Shape shape = OutputTypeOf<Ids>::info.shape;
    constexpr Extent length = shape.rank > 0 ? shape[shape.rank - 1] : 0;
    static_assert(shape.rank > 0 || any_rejected<Ids>, "tenon: bert: the ids need a length axis");
    static_assert(length.largest() <= Config.max_position_embeddings,
                  "tenon: bert: the length can exceed max_position_embeddings");
    const auto words = nn::embedding<nn::Embedding{Config.pad_token_id}>(
        ids, bert_weight<N / "word_embeddings", Config.vocab_size, width>);
    const auto types = nn::embedding(
        type_ids, bert_weight<N / "token_type_embeddings", Config.type_vocab_size, width>);
    const auto positions = nn::embedding(
        arange<std::int64_t, length>,
        bert_weight<N / "position_embeddings", Config.max_position_embeddings, width>);
    return drop<N>(normalize<N>(words + types + positions));
  }

  template <Name N>
  static constexpr auto layer(const auto& x, const auto& is_token) {
    constexpr auto self = N / "attention.self";
    constexpr int inner = Config.intermediate_size;
    const auto mixed = attend<self / "dropout", Config.num_attention_heads,
                              Config.attention_probs_dropout_prob, false>(
        bert_dense<self / "query", width, width>(x), bert_dense<self / "key", width, width>(x),
        bert_dense<self / "value", width, width>(x), is_token);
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
constexpr auto bert(const detail::TypedExpression auto& input_ids,
                    const detail::TypedExpression auto& attention_mask,
                    const detail::TypedExpression auto& token_type_ids) {
  using Encoder = detail::BertEncoder<Config>;
  const auto layer = [is_token = cast<bool>(attention_mask)]<Name N>(const auto& x) {
    return Encoder::template layer<N>(x, is_token);
  };
  return nn::scope<Scope / "encoder.layer">(nn::repeat<Config.num_hidden_layers>(layer))(
      Encoder::template embed<Scope / "embeddings">(input_ids, token_type_ids));
}

/// The same with every token of type 0.
template <Bert Config, Name Scope = "">
constexpr auto bert(const detail::TypedExpression auto& input_ids,
                    const detail::TypedExpression auto& attention_mask) {
  return bert<Config, Scope>(input_ids, attention_mask, zeros<std::int64_t>);
}

/// The same with no padding.
template <Bert Config, Name Scope = "">
constexpr auto bert(const detail::TypedExpression auto& input_ids) {
  return bert<Config, Scope>(input_ids, ones<bool, 1>);
}

/// BertModel's pooler_output, [..., hidden_size], from its last hidden state.
template <Bert Config, Name Scope = "">
constexpr auto bert_pooler(const detail::TypedExpression auto& hidden) {
  constexpr int width = Config.hidden_size;
  return tanh(detail::bert_dense<Scope / "pooler.dense", width, width>(
      squeeze<-2>(slice<-2, 0, 1>(hidden))));
}

}  // namespace models
}  // namespace tenon
