// The merge rules of byte-pair encoding, and their application to a word.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::text {

class MergeTable {
 public:
  /// Merges of lower rank are made first.
  using Rank = std::uint32_t;
  static constexpr Rank no_merge = std::numeric_limits<Rank>::max();

  /// There is room for `capacity` calls of `add`.
  explicit MergeTable(std::size_t capacity);

  /// Adds the merge of the next rank. A pair that is added twice keeps its later rank.
  void add(TokenId left, TokenId right, TokenId merged);
  Rank rank(TokenId left, TokenId right) const { return slots_[probe(left, right)].rank; }
  TokenId result(Rank rank) const { return results_[rank]; }

 private:
  struct Slot {
    TokenId left = 0;
    TokenId right = 0;
    Rank rank = no_merge;
  };

  std::size_t probe(TokenId left, TokenId right) const;

  std::vector<Slot> slots_;
  std::vector<TokenId> results_;
};

/// Merges the best pair of a word, the leftmost among equals, until no pair is left.
class Merger {
 public:
  explicit Merger(const MergeTable& table) : table_(table) {}

  /// Works in place, and returns how many of `symbols` remain.
  std::size_t merge(std::span<TokenId> symbols);

 private:
  struct Link {
    std::uint32_t previous;
    std::uint32_t next;
    /// That of this symbol and the next.
    MergeTable::Rank rank;
  };

  std::size_t merge_by_scanning(std::span<TokenId> symbols) const;
  std::size_t merge_by_heap(std::span<TokenId> symbols);

  const MergeTable& table_;
  std::vector<Link> links_;
  /// Each entry is a rank, then a position.
  std::vector<std::uint64_t> heap_;
};

}  // namespace pestle::text
