// Random traffic against the scheduler, with no tensors.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "engine/scheduler.hpp"
#include "support/random.hpp"

namespace pestle::engine {
namespace {

using device::page_tokens;

/// So few that different sequences often agree for a while, and their pages fall in one bucket.
constexpr int vocabulary = 3;
constexpr int sequences_per_run = 30;

struct Tally {
  std::int64_t reused = 0;
  std::int64_t copies = 0;
  std::int64_t preemptions = 0;
  std::int64_t guesses = 0;
  std::int64_t whole_texts = 0;  ///< How often a sequence skipped to the end of one.
  std::int64_t replayed = 0;
};

/// Plays the device. Like a key, what it stores for a token depends on all that is stored before it.
/// It depends on the salt as well, so that a page from another salt's tree would be noticed.
class Simulation {
 public:
  Simulation(std::uint64_t seed, const compiler::PageShape& shape, Tally& tally)
      : tally_(tally),
        random_(seed),
        capacity_{random_.between(1, 100), random_.between(1, 12),
                  random_.between(4, 14) + Capacity{.shape = shape}.state_pages(),
                  random_.between(14, 30) + Capacity{.shape = shape}.state_pages(), shape},
        scheduler_(capacity_, random_.between(1, 64)),
        slots_(capacity_.pages * shape.groups() * page_tokens) {
    scheduler_.pool().keep_idle(random_.between(0, capacity_.pages), kept_partial_, random_.between(0, 6));
  }

  void run() {
    for (int added = 0; added < sequences_per_run || !live_.empty();) {
      for (; added < sequences_per_run && (live_.empty() || random_.between(0, 7) == 0); ++added) add();
      ASSERT_NO_FATAL_FAILURE(step());
      if (!live_.empty() && random_.between(0, 99) == 0)
        finish(live_[random_.between(0, std::ssize(live_) - 1)]);
    }
    EXPECT_EQ(scheduler_.pool().held(), 0);
    std::set<FrameId> frames;
    for (PagePool& pool = scheduler_.pool(); pool.can_take(1, capacity_.shape.window_groups);) {
      const PageId page = pool.take();
      pool.hold(page, Part::window);
      frames.insert(pool.frames(page).begin(), pool.frames(page).end());
    }
    EXPECT_EQ(std::ssize(frames), capacity_.pages * capacity_.shape.groups());
    tally_.preemptions += scheduler_.preemptions();
  }

 private:
  struct Wish {
    std::int64_t final_length;
    std::int64_t next_output;
  };

  static std::uint64_t digest(std::uint64_t before, TokenId token) { return before * 1000003 + token + 1; }

  void add() {
    std::vector<TokenId> prompt = texts_[random_.between(0, std::ssize(texts_) - 1)];
    prompt.resize(std::min(std::ssize(prompt),
                           random_.between(0, std::min<std::int64_t>(scheduler_.max_length(), 600) - 86)));
    for (const TokenId token : random_.tokens(random_.between(prompt.empty() ? 1 : 0, 45), vocabulary))
      prompt.push_back(token);
    const Wish wish{std::ssize(prompt) + random_.between(1, 40),
                    random_.between(0, 9) == 0 ? 0 : std::ssize(prompt) - 1};
    const Sharing sharing{random_.between(0, 9) > 0, random_.between(0, 4) == 0 ? 1U : 0U};
    const std::array marks{random_.between(0, std::ssize(prompt))};
    live_.push_back(&scheduler_.add(prompt, wish.next_output, wish.final_length, sharing, marks));
    live_.back()->may_guess = random_.between(0, 3) > 0;
    if (sharing.is_on) shared_texts_.emplace(sharing.salt, prompt);
    wishes_[live_.back()] = wish;
    texts_.push_back(prompt);
  }

  void finish(Sequence* sequence) {
    texts_.push_back(sequence->tokens);
    tally_.reused += sequence->reused;
    if (sequence->sharing.is_on && sequence->cached > sequence->prompt_length) {
      shared_texts_.emplace(sequence->sharing.salt, std::vector(sequence->tokens.begin(),
                                                                sequence->tokens.begin() + sequence->cached));
    }
    std::erase(live_, sequence);
    scheduler_.finish(*sequence);
  }

  std::uint64_t& slot(std::span<const FrameId> frames, std::int64_t position) {
    return slots_.at(frames[position / page_tokens] * page_tokens + position % page_tokens);
  }

