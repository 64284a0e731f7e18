#include "engine/beam_search.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include "base/math.hpp"
#include "engine/distribution.hpp"

namespace pestle::engine {

BeamSearch::BeamSearch(const BeamRules& rules, std::int64_t max_tokens, std::vector<TokenId> end_ids)
    : rules_(rules), max_tokens_(max_tokens), end_ids_(std::move(end_ids)) {}

bool BeamSearch::offer(std::size_t beam, std::span<const float> log_probabilities) {
  // Enough to fill the beams even if every end token is among them.
  std::vector<TokenId> best(std::min(rules_.width + end_ids_.size(), log_probabilities.size()));
  rank_largest(log_probabilities, best);
  for (const TokenId token : best) {
    if (std::isfinite(log_probabilities[token]))
      candidates_.push_back({beams_[beam].score + log_probabilities[token], beam, token});
  }
  return ++offered_ == beams_.size();
}

float BeamSearch::final_score(float score, std::int64_t length) const {
  return score / static_cast<float>(math::pow(static_cast<double>(length), rules_.length_penalty));
}

bool BeamSearch::can_improve(std::int64_t length) const {
  if (std::ssize(finished_) < rules_.width) return true;
  if (rules_.stopping == BeamRules::Stopping::early) return false;
  const bool may_gain_by_length = rules_.stopping == BeamRules::Stopping::never && rules_.length_penalty > 0;
  return final_score(beams_.front().score, may_gain_by_length ? max_tokens_ : length) >
         finished_.back().score;
}

void BeamSearch::advance() {
  // The beams may have been offered in any order.
  std::ranges::sort(candidates_, {}, [](const Candidate& candidate) {
    return std::tuple(-candidate.score, candidate.parent, candidate.token);
  });
  const std::int64_t length = std::ssize(beams_.front().reply) + 1;
  std::vector<Beam> next;
  for (std::int64_t rank = 0; rank < std::ssize(candidates_) && std::ssize(next) < rules_.width; ++rank) {
    const auto [score, parent, token] = candidates_[rank];
    const bool ends = length == max_tokens_ || std::ranges::count(end_ids_, token) > 0;
    if (ends && rank >= rules_.width) continue;
    Beam beam{beams_[parent].reply, ends ? final_score(score, length) : score, parent};
    beam.reply.push_back(token);
    (ends ? finished_ : next).push_back(std::move(beam));
  }
  std::ranges::stable_sort(finished_, std::greater{}, &Beam::score);
  finished_.resize(std::min<std::size_t>(finished_.size(), rules_.width));
  beams_ = std::move(next);
  candidates_.clear();
  offered_ = 0;
  if (!beams_.empty() && !can_improve(length)) beams_.clear();
}

}  // namespace pestle::engine
