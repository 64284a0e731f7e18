// The settings of generation_config.json that favour or forbid tokens, beyond those that a request has.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "pestle/common.hpp"

namespace pestle {

/// For a model that writes times between its phrases, as Whisper does.
struct TimestampRules {
  TokenId first = 0;  ///< The ids from it on are times. The one before it turns them off, and is banned.
  TokenId end_of_text = 0;           ///< The ids below it are text.
  std::int64_t latest_at_start = 0;  ///< Counted from `first`.

  bool operator==(const TimestampRules&) const = default;
};

/// Which tokens may come next, given those so far. They hold for greedy decoding and for sampling.
struct TokenRules {
  /// Added to the logit of a sequence's last token when the text ends with its others.
  std::map<std::vector<TokenId>, float> sequence_bias;
  std::vector<std::vector<TokenId>> bad_words;
  std::vector<TokenId> suppressed;
  std::vector<TokenId> suppressed_at_start;
  /// No run of so many tokens comes twice; 0 allows any.
  std::int64_t unique_ngram_size = 0;
  /// The same, for the prompt's runs alone.
  std::int64_t unique_prompt_ngram_size = 0;
  /// A repetition penalty in reverse: above 1, it favours the prompt's tokens.
  float prompt_reward = 1;
  /// No end token comes before the reply has so many tokens, or the prompt and the reply together.
  std::int64_t min_new_tokens = 0;
  std::int64_t min_length = 0;
  /// The only choices after a prompt of one token, and for the last token that a reply has room for.
  std::vector<TokenId> forced_first;
  std::vector<TokenId> forced_last;
  /// After so many tokens of a reply, end tokens grow likelier by this factor with each one.
  std::int64_t decay_start = 0;
  double decay_factor = 1;
  std::optional<TimestampRules> timestamps;

  bool operator==(const TokenRules&) const = default;
};

struct BeamRules {
  /// Once `width` replies have ended: at once, when no beam seems able to beat them, or when none can.
  enum class Stopping : std::uint8_t { early, when_unlikely, never };

  static constexpr int widest = 64;

  int width = 1;
  /// A reply's score is its log-probability, divided by its length to this power.
  double length_penalty = 1;
  Stopping stopping = Stopping::when_unlikely;
};

/// Ways to drop unlikely tokens before sampling, besides top-k, top-p and min-p.
struct TruncationRules {
  std::optional<float> top_h;
  float typical_p = 1;
  float epsilon_cutoff = 0;
  float eta_cutoff = 0;

  bool operator==(const TruncationRules&) const = default;
};

}  // namespace pestle
