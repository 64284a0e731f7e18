#include "cli/text_report.hpp"

#include <fmt/core.h>

#include <optional>

#include "cli/console.hpp"
#include "cli/progress.hpp"

namespace pestle::cli {
namespace {

constexpr std::int64_t max_named_truncations = 3;
constexpr double bar_seconds = 0.1;

}  // namespace

TextReport::TextReport(const TextSource& source, int context, bool prints_to_terminal)
    : source_(source),
      context_(context),
      shows_bar_(source.is_stream() && can_show_status() && !prints_to_terminal) {}

void TextReport::add(const TextSource::Batch& batch, const Encodings& encodings) {
  texts_ += std::ssize(batch.texts);
  for (const int count : encodings.tokens) tokens_ += count;
  for (const std::int64_t index : encodings.truncated) {
    if (++truncated_ > max_named_truncations) continue;
    report_warning(fmt::format("{}: truncated to the context of {} tokens",
                               source_.place(batch.numbers[index]), context_));
  }
  if (shows_bar_ && clock_.seconds() >= next_bar_) show_bar();
}

void TextReport::finish() const {
  if (truncated_ > max_named_truncations)
    report_warning(fmt::format("{} of {} texts were truncated to {} tokens", truncated_, texts_, context_));
  if (source_.is_stream() && can_show_status())
    note(fmt::format("{}, {} tokens, in {:.1f} s", describe_texts(), tokens_, clock_.seconds()));
}

std::string TextReport::describe_texts() const {
  return fmt::format("{} text{}", texts_, texts_ == 1 ? "" : "s");
}

void TextReport::show_bar() {
  const double seconds = clock_.seconds();
  next_bar_ = seconds + bar_seconds;
  const std::string speed =
      fmt::format("{}, {:.0f} a second", describe_texts(), static_cast<double>(texts_) / seconds);
  const std::optional<double> done = source_.fraction();
  if (!done) return show_status(speed);
  show_status(fmt::format("{} {}%  {}, {:.0f} s left", progress_bar(*done), static_cast<int>(100 * *done),
                          speed, seconds * (1 - *done) / *done));
}

}  // namespace pestle::cli
