// MPNet (Song et al., 2020) is RoBERTa with T5's position bias, which all its layers share.
#include "models/encoders/bert_layers.hpp"
#include "models/encoders/families.hpp"
#include "models/layers/position_bias.hpp"

namespace pestle::models {

EncoderBody mpnet(const Config& config, const Weights& root, const TaskHead& head) {
  // transformers has these in its code, whatever the config says.
  constexpr TokenId padding_id = 1;
  if (config.size("relative_attention_num_buckets", 32) != 32)
    config.reject("relative_attention_num_buckets", "must be 32");

  const Weights body = root.inside_optional("mpnet");
  const std::int64_t width = config.size("hidden_size", 768);
  const std::int64_t positions = config.size("max_position_embeddings", 512);
  if (positions <= padding_id + 1) config.reject("max_position_embeddings", "leaves no room for a token");
  BertLayers layers = BertLayers::read(config, {"attention.attn.q", "attention.attn.k", "attention.attn.v",
                                                "attention.attn.o", "attention.LayerNorm"});
  layers.position_bias = bucketed_position_bias(Config::empty(), body["encoder.relative_attention_bias"],
                                                width / layers.attention.head_size, /*bidirectional=*/true);
  body["pooler"].ignore();
  root["lm_head"].ignore();

  const Value words = body["embeddings.word_embeddings"].token_table(config.size("vocab_size", 30527), width);
  const Value x = layers.embed(gather(words, input(ir::Input::token_ids)), body["embeddings"], positions);
  return {.hidden = roberta_heads(root).apply(head, layers.run(x, body["encoder.layer"])),
          .vocabulary = words->shape.rows.count,
          .max_tokens = positions - padding_id - 1,
          .padding_id = padding_id};
}

}  // namespace pestle::models
