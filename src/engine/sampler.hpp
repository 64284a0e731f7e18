// From logits to a token: biases, penalties, the model's rules, mask, temperature, top-k, top-p, min-p and
// the model's other cutoffs, in that order.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "device/device.hpp"
#include "engine/token_tally.hpp"
#include "formats/decoding_rules.hpp"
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
  /// These two count only the tokens of the reply, which follow the first `prompt_tokens` of the history.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::int64_t prompt_tokens = 0;
  std::vector<std::pair<TokenId, float>> biases;
  /// Spares the penalties some start of the history, and changes no result.
  TokenTally tally;
  /// The model's own settings, which must outlast the request. Null and empty if it has none.
  const TokenRules* rules = nullptr;
  const TruncationRules* truncation = nullptr;
  std::span<const TokenId> end_ids;
  /// Of the prompt and the longest reply together.
  std::int64_t final_length = 0;
  std::span<const TokenId> source;  ///< An encoder-decoder's.

  /// What the rules for a prompt's tokens go by.
  std::span<const TokenId> given_tokens(std::span<const TokenId> history) const {
    return source.empty() ? history.first(prompt_tokens) : source;
  }

  /// Throws if a value is out of range.
  void validate() const;
  bool penalizes() const;
  bool adjusts_logits() const;
  /// How many of the largest logits decide the token; 0 if all do.
  int logits_needed() const;
  /// What is added to a token's logit / temperature, after `length` others.
  double noise(std::int64_t length, TokenId token) const;
  /// What a device needs to pick the token after `length` others, unless the logits are adjusted.
  device::Draw draw(std::int64_t row, std::int64_t length) const;
};

class Sampler {
 public:
  explicit Sampler(std::int64_t vocabulary);

  /// The token that follows `history`; nothing if the logits are not numbers. Allocates nothing.
  ///
  /// It is the largest of logit / temperature plus Gumbel noise, and the noise is a hash of the seed, the
  /// choice, the position and the token. So there is no generator state for batching or recomputation to
  /// disturb. `allowed` is a `TokenFilter`'s mask. `lead` receives how far ahead of the runner-up it was.
  /// Where the model's rules leave no token, as when a schema needs one that they forbid, they give way.
  std::optional<TokenId> sample(std::span<const float> logits, std::span<const TokenId> history,
                                const Sampling& sampling, std::span<const std::uint64_t> allowed = {},
                                float* lead = nullptr);

  /// For a beam search, in which biases, penalties and rules change these and not the logits. They are valid
  /// until the next call.
  std::span<const float> log_probabilities(std::span<const float> logits, float largest,
                                           std::span<const TokenId> history, const Sampling& sampling);

 private:
  std::span<const float> adjust(std::span<const float> logits, std::span<const TokenId> history,
                                const Sampling& sampling, std::span<const std::uint64_t> allowed,
                                const TokenRules* rules);
  void reward_prompt(std::span<const TokenId> prompt, float reward);
  void penalize(std::span<const TokenId> history, const Sampling& sampling);
  float top_k_cutoff(std::span<const float> logits, int k);
  float top_p_cutoff(std::span<const float> logits, float largest, float cutoff, const Sampling& sampling);
  /// The least logit that top-k, top-p and min-p keep.
  double usual_cutoff(std::span<const float> logits, float largest, const Sampling& sampling);
  /// Leaves in `adjusted_` only the tokens that every cutoff keeps.
  void truncate(const Sampling& sampling);

  std::vector<float> adjusted_;
  std::vector<std::int32_t> counts_;  ///< For each token; all 0 between calls.
  std::vector<float> candidates_;
};

}  // namespace pestle::engine
