// DistilBERT (Sanh et al., 2019) is BERT without token types, under other names.
#include "models/encoders/bert_layers.hpp"
#include "models/encoders/families.hpp"

namespace pestle::models {

EncoderBody distilbert(const Config& config, const Weights& root, const TaskHead& head) {
  const Weights body = root.inside_optional("distilbert");
  const std::int64_t width = config.size("dim", 768);
  const std::int64_t positions = config.size("max_position_embeddings", 512);
  const BertLayers layers{
      .names = {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm",
                "ffn.lin1", "ffn.lin2", "output_layer_norm"},
      .count = read_layer_count(config, "n_layers", 6),
      .attention = read_encoder_attention(config, "n_heads", width),
      .inner = config.size("hidden_dim", 3072),
      .activation = read_activation(config, "activation", "gelu")};
  for (const char* unused : {"vocab_transform", "vocab_layer_norm", "vocab_projector"}) root[unused].ignore();

  // Sinusoidal positions are saved as a table too.
  const Value words = body["embeddings.word_embeddings"].token_table(config.size("vocab_size", 30522), width);
  const Value x = layers.embed(gather(words, input(ir::Input::token_ids)), body["embeddings"], positions);
  const BertHeads heads{
      .classifier = root["classifier"], .pooler = root["pre_classifier"], .activation = Activation::relu};
  return {heads.apply(head, layers.run(x, body["transformer.layer"])), words->shape.rows.count, positions};
}

}  // namespace pestle::models
