// How much an engine can hold.
#pragma once

#include <cstdint>

#include "compiler/plan.hpp"

namespace pestle::engine {

inline std::int64_t pages_for(std::int64_t tokens) { return ceil_div(tokens, device::page_tokens); }

struct Capacity {
  /// With memory for so many whole pages.
  static Capacity of(const compiler::Plan& plan, std::int64_t pages);

  /// What the recurrent layers take for one sequence, in whole pages: its state, its journal and the
  /// checkpoint that it goes on from. For an encoder-decoder, the longest source's pages.
  std::int64_t state_pages() const {
    return ceil_div(2 * shape.state_groups + shape.journal_groups, shape.groups()) +
           pages_for(source_context);
  }
  /// The most that a step's page table holds.
  std::int64_t table_entries() const;
  /// How many pages past its present one a sequence may fill in one step, if it has a sliding window.
  std::int64_t pages_ahead() const;
  /// The most pages that one sequence can have. With a window, that is more than `pages`.
  std::int64_t longest_sequence() const;

  bool is_long(std::int64_t length) const { return short_context > 0 && length > short_context; }

  std::int64_t tokens = 0;  ///< In one step.
  std::int64_t outputs = 0;
  std::int64_t pages = 0;
  /// In one step. It is more than `pages`, since a shared page counts once for each of its sequences.
  std::int64_t page_table = 0;
  compiler::PageShape shape;
  std::int64_t short_context = 0;
  std::int64_t source_context = 0;
  std::int64_t feature_columns = 0;
};

}  // namespace pestle::engine
