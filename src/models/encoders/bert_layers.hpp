// What BERT and its descendants have in common.
#pragma once

#include <cstdint>
#include <string_view>

#include "models/encoders/body.hpp"

namespace pestle::models {

/// Attention in which a token sees its whole text. `heads_key` is where the config says how many heads.
ir::AttentionOptions read_encoder_attention(const Config& config, std::string_view heads_key,
                                            std::int64_t width);

/// The modules of a layer, which each family names in its own way.
struct BertNames {
  std::string_view query;
  std::string_view key;
  std::string_view value;
  std::string_view attention_output;
  std::string_view attention_norm;
  std::string_view up = "intermediate.dense";
  std::string_view down = "output.dense";
  std::string_view output_norm = "output.LayerNorm";
};

/// Layers that norm after each block.
struct BertLayers {
  BertNames names;
  int count = 0;
  ir::AttentionOptions attention;
  std::int64_t inner = 0;
  Activation activation = Activation::gelu;
  float epsilon = 1e-12F;
  Value position_bias;

  /// From BERT's own config keys.
  static BertLayers read(const Config& config, const BertNames& names);

  /// Adds learned positions to `words`, and norms them.
  Value embed(const Value& words, const Weights& embeddings, std::int64_t positions) const;
  Value run(Value x, const Weights& layers) const;
};

/// `classifier` on each token, or a text's first token through `pooler` and then `text_classifier`.
struct BertHeads {
  Weights classifier;
  Weights pooler;
  Weights text_classifier = classifier;
  Activation activation = Activation::tanh;

  Value apply(const TaskHead& head, const Value& hidden) const;
};

/// RoBERTa's, which MPNet has too.
BertHeads roberta_heads(const Weights& root);

}  // namespace pestle::models
