#include <fmt/core.h>

#include "api/tools/tuning.hpp"
#include "base/stopwatch.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "cli/progress.hpp"

namespace pestle::cli {
namespace {

/// A bar on a terminal, and elsewhere a line now and then.
TuningProgress show_progress() {
  return [clock = Stopwatch(), next = 0.0](double share, const std::string& task) mutable {
    if (clock.seconds() < next) return;
    next = clock.seconds() + (can_show_status() ? 0.1 : 5);
    const auto percent = static_cast<int>(100 * share);
    can_show_status() ? show_status(fmt::format("{} {}%  {}", progress_bar(share), percent, task))
                      : note(fmt::format("tuning: {}%, {}", percent, task));
  };
}

JsonText as_json(const TunedProduct& product) {
  const blas::Blocking& blocking = product.blocking;
  return JsonText::object({{"name", product.name},
                           {"variants", product.variants},
                           {"trials", product.trials},
                           {"speedup", product.speedup},
                           {"tile_rows", blocking.rows_in_tile},
                           {"tile_outputs", blocking.panels_in_tile * blas::panel_width},
                           {"block_rows", blocking.rows_in_block},
                           {"block_kib", blocking.block_kib},
                           {"tasks_per_thread", blocking.tasks_per_thread},
                           {"prefetch_bytes", blocking.lookahead}});
}

std::string describe(const TunedProduct& product) {
  const blas::Blocking& blocking = product.blocking;
  if (product.speedup == 1) return "as it was";
  std::string text = fmt::format("{:.2f}x with prefetch {} B", product.speedup, blocking.lookahead);
  if (product.is_streamed) return text;
  return fmt::format("{}, tile {} x {}, block {} rows x {} KiB, {} tasks a thread", text,
                     blocking.rows_in_tile, blocking.panels_in_tile * blas::panel_width,
                     blocking.rows_in_block, blocking.block_kib, blocking.tasks_per_thread);
}

void report(const TuningResult& result, bool json) {
  std::vector<JsonText> steps;
  std::string text;
  for (const TunedStep& step : result.steps) {
    text += fmt::format(
        "Steps of {} token{}: {}\n", step.rows, step.rows == 1 ? "" : "s",
        step.is_kept ? fmt::format("{:.2f}x as fast", step.speedup) : "no clear gain, so left untuned");
    std::vector<JsonText> products;
    for (const TunedProduct& product : step.products) {
      text += fmt::format("  {:>3} of {:>3} tried  {}: {}\n", product.trials, product.variants, product.name,
                          describe(product));
      products.push_back(as_json(product));
    }
    steps.push_back(JsonText::object({{"tokens", step.rows},
                                      {"speedup", step.speedup},
                                      {"kept", step.is_kept},
                                      {"products", JsonText::array(products)}}));
  }
  if (json) return print_json({{"file", result.file.string()}, {"steps", JsonText::array(steps)}});
  print(text);
  note(fmt::format("remembered in {}", result.file.string()));
}

void report(const std::vector<SearchComparison>& results, bool json) {
  std::vector<JsonText> products;
  std::string text =
      "Times relative to the choice of an exhaustive search\n rows variants trials untuned  guided  random\n";
  for (const auto& [name, rows, variants, trials, untuned, guided, random] : results) {
    text += fmt::format("{:>5} {:>8} {:>6} {:>7.3f} {:>7.3f} {:>7.3f}  {}\n", rows, variants, trials, untuned,
                        guided, random, name);
    products.push_back(JsonText::object({{"name", name},
                                         {"rows", rows},
                                         {"variants", variants},
                                         {"trials", trials},
                                         {"untuned", untuned},
                                         {"guided", guided},
                                         {"random", random}}));
  }
  json ? print_json({{"products", JsonText::array(products)}}) : print(text);
}

}  // namespace

void execute(const TuneCommand& command) {
  if (command.guesses) {
    const std::string file = tune_guesses(command.model, command.load, show_progress()).string();
    return command.json ? print_json({{"file", file}}) : note(fmt::format("remembered in {}", file));
  }
  if (command.compare)
    return report(compare_searches(command.model, command.load, show_progress()), command.json);
  report(tune_model(command.model, command.load, command.seconds, show_progress()), command.json);
}

}  // namespace pestle::cli
