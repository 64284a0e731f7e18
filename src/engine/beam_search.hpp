// Beam search, with the scores and the stopping rules of transformers. It touches no model.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "formats/decoding_rules.hpp"
#include "pestle/common.hpp"

namespace pestle::engine {

class BeamSearch {
 public:
  struct Beam {
    std::vector<TokenId> reply;
    float score = 0;
    std::size_t parent = 0;  ///< Among the beams before the last `advance`.
  };

  BeamSearch(const BeamRules& rules, std::int64_t max_tokens, std::vector<TokenId> end_ids);

  /// Those that go on. There are none once it has ended.
  const std::vector<Beam>& beams() const { return beams_; }
  /// The replies that have ended, best first.
  const std::vector<Beam>& finished() const { return finished_; }

  /// Takes the log-probabilities of what follows a beam. Returns whether every beam has had its turn.
  bool offer(std::size_t beam, std::span<const float> log_probabilities);
  /// Then this makes the beams a token longer.
  void advance();

 private:
  struct Candidate {
    float score;
    std::size_t parent;
    TokenId token;
  };

  float final_score(float score, std::int64_t length) const;
  bool can_improve(std::int64_t length) const;

  BeamRules rules_;
  std::int64_t max_tokens_;
  std::vector<TokenId> end_ids_;
  std::vector<Beam> beams_{1};
  std::vector<Beam> finished_;
  std::vector<Candidate> candidates_;
  std::size_t offered_ = 0;
};

}  // namespace pestle::engine
