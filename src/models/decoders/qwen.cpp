// Qwen2 (Yang et al., 2024) is Llama with biases on queries, keys and values. Qwen3 (Yang et al., 2025) drops
// those, and norms its queries and keys.
#include "models/decoders/qwen.hpp"

#include <algorithm>
#include <vector>

#include "models/decoders/families.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {
namespace {

/// The first `max_window_layers` layers see the whole text.
std::vector<std::int64_t> read_windows(const Transformer& model) {
  const auto full_layers = model.config.get<std::int64_t>("max_window_layers", 28);
  return read_layer_windows(model.config, model.layers, read_qwen_window(model.config),
                            [&](int layer) { return layer >= full_layers; });
}

}  // namespace

std::int64_t read_qwen_window(const Config& config) {
  return config.get<bool>("use_sliding_window", false) ? read_window(config) : 0;
}

bool is_dense_qwen_layer(const Config& config, int layer) {
  const auto listed = config.get<std::vector<std::int64_t>>("mlp_only_layers", {});
  return (layer + 1) % config.size("decoder_sparse_step", 1) != 0 || std::ranges::count(listed, layer) > 0;
}

Source qwen_text_part(const Source& source) {
  Source text = source;
  text.config = source.config.get("text_config", Config::empty());
  // Which of the two configs says that the head is tied depends on the class that saved them.
  if (source.config.get<bool>("tie_word_embeddings", false)) text.tied = true;
  return text;
}

Decoder qwen2(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768,
    "sliding_window": 4096})");
  const auto windows = read_windows(model);
  const Rotary rotate = model.rotary();

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return model.attend(model.project(x, w, with_bias).rotated(rotate), w, no_bias, layer, windows[layer]);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention), rotate.reach());
}

Value qwen3_attention(const Transformer& model, const Rotary& rotate, const Value& x, const Weights& w,
                      int layer, std::int64_t window) {
  const bool bias = model.config.get<bool>("attention_bias", false);
  const Heads heads = model.norm_heads(model.project(x, w, bias), w["q_norm"], w["k_norm"]);
  return model.attend(heads.rotated(rotate), w, bias, layer, window);
}

Decoder qwen3(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 32768,
    "sliding_window": 4096})");
  const auto windows = read_windows(model);
  const Rotary rotate = model.rotary();

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return qwen3_attention(model, rotate, x, w, layer, windows[layer]);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention), rotate.reach());
}

}  // namespace pestle::models
