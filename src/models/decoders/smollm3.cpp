// SmolLM3 (Bakouch et al., 2025): Llama in which every few layers have no position embedding.
#include "base/error.hpp"
#include "models/decoders/families.hpp"
#include "models/layers/transformer.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {
namespace {

/// Despite its name, `no_rope_layers` holds 1 for each layer that has RoPE.
std::vector<std::int64_t> read_rope_flags(const Config& config, int layers) {
  if (const auto listed = config.find<std::vector<std::int64_t>>("no_rope_layers")) {
    if (std::ssize(*listed) < layers)
      config.reject("no_rope_layers",
                    fmt::format("has {} entries, but there are {} layers", listed->size(), layers));
    return *listed;
  }
  const std::int64_t interval = config.size("no_rope_layer_interval", 4);
  std::vector<std::int64_t> flags(layers);
  for (int layer = 0; layer < layers; ++layer) flags[layer] = (layer + 1) % interval != 0 ? 1 : 0;
  return flags;
}

}  // namespace

Decoder smollm3(const Source& source) {
  Transformer model(source, R"({
    "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36,
    "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 32768,
    "rope_theta": 2e6, "tie_word_embeddings": true})");
  const Config& config = model.config;
  model.mlp_bias = config.get<bool>("mlp_bias", false);
  const bool bias = config.get<bool>("attention_bias", false);
  const auto has_rope = read_rope_flags(config, model.layers);
  const auto windows = read_layer_windows(config, model.layers, read_window(config), [&](int layer) {
    return config.get<bool>("use_sliding_window", false) && has_rope[layer] == 0;
  });
  const Rotary rotate = model.rotary();

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    const Heads heads = model.project(x, w, bias);
    return model.attend(has_rope[layer] != 0 ? heads.rotated(rotate) : heads, w, bias, layer, windows[layer]);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention), rotate.reach());
}

}  // namespace pestle::models
