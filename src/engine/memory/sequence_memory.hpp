// Owns all that a sequence keeps between steps: pages of keys and values, windows and recurrent state. It is
// shared where sequences start with the same tokens.
//
// What is shared is whole pages, the whole of an earlier prompt, or that with all of its reply. If any prefix
// were, a client could guess another's prompt a token at a time, from the counts or from the delay.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/function_ref.hpp"
#include "engine/memory/page_pool.hpp"
#include "engine/memory/page_store.hpp"
#include "engine/memory/recurrent_states.hpp"
#include "engine/sequence.hpp"

namespace pestle::engine {

class SequenceMemory {
 public:
  /// A shorter prompt is soon computed again, and is not worth its room in a store.
  static constexpr std::int64_t least_stored_prompt = 256;

  explicit SequenceMemory(const Capacity& capacity);
  SequenceMemory(const SequenceMemory&) = delete;
  SequenceMemory& operator=(const SequenceMemory&) = delete;

  PagePool& pool() { return pool_; }
  const PagePool& pool() const { return pool_; }

  /// `marks` are the positions in its prompt where a message begins or ends.
  void begin(Sequence& sequence, std::span<const std::int64_t> marks);
  /// Skips ahead over whole pages, to the furthest place that every kind of memory still has.
  void resume(Sequence& sequence);
  /// The first place from `position` on up to which others can reuse what `sequence` is computing.
  std::int64_t next_shared_end(const Sequence& sequence, std::int64_t position) const;

  /// Takes the pages that its source lacks, which must then be encoded before the step.
  void reserve_source(Sequence& sequence);

  /// Whether there is memory for `length` tokens, with window parts for those that one step can take.
  bool fits(const Sequence& sequence, std::int64_t length) const;
  /// Takes it.
  void extend(Sequence& sequence, std::int64_t length);
  /// Takes it, and skips ahead to an end within a page: as the sequence will write to that one, it
  /// gets a copy.
  void reserve(Sequence& sequence, std::int64_t length);
  /// How many tokens the memory that it holds lets it have after the next step.
  std::int64_t reach(const Sequence& sequence) const;
  /// Adds its tokens up to `end` to a step.
  void add_to(Batch& batch, Sequence& sequence, std::int64_t end);

  /// Lets others find its settled tokens, which must have been computed by now, and lets go of what no token
  /// will read again.
  void commit(Sequence& sequence);
  /// Lets a fork of it find all that it has cached.
  void publish_all(Sequence& sequence);
  void release(Sequence& sequence);
  /// Releases a sequence that has ended, whose prompt and reply can then be found as a whole.
  void finish(Sequence& sequence);

  /// What `reserve` asked for. The copies must be made in order, before anything else writes to a page.
  std::span<const FrameCopy> copies() const { return copies_; }
  void forget_copies() { copies_.clear(); }

  /// Before any sequence. From then on `commit` saves whole pages there.
  void use_store(std::unique_ptr<PageStore> store) { store_ = std::move(store); }
  /// Whether the store would take a sequence further than `resume` has.
  bool can_restore(Sequence& sequence);
  /// If so, whether there is memory for that.
  bool fits_restored(const Sequence& sequence) const;
  /// Takes it, and skips ahead. The sequence must not be planned while it is the one that is `restoring`.
  void start_restoring(Sequence& sequence);
  /// Null if there is none.
  const Sequence* restoring() const { return restoring_; }
  /// Takes what the store has ready. If it fails, the sequence is released, and can try for fewer pages.
  void go_on_restoring();
  void wait_for_store();

 private:
  void find_source(Sequence& sequence);
  void release_source(Sequence& sequence);
  void publish(Sequence& sequence);
  void publish_end(Sequence& sequence, std::int64_t end);
  std::int64_t first_window_page(std::int64_t tokens) const;
  std::int64_t end_of_window(const Sequence& sequence, std::int64_t length) const;
  void release_window_before(Sequence& sequence, std::int64_t index);
  void release_window_from(Sequence& sequence, std::int64_t index);
  void extend_window(Sequence& sequence, std::int64_t end);
  std::int64_t count_whole_pages(Sequence& sequence, std::int64_t limit,
                                 FunctionRef<bool(PagePart)> has) const;
  void skip_pages(Sequence& sequence, std::int64_t count);
  PagePool::Match find_next(const Sequence& sequence) const;
  void replace_page(Sequence& sequence, std::int64_t index, PageId page);
  bool uses_store(const Sequence& sequence) const;
  void save_pages(Sequence& sequence, std::int64_t first_new);
  void save_last_checkpoints(Sequence& sequence);
  Range window_to_restore(const Sequence& sequence) const;
  void stop_restoring();

  PagePool pool_;
  RecurrentStates states_;
  std::int64_t window_groups_;
  std::int64_t window_;
  std::int64_t pages_ahead_;
  std::vector<FrameCopy> copies_;
  std::unique_ptr<PageStore> store_;
  Sequence* restoring_ = nullptr;
};

}  // namespace pestle::engine
