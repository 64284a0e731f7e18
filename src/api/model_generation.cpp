#include <algorithm>
#include <random>
#include <utility>

#include "api/model_state.hpp"
#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "engine/stop_strings.hpp"
#include "text/tokenizer/stream_decoder.hpp"

namespace pestle {
namespace {

/// An option wins, then generation_config.json, else decoding is greedy.
engine::Sampling choose_sampling(const GenerateOptions& options, const GenerationConfig& config) {
  const bool filters = options.top_k || options.top_p || options.min_p;
  const bool samples = config.do_sample || options.temperature || filters;
  // A config that is greedy by its temperature must not undo a sampling option.
  const float usual_temperature = filters && config.temperature == 0.0F ? 1 : config.temperature.value_or(1);
  const engine::Sampling sampling{
      .temperature = samples ? options.temperature.value_or(usual_temperature) : 0,
      .top_k = options.top_k.value_or(config.top_k.value_or(0)),
      .top_p = options.top_p.value_or(config.top_p.value_or(1)),
      .min_p = options.min_p.value_or(config.min_p.value_or(0)),
      .repetition_penalty = options.repetition_penalty.value_or(config.repetition_penalty.value_or(1)),
      // 32 bits survive any JSON reader.
      .seed = options.seed ? *options.seed : std::random_device{}()};
  sampling.validate();
  return sampling;
}

/// Turns one request's events into its completion.
class Reply {
 public:
  Reply(const engine::Request& request, const text::Tokenizer& tokenizer, const GenerateOptions& options,
        const TextCallback& on_text)
      : completion_{.prompt_ids = request.prompt, .seed = request.sampling.seed},
        decoder_(tokenizer, request.prompt),
        stops_(options.stop),
        on_text_(on_text) {}

  bool ended() const { return ended_; }
  Completion take() { return std::move(completion_); }

  void accept(const engine::Event& event, double seconds) {
    if (!event.token)
      fail_on_invalid_logits(std::ssize(completion_.prompt_ids) + std::ssize(completion_.ids) - 1);
    if (completion_.ids.empty()) completion_.timings.prompt_seconds = seconds;
    completion_.timings.decode_seconds = seconds - completion_.timings.prompt_seconds;
    completion_.ids.push_back(*event.token);
    if (event.ending == engine::Ending::end_token) return end(FinishReason::stop);
    emit(stops_.push(decoder_.push(*event.token)));
    if (event.ending || stops_.stopped()) end(FinishReason::length);
  }

  void end(FinishReason reason) {
    emit(stops_.push(decoder_.finish()));
    emit(stops_.finish());
    completion_.finish_reason = stops_.stopped() ? FinishReason::stop : reason;
    ended_ = true;
  }

 private:
  void emit(const std::string& piece) {
    completion_.text += piece;
    if (on_text_ && !piece.empty()) on_text_(piece);
  }

  Completion completion_;
  text::StreamDecoder decoder_;
  engine::StopStrings stops_;
  const TextCallback& on_text_;
  bool ended_ = false;
};

}  // namespace

std::vector<Completion> Model::State::generate(std::span<const std::vector<TokenId>> prompts,
                                               const GenerateOptions& options, const TextCallback& on_text) {
  if (options.max_tokens.value_or(0) < 0)
    reject_argument("max tokens must be 0 or more, not {}", *options.max_tokens);
  const engine::Sampling sampling = choose_sampling(options, generation);
  const Turn turn(*this);
  const Stopwatch stopwatch;
  std::vector<Reply> replies;
  for (const std::vector<TokenId>& prompt : prompts) {
    engine::Request request{
        .id = replies.size(), .prompt = prompt, .sampling = sampling, .recompute = !options.kv_cache};
    if (prompt.empty() && generation.bos_id) request.prompt = {*generation.bos_id};
    if (!options.ignore_eos) request.end_ids = generation.end_ids;
    const std::int64_t room = engine->room_after(request.prompt);
    request.max_tokens = std::min<std::int64_t>(options.max_tokens.value_or(room), room);
    Reply& reply = replies.emplace_back(request, text, options, on_text);
    if (request.max_tokens == 0) {
      reply.end(FinishReason::length);
    } else {
      engine->submit(std::move(request));
    }
  }

  const Observer caller{.cancel = options.cancel};
  while (!engine->idle() && !caller.cancelled()) {
    for (const engine::Event& event : engine->step()) {
      replies[event.request].accept(event, stopwatch.seconds());
      if (!event.ending && replies[event.request].ended()) engine->cancel(event.request);
    }
  }

  std::vector<Completion> completions;
  for (Reply& reply : replies) {
    if (!reply.ended()) reply.end(FinishReason::cancelled);
    completions.push_back(reply.take());
    const auto textless = std::ranges::count_if(
        completions.back().ids, [&](TokenId id) { return std::cmp_greater_equal(id, text.size()); });
    if (textless > 0) {
      observer.warn(fmt::format("{} generated ids have no text: the tokenizer's ids end at {}", textless,
                                text.size() - 1));
    }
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
