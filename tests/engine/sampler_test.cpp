#include "engine/sampler.hpp"

#include <cmath>
#include <numeric>

#include "engine/distribution.hpp"
#include "engine/stop_strings.hpp"
#include "support/helpers.hpp"
#include "support/random.hpp"

namespace pestle::engine {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

/// Checks how often each token is drawn from the probabilities 0.1, 0.4, 0.2 and 0.3, against `weights`.
void expect_frequencies(Sampling sampling, std::vector<double> weights,
                        const std::vector<TokenId>& history = {}) {
  constexpr int draws = 40000;
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  Sampler sampler(4);
  std::vector<double> frequencies(4);
  for (sampling.seed = 0; sampling.seed < draws; ++sampling.seed)
    frequencies[sampler.sample(logits, history, sampling).value()] += 1.0 / draws;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (std::size_t token = 0; token < 4; ++token) {
    EXPECT_EQ(frequencies[token] == 0, weights[token] == 0) << "token " << token;
    weights[token] /= total;
  }
  EXPECT_THAT(frequencies, Pointwise(DoubleNear(0.01), weights));
}

TEST(Sampler, PresenceAndFrequencyCountTheReplyAlone) {
  const float halving = std::log(2.0F);
  const std::vector<TokenId> history{0, 0, 1, 1, 2};
  expect_frequencies({.temperature = 1, .presence_penalty = halving, .prompt_tokens = 2}, {1, 2, 1, 3},
                     history);
  expect_frequencies({.temperature = 1, .frequency_penalty = halving, .prompt_tokens = 2}, {1, 1, 1, 3},
                     history);
}

TEST(Sampler, ATallyOfAnyStartOfTheHistoryChangesNothing) {
  constexpr int vocabulary = 40;
  constexpr int prompt_tokens = 20;
  test::Random random(2);
  const std::vector<TokenId> history = random.tokens(70, vocabulary);
  const Sampling plain{.repetition_penalty = 1.3F,
                       .presence_penalty = 0.4F,
                       .frequency_penalty = 0.2F,
                       .prompt_tokens = prompt_tokens};
  Sampling tallied = plain;
  tallied.tally = {std::span(history).first(prompt_tokens), vocabulary};
  Sampler sampler(vocabulary);
  for (std::size_t counted = prompt_tokens; counted <= history.size(); counted += 5) {
    tallied.tally.catch_up(std::span(history).first(counted));
    // With each token in turn far ahead, its lead shows its penalty.
    for (TokenId token = 0; token < vocabulary; ++token) {
      std::vector<float> logits = random.normal(vocabulary);
      logits[token] = 20;
      float expected = 0;
      float lead = 0;
      ASSERT_EQ(sampler.sample(logits, history, plain, {}, &expected), token);
      ASSERT_EQ(sampler.sample(logits, history, tallied, {}, &lead), token);
      ASSERT_EQ(lead, expected) << counted << ", " << token;
    }
  }
}

TEST(Sampler, SkipsNoTokenThatCouldWin) {
  const auto mix = [](std::uint64_t key, std::uint64_t counter) {
    std::uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
  };
  test::Random random(1);
  Sampler sampler(2100);
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    std::vector<float> logits = random.normal(2100, static_cast<float>(seed % 4));
    for (std::size_t token = 0; token < logits.size(); ++token)
      logits[token] -= static_cast<float>(token * (seed % 3)) / 256;
    const Sampling sampling{.temperature = 0.5F * static_cast<float>(1 + seed % 5), .seed = seed};
    std::vector<double> noisy;
    for (const float logit : logits) {
      const std::uint64_t bits = mix(mix(mix(mix(seed, 0), 0), 0), noisy.size());
      const double uniform = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
      noisy.push_back(logit - sampling.temperature * std::log(-std::log(1 - uniform)));
    }
    const auto best = std::ranges::max_element(noisy) - noisy.begin();
    float lead = 0;
    ASSERT_EQ(sampler.sample(logits, {}, sampling), best);
    ASSERT_EQ(sampler.sample(logits, {}, sampling, {}, &lead), best);
    std::ranges::partial_sort(noisy, noisy.begin() + 2, std::greater{});
    ASSERT_NEAR(lead, noisy[0] - noisy[1], 1e-4);
  }
}

TEST(Sampler, BiasesComeBeforeTopK) {
  expect_frequencies({.temperature = 1, .top_k = 2, .biases = {{0, std::log(5.0F)}, {1, -INFINITY}}},
                     {5, 0, 0, 3});
}

TEST(Sampler, AMaskComesBeforeTopKAndTheLeadIsAmongWhatItAllows) {
  std::vector<float> logits(130);
  std::iota(logits.begin(), logits.end(), 0.0F);
  const std::uint64_t allowed[] = {0b1001, 0, 0};
  Sampler sampler(130);
  float lead = 0;
  EXPECT_EQ(sampler.sample(logits, {}, {}, allowed, &lead), 3);
  EXPECT_EQ(lead, 3);
  EXPECT_EQ(sampler.sample(logits, {}, {.temperature = 5, .top_k = 1}, allowed), 3);
}

TEST(Distribution, RanksTheLargestWithTiesInOrder) {
  std::vector<TokenId> best(3);
  rank_largest(std::vector<float>{1, 5, 2, 5, -INFINITY, 3}, best);
  EXPECT_EQ(best, (std::vector<TokenId>{1, 3, 5}));
}

