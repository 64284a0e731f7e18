// BERT (Devlin et al., 2018), and RoBERTa (Liu et al., 2019), which XLM-RoBERTa repeats in more languages.
#include "models/encoders/bert.hpp"

#include <fmt/core.h>

#include <cmath>

namespace pestle::models {
namespace {

Value norm(const Value& x, const Weights& module, float epsilon) {
  const Weights w = module["LayerNorm"];
  // Checkpoints that came from TensorFlow keep its names.
  return w.has("gamma") ? layer_norm(x, w, epsilon, "gamma", "beta") : layer_norm(x, w, epsilon);
}

Value self_attention(const Value& x, const Weights& w, const ir::AttentionOptions& options) {
  const std::int64_t width = x->shape.columns;
  const auto project = [&](const char* name) { return dense(x, w["self"][name], width, with_bias); };
  const Value mixed = attention(project("query"), project("key"), project("value"), options);
  return dense(mixed, w["output"]["dense"], width, with_bias);
}

Value feed_forward(const Value& x, const Weights& w, std::int64_t inner, Activation activation) {
  const Value hidden = activate(activation, dense(x, w["intermediate"]["dense"], inner, with_bias));
  return dense(hidden, w["output"]["dense"], x->shape.columns, with_bias);
}

void refuse_variants(const Config& config) {
  const auto positions = config.get<std::string>("position_embedding_type", "absolute");
  if (positions != "absolute")
    config.reject("position_embedding_type", fmt::format("is \"{}\"; only absolute is supported", positions));
  for (const char* key : {"is_decoder", "is_causal", "add_cross_attention"}) {
    if (config.get<bool>(key, false)) config.reject(key, "is set, but this family runs only as an encoder");
  }
}

EncoderBody encode(const Config& config, const Weights& body, std::int64_t usual_vocabulary) {
  refuse_variants(config);
  const std::int64_t width = config.size("hidden_size", 768);
  const std::int64_t heads = config.size("num_attention_heads", 12);
  const std::int64_t inner = config.size("intermediate_size", 3072);
  const std::int64_t vocabulary = config.size("vocab_size", usual_vocabulary);
  const std::int64_t positions = config.size("max_position_embeddings", 512);
  const std::int64_t types = config.size("type_vocab_size", 2);
  const int layers = read_layer_count(config, "num_hidden_layers", 12);
  const Activation activation = read_activation(config, "hidden_act", "gelu");
  const float epsilon = read_epsilon(config, "layer_norm_eps", 1e-12);
  if (width % heads != 0) config.reject("num_attention_heads", "must divide hidden_size");
  ir::AttentionOptions everywhere{
      .head_size = width / heads, .scale = static_cast<float>(1 / std::sqrt(width / heads)), .causal = false};

  const auto look_up = [&](const char* table, std::int64_t rows, ir::Input indices) {
    return gather(body["embeddings"][table].matrix("weight", rows, width), input(indices));
  };
  const Value words = body["embeddings"]["word_embeddings"].token_table(vocabulary, width);
  Value x = norm(gather(words, input(ir::Input::token_ids)) +
                     look_up("token_type_embeddings", types, ir::Input::token_types) +
                     look_up("position_embeddings", positions, ir::Input::position_ids),
                 body["embeddings"], epsilon);
  for (int layer = 0; layer < layers; ++layer) {
    const Weights w = body["encoder"]["layer"][layer];
    everywhere.layer = layer;
    x = norm(x + self_attention(x, w["attention"], everywhere), w["attention"]["output"], epsilon);
    x = norm(x + feed_forward(x, w, inner, activation), w["output"], epsilon);
  }
  body["pooler"].ignore();
  return {x, words->shape.rows.count, positions, types};
}

Value classify(const Value& hidden, const Weights& pooler, const Weights& classifier, std::int64_t labels) {
  const Value first = gather(hidden, input(ir::Input::output_indices));
  const Value pooled =
      activate(Activation::tanh, dense(first, pooler["dense"], first->shape.columns, with_bias));
  return dense(pooled, classifier, labels, with_bias);
}

}  // namespace

EncoderBody bert(const Config& config, const Weights& root, std::optional<std::int64_t> labels) {
  const Weights body = root.inside_optional("bert");
  EncoderBody model = encode(config, body, 30522);
  root["cls"].ignore();
  if (labels) model.hidden = classify(model.hidden, body["pooler"], root["classifier"], *labels);
  return model;
}

EncoderBody roberta(const Config& config, const Weights& root, std::optional<std::int64_t> labels) {
  const bool multilingual = config.get<std::string>("model_type") == "xlm-roberta";
  EncoderBody model = encode(config, root.inside_optional("roberta"), multilingual ? 30522 : 50265);
  root["lm_head"].ignore();
  const auto padding_id = config.get<std::int64_t>("pad_token_id", 1);
  if (padding_id < 0 || padding_id >= model.max_tokens - 1)
    config.reject("pad_token_id", "must not be negative, and must leave room in max_position_embeddings");
  model.padding_id = static_cast<TokenId>(padding_id);
  model.max_tokens -= padding_id + 1;
  if (labels)
    model.hidden = classify(model.hidden, root["classifier"], root["classifier"]["out_proj"], *labels);
  return model;
}

}  // namespace pestle::models
