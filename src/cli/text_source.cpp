#include "cli/text_source.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/console.hpp"
#include "requests/encoding.hpp"

namespace pestle::cli {
namespace {

/// A batch's last step is seldom full, so it should have many.
constexpr std::int64_t steps_per_batch = 16;
constexpr std::size_t max_batch_bytes = std::size_t{8} << 20;
constexpr std::size_t max_batch_texts = 4096;

}  // namespace

TextSource::TextSource(const TextsCommand& command)
    : batch_tokens_(command.load.batch_tokens), arguments_{.texts = command.texts} {
  for (const std::string& text : command.texts) {
    arguments_.numbers.push_back(std::ssize(arguments_.numbers) + 1);
    utf8::require_valid(text, place(arguments_.numbers.back()));
  }
  if (!command.texts.empty()) return;
  if (!command.jsonl_file && input_is_terminal())
    reject_argument("there is no text: give it as arguments or through a pipe, or use --jsonl");
  lines_.emplace(command.jsonl_file.value_or("-"));
  if (command.jsonl_file) json_.emplace();
}

void TextSource::for_each_batch(int context, FunctionRef<void(const Batch&)> encode) {
  for (Batch batch = next(context); !batch.texts.empty(); batch = next(context)) {
    // If a text fails, those before it run again without it, so that their results are not lost.
    std::optional<Error> failure;
    while (!batch.texts.empty()) {
      try {
        encode(batch);
        break;
      } catch (const InputError& error) {
        failure = error.at(place(batch.numbers[error.index()]));
        batch.texts.resize(error.index());
      }
    }
    if (failure) throw Error(*failure);
  }
}

TextSource::Batch TextSource::next(int context) {
  Batch batch = std::exchange(arguments_, {});
  try {
    if (lines_ && !failure_) read_lines(context, batch);
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  if (failure_ && batch.texts.empty()) std::rethrow_exception(failure_);
  return batch;
}

std::string TextSource::place(std::int64_t number) const {
  return lines_ ? fmt::format("{}: line {}", lines_->name(), number) : fmt::format("text {}", number);
}

void TextSource::read_lines(int context, Batch& batch) {
  std::int64_t tokens = 0;
  std::size_t bytes = 0;
  const auto has_room = [&] {
    return tokens < steps_per_batch * batch_tokens_ && bytes < max_batch_bytes &&
           batch.texts.size() < max_batch_texts;
  };
  while (batch.texts.empty() || (has_room() && lines_->is_ready())) {
    std::optional<std::string> line = lines_->next();
    if (!line) return;
    if (json_ && is_blank(*line)) continue;
    try {
      batch.texts.push_back(json_ ? std::string(json_->text(*line)) : *std::move(line));
    } catch (const Error& error) {
      fail("{}: {}", lines_->place(), error.what());
    }
    batch.numbers.push_back(lines_->line_number());
    bytes += batch.texts.back().size();
    tokens += likely_tokens(batch.texts.back().size(), context);
  }
}

}  // namespace pestle::cli
