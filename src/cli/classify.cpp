#include <algorithm>
#include <climits>
#include <span>
#include <string>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/text_report.hpp"
#include "cli/text_source.hpp"
#include "pestle/encoder.hpp"
#include "server/label_json.hpp"

namespace pestle::cli {

void execute(const ClassifyCommand& command) {
  TextSource source(command);
  Encoder encoder = Encoder::load(command.model, for_encoder(command.load));
  if (encoder.classes().empty()) {
    fail("{}: this model has no classifier; use `pestle {}`", command.model,
         encoder.kind() == ModelKind::embedder ? "embed" : "rerank");
  }
  const bool gives_spans = encoder.kind() == ModelKind::token_classifier;
  if (gives_spans && command.top_n)
    reject_argument("--top-n is for a sequence classifier, and this one labels tokens");

  TextReport report(source, encoder.info().context, output_is_terminal());
  source.for_each_batch(encoder.info().context, [&](const TextSource::Batch& batch) {
    const Encodings found = encoder.classify(batch.texts, {.cancel = &interrupt_flag()});
    report.add(batch, found);
    std::string lines;
    for (const std::span<const Label> labels : found.labels) {
      const std::size_t shown = std::min<std::size_t>(labels.size(), command.top_n.value_or(INT_MAX));
      lines += server::label_json(labels.first(shown), gives_spans).text() + '\n';
    }
    print_beside_status(lines);
  });
  report.finish();
}

}  // namespace pestle::cli
