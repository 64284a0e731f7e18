// How far the speculator guesses, on a simulated machine with a simulated clock.
#include "engine/speculation/speculator.hpp"

#include <gtest/gtest.h>

#include "support/random.hpp"

namespace pestle::engine {
namespace {

struct Conditions {
  double draft_seconds = 0.2;  ///< Each is a share of a step of one row.
  double row_seconds = 0.1;
  int percent_right = 90;
  int streams = 1;
  bool keeps_own_pages = false;  ///< As another model does, whose size also tells its cost.
};

class Machine {
 public:
  explicit Machine(const Conditions& initial)
      : conditions(initial),
        speculator_(std::make_unique<Guesser>(*this), capacity_, 2, [this] { return now_; }) {
    for (int stream = 0; stream < conditions.streams; ++stream)
      speculator_.begin(scheduler_.add(std::vector<TokenId>{right}, 0, length), sampling_, length);
  }

  /// Over some steps, as a multiple of the speed with no draft.
  double speed(int steps) {
    const double start = now_;
    double plain_seconds = 0;
    for (int step = 0; step < steps; ++step)
      plain_seconds += step_seconds(conditions.streams) * take_step() / conditions.streams;
    return plain_seconds / (now_ - start);
  }

  Conditions conditions;

 private:
  static constexpr TokenId right = 1;
  static constexpr std::int64_t length = 20000;

  class Guesser final : public Drafter {
   public:
    explicit Guesser(Machine& machine) : machine_(machine) {}

    Acceptance usual_acceptance() const override { return {{0.8}, 0.8}; }

    double usual_cost() const override {
      return machine_.conditions.keeps_own_pages ? machine_.conditions.draft_seconds : 0;
    }
    std::int64_t backlog(const Sequence& sequence) const override {
      return machine_.conditions.keeps_own_pages ? std::max<std::int64_t>(0, sequence.length() - read_) : 0;
    }

    bool guess(std::span<Draft> drafts) override {
      const std::int64_t unread = backlog(*drafts[0].sequence);
      read_ = drafts[0].sequence->length() + 1;
      machine_.now_ += machine_.conditions.draft_seconds * machine_.step_seconds(std::ssize(drafts) + unread);
      for (Draft& draft : drafts)
        draft.token = machine_.random_.between(1, 100) <= machine_.conditions.percent_right ? right : 0;
      return unread < 2;
    }

   private:
    Machine& machine_;
    std::int64_t read_ = 0;
  };

  double step_seconds(std::int64_t rows) const {
    return 1 + conditions.row_seconds * static_cast<double>(rows - 1);
  }

  /// Returns how many tokens it gave.
  double take_step() {
    scheduler_.plan();
    speculator_.extend(scheduler_);
    const std::int64_t rows = std::ssize(scheduler_.take_batch().token_ids);
    // Now and then the measurement is far off.
    const double error = random_.between(0, 19) == 0 ? 4 * step_seconds(rows) : 0;
    now_ += step_seconds(rows) + error;
    speculator_.end_step(rows);
    now_ -= error;
    std::int64_t tokens = 0;
    for (Sequence* sequence : scheduler_.planned()) {
      const std::int64_t before = sequence->settled();
      sequence->tokens.erase(std::find(sequence->tokens.begin() + before, sequence->tokens.end(), 0),
                             sequence->tokens.end());
      sequence->guesses = 0;
      sequence->cached = sequence->first_output = sequence->length();
      sequence->tokens.push_back(right);
      speculator_.learn(*sequence, {0, 1});
      tokens += sequence->length() - before;
    }
    return static_cast<double>(tokens);
  }

  test::Random random_{1};
  double now_ = 0;
  Capacity capacity_{512, 170, 10000, 10000};
  Sampling sampling_;
  Scheduler scheduler_{capacity_};
  Speculator speculator_;
};

TEST(Speculator, ComesCloseToTheBestFixedLength) {
  // Five guesses give 4.69 tokens in 2.5 steps' time.
  EXPECT_GT(Machine({}).speed(500), 0.95 * 4.69 / 2.5);
  // All 23 give 24 in 3.3.
  EXPECT_GT(Machine({.draft_seconds = 0, .percent_right = 100}).speed(500), 0.95 * 24 / 3.3);
}

TEST(Speculator, CostsLittleWhereGuessingCannotPay) {
  EXPECT_GT(Machine({.percent_right = 0}).speed(500), 0.95);
  EXPECT_GT(Machine({.draft_seconds = 0, .percent_right = 0}).speed(500), 0.98);
  EXPECT_GT(Machine({.draft_seconds = 1.5}).speed(500), 0.97);
  EXPECT_GT(Machine({.row_seconds = 0.9}).speed(500), 0.95);
  EXPECT_GT(Machine({.draft_seconds = 0.6, .row_seconds = 0.25, .streams = 16}).speed(100), 0.97);
}

TEST(Speculator, ALargeDraftModelSlowsNoReplyOfAnyLength) {
  for (const int steps : {10, 70, 150, 600, 3000})
    EXPECT_GT(Machine({.draft_seconds = 0.6, .percent_right = 50, .keeps_own_pages = true}).speed(steps),
              0.98)
        << steps;
  EXPECT_GT(Machine({.keeps_own_pages = true}).speed(500), 1.7);
}

TEST(Speculator, DoesNotDraftForAStepThatIsFull) {
  EXPECT_DOUBLE_EQ(Machine({.row_seconds = 0, .streams = 170}).speed(20), 1);
}

TEST(Speculator, StartsAgainWhenGuessesGetBetter) {
  Machine machine({.percent_right = 0});
  machine.speed(300);
  machine.conditions.percent_right = 90;
  machine.speed(400);
  EXPECT_GT(machine.speed(200), 1.7);
}

}  // namespace
}  // namespace pestle::engine
