#include <fmt/core.h>

#include <climits>

#include "server/protocols/openai/orders.hpp"
#include "server/protocols/openai/request_names.hpp"
#include "server/ranking.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

const std::string& read_document(const Field& document) {
  if (document.is_object()) return document["text"].string();
  if (!document.is_string()) document.refuse_type("a string, or an object with a text");
  return document.string();
}

/// Cohere's clients send a length by default, and one that the context cannot reach changes nothing.
void refuse_other_truncation(const Field& body, int context) {
  const Field length = body["max_tokens_per_doc"];
  if (length.integer(0, INT_MAX).value_or(0) > 0 && length.integer(0, INT_MAX) < context)
    length.refuse(fmt::format("is not supported below the context of {} tokens", context),
                  "unsupported_parameter");
}

}  // namespace

EncoderOrder read_rerank_order(const Field& body, const ServedModel& served) {
  if (const int scores = served.worker->encoder().dimensions(); scores != 1) {
    throw Refusal(400,
                  fmt::format("the model '{}' gives {} scores for a pair, and a ranking needs one",
                              served.name, scores),
                  "wrong_model_kind", "model");
  }
  check_rerank_names(body);
  refuse_other_truncation(body, served.info.context);
  EncoderRequest request{.query = read_repeated_text(body["query"]),
                         .options = read_encoder_options(body, served)};
  const Field documents = body["documents"];
  request.texts.resize(count_inputs(documents, limits::documents));
  for (std::size_t i = 0; i < request.texts.size(); ++i) request.texts[i] = read_document(documents.item(i));

  const std::optional<int> count = body[body["top_n"] ? "top_n" : "top_k"].integer(1, INT_MAX);
  const bool return_documents = body["return_documents"].boolean().value_or(false);
  const auto describe = [count, return_documents](const EncoderRequest& asked, const Encodings& scores) {
    std::vector<JsonText> results;
    for (const std::size_t index : best_first(scores.values, count)) {
      JsonFields result{{"index", index}, {"relevance_score", scores.values[index]}};
      if (return_documents) result.emplace_back("document", JsonText::object({{"text", asked.texts[index]}}));
      results.push_back(JsonText::object(result));
    }
    return JsonFields{{"id", unique_id("rerank-")}, {"results", JsonText::array(results)}};
  };
  return {std::move(request), describe};
}

}  // namespace pestle::server
