// GPT-2 (Radford et al., 2019).
#include <cmath>

#include "models/decoders/families.hpp"

namespace pestle::models {
namespace {

/// GPT-2 stores its matrices as inputs x outputs.
Value conv1d(const Value& x, const Weights& w, std::int64_t outputs) {
  return linear(x, transpose(w.matrix("weight", x->shape.columns, outputs))) + w.vector("bias", outputs);
}

Value gpt2_attention(const Value& x, const Weights& w, const ir::AttentionOptions& options) {
  const std::int64_t width = x->shape.columns;
  const Value joined = conv1d(x, w["c_attn"], 3 * width);
  const auto third = [&](int index) { return slice(joined, even_part(3 * width, 3, index)); };
  return conv1d(attention(third(0), third(1), third(2), options), w["c_proj"], width);
}

Value gpt2_feed_forward(const Value& x, const Weights& w, std::int64_t inner, Activation activation) {
  return conv1d(activate(activation, conv1d(x, w["c_fc"], inner)), w["c_proj"], x->shape.columns);
}

}  // namespace

Decoder gpt2(const Source& source) {
  const Config& config = source.config;
  require_plain_decoder(config);
  // transformers lets its generic names stand for GPT-2's own.
  const auto either = [&](const char* generic, const char* own) {
    return config.has(generic) ? generic : own;
  };
  const std::int64_t width = config.size(either("hidden_size", "n_embd"), 768);
  const std::int64_t heads = config.size(either("num_attention_heads", "n_head"), 12);
  const std::int64_t context = config.size(either("max_position_embeddings", "n_positions"), 1024);
  const int layers = read_layer_count(config, either("num_hidden_layers", "n_layer"), 12);
  const std::int64_t inner = config.size("n_inner", 4 * width);
  const Activation activation = read_activation(config, "activation_function", "gelu_new");
  const float epsilon = read_epsilon(config, "layer_norm_epsilon", 1e-5);
  if (width % heads != 0)
    config.reject(either("num_attention_heads", "n_head"),
                  std::string("must divide ") + either("hidden_size", "n_embd"));
  const std::int64_t head_size = width / heads;
  const double scale = config.get<bool>("scale_attn_weights", true) ? 1 / std::sqrt(head_size) : 1;
  const bool scale_by_depth = config.get<bool>("scale_attn_by_inverse_layer_idx", false);

  const Weights body = source.root.inside_optional("transformer");
  const TokenTables tables = read_token_tables(body["wte"], source.head, config.size("vocab_size", 50257),
                                               width, config.get<bool>("tie_word_embeddings", true));
  Value x = gather(tables.embedding, input(ir::Input::token_ids)) +
            gather(body["wpe"].matrix("weight", context, width), input(ir::Input::positions));
  for (int layer = 0; layer < layers; ++layer) {
    const Weights w = body["h"][layer];
    const auto layer_scale = static_cast<float>(scale_by_depth ? scale / (layer + 1) : scale);
    x = x + gpt2_attention(layer_norm(x, w["ln_1"], epsilon), w["attn"], {layer, head_size, layer_scale});
    x = x + gpt2_feed_forward(layer_norm(x, w["ln_2"], epsilon), w["mlp"], inner, activation);
  }
  const Value hidden = layer_norm(x, body["ln_f"], epsilon);
  return {.logits = output_logits(hidden, tables.head), .context = context, .hidden = hidden};
}

}  // namespace pestle::models
