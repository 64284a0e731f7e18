// The merge rules of byte-pair encoding, and their application to a word.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::text {

struct Merge {
  TokenId left;
  TokenId right;
  TokenId result;
};

class MergeTable {
 public:
  /// Merges of lower rank are made first.
  using Rank = std::uint32_t;
  static constexpr Rank no_merge = std::numeric_limits<Rank>::max();

  /// `merges` are in the order of their ranks. A pair that is listed twice has its later rank.
  explicit MergeTable(std::vector<Merge> merges);

  Rank rank(TokenId left, TokenId right) const { return slots_[probe(left, right)].rank; }
  TokenId result(Rank rank) const { return merges_[rank].result; }

 private:
  struct Slot {
    TokenId left = 0;
    TokenId right = 0;
    Rank rank = no_merge;
  };

  std::size_t home(TokenId left, TokenId right) const;
  std::size_t probe(TokenId left, TokenId right) const;

  std::vector<Merge> merges_;
  std::vector<Slot> slots_;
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
