#include "models/encoders/bert_layers.hpp"

#include <fmt/core.h>

#include <cmath>

namespace pestle::models {
namespace {

/// Checkpoints that came from TensorFlow keep its names.
Value bert_norm(const Value& x, const Weights& w, float epsilon) {
  return w.has("gamma") ? layer_norm(x, w, epsilon, "gamma", "beta") : layer_norm(x, w, epsilon);
}

}  // namespace

ir::AttentionOptions read_encoder_attention(const Config& config, std::string_view heads_key,
                                            std::int64_t width) {
  for (const char* key : {"is_decoder", "is_causal", "add_cross_attention"}) {
    if (config.get<bool>(key, false)) config.reject(key, "is set, but this family runs only as an encoder");
  }
  const std::int64_t heads = config.size(heads_key, 12);
  if (width % heads != 0) config.reject(heads_key, fmt::format("must divide the width of {}", width));
  return {
      .head_size = width / heads, .scale = static_cast<float>(1 / std::sqrt(width / heads)), .causal = false};
}

BertLayers BertLayers::read(const Config& config, const BertNames& names) {
  return {.names = names,
          .count = read_layer_count(config, "num_hidden_layers", 12),
          .attention = read_encoder_attention(config, "num_attention_heads", config.size("hidden_size", 768)),
          .inner = config.size("intermediate_size", 3072),
          .activation = read_activation(config, "hidden_act", "gelu"),
          .epsilon = read_epsilon(config, "layer_norm_eps", 1e-12)};
}

Value BertLayers::embed(const Value& words, const Weights& embeddings, std::int64_t positions) const {
  const Value table = embeddings["position_embeddings"].matrix("weight", positions, words->shape.columns);
  return bert_norm(words + gather(table, input(ir::Input::position_ids)), embeddings["LayerNorm"], epsilon);
}

Value BertLayers::run(Value x, const Weights& layers) const {
  const std::int64_t width = x->shape.columns;
  ir::AttentionOptions options = attention;
  for (options.layer = 0; options.layer < count; ++options.layer) {
    const Weights w = layers[options.layer];
    const auto project = [&](const Value& from, std::string_view name) {
      return dense(from, w[name], width, with_bias);
    };
    const Value mixed = ir::attention(project(x, names.query), project(x, names.key), project(x, names.value),
                                      options, nullptr, position_bias);
    x = bert_norm(x + project(mixed, names.attention_output), w[names.attention_norm], epsilon);
    const Value hidden = activate(activation, dense(x, w[names.up], inner, with_bias));
    x = bert_norm(x + project(hidden, names.down), w[names.output_norm], epsilon);
  }
  return x;
}

Value BertHeads::apply(const TaskHead& head, const Value& hidden) const {
  if (head.labels == TaskHead::Labels::nothing) return hidden;
  const Value x = output_rows_of(hidden);
  if (head.labels == TaskHead::Labels::tokens) return dense(x, classifier, head.classes, with_bias);
  const Value pooled = activate(activation, dense(x, pooler, x->shape.columns, with_bias));
  return dense(pooled, text_classifier, head.classes, with_bias);
}

BertHeads roberta_heads(const Weights& root) {
  return {root["classifier"], root["classifier.dense"], root["classifier.out_proj"]};
}

}  // namespace pestle::models
