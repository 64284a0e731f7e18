#include "engine/timestamp_rules.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>

#include "engine/distribution.hpp"

namespace pestle::engine {
namespace {

void ban_range(std::span<float> logits, std::int64_t first, std::int64_t end) {
  end = std::min(end, std::ssize(logits));
  if (first < end)
    std::fill(logits.begin() + first, logits.begin() + end, -std::numeric_limits<float>::infinity());
}

/// The chance of a pause is spread over many neighbouring times, so they compete with the text as one.
bool is_timestamp_due(std::span<const float> text, std::span<const float> times) {
  const std::optional<TokenId> time = find_largest(times);
  const std::optional<TokenId> word = find_largest(text);
  return time && word && log_sum_exp(times, times[*time]) > text[*word];
}

}  // namespace

void restrict_timestamps(std::span<float> logits, std::span<const TokenId> reply,
                         const TimestampRules& rules) {
  const std::int64_t all = std::ssize(logits);
  if (rules.first >= all) return;
  const auto is_time = [&](TokenId token) { return token >= rules.first; };
  if (reply.empty()) {
    ban_range(logits, 0, rules.first);
    return ban_range(logits, rules.first + std::min(rules.latest_at_start, all) + 1, all);
  }
  ban_range(logits, rules.first - 1, rules.first);
  const bool opens_phrase = is_time(reply.back()) && (reply.size() == 1 || is_time(reply[reply.size() - 2]));
  const bool closes_phrase = is_time(reply.back()) && !opens_phrase;
  if (opens_phrase) return ban_range(logits, rules.first, all);
  if (closes_phrase) ban_range(logits, 0, rules.end_of_text);
  const auto backwards = reply | std::views::reverse;
  if (const auto latest = std::ranges::find_if(backwards, is_time); latest != backwards.end())
    ban_range(logits, rules.first, *latest + (closes_phrase ? 0 : 1));
  if (is_timestamp_due(logits.first(rules.first), logits.subspan(rules.first)))
    ban_range(logits, 0, rules.first);
}

}  // namespace pestle::engine
