// Qwen3 (Yang et al., 2025), with a mixture of experts in place of most or all feed-forward networks.
#include <algorithm>

#include "base/error.hpp"
#include "formats/fused_experts.hpp"
#include "ir/ops/experts.hpp"
#include "models/decoders/families.hpp"
#include "models/decoders/qwen.hpp"

namespace pestle::models {
namespace {

/// Without experts, every layer is dense.
ir::ExpertOptions read_mixture(const Transformer& model) {
  const Config& config = model.config;
  const char* const key = config.has("num_local_experts") ? "num_local_experts" : "num_experts";
  const auto experts = config.get<std::int64_t>(key, 128);
  const std::int64_t chosen = experts == 0 ? 0 : config.size("num_experts_per_tok", 8);
  if (experts < 0 || experts > max_experts)
    config.reject(key, fmt::format("must be from 0 to {}, not {}", max_experts, experts));
  if (chosen > experts)
    config.reject("num_experts_per_tok",
                  fmt::format("is {}, but there are only {} experts", chosen, experts));
  return {experts, chosen, config.get<bool>("norm_topk_prob", false), model.activation};
}

Value mixture(const Value& x, const Weights& w, std::int64_t inner, const ir::ExpertOptions& options) {
  const std::int64_t width = x->shape.columns;
  const Value scores = dense(x, w["gate"], options.experts, no_bias);
  std::vector<ir::Expert> networks;
  for (int index = 0; index < options.experts; ++index) {
    const Weights expert = w["experts"][index];
    networks.push_back({expert["gate_proj"].matrix("weight", inner, width),
                        expert["up_proj"].matrix("weight", inner, width),
                        expert["down_proj"].matrix("weight", width, inner)});
  }
  return experts(x, scores, networks, options);
}

}  // namespace

Decoder qwen3_moe(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "moe_intermediate_size": 768,
    "num_hidden_layers": 24, "num_attention_heads": 32, "num_key_value_heads": 4,
    "max_position_embeddings": 32768, "sliding_window": 4096})");
  const ir::ExpertOptions options = read_mixture(model);
  const auto dense_layers = model.config.get<std::vector<std::int64_t>>("mlp_only_layers", {});
  const std::int64_t sparse_step = model.config.size("decoder_sparse_step", 1);
  const std::int64_t window = read_qwen_window(model.config);
  const Rotary rotate = model.rotary();

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return qwen3_attention(model, rotate, x, w, layer, window);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w, int layer) {
    if (options.experts == 0 || (layer + 1) % sparse_step != 0 || std::ranges::count(dense_layers, layer) > 0)
      return model.feed_forward(x, w);
    return mixture(x, w, model.config.size("moe_intermediate_size"), options);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention, feed_forward), rotate.reach());
}

}  // namespace pestle::models
