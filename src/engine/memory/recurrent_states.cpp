#include "engine/memory/recurrent_states.hpp"

#include <algorithm>
#include <limits>

namespace pestle::engine {
namespace {

using device::page_tokens;

/// Prompts part ways after a system prompt, and in the last messages, which get edited or lose their
/// thinking.
constexpr std::size_t first_landmarks = 3;
constexpr std::size_t last_landmarks = 6;
/// A message's text starts a few tokens after its mark, behind the name of its role.
constexpr std::int64_t role_tokens = 8;

}  // namespace

void RecurrentStates::begin(Sequence& sequence, std::span<const std::int64_t> marks) const {
  if (!exist()) return;
  sequence.state.frames.reserve(shape_.state_groups + shape_.journal_groups);
  sequence.state.checkpoints.reserve(sequence.pages.capacity());
  std::vector<std::int64_t>& landmarks = sequence.state.landmarks;
  // The prompt's last token is computed again for another reply.
  const auto note = [&](std::int64_t position) {
    const std::int64_t pages = std::min(position, sequence.prompt_length - 1) / page_tokens;
    if (pages > (landmarks.empty() ? 0 : landmarks.back())) landmarks.push_back(pages);
  };
  for (const std::int64_t mark : marks) {
    note(mark);
    note(mark + role_tokens);
  }
  note(sequence.prompt_length);
  if (landmarks.size() > first_landmarks + last_landmarks)
    landmarks.erase(landmarks.begin() + first_landmarks, landmarks.end() - last_landmarks);
}

bool RecurrentStates::is_landmark(const Sequence& sequence, std::int64_t pages) const {
  return pages % shape_.checkpoint_interval == 0 || pages == sequence.state.fork ||
         std::ranges::count(sequence.state.landmarks, pages) > 0;
}

void RecurrentStates::resume(Sequence& sequence, std::int64_t pages) {
  if (!exist()) return;
  pool_.hold(sequence.pages[pages - 1], Part::checkpoint);
  sequence.state.checkpoints.push_back(pages);
  sequence.state.position = pages * page_tokens;
  settle(sequence);
  renew_landmarks(sequence);
}

std::int64_t RecurrentStates::missing_frames(const Sequence& sequence) const {
  return shape_.state_groups + (sequence.may_guess ? shape_.journal_groups : 0) -
         std::ssize(sequence.state.frames);
}

void RecurrentStates::reserve(Sequence& sequence) {
  pool_.take_frames(missing_frames(sequence), sequence.state.frames);
}

std::int64_t RecurrentStates::reach(const Sequence& sequence) const {
  if (!exist()) return std::numeric_limits<std::int64_t>::max();
  const std::int64_t stored =
      sequence.cached < sequence.settled() ? sequence.settled() : sequence.state.position;
  return stored + (sequence.may_guess ? device::journal_tokens : 0);
}

void RecurrentStates::plan_stores(Sequence& sequence, Batch& batch) {
  if (!exist()) return;
  device::Segment& segment = batch.segments.back();
  std::vector<FrameId>& table = batch.page_table;
  segment.stores = static_cast<std::int32_t>(table.size());
  table.resize(table.size() + segment.tokens, -1);
  const auto store = [&](std::int64_t tokens, std::span<const FrameId> frames) {
    table[segment.stores + tokens - 1 - segment.first_position] = batch.list(frames);
  };
  const std::int64_t end = segment.first_position + segment.tokens;
  for (std::int64_t pages = segment.first_position / page_tokens + 1; pages <= end / page_tokens; ++pages) {
    const bool is_wanted = is_landmark(sequence, pages) || pages == sequence.length() / page_tokens;
    if (!is_wanted || !sequence.sharing.is_on || !pool_.can_take(0, shape_.state_groups)) continue;
    pool_.hold(sequence.pages[pages - 1], Part::checkpoint);
    sequence.state.checkpoints.push_back(pages);
    store(pages * page_tokens, pool_.frames(sequence.pages[pages - 1], Part::checkpoint));
  }
  if (sequence.settled() <= segment.first_position) return;
  sequence.state.position = std::min(end, sequence.settled());
  if (!sequence.state.is_checkpoint())
    store(sequence.state.position, std::span(sequence.state.frames).first(shape_.state_groups));
}

void RecurrentStates::settle(Sequence& sequence) {
  std::erase_if(sequence.state.checkpoints, [&](std::int64_t pages) {
    if (pages * page_tokens == sequence.state.position) return false;
    pool_.release(sequence.pages[pages - 1], Part::checkpoint);
    const std::int64_t outdated = pages - reply_checkpoints;
    if (outdated * page_tokens > sequence.prompt_length && !is_landmark(sequence, outdated))
      pool_.forget(sequence.pages[outdated - 1], Part::checkpoint);
    return true;
  });
}

void RecurrentStates::renew_landmarks(const Sequence& sequence) {
  if (!exist()) return;
  const std::vector<std::int64_t>& landmarks = sequence.state.landmarks;
  const std::int64_t latest = sequence.published / page_tokens;
  std::int64_t renewed = 0;
  for (std::int64_t pages = 1; pages <= latest; ++pages) {
    if (!pool_.has(sequence.pages[pages - 1], Part::checkpoint)) continue;
    // Most prompts go on from the end of a system prompt, of the last prompt or of its reply.
    const bool is_likely =
        pages == latest || (!landmarks.empty() && (pages == landmarks.front() || pages == landmarks.back()));
    pool_.favour(sequence.pages[pages - 1], is_likely);
    if (!is_likely && !is_landmark(sequence, pages)) continue;
    for (renewed = std::max(renewed, pages - pages_for(shape_.window)); renewed < pages; ++renewed)
      pool_.renew(sequence.pages[renewed], Part::window);
    pool_.renew(sequence.pages[pages - 1], Part::checkpoint);
  }
}

void RecurrentStates::release(Sequence& sequence) {
  sequence.state.position = 0;
  settle(sequence);
  renew_landmarks(sequence);
  pool_.free_frames(sequence.state.frames);
}

}  // namespace pestle::engine
