// The state of a sequence's recurrent layers.
//
// Unlike keys and values, it cannot be set back to an earlier token. So a copy is kept at the end of some
// pages, as their *checkpoint*, and guesses leave it alone: their inputs go in a *journal*, from which the
// next step replays those that were right.
#pragma once

#include <cstdint>
#include <span>

#include "engine/sequence.hpp"

namespace pestle::engine {

/// Does nothing for a model that has no such layers.
class RecurrentStates {
 public:
  /// A reply may come back with its end trimmed, so the checkpoint before its last is kept too.
  static constexpr std::int64_t reply_checkpoints = 2;

  RecurrentStates(PagePool& pool, const compiler::PageShape& shape) : pool_(pool), shape_(shape) {}

  bool exist() const { return shape_.state_groups > 0; }
  std::int64_t checkpoint_frames() const { return shape_.state_groups; }

  /// `marks` are the positions in its prompt where a message begins or ends.
  void begin(Sequence& sequence, std::span<const std::int64_t> marks) const;
  /// Whether the checkpoint after so many of the sequence's pages is worth keeping for later prompts.
  bool is_landmark(const Sequence& sequence, std::int64_t pages) const;

  /// Goes on from the checkpoint of the last of so many pages.
  void resume(Sequence& sequence, std::int64_t pages);
  std::int64_t missing_frames(const Sequence& sequence) const;
  void reserve(Sequence& sequence);
  /// How many tokens it can have after its next step, for the journal to hold the guesses.
  std::int64_t reach(const Sequence& sequence) const;
  /// Says after which tokens of the batch's last segment the state is stored, and takes checkpoints for that
  /// if there is room.
  void plan_stores(Sequence& sequence, Batch& batch);
  /// Lets go of the checkpoints that the last step wrote or read, but for one that is the latest state.
  void settle(Sequence& sequence);
  /// Makes its landmarks' checkpoints and its latest, and the windows before them, the last to be evicted.
  void renew_landmarks(const Sequence& sequence);
  void release(Sequence& sequence);

 private:
  PagePool& pool_;
  compiler::PageShape shape_;
};

}  // namespace pestle::engine