  void step() {
    std::map<const Sequence*, std::int64_t> cached;
    for (Sequence* sequence : live_) {
      cached[sequence] = sequence->cached;
      sequence->is_paused = random_.between(0, 19) == 0;
    }
    scheduler_.plan();
    ASSERT_EQ(live_.front()->planned > 0, !live_.front()->is_paused) << "the oldest sequence must advance";
    for (const Sequence* sequence : live_) {
      if (sequence->cached > cached.at(sequence)) check_skip(*sequence);
    }
    for (const auto& [from, to] : scheduler_.copies()) {
      std::copy_n(&slots_.at(from * page_tokens), page_tokens, &slots_.at(to * page_tokens));
      ++tally_.copies;
    }
    for (Sequence* sequence : scheduler_.planned()) guess(*sequence);
    ASSERT_NO_FATAL_FAILURE(compute(scheduler_.take_batch()));
    std::set<Sequence*> answered;
    for (const auto& [sequence, position] : scheduler_.outputs()) {
      if (answered.contains(sequence)) continue;
      ASSERT_EQ(position, wishes_.at(sequence).next_output++);
      if (answer(*sequence, position + 1)) answered.insert(sequence);
    }
    for (Sequence* sequence : std::vector(live_)) {
      if (sequence->length() == wishes_.at(sequence).final_length) finish(sequence);
    }
  }

  /// It must have come to the end of a page, or of another's text that it starts with.
  void check_skip(const Sequence& sequence) {
    EXPECT_TRUE(sequence.sharing.is_on);
    if (sequence.cached % page_tokens == 0) return;
    const auto is_end = [&](std::int64_t end) {
      const std::vector start(sequence.tokens.begin(), sequence.tokens.begin() + end);
      const bool is_own = end == sequence.prompt_length && !sequence.started;
      return end % page_tokens == 0 ||
             shared_texts_.count({sequence.sharing.salt, start}) > (is_own ? 1U : 0U);
    };
    // Tokens whose logits it wants are computed even so.
    const std::int64_t furthest =
        sequence.cached == sequence.first_output ? sequence.length() : sequence.cached;
    std::int64_t end = sequence.cached;
    while (end <= furthest && !is_end(end)) ++end;
    EXPECT_TRUE(end <= furthest) << "a part of a page was shared, up to " << sequence.cached;
    ++tally_.whole_texts;
  }

  void guess(Sequence& sequence) {
    if (sequence.planned < sequence.pending() || !sequence.may_guess) return;
    // Now and then more than a journal holds.
    const bool is_eager = random_.between(0, 9) == 0;
    while ((is_eager || random_.chance()) && sequence.length() + 1 < wishes_.at(&sequence).final_length &&
           scheduler_.add_guess(sequence, random_.tokens(1, vocabulary)[0])) {
      ++tally_.guesses;
    }
  }

  void compute(const Batch& batch) {
    ASSERT_LE(std::ssize(batch.token_ids), capacity_.tokens);
    ASSERT_LE(std::ssize(batch.output_indices), capacity_.outputs);
    const compiler::PageShape& shape = capacity_.shape;
    ASSERT_LE(std::ssize(batch.page_table), capacity_.table_entries());
    std::map<FrameId, int> holders;
    for (const Sequence* sequence : live_) {
      for (std::int64_t index = 0; index < std::ssize(sequence->pages); ++index) {
        const auto frames = scheduler_.pool().frames(sequence->pages[index]);
        const bool in_window = index >= sequence->window.begin && index < sequence->window.end;
        for (const FrameId frame : frames.first(in_window ? shape.groups() : shape.lasting_groups))
          ++holders[frame];
      }
      for (const FrameId frame : sequence->state.frames) ++holders[frame];
      for (const std::int64_t pages : sequence->state.checkpoints) {
        for (const FrameId frame : scheduler_.pool().frames(sequence->pages[pages - 1], Part::checkpoint))
          ++holders[frame];
      }
    }
    ASSERT_EQ(ceil_div(std::ssize(holders), shape.groups()), scheduler_.pool().held());
    for (std::size_t i = 0; i < batch.segments.size(); ++i) {
      const device::Segment& segment = batch.segments[i];
      const std::int64_t first = segment.first_position;
      const std::int64_t end = first + segment.tokens;
      for (std::int64_t group = 0; group < shape.groups(); ++group) {
        const auto frames = std::span(batch.page_table).subspan(segment.first_page + group * pages_for(end));
        const std::int64_t first_seen = group < shape.lasting_groups ? 0 : first + 1 - shape.window;
        std::uint64_t expected = group + shape.groups() * scheduler_.planned()[i]->sharing.salt;
        for (std::int64_t position = 0; position < end; ++position) {
          expected = digest(expected, scheduler_.planned()[i]->tokens[position]);
          if (position >= first) {
            ASSERT_EQ(holders[frames[position / page_tokens]], 1) << "a shared page was written to";
            slot(frames, position) = expected;
          } else if (position >= first_seen && slot(frames, position) != expected) {
            FAIL() << "group " << group << " has lost position " << position;
          }
        }
      }
      for (std::int64_t group = 0; group < shape.state_groups; ++group)
        ASSERT_NO_FATAL_FAILURE(recur(batch, segment, *scheduler_.planned()[i], group, holders));
      for (std::int64_t position = first; segment.journal >= 0 && position < end; ++position) {
        ASSERT_EQ(holders[batch.page_table[segment.journal]], 1);
        journaled(batch, segment, position) = scheduler_.planned()[i]->tokens[position];
      }
    }
  }

