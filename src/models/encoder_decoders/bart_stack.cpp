#include "models/encoder_decoders/bart_stack.hpp"

#include <cmath>
#include <vector>

#include "ir/ops/source_attention.hpp"
#include "models/encoder_decoders/encoder_decoder.hpp"

namespace pestle::models {

BartStack::BartStack(const Config& config, const Weights& body, const std::string& side, Style style)
    : weights(body[side]),
      style_(style),
      is_decoder_(side == "decoder"),
      width_(config.size("d_model")),
      head_size_(width_ / config.size(side + "_attention_heads")),
      inner_(config.size(side + "_ffn_dim")),
      layers_(read_layer_count(config, side + "_layers", 12)),
      activation_(read_activation(config, "activation_function", "gelu")) {
  if (head_size_ * config.size(side + "_attention_heads") != width_)
    config.reject(side + "_attention_heads", "must divide d_model");
}

Value BartStack::norm(const Value& x, const Weights& w) const { return layer_norm(x, w, 1e-5F); }

Value BartStack::keys(const Value& x, const Weights& w) const {
  // With a bias of zeros they can join the other projections' product.
  if (!style_.keys_have_bias)
    return dense(x, w["k_proj"], width_, no_bias) + ir::constant(std::vector<float>(width_));
  return project(x, w["k_proj"]);
}

Value BartStack::run(Value x) const {
  for (int layer = 0; layer < layers_; ++layer) {
    const Weights w = weights["layers"][layer];
    const ir::AttentionOptions options{.layer = layer,
                                       .head_size = head_size_,
                                       .scale = static_cast<float>(1 / std::sqrt(head_size_)),
                                       .causal = is_decoder_};
    const auto add = [&](const Weights& its_norm, const auto& block) {
      x = style_.norms_first ? x + block(norm(x, its_norm)) : norm(x + block(x), its_norm);
    };
    add(w["self_attn_layer_norm"], [&, own = w["self_attn"]](const Value& y) {
      return project(attention(project(y, own["q_proj"]), keys(y, own), project(y, own["v_proj"]), options),
                     own["out_proj"]);
    });
    if (is_decoder_) {
      add(w["encoder_attn_layer_norm"], [&, own = w["encoder_attn"]](const Value& y) {
        return project(attend_to_source(project(y, own["q_proj"]), options), own["out_proj"]);
      });
    }
    add(w["final_layer_norm"], [&](const Value& y) {
      return project(activate(activation_, dense(y, w["fc1"], inner_, with_bias)), w["fc2"]);
    });
  }
  return x;
}

Value BartStack::keep(const Value& encoded) const {
  return keep_for_decoder(layers_, head_size_, [&](int layer) {
    const Weights w = weights["layers"][layer]["encoder_attn"];
    return Heads{.keys = keys(encoded, w), .values = project(encoded, w["v_proj"])};
  });
}

}  // namespace pestle::models
