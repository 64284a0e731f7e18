#include <gtest/gtest.h>

#include "engine/allocation_count.hpp"
#include "engine/speculation/drafter.hpp"
#include "support/random.hpp"

namespace pestle::engine {
namespace {

class NgramDrafterTest : public testing::Test {
 protected:
  void start(std::vector<TokenId> tokens) {
    sequence_.tokens = std::move(tokens);
    drafter_->begin(sequence_, sequence_.length() + 1000);
  }

  Draft guess() {
    Draft draft{.sequence = &sequence_};
    const std::int64_t before = test::allocation_count();
    drafter_->guess({&draft, 1});
    EXPECT_EQ(test::allocation_count(), before);
    return draft;
  }

  Sequence sequence_;
  std::unique_ptr<Drafter> drafter_ = make_ngram_drafter();
};

TEST_F(NgramDrafterTest, HasNoGuessAfterANewToken) {
  start({1, 2, 1, 3});
  EXPECT_EQ(guess().token, std::nullopt);
}

TEST_F(NgramDrafterTest, TakesTheLongestMatchAndOfThoseTheLatest) {
  start({1, 2, 7, 1, 2, 8, 2, 9, 1, 2});
  EXPECT_EQ(guess().token, 8);
  EXPECT_EQ(guess().confidence, 1);
}

TEST_F(NgramDrafterTest, FollowsAPassageFromAnyDistance) {
  const std::vector<TokenId> text = test::Random(1).tokens(100000, 300);
  // Around 95,900 the search passes from the index to the latest tokens.
  for (const int first : {0, 50000, 95800, 95895, 95900, 95905, 99000}) {
    start(text);
    sequence_.tokens.insert(sequence_.tokens.end(), text.begin() + first, text.begin() + first + 4);
    for (int next = first + 4; next < first + 200; ++next) {
      ASSERT_EQ(guess().token, text[next]) << first << ", " << next;
      sequence_.tokens.push_back(text[next]);
      sequence_.guesses = (sequence_.guesses + 1) % 5;
    }
    EXPECT_EQ(guess().confidence, confidence_levels - 1);
    drafter_->end(sequence_);
    sequence_.guesses = 0;
  }
}

}  // namespace
}  // namespace pestle::engine
