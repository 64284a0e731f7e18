#include <algorithm>

#include "api/model_state.hpp"
#include "base/error.hpp"
#include "base/math.hpp"

namespace pestle {

Score Model::score(std::span<const TokenId> ids, const ScoreOptions& options) {
  const std::int64_t window = info().context;
  if (std::min(std::ssize(ids), window) < 2) {
    fail("scoring needs at least 2 tokens in a window; the text has {} and the context is {}", ids.size(),
         window);
  }
  const State::Turn turn(*state_);
  engine::Engine& engine = *state_->engine;
  const Observer observer{.cancel = options.cancel};
  Score score{.tokens = std::ssize(ids)};
  double surprise = 0;
  for (std::int64_t position = 0; position < score.tokens;) {
    const std::int64_t end = std::min(position + window, score.tokens);
    engine.submit({.prompt = {ids.begin() + position, ids.begin() + end}});
    while (!engine.idle()) {
      observer.throw_if_cancelled();
      for (const engine::Event& event : engine.step()) {
        const std::optional<TokenId> best = engine::find_largest(event.logits);
        if (!best) fail_on_invalid_logits(position);
        if (options.on_logits) options.on_logits(event.logits);
        if (++position == end) break;
        surprise += engine::log_sum_exp(event.logits, event.logits[*best]) - event.logits[ids[position]];
        ++score.predicted_tokens;
      }
    }
  }
  score.perplexity = math::exp(surprise / static_cast<double>(score.predicted_tokens));
  return score;
}

}  // namespace pestle
