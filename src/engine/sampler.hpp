// From logits to a token: penalty, temperature, top-k, top-p, min-p, in that order.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::engine {

struct Sampling {
  float temperature = 0;  ///< 0 is greedy.
  int top_k = 0;          ///< 0 keeps every token.
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  std::uint64_t seed = 0;
  std::uint64_t choice = 0;  ///< Tells apart several replies to one prompt.

  /// Throws if a value is out of range.
  void validate() const;
  /// How many of the largest logits decide the token; 0 if all do.
  int logits_needed() const;
};

class Sampler {
 public:
  explicit Sampler(std::int64_t vocabulary);

  /// The token that follows `history`; nothing if the logits are not numbers. Allocates nothing.
  ///
  /// It is the largest of logit / temperature plus Gumbel noise, and the noise is a hash of the seed, the
  /// choice, the position and the token. So there is no generator state for batching or recomputation to
  /// disturb.
  std::optional<TokenId> sample(std::span<const float> logits, std::span<const TokenId> history,
                                const Sampling& sampling);

 private:
  std::span<const float> penalize(std::span<const float> logits, std::span<const TokenId> history,
                                  float penalty);
  float top_k_cutoff(std::span<const float> logits, int k);
  float top_p_cutoff(std::span<const float> logits, float largest, float cutoff, const Sampling& sampling);

  std::vector<float> penalized_;
  std::vector<float> heap_;
};

}  // namespace pestle::engine
