#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::text {

class Matcher;

/// One bit a token, as `TokenFilter::allowed` gives them.
using TokenMask = std::vector<std::uint64_t>;

inline void allow_token(TokenMask& mask, std::uint32_t token) {
  mask[token / 64] |= std::uint64_t{1} << token % 64;
}

inline void allow_tokens(TokenMask& mask, const TokenMask& more) {
  std::transform(mask.begin(), mask.end(), more.begin(), mask.begin(), std::bit_or());
}

/// Tokens by their bytes, so that one refused byte rules out all the tokens that go on from it.
class TokenTrie {
 public:
  using Entry = std::pair<std::string_view, TokenId>;

  TokenTrie() = default;
  /// None may be empty.
  explicit TokenTrie(std::vector<Entry> tokens);

  /// How far a search of the trie has come.
  struct Walk {
    std::size_t node = 0;
    std::vector<std::uint32_t> states;  ///< The matcher's, at each depth.
  };
  Walk walk_from(std::uint32_t state) const { return {0, std::vector(longest_ + 1, state)}; }
  bool has_ended(const Walk& walk) const { return walk.node == nodes_.size(); }

  /// Adds the tokens whose bytes `matcher` takes from the walk's first state, but pauses once the matcher has
  /// worked for more than `steps`. Returns how many nodes it visited.
  std::size_t allow_matches(Matcher& matcher, Walk& walk, TokenMask& mask, std::size_t steps) const;

 private:
  /// In depth-first order, so a walk reads memory forwards.
  struct Node {
    std::uint32_t byte : 8;
    /// Of its parent.
    std::uint32_t depth : 23;
    /// Without one, `token` is some other token: setting no bit there is faster than branching.
    std::uint32_t has_token : 1;
    std::uint32_t token;
    /// The first node that is not below it.
    std::uint32_t end;
  };

  std::vector<Node> nodes_;
  std::size_t longest_ = 0;
};

}  // namespace pestle::text
