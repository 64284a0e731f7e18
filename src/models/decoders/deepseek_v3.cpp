// DeepSeek-V3 (DeepSeek-AI, 2024) and GLM-4.7-Flash: latent attention, and routed experts beside a shared
// one.
#include <fmt/core.h>

#include <algorithm>

#include "models/decoders/families.hpp"
#include "models/layers/latent_attention.hpp"
#include "models/layers/mixture.hpp"

namespace pestle::models {
namespace {

Mixture read_grouped_mixture(const Transformer& model, std::int64_t usual_count, std::int64_t usual_chosen) {
  const Config& config = model.config;
  // DeepSeek's own code reads these, and transformers knows only one value of each.
  for (const auto& [key, value] : {std::pair{"scoring_func", "sigmoid"}, {"topk_method", "noaux_tc"}}) {
    if (config.has(key) && !config.says(key, value)) config.reject(key, fmt::format("must be \"{}\"", value));
  }
  const ir::Routing routing{.chosen = config.size("num_experts_per_tok", usual_chosen),
                            .normalize = config.get<bool>("norm_topk_prob", false),
                            .scale = static_cast<float>(read_positive(config, "routed_scaling_factor")),
                            .epsilon = 1e-20F,
                            .groups = config.size("n_group"),
                            .kept_groups = config.size("topk_group")};
  Mixture mixture(model, config.has("num_local_experts") ? "num_local_experts" : "n_routed_experts",
                  usual_count, routing);
  if (routing.groups > ir::max_expert_groups || mixture.count() % routing.groups != 0 ||
      (routing.groups > 1 && mixture.count() < 2 * routing.groups))
    config.reject("n_group",
                  fmt::format("must be at most {}, and part the experts into equal groups of two or more",
                              ir::max_expert_groups));
  if (routing.kept_groups > routing.groups ||
      (mixture.count() > 0 && routing.chosen > mixture.count() / routing.groups * routing.kept_groups))
    config.reject("topk_group", "must be at most n_group, and keep as many experts as a token takes");
  return mixture;
}

Decoder with_latent_attention(const Source& source, const Transformer& model, const Mixture& mixture,
                              FunctionRef<bool(int layer)> is_dense) {
  const Config& config = model.config;
  const LatentAttention attend(model);
  // These guess further tokens.
  model.layer(model.layers).ignore();
  source.root["mtp"].ignore();

  const auto feed_forward = [&](const Value& x, const Weights& w, int layer) {
    if (is_dense(layer)) return model.feed_forward(x, w);
    const std::int64_t inner = config.size("moe_intermediate_size");
    const Value routes =
        mixture.route_by_sigmoid(x, w["gate"], w["gate"].vector("e_score_correction_bias", mixture.count()));
    Value routed = mixture(x, routes, w["experts"], inner);
    if (config.get<std::int64_t>("n_shared_experts", 0) == 0) return routed;
    return routed + model.feed_forward(x, w["shared_experts"], inner * config.size("n_shared_experts"));
  };
  return model.decoder(model.run_layers(model.embed(), attend, feed_forward), attend.reach());
}

}  // namespace

Decoder deepseek_v3(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432, "moe_intermediate_size": 2048,
    "num_hidden_layers": 61, "num_attention_heads": 128, "max_position_embeddings": 4096,
    "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128,
    "v_head_dim": 128, "rope_interleave": true, "first_k_dense_replace": 3, "n_shared_experts": 1,
    "n_group": 8, "topk_group": 4, "norm_topk_prob": true, "routed_scaling_factor": 2.5})");
  const auto dense_layers = model.config.get<std::int64_t>("first_k_dense_replace");
  return with_latent_attention(source, model, read_grouped_mixture(model, 256, 8),
                               [&](int layer) { return layer < dense_layers; });
}

Decoder glm4_moe_lite(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 154880, "hidden_size": 2048, "intermediate_size": 10240, "moe_intermediate_size": 1536,
    "num_hidden_layers": 47, "num_attention_heads": 20, "max_position_embeddings": 202752,
    "kv_lora_rank": 512, "q_lora_rank": 768, "qk_rope_head_dim": 64, "qk_nope_head_dim": 192,
    "v_head_dim": 256, "rope_interleave": true, "rms_norm_eps": 1e-5, "n_shared_experts": 1,
    "n_group": 1, "topk_group": 1, "norm_topk_prob": true, "routed_scaling_factor": 1.8})");
  const auto types = model.config.find<std::vector<std::string>>("mlp_layer_types");
  if (types && (std::ssize(*types) != model.layers ||
                std::ranges::count(*types, "dense") + std::ranges::count(*types, "sparse") != model.layers))
    model.config.reject("mlp_layer_types", R"(must say "dense" or "sparse" for each layer)");
  return with_latent_attention(source, model, read_grouped_mixture(model, 64, 4),
                               [&](int layer) { return types ? (*types)[layer] == "dense" : layer == 0; });
}

}  // namespace pestle::models
