// The decoder of Qwen3-VL (Bai et al., 2025) is Qwen3 with M-RoPE. Its first layers each add to a picture's
// rows what one of the tower's earlier layers made of them.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "models/decoders/families.hpp"
#include "models/decoders/qwen.hpp"

namespace pestle::models {
namespace {

Decoder with_deep_stack(const Source& source, std::int64_t deep_layers) {
  Transformer model(source, R"({
    "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 128000,
    "rope_theta": 5e5})");
  model.pictures.columns *= 1 + std::clamp<std::int64_t>(deep_layers, 0, model.layers);
  const Rotary rotate = model.rotary({.sections = {24, 20, 20}});

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    return qwen3_attention(model, rotate, x, w, layer, 0);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention), rotate.reach());
}

}  // namespace

Decoder qwen3_vl_text(const Source& source) {
  return with_deep_stack(source, source.config.get<std::int64_t>("num_deepstack_layers", 0));
}

Decoder qwen3_vl(const Source& source) {
  Source text = text_part(source, {"visual"});
  text.tied = qwen_text_part(source).tied;
  const Config tower = source.config.get("vision_config", Config::empty());
  return with_deep_stack(
      text, std::ssize(tower.get<std::vector<std::int64_t>>("deepstack_visual_indexes", {8, 16, 24})));
}

}  // namespace pestle::models
