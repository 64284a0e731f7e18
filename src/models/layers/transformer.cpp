#include "models/layers/transformer.hpp"

#include <cmath>

namespace pestle::models {

Transformer::Transformer(const Source& source, std::string_view defaults)
    : config(source.config.with_defaults(Config::parse(defaults, "the family's defaults"))),
      body(source.root.inside_optional("model")),
      width(config.size("hidden_size")),
      heads(config.size("num_attention_heads")),
      kv_heads(config.size("num_key_value_heads", heads)),
      head_size(config.size("head_dim", width / heads)),
      positions(config.size("max_position_embeddings")),
      layers(read_layer_count(config, "num_hidden_layers", 32)),
      activation(read_activation(config, "hidden_act", "silu")),
      epsilon(read_epsilon(config, "rms_norm_eps", 1e-6)),
      attention_scale(1 / std::sqrt(head_size)),
      pictures{.columns = source.takes_pictures ? width : 0} {
  if (heads % kv_heads != 0) config.reject("num_key_value_heads", "must divide num_attention_heads");
  require_plain_decoder(config);
  tables_ = read_token_tables(body["embed_tokens"], source.head, config.size("vocab_size"), width,
                              source.tied.value_or(config.get<bool>("tie_word_embeddings", false)));
}

Rotary Transformer::rotary(const RotaryOptions& options) const { return {config, head_size, options}; }

Value Transformer::embed(float gain) const {
  Value text = gather(tables_.embedding, input(ir::Input::token_ids));
  if (gain != 1) text = text * ir::scalar(gain);
  if (pictures.columns == 0) return text;
  return (ir::scalar(1) - to_float(input(ir::Input::picture_flags))) * text + picture_part(0);
}

Value Transformer::picture_part(int index) const {
  const Value rows = gather(ir::features(pictures.columns), input(ir::Input::feature_rows));
  return to_float(input(ir::Input::picture_flags)) *
         (pictures.columns == width ? rows : slice(rows, scaled({index, index + 1}, width)));
}

Value Transformer::gain(const Weights& w, std::int64_t size) const {
  const Value weight = w.vector("weight", size);
  return stores_gains_less_one ? weight + ir::scalar(1) : weight;
}

Heads Transformer::norm_heads(const Heads& parts, const Weights& for_queries, const Weights& for_keys) const {
  return {head_norm(parts.queries, gain(for_queries, head_size), epsilon),
          head_norm(parts.keys, gain(for_keys, head_size), epsilon), parts.values};
}

Heads Transformer::project(const Value& x, const Weights& w, bool has_bias) const {
  return {dense(x, w["q_proj"], heads * head_size, has_bias),
          dense(x, w["k_proj"], kv_heads * head_size, has_bias),
          dense(x, w["v_proj"], kv_heads * head_size, has_bias)};
}

Value Transformer::attention(const Heads& parts, int layer, std::int64_t window, const Value& sinks) const {
  ir::AttentionOptions options{layer, head_size, static_cast<float>(attention_scale), window};
  options.looks_ahead = pictures.is_seen_whole;
  return ir::attention(parts.queries, parts.keys, parts.values, options, sinks);
}

Value Transformer::attend(const Heads& parts, const Weights& w, bool has_bias, int layer,
                          std::int64_t window) const {
  return dense(attention(parts, layer, window), w["o_proj"], width, has_bias);
}

Value Transformer::feed_forward(const Value& x, const Weights& w) const {
  return feed_forward(x, w, config.size("intermediate_size"));
}

Value Transformer::feed_forward(const Value& x, const Weights& w, std::int64_t inner) const {
  const Value gate = activate(activation, dense(x, w["gate_proj"], inner, mlp_bias));
  return dense(gate * dense(x, w["up_proj"], inner, mlp_bias), w["down_proj"], width, mlp_bias);
}

Value Transformer::run_layers(Value x, Block self_attention, Block mlp, std::string_view mlp_name) const {
  for (int index = 0; index < layers; ++index) {
    const Weights w = layer(index);
    x = x + self_attention(norm(x, w["input_layernorm"]), w["self_attn"], index);
    x = x + mlp(norm(x, w["post_attention_layernorm"]), w[mlp_name], index);
    if ((index + 1) * width < pictures.columns) x = x + picture_part(index + 1);
  }
  return norm(x, body["norm"]);
}

Value Transformer::run_layers(const Value& x, Block self_attention) const {
  return run_layers(x, self_attention, [&](const Value& normed, const Weights& w, int /*layer*/) {
    return feed_forward(normed, w);
  });
}

Decoder Transformer::decoder(const Value& hidden, const Reach& reach) const {
  return {output_logits(hidden, tables_.head),
          reach.usual,
          reach.most,
          hidden,
          reach.short_context,
          nullptr,
          pictures};
}

}  // namespace pestle::models
