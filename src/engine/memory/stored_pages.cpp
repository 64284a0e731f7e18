// The half of `SequenceMemory` that deals with a `PageStore`.
//
// A sequence that is restored takes blank pages and skips to their end, as if a long step were under way.
// Once the store has filled them, it publishes them like any that it has computed.
#include <algorithm>

#include "engine/memory/sequence_memory.hpp"

namespace pestle::engine {

bool SequenceMemory::uses_store(const Sequence& sequence) const {
  return store_ != nullptr && sequence.sharing.is_on && sequence.sharing.stored_salt;
}

void SequenceMemory::save_pages(Sequence& sequence, std::int64_t first_new) {
  if (!uses_store(sequence) || sequence.prompt_length < least_stored_prompt) return;
  for (std::int64_t& index = sequence.stored.saved; index < sequence.published / device::page_tokens;
       ++index) {
    for (const Part part : {Part::lasting, Part::window, Part::checkpoint}) {
      if (part != Part::checkpoint || states_.is_landmark(sequence, index + 1))
        store_->save(sequence, {index, part}, index >= first_new);
    }
  }
}

/// Checkpoints are large, so those that a reply passes on its way are not saved.
void SequenceMemory::save_last_checkpoints(Sequence& sequence) {
  const std::int64_t end = sequence.stored.saved;
  const std::int64_t first_of_reply = (sequence.prompt_length - 1) / device::page_tokens;
  for (std::int64_t index = std::max(first_of_reply, end - RecurrentStates::reply_checkpoints); index < end;
       ++index) {
    if (!states_.is_landmark(sequence, index + 1)) store_->save(sequence, {index, Part::checkpoint}, true);
  }
}

bool SequenceMemory::can_restore(Sequence& sequence) {
  const std::int64_t held = std::ssize(sequence.pages);
  const std::int64_t limit = std::min(sequence.skip_limit() / device::page_tokens, sequence.stored.limit);
  // One that has pages of its own to write to has begun to compute.
  if (!uses_store(sequence) || held * device::page_tokens != sequence.cached || limit <= held) return false;
  std::optional<std::int64_t>& found = sequence.stored.found;
  if (!found || *found > limit) {
    found = count_whole_pages(sequence, limit, [&](PagePart which) { return store_->has(sequence, which); });
  }
  return *found > held;
}

/// The pages whose window parts it lacks, to go on from the last that the store has.
Range SequenceMemory::window_to_restore(const Sequence& sequence) const {
  const std::int64_t end = sequence.stored.found.value();
  return {std::max(first_window_page(end * device::page_tokens), sequence.window.end), end};
}

bool SequenceMemory::fits_restored(const Sequence& sequence) const {
  return pool_.can_take(pages_for(sequence.length()) - std::ssize(sequence.pages),
                        window_to_restore(sequence).size() * window_groups_ + states_.checkpoint_frames());
}

void SequenceMemory::start_restoring(Sequence& sequence) {
  const Range window = window_to_restore(sequence);
  const std::int64_t count = window.end;
  // A bad file means starting again. These come first so that the many others are read twice at most.
  std::vector<PagePart> parts{{count - 1, Part::checkpoint}};
  for (std::int64_t index = window.begin; index < count; ++index) parts.push_back({index, Part::window});
  while (std::ssize(sequence.pages) < count) {
    parts.push_back({std::ssize(sequence.pages), Part::lasting});
    sequence.pages.push_back(pool_.take());
  }
  skip_pages(sequence, count);
  restoring_ = &sequence;
  store_->start_restoring(sequence, parts);
}

void SequenceMemory::go_on_restoring() {
  if (restoring_ == nullptr) return;
  const std::optional<PageStore::Outcome> outcome = store_->restore_some();
  if (!outcome) return;
  Sequence& sequence = *restoring_;
  stop_restoring();
  if (outcome->bad_page) {
    sequence.stored.limit = *outcome->bad_page;
    return release(sequence);
  }
  publish(sequence);
}

void SequenceMemory::wait_for_store() {
  if (restoring_ != nullptr) store_->wait();
}

void SequenceMemory::stop_restoring() {
  store_->stop_restoring();
  restoring_ = nullptr;
}

}  // namespace pestle::engine