  std::uint64_t& journaled(const Batch& batch, const device::Segment& segment, std::int64_t position) {
    return slots_.at(batch.page_table.at(segment.journal) * page_tokens + position % device::journal_tokens);
  }

  /// Plays a recurrent layer, whose state is in one of the groups.
  void recur(const Batch& batch, const device::Segment& segment, const Sequence& sequence, std::int64_t group,
             std::map<FrameId, int>& holders) {
    const std::uint64_t zero = 100 + group + 10 * sequence.sharing.salt;
    std::uint64_t state = zero;
    if (segment.state >= 0) {
      ASSERT_GT(holders[batch.page_table[segment.state + group]], 0);
      state = slots_.at(batch.page_table[segment.state + group] * page_tokens);
    }
    for (std::int64_t position = segment.first_position - segment.replayed; position < segment.first_position;
         ++position, ++tally_.replayed)
      state = digest(state, static_cast<TokenId>(journaled(batch, segment, position)));
    const auto first = sequence.tokens.begin() + segment.first_position;
    ASSERT_EQ(state, std::accumulate(sequence.tokens.begin(), first, zero, digest))
        << "it is another's state";
    for (int token = 0; token < segment.tokens; ++token) {
      state = digest(state, first[token]);
      const std::int32_t place = batch.page_table[segment.stores + token];
      if (place < 0) continue;
      ASSERT_EQ(holders[batch.page_table[place + group]], 1) << "a shared state was written to";
      slots_.at(batch.page_table[place + group] * page_tokens) = state;
    }
  }

  /// Returns whether the step has no more for the sequence.
  bool answer(Sequence& sequence, std::int64_t next) {
    if (next < sequence.settled()) return false;
    const TokenId token = random_.tokens(1, vocabulary)[0];
    if (next < sequence.length() && token == sequence.tokens[next]) return false;
    sequence.tokens.resize(next);
    sequence.tokens.push_back(token);
    sequence.guesses = 0;
    sequence.cached = sequence.first_output = next;
    return true;
  }

  Tally& tally_;
  test::Random random_;
  Capacity capacity_;
  Scheduler scheduler_;
  std::int64_t kept_partial_ = random_.between(0, 6);
  std::vector<std::uint64_t> slots_;
  std::vector<std::vector<TokenId>> texts_{{}};
  /// With their salts: the prompts, and the whole texts of the sequences that have ended.
  std::multiset<std::pair<std::uint64_t, std::vector<TokenId>>> shared_texts_;
  std::vector<Sequence*> live_;  ///< Oldest first.
  std::map<Sequence*, Wish> wishes_;
};

Tally simulate(const compiler::PageShape& shape) {
  Tally tally;
  for (int seed = 0; seed < 150 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "window " << shape.window << ", seed " << seed);
    Simulation(seed, shape, tally).run();
  }
  return tally;
}

TEST(SchedulerSimulation, EverySequenceFindsItsOwnPastNobodyStarvesAndNoPageLeaks) {
  for (const compiler::PageShape shape : {compiler::PageShape{}, {0, 1, 64}, {1, 2, 10}, {2, 3, 130}}) {
    const Tally tally = simulate(shape);
    // The traffic did reach each mechanism.
    EXPECT_GT(std::min({tally.reused, tally.copies, tally.preemptions, tally.guesses, tally.whole_texts}),
              100);
  }
}

TEST(SchedulerSimulation, AndItsOwnRecurrentState) {
  for (const compiler::PageShape shape :
       {compiler::PageShape{1, 0, 0, 1, 1, 1}, {1, 0, 0, 3, 2, 4}, {1, 2, 70, 2, 1, 3}}) {
    const Tally tally = simulate(shape);
    EXPECT_GT(std::min({tally.reused, tally.preemptions, tally.guesses, tally.replayed}), 100);
    EXPECT_EQ(tally.whole_texts, 0);
  }
}

}  // namespace
}  // namespace pestle::engine
