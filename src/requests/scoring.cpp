#include "requests/scoring.hpp"

#include <algorithm>
#include <deque>
#include <functional>

#include "base/error.hpp"
#include "base/math.hpp"
#include "engine/distribution.hpp"
#include "requests/decoder_batch.hpp"
#include "requests/reply.hpp"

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
  Predictions(LoadedModel& model, std::span<const TokenId> ids, std::int64_t window)
      : loop_(model), ids_(ids), window_(window) {}

  Prediction next() {
    if (position_ % window_ == 0) {
      const auto rest = ids_.subspan(position_);
      const engine::Request text{
          .prompt = {rest.begin(), rest.begin() + std::min(window_, std::ssize(rest))}};
      task_ = std::make_shared<RawTask>(
          std::vector{text}, [this](const engine::Event& event) { rows_.push_back(event.logits); });
      loop_.submit(task_);
    }
    for (; rows_.empty(); task_->throw_if_failed()) loop_.turn();
    const std::span<const float> logits = rows_.front();
    rows_.pop_front();
    const std::optional<TokenId> best = engine::find_largest(logits);
    if (!best) fail_on_invalid_logits(position_);
    ++position_;
    return {logits, *best, engine::log_sum_exp(logits, logits[*best])};
  }

 private:
  DecoderLoop loop_;
  std::span<const TokenId> ids_;
  std::int64_t window_;
  std::int64_t position_ = 0;
  std::shared_ptr<RawTask> task_;            ///< This window's.
  std::deque<std::span<const float>> rows_;  ///< The last step's logits that are still to be given.
};

}  // namespace

Score score_tokens(LoadedModel& model, LoadedModel* reference, std::span<const TokenId> ids,
                   const ScoreOptions& options) {
  const std::int64_t window = model.info.context;
  if (std::min(std::ssize(ids), window) < 2) {
    fail("scoring needs at least 2 tokens in a window; the text has {} and the context is {}", ids.size(),
         window);
  }
  if (reference == &model) reject_argument("a model cannot be its own reference; load it again");
  if (reference != nullptr && reference->info.vocabulary != model.info.vocabulary) {
    reject_argument("the reference has a vocabulary of {} tokens, but the model has {}",
                    reference->info.vocabulary, model.info.vocabulary);
  }
  // The models are taken in a fixed order, in case another thread compares the two the other way round.
  std::optional<Predictions> others;
  if (reference != nullptr && std::less()(reference, &model)) others.emplace(*reference, ids, window);
  Predictions own(model, ids, window);
  if (reference != nullptr && !others) others.emplace(*reference, ids, window);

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

}  // namespace pestle
