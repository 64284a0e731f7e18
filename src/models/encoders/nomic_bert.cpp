// Nomic's BERT (Nussbaum et al., 2024) has RoPE for positions, SwiGLU, and no biases in its projections.
#include <algorithm>
#include <string>

#include "models/encoders/bert_layers.hpp"
#include "models/encoders/families.hpp"
#include "models/encoders/rotary_attention.hpp"

namespace pestle::models {
namespace {

/// The switches of Nomic's own code, which transformers does not read.
void refuse_nomic_variants(const Config& config) {
  for (const char* key : {"causal", "prenorm", "parallel_block", "use_rms_norm", "qkv_proj_bias",
                          "mlp_fc1_bias", "mlp_fc2_bias", "rotary_emb_interleaved"}) {
    if (config.get<bool>(key, false)) config.reject(key, "is set, which is not supported");
  }
  if (config.get<std::int64_t>("moe_every_n_layers", 0) != 0)
    config.reject("moe_every_n_layers", "asks for experts, which are not supported in this family");
  if (config.has("rotary_emb_scale_base")) config.reject("rotary_emb_scale_base", "is not supported");
  if (config.get<double>("rotary_emb_fraction", 1) != 1) config.reject("rotary_emb_fraction", "must be 1");
  if (config.get<std::string>("activation_function", "swiglu") != "swiglu")
    config.reject("activation_function", "must be swiglu");
}

/// Dynamic scaling would give a longer text other frequencies.
std::int64_t read_nomic_reach(const Config& config, const Rotary& rotate) {
  const bool is_dynamic =
      config.has("rotary_scaling_factor") || rotate.parameters().says("rope_type", "dynamic");
  const std::int64_t usual = rotate.reach().usual;
  if (rotate.reach().short_context > 0) return rotate.reach().short_context;
  return is_dynamic ? config.size("max_trained_positions", usual)
                    : std::max(usual, config.size("n_positions", usual));
}

}  // namespace

EncoderBody nomic_bert(const Config& given, const Weights& root, const TaskHead& head) {
  const Config config = given.with_defaults(Config::parse(
      R"({"max_position_embeddings": 2048, "rotary_emb_base": 1000})", "the family's defaults"));
  refuse_nomic_variants(config);
  const auto key = [&](std::string_view usual, std::string_view nomic) {
    return config.has(usual) ? usual : nomic;
  };
  const std::int64_t width = config.size(key("hidden_size", "n_embd"), 768);
  const std::int64_t inner = config.size(key("intermediate_size", "n_inner"), 3072);
  const std::int64_t types = config.size("type_vocab_size", 2);
  const int layers = read_layer_count(config, key("num_hidden_layers", "n_layer"), 12);
  const float epsilon = read_epsilon(config, key("layer_norm_eps", "layer_norm_epsilon"), 1e-12);
  const Activation activation = read_activation(config, "hidden_act", "silu");
  ir::AttentionOptions options = read_encoder_attention(config, key("num_attention_heads", "n_head"), width);
  const Rotary rotate(config, options.head_size, {.theta_key = key("rope_theta", "rotary_emb_base")});

  const Weights body = root.inside_optional("nomic_bert").inside_optional("bert");
  const Value words = body["embeddings.word_embeddings"].token_table(config.size("vocab_size", 30528), width);
  const Value kinds = body["embeddings.token_type_embeddings"].matrix("weight", types, width);
  Value x = gather(words, input(ir::Input::token_ids)) + gather(kinds, input(ir::Input::token_types));
  x = layer_norm(x, body["emb_ln"], epsilon);
  for (options.layer = 0; options.layer < layers; ++options.layer) {
    const Weights w = body["encoder.layers"][options.layer];
    const Value mixed = rotary_attention(x, w["attn.Wqkv"], no_bias, rotate, options);
    x = layer_norm(x + dense(mixed, w["attn.out_proj"], width, no_bias), w["norm1"], epsilon);
    const Value gate = activate(activation, dense(x, w["mlp.fc12"], inner, no_bias));
    const Value hidden = gate * dense(x, w["mlp.fc11"], inner, no_bias);
    x = layer_norm(x + dense(hidden, w["mlp.fc2"], width, no_bias), w["norm2"], epsilon);
  }
  body["pooler"].ignore();
  root["cls"].ignore();
  return {BertHeads{root["classifier"], body["pooler.dense"]}.apply(head, x), words->shape.rows.count,
          read_nomic_reach(config, rotate), types};
}

}  // namespace pestle::models
