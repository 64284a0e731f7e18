// From a row of logits to a token, by the rules and with the noise of engine/sampler.cpp.
#pragma once

#include "gpu/kernels/ranking.hpp"
#include "gpu/kernels/sampling_arguments.hpp"

namespace pestle::gpu {

inline constexpr double ln_2 = 0.6931471805599453;

/// For a normal number.
PESTLE_DEVICE double precise_logarithm(double x) {
  constexpr LongWord root_of_half = 0x3fe6a09e667f3bcd;
  const LongWord bits = same_bits<LongWord>(x) + (0x3ff0000000000000 - root_of_half);
  const double f = same_bits<double>((bits & 0x000fffffffffffff) + root_of_half) - 1;
  const double s = f / (f + 2);
  double series = 0;
  PESTLE_UNROLL for (int odd = 21; odd > 0; odd -= 2) series = series * s * s + 2.0 / odd;
  return (static_cast<int>(bits >> 52) - 1023) * ln_2 + s * series;
}

/// SplitMix64's step and finaliser.
PESTLE_DEVICE LongWord noise_bits(LongWord key, int token) {
  LongWord z = key + (token + LongWord{1}) * 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31);
}

PESTLE_DEVICE double gumbel(LongWord bits) {
  return -precise_logarithm(-precise_logarithm(1 - (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52));
}

/// Above `gumbel`, and cheap enough to spare most tokens its two logarithms.
PESTLE_DEVICE float gumbel_bound(LongWord bits) {
  const Word exponent = to_bits(static_cast<float>(bits >> 12 | 1)) >> 23;
  return static_cast<float>(181 - exponent) * 0.6932F;
}

class RowSampler {
 public:
  PESTLE_DEVICE RowSampler(Global<const float> logits, int count) : logits_(logits), count_(count) {}

  PESTLE_DEVICE int sample(const Draw& draw) const {
    Rank own = 0;
    for_each_logit([&](int token, float logit) { own = larger(own, rank_of(logit, token)); });
    const Rank best = combine(own, HigherRank());
    const float largest = value_of(best);
    if (!(magnitude(largest) < infinity())) return -1;
    if (draw.temperature == 0) return index_of(best);

    float cutoff = -infinity();
    if (draw.top_k > 0 && draw.top_k < count_) cutoff = select(draw.top_k, [](float) { return LongWord{1}; });
    if (draw.top_p < 1) {
      // In fixed point, a sum does not depend on its order.
      const auto weight = [&](float logit) {
        const float ratio = exponential((logit - largest) / draw.temperature);
        return logit < cutoff ? 0 : static_cast<LongWord>(ratio * 0x1p36F);
      };
      LongWord total = 0;
      for_each_logit([&](int /*token*/, float logit) { total += weight(logit); });
      const double wanted = static_cast<double>(combine(total, Sum())) * draw.top_p;
      cutoff = select(larger(static_cast<LongWord>(wanted), LongWord{1}), weight);
    }
    return add_noise(draw, best, larger<double>(cutoff, largest + draw.least_lead));
  }

 private:
  template <class Combine>
  PESTLE_DEVICE static LongWord combine(LongWord value, const Combine& operation) {
    return combine_team<sampling_threads>(
        value, operation, shared_memory<WaveResults<LongWord, sampling_threads / wave_size>>());
  }

  template <class Action>
  PESTLE_DEVICE void for_each_logit(const Action& action) const {
    constexpr int together = 8;
    PESTLE_ROLLED for (int first = thread_index(); first < count_; first += together * sampling_threads) {
      float loaded[together];
      PESTLE_UNROLL for (int i = 0; i < together; ++i) loaded[i] =
          logits_[smaller(first + i * sampling_threads, count_ - 1)];
      PESTLE_UNROLL for (int i = 0; i < together; ++i) {
        if (first + i * sampling_threads < count_) action(first + i * sampling_threads, loaded[i]);
      }
    }
  }

  /// The largest logit which, with all those above it, weighs `wanted` or more. Each pass finds two of its
  /// bits, so there is no sorting and there are no atomics.
  template <class Weight>
  PESTLE_DEVICE float select(LongWord wanted, const Weight& weight_of) const {
    Word found = 0;
    PESTLE_ROLLED for (int shift = 30; shift >= 0; shift -= 2) {
      LongWord bins[3] = {};
      for_each_logit([&](int /*token*/, float logit) {
        const Word digit = (key_of(logit) ^ found) >> shift;
        if (digit - 1 >= 3) return;
        const LongWord weight = weight_of(logit);
        PESTLE_UNROLL for (Word i = 0; i < 3; ++i) bins[i] += digit == 3 - i ? weight : 0;
      });
      Word digit = 3;
      PESTLE_UNROLL for (Word i = 0; i < 3; ++i) {
        if (digit != 3 - i) continue;
        const LongWord total = combine(bins[i], Sum());
        if (total >= wanted) continue;
        wanted -= total;
        --digit;
      }
      found |= digit << shift;
    }
    return value_of_key(found);
  }

  /// The token with the largest logit / temperature plus noise, of those from `cutoff` up.
  PESTLE_DEVICE int add_noise(const Draw& draw, Rank best, double cutoff) const {
    const float largest = value_of(best);
    const double coldness = 1.0 / draw.temperature;
    int chosen = index_of(best);
    double record = gumbel(noise_bits(draw.noise_key, chosen));
    PESTLE_ROLLED for (int first = 0; first < count_; first += 8 * sampling_threads) {
      // Few tokens can win. They are marked first, so that the loads need not wait for the logarithms.
      Word hopeful = 0;
      PESTLE_UNROLL for (int i = 0; i < 8; ++i) {
        const int token = first + i * sampling_threads + thread_index();
        const float score = (logits_[smaller(token, count_ - 1)] - largest) / draw.temperature;
        const bool may_win =
            score + gumbel_bound(noise_bits(draw.noise_key, token)) > static_cast<float>(record);
        hopeful |= (token < count_ && may_win ? 1 : 0) << i;
      }
      for (int token = first + thread_index(); hopeful != 0; hopeful >>= 1, token += sampling_threads) {
        if ((hopeful & 1) == 0 || logits_[token] < cutoff) continue;
        const double noisy = (static_cast<double>(logits_[token]) - largest) * coldness +
                             gumbel(noise_bits(draw.noise_key, token));
        if (noisy <= record) continue;
        record = noisy;
        chosen = token;
      }
    }
    // The noise is above -4, and positive doubles are in the order of their bits.
    const auto own = same_bits<LongWord>(record + 4);
    const bool has_won = own == combine(own, HigherRank());
    return index_of(combine(has_won ? rank_of(0, chosen) : 0, HigherRank()));
  }

  Global<const float> logits_;
  int count_;
};

/// A block takes a row. Its token is -1 if the logits are not numbers.
PESTLE_KERNEL(sample, sampling_threads, SamplingArguments) {
  const Draw draw = a.draws[block_x()];
  const int token = RowSampler(a.logits[draw.row], a.vocabulary).sample(draw);
  if (thread_index() == 0) a.tokens[block_x()] = token;
}

}  // namespace pestle::gpu
