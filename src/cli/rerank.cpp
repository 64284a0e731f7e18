#include "api/states.hpp"
#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/json_output.hpp"
#include "pestle/encoder.hpp"
#include "server/ranking.hpp"

namespace pestle::cli {

void execute(const RerankCommand& command) {
  utf8::require_valid(command.prefix.value_or(""), "--prefix");
  utf8::require_valid(command.query, "QUERY");
  for (std::size_t i = 0; i < command.documents.size(); ++i)
    utf8::require_valid(command.documents[i], fmt::format("document {}", i + 1));

  Encoder encoder =
      Encoder::State::wrap(load_encoder(command.model, for_encoder(command.load), /*to_rerank=*/true));
  if (encoder.kind() == ModelKind::token_classifier)
    fail("{}: this is a token classifier, not a cross-encoder; use `pestle classify`", command.model);
  if (encoder.kind() == ModelKind::embedder)
    fail("{}: this is an embedding model, not a cross-encoder; use `pestle embed`", command.model);
  if (encoder.dimensions() != 1)
    fail("{}: gives {} scores for a pair, and a ranking needs one", command.model, encoder.dimensions());
  const Encodings scores = encoder.rerank(command.query, command.documents,
                                          {.prefix = command.prefix, .cancel = &interrupt_flag()});
  for (const std::int64_t index : scores.truncated) {
    report_warning(fmt::format("document {}: truncated, with the query, to the context of {} tokens",
                               index + 1, encoder.info().context));
  }

  std::vector<JsonText> results;
  for (const std::size_t index : server::best_first(scores.values, command.top_n)) {
    const float score = scores.values[index];
    if (command.json) {
      results.push_back(JsonText::object({{"index", index}, {"relevance_score", score}}));
    } else {
      print(fmt::format("{}\t{}\n", score, JsonText(command.documents[index]).text()));
    }
  }
  if (command.json) print_json({{"results", JsonText::array(results)}});
}

}  // namespace pestle::cli
