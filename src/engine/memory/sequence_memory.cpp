#include "engine/memory/sequence_memory.hpp"

#include <algorithm>
#include <utility>

namespace pestle::engine {
namespace {

using device::page_tokens;

/// Long sequences have a tree of their own.
constexpr PageId long_root = no_page - 1;

Parent parent_of(const Sequence& sequence, std::int64_t index) {
  // Different pictures have equal tokens, so their content goes in the salt, from the page where each starts.
  const Digest pictures = sequence.pictures.key_before((index + 1) * page_tokens);
  const std::uint64_t salt = sequence.sharing.salt ^ first_word(pictures);
  if (index > 0) return {sequence.pages[index - 1], salt};
  return {sequence.is_long ? long_root : no_page, salt};
}

/// The tokens before `end` that belong in a page.
std::span<const TokenId> tokens_of(const Sequence& sequence, std::int64_t index, std::int64_t end) {
  const std::int64_t first = index * page_tokens;
  return std::span(sequence.tokens).subspan(first, std::min<std::int64_t>(page_tokens, end - first));
}

void skip_to(Sequence& sequence, std::int64_t position) {
  if (!sequence.started) sequence.reused = position;
  sequence.cached = position;
}

/// Whether making the copies in order would write over one's source.
bool overlap(std::span<const FrameCopy> copies) {
  for (; !copies.empty(); copies = copies.subspan(1)) {
    if (std::ranges::count(copies.subspan(1), copies.front().to, &FrameCopy::from) > 0) return true;
  }
  return false;
}

}  // namespace

SequenceMemory::SequenceMemory(const Capacity& capacity)
    : pool_(capacity),
      states_(pool_, capacity.shape),
      window_groups_(capacity.shape.window_groups),
      window_(capacity.shape.window),
      pages_ahead_(capacity.pages_ahead()) {
  copies_.reserve(capacity.outputs * capacity.shape.groups());
}

void SequenceMemory::begin(Sequence& sequence, std::span<const std::int64_t> marks) {
  states_.begin(sequence, marks);
  // At once, or the sequences ahead of it might take those pages for blank.
  resume(sequence);
}

std::int64_t SequenceMemory::next_shared_end(const Sequence& sequence, std::int64_t position) const {
  std::int64_t pages = pages_for(position);
  if (!states_.exist() && position <= sequence.prompt_length)
    return std::min(pages * page_tokens, sequence.prompt_length);
  while (states_.exist() && !states_.is_landmark(sequence, pages)) ++pages;
  return pages * page_tokens;
}

void SequenceMemory::publish(Sequence& sequence) {
  const std::int64_t end = std::min(sequence.cached, sequence.settled());
  if (!sequence.sharing.is_on) return;
  while (sequence.published < end) {
    std::int64_t next = std::min(round_up(sequence.published + 1, page_tokens),
                                 next_shared_end(sequence, sequence.published + 1));
    // Its copy of a page keeps that end, so a start that is in use outlives the page that first had it.
    if (sequence.found_end > sequence.published) next = std::min(next, sequence.found_end);
    if (next <= end) publish_end(sequence, next);
    sequence.published = std::min(next, end);
  }
}

void SequenceMemory::finish(Sequence& sequence) {
  if (&sequence == restoring_) return release(sequence);
  const std::int64_t earlier_pages = sequence.published / page_tokens;
  publish(sequence);
  save_pages(sequence, earlier_pages);
  save_last_checkpoints(sequence);
  if (sequence.published > sequence.prompt_length && !states_.exist())
    publish_end(sequence, sequence.published);
  release(sequence);
}

void SequenceMemory::publish_all(Sequence& sequence) {
  commit(sequence);
  if (sequence.published > 0 && !states_.exist()) publish_end(sequence, sequence.published);
}

void SequenceMemory::publish_end(Sequence& sequence, std::int64_t end) {
  const std::int64_t index = (end - 1) / page_tokens;
  PageId& page = sequence.pages[index];
  page = pool_.publish(page, parent_of(sequence, index), tokens_of(sequence, index, end));
}

/// For a sequence that has `tokens` cached, and may yet compute the last of them again.
std::int64_t SequenceMemory::first_window_page(std::int64_t tokens) const {
  return window_ == 0 ? 0 : std::max<std::int64_t>(0, tokens - window_) / page_tokens;
}

std::int64_t SequenceMemory::end_of_window(const Sequence& sequence, std::int64_t length) const {
  return std::min(pages_for(length), sequence.cached / page_tokens + 1 + pages_ahead_);
}

void SequenceMemory::commit(Sequence& sequence) {
  if (&sequence == restoring_) return;
  const std::int64_t earlier_pages = sequence.published / page_tokens;
  publish(sequence);
  save_pages(sequence, earlier_pages);
  // It was set back further than its window or its state can go, as when nothing is to be cached.
  if (first_window_page(sequence.cached + 1) < sequence.window.begin ||
      sequence.cached < sequence.state.position)
    return release(sequence);
  release_window_before(sequence, first_window_page(std::min(sequence.cached, sequence.settled())));
  states_.settle(sequence);
  if (sequence.published / page_tokens > earlier_pages) states_.renew_landmarks(sequence);
}

void SequenceMemory::release_window_before(Sequence& sequence, std::int64_t index) {
  Range& window = sequence.window;
  for (; window.begin < std::min(index, window.end); ++window.begin)
    pool_.release(sequence.pages[window.begin], Part::window);
  if (window.begin < index) window = {index, index};
}

void SequenceMemory::release_window_from(Sequence& sequence, std::int64_t index) {
  Range& window = sequence.window;
  while (window.end > std::max(index, window.begin))
    pool_.release(sequence.pages[--window.end], Part::window);
}

void SequenceMemory::extend_window(Sequence& sequence, std::int64_t end) {
  while (sequence.window.end < end) pool_.hold(sequence.pages[sequence.window.end++], Part::window);
}

void SequenceMemory::replace_page(Sequence& sequence, std::int64_t index, PageId page) {
  pool_.hold(page);
  release_window_from(sequence, index);
  if (index == std::ssize(sequence.pages)) {
    sequence.pages.push_back(page);
  } else {
    pool_.release(std::exchange(sequence.pages[index], page));
  }
}

/// The furthest that up to `limit` pages lead to a place where there is the whole window and the state too.
/// `has` is asked of each page in turn, its lasting part first.
std::int64_t SequenceMemory::count_whole_pages(Sequence& sequence, std::int64_t limit,
                                               FunctionRef<bool(PagePart)> has) const {
  std::int64_t count = sequence.cached / page_tokens;
  std::int64_t unbroken_from = 0;
  for (std::int64_t index = count; index < limit && has({index, Part::lasting}); ++index) {
    if (!has({index, Part::window})) unbroken_from = index + 1;
    sequence.state.fork = index + 1;
    const bool has_state = !states_.exist() || has({index, Part::checkpoint});
    if (has_state && first_window_page((index + 1) * page_tokens) >= unbroken_from) count = index + 1;
  }
  return count;
}

void SequenceMemory::resume(Sequence& sequence) {
  find_source(sequence);
  const std::int64_t limit = sequence.skip_limit();
  Parent parent = parent_of(sequence, sequence.cached / page_tokens);
  const std::int64_t count = count_whole_pages(sequence, limit / page_tokens, [&](PagePart which) {
    if (which.part != Part::lasting) return pool_.has(parent.page, which.part);
    const PagePool::Match match = pool_.find(parent, tokens_of(sequence, which.index, limit));
    parent.page = match.page;
    return match.tokens == page_tokens;
  });
  const std::int64_t position = count * page_tokens;
  if (position <= sequence.cached) return;
  for (std::int64_t index = sequence.cached / page_tokens; index < count; ++index) {
    replace_page(sequence, index,
                 pool_.find(parent_of(sequence, index), tokens_of(sequence, index, position)).page);
  }
  sequence.published = position;
  skip_pages(sequence, count);
}

/// To the end of so many pages, which it holds.
void SequenceMemory::skip_pages(Sequence& sequence, std::int64_t count) {
  release_window_before(sequence, first_window_page(count * page_tokens));
  extend_window(sequence, count);
  skip_to(sequence, count * page_tokens);
  states_.resume(sequence, count);
}

/// A page to stand in for the one that the sequence is to write next, if one gets it further. Tokens beyond
/// the limit of its skipping have to match as well.
PagePool::Match SequenceMemory::find_next(const Sequence& sequence) const {
  if (sequence.skip_limit() <= sequence.cached || states_.exist()) return {};
  const std::int64_t index = sequence.cached / page_tokens;
  PagePool::Match match =
      pool_.find(parent_of(sequence, index), tokens_of(sequence, index, sequence.settled()));
  match.can_continue &= index * page_tokens + match.tokens <= sequence.skip_limit();
  const bool helps = match.tokens > sequence.cached % page_tokens && pool_.has(match.page, Part::window);
  return helps ? match : PagePool::Match{};
}

bool SequenceMemory::fits(const Sequence& sequence, std::int64_t length) const {
  const std::int64_t windows =
      std::max<std::int64_t>(0, end_of_window(sequence, length) - sequence.window.end);
  return pool_.can_take(std::max<std::int64_t>(0, pages_for(length) - std::ssize(sequence.pages)) +
                            sequence.missing_source_pages(),
                        windows * window_groups_ + states_.missing_frames(sequence));
}

std::int64_t SequenceMemory::reach(const Sequence& sequence) const {
  return std::min(sequence.window.end * page_tokens, states_.reach(sequence));
}

void SequenceMemory::add_to(Batch& batch, Sequence& sequence, std::int64_t end) {
  sequence.add_to(batch, {sequence.cached, end}, sequence.first_output, pool_);
  states_.plan_stores(sequence, batch);
}

void SequenceMemory::extend(Sequence& sequence, std::int64_t length) {
  while (std::ssize(sequence.pages) < pages_for(length)) sequence.pages.push_back(pool_.take());
  extend_window(sequence, end_of_window(sequence, length));
  states_.reserve(sequence);
}

void SequenceMemory::reserve(Sequence& sequence, std::int64_t length) {
  const std::int64_t index = sequence.cached / page_tokens;
  const PagePool::Match match = find_next(sequence);
  const std::size_t first_copy = copies_.size();
  if (match.can_continue) {
    replace_page(sequence, index, match.page);
    extend_window(sequence, index + 1);
  } else if (match.tokens > 0) {
    for (const FrameId frame : pool_.frames(match.page)) copies_.push_back({.from = frame});
  }
  // This may take the very frames that matched, whose bytes are still there.
  extend(sequence, length);
  const std::span copies = std::span(copies_).subspan(first_copy);
  for (std::size_t group = 0; group < copies.size(); ++group)
    copies[group].to = pool_.frames(sequence.pages[index])[group];
  if (overlap(copies)) return copies_.resize(first_copy);
  if (match.tokens == 0) return;
  sequence.found_end = index * page_tokens + match.tokens;
  skip_to(sequence, std::min(sequence.found_end, sequence.skip_limit()));
}

void SequenceMemory::release(Sequence& sequence) {
  if (&sequence == restoring_) stop_restoring();
  sequence.stored = {.limit = sequence.stored.limit};
  states_.release(sequence);
  for (; !sequence.pages.empty(); sequence.pages.pop_back()) {
    release_window_from(sequence, std::ssize(sequence.pages) - 1);
    pool_.release(sequence.pages.back());
  }
  release_source(sequence);
  sequence.window = {};
  skip_to(sequence, 0);
  sequence.published = sequence.found_end = 0;
}

}  // namespace pestle::engine
