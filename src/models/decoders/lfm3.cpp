// LFM3 (Liquid AI, 2026): LFM2 with local layers among the global ones, a gate on each head of attention, and
// a norm on both sides of each block.
#include <cstdint>
#include <map>

#include "models/decoders/families.hpp"
#include "models/decoders/lfm.hpp"
#include "models/layers/layer_types.hpp"
#include "models/layers/short_convolution.hpp"

namespace pestle::models {
namespace {

/// The published config says "default" for what transformers calls "proportional".
Rotary read_lfm3_rotary(const Transformer& model, bool local) {
  const Config usual = Config::parse(R"({
    "sliding_attention": {"rope_theta": 1e4},
    "full_attention": {"rope_theta": 1e6, "partial_rotary_factor": 0.5}})",
                                     "the family's defaults");
  const Config by_type =
      model.config.get(model.config.has("rope_scaling") ? "rope_scaling" : "rope_parameters", usual);
  return model.rotary({.parameters = by_type.get<Config>(local ? "sliding_attention" : "full_attention"),
                       .default_kind = "proportional"});
}

}  // namespace

Decoder lfm3(const Source& source) {
  using enum LayerType;
  Transformer model = lfm_transformer(source, R"({
    "vocab_size": 128000, "hidden_size": 2048, "intermediate_size": 7680, "num_hidden_layers": 24,
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 128, "max_position_embeddings": 128000,
    "rope_theta": 1e6, "sliding_window": 256, "tie_word_embeddings": true})");
  const Config& config = model.config;
  model.epsilon = read_epsilon(config, "rms_norm_eps", model.epsilon);
  const bool bias = config.get<bool>("attention_bias", false);
  const auto types =
      read_layer_types(config, model.layers, {conv, full_attention, sliding_attention}, [](int layer) {
        if (layer % 4 == 2) return full_attention;
        return layer % 4 == 0 && layer > 0 ? sliding_attention : conv;
      });
  const ShortConvolution convolution(config, 7);
  std::map<LayerType, Rotary> rotaries;
  for (const LayerType type : types) {
    if (type != conv && !rotaries.contains(type))
      rotaries.emplace(type, read_lfm3_rotary(model, type == sliding_attention));
  }

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    const Heads heads = model.norm_heads(model.project(x, w, bias), w["q_norm"], w["k_norm"]);
    const std::int64_t window = types[layer] == sliding_attention ? config.size("sliding_window") : 0;
    Value attended = model.attention(heads.rotated(rotaries.at(types[layer])), layer, window);
    if (config.get<bool>("use_attention_gate", true)) {
      const Value gates = activate(Activation::sigmoid, dense(x, w["g_proj"], model.heads, no_bias));
      attended = scale_heads(attended, gates);
    }
    return dense(attended, w["o_proj"], model.width, bias);
  };
  const auto norm_after = [&](const Value& x, const Weights& w) {
    return config.get<bool>("use_sandwich_norm", true) ? model.norm(x, w) : x;
  };
  const auto mix_tokens = [&](const Value& x, const Weights& w, int layer) {
    const Value mixed =
        types[layer] == conv ? convolution(x, w["conv"], layer) : self_attention(x, w["self_attn"], layer);
    return norm_after(mixed, w["post_operator_norm"]);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w, int /*layer*/) {
    return norm_after(lfm_feed_forward(x, w["feed_forward"], config.size("intermediate_size")),
                      w["post_ffn_norm"]);
  };
  return model.decoder(run_lfm_layers(model, mix_tokens, feed_forward),
                       rotaries.empty() ? Reach{model.positions} : rotaries.begin()->second.reach());
}

}  // namespace pestle::models
