// Phi-3 (Abdin et al., 2024) and Phi-4: Llama with its projections stored joined.
#include "models/decoders/families.hpp"
#include "models/layers/transformer.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {

Decoder phi3(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32,
    "num_attention_heads": 32, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5})");
  const std::int64_t inner = model.config.size("intermediate_size");
  const std::int64_t window = read_window(model.config);
  const Rotary rotate = model.rotary({.partial = true});

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    const std::int64_t keys = model.heads * model.head_size;
    const std::int64_t values = keys + model.kv_heads * model.head_size;
    const std::int64_t end = values + model.kv_heads * model.head_size;
    const Value joined = dense(x, w["qkv_proj"], end, no_bias);
    const Heads heads{slice(joined, {0, keys}), slice(joined, {keys, values}), slice(joined, {values, end})};
    return model.attend(heads.rotated(rotate), w, no_bias, layer, window);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w, int /*layer*/) {
    return dense(gated_dense(x, w["gate_up_proj"], inner, model.activation), w["down_proj"], model.width,
                 no_bias);
  };
  return model.decoder(model.run_layers(model.embed(), self_attention, feed_forward), rotate.reach());
}

}  // namespace pestle::models
