#include <algorithm>

#include "engine/speculation/drafter.hpp"

namespace pestle::engine {
namespace {

/// A match that is right this often beats whatever a drafter that costs time would say.
constexpr double sure_match = 0.85;

class CombinedDrafter final : public Drafter {
 public:
  explicit CombinedDrafter(std::unique_ptr<Drafter> other)
      : other_(std::move(other)), own_levels_(other_->usual_acceptance()) {}

  Acceptance usual_acceptance() const override { return own_levels_; }
  double usual_cost() const override { return other_->usual_cost(); }

  void begin(const Sequence& sequence, std::int64_t final_length) override {
    matcher_->begin(sequence, final_length);
    other_->begin(sequence, final_length);
  }

  void end(const Sequence& sequence) override {
    matcher_->end(sequence);
    other_->end(sequence);
  }

  void settle(const Sequence& sequence, Range rows) override { other_->settle(sequence, rows); }

  bool guess(std::span<Draft> drafts) override {
    matcher_->guess(drafts);
    for (Draft& draft : drafts) {
      const double chance = draft.token ? match_levels_.by_confidence[draft.confidence] : 0;
      if (chance < sure_match) draft.token.reset();
      const auto& levels = own_levels_.by_confidence;
      draft.confidence =
          std::min<int>(std::ranges::lower_bound(levels, chance) - levels.begin(), confidence_levels - 1);
    }
    const std::span<Draft> open = without_guesses(drafts);
    // A round that cost nothing says nothing of the next.
    return !open.empty() && other_->guess(open);
  }

 private:
  std::unique_ptr<Drafter> matcher_ = make_ngram_drafter();
  std::unique_ptr<Drafter> other_;
  Acceptance match_levels_ = matcher_->usual_acceptance();
  Acceptance own_levels_;
};

}  // namespace

std::unique_ptr<Drafter> behind_ngrams(std::unique_ptr<Drafter> other) {
  return std::make_unique<CombinedDrafter>(std::move(other));
}

}  // namespace pestle::engine
