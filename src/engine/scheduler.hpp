// Decides which tokens go in each step, and which pages hold them. It touches no tensor.
//
// There is no prefill phase and no decode phase: each sequence catches up with its tokens under one budget.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "engine/batch.hpp"
#include "engine/page_pool.hpp"

namespace pestle::engine {

struct Sequence {
  std::vector<TokenId> tokens;
  /// Logits are wanted from this position on.
  std::int64_t first_output = 0;
  /// How many tokens have their keys and values in `pages`.
  std::int64_t cached = 0;
  std::vector<std::int32_t> pages;
};

/// Whose logits a row of a step's result holds.
struct Output {
  Sequence* sequence = nullptr;
  std::int64_t position = 0;
};

class Scheduler {
 public:
  explicit Scheduler(const Capacity& capacity);

  /// The most tokens that one sequence can have.
  std::int64_t max_length() const { return capacity_.pages * device::page_tokens; }

  /// Adds a sequence that will grow to `final_length` tokens at most. It takes over the pages of the finished
  /// sequence that shares the longest prefix with it.
  Sequence& add(std::span<const TokenId> tokens, std::int64_t first_output, std::int64_t final_length);
  /// Its pages stay until they are needed, or until more than `keep_finished` sequences have finished since.
  void finish(const Sequence& sequence);
  void keep_finished(std::size_t count);

  /// The next step, which counts as done. Older sequences go first, and evict younger ones if pages run out.
  const Batch& next_batch();
  std::span<const Output> outputs() const { return outputs_; }

  std::int64_t free_pages() const { return pool_.available(); }

 private:
  using Sequences = std::list<Sequence>;

  void drop_oldest_finished();
  void evict(Sequence& sequence);
  bool make_room(Sequences::iterator sequence, std::int64_t pages);
  void append_to_batch(Sequence& sequence, std::int64_t count);

  Capacity capacity_;
  PagePool pool_;
  Sequences running_;
  Sequences finished_;
  std::size_t keep_finished_ = 1;
  Batch batch_;
  std::vector<Output> outputs_;
};

}  // namespace pestle::engine
