#pragma once

#include <cstddef>
#include <utility>

#include "text/grammar/matcher.hpp"
#include "text/grammar/token_table.hpp"

namespace pestle::text {

/// Computes the mask of one state a piece at a time, so that other work can be done in between.
class MaskBuilder {
 public:
  MaskBuilder(Matcher& matcher, const TokenTable& tokens, Matcher::State state);

  Matcher::State state() const { return state_; }
  bool is_done() const { return trie_ == nullptr && next_part_ == parts_; }
  /// Does the next piece, which ends soon after the matcher has worked for `steps`. Returns about how many
  /// steps it took besides the matcher's.
  std::size_t advance(std::size_t steps);
  TokenMask take_mask() { return std::move(mask_); }

 private:
  void begin_plain(std::size_t group);
  void begin_walk(const TokenTrie& trie, Matcher::State from);

  Matcher& matcher_;
  const TokenTable& tokens_;
  Matcher::State state_;
  TokenMask mask_;
  /// The parts are each group of plain tokens, the other tokens, and then each special one.
  std::size_t parts_ = plain_groups + 1;
  std::size_t next_part_ = 0;
  const TokenTrie* trie_ = nullptr;  ///< The one that is being walked.
  TokenTrie::Walk walk_;
};

}  // namespace pestle::text
