#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "engine/disk/sha256.hpp"
#include "engine/memory/page_pool.hpp"
#include "engine/picture_runs.hpp"
#include "engine/source.hpp"

namespace pestle::engine {

/// Which other sequences one shares its pages with.
struct Sharing {
  bool is_on = true;
  std::uint64_t salt = 0;  ///< Theirs must be the same.
  /// The salt of its pages in a `PageStore`. Without one, it neither saves nor restores any.
  std::optional<Digest> stored_salt;

  bool operator==(const Sharing&) const = default;
};

/// What a sequence has of the recurrent layers' memory. A checkpoint goes by the number of pages up to it.
struct RecurrentState {
  /// Whether the latest state is in a checkpoint, and not in `frames`.
  bool is_checkpoint() const {
    return position % device::page_tokens == 0 &&
           std::ranges::count(checkpoints, position / device::page_tokens) > 0;
  }

  /// How many tokens the latest state has read. Any others that are cached are in the journal.
  std::int64_t position = 0;
  std::vector<FrameId> frames;            ///< Of its own state, and then of its journal.
  std::vector<std::int64_t> checkpoints;  ///< Those that it holds.
  std::vector<std::int64_t> landmarks;    ///< Where later prompts are likely to part from this one.
  std::int64_t fork = 0;                  ///< Where this one parts from the earlier ones.
};

/// What a sequence knows of its pages in a `PageStore`.
struct StoredPages {
  std::vector<Digest> keys;                                   ///< Of its first pages.
  std::int64_t saved = 0;                                     ///< How many the store has been given.
  std::optional<std::chrono::system_clock::time_point> used;  ///< When it was given the first.
  std::optional<std::int64_t> found;  ///< How many the store could take it past, once it has been asked.
  /// It has failed to restore this page, and does not try again.
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();
};

struct Sequence {
  std::int64_t length() const { return std::ssize(tokens); }
  std::int64_t settled() const { return length() - guesses; }
  std::int64_t pending() const { return length() - cached; }

  std::int64_t source_length() const { return source ? source->length() : 0; }
  std::int64_t missing_source_pages() const { return pages_for(source_length()) - std::ssize(source_pages); }
  /// Of its prompt. For an encoder-decoder, that is its source.
  std::int64_t reused_tokens() const { return !source ? reused : has_encoded_source ? 0 : source->length(); }

  /// How far it may skip ahead. A token whose logits are wanted has to be computed.
  std::int64_t skip_limit() const {
    return !sharing.is_on || cached > published ? 0 : std::min(first_output, settled() - 1);
  }

  /// Whether all its tokens could be read with no state stored.
  bool fits_journal() const {
    return state.frames.empty() || length() <= state.position + device::journal_tokens;
  }

  /// Adds the tokens at these positions to a step.
  void add_to(Batch& batch, Range positions, std::int64_t first_wanted, const PagePool& pool) const {
    pool.list_frames(source_pages, batch.page_table);
    batch.append(std::span(tokens).first(positions.end), positions.begin, first_wanted);
    batch.long_flags.resize(batch.token_ids.size(), is_long ? 1 : 0);
    pictures.add_to(batch, positions);
    pool.list_frames(std::span(pages).first(pages_for(positions.end)), batch.page_table);
    batch.segments.back().source_tokens = static_cast<std::int32_t>(source_length());
    if (state.frames.empty()) return;
    device::Segment& segment = batch.segments.back();
    const std::span<const FrameId> checkpoint =
        pool.frames(pages[(state.position - 1) / device::page_tokens], Part::checkpoint);
    if (state.position > 0)
      segment.state =
          batch.list(state.is_checkpoint() ? checkpoint : std::span(state.frames).first(checkpoint.size()));
    if (may_guess) segment.journal = batch.list(std::span(state.frames).subspan(checkpoint.size()));
    segment.replayed = static_cast<std::int32_t>(positions.begin - state.position);
  }

  std::vector<TokenId> tokens;
  std::int64_t prompt_length = 0;
  /// How many of the last tokens may yet be taken back. No other sequence gets to see them.
  std::int64_t guesses = 0;
  bool may_guess = false;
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
  RecurrentState state;
  StoredPages stored;
  std::shared_ptr<const Source> source;
  std::vector<PageId> source_pages;
  bool has_encoded_source = false;  ///< It did not find that in the cache.
  PictureRuns pictures;
};

}  // namespace pestle::engine
