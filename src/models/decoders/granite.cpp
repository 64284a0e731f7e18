// Granite 3 and 4 (IBM, 2024): Llama with multipliers on the embedding, the attention scores, the residual
// branches and the logits. Granite 4 may have Mamba 2 in place of attention, and experts beside each
// feed-forward network.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "models/decoders/families.hpp"
#include "models/layers/layer_types.hpp"
#include "models/layers/mamba2.hpp"
#include "models/layers/mixture.hpp"
#include "models/layers/transformer.hpp"

namespace pestle::models {
namespace {

constexpr std::string_view granite_defaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "max_position_embeddings": 2048})";

Value granite_attention(const Transformer& model, const std::optional<Rotary>& rotate, const Value& x,
                        const Weights& w, int layer) {
  const bool bias = model.config.get<bool>("attention_bias", false);
  const Heads heads = model.project(x, w, bias);
  return model.attend(rotate ? heads.rotated(*rotate) : heads, w, bias, layer);
}

Decoder with_multipliers(Transformer& model, const Reach& reach, Transformer::Block mix_tokens,
                         Transformer::Block mlp, std::string_view mlp_name) {
  const auto multiplier = [&](std::string_view key) { return read_positive(model.config, key, 1); };
  const auto scalar = [](double value) { return ir::scalar(static_cast<float>(value)); };
  model.attention_scale = multiplier("attention_multiplier");
  // The paper's x + r * f(norm(x)) is followed as x / r + f(norm(x / r)), so that layers multiply nothing. A
  // norm does not notice the change if its epsilon changes alike.
  const double residual = multiplier("residual_multiplier");
  model.epsilon = static_cast<float>(model.epsilon / (residual * residual));

  const Value embedded = model.embed() * scalar(multiplier("embedding_multiplier") / residual);
  const Value hidden = model.run_layers(embedded, mix_tokens, mlp, mlp_name);
  // Scaling the head's input leaves the logits a plain product, which can be screened.
  Decoder decoder = model.decoder(hidden * scalar(1 / multiplier("logits_scaling")), reach);
  decoder.hidden = hidden;
  return decoder;
}

}  // namespace

Decoder granite(const Source& source) {
  Transformer model(source, granite_defaults);
  model.mlp_bias = model.config.get<bool>("mlp_bias", false);
  const Rotary rotate = model.rotary();
  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return granite_attention(model, rotate, x, w, layer);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w, int /*layer*/) {
    return model.feed_forward(x, w);
  };
  return with_multipliers(model, rotate.reach(), self_attention, feed_forward, "mlp");
}

Decoder granite_hybrid(const Source& source) {
  using enum LayerType;
  Transformer model(source, granite_defaults);
  const Config& config = model.config;
  const auto types = read_layer_types(
      config, model.layers, {linear_attention, full_attention},
      [](int /*layer*/) { return linear_attention; },
      config.has("layers_block_type") ? "layers_block_type" : "layer_types");
  const auto mamba =
      std::ranges::count(types, linear_attention) > 0 ? std::optional(Mamba2(model)) : std::nullopt;
  const Mixture mixture(model, "num_local_experts", 8, {.chosen = 2, .normalize = true});
  const auto embedding = config.get<std::string>("position_embedding_type", "nope");
  if (embedding != "rope" && embedding != "nope")
    config.reject("position_embedding_type", fmt::format("is \"{}\", not rope or nope", embedding));
  const auto rotate = embedding == "rope" ? std::optional(model.rotary()) : std::nullopt;

  const auto mix_tokens = [&](const Value& x, const Weights& w, int layer) {
    if (mamba && types[layer] == linear_attention) return (*mamba)(x, model.layer(layer)["mamba"], layer);
    return granite_attention(model, rotate, x, w, layer);
  };
  const auto shared_expert = [&](const Value& x, const Weights& w) {
    const Value gated =
        gated_dense(x, w["input_linear"], config.size("shared_intermediate_size", 1024), model.activation);
    return dense(gated, w["output_linear"], model.width, no_bias);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w, int layer) {
    if (mixture.count() == 0) return shared_expert(x, w);
    const Weights sparse = model.layer(layer)["block_sparse_moe"];
    const Value routes = mixture.route(x, sparse["router"]);
    Value routed = mixture(x, routes, sparse["experts"], config.size("intermediate_size"));
    if (config.find<std::int64_t>("shared_intermediate_size") != 0) return shared_expert(x, w) + routed;
    w.ignore();  // transformers saves empty matrices.
    return routed;
  };
  return with_multipliers(model, rotate ? rotate->reach() : Reach{model.positions}, mix_tokens, feed_forward,
                          "shared_mlp");
}

}  // namespace pestle::models
