// Llama (Touvron et al., 2023), with grouped-query attention.
#include <cmath>

#include "models/families.hpp"
#include "models/rotary.hpp"

namespace pestle::models {

Decoder llama(const Config& config, const Weights& root) {
  const std::int64_t width = config.size("hidden_size", 4096);
  const std::int64_t inner = config.size("intermediate_size", 11008);
  const std::int64_t heads = config.size("num_attention_heads", 32);
  const std::int64_t kv_heads = config.size("num_key_value_heads", heads);
  const std::int64_t head_size = config.size("head_dim", width / heads);
  const std::int64_t context = config.size("max_position_embeddings", 2048);
  const int layers = read_layer_count(config, "num_hidden_layers", 32);
  const Activation activation = read_activation(config, "hidden_act", "silu");
  const float epsilon = read_epsilon(config, "rms_norm_eps", 1e-6);
  const bool attention_bias = config.get<bool>("attention_bias", false);
  const bool mlp_bias = config.get<bool>("mlp_bias", false);
  if (heads % kv_heads != 0) config.reject("num_key_value_heads", "must divide num_attention_heads");
  const Rotary rotate(config, head_size, context);

  const auto self_attention = [&](const Value& x, const Weights& w, int layer) {
    const Value queries = rotate(dense(x, w["q_proj"], heads * head_size, attention_bias));
    const Value keys = rotate(dense(x, w["k_proj"], kv_heads * head_size, attention_bias));
    const Value values = dense(x, w["v_proj"], kv_heads * head_size, attention_bias);
    const auto scale = static_cast<float>(1 / std::sqrt(head_size));
    return dense(attention(queries, keys, values, {layer, head_size, scale}), w["o_proj"], width,
                 attention_bias);
  };
  const auto feed_forward = [&](const Value& x, const Weights& w) {
    const Value gate = activate(activation, dense(x, w["gate_proj"], inner, mlp_bias));
    return dense(gate * dense(x, w["up_proj"], inner, mlp_bias), w["down_proj"], width, mlp_bias);
  };

  const Weights body = root.inside_optional("model");
  const TokenTables tables =
      read_token_tables(body["embed_tokens"], root["lm_head"], config.size("vocab_size", 32000), width,
                        config.get<bool>("tie_word_embeddings", false));
  Value x = gather(tables.embedding, input(ir::Input::token_ids));
  for (int layer = 0; layer < layers; ++layer) {
    const Weights w = body["layers"][layer];
    x = x + self_attention(rms_norm(x, w["input_layernorm"], epsilon), w["self_attn"], layer);
    x = x + feed_forward(rms_norm(x, w["post_attention_layernorm"], epsilon), w["mlp"]);
  }
  return {output_logits(rms_norm(x, body["norm"], epsilon), tables.head), context, rotate.reach()};
}

}  // namespace pestle::models
