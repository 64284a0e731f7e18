#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/math.hpp"
#include "engine/distribution.hpp"
#include "loading/model_state.hpp"

namespace pestle {
namespace {

struct Prediction {
  std::span<const float> logits;
  TokenId best;
  double total;  ///< What is subtracted from a logit to make it a log-probability.
};

/// What a model predicts after each token of a text in turn.
class Predictions {
 public:
  Predictions(engine::Engine& engine, std::span<const TokenId> ids, std::int64_t window)
      : engine_(engine), ids_(ids), window_(window) {}

  Prediction next() {
    if (position_ % window_ == 0) {
      const auto rest = ids_.subspan(position_);
      engine_.submit({.prompt = {rest.begin(), rest.begin() + std::min(window_, std::ssize(rest))}});
    }
    while (events_.empty()) events_ = engine_.step();
    const std::span<const float> logits = events_.front().logits;
    events_ = events_.subspan(1);
    const std::optional<TokenId> best = engine::find_largest(logits);
    if (!best) fail_on_invalid_logits(position_);
    ++position_;
    return {logits, *best, engine::log_sum_exp(logits, logits[*best])};
  }

 private:
  engine::Engine& engine_;
  std::span<const TokenId> ids_;
  std::int64_t window_;
  std::int64_t position_ = 0;
  std::span<const engine::Event> events_;
};

Score score_text(std::span<const TokenId> ids, std::int64_t window, engine::Engine& engine,
                 engine::Engine* reference, const ScoreOptions& options) {
  Predictions own(engine, ids, window);
  std::optional<Predictions> others;
  if (reference != nullptr) others.emplace(*reference, ids, window);
  const Observer observer{.cancel = options.cancel};
  Score score{.tokens = std::ssize(ids)};
  double surprise = 0;
  double divergence = 0;
  double agreements = 0;
  for (std::int64_t next = 1; next <= score.tokens; ++next) {
    observer.throw_if_cancelled();
    const Prediction prediction = own.next();
    if (options.on_logits) options.on_logits(prediction.logits);
    if (others) {
      const Prediction other = others->next();
      divergence += engine::kl_divergence(other.logits, other.total, prediction.logits, prediction.total);
      if (other.best == prediction.best) ++agreements;
    }
    if (next == score.tokens || next % window == 0) continue;
    surprise += prediction.total - prediction.logits[ids[next]];
    ++score.predicted_tokens;
  }
  score.perplexity = math::exp(surprise / static_cast<double>(score.predicted_tokens));
  if (others) {
    score.kl = divergence / static_cast<double>(score.tokens);
    score.top1 = agreements / static_cast<double>(score.tokens);
  }
  return score;
}

}  // namespace

Score Model::score(std::span<const TokenId> ids, const ScoreOptions& options) {
  const std::int64_t window = info().context;
  if (std::min(std::ssize(ids), window) < 2) {
    fail("scoring needs at least 2 tokens in a window; the text has {} and the context is {}", ids.size(),
         window);
  }
  if (options.reference == nullptr) {
    const State::Turn turn(*state_);
    return score_text(ids, window, *state_->engine, nullptr, options);
  }
  State& reference = *options.reference->state_;
  if (&reference == state_.get()) reject_argument("a model cannot be its own reference; load it again");
  if (reference.info.vocabulary != info().vocabulary) {
    reject_argument("the reference has a vocabulary of {} tokens, but the model has {}",
                    reference.info.vocabulary, info().vocabulary);
  }
  // A fixed order, in case another thread compares the two the other way round.
  const auto [first, second] = std::minmax({state_.get(), &reference}, std::less{});
  const State::Turn first_turn(*first);
  const State::Turn second_turn(*second);
  return score_text(ids, window, *state_->engine, reference.engine.get(), options);
}

}  // namespace pestle
