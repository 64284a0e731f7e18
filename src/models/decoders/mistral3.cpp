// Ministral 3 (Mistral AI, 2025), whose queries grow with their position, and the text of Mistral 3.
#include "models/decoders/families.hpp"
#include "models/layers/transformer.hpp"
#include "models/layers/windows.hpp"

namespace pestle::models {
namespace {

/// 1 + beta * ln(1 + how many whole trained contexts lie before the token).
Value query_gain(const Config& rope) {
  const auto beta = static_cast<float>(rope.get<double>("llama_4_scaling_beta", 0));
  if (beta == 0) return ir::scalar(1);
  const auto trained = static_cast<float>(rope.size("original_max_position_embeddings"));
  // From the middle of its context, a position rounds to that context's number. Adding 1.5 * 2^23 rounds.
  const Value place = (to_float(input(ir::Input::positions)) + (1 - trained) / 2) / ir::scalar(trained);
  return make(ir::Op::log, {(place + 0x1.8p23F) + (1 - 0x1.8p23F)}) * ir::scalar(beta) + 1.0F;
}

}  // namespace

Decoder ministral3(const Source& source) {
  const Transformer model(source, R"({
    "vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 34,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-5, "rope_parameters": {
      "type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384,
      "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}})");
  const Rotary rotate = model.rotary();
  const Value gain = query_gain(rotate.parameters());

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    Heads heads = model.project(x, w, no_bias).rotated(rotate);
    heads.queries = heads.queries * gain;
    return model.attend(heads, w, no_bias, layer, read_window(model.config));
  };
  return model.decoder(model.run_layers(model.embed(), self_attention), rotate.reach());
}

Decoder mistral3(const Source& source) {
  Source text = text_part(source, {"vision_tower", "multi_modal_projector"});
  text.tied = source.config.get<bool>("tie_word_embeddings", true) ||
              text.config.get<bool>("tie_word_embeddings", false);
  const auto type = text.config.get<std::string>("model_type", "mistral");
  if (type != "mistral" && type != "ministral3")
    text.config.reject("model_type", R"(must be "mistral" or "ministral3")");
  return type == "mistral" ? mistral(text) : ministral3(text);
}

}  // namespace pestle::models
