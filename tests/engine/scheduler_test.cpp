#include "engine/scheduler.hpp"

#include <gtest/gtest.h>

#include <map>

#include "support/random.hpp"

namespace pestle::engine {
namespace {

/// Plays the device: writes each token into its page, and checks that a sequence finds its whole past there.
class Simulation {
 public:
  explicit Simulation(std::uint64_t seed)
      : random_(seed),
        capacity_{random_.between(1, 100), random_.between(1, 4), random_.between(3, 8)},
        scheduler_(capacity_),
        slots_(capacity_.pages * device::page_tokens) {}

  void run() {
    for (int added = 0; added < 12 || !final_lengths_.empty();) {
      if (added < 12 && (final_lengths_.empty() || random_.between(0, 9) == 0)) {
        add();
        ++added;
      }
      ASSERT_NO_FATAL_FAILURE(step());
    }
    scheduler_.keep_finished(0);
    EXPECT_EQ(scheduler_.free_pages(), capacity_.pages);
  }

 private:
  void add() {
    // Prompts often start alike, so that pages are handed on.
    prompt_.resize(random_.between(0, std::min<std::int64_t>(100, std::ssize(prompt_))));
    for (const TokenId token : random_.tokens(random_.between(1, 50), 1000)) prompt_.push_back(token);
    const std::int64_t final_length = std::ssize(prompt_) + random_.between(1, 40);
    final_lengths_[&scheduler_.add(prompt_, std::ssize(prompt_) - 1, final_length)] = final_length;
  }

  TokenId& slot(std::span<const std::int32_t> pages, std::int64_t position) {
    return slots_.at(pages[position / device::page_tokens] * device::page_tokens +
                     position % device::page_tokens);
  }

  void step() {
    const Batch& batch = scheduler_.next_batch();
    ASSERT_GT(std::ssize(batch.token_ids), 0) << "work is waiting, but none was scheduled";
    ASSERT_LE(std::ssize(batch.token_ids), capacity_.tokens);
    ASSERT_LE(std::ssize(batch.output_indices), capacity_.outputs);
    ASSERT_LE(std::ssize(batch.page_table), capacity_.pages);
    for (const device::Segment& segment : batch.segments) {
      for (int i = segment.first_token; i < segment.first_token + segment.tokens; ++i) {
        slot(std::span(batch.page_table).subspan(segment.first_page), batch.positions[i]) =
            batch.token_ids[i];
      }
    }
    for (const auto& [sequence, position] : scheduler_.outputs()) {
      ASSERT_EQ(position + 1, std::ssize(sequence->tokens));
      for (std::int64_t past = 0; past <= position; ++past)
        ASSERT_EQ(slot(sequence->pages, past), sequence->tokens[past]);
      sequence->tokens.push_back(random_.tokens(1, 1000)[0]);
      if (std::ssize(sequence->tokens) < final_lengths_.at(sequence)) continue;
      final_lengths_.erase(sequence);
      scheduler_.finish(*sequence);
    }
  }

  test::Random random_;
  Capacity capacity_;
  Scheduler scheduler_;
  std::vector<TokenId> slots_;
  std::vector<TokenId> prompt_;
  std::map<Sequence*, std::int64_t> final_lengths_;
};

TEST(Scheduler, EverySequenceFinishesWithItsOwnPastAndNoPageLeaks) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(Simulation(seed).run());
  }
}

}  // namespace
}  // namespace pestle::engine
