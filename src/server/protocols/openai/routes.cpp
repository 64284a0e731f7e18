#include "server/protocols/openai/routes.hpp"

#include <ctime>

#include "server/kind_words.hpp"
#include "server/protocols/openai/choice_writer.hpp"
#include "server/protocols/openai/orders.hpp"

namespace pestle::server::openai {
namespace {

JsonFields describe(const ModelCard& card) {
  static const std::int64_t first_listed = std::time(nullptr);
  return {{"id", card.name},
          {"object", "model"},
          {"created", first_listed},
          {"owned_by", "pestle"},
          {"max_model_len", card.context > 0 ? JsonText(card.context) : JsonText(std::nullopt)},
          {"kind", words_for(card.kind).name},
          {"takes_pictures", card.takes_pictures}};
}

}  // namespace

void chat(const Call& call) {
  const Field body = call.body();
  const Lease served = call.model_for(body, ModelKind::decoder);
  answer(read_chat_order(body, *served), make_chat_writer, served, call);
}

void complete(const Call& call) {
  const Field body = call.body();
  const Lease served = call.model_for(body, ModelKind::decoder);
  answer(read_completion_order(body, *served), make_completion_writer, served, call);
}

void embed(const Call& call) {
  const Field body = call.body();
  const Lease served = call.model_for(body, ModelKind::embedder);
  answer(read_embedding_order(body, *served), served, call);
}

void rerank(const Call& call) {
  const Field body = call.body();
  const Lease served = call.model_for(body, ModelKind::reranker);
  answer(read_rerank_order(body, *served), served, call);
}

void classify(const Call& call) {
  const Field body = call.body();
  const Lease served = call.model_for(body, ModelKind::classifier);
  answer(read_classify_order(body, *served), served, call);
}

void list_models(const Call& call) {
  std::vector<JsonText> data;
  for (const ModelCard& card : call.models.list()) data.push_back(JsonText::object(describe(card)));
  call.respond({{"object", "list"}, {"data", JsonText::array(data)}});
}

void show_model(const Call& call) {
  call.respond(
      describe(call.models.find(call.exchange->path().substr(std::string_view("/v1/models/").size()))));
}

}  // namespace pestle::server::openai
