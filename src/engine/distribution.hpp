// Rows of logits as probability distributions.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <optional>
#include <span>

#include "pestle/common.hpp"

namespace pestle::engine {

/// exp(x) for x <= 0, to about 2e-7, in operations that vectorise on any processor and round alike on all.
inline float probability_ratio(float x) {
  const float clamped = x < -80 ? -80 : x;
  const float shifted = clamped * std::numbers::log2e_v<float> + 0x1.8p23F;
  const float n = shifted - 0x1.8p23F;
  const float r = (clamped - n * 0x1.62e4p-1F) - n * 0x1.7f7d1cp-20F;
  const float series =
      1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720))))));
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
}

/// The sum of exp((logit - largest) / temperature) over the logits from `cutoff` up.
double total_weight(std::span<const float> logits, float largest, float temperature, float cutoff);

/// Takes `logits` in the order of `before` until they have `weight`, as `total_weight` counts it, and returns
/// the last one taken. Halving finds it in linear time, however flat the distribution, and reorders them.
template <class Before>
float last_needed(std::span<float> logits, double weight, float largest, float temperature, Before before) {
  while (logits.size() > 1) {
    const std::span<float> earlier = logits.first(logits.size() / 2);
    std::ranges::nth_element(logits, logits.begin() + std::ssize(earlier), before);
    const double found = total_weight(earlier, largest, temperature, std::numeric_limits<float>::lowest());
    if (found >= weight) {
      logits = earlier;
    } else {
      weight -= found;
      logits = logits.subspan(earlier.size());
    }
  }
  return logits.front();
}

/// The first of the largest logits; nothing if one is NaN, or the largest is infinite.
std::optional<TokenId> find_largest(std::span<const float> logits);

/// Fills `best` with the ids of the largest logits, in order; of equal ones, the first.
void rank_largest(std::span<const float> logits, std::span<TokenId> best);

/// The logarithm of the softmax's denominator, given the largest logit.
double log_sum_exp(std::span<const float> logits, float largest);

/// The Kullback-Leibler divergence of `other` from `reference`, in nats, given each one's `log_sum_exp`.
double kl_divergence(std::span<const float> reference, double reference_total, std::span<const float> other,
                     double other_total);

}  // namespace pestle::engine
