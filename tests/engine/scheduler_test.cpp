#include "engine/scheduler.hpp"

#include <gmock/gmock.h>

#include <numeric>

namespace pestle::engine {
namespace {

using testing::ElementsAre;

std::vector<TokenId> text(TokenId first, int length) {
  std::vector<TokenId> tokens(length);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

class SchedulerTest : public testing::Test {
 public:
  Sequence& add(const std::vector<TokenId>& prompt, const Sharing& sharing = {}) {
    return scheduler->add(prompt, std::ssize(prompt) - 1, std::ssize(prompt) + 100, sharing);
  }

  /// How many tokens each sequence in the step had. Those with an output get a token.
  std::vector<int> step() {
    scheduler->plan();
    std::vector<int> sizes;
    for (const device::Segment& segment : scheduler->take_batch().segments) sizes.push_back(segment.tokens);
    for (const Output& output : scheduler->outputs()) output.sequence->tokens.push_back(0);
    return sizes;
  }

  /// How many of a prompt's tokens were found cached.
  std::int64_t run(const std::vector<TokenId>& prompt, int replied = 1, const Sharing& sharing = {}) {
    Sequence& sequence = add(prompt, sharing);
    while (sequence.length() < std::ssize(prompt) + replied) step();
    const std::int64_t reused = sequence.reused;
    scheduler->finish(sequence);
    return reused;
  }

  void start(std::int64_t pages, std::int64_t kept, const compiler::PageShape& shape = {}) {
    scheduler.emplace(Capacity{512, 16, pages, 1000, shape}, 64);
    scheduler->pool().keep_idle(kept);
  }

  std::optional<Scheduler> scheduler;
};

TEST_F(SchedulerTest, ALongPromptTakesSmallBitesBesideAReply) {
  start(100, 100);
  add(text(1, 5));
  step();
  add(text(100, 2000));
  EXPECT_THAT(step(), ElementsAre(1, 64));
  EXPECT_THAT(step(), ElementsAre(1, 64));
}

TEST_F(SchedulerTest, NoStepEndsWithinAPictureThatIsSeenWhole) {
  start(100, 100);
  add(text(1, 5));
  step();
  const auto rows = std::make_shared<float[]>(500);
  const auto picture = [&](Range tokens) {
    return PictureRun{.tokens = tokens, .rows = {rows, rows.get()}, .columns = 1, .is_seen_whole = true};
  };
  scheduler->add(text(100, 800), 799, 900, {}, {}, nullptr, {{picture({10, 210}), picture({260, 760})}});
  EXPECT_THAT(step(), ElementsAre(1, 210)) << "more than its share, to reach the picture's end";
  EXPECT_THAT(step(), ElementsAre(1, 50)) << "less, since the step has no room for the next";
  EXPECT_THAT(step(), ElementsAre(1, 500));
  EXPECT_THAT(step(), ElementsAre(1, 40));
}

TEST_F(SchedulerTest, AShortPromptDoesNotWaitForALongOne) {
  start(100, 100);
  add(text(100, 2000));
  EXPECT_THAT(step(), ElementsAre(512));
  add(text(1, 30));
  EXPECT_THAT(step(), ElementsAre(482, 30));
}

TEST_F(SchedulerTest, PromptsThatWaitForTheirTurnHoldNoPages) {
  start(1000, 0);
  for (int prompt = 0; prompt < 10; ++prompt) add(text(prompt * 1000, 640));
  add(text(99'000, 30));
  EXPECT_THAT(step(), ElementsAre(482, 30));
  EXPECT_EQ(scheduler->pool().held(), 10 + 1);
}

TEST_F(SchedulerTest, SeveralRepliesComputeTheirPromptOnceAndShareItsWholePages) {
  start(100, 100);
  for (int choice = 0; choice < 3; ++choice) add(text(1, 200));
  EXPECT_THAT(step(), ElementsAre(200));
  EXPECT_THAT(step(), ElementsAre(1, 1, 1));
  EXPECT_EQ(scheduler->copies().size(), 2U);
  EXPECT_EQ(scheduler->pool().held(), 3 + 3);
}

TEST_F(SchedulerTest, APrefixIsFoundInWholePagesOrAsAWholePrompt) {
  start(100, 100);
  std::vector<TokenId> prompt = text(1, 200);
  EXPECT_EQ(run(prompt), 0);
  EXPECT_EQ(run(prompt), 199);
  prompt[70] = 999;
  EXPECT_EQ(run(prompt), 64);
  EXPECT_EQ(run(text(1, 199)), 192);
  EXPECT_EQ(run(text(1, 300)), 200);
  EXPECT_EQ(run(text(65, 100)), 0) << "the same tokens at other positions have other keys";
}

TEST_F(SchedulerTest, AReplyIsFoundOnlyAsAWhole) {
  start(100, 100);
  run(text(1, 20), 11);
  const auto next_turn = [](int reply_tokens) {
    std::vector<TokenId> prompt = text(1, 20);
    prompt.resize(20 + reply_tokens);
    prompt.insert(prompt.end(), 5, 7);
    return prompt;
  };
  EXPECT_EQ(run(next_turn(9)), 20);
  EXPECT_EQ(run(next_turn(11)), 30) << "the last token was never computed";
}

TEST_F(SchedulerTest, ARightGuessAtAPromptFaresLikeAWrongOne) {
  for (const TokenId guess : {31, 999}) {
    start(100, 100);
    Sequence& victim = add(text(1, 60));
    std::vector<TokenId> probe = text(1, 30);
    probe.push_back(guess);
    Sequence& prober = add(probe);
    EXPECT_THAT(step(), ElementsAre(60, 31)) << "it does not wait";
    scheduler->finish(victim);
    scheduler->finish(prober);
    EXPECT_EQ(scheduler->pool().idle(), 2);
    EXPECT_EQ(run(probe), 30);
  }
}

TEST_F(SchedulerTest, SaltsDivideTheCacheAndTheWaiting) {
  start(100, 100);
  EXPECT_EQ(run(text(1, 200), 1, {.salt = 1}), 0);
  EXPECT_EQ(run(text(1, 200), 1, {.salt = 2}), 0);
  EXPECT_EQ(run(text(1, 200), 1, {.is_on = false, .salt = 1}), 0);
  EXPECT_EQ(run(text(1, 200), 1, {.salt = 1}), 199);
  add(text(500, 100), {.salt = 1});
  add(text(500, 100), {.salt = 2});
  EXPECT_THAT(step(), ElementsAre(100, 100));
}

TEST_F(SchedulerTest, FewPartialPagesStayButAStartThatIsInUseDoes) {
  start(1000, 1000);
  run(text(1, 20));
  for (int request = 1; request < 200; ++request) {
    std::vector<TokenId> prompt = text(1, 20);
    prompt.push_back(1000 + request);
    ASSERT_EQ(run(prompt), 20);
    run(text(request * 1000, 10));
  }
  EXPECT_EQ(scheduler->pool().idle(), PagePool::usual_partial_pages);
}

TEST_F(SchedulerTest, APausedSequenceHoldsNobodyUp) {
  start(100, 100);
  Sequence& paused = add(text(1, 5));
  add(text(100, 7));
  paused.is_paused = true;
  EXPECT_THAT(step(), ElementsAre(7));
  paused.is_paused = false;
  EXPECT_THAT(step(), ElementsAre(5, 1));
}

TEST_F(SchedulerTest, TheLeastRecentlyUsedPagesGoFirstAndFromTheirEnd) {
  start(5, 5);
  run(text(100, 128));
  run(text(300, 128));
  run(text(100, 129));
  run(text(500, 10));
  EXPECT_EQ(run(text(300, 128)), 64);
  EXPECT_EQ(run(text(100, 129)), 128);
}

TEST_F(SchedulerTest, NoMoreMemoryIsTouchedThanTheCacheMayKeep) {
  start(1000, 6);
  for (int request = 0; request < 50; ++request) run(text(request * 1000, 100));
  EXPECT_LE(scheduler->pool().idle(), 6 + 2);
  EXPECT_EQ(run(text(48'000, 100)), 99);
  scheduler->pool().forget_idle();
  EXPECT_EQ(run(text(48'000, 100)), 0);
}

TEST_F(SchedulerTest, TheYoungestIsPreemptedAndResumesFromWhatIsLeftOfItsPages) {
  start(4, 4);
  Sequence& older = add(text(100, 64));
  add(text(300, 130));
  EXPECT_THAT(step(), ElementsAre(64, 130));
  EXPECT_THAT(step(), ElementsAre(1));
  EXPECT_THAT(step(), ElementsAre(1));
  EXPECT_EQ(scheduler->preemptions(), 1);
  scheduler->finish(older);
  EXPECT_THAT(step(), ElementsAre(3));
}

TEST_F(SchedulerTest, ASequenceThatOutgrowsTheShortContextStartsOverAndSharesOnlyWithLongOnes) {
  scheduler.emplace(
      Capacity{.tokens = 512, .outputs = 16, .pages = 100, .page_table = 100, .short_context = 100});
  scheduler->pool().keep_idle(100);
  Sequence& sequence = add(text(1, 99));
  EXPECT_THAT(step(), ElementsAre(99));
  scheduler->plan();
  EXPECT_FALSE(scheduler->add_guess(sequence, 0));
  EXPECT_THAT(scheduler->take_batch().long_flags, ElementsAre(0));
  sequence.tokens.push_back(0);
  scheduler->plan();
  EXPECT_EQ(scheduler->take_batch().long_flags, std::vector(101, 1));
  scheduler->finish(sequence);

  run(text(500, 100));
  EXPECT_EQ(run(text(500, 101)), 0);
  EXPECT_EQ(run(text(1, 150)), 99);
}

TEST_F(SchedulerTest, ALongSequenceHoldsOnlyItsWindow) {
  start(1000, 0, {0, 1, 100});
  add(text(1, 6400));
  for (int steps = 0; steps < 20; ++steps) {
    step();
    EXPECT_LE(scheduler->pool().held() + scheduler->pool().idle(), 3 + 8);
  }
  EXPECT_EQ(scheduler->pool().held(), 3);
}

TEST_F(SchedulerTest, LayersWithAWindowLeaveTheirRoomToThoseWithout) {
  start(19, 0, {1, 5, 128});
  EXPECT_EQ(scheduler->max_length(), (19 + 5 * (19 - 3 - 8)) * 64);
  EXPECT_EQ(run(text(1, static_cast<int>(scheduler->max_length()))), 0);
}

TEST_F(SchedulerTest, APrefixIsReusedOnlyWhereItsWindowIsStillCached) {
  start(1000, 0, {1, 1, 100});
  run(text(1, 2000));
  EXPECT_EQ(run(text(1, 2100)), 2000);
  EXPECT_EQ(run(text(1, 700)), 0);
  EXPECT_EQ(run(text(1, 700)), 699);

  start(1000, 1000, {1, 1, 100});
  run(text(1, 2000));
  EXPECT_EQ(run(text(1, 700)), 640);
}

}  // namespace
}  // namespace pestle::engine
