#include "requests/reply.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "engine/distribution.hpp"

namespace pestle {

Reply::Reply(const LoadedModel& model, const Request& request, const ReplyReading* reading,
             std::span<const TokenId> prompt, int index)
    : logprobs_(request.logprobs.value_or(request.prompt_logprobs ? 0 : -1)),
      // A new chat reply is a text of its own, whose first word has no space before it.
      decoder_(model.tokenizer.pipeline, request.chat && request.chat->reply_so_far.value_or("").empty()
                                             ? std::span<const TokenId>()
                                             : prompt),
      stops_(request.options.stop),
      reading_(reading),
      index_(index) {
  if (reading != nullptr) parser_.emplace(reading->parser(reading->start_after(prompt)));
  if (!request.prompt_logprobs) return;
  for (const TokenId token : prompt) updates_[0].prompt_tokens.push_back({token});
}

ScoredToken Reply::score(TokenId token, std::span<const float> logits, std::int64_t position) const {
  if (logprobs_ < 0) return {token};
  const std::optional<TokenId> best = engine::find_largest(logits);
  if (!best) fail_on_invalid_logits(position);
  const double total = engine::log_sum_exp(logits, logits[*best]);
  const auto logprob_of = [&](TokenId id) { return static_cast<float>(logits[id] - total); };
  std::vector<TokenId> likeliest(std::min<std::size_t>(logprobs_, logits.size()));
  engine::rank_largest(logits, likeliest);
  ScoredToken scored{token, logprob_of(token)};
  for (const TokenId id : likeliest) scored.likeliest.push_back({id, logprob_of(id)});
  return scored;
}

void Reply::accept(const engine::Event& event) {
  if (event.error) std::rethrow_exception(event.error);
  if (event.ending == engine::Ending::invalid_logits) fail_on_invalid_logits(event.position);
  cached_tokens_ = static_cast<int>(event.reused_tokens);
  std::vector<ScoredToken>& prompt = updates_[0].prompt_tokens;
  if (event.token) {
    add_token(event);
  } else if (event.position + 1 < std::ssize(prompt)) {
    ScoredToken& next = prompt[event.position + 1];
    next = score(next.id, event.logits, event.position);
  }
  if (event.ending || stopped())
    end(event.ending == engine::Ending::end_token ? FinishReason::stop : FinishReason::length);
}

void Reply::add_token(const engine::Event& event) {
  updates_[0].tokens.push_back(score(*event.token, event.logits, event.position));
  if (event.ending == engine::Ending::end_token) return;
  const bool was_thinking = parser_ && parser_->is_thinking();
  add_text(stops_.push(decoder_.push(*event.token, parser_ && reading_->is_marker(*event.token))));
  if (was_thinking || (parser_ && parser_->is_thinking())) ++updates_[0].reasoning_tokens;
}

void Reply::end(FinishReason reason) {
  if (std::exchange(ended_, true)) return;
  add_text(stops_.push(decoder_.finish()));
  add_text(stops_.finish());
  if (stopped()) reason = FinishReason::stop;
  if (parser_) parser_->finish(updates_);
  updates_.back().finish_reason = reason;
  updates_.back().stop = stops_.found();
}

void Reply::add_text(const std::string& piece) {
  if (parser_) return parser_->push(piece, updates_);
  updates_[0].text += piece;
}

std::vector<Update> Reply::take() {
  if (updates_[0].tokens.empty() && !updates_.back().finish_reason) return {};
  for (Update& update : updates_) {
    update.reply = index_;
    update.cached_tokens = cached_tokens_;
  }
  return std::exchange(updates_, std::vector<Update>(1));
}

void fail_on_invalid_logits(std::int64_t position) {
  fail(
      "the logits after token {} are NaN or infinite: the weights are damaged, or values overflow their type "
      "(try --kv f32 and --quant none)",
      position + 1);
}

}  // namespace pestle
