// Decides how far to guess ahead.
//
// A guess is made, and then checked, only if that is expected to raise the step's tokens a second. That
// weighs its chance of being right against what drafting and one more row cost, and all three are learned as
// the model runs. So guesses stop by themselves when they miss, or when the batch is too full for them to
// pay.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/scheduler.hpp"
#include "engine/speculation/drafter.hpp"
#include "engine/speculation/step_cost.hpp"
#include "text/token_filter.hpp"

namespace pestle::engine {

/// Only `begin` allocates, and a filter.
class Speculator {
 public:
  /// In seconds.
  using Clock = std::function<double()>;

  static constexpr int unpaced_guesses = 4;

  /// With an empty clock, each step guesses `unpaced_guesses` tokens ahead, whether or not that pays.
  Speculator(std::unique_ptr<Drafter> drafter, const Capacity& capacity, std::int64_t vocabulary, Clock now);

  /// `sampling` and `filter` must outlive the sequence.
  void begin(const Sequence& sequence, const Sampling& sampling, std::int64_t final_length,
             text::TokenFilter* filter = nullptr);
  void end(const Sequence& sequence);

  /// Adds guesses to the planned step.
  void extend(Scheduler& scheduler);
  /// As soon as that step is done, so that it can be timed.
  void end_step(std::int64_t rows);
  /// Once a sequence's tokens are all settled again. The new ones were chosen from those rows of the logits.
  void learn(const Sequence& sequence, Range rows);

 private:
  static constexpr int max_guesses = 23;

  struct Guess {
    TokenId token;
    int confidence;
  };

  struct Track {
    /// The last token of a reply is never computed, so it needs no guess.
    bool has_room() const { return sequence->length() + 1 < final_length; }

    const Sampling* sampling;
    text::TokenFilter* filter;
    std::int64_t final_length;
    Acceptance acceptance;
    // This step's guesses. The last may not have been worth checking, but it too can be learned from.
    Sequence* sequence = nullptr;
    std::int64_t first_position = 0;
    std::array<Guess, max_guesses> guesses{};
    int guess_count = 0;
    double chance = 1;  ///< That all which are being checked are right.
  };

  /// The step so far.
  struct Outlook {
    double seconds_per_token() const { return seconds / tokens; }

    double seconds;
    double tokens;
  };

  bool guesses_on_credit() const;
  double draft_seconds(std::int64_t rows) const;
  void consider_guesses(Scheduler& scheduler);
  void add_guesses(Scheduler& scheduler);
  void add_unpaced_guesses(Scheduler& scheduler);
  void try_one(const Draft& draft, Scheduler& scheduler, Outlook& outlook);
  bool start_drafts(const Scheduler& scheduler);
  bool choose_drafts(const Outlook& outlook, double margin);
  bool guess();
  double run_drafter();
  bool is_usable(const Draft& draft) const;
  bool take_guess(const Draft& draft, Scheduler& scheduler, Outlook& outlook);

  std::unique_ptr<Drafter> drafter_;
  Clock now_;
  std::int64_t vocabulary_;
  std::unordered_map<const Sequence*, Track> tracks_;
  std::vector<Draft> drafts_;
  Acceptance acceptance_;  ///< Over all sequences: what a new one starts from.
  StepCost step_cost_;
  StepCost draft_cost_;
  double step_start_ = 0;
  bool step_is_plain_ = false;
  /// Seconds that may go on guesses that are not expected to pay, to find out whether that has changed.
  double trial_seconds_ = 0;
  std::size_t trials_ = 0;
  std::int64_t checked_guesses_ = 0;
  std::int64_t guessing_steps_ = 0;  ///< In a row.
};

}  // namespace pestle::engine
