// Llama (Touvron et al., 2023), with grouped-query attention.
#include "models/decoders/families.hpp"
#include "models/layers/transformer.hpp"

namespace pestle::models {

Decoder llama(const Source& source) {
  Transformer model(source, R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
    "num_attention_heads": 32, "max_position_embeddings": 2048})");
  model.mlp_bias = model.config.get<bool>("mlp_bias", false);
  const bool bias = model.config.get<bool>("attention_bias", false);
  const Rotary rotate = model.rotary();

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return model.attend(model.project(x, w, bias).rotated(rotate), w, bias, layer);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention), rotate.reach());
}

}  // namespace pestle::models
