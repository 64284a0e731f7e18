#include "requests/generation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/stopwatch.hpp"

namespace pestle {
namespace {

/// A generation that gathers its own updates, and counts each reply's guesses.
class Completions final : public Generation {
 public:
  Completions(Jobs jobs, const TextCallback& on_text)
      : Generation(std::move(jobs), [this](const Update& update) { add(update); }), on_text_(on_text) {
    for (std::size_t index = 0; index < jobs_.size(); ++index)
      each.push_back({.prompt_ids = jobs_.prompt(index), .seed = jobs_.seed(index)});
  }

  std::vector<Completion> each;
  Stopwatch clock;

 private:
  bool accept(std::size_t part, const engine::Event& event) override {
    each[part].drafted_tokens += event.guesses;
    if (event.was_guessed) ++each[part].accepted_tokens;
    return Generation::accept(part, event);
  }

  void add(const Update& update) {
    Completion& completion = each[update.reply];
    const double seconds = clock.seconds();
    for (const ScoredToken& token : update.tokens) {
      if (completion.ids.empty()) completion.timings.prompt_seconds = seconds;
      completion.timings.decode_seconds = seconds - completion.timings.prompt_seconds;
      completion.ids.push_back(token.id);
    }
    completion.finish_reason = update.finish_reason.value_or(completion.finish_reason);
    completion.text += update.text;
    if (on_text_ && !update.text.empty()) on_text_(update.text);
  }

  const TextCallback& on_text_;
};

void warn_of_textless_ids(const LoadedTokenizer& tokenizer, const Completion& completion) {
  const std::size_t size = tokenizer.pipeline.size();
  const auto textless =
      std::ranges::count_if(completion.ids, [&](TokenId id) { return std::cmp_greater_equal(id, size); });
  if (textless == 0) return;
  tokenizer.observer.warn(
      fmt::format("{} generated ids have no text: the tokenizer's ids end at {}", textless, size - 1));
}

}  // namespace

Generation::Generation(Jobs jobs, Service::Listener listener)
    : DecoderTask(jobs.size(), jobs.cancel_flag()), jobs_(std::move(jobs)), listener_(std::move(listener)) {}

std::optional<engine::Request> Generation::start(std::size_t part) {
  Job job = jobs_.make(part);
  if (replies_.emplace(part, std::move(job.reply)).first->second.ended()) return std::nullopt;
  return std::move(job.work);
}

bool Generation::accept(std::size_t part, const engine::Event& event) {
  Reply& reply = replies_.at(part);
  reply.accept(event);
  return reply.ended();
}

void Generation::tell(Update update) {
  update.seed = jobs_.seed(update.reply);
  if (listener_) listener_(std::move(update));
}

void Generation::tell_listener() {
  const bool is_cut_short = is_abandoned_ && !failure_;
  for (auto& [part, reply] : replies_) {
    if (is_cut_short) reply.end(FinishReason::cancelled);
    if (std::optional<Update> update = reply.take()) tell(*std::move(update));
  }
  std::erase_if(replies_, [](const auto& entry) { return entry.second.ended(); });
  for (std::size_t part = started_; is_cut_short && part < jobs_.size(); ++part)
    tell({.reply = static_cast<int>(part), .finish_reason = FinishReason::cancelled});
  if (failure_ && listener_) listener_({.error = error_from(failure_)});
}

std::vector<Completion> complete(LoadedModel& model, std::vector<std::vector<TokenId>> prompts,
                                 const GenerateOptions& options, const TextCallback& on_text) {
  const auto completions = std::make_shared<Completions>(Jobs(model, {std::move(prompts), options}), on_text);
  DecoderLoop loop(model);
  completions->clock = {};  // The wait for the model is no part of the timings.
  loop.run(completions);
  for (const Completion& completion : completions->each) warn_of_textless_ids(model.tokenizer, completion);
  return std::move(completions->each);
}

}  // namespace pestle
