// Granite 3 and 4 (IBM, 2024): Llama with multipliers on the embedding, the attention scores, the residual
// branches and the logits.
#include "base/error.hpp"
#include "models/decoders/families.hpp"
#include "models/layers/transformer.hpp"

namespace pestle::models {
namespace {

constexpr std::string_view granite_defaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "max_position_embeddings": 2048})";

Decoder build(Transformer& model, const std::optional<Rotary>& rotate, Transformer::Block mlp,
              std::string_view mlp_name) {
  const auto multiplier = [&](std::string_view key) { return read_positive(model.config, key, 1); };
  const auto scalar = [](double value) { return ir::scalar(static_cast<float>(value)); };
  const bool bias = model.config.get<bool>("attention_bias", false);
  model.attention_scale = multiplier("attention_multiplier");
  // The paper's x + r * f(norm(x)) is followed as x / r + f(norm(x / r)), so that layers multiply nothing. A
  // norm does not notice the change if its epsilon changes alike.
  const double residual = multiplier("residual_multiplier");
  model.epsilon = static_cast<float>(model.epsilon / (residual * residual));

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    const Heads heads = model.project(x, w, bias);
    return model.attend(rotate ? heads.rotated(*rotate) : heads, w, bias, layer);
  };
  const Value embedded = model.embed() * scalar(multiplier("embedding_multiplier") / residual);
  const Value hidden = model.run_layers(embedded, self_attention, mlp, mlp_name);
  // Scaling the head's input leaves the logits a plain product, which can be screened.
  Decoder decoder = model.decoder(hidden * scalar(1 / multiplier("logits_scaling")),
                                  rotate ? rotate->reach() : Reach{model.positions});
  decoder.hidden = hidden;
  return decoder;
}

}  // namespace

Decoder granite(const Source& source) {
  Transformer model(source, granite_defaults);
  model.mlp_bias = model.config.get<bool>("mlp_bias", false);
  const auto feed_forward = [&](const Value& x, const Weights& w, int /*layer*/) {
    return model.feed_forward(x, w);
  };
  return build(model, model.rotary(), feed_forward, "mlp");
}

void require_dense_granite_hybrid(const Config& config) {
  const std::string_view supported = "only models with attention in every layer and no experts are supported";
  const std::string_view key = config.has("layers_block_type") ? "layers_block_type" : "layer_types";
  for (const std::string& type : config.get(key, std::vector<std::string>{"mamba"})) {
    if (type != "attention" && type != "full_attention")
      config.reject(key, fmt::format("calls for \"{}\" layers, but {}", type, supported));
  }
  if (const auto experts = config.get<std::int64_t>("num_local_experts", 8); experts != 0)
    config.reject("num_local_experts", fmt::format("comes to {}, but {}", experts, supported));
}

Decoder dense_granite_hybrid(const Source& source) {
  Transformer model(source, granite_defaults);
  const std::int64_t inner = model.config.size("shared_intermediate_size", 1024);
  const auto embedding = model.config.get<std::string>("position_embedding_type", "nope");
  if (embedding != "rope" && embedding != "nope")
    model.config.reject("position_embedding_type", fmt::format("is \"{}\", not rope or nope", embedding));
  const auto feed_forward = [&](const Value& x, const Weights& w, int /*layer*/) {
    const Value gated = gated_dense(x, w["input_linear"], inner, model.activation);
    return dense(gated, w["output_linear"], model.width, no_bias);
  };
  return build(model, embedding == "rope" ? std::optional(model.rotary()) : std::nullopt, feed_forward,
               "shared_mlp");
}

}  // namespace pestle::models
