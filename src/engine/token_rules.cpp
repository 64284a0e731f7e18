#include "engine/token_rules.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/math.hpp"
#include "engine/timestamp_rules.hpp"

namespace pestle::engine {
namespace {

constexpr float banned_logit = -std::numeric_limits<float>::infinity();

void set_logits(std::span<float> logits, std::span<const TokenId> tokens, float value) {
  for (const TokenId token : tokens) {
    if (token < std::ssize(logits)) logits[token] = value;
  }
}

/// Whether the last token of `sequence` would complete it.
bool lacks_only_last(std::span<const TokenId> history, std::span<const TokenId> sequence) {
  const std::size_t lead = sequence.size() - 1;
  return lead <= history.size() && std::ranges::equal(history.last(lead), sequence.first(lead));
}

/// Bans each token that would repeat a run of `size` tokens of `source`.
void ban_repeats(std::span<float> logits, std::span<const TokenId> history, std::span<const TokenId> source,
                 std::size_t size) {
  for (std::size_t start = 0; size > 0 && start + size <= source.size(); ++start) {
    const std::span<const TokenId> run = source.subspan(start, size);
    if (lacks_only_last(history, run)) set_logits(logits, run.last(1), banned_logit);
  }
}

void ban_bad_words(std::span<float> logits, std::span<const TokenId> history, const Sampling& sampling) {
  for (const std::span<const TokenId> word : sampling.rules->bad_words) {
    const bool is_end = word.size() == 1 && std::ranges::count(sampling.end_ids, word[0]) > 0;
    if (!is_end && lacks_only_last(history, word)) set_logits(logits, word.last(1), banned_logit);
  }
}

void force_one_of(std::span<float> logits, std::span<const TokenId> tokens) {
  if (tokens.empty()) return;
  std::ranges::fill(logits, banned_logit);
  set_logits(logits, tokens, 0);
}

void favour_ends(std::span<float> logits, std::span<const TokenId> end_ids, double growth) {
  // Kept finite, since an infinite logit reads as a fault of the model.
  constexpr double most = std::numeric_limits<float>::max();
  for (const TokenId token : end_ids) {
    if (token >= std::ssize(logits) || !std::isfinite(logits[token])) continue;
    const double logit = logits[token];
    logits[token] =
        static_cast<float>(std::min(logit + std::abs(logit) * (std::min(growth, most) - 1), most));
  }
}

}  // namespace

void bias_sequences(std::span<float> logits, std::span<const TokenId> history, const TokenRules& rules) {
  for (const auto& [sequence, bias] : rules.sequence_bias) {
    if (sequence.back() < std::ssize(logits) && lacks_only_last(history, sequence))
      logits[sequence.back()] += bias;
  }
}

void restrict_tokens(std::span<float> logits, std::span<const TokenId> history, const Sampling& sampling) {
  const TokenRules& rules = *sampling.rules;
  const std::int64_t length = std::ssize(history);
  const std::int64_t written = length - sampling.prompt_tokens;
  ban_repeats(logits, history, history, rules.unique_ngram_size);
  ban_repeats(logits, history, sampling.given_tokens(history), rules.unique_prompt_ngram_size);
  ban_bad_words(logits, history, sampling);
  if (length < rules.min_length || written < rules.min_new_tokens)
    set_logits(logits, sampling.end_ids, banned_logit);
  if (length == 1) force_one_of(logits, rules.forced_first);
  if (length + 1 == sampling.final_length) force_one_of(logits, rules.forced_last);
  if (const std::int64_t late = written - rules.decay_start; late > 0 && rules.decay_factor != 1)
    favour_ends(logits, sampling.end_ids, math::pow(rules.decay_factor, static_cast<double>(late)));
  set_logits(logits, rules.suppressed, banned_logit);
  const bool first_is_forced = sampling.prompt_tokens == 1 && !rules.forced_first.empty();
  if (written == (first_is_forced ? 1 : 0)) set_logits(logits, rules.suppressed_at_start, banned_logit);
  if (rules.timestamps)
    restrict_timestamps(logits, history.subspan(sampling.prompt_tokens), *rules.timestamps);
}

}  // namespace pestle::engine
