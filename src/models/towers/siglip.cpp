#include "models/towers/siglip.hpp"

#include <utility>

#include "models/towers/parts.hpp"

namespace pestle::models {

Siglip::Siglip(Config vision) : config(std::move(vision)) {
  require_equal(config, "num_channels", media::channels, media::channels);
  if (patches_across == 0) config.reject("patch_size", "must not be more than image_size");
}

Value Siglip::operator()(const Weights& module) const {
  const Weights body = module.inside_optional("vision_model");
  const std::int64_t inner = config.size("intermediate_size", 3072);
  const int layers = read_layer_count(config, "num_hidden_layers", 12);
  const Activation activation = read_activation(config, "hidden_act", "gelu_pytorch_tanh");
  ir::AttentionOptions options = read_tile_attention(config, "num_attention_heads", 12, width);

  const Value places =
      body["embeddings"]["position_embedding"].matrix("weight", patches_across * patches_across, width);
  Value x = dense(ir::features(patch.values()), body["embeddings"]["patch_embedding"], width, with_bias) +
            gather(places, input(ir::Input::position_ids));
  for (options.layer = 0; options.layer < layers; ++options.layer) {
    const Weights w = body["encoder"]["layers"][options.layer];
    const auto project = [&](const Value& from, const char* name) {
      return dense(from, w["self_attn"][name], width, with_bias);
    };
    const Value h = layer_norm(x, w["layer_norm1"], epsilon);
    x = x + project(attention(project(h, "q_proj"), project(h, "k_proj"), project(h, "v_proj"), options),
                    "out_proj");
    const Value hidden = dense(layer_norm(x, w["layer_norm2"], epsilon), w["mlp"]["fc1"], inner, with_bias);
    x = x + dense(activate(activation, hidden), w["mlp"]["fc2"], width, with_bias);
  }
  return layer_norm(x, body["post_layernorm"], epsilon);
}

void Siglip::locate(const Patch& patch, ir::StepInputs& step) {
  step.position_ids.push_back(static_cast<std::int32_t>(patch.y * patch.grid.width + patch.x));
}

}  // namespace pestle::models
