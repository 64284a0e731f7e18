// Decides which tokens go in each step, and which pages hold them. It touches no tensor.
//
// There is no prefill phase and no decode phase: each sequence catches up with its tokens under one budget.
// Pages go to the oldest sequences first, so the oldest always advances and nobody starves.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/memory/sequence_memory.hpp"

namespace pestle::engine {

/// Whose logits a row of a step's result holds.
struct Output {
  Sequence* sequence = nullptr;
  std::int64_t position = 0;
};

/// Only `add` and `fork` allocate, and a store.
class Scheduler {
 public:
  /// Beside replies, a step has at most `mixed_tokens` tokens of prompts, so that the replies keep coming.
  explicit Scheduler(const Capacity& capacity, std::int64_t mixed_tokens = 64);

  /// The most tokens that one sequence can have, or each of several that must all be in memory at once.
  std::int64_t max_length(int together = 1) const {
    Capacity share = capacity_;
    // They have one source.
    share.pages = (share.pages - pages_for(std::exchange(share.source_context, 0))) / together;
    return share.longest_sequence() * device::page_tokens;
  }
  /// The most tokens of one sequence that a step is sure to have room for.
  std::int64_t max_piece() const {
    return std::min(capacity_.tokens, capacity_.pages_ahead() * device::page_tokens);
  }
  /// The most sequences in one step. Further ones only wait, and slow the planning.
  std::int64_t width() const { return std::min(capacity_.tokens, capacity_.outputs); }

  /// Before any sequence.
  void use_store(std::unique_ptr<PageStore> store) { memory_.use_store(std::move(store)); }
  /// After a plan with nothing in it, so that the caller does not spin while a sequence is restored.
  void wait_for_store() { memory_.wait_for_store(); }

  /// Adds a sequence that will grow to `final_length` tokens at most.
  Sequence& add(std::span<const TokenId> tokens, std::int64_t first_output, std::int64_t final_length,
                const Sharing& sharing = {}, std::span<const std::int64_t> marks = {},
                std::shared_ptr<const Source> source = nullptr, PictureRuns pictures = {});
  /// Adds a sequence as old as `parent`, with its tokens and one more.
  Sequence& fork(Sequence& parent, TokenId token);
  /// Its pages can still be found, until they are needed.
  void finish(Sequence& sequence);

  /// Chooses the next step's tokens. Older sequences evict younger ones if pages run out. It leaves
  /// work for `depth` steps that are under way together.
  void plan(int depth = 1);
  /// The sequences that the plan has tokens of, oldest first.
  std::span<Sequence* const> planned() const { return planned_; }
  /// To be made before any planned token is computed.
  std::span<const FrameCopy> copies() const { return memory_.copies(); }
  /// Those whose sources are to be encoded after the copies, and before any planned token is computed.
  std::span<Sequence* const> encodings() const { return encodings_; }
  std::int64_t spare_rows() const { return std::min(spare_.tokens, spare_.outputs); }
  /// Extends a sequence that is planned to its end, if the step has room and a page is free.
  bool add_guess(Sequence& sequence, TokenId token);

  /// The planned step, which counts as done.
  const Batch& take_batch();
  std::span<const Output> outputs() const { return outputs_; }

  PagePool& pool() { return memory_.pool(); }
  const PagePool& pool() const { return memory_.pool(); }
  std::int64_t preemptions() const { return preemptions_; }

 private:
  using Sequences = std::list<Sequence>;

  void admit(std::int64_t most_replies);
  bool follows_another(const Sequence& sequence) const;
  bool make_room(Sequences::iterator sequence, FunctionRef<bool()> fits);
  void share_out_tokens(std::int64_t most_prompt_tokens);
  std::int64_t grant(Sequence& sequence, std::int64_t most);

  Capacity capacity_;
  std::int64_t mixed_tokens_;
  SequenceMemory memory_;
  Sequences sequences_;
  std::vector<Sequence*> planned_;
  std::vector<Sequence*> encodings_;
  Capacity spare_;  ///< What the plan leaves of the capacity.
  Batch batch_;
  std::vector<Output> outputs_;
  std::int64_t preemptions_ = 0;
};

}  // namespace pestle::engine
