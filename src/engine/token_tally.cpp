#include "engine/token_tally.hpp"

#include <algorithm>

namespace pestle::engine {

TokenTally::TokenTally(std::span<const TokenId> prompt, std::int64_t most_entries)
    : counted_(std::ssize(prompt)) {
  std::vector<TokenId> sorted(prompt.begin(), prompt.end());
  std::ranges::sort(sorted);
  entries_.reserve(most_entries);
  for (const TokenId token : sorted) {
    if (entries_.empty() || entries_.back().token != token) entries_.push_back({token, 0});
  }
}

void TokenTally::catch_up(std::span<const TokenId> history) {
  for (const TokenId token : history.subspan(counted_)) {
    auto place = std::ranges::lower_bound(entries_, token, {}, &Entry::token);
    if (place == entries_.end() || place->token != token) place = entries_.insert(place, {token, 0});
    ++place->in_reply;
  }
  counted_ = std::ssize(history);
}

}  // namespace pestle::engine
