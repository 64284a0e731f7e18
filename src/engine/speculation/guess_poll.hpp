// Weighs several kinds of weak evidence on which token comes next.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/speculation/drafter.hpp"

namespace pestle::engine {

/// A log-linear model over a few dozen candidates. The evidence is what followed the latest tokens in the
/// sequence itself and in a text of the model's own, and a rough prediction of the logits. Only the
/// constructor allocates, and nothing that one sequence shows is kept for another.
class GuessPoll {
 public:
  static constexpr std::int64_t max_candidates = 256;
  static constexpr Acceptance usual_acceptance{{0.07, 0.13, 0.21, 0.3, 0.42, 0.6, 0.8, 0.94}, 0.38};

  /// In `text`, a negative number ends a passage. Its tokens are all below `vocabulary`.
  GuessPoll(std::vector<TokenId> text, std::int64_t vocabulary);

  /// Starts with the candidates that the two texts suggest.
  void open(const Draft& draft);
  /// Adds another, if the draft allows it and there is room.
  void nominate(TokenId token) { add(token, 0); }
  std::span<const TokenId> candidates() const { return candidates_; }
  /// Fills in the draft's guess. Only the candidates' `logits` are read.
  void close(std::span<const float> logits, Draft& draft);

 private:
  void add(TokenId token, float weight);
  void add_repeats(std::span<const TokenId> tokens);
  void add_habits(TokenId before, TokenId last);

  /// How often a token followed the last token, and the longest run that it followed.
  struct Sighting {
    std::int32_t count = 0;
    std::int32_t longer = 0;
  };

  std::vector<TokenId> text_;
  std::vector<std::int32_t> places_;  ///< In `text_`, sorted by their token.
  const Draft* draft_ = nullptr;
  std::vector<TokenId> candidates_;
  std::vector<float> scores_;  ///< For each candidate.
  // These two have an entry for each token, and are all zeros between calls.
  std::vector<std::int16_t> numbers_;  ///< Among the candidates, from 1.
  std::vector<Sighting> sightings_;
};

}  // namespace pestle::engine
