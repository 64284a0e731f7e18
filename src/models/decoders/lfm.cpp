#include "models/decoders/lfm.hpp"

#include <fmt/core.h>

#include <string>
#include <vector>

namespace pestle::models {

Transformer lfm_transformer(const Source& source, std::string_view defaults) {
  // These encoders keep the decoder's `model_type`, and bring their own code.
  for (const std::string& name : source.config.get<std::vector<std::string>>("architectures", {})) {
    if (name.find("Bidirectional") != std::string::npos)
      source.config.reject("architectures", fmt::format("has \"{}\", but a decoder must be causal", name));
  }
  Transformer model({source.config, source.root, source.head, source.config.find<bool>("tie_embedding")},
                    defaults);
  model.activation = Activation::silu;
  model.epsilon = read_epsilon(model.config, "norm_eps", 1e-5);
  return model;
}

Value lfm_feed_forward(const Value& x, const Weights& w, std::int64_t inner) {
  const Value gate = activate(Activation::silu, dense(x, w["w1"], inner, no_bias));
  return dense(gate * dense(x, w["w3"], inner, no_bias), w["w2"], x->shape.columns, no_bias);
}

Value run_lfm_layers(const Transformer& model, Transformer::Block mix_tokens, Transformer::Block mlp) {
  Value x = model.embed();
  for (int layer = 0; layer < model.layers; ++layer) {
    const Weights w = model.layer(layer);
    x = x + mix_tokens(model.norm(x, w["operator_norm"]), w, layer);
    x = x + mlp(model.norm(x, w["ffn_norm"]), w, layer);
  }
  return model.norm(x, model.body["embedding_norm"]);
}

}  // namespace pestle::models
