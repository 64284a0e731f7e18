#include "requests/reply.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "engine/distribution.hpp"
#include "text/tools/reply_grammar.hpp"

namespace pestle {

Thinking thinking_after(const LoadedTokenizer& tokenizer, std::span<const TokenId> prompt) {
  // Enough for a marker and some line ends, even at a byte a token.
  constexpr std::size_t tail_tokens = 16;
  std::string tail = tokenizer.pipeline.decode(prompt.last(std::min(tail_tokens, prompt.size())), true);
  while (!tail.empty() && text::is_json_space(tail.back())) tail.pop_back();
  if (tail.ends_with(text::markup::open_thinking)) return Thinking::opened;
  if (tail.ends_with(text::markup::close_thinking)) return Thinking::none;
  return tokenizer.chat_template.dialect().thinks ? Thinking::possible : Thinking::none;
}

text::ReplySyntax reply_syntax(const LoadedTokenizer& tokenizer, const Request& request,
                               std::span<const TokenId> prompt) {
  const ChatFormat& format = *request.chat;
  text::ReplySyntax syntax{.starts_thinking = thinking_after(tokenizer, prompt) == Thinking::opened,
                           .form = tokenizer.chat_template.dialect().form,
                           .single_call = !format.parallel_calls,
                           .unmixed = format.require_call || request.options.json_schema,
                           .bare_openings = text::guarded_openings(format)};
  for (const Tool& tool : format.tools) syntax.tools.push_back(tool.name);
  return syntax;
}

Reply::Reply(const LoadedModel& model, const Request& request, std::span<const TokenId> prompt, int index)
    : logprobs_(request.logprobs.value_or(request.prompt_logprobs ? 0 : -1)),
      // A chat reply is a text of its own, whose first word has no space before it.
      decoder_(model.tokenizer.pipeline, request.chat ? std::span<const TokenId>() : prompt),
      stops_(request.options.stop),
      update_{.reply = index} {
  if (request.chat) {
    text::ReplySyntax syntax = reply_syntax(model.tokenizer, request, prompt);
    for (const std::string_view marker : syntax.markers()) {
      if (const std::optional<TokenId> id = model.tokenizer.pipeline.find_token(marker))
        marker_ids_.push_back(*id);
    }
    parser_.emplace(std::move(syntax));
  }
  if (!request.prompt_logprobs) return;
  for (const TokenId token : prompt) update_.prompt_tokens.push_back({token});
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
  update_.cached_tokens = static_cast<int>(event.reused_tokens);
  if (event.token) {
    update_.tokens.push_back(score(*event.token, event.logits, event.position));
    if (event.ending == engine::Ending::end_token) return end(FinishReason::stop);
    const bool is_marker = std::ranges::count(marker_ids_, *event.token) > 0;
    add_text(stops_.push(decoder_.push(*event.token, is_marker)));
  } else if (event.position + 1 < std::ssize(update_.prompt_tokens)) {
    ScoredToken& next = update_.prompt_tokens[event.position + 1];
    next = score(next.id, event.logits, event.position);
  }
  if (event.ending || stopped()) end(FinishReason::length);
}

void Reply::end(FinishReason reason) {
  if (std::exchange(ended_, true)) return;
  add_text(stops_.push(decoder_.finish()));
  add_text(stops_.finish());
  update_.finish_reason = stopped() ? FinishReason::stop : reason;
  if (parser_) parser_->finish(update_);
}

void Reply::add_text(const std::string& piece) {
  if (parser_) return parser_->push(piece, update_);
  update_.text += piece;
}

std::optional<Update> Reply::take() {
  if (update_.tokens.empty() && !update_.finish_reason) return std::nullopt;
  return std::exchange(update_, {.reply = update_.reply, .cached_tokens = update_.cached_tokens});
}

void fail_on_invalid_logits(std::int64_t position) {
  fail(
      "the logits after token {} are NaN or infinite: the weights are damaged, or values overflow their type "
      "(try --kv f32 and --quant none)",
      position + 1);
}

}  // namespace pestle
