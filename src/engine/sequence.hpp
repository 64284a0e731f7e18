#pragma once

#include <cstdint>
#include <vector>

#include "engine/memory/page_pool.hpp"

namespace pestle::engine {

/// Which other sequences one shares its pages with.
struct Sharing {
  bool is_on = true;
  std::uint64_t salt = 0;  ///< Theirs must be the same.

  bool operator==(const Sharing&) const = default;
};

struct Sequence {
  std::int64_t length() const { return std::ssize(tokens); }
  std::int64_t settled() const { return length() - guesses; }
  std::int64_t pending() const { return length() - cached; }

  /// Adds the tokens at these positions to a step.
  void add_to(Batch& batch, Range positions, std::int64_t first_wanted, const PagePool& pool) const {
    batch.append(std::span(tokens).first(positions.end), positions.begin, first_wanted);
    batch.token_types.resize(batch.token_ids.size(), is_long ? 1 : 0);
    pool.list_frames(std::span(pages).first(pages_for(positions.end)), batch.page_table);
  }

  std::vector<TokenId> tokens;
  std::int64_t prompt_length = 0;
  /// How many of the last tokens may yet be taken back. No other sequence gets to see them.
  std::int64_t guesses = 0;
  /// Logits are wanted from this position on.
  std::int64_t first_output = 0;
  /// How many tokens have their keys and values in `pages`. It may be lowered as far as `published`.
  std::int64_t cached = 0;
  /// How many of those have been offered to other sequences.
  std::int64_t published = 0;
  /// Where the earlier text that it was found to start with ends.
  std::int64_t found_end = 0;
  /// How many tokens were found, and never had to be computed.
  std::int64_t reused = 0;
  /// How many tokens the planned step takes.
  std::int64_t planned = 0;
  bool started = false;
  bool preempted = false;
  /// A step that is under way will give it its next token. Until then it is neither planned nor evicted.
  bool is_awaited = false;
  /// It cannot take its next token yet, and is not planned until it can.
  bool is_paused = false;
  Sharing sharing;
  /// Whether it has outgrown the plan's `short_context`.
  bool is_long = false;
  std::vector<PageId> pages;
  /// The pages whose window parts it holds.
  Range window;
};

}  // namespace pestle::engine