TEST(Sampler, DrawsFromTheSoftmaxAtItsTemperature) {
  expect_frequencies({.temperature = 0}, {0, 1, 0, 0});
  expect_frequencies({.temperature = 1}, {1, 4, 2, 3});
  expect_frequencies({.temperature = 0.5F}, {1, 16, 4, 9});
  expect_frequencies({.temperature = 1e-42F, .top_p = 0.5F}, {0, 1, 0, 0});
}

TEST(Sampler, EachFilterKeepsWhatItShould) {
  expect_frequencies({.temperature = 1, .top_k = 2}, {0, 4, 0, 3});
  expect_frequencies({.temperature = 1, .top_k = 9}, {1, 4, 2, 3});
  expect_frequencies({.temperature = 1, .top_p = 0.75F}, {0, 4, 2, 3});
  expect_frequencies({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});
  expect_frequencies({.temperature = 1, .min_p = 0.6F}, {0, 4, 0, 3});
}

TEST(Sampler, FiltersSeeWhatTheEarlierOnesLeft) {
  expect_frequencies({.temperature = 0.5F, .top_p = 0.75F}, {0, 16, 0, 9});
  expect_frequencies({.temperature = 1, .top_k = 3, .top_p = 0.75F}, {0, 4, 0, 3});
  expect_frequencies({.temperature = 0.5F, .min_p = 0.3F}, {0, 16, 0, 9});
  expect_frequencies({.temperature = 1, .top_k = 3, .repetition_penalty = 2}, {0, 1.6, 2, 3}, {1, 1});
}

TEST(Sampler, TopPKeepsTheSameTokensAsSortingDoes) {
  std::vector<float> logits(1000);
  for (std::size_t i = 0; i < logits.size(); ++i) logits[i] = static_cast<float>(i * 7919 % 1000) / 200;
  std::vector<double> sorted(logits.begin(), logits.end());
  std::ranges::sort(sorted, std::greater{});
  double total = 0;
  for (const double logit : sorted) total += std::exp(logit);
  Sampler sampler(std::ssize(logits));
  for (const float top_p : {0.004F, 0.1F, 0.5F, 0.9F}) {
    std::size_t needed = 0;
    for (double kept = 0; kept < top_p * total; ++needed) kept += std::exp(sorted[needed]);
    float least = INFINITY;
    for (std::uint64_t seed = 0; seed < 20 * needed && least > sorted[needed]; ++seed)
      least = std::min(least,
                       logits[*sampler.sample(logits, {}, {.temperature = 1, .top_p = top_p, .seed = seed})]);
    EXPECT_EQ(least, sorted[needed - 1]) << top_p;
  }
}

TEST(Sampler, NoiseDiffersByPositionAndByChoice) {
  const std::vector<float> flat(50000);
  Sampler sampler(std::ssize(flat));
  const auto draw = [&](std::size_t position, std::uint64_t choice) {
    return sampler.sample(flat, std::vector<TokenId>(position),
                          {.temperature = 1, .seed = 7, .choice = choice});
  };
  EXPECT_EQ(draw(3, 0), draw(3, 0));
  EXPECT_NE(draw(3, 0), draw(4, 0));
  EXPECT_NE(draw(3, 0), draw(3, 1));
}

TEST(Sampler, TakesTheFirstOfEqualLogitsAndNoneOfBrokenOnes) {
  std::vector<float> logits(200, -INFINITY);
  EXPECT_EQ(find_largest(logits), std::nullopt);
  logits[70] = logits[199] = 2;
  EXPECT_EQ(find_largest(logits), 70);
  for (const float broken : {NAN, INFINITY}) {
    logits[150] = broken;
    EXPECT_EQ(find_largest(logits), std::nullopt);
  }
}

TEST(Sampler, LogSumExpIsAccurate) {
  const std::vector<float> logits = test::Random(1).normal(50003, 8);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  EXPECT_NEAR(log_sum_exp(logits, logits[find_largest(logits).value()]), std::log(total), 1e-6);
}

TEST(Sampler, RefusesValuesOutOfRange) {
  EXPECT_THAT(test::error_of([] { Sampling{.temperature = NAN}.validate(); }), HasSubstr("temperature"));
  EXPECT_THAT(test::error_of([] { Sampling{.top_p = 1.5F}.validate(); }), HasSubstr("top-p"));
  EXPECT_THAT(test::error_of([] { Sampling{.repetition_penalty = 0}.validate(); }), HasSubstr("penalty"));
}

TEST(StopStrings, HoldBackOnlyWhatMayStartOne) {
  StopStrings stops({"END"});
  EXPECT_EQ(stops.push("done"), "done");
  EXPECT_EQ(stops.push(" EN"), " ");
  EXPECT_EQ(stops.push("D and more"), "");
  EXPECT_TRUE(stops.stopped());

  StopStrings unfinished({"END"});
  EXPECT_EQ(unfinished.push("the EN"), "the ");
  EXPECT_EQ(unfinished.push("EN"), "EN");
  EXPECT_EQ(unfinished.finish(), "EN");
  EXPECT_FALSE(unfinished.stopped());
}

TEST(StopStrings, TheEarliestMatchWins) { EXPECT_EQ(StopStrings({"cd", "abc"}).push("xabcd"), "x"); }

}  // namespace
}  // namespace pestle::engine
