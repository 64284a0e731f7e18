// Gives sequences their pages, shared where they start with the same tokens.
//
// What is shared is whole pages, the whole of an earlier prompt, or that with all of its reply. If any prefix
// were, a client could guess another's prompt a token at a time, from the counts or from the delay.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/memory/page_pool.hpp"
#include "engine/sequence.hpp"

namespace pestle::engine {

/// The first place from `position` on up to which others can reuse what `sequence` is computing.
std::int64_t next_shared_end(const Sequence& sequence, std::int64_t position);

class PrefixCache {
 public:
  explicit PrefixCache(const Capacity& capacity);

  PagePool& pool() { return pool_; }
  const PagePool& pool() const { return pool_; }

  /// Lets others find the settled tokens that the sequence has cached. They must have been computed by now.
  void publish(Sequence& sequence);
  /// The same for a sequence that has ended, whose prompt and reply are then found as a whole.
  void publish_last(Sequence& sequence);
  /// Lets go of the window parts that no token will see again. Call it after `publish`.
  void slide_window(Sequence& sequence);
  /// Skips the sequence ahead over whole pages that are cached already.
  void share_whole_pages(Sequence& sequence);

  /// Whether there are pages for `length` tokens, and window parts for those that one step can take.
  bool fits(const Sequence& sequence, std::int64_t length) const;
  /// Takes them.
  void extend(Sequence& sequence, std::int64_t length);
  /// Takes them, and skips ahead to an end within a page: as the sequence will write to that one, it
  /// gets a copy.
  void reserve(Sequence& sequence, std::int64_t length);
  void release(Sequence& sequence);

  /// What `reserve` asked for. The copies must be made in order, before anything else writes to a page.
  std::span<const FrameCopy> copies() const { return copies_; }
  void forget_copies() { copies_.clear(); }

 private:
  void publish_end(Sequence& sequence, std::int64_t end);
  std::int64_t first_window_page(std::int64_t tokens) const;
  std::int64_t end_of_window(const Sequence& sequence, std::int64_t length) const;
  void release_window_before(Sequence& sequence, std::int64_t index);
  void release_window_from(Sequence& sequence, std::int64_t index);
  void extend_window(Sequence& sequence, std::int64_t end);
  std::int64_t count_whole_pages(const Sequence& sequence) const;
  PagePool::Match find_next(const Sequence& sequence) const;
  void replace_page(Sequence& sequence, std::int64_t index, PageId page);

  PagePool pool_;
  std::int64_t window_;
  std::int64_t pages_ahead_;
  std::vector<FrameCopy> copies_;
};

}  // namespace pestle::engine
