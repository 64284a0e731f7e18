#include "engine/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>

#include "base/error.hpp"
#include "base/math.hpp"
#include "engine/distribution.hpp"
#include "engine/token_rules.hpp"
#include "engine/truncation.hpp"

namespace pestle::engine {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr std::size_t block_tokens = 256;

/// SplitMix64's step and finaliser.
std::uint64_t mix(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31);
}

std::uint64_t noise_key(const Sampling& sampling, std::int64_t length) {
  return mix(mix(mix(sampling.seed, 0), sampling.choice), length);
}

double gumbel(std::uint64_t bits) {
  const double v = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
  return -math::log(-math::log(1 - v));
}

/// gumbel(bits) is below -log(v), which the leading zeros bound; that spares most tokens both logarithms.
double gumbel_bound(std::uint64_t bits) { return (std::countl_zero(bits) + 1) * std::numbers::ln2; }

/// The largest bits whose noise may be as high as `noise`, so that most tokens need only an integer
/// comparison; 0 if none is.
std::uint64_t most_bits_to_reach(double noise) {
  constexpr double max_gumbel = 53 * std::numbers::ln2;
  if (noise > max_gumbel + 1) return 0;
  return ~std::uint64_t{0} >> (noise > 2 ? static_cast<int>(noise * std::numbers::log2e) - 2 : 0);
}

/// None is NaN.
float largest_of(std::span<const float> logits) {
  using Quad = float __attribute__((vector_size(16)));
  const auto larger = [](Quad a, Quad b) { return a < b ? b : a; };
  Quad largest = Quad{} - infinity;
  for (; logits.size() >= 16; logits = logits.subspan(16)) {
    Quad quads[4];
    std::memcpy(quads, logits.data(), sizeof quads);
    largest = larger(largest, larger(larger(quads[0], quads[1]), larger(quads[2], quads[3])));
  }
  float result = std::max({largest[0], largest[1], largest[2], largest[3]});
  for (const float logit : logits) result = std::max(result, logit);
  return result;
}

float penalized(float logit, float penalty) { return logit < 0 ? logit * penalty : logit / penalty; }

float lead_of(std::span<const float> logits, TokenId best) {
  float runner_up = -infinity;
  for (const auto others : {logits.first(best), logits.subspan(best + 1)}) {
    if (const std::optional<TokenId> next = find_largest(others))
      runner_up = std::max(runner_up, others[*next]);
  }
  return logits[best] - runner_up;
}

}  // namespace

void Sampling::validate() const {
  if (!(temperature >= 0) || std::isinf(temperature))
    reject_argument("temperature must be 0 or more, not {}", temperature);
  if (top_k < 0) reject_argument("top-k must be 0 or more, not {}", top_k);
  if (!(top_p >= 0 && top_p <= 1)) reject_argument("top-p must be from 0 to 1, not {}", top_p);
  if (!(min_p >= 0 && min_p <= 1)) reject_argument("min-p must be from 0 to 1, not {}", min_p);
  if (!(repetition_penalty > 0) || std::isinf(repetition_penalty)) {
    reject_argument("the repetition penalty must be more than 0, not {}", repetition_penalty);
  }
  if (!std::isfinite(presence_penalty)) reject_argument("the presence penalty must be finite");
  if (!std::isfinite(frequency_penalty)) reject_argument("the frequency penalty must be finite");
  for (const auto& [token, bias] : biases) {
    if (!(bias < infinity)) reject_argument("the logit bias of token {} cannot be {}", token, bias);
  }
}

bool Sampling::penalizes() const {
  return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
}

bool Sampling::adjusts_logits() const {
  return penalizes() || !biases.empty() || rules != nullptr || (truncation != nullptr && temperature > 0);
}

int Sampling::logits_needed() const {
  if (adjusts_logits()) return 0;
  return temperature == 0 ? 1 : top_k;
}

double Sampling::noise(std::int64_t length, TokenId token) const {
  return gumbel(mix(noise_key(*this, length), token));
}

device::Draw Sampling::draw(std::int64_t row, std::int64_t length) const {
  return {static_cast<std::int32_t>(row), top_k, temperature, top_p, temperature * math::log(min_p),
          noise_key(*this, length)};
}

