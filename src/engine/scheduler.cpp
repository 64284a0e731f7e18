#include "engine/scheduler.hpp"

#include <algorithm>

namespace pestle::engine {
namespace {

std::int64_t pages_for(std::int64_t tokens) { return ceil_div(tokens, device::page_tokens); }

}  // namespace

Scheduler::Scheduler(const Capacity& capacity) : capacity_(capacity), pool_(capacity.pages) {
  batch_.token_ids.reserve(capacity.tokens);
  batch_.positions.reserve(capacity.tokens);
  batch_.segments.reserve(capacity.tokens);
  batch_.output_indices.reserve(capacity.outputs);
  batch_.page_table.reserve(capacity.pages);
  outputs_.reserve(capacity.outputs);
}

Sequence& Scheduler::add(std::span<const TokenId> tokens, std::int64_t first_output,
                         std::int64_t final_length) {
  Sequence sequence{.first_output = first_output};
  sequence.tokens.reserve(final_length);
  sequence.tokens.assign(tokens.begin(), tokens.end());
  sequence.pages.reserve(pages_for(final_length));

  const auto shared = [&](const Sequence& other) -> std::int64_t {
    const auto reusable = tokens.first(std::min(first_output, other.cached));
    return std::ranges::mismatch(reusable, other.tokens).in1 - reusable.begin();
  };
  const auto donor = std::ranges::max_element(finished_, {}, shared);
  if (donor != finished_.end()) {
    sequence.cached = shared(*donor);
    pool_.resize(donor->pages, pages_for(sequence.cached));
    sequence.pages.assign(donor->pages.begin(), donor->pages.end());
    finished_.erase(donor);
  }
  return running_.emplace_back(std::move(sequence));
}

void Scheduler::finish(const Sequence& sequence) {
  const auto found =
      std::ranges::find_if(running_, [&](const Sequence& other) { return &other == &sequence; });
  finished_.splice(finished_.end(), running_, found);
  keep_finished(keep_finished_);
}

void Scheduler::keep_finished(std::size_t count) {
  keep_finished_ = count;
  while (finished_.size() > count) drop_oldest_finished();
}

void Scheduler::drop_oldest_finished() {
  evict(finished_.front());
  finished_.pop_front();
}

void Scheduler::evict(Sequence& sequence) {
  pool_.resize(sequence.pages, 0);
  sequence.cached = 0;
}

bool Scheduler::make_room(Sequences::iterator sequence, std::int64_t pages) {
  const auto fits = [&] { return pages - std::ssize(sequence->pages) <= pool_.available(); };
  while (!fits() && !finished_.empty()) drop_oldest_finished();
  for (auto younger = std::prev(running_.end()); !fits() && younger != sequence; --younger) evict(*younger);
  return fits();
}

const Batch& Scheduler::next_batch() {
  batch_.token_ids.clear();
  batch_.positions.clear();
  batch_.output_indices.clear();
  batch_.segments.clear();
  batch_.page_table.clear();
  outputs_.clear();
  for (auto sequence = running_.begin(); sequence != running_.end(); ++sequence) {
    if (std::ssize(batch_.token_ids) == capacity_.tokens || std::ssize(outputs_) == capacity_.outputs) break;
    const std::int64_t end = std::min({std::ssize(sequence->tokens),
                                       sequence->cached + capacity_.tokens - std::ssize(batch_.token_ids),
                                       sequence->first_output + capacity_.outputs - std::ssize(outputs_)});
    if (end <= sequence->cached) continue;
    // Room for all its tokens and not just this step's: a sequence that cannot finish catching up should not
    // start.
    const std::int64_t pages = pages_for(std::ssize(sequence->tokens));
    if (!make_room(sequence, pages)) break;
    pool_.resize(sequence->pages, pages);
    append_to_batch(*sequence, end - sequence->cached);
  }
  return batch_;
}

void Scheduler::append_to_batch(Sequence& sequence, std::int64_t count) {
  const auto narrow = [](auto value) { return static_cast<std::int32_t>(value); };
  batch_.segments.push_back({narrow(batch_.token_ids.size()), narrow(count), narrow(sequence.cached),
                             narrow(batch_.page_table.size())});
  batch_.page_table.insert(batch_.page_table.end(), sequence.pages.begin(), sequence.pages.end());
  for (std::int64_t position = sequence.cached; position < sequence.cached + count; ++position) {
    if (position >= sequence.first_output) {
      batch_.output_indices.push_back(narrow(batch_.token_ids.size()));
      outputs_.push_back({&sequence, position});
    }
    batch_.token_ids.push_back(sequence.tokens[position]);
    batch_.positions.push_back(narrow(position));
  }
  sequence.cached += count;
  // If it is evicted now, catching up again must not repeat its outputs.
  sequence.first_output = std::max(sequence.first_output, sequence.cached);
}

}  // namespace pestle::engine
