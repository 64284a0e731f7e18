// LFM2 (Amini et al., 2025): most layers mix tokens with a short convolution, and a few with attention.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/integers.hpp"
#include "models/decoders/families.hpp"
#include "models/decoders/lfm.hpp"
#include "models/layers/layer_types.hpp"
#include "models/layers/mixture.hpp"
#include "models/layers/short_convolution.hpp"

namespace pestle::models {
namespace {

/// By default the config gives the width of a network with two matrices, and the three here are as large in
/// all.
std::int64_t read_adjusted_width(const Config& config) {
  const std::int64_t stated = config.size(config.has("block_ff_dim") ? "block_ff_dim" : "intermediate_size");
  if (!config.get<bool>("block_auto_adjust_ff_dim", true)) return stated;
  const std::int64_t adjusted = 2 * stated / 3;
  if (!config.has("block_ffn_dim_multiplier")) return adjusted;
  const double scaled = read_positive(config, "block_ffn_dim_multiplier") * static_cast<double>(adjusted);
  if (scaled < 1 || scaled > INT32_MAX)
    config.reject("block_ffn_dim_multiplier", "must leave the feed-forward networks 1 to 2147483647 wide");
  return round_up(static_cast<std::int64_t>(scaled), config.size("block_multiple_of", 256));
}

Decoder hybrid_lfm2(const Transformer& model, Transformer::Block mlp) {
  using enum LayerType;
  const auto types = read_layer_types(model.config, model.layers, {conv, full_attention}, [&](int layer) {
    const auto attending = model.config.find<std::vector<std::int64_t>>("full_attn_idxs");
    return !attending || std::ranges::count(*attending, layer) > 0 ? full_attention : conv;
  });
  const ShortConvolution convolution(model.config, 3);
  const Rotary rotate = model.rotary();

  const auto mix_tokens = [&](const Value& x, const Weights& own, int layer) {
    if (types[layer] == conv) return convolution(x, own["conv"], layer);
    const Weights w = own["self_attn"];
    const Heads heads = model.norm_heads(model.project(x, w, no_bias), w["q_layernorm"], w["k_layernorm"]);
    return dense(model.attention(heads.rotated(rotate), layer), w["out_proj"], model.width, no_bias);
  };
  return model.decoder(run_lfm_layers(model, mix_tokens, mlp), rotate.reach());
}

}  // namespace

Decoder lfm2(const Source& source) {
  const Transformer model = lfm_transformer(source, R"({
    "vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000, "rope_theta": 1e6,
    "block_ffn_dim_multiplier": 1, "tie_word_embeddings": true})");
  const std::int64_t inner = read_adjusted_width(model.config);
  return hybrid_lfm2(model, [&](const Value& x, const Weights& w, int /*layer*/) {
    return lfm_feed_forward(x, w["feed_forward"], inner);
  });
}

Decoder lfm2_moe(const Source& source) {
  const Transformer model = lfm_transformer(source, R"({
    "vocab_size": 65536, "hidden_size": 2048, "intermediate_size": 7168, "moe_intermediate_size": 1792,
    "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
    "max_position_embeddings": 128000, "rope_theta": 1e6, "tie_word_embeddings": true})");
  const Config& config = model.config;
  const Mixture mixture(model, "num_experts", 32,
                        {.chosen = 4,
                         .normalize = config.get<bool>("norm_topk_prob", true),
                         .scale = static_cast<float>(read_positive(config, "routed_scaling_factor", 1))});
  return hybrid_lfm2(model, [&](const Value& x, const Weights& own, int layer) {
    const Weights w = own["feed_forward"];
    if (layer < config.get<std::int64_t>("num_dense_layers", 2))
      return lfm_feed_forward(x, w, config.size("intermediate_size"));
    if (mixture.count() == 0) config.reject("num_experts", "must be at least 1");
    const Value bias =
        config.get<bool>("use_expert_bias", true) ? w.vector("expert_bias", mixture.count()) : nullptr;
    const Value routes = mixture.route_by_sigmoid(x, w["gate"], bias);
    return mixture(x, routes, w["experts"], config.size("moe_intermediate_size"));
  });
}

}  // namespace pestle::models