Sampler::Sampler(std::int64_t vocabulary) {
  adjusted_.reserve(vocabulary);
  counts_.reserve(vocabulary);
  candidates_.reserve(vocabulary);
}

void Sampler::reward_prompt(std::span<const TokenId> prompt, float reward) {
  counts_.resize(adjusted_.size());
  for (const TokenId token : prompt) counts_[token] = 1;
  for (const TokenId token : prompt) {
    if (std::exchange(counts_[token], 0) != 0) adjusted_[token] = penalized(adjusted_[token], 1 / reward);
  }
}

void Sampler::penalize(std::span<const TokenId> history, const Sampling& sampling) {
  counts_.resize(adjusted_.size());
  // Each token that occurs gets 1, and 1 more for each time in the reply.
  const TokenTally& tally = sampling.tally;
  const std::span<const TokenId> uncounted = history.subspan(tally.counted());
  for (const TokenId token : uncounted) counts_[token] = 1;
  for (const auto [token, in_reply] : tally.entries()) counts_[token] = 1 + in_reply;
  for (const TokenId token : history.subspan(std::max(tally.counted(), sampling.prompt_tokens)))
    ++counts_[token];
  const auto penalize_once = [&](TokenId token) {
    const int in_reply = std::exchange(counts_[token], 0) - 1;
    if (in_reply < 0) return;
    float& logit = adjusted_[token];
    logit = penalized(logit, sampling.repetition_penalty);
    if (in_reply > 0)
      logit -= sampling.presence_penalty + sampling.frequency_penalty * static_cast<float>(in_reply);
  };
  for (const TokenTally::Entry& entry : tally.entries()) penalize_once(entry.token);
  for (const TokenId token : uncounted) penalize_once(token);
}

std::span<const float> Sampler::adjust(std::span<const float> logits, std::span<const TokenId> history,
                                       const Sampling& sampling, std::span<const std::uint64_t> allowed,
                                       const TokenRules* rules) {
  if (!sampling.adjusts_logits() && allowed.empty()) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : sampling.biases) {
    if (token < std::ssize(adjusted_)) adjusted_[token] += bias;  // A draft may have fewer tokens.
  }
  if (rules != nullptr) {
    bias_sequences(adjusted_, history, *rules);
    if (rules->prompt_reward != 1) reward_prompt(sampling.given_tokens(history), rules->prompt_reward);
  }
  if (sampling.penalizes()) penalize(history, sampling);
  if (rules != nullptr) restrict_tokens(adjusted_, history, sampling);
  for (std::size_t first = 0; !allowed.empty() && first < adjusted_.size(); first += 64) {
    const std::size_t count = std::min<std::size_t>(64, adjusted_.size() - first);
    const std::uint64_t word = allowed[first / 64];
    if (word == 0) std::fill_n(&adjusted_[first], count, -infinity);
    for (std::uint64_t banned = word == 0 ? 0 : ~word; banned != 0; banned &= banned - 1) {
      const std::size_t bit = std::countr_zero(banned);
      if (bit < count) adjusted_[first + bit] = -infinity;
    }
  }
  return adjusted_;
}

std::span<const float> Sampler::log_probabilities(std::span<const float> logits, float largest,
                                                  std::span<const TokenId> history,
                                                  const Sampling& sampling) {
  const auto total = static_cast<float>(log_sum_exp(logits, largest));
  candidates_.resize(logits.size());
  std::ranges::transform(logits, candidates_.begin(), [total](float logit) { return logit - total; });
  return adjust(candidates_, history, sampling, {}, sampling.rules);
}

float Sampler::top_k_cutoff(std::span<const float> logits, int k) {
  if (k == 0 || k >= std::ssize(logits)) return -infinity;
  candidates_.resize(k);
  std::partial_sort_copy(logits.begin(), logits.end(), candidates_.begin(), candidates_.end(),
                         std::greater{});
  return candidates_.back();
}

