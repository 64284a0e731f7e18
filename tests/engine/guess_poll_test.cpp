#include "engine/speculation/guess_poll.hpp"

#include <gtest/gtest.h>

#include "engine/allocation_count.hpp"

namespace pestle::engine {
namespace {

class GuessPollTest : public testing::Test {
 protected:
  Draft guess(std::vector<TokenId> tokens, std::span<const std::uint64_t> allowed = {}) {
    sequence_.tokens = std::move(tokens);
    Draft draft{.sequence = &sequence_, .sampling = &sampling_, .allowed = allowed};
    const std::int64_t before = test::allocation_count();
    poll_.open(draft);
    poll_.nominate(40);
    poll_.nominate(41);
    poll_.close(logits_, draft);
    EXPECT_EQ(test::allocation_count(), before);
    return draft;
  }

  GuessPoll poll_{{1, 2, 7, 1, 2, 7, -1, 3, 2, 8, 3, 2, 8, 9, -1, 30}, 50};
  Sequence sequence_;
  Sampling sampling_;
  std::vector<float> logits_ = std::vector<float>(50);
};

TEST_F(GuessPollTest, FollowsTheModelsHabitAfterAPair) {
  EXPECT_EQ(guess({20, 1, 2}).token, 7);
  EXPECT_EQ(guess({20, 3, 2}).token, 8);
}

TEST_F(GuessPollTest, TrustsALongMatchInTheSequenceMoreAndThenForgetsIt) {
  const Draft habit = guess({20, 1, 2});
  const Draft repeat = guess({21, 22, 23, 1, 2, 11, 21, 22, 23, 1, 2});
  EXPECT_EQ(repeat.token, 11);
  EXPECT_GT(repeat.confidence, guess({20, 24}).confidence);
  EXPECT_EQ(guess({20, 1, 2}).token, habit.token);
  EXPECT_EQ(guess({20, 1, 2}).confidence, habit.confidence);
}

TEST_F(GuessPollTest, TakesThePredictedLogitsAndTheMaskIntoAccount) {
  logits_[41] = 20;
  logits_[40] = 18;
  EXPECT_EQ(guess({20, 1, 2}).token, 41);
  const std::uint64_t mask[] = {~(std::uint64_t{1} << 41)};
  EXPECT_EQ(guess({20, 1, 2}, mask).token, 40);
}

TEST_F(GuessPollTest, BetweenEqualsPicksWhatTheSamplerWill) {
  std::ranges::fill(logits_, -1000);
  logits_[40] = logits_[41] = 0;
  sampling_.temperature = 1;
  Sampler sampler(50);
  for (sampling_.seed = 0; sampling_.seed < 20; ++sampling_.seed) {
    const Draft draft = guess({20, 24});
    EXPECT_EQ(draft.token, sampler.sample(logits_, sequence_.tokens, sampling_));
  }
}

}  // namespace
}  // namespace pestle::engine
