#include "engine/scheduler.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

namespace pestle::engine {
namespace {

/// Fewer tokens are computed twice sooner than waited for.
constexpr std::int64_t min_tokens_to_follow = 16;
/// Fewer are bound by reading the weights, and so take no less time.
constexpr std::int64_t min_piece_tokens = 32;

bool is_replying(const Sequence* sequence) { return sequence->pending() == 1; }

}  // namespace

Scheduler::Scheduler(const Capacity& capacity, std::int64_t mixed_tokens)
    : capacity_(capacity), mixed_tokens_(mixed_tokens), memory_(capacity), batch_(capacity) {
  planned_.reserve(capacity.outputs);
  encodings_.reserve(capacity.outputs);
  outputs_.reserve(capacity.outputs);
}

Sequence& Scheduler::add(std::span<const TokenId> tokens, std::int64_t first_output,
                         std::int64_t final_length, const Sharing& sharing,
                         std::span<const std::int64_t> marks, std::shared_ptr<const Source> source,
                         PictureRuns pictures) {
  Sequence sequence{.prompt_length = std::ssize(tokens),
                    .first_output = first_output,
                    .sharing = sharing,
                    .is_long = capacity_.is_long(std::ssize(tokens)),
                    .source = std::move(source),
                    .pictures = std::move(pictures)};
  sequence.source_pages.reserve(sequence.missing_source_pages());
  sequence.tokens.reserve(final_length);
  sequence.tokens.assign(tokens.begin(), tokens.end());
  sequence.pages.reserve(pages_for(final_length));
  Sequence& added = sequences_.emplace_back(std::move(sequence));
  memory_.begin(added, marks);
  return added;
}

Sequence& Scheduler::fork(Sequence& parent, TokenId token) {
  memory_.publish_all(parent);
  std::vector<TokenId> tokens = parent.tokens;
  tokens.push_back(token);
  Sequence& added = add(tokens, parent.length(), static_cast<std::int64_t>(parent.tokens.capacity()),
                        parent.sharing, {}, parent.source, parent.pictures);
  added.prompt_length = parent.prompt_length;
  // Beams wait for each other with their pages held, so no younger sequence may stand between them.
  const auto place = std::ranges::find(sequences_, &parent, [](const Sequence& each) { return &each; });
  sequences_.splice(std::next(place), sequences_, std::prev(sequences_.end()));
  return added;
}

void Scheduler::finish(Sequence& sequence) {
  memory_.finish(sequence);
  sequences_.remove_if([&](const Sequence& other) { return &other == &sequence; });
}

void Scheduler::plan(int depth) {
  memory_.forget_copies();
  planned_.clear();
  encodings_.clear();
  spare_ = capacity_;
  memory_.go_on_restoring();
  for (Sequence& sequence : sequences_) {
    memory_.commit(sequence);
    // From here on, its earlier tokens have other keys too.
    if (capacity_.is_long(sequence.settled()) && !std::exchange(sequence.is_long, true))
      memory_.release(sequence);
  }
  admit(ceil_div(std::ssize(sequences_), depth));
  // A pipeline stands partly idle for its first and last pieces of a prompt, so those should be short.
  share_out_tokens(depth == 1 ? capacity_.tokens
                              : std::max(capacity_.tokens / (2 * depth), min_piece_tokens));
  std::erase_if(planned_, [](const Sequence* sequence) { return sequence->planned == 0; });
}

/// Gives pages to as many sequences as could each have a token and an output in the step.
void Scheduler::admit(std::int64_t most_replies) {
  std::int64_t replies = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t encoded_tokens = 0;
  std::int64_t shortest_prompt = std::numeric_limits<std::int64_t>::max();
  for (auto sequence = sequences_.begin(); sequence != sequences_.end(); ++sequence) {
    if (std::ssize(planned_) == width()) return;
    if (sequence->is_paused || &*sequence == memory_.restoring()) continue;
    if (sequence->pending() == 0 || (is_replying(&*sequence) && replies == most_replies)) continue;
    memory_.resume(*sequence);
    if (memory_.can_restore(*sequence)) {
      // One at a time, so that the others find in memory what they share with it.
      if (memory_.restoring() != nullptr) continue;
      if (make_room(sequence, [&] { return memory_.fits_restored(*sequence); })) {
        memory_.start_restoring(*sequence);
        continue;
      }
      // The oldest has nobody to wait for, and computes its tokens instead.
      if (sequence != sequences_.begin()) return;
    }
    // Room for all its tokens and not just this step's: a sequence that cannot catch up should not start.
    const std::int64_t pages = pages_for(sequence->length()) + pages_for(sequence->source_length());
    const std::int64_t to_encode = sequence->missing_source_pages() > 0 ? sequence->source_length() : 0;
    // Sources are encoded whole, and replies wait for that, so a step takes few.
    if (to_encode > 0 && encoded_tokens > 0 && encoded_tokens + to_encode > capacity_.tokens) continue;
    // Once there are prompts enough to fill the step, only a much shorter one is worth its pages yet.
    const bool can_wait = prompt_tokens >= capacity_.tokens && (!sequence->started || sequence->preempted) &&
                          !is_replying(&*sequence) && sequence->pending() > shortest_prompt / 2;
    if (can_wait || follows_another(*sequence)) continue;
    const auto fits = [&] { return memory_.fits(*sequence, sequence->length()); };
    if (pages > spare_.page_table || !make_room(sequence, fits)) return;
    if (to_encode > 0) {
      memory_.reserve_source(*sequence);
      encodings_.push_back(&*sequence);
      encoded_tokens += to_encode;
    }
    memory_.reserve(*sequence, sequence->length());
    spare_.page_table -= pages;
    planned_.push_back(&*sequence);
    if (is_replying(&*sequence)) {
      ++replies;
      continue;
    }
    prompt_tokens += sequence->pending();
    shortest_prompt = std::min(shortest_prompt, sequence->pending());
  }
}

/// Whether an older sequence is about to compute this one's next tokens, as for several replies to one
/// prompt. A wait can be timed, so it too depends only on what the cache will let this one find.
bool Scheduler::follows_another(const Sequence& sequence) const {
  const std::int64_t end = sequence.cached + min_tokens_to_follow;
  if (!sequence.sharing.is_on || end > std::min(sequence.first_output, sequence.settled() - 1)) return false;
  return std::ranges::any_of(planned_, [&](const Sequence* older) {
    if (older->pending() < min_tokens_to_follow || older->is_long != sequence.is_long) return false;
    const std::int64_t same =
        memory_.next_shared_end(*older, std::max(end, older->cached + min_tokens_to_follow));
    if (older->sharing != sequence.sharing || same > std::min(sequence.length(), older->length()))
      return false;
    const std::int64_t page_end = round_up(same, device::page_tokens);
    if (older->pictures.key_before(page_end) != sequence.pictures.key_before(page_end)) return false;
    // From the far end, where prompts with a long common start differ.
    return std::ranges::equal(std::span(sequence.tokens).first(same) | std::views::reverse,
                              std::span(older->tokens).first(same) | std::views::reverse);
  });
}

bool Scheduler::make_room(Sequences::iterator sequence, FunctionRef<bool()> fits) {
  for (auto younger = std::prev(sequences_.end()); !fits() && younger != sequence; --younger) {
    if (younger->is_awaited) return false;
    if (younger->started && !std::exchange(younger->preempted, true)) ++preemptions_;
    memory_.release(*younger);
  }
  return fits();
}

/// Every reply gets its token. The prompt that is nearest its end may have half of the rest, so that a short
/// one does not wait for a long one, and then prompts go by age.
void Scheduler::share_out_tokens(std::int64_t most_prompt_tokens) {
  Sequence* shortest = nullptr;
  for (Sequence* sequence : planned_) {
    if (is_replying(sequence)) {
      grant(*sequence, 1);
    } else if (shortest == nullptr || sequence->pending() < shortest->pending()) {
      shortest = sequence;
    }
  }
  if (shortest == nullptr) return;
  const bool mixed =
      std::ranges::any_of(planned_, [](Sequence* each) { return each->started && is_replying(each); });
  std::int64_t budget = std::min({spare_.tokens, most_prompt_tokens, mixed ? mixed_tokens_ : spare_.tokens});
  // One that wants logits all along could leave the older ones no outputs.
  if (shortest->first_output + 1 >= shortest->length() && spare_.outputs > 1)
    budget -= grant(*shortest, budget / 2);
  for (Sequence* sequence : planned_) budget -= grant(*sequence, budget);
}

/// Plans up to `most` more of a sequence's tokens, or as far as a picture's end, and returns how many.
std::int64_t Scheduler::grant(Sequence& sequence, std::int64_t most) {
  const std::int64_t begin = sequence.cached + sequence.planned;
  const std::int64_t first_output = std::max(begin, sequence.first_output);
  const std::int64_t limit = std::min(
      {sequence.length(), memory_.reach(sequence), begin + spare_.tokens, first_output + spare_.outputs});
  std::int64_t end = std::min(limit, begin + std::max<std::int64_t>(most, 0));
  if (const PictureRun* run = sequence.pictures.cut_by(end); run != nullptr && end > begin)
    end = run->tokens.end <= limit ? run->tokens.end : std::max(begin, run->tokens.begin);
  sequence.planned += end - begin;
  spare_.tokens -= end - begin;
  spare_.outputs -= std::max<std::int64_t>(0, end - first_output);
  return end - begin;
}

bool Scheduler::add_guess(Sequence& sequence, TokenId token) {
  const std::int64_t length = sequence.length() + 1;
  const std::int64_t new_pages = pages_for(length) - pages_for(length - 1);
  if (spare_rows() == 0 || spare_.page_table < new_pages) return false;
  if (capacity_.is_long(length) != sequence.is_long || !memory_.fits(sequence, length)) return false;
  memory_.extend(sequence, length);
  if (memory_.reach(sequence) < length) return false;
  spare_.page_table -= new_pages;
  sequence.tokens.push_back(token);
  ++sequence.guesses;
  grant(sequence, 1);
  return true;
}

const Batch& Scheduler::take_batch() {
  batch_.clear();
  outputs_.clear();
  for (Sequence* sequence : planned_) {
    const std::int64_t end = sequence->cached + std::exchange(sequence->planned, 0);
    memory_.add_to(batch_, *sequence, end);
    for (std::int64_t position = std::max(sequence->cached, sequence->first_output); position < end;
         ++position)
      outputs_.push_back({sequence, position});
    sequence->cached = end;
    sequence->started = true;
    sequence->preempted = false;
    // If it is evicted now, catching up again must not repeat its outputs.
    sequence->first_output = std::max(sequence->first_output, end);
  }
  return batch_;
}

}  // namespace pestle::engine