float Sampler::top_p_cutoff(std::span<const float> logits, float largest, float cutoff,
                            const Sampling& sampling) {
  if (sampling.top_p == 1) return cutoff;
  const double total = total_weight(logits, largest, sampling.temperature, cutoff);
  // All the tokens below this together weigh less than what top-p drops, so none is a candidate.
  const double negligible = largest + sampling.temperature * math::log((1 - sampling.top_p) * total /
                                                                       static_cast<double>(logits.size()));
  const float least = std::max(cutoff, std::min(largest, static_cast<float>(negligible)));
  candidates_.clear();
  std::ranges::copy_if(logits, std::back_inserter(candidates_), [&](float logit) { return logit >= least; });
  return last_needed(candidates_, sampling.top_p * total, largest, sampling.temperature, std::greater{});
}

double Sampler::usual_cutoff(std::span<const float> logits, float largest, const Sampling& sampling) {
  return std::max<double>(top_p_cutoff(logits, largest, top_k_cutoff(logits, sampling.top_k), sampling),
                          largest + sampling.temperature * math::log(sampling.min_p));
}

void Sampler::truncate(const Sampling& sampling) {
  const TruncationRules& rules = *sampling.truncation;
  if (rules.top_h) keep_top_h(adjusted_, sampling.temperature, *rules.top_h);
  drop_below(adjusted_, usual_cutoff(adjusted_, largest_of(adjusted_), sampling));
  if (rules.typical_p < 1) keep_typical(adjusted_, sampling.temperature, rules.typical_p, candidates_);
  if (rules.epsilon_cutoff > 0) cut_at_epsilon(adjusted_, sampling.temperature, rules.epsilon_cutoff);
  if (rules.eta_cutoff > 0) cut_at_eta(adjusted_, sampling.temperature, rules.eta_cutoff);
}

std::optional<TokenId> Sampler::sample(std::span<const float> logits, std::span<const TokenId> history,
                                       const Sampling& sampling, std::span<const std::uint64_t> allowed,
                                       float* lead) {
  const std::span<const float> raw = logits;
  logits = adjust(raw, history, sampling, allowed, sampling.rules);
  std::optional<TokenId> best = find_largest(logits);
  if (!best && sampling.rules != nullptr) {
    logits = adjust(raw, history, sampling, allowed, nullptr);
    best = find_largest(logits);
  }
  if (!best) return best;
  if (sampling.temperature == 0) {
    if (lead != nullptr) *lead = lead_of(logits, *best);
    return best;
  }

  if (sampling.truncation != nullptr) {
    truncate(sampling);
    best = find_largest(logits).value_or(*best);  // Typical sampling may drop the likeliest token.
  }
  const float largest = logits[*best];
  const double cutoff = sampling.truncation != nullptr ? -infinity : usual_cutoff(logits, largest, sampling);
  const std::uint64_t key = noise_key(sampling, std::ssize(history));
  const double coldness = 1.0 / sampling.temperature;
  double record = gumbel(mix(key, *best));
  double runner_up = -infinity;
  const double& to_beat = lead == nullptr ? record : runner_up;
  const auto score_of = [&](float logit) { return (static_cast<double>(logit) - largest) * coldness; };
  for (std::size_t first = 0; first < logits.size(); first += block_tokens) {
    const std::size_t end = std::min(first + block_tokens, logits.size());
    const float block_largest = largest_of(logits.subspan(first, end - first));
    if (block_largest < cutoff) continue;
    const std::uint64_t most_bits = most_bits_to_reach(to_beat - score_of(block_largest));
    for (std::size_t token = first; most_bits != 0 && token < end; ++token) {
      const std::uint64_t bits = mix(key, token);
      if (bits > most_bits || logits[token] < cutoff) continue;
      const double score = score_of(logits[token]);
      if (score + gumbel_bound(bits) <= to_beat) continue;
      if (const double noisy = score + gumbel(bits); noisy > record) {
        runner_up = std::exchange(record, noisy);
        best = static_cast<TokenId>(token);
      } else if (noisy < record) {
        runner_up = std::max(runner_up, noisy);
      }
    }
  }
  if (lead != nullptr) *lead = static_cast<float>((record - runner_up) * sampling.temperature);
  return best;
}

}  // namespace pestle::engine
