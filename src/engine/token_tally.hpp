// Which tokens a history has, so that penalties need not read all of it for each new one.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::engine {

class TokenTally {
 public:
  struct Entry {
    TokenId token;
    std::int32_t in_reply;
  };

  TokenTally() = default;
  /// With room for so many different tokens in all.
  TokenTally(std::span<const TokenId> prompt, std::int64_t most_entries);

  /// Counts the tokens of `history` that follow those counted so far, as the reply's. Allocates nothing.
  void catch_up(std::span<const TokenId> history);

  /// How long a start of the history it stands for.
  std::int64_t counted() const { return counted_; }
  std::span<const Entry> entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;  ///< In the order of their tokens.
  std::int64_t counted_ = 0;
};

}  // namespace pestle::engine
