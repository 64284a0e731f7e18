// BERT (Devlin et al., 2018), and RoBERTa (Liu et al., 2019), which XLM-RoBERTa repeats in more languages.
#include <fmt/core.h>

#include <string>

#include "models/encoders/bert_layers.hpp"
#include "models/encoders/families.hpp"

namespace pestle::models {
namespace {

constexpr BertNames bert_names{"attention.self.query", "attention.self.key", "attention.self.value",
                               "attention.output.dense", "attention.output.LayerNorm"};

EncoderBody encode(const Config& config, const Weights& body, std::int64_t usual_vocabulary) {
  if (const auto kind = config.get<std::string>("position_embedding_type", "absolute"); kind != "absolute")
    config.reject("position_embedding_type", fmt::format("is \"{}\"; only absolute is supported", kind));
  const BertLayers layers = BertLayers::read(config, bert_names);
  const std::int64_t width = config.size("hidden_size", 768);
  const std::int64_t positions = config.size("max_position_embeddings", 512);
  const std::int64_t types = config.size("type_vocab_size", 2);

  const Weights tables = body["embeddings"];
  const Value words =
      tables["word_embeddings"].token_table(config.size("vocab_size", usual_vocabulary), width);
  const Value typed =
      gather(words, input(ir::Input::token_ids)) +
      gather(tables["token_type_embeddings"].matrix("weight", types, width), input(ir::Input::token_types));
  body["pooler"].ignore();
  return {layers.run(layers.embed(typed, tables, positions), body["encoder.layer"]), words->shape.rows.count,
          positions, types};
}

}  // namespace

EncoderBody bert(const Config& config, const Weights& root, const TaskHead& head) {
  const Weights body = root.inside_optional("bert");
  EncoderBody model = encode(config, body, 30522);
  root["cls"].ignore();
  model.hidden = BertHeads{root["classifier"], body["pooler.dense"]}.apply(head, model.hidden);
  return model;
}

EncoderBody roberta(const Config& config, const Weights& root, const TaskHead& head) {
  const bool multilingual = config.get<std::string>("model_type") == "xlm-roberta";
  EncoderBody model = encode(config, root.inside_optional("roberta"), multilingual ? 30522 : 50265);
  root["lm_head"].ignore();
  const auto padding_id = config.get<std::int64_t>("pad_token_id", 1);
  if (padding_id < 0 || padding_id >= model.max_tokens - 1)
    config.reject("pad_token_id", "must not be negative, and must leave room in max_position_embeddings");
  model.padding_id = static_cast<TokenId>(padding_id);
  model.max_tokens -= padding_id + 1;
  model.hidden = roberta_heads(root).apply(head, model.hidden);
  return model;
}

}  // namespace pestle::models
