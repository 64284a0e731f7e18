// Mistral (Jiang et al., 2023): Llama with a sliding window.
#include "models/decoders/families.hpp"
#include "models/layers/transformer.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {

Decoder mistral(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
    "sliding_window": 4096})");
  const auto windows = read_layer_windows(model.config, model.layers, read_window(model.config),
                                          [](int /*layer*/) { return true; });
  const Rotary rotate = model.rotary();

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return model.attend(model.project(x, w, no_bias).rotated(rotate), w, no_bias, layer, windows[layer]);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention), rotate.reach());
}

}  // namespace pestle::models
