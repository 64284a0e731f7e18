// The weights below are log-odds. They were fitted by maximum likelihood, on chat replies that
// granite-4.0-350m wrote at a temperature of 0.7.
#include "engine/speculation/guess_poll.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace pestle::engine {
namespace {

constexpr float logit_weight = 0.29F;
constexpr float fitted_temperature = 0.7F;
/// Sampling noise is known exactly, but the logits that it is added to are not.
constexpr float noise_weight = 0.3F;
/// Of all the tokens that are no candidate.
constexpr float score_of_the_rest = 1.6F;

// The sequence itself.
constexpr std::int64_t searched_tokens = 4096;
constexpr std::int64_t topical_tokens = 160;
constexpr float topical_weight = 0.36F;
constexpr float stutter_weight = -1.2F;
constexpr float repeat_weight = 1.3F;  ///< Times the root of the count.
/// By how many tokens the longest match has.
constexpr std::array match_weights{0.0F, 0.0F, 1.27F, 2.02F, 2.5F, 3.55F};

// The model's own text. These multiply the root of a token's share of what followed.
constexpr float after_token_weight = 1.8F;
constexpr float after_pair_weight = 2.7F;
constexpr float least_habit = 0.3F;

/// The least chance for each level of confidence above the first.
constexpr std::array<float, confidence_levels - 1> least_chances{0.1F, 0.17F, 0.25F, 0.35F,
                                                                 0.5F, 0.7F,  0.87F};

float root_of_share(std::int32_t count, std::int64_t all) {
  return std::sqrt(static_cast<float>(count) / static_cast<float>(all + 1));
}

}  // namespace

GuessPoll::GuessPoll(std::vector<TokenId> text, std::int64_t vocabulary)
    : text_(std::move(text)), numbers_(vocabulary), sightings_(vocabulary) {
  for (std::int32_t place = 1; place + 1 < std::ssize(text_); ++place) {
    if (text_[place] >= 0 && text_[place + 1] >= 0) places_.push_back(place);
  }
  std::ranges::sort(places_, {}, [&](std::int32_t place) { return std::pair(text_[place], place); });
  candidates_.reserve(max_candidates);
  scores_.reserve(max_candidates);
}

void GuessPoll::add(TokenId token, float weight) {
  if (numbers_[token] == 0) {
    if (std::ssize(candidates_) == max_candidates || !draft_->allows(token)) return;
    candidates_.push_back(token);
    scores_.push_back(0);
    numbers_[token] = static_cast<std::int16_t>(candidates_.size());
  }
  scores_[numbers_[token] - 1] += weight;
}

void GuessPoll::add_repeats(std::span<const TokenId> tokens) {
  const auto latest = tokens.last(std::min(tokens.size(), match_weights.size() - 1));
  const auto for_each_match = [&](const auto& action) {
    for (std::int64_t end = std::ssize(tokens) - 1;
         end > std::max<std::int64_t>(0, std::ssize(tokens) - searched_tokens); --end) {
      if (tokens[end - 1] == tokens.back()) action(tokens.first(end), tokens[end]);
    }
  };
  for_each_match([&](std::span<const TokenId> before, TokenId next) {
    const auto length =
        std::mismatch(before.rbegin(), before.rend(), latest.rbegin(), latest.rend()).first - before.rbegin();
    sightings_[next] = {sightings_[next].count + 1,
                        std::max(sightings_[next].longer, static_cast<std::int32_t>(length))};
  });
  for_each_match([&](std::span<const TokenId> /*before*/, TokenId next) {
    const auto [count, longest] = std::exchange(sightings_[next], {});
    if (count > 0)
      add(next, repeat_weight * std::sqrt(static_cast<float>(count)) + match_weights.at(longest));
  });
}

void GuessPoll::add_habits(TokenId before, TokenId last) {
  const auto places =
      std::ranges::equal_range(places_, last, {}, [&](std::int32_t place) { return text_[place]; });
  std::int64_t pairs = 0;
  for (const std::int32_t place : places) {
    Sighting& sighting = sightings_[text_[place + 1]];
    ++sighting.count;
    if (text_[place - 1] != before) continue;
    ++sighting.longer;
    ++pairs;
  }
  for (const std::int32_t place : places) {
    const auto [count, after_pair] = std::exchange(sightings_[text_[place + 1]], {});
    if (count == 0) continue;
    const float weight = after_token_weight * root_of_share(count, std::ssize(places)) +
                         after_pair_weight * root_of_share(after_pair, pairs);
    if (weight >= least_habit) add(text_[place + 1], weight);
  }
}

void GuessPoll::open(const Draft& draft) {
  draft_ = &draft;
  candidates_.clear();
  scores_.clear();
  const std::span<const TokenId> tokens = draft.sequence->tokens;
  const std::span<const TokenId> topical = tokens.last(std::min(std::ssize(tokens), topical_tokens));
  for (const TokenId token : topical) {
    if (numbers_[token] == 0) add(token, topical_weight);
  }
  const TokenId before = tokens[std::max<std::int64_t>(std::ssize(tokens) - 2, 0)];
  add(tokens.back(), stutter_weight);
  if (before != tokens.back()) add(before, stutter_weight);
  add_repeats(tokens);
  add_habits(before, tokens.back());
}

void GuessPoll::close(std::span<const float> logits, Draft& draft) {
  float largest = std::numeric_limits<float>::lowest();
  for (const TokenId token : candidates_) {
    numbers_[token] = 0;
    largest = std::max(largest, logits[token]);
  }
  const float noisiness = noise_weight * std::min(draft.sampling->temperature / fitted_temperature, 2.0F);
  float best = std::numeric_limits<float>::lowest();
  float total = std::exp(score_of_the_rest + noisiness);
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    float score = scores_[i] + logit_weight * (logits[candidates_[i]] - largest);
    if (noisiness > 0)
      score +=
          noisiness * static_cast<float>(draft.sampling->noise(draft.sequence->length(), candidates_[i]));
    total += std::exp(std::min(score, 40.0F));
    if (!(score > best)) continue;
    best = score;
    draft.token = candidates_[i];
  }
  const float chance = std::exp(std::min(best, 40.0F)) / total;
  draft.confidence =
      static_cast<int>(std::ranges::lower_bound(least_chances, chance) - least_chances.begin());
}

}  // namespace pestle::engine
