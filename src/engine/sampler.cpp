#include "engine/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "base/error.hpp"
#include "base/math.hpp"
#include "engine/distribution.hpp"

namespace pestle::engine {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// SplitMix64's step and finaliser.
std::uint64_t mix(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31);
}

double gumbel(std::uint64_t bits) {
  const double v = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
  return -math::log(-math::log(1 - v));
}

/// gumbel(bits) is below -log(v), which the leading zeros bound; that spares most tokens both logarithms.
double gumbel_bound(std::uint64_t bits) { return (std::countl_zero(bits) + 1) * std::numbers::ln2; }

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
}

int Sampling::logits_needed() const {
  if (repetition_penalty != 1) return 0;
  return temperature == 0 ? 1 : top_k;
}

Sampler::Sampler(std::int64_t vocabulary) {
  penalized_.reserve(vocabulary);
  heap_.reserve(vocabulary);
}

std::span<const float> Sampler::penalize(std::span<const float> logits, std::span<const TokenId> history,
                                         float penalty) {
  if (penalty == 1) return logits;
  penalized_.assign(logits.begin(), logits.end());
  for (const TokenId token : history)
    penalized_[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  return penalized_;
}

float Sampler::top_k_cutoff(std::span<const float> logits, int k) {
  if (k == 0 || k >= std::ssize(logits)) return -infinity;
  heap_.resize(k);
  std::partial_sort_copy(logits.begin(), logits.end(), heap_.begin(), heap_.end(), std::greater{});
  return heap_.back();
}

float Sampler::top_p_cutoff(std::span<const float> logits, float largest, float cutoff,
                            const Sampling& sampling) {
  if (sampling.top_p == 1) return cutoff;
  const double total = total_weight(logits, largest, sampling.temperature, cutoff);
  // All the tokens below this together weigh less than what top-p drops, so they need no sorting.
  const double negligible = largest + sampling.temperature * math::log((1 - sampling.top_p) * total /
                                                                       static_cast<double>(logits.size()));
  const float least = std::max(cutoff, std::min(largest, static_cast<float>(negligible)));
  heap_.clear();
  std::ranges::copy_if(logits, std::back_inserter(heap_), [&](float logit) { return logit >= least; });
  std::ranges::make_heap(heap_);
  for (double kept = 0;; heap_.pop_back()) {
    std::ranges::pop_heap(heap_);
    kept += probability_ratio((heap_.back() - largest) / sampling.temperature);
    if (kept >= sampling.top_p * total || heap_.size() == 1) return heap_.back();
  }
}

std::optional<TokenId> Sampler::sample(std::span<const float> logits, std::span<const TokenId> history,
                                       const Sampling& sampling) {
  logits = penalize(logits, history, sampling.repetition_penalty);
  std::optional<TokenId> best = find_largest(logits);
  if (!best || sampling.temperature == 0) return best;

  const float largest = logits[*best];
  const double cutoff =
      std::max<double>(top_p_cutoff(logits, largest, top_k_cutoff(logits, sampling.top_k), sampling),
                       largest + sampling.temperature * math::log(sampling.min_p));
  const std::uint64_t key = mix(mix(mix(sampling.seed, 0), sampling.choice), history.size());
  const double coldness = 1.0 / sampling.temperature;
  double record = gumbel(mix(key, *best));
  for (std::size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] < cutoff) continue;
    const double score = (static_cast<double>(logits[token]) - largest) * coldness;
    const std::uint64_t bits = mix(key, token);
    if (score + gumbel_bound(bits) <= record) continue;
    if (const double noisy = score + gumbel(bits); noisy > record) {
      record = noisy;
      best = static_cast<TokenId>(token);
    }
  }
  return best;
}

}  // namespace pestle::engine
