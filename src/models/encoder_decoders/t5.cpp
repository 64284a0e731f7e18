// T5 (Raffel et al., 2020), with the gated feed-forward blocks of version 1.1 and Flan-T5.
#include <cmath>
#include <string>

#include "ir/ops/source_attention.hpp"
#include "models/encoder_decoders/encoder_decoder.hpp"
#include "models/layers/position_bias.hpp"

namespace pestle::models {
namespace {

/// Its positions are relative, so no table bounds a text.
constexpr std::int64_t usual_t5_context = 4096;
constexpr std::int64_t longest_t5_context = 32768;

class T5 {
 public:
  explicit T5(const Config& own)
      : config(own),
        width(config.size("d_model", 512)),
        heads(config.size("num_heads", 8)),
        head_size(config.size("d_kv", 64)),
        inner_(config.size("d_ff", 2048)),
        epsilon_(read_epsilon(config, "layer_norm_epsilon", 1e-6)) {
    const auto block = config.get<std::string>("feed_forward_proj", "relu");
    is_gated_ = config.get<bool>("is_gated_act", block.starts_with("gated-"));
    const std::string activation = block == "gated-gelu" ? "gelu_new" : block.substr(block.find('-') + 1);
    activation_ = read_activation(config, "dense_act_fn", activation);
  }

  Value project(const Value& x, const Weights& w) const { return dense(x, w, heads * head_size, no_bias); }

  /// A decoder has a block more in each layer, which attends to the source.
  Value run(Value x, const Weights& stack, int layers, bool is_decoder) const {
    const Value bias = bucketed_position_bias(
        config, stack["block"][0]["layer"][0]["SelfAttention"]["relative_attention_bias"], heads,
        !is_decoder);
    for (int layer = 0; layer < layers; ++layer) {
      const Weights blocks = stack["block"][layer]["layer"];
      const ir::AttentionOptions options{.layer = layer, .head_size = head_size, .causal = is_decoder};
      x = x + attend(norm(x, blocks[0]), blocks[0]["SelfAttention"], options, bias);
      if (is_decoder) {
        const Weights w = blocks[1]["EncDecAttention"];
        x = x + dense(attend_to_source(project(norm(x, blocks[1]), w["q"]), options), w["o"], width, no_bias);
      }
      const Weights last = blocks[is_decoder ? 2 : 1];
      x = x + feed_forward(norm(x, last), last["DenseReluDense"]);
    }
    return rms_norm(x, stack["final_layer_norm"], epsilon_);
  }

  const Config& config;
  std::int64_t width;
  std::int64_t heads;
  std::int64_t head_size;

 private:
  Value norm(const Value& x, const Weights& block) const {
    return rms_norm(x, block["layer_norm"], epsilon_);
  }

  Value attend(const Value& x, const Weights& w, const ir::AttentionOptions& options,
               const Value& bias) const {
    const Value mixed =
        attention(project(x, w["q"]), project(x, w["k"]), project(x, w["v"]), options, nullptr, bias);
    return dense(mixed, w["o"], width, no_bias);
  }

  Value feed_forward(const Value& x, const Weights& w) const {
    const Value active = activate(activation_, dense(x, w[is_gated_ ? "wi_0" : "wi"], inner_, no_bias));
    return dense(is_gated_ ? active * dense(x, w["wi_1"], inner_, no_bias) : active, w["wo"], width, no_bias);
  }

  std::int64_t inner_;
  float epsilon_;
  bool is_gated_ = false;
  Activation activation_ = Activation::relu;
};

}  // namespace

Decoder t5(const Source& source) {
  const Config& config = source.config;
  const T5 model(config);
  const Weights encoder = source.root["encoder"];
  const Weights decoder = source.root["decoder"];
  const std::int64_t vocabulary = config.size("vocab_size", 32128);
  const Value table = first_token_table(
      {source.root["shared"], encoder["embed_tokens"], decoder["embed_tokens"]}, vocabulary, model.width);
  const Value embedded = gather(table, input(ir::Input::token_ids));
  const int encoder_layers = read_layer_count(config, "num_layers", 6);
  const int layers = read_layer_count(config, "num_decoder_layers", encoder_layers);
  // Some early checkpoints saved one that nothing reads.
  decoder["block"][0]["layer"][1]["EncDecAttention"]["relative_attention_bias"].ignore();

  const Value encoded = model.run(embedded, encoder, encoder_layers, false);
  const Value kept = keep_for_decoder(layers, model.head_size, [&](int layer) {
    const Weights w = decoder["block"][layer]["layer"][1]["EncDecAttention"];
    return Heads{.keys = model.project(encoded, w["k"]), .values = model.project(encoded, w["v"])};
  });

  Value hidden = model.run(embedded, decoder, layers, true);
  const bool is_tied = config.get<bool>("tie_word_embeddings", true);
  if (config.get<bool>("scale_decoder_outputs", is_tied))
    hidden = hidden * ir::scalar(static_cast<float>(1 / std::sqrt(model.width)));
  const Value head =
      is_tied && !source.head.has("weight") ? table : source.head.token_table(vocabulary, model.width);
  return {.logits = output_logits(hidden, head),
          .context = usual_t5_context,
          .max_context = longest_t5_context,
          .encoder = kept};
}

}  // namespace pestle::models
