// Qwen3-Next (Qwen Team, 2025) and Qwen3.5 (2026): several layers of the gated delta rule for each one of
// attention, whose result is gated too.
#include <cstdint>
#include <string_view>

#include "base/error.hpp"
#include "models/decoders/families.hpp"
#include "models/decoders/qwen.hpp"
#include "models/layers/gated_delta_net.hpp"
#include "models/layers/layer_types.hpp"
#include "models/layers/mixture.hpp"
#include "models/layers/projections.hpp"

namespace pestle::models {
namespace {

/// `q_proj` holds each head's query, and then that head's gate.
Value gated_attention(const Transformer& model, const Rotary& rotate, const Value& x, const Weights& w,
                      int layer) {
  const bool bias = model.config.get<bool>("attention_bias", false);
  const std::int64_t size = model.head_size;
  const std::int64_t wide = model.heads * size;
  const std::int64_t narrow = model.kv_heads * size;
  const Projection both(w["q_proj"], model.width, 2 * wide, bias);
  const Value projected = project_together(x, {both.of_each_head(model.heads, {0, size}),
                                               {w["k_proj"], model.width, narrow, bias},
                                               {w["v_proj"], model.width, narrow, bias},
                                               both.of_each_head(model.heads, {size, 2 * size})});
  const auto [queries, keys, values, gate] = split_columns(projected, wide, narrow, narrow, wide);
  const Heads heads = model.norm_heads({queries, keys, values}, w["q_norm"], w["k_norm"]).rotated(rotate);
  return dense(model.attention(heads, layer) * activate(Activation::sigmoid, gate), w["o_proj"], model.width,
               bias);
}

/// Every token also goes through one more expert, behind a gate of its own.
Value with_shared_expert(const Transformer& model, const Mixture& mixture, const Value& x, const Weights& w) {
  Value routed =
      mixture(x, mixture.route(x, w["gate"]), w["experts"], model.config.size("moe_intermediate_size", 512));
  if (model.config.find<std::int64_t>("shared_expert_intermediate_size") == 0) {
    for (const char* unused : {"shared_expert", "shared_expert_gate"}) w[unused].ignore();
    return routed;
  }
  const Value share = activate(Activation::sigmoid, dense(x, w["shared_expert_gate"], 1, no_bias));
  const std::int64_t inner = model.config.size("shared_expert_intermediate_size", 512);
  return routed + share * model.feed_forward(x, w["shared_expert"], inner);
}

/// Published configs have these keys, which transformers takes to have one value.
void require_usual_gates(const Config& config) {
  if (!config.get<bool>("attn_output_gate", true)) config.reject("attn_output_gate", "must be true");
  if (read_activation(config, "output_gate_type", "silu") != Activation::silu)
    config.reject("output_gate_type", "must be silu or swish");
}

/// These families may be saved beside a vision tower, and a head that predicts several tokens at once.
Transformer text_transformer(const Source& source, std::string_view defaults) {
  const Weights parts = source.root.inside_optional("model");
  parts["visual"].ignore();
  source.root["mtp"].ignore();
  Transformer model({source.config, parts.inside_optional("language_model"), source.head, source.tied,
                     source.takes_pictures},
                    defaults);
  model.stores_gains_less_one = true;
  require_usual_gates(model.config);
  return model;
}

/// One more layer of attention. Fine-tunes often leave it out, or leave it behind when they change the model.
Value predictor(const Transformer& model, const Weights& w, const Rotary& rotate,
                Transformer::Block mlp) try {
  const std::int64_t width = model.width;
  const Value given =
      ir::make(ir::Op::argument, {},
               std::make_shared<const ir::Argument>(ir::Argument{"states", {ir::token_rows, 2 * width}}));
  const auto [embedding, hidden] = split_columns(given, width, width);
  const Value both = ir::join(
      {model.norm(embedding, w["pre_fc_norm_embedding"]), model.norm(hidden, w["pre_fc_norm_hidden"])});
  Transformer head = model;
  head.body = w;
  head.layers = 1;
  const auto attend = [&](const Value& x, const Weights& own, int layer) {
    return gated_attention(head, rotate, x, own, layer);
  };
  return gather(head.run_layers(dense(both, w["fc"], width, no_bias), attend, mlp),
                input(ir::Input::output_indices));
} catch (const Error&) {
  return nullptr;
}

Decoder hybrid_qwen(const Source& source, const Transformer& model, GatedDeltaNet::Storage storage,
                    Transformer::Block mlp) {
  using enum LayerType;
  const auto types =
      read_layer_types(model.config, model.layers, {linear_attention, full_attention}, [&](int layer) {
        return (layer + 1) % model.config.size("full_attention_interval", 4) == 0 ? full_attention
                                                                                  : linear_attention;
      });
  const GatedDeltaNet delta_net(model, storage);
  RotaryOptions turning{.partial = true};
  if (source.takes_pictures) turning.sections = {11, 11, 10};
  const Rotary rotate = model.rotary(turning);

  const auto mix_tokens = [&](const Value& x, const Weights& w, int layer) {
    if (types[layer] == full_attention) return gated_attention(model, rotate, x, w, layer);
    return delta_net(x, model.layer(layer)["linear_attn"], layer);
  };
  Decoder decoder = model.decoder(model.run_layers(model.embed(), mix_tokens, mlp), rotate.reach());
  if (source.root.has("mtp.fc.weight")) decoder.predictor = predictor(model, source.root["mtp"], rotate, mlp);
  return decoder;
}

}  // namespace

Decoder qwen3_5_text(const Source& source) {
  const Transformer model = text_transformer(source, R"({
    "vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32,
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 32768,
    "partial_rotary_factor": 0.25})");
  return hybrid_qwen(
      source, model, GatedDeltaNet::Storage::apart,
      [&](const Value& x, const Weights& w, int /*layer*/) { return model.feed_forward(x, w); });
}

Decoder qwen3_5_moe_text(const Source& source) {
  const Transformer model = text_transformer(source, R"({
    "vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40, "num_attention_heads": 16,
    "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768, "partial_rotary_factor": 0.25})");
  const Mixture mixture(model, "num_experts", 256, {.chosen = 8, .normalize = true});
  if (mixture.count() == 0) model.config.reject("num_experts", "must be at least 1");
  return hybrid_qwen(source, model, GatedDeltaNet::Storage::apart,
                     [&](const Value& x, const Weights& w, int /*layer*/) {
                       return with_shared_expert(model, mixture, x, w);
                     });
}

Decoder qwen3_next(const Source& source) {
  const Transformer model = text_transformer(source, R"({
    "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 48,
    "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
    "partial_rotary_factor": 0.25})");
  const Mixture mixture(model, "num_experts", 512,
                        {.chosen = 10, .normalize = model.config.get<bool>("norm_topk_prob", true)});
  return hybrid_qwen(source, model, GatedDeltaNet::Storage::by_head,
                     [&](const Value& x, const Weights& w, int layer) {
                       if (mixture.count() == 0 || is_dense_qwen_layer(model.config, layer))
                         return model.feed_forward(x, w);
                       return with_shared_expert(model, mixture, x, w);
                     });
}

Decoder qwen3_5(const Source& source) { return qwen3_5_text(qwen_text_part(source)); }
Decoder qwen3_5_moe(const Source& source) { return qwen3_5_moe_text(qwen_text_part(source)); }

}  // namespace pestle::models
