// Gemma 3 (Gemma Team, 2025): several local layers for each global one, and a norm on both sides of each
// block.
#include <cmath>

#include "models/decoders/families.hpp"
#include "models/layers/transformer.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {
namespace {

/// Local and global layers have a RoPE each. Older configs scale only the global one, with `rope_scaling`.
Rotary read_rotary(const Transformer& model, bool local) {
  const Config by_type = model.config.get("rope_parameters", Config::empty());
  const bool is_flat = !by_type.has("sliding_attention") && !by_type.has("full_attention");
  if (is_flat && (by_type.has("rope_type") || by_type.has("rope_theta")))
    model.config.reject("rope_parameters",
                        "must hold one object for full_attention and one for sliding_attention");
  const Config own = by_type.get(local ? "sliding_attention" : "full_attention", Config::empty());
  if (local) return model.rotary({.parameters = own, .theta_key = "rope_local_base_freq"});
  return model.rotary({.parameters = model.config.get("rope_scaling", own).with_defaults(own)});
}

Decoder uncapped(const Source& source) {
  Transformer model(source, R"({
    "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
    "rope_theta": 1e6, "sliding_window": 4096, "tie_word_embeddings": true})");
  const Config& config = model.config;
  model.activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  model.attention_scale = 1 / std::sqrt(read_positive(config, "query_pre_attn_scalar", 256));
  model.stores_gains_less_one = true;
  model.pictures.is_seen_whole = source.takes_pictures;
  const bool bias = config.get<bool>("attention_bias", false);
  const auto windows = read_layer_windows(config, model.layers, read_window(config), [&](int layer) {
    const bool local = (layer + 1) % config.size("sliding_window_pattern", 6) != 0;
    if (local && !config.has("sliding_window"))
      config.reject("sliding_window", "is null, but local layers need it");
    return local;
  });
  const Rotary local = read_rotary(model, true);
  const Rotary global = read_rotary(model, false);

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    const Heads heads = model.norm_heads(model.project(x, w, bias), w["q_norm"], w["k_norm"]);
    return model.attend(heads.rotated(windows[layer] != 0 ? local : global), w, bias, layer, windows[layer]);
  };

  Value x = model.embed(static_cast<float>(std::sqrt(model.width)));
  for (int layer = 0; layer < model.layers; ++layer) {
    const Weights w = model.layer(layer);
    const Value attended = self_attention(model.norm(x, w["input_layernorm"]), w["self_attn"], layer);
    x = x + model.norm(attended, w["post_attention_layernorm"]);
    const Value fed = model.feed_forward(model.norm(x, w["pre_feedforward_layernorm"]), w["mlp"]);
    x = x + model.norm(fed, w["post_feedforward_layernorm"]);
  }
  return model.decoder(model.norm(x, model.body["norm"]), global.reach());
}

}  // namespace

// transformers applies `attn_logit_softcapping` nowhere in this family, and `final_logit_softcapping` only
// here.
Decoder gemma3_text(const Source& source) { return cap_logits(uncapped(source), source.config); }

Decoder gemma3(const Source& source) {
  return uncapped(text_part(source, {"vision_tower", "multi_modal_projector"}));
}

}  // namespace pestle::models
