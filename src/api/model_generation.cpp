#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "requests/jobs.hpp"

namespace pestle {
namespace {

/// Moves what is new in a reply to its completion.
void collect(Reply& reply, Completion& completion, double seconds, const TextCallback& on_text) {
  const std::optional<Update> update = reply.take();
  if (!update) return;
  for (const ScoredToken& token : update->tokens) {
    if (completion.ids.empty()) completion.timings.prompt_seconds = seconds;
    completion.timings.decode_seconds = seconds - completion.timings.prompt_seconds;
    completion.ids.push_back(token.id);
  }
  completion.finish_reason = update->finish_reason.value_or(completion.finish_reason);
  completion.text += update->text;
  if (on_text && !update->text.empty()) on_text(update->text);
}

void warn_of_textless_ids(const Model::State& model, const Completion& completion) {
  const std::size_t size = model.text.size();
  const auto textless =
      std::ranges::count_if(completion.ids, [&](TokenId id) { return std::cmp_greater_equal(id, size); });
  if (textless == 0) return;
  model.observer.warn(
      fmt::format("{} generated ids have no text: the tokenizer's ids end at {}", textless, size - 1));
}

}  // namespace

std::vector<Completion> Model::State::generate(std::span<const std::vector<TokenId>> prompts,
                                               const GenerateOptions& options, const TextCallback& on_text) {
  const Jobs jobs(*this, {{prompts.begin(), prompts.end()}, options});
  const Turn turn(*this);
  const Stopwatch stopwatch;
  std::vector<Reply> replies;
  std::vector<Completion> completions;
  const auto make_next = [&] {
    Job job = jobs.make(replies.size());
    completions.push_back({.prompt_ids = job.work.prompt, .seed = job.work.sampling.seed});
    replies.push_back(std::move(job.reply));
    return std::move(job.work);
  };

  const Observer caller{.cancel = options.cancel};
  while (!caller.cancelled()) {
    while (replies.size() < jobs.size() && engine->running() < engine->width()) {
      engine::Request work = make_next();
      if (!replies.back().ended()) engine->submit(std::move(work));
    }
    if (engine->idle()) break;
    for (const engine::Event& event : engine->step()) {
      Reply& reply = replies[event.request];
      Completion& completion = completions[event.request];
      completion.drafted_tokens += event.guesses;
      if (event.was_guessed) ++completion.accepted_tokens;
      reply.accept(event);
      collect(reply, completion, stopwatch.seconds(), on_text);
      if (!event.ending && reply.ended()) engine->cancel(event.request);
    }
  }

  for (std::size_t index = 0; index < jobs.size(); ++index) {
    if (index == replies.size()) make_next();
    engine->cancel(index);
    replies[index].end(FinishReason::cancelled);
    collect(replies[index], completions[index], stopwatch.seconds(), on_text);
    warn_of_textless_ids(*this, completions[index]);
  }
  return completions;
}

Completion Model::generate(std::span<const TokenId> prompt, const GenerateOptions& options,
                           const TextCallback& on_text) {
  const std::vector<TokenId> ids(prompt.begin(), prompt.end());
  return std::move(state_->generate({&ids, 1}, options, on_text).front());
}

Completion Model::generate(std::string_view prompt, const GenerateOptions& options,
                           const TextCallback& on_text) {
  return generate(tokenizer().encode(prompt), options, on_text);
}

std::vector<Completion> Model::generate_batch(std::span<const std::vector<TokenId>> prompts,
                                              const GenerateOptions& options) {
  return state_->generate(prompts, options, {});
}

Completion Model::chat(std::span<const Message> messages, const GenerateOptions& options,
                       const TextCallback& on_text) {
  return generate(tokenizer().chat_prompt(messages).ids, options, on_text);
}

}  // namespace pestle
