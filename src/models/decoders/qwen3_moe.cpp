// Qwen3 (Yang et al., 2025), with a mixture of experts in place of most or all feed-forward networks.
#include "models/decoders/families.hpp"
#include "models/decoders/qwen.hpp"
#include "models/layers/mixture.hpp"

namespace pestle::models {

Decoder qwen3_moe(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "moe_intermediate_size": 768,
    "num_hidden_layers": 24, "num_attention_heads": 32, "num_key_value_heads": 4,
    "max_position_embeddings": 32768, "sliding_window": 4096})");
  const Config& config = model.config;
  const Mixture mixture(model, config.has("num_local_experts") ? "num_local_experts" : "num_experts", 128,
                        {.chosen = 8, .normalize = config.get<bool>("norm_topk_prob", false)});
  const std::int64_t window = read_qwen_window(config);
  const Rotary rotate = model.rotary();

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return qwen3_attention(model, rotate, x, w, layer, window);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w, int layer) {
    if (mixture.count() == 0 || is_dense_qwen_layer(config, layer)) return model.feed_forward(x, w);
    return mixture(x, mixture.route(x, w["gate"]), w["experts"], config.size("moe_intermediate_size"));
  };
  return model.decoder(model.run_layers(model.embed(), self_attention, feed_forward), rotate.reach());
}

}  // namespace pestle::models
