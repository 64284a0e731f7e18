// gpt-oss (OpenAI, 2025): attention with sinks, in a window in every other layer, and experts with biases.
#include "ir/constant_values.hpp"
#include "ir/ops/experts.hpp"
#include "models/decoders/families.hpp"
#include "models/layers/mixture.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {
namespace {

/// Each expert's row has the gate's biases, and then the up projection's. Only GGUF has them apart.
Value read_up_biases(const Weights& w, std::int64_t count, std::int64_t inner) {
  const bool is_apart = w.has("gate_proj_bias");
  const Value gates =
      is_apart ? w.matrix("gate_proj_bias", count, inner) : w.matrix("gate_up_proj_bias", count, 2 * inner);
  const Value ups = is_apart ? w.matrix("up_proj_bias", count, inner) : gates;
  std::vector<float> biases;
  for (std::int64_t row = 0; row < 2 * count; ++row) {
    const auto& stored = (row % 2 == 0 ? gates : ups)->get<ir::Constant>();
    for (std::int64_t i = 0; i < inner; ++i)
      biases.push_back(static_cast<float>(value_at(stored, row / 2, is_apart ? i : 2 * i + row % 2)));
  }
  return ir::constant(std::move(biases), count);
}

}  // namespace

Decoder gpt_oss(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
    "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "max_position_embeddings": 131072,
    "sliding_window": 128, "rms_norm_eps": 1e-5, "rope_theta": 150000, "rope_parameters": {
      "rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}})");
  const Config& config = model.config;
  const bool bias = config.get<bool>("attention_bias", true);
  const auto windows =
      read_layer_windows(config, model.layers, read_window(config), [](int layer) { return layer % 2 == 0; });
  const Rotary rotate = model.rotary();
  const Mixture mixture(model, config.has("num_local_experts") ? "num_local_experts" : "num_experts", 128,
                        {.chosen = 4, .normalize = true});
  const ClampedGate clamp{static_cast<float>(read_positive(config, "swiglu_limit", 7)),
                          static_cast<float>(read_positive(config, "swiglu_alpha", 1.702))};

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    const Heads heads = model.project(x, w, bias).rotated(rotate);
    return dense(model.attention(heads, layer, windows[layer], w.vector("sinks", model.heads)), w["o_proj"],
                 model.width, bias);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w, int /*layer*/) {
    const Value routes = mixture.route(x, w["router"], with_bias);
    const Weights all = w["experts"];
    const std::int64_t inner = config.size("intermediate_size");
    std::vector<ir::Expert> networks;
    networks.reserve(mixture.count());
    for (int index = 0; index < mixture.count(); ++index) {
      networks.push_back({transpose(all[index]["gate_proj"].matrix("weight", model.width, inner)),
                          transpose(all[index]["up_proj"].matrix("weight", model.width, inner)),
                          transpose(all[index]["down_proj"].matrix("weight", inner, model.width))});
    }
    return experts(x, routes, networks,
                   {.clamp = clamp,
                    .up_biases = read_up_biases(all, mixture.count(), inner),
                    .down_biases = all.matrix("down_proj_bias", mixture.count(), model.width)});
  };
  return model.decoder(model.run_layers(model.embed(), self_attention, feed_forward), rotate.reach());
}

}  // namespace pestle::models
