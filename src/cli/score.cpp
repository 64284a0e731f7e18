#include <fmt/core.h>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/json_output.hpp"
#include "cli/logits_file.hpp"
#include "cli/reply.hpp"
#include "loading/no_room.hpp"

namespace pestle::cli {
namespace {

Model load_to_score(const ScoreCommand& command, int index) {
  const auto [source, flags] = model_to_score(command, index);
  try {
    return load_model(source, flags, index);
  } catch (const NoRoom& error) {
    if (!command.compares()) throw;
    throw error.with_advice(
        "--kl loads the model twice, once unquantized, so allow more memory or do without it");
  }
}

}  // namespace

std::pair<std::string, ModelFlags> model_to_score(const ScoreCommand& command, int index) {
  if (index == 0) return {command.model, command.load};
  return {command.reference.value_or(command.model), unquantized(command.load)};
}

void execute(const ScoreCommand& command) {
  const std::string text = read_input(command.text_file);
  std::optional<LogitsFile> logits;
  if (command.logits_file) logits.emplace(*command.logits_file);

  Model model = load_to_score(command, 0);
  const std::vector<TokenId> ids = model.tokenizer().encode(text);
  ScoreOptions options{.cancel = &interrupt_flag()};
  std::optional<Model> reference;
  if (command.kl && !command.reference && is_stored_quantized(model.info()))
    reject_argument("{} is stored quantized; name the model to compare it with by --reference",
                    command.model);
  if (command.compares()) options.reference = &reference.emplace(load_to_score(command, 1));
  if (logits) {
    logits->begin(ids, model.info().vocabulary);
    options.on_logits = [&logits](std::span<const float> row) { logits->add_row(row); };
  }
  const Score score = model.score(ids, options);
  if (logits) logits->finish();

  if (command.json) {
    print_json(
        {{"tokens", score.tokens}, {"perplexity", score.perplexity}, {"kl", score.kl}, {"top1", score.top1}});
    return;
  }
  note(fmt::format("perplexity of {} tokens, in windows of up to {}:", score.tokens, model.info().context));
  print(fmt::format("{:.4f}\n", score.perplexity));
  if (score.kl && score.top1) {
    print(fmt::format("mean KL divergence {:.6f}\ntop-1 agreement {:.1f}%\n", *score.kl, 100 * *score.top1));
  }
}

}  // namespace pestle::cli
