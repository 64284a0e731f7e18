#include "engine/speculation/speculator.hpp"

#include <algorithm>
#include <utility>

namespace pestle::engine {
namespace {

/// The share of the time that goes on trials while guessing does not pay.
constexpr double trial_share = 0.01;
/// These are made and checked whatever their chance, to learn what that takes.
constexpr std::int64_t first_guesses = 2;
/// After so many steps with guesses comes one without, or what a row costs could not be told from the rest.
constexpr std::int64_t max_guessing_steps = 40;
constexpr double learning_rate = 1.0 / 40;
/// A step's first guesses must promise this many times their cost: estimates are noisy, and drafting also
/// slows the model by pushing its weights out of the caches.
constexpr double starting_margin = 1.3;

void observe(Acceptance& acceptance, int confidence, bool right) {
  for (double* rate : {&acceptance.by_confidence[confidence], &acceptance.overall})
    *rate += learning_rate * ((right ? 1 : 0) - *rate);
}

}  // namespace

Speculator::Speculator(std::unique_ptr<Drafter> drafter, const Capacity& capacity, std::int64_t vocabulary,
                       Clock now)
    : drafter_(std::move(drafter)),
      now_(std::move(now)),
      vocabulary_(vocabulary),
      acceptance_(drafter_->usual_acceptance()) {
  drafts_.reserve(capacity.outputs);
}

void Speculator::begin(const Sequence& sequence, const Sampling& sampling, std::int64_t final_length,
                       text::TokenFilter* filter) {
  tracks_.emplace(&sequence, Track{&sampling, filter, final_length, acceptance_});
  drafter_->begin(sequence, final_length);
}

void Speculator::end(const Sequence& sequence) {
  if (tracks_.erase(&sequence) > 0) drafter_->end(sequence);
}

void Speculator::extend(Scheduler& scheduler) {
  if (!now_) return add_unpaced_guesses(scheduler);
  consider_guesses(scheduler);
  step_start_ = now_();
}

void Speculator::consider_guesses(Scheduler& scheduler) {
  step_is_plain_ = start_drafts(scheduler);
  if (!step_is_plain_ || step_cost_.observations() == 0 || drafts_.empty()) return;
  if (scheduler.spare_rows() == 0) return;
  const std::int64_t streak = std::exchange(guessing_steps_, 0);
  if (streak == max_guessing_steps) return;
  const std::int64_t checked_before = checked_guesses_;
  add_guesses(scheduler);
  if (checked_guesses_ > checked_before) guessing_steps_ = streak + 1;
}

void Speculator::add_guesses(Scheduler& scheduler) {
  const std::int64_t rows = std::ssize(scheduler.planned());
  Outlook outlook{step_cost_.seconds(rows), static_cast<double>(rows)};
  const Draft next_on_trial = drafts_[trials_ % drafts_.size()];
  if (guesses_on_credit() || !choose_drafts(outlook, starting_margin))
    return try_one(next_on_trial, scheduler, outlook);
  do {
    if (std::ssize(drafts_) > scheduler.spare_rows()) drafts_.resize(scheduler.spare_rows());
    run_drafter();
    outlook.seconds += draft_seconds(std::ssize(drafts_));
    std::erase_if(drafts_, [&](const Draft& draft) { return !take_guess(draft, scheduler, outlook); });
  } while (scheduler.spare_rows() > 0 && choose_drafts(outlook, 1));
}

void Speculator::add_unpaced_guesses(Scheduler& scheduler) {
  if (!start_drafts(scheduler)) return;
  for (int round = 0; round < unpaced_guesses; ++round) {
    if (std::ssize(drafts_) > scheduler.spare_rows()) drafts_.resize(scheduler.spare_rows());
    if (drafts_.empty()) return;
    guess();
    std::erase_if(drafts_, [&](const Draft& draft) {
      const Track& track = tracks_.at(draft.sequence);
      return !(is_usable(draft) && scheduler.add_guess(*track.sequence, *draft.token) && track.has_room());
    });
  }
}

/// A draft that is too slow to pay at its usual acceptance gets no start, only trials.
bool Speculator::guesses_on_credit() const {
  const double usual_gain = drafter_->usual_acceptance().overall * (1 - StepCost::usual_row_share);
  return checked_guesses_ < first_guesses && usual_gain > starting_margin * drafter_->usual_cost();
}

double Speculator::draft_seconds(std::int64_t rows) const {
  return draft_cost_.observations() > 0 ? draft_cost_.seconds(rows)
                                        : drafter_->usual_cost() * step_cost_.seconds(rows);
}

/// Now and then, makes a guess that is not expected to pay.
void Speculator::try_one(const Draft& draft, Scheduler& scheduler, Outlook& outlook) {
  trial_seconds_ += trial_share * outlook.seconds;
  if (!guesses_on_credit() && trial_seconds_ < draft_seconds(1 + drafter_->backlog(*draft.sequence))) return;
  ++trials_;
  drafts_.assign(1, draft);
  const double seconds = run_drafter();
  if (!guesses_on_credit()) trial_seconds_ -= seconds;
  take_guess(drafts_.front(), scheduler, outlook);
}

/// Returns false if the step has a prompt in it, which keeps the processor busy as it is.
bool Speculator::start_drafts(const Scheduler& scheduler) {
  drafts_.clear();
  for (Sequence* sequence : scheduler.planned()) {
    if (sequence->pending() > 1) return false;
    const auto found = tracks_.find(sequence);
    if (found == tracks_.end()) continue;
    Track& track = found->second;
    track.sequence = sequence;
    if (!track.has_room()) continue;
    track.first_position = sequence->length();
    track.chance = 1;
    drafts_.push_back({sequence, track.sampling});
  }
  return true;
}

/// Keeps the drafts whose next guess should gain more than it costs, and returns whether they pay for a
/// round.
bool Speculator::choose_drafts(const Outlook& outlook, double margin) {
  double gain = 0;
  std::erase_if(drafts_, [&](const Draft& draft) {
    const Track& track = tracks_.at(draft.sequence);
    // A guess that looks wrong will not be checked, so it costs no row.
    const double own_gain = track.acceptance.overall *
                            (track.chance * outlook.seconds_per_token() - step_cost_.seconds_per_extra_row());
    if (own_gain <= draft_cost_.seconds_per_extra_row()) return true;
    gain += own_gain;
    return false;
  });
  return !drafts_.empty() && gain > margin * draft_seconds(std::ssize(drafts_));
}

/// What a grammar forces costs the drafter nothing. Returns whether the round took its usual time.
bool Speculator::guess() {
  for (Draft& draft : drafts_) {
    text::TokenFilter* const filter = tracks_.at(draft.sequence).filter;
    const text::Lookahead ahead =
        filter == nullptr
            ? text::Lookahead{}
            : filter->look_ahead(std::span(draft.sequence->tokens).last(draft.sequence->guesses));
    draft.allowed = ahead.allowed;
    draft.token = ahead.forced;
    draft.confidence = confidence_levels - 1;
  }
  const std::span<Draft> open = without_guesses(drafts_);
  const bool is_typical = !open.empty() && drafter_->guess(open) && open.size() == drafts_.size();
  for (Draft& draft : drafts_) ++draft.unread;
  return is_typical;
}

double Speculator::run_drafter() {
  const double start = now_();
  const bool typical = guess();
  const double seconds = now_() - start;
  if (typical) draft_cost_.observe(std::ssize(drafts_), seconds);
  return seconds;
}

bool Speculator::is_usable(const Draft& draft) const { return draft.token && *draft.token < vocabulary_; }

/// Returns whether the sequence can take another.
bool Speculator::take_guess(const Draft& draft, Scheduler& scheduler, Outlook& outlook) {
  if (!is_usable(draft)) return false;
  Track& track = tracks_.at(draft.sequence);
  track.guesses[track.guess_count++] = {*draft.token, draft.confidence};
  track.chance *= track.acceptance.by_confidence[draft.confidence];
  const double margin = track.guess_count == 1 ? starting_margin : 1;
  const double row_seconds = step_cost_.seconds_per_extra_row();
  if (!guesses_on_credit() && track.chance * outlook.seconds_per_token() <= margin * row_seconds)
    return false;
  if (!scheduler.add_guess(*track.sequence, *draft.token)) return false;
  ++checked_guesses_;
  outlook.seconds += row_seconds;
  outlook.tokens += track.chance;
  return track.guess_count < max_guesses && track.has_room();
}

void Speculator::end_step(std::int64_t rows) {
  if (std::exchange(step_is_plain_, false)) step_cost_.observe(rows, now_() - step_start_);
}

void Speculator::learn(const Sequence& sequence, Range rows) {
  const auto found = tracks_.find(&sequence);
  if (found == tracks_.end()) return;
  drafter_->settle(sequence, rows);
  Track& track = found->second;
  std::int64_t position = track.first_position;
  for (const Guess& guess : std::span(track.guesses).first(std::exchange(track.guess_count, 0))) {
    if (position == sequence.length()) return;
    const bool right = guess.token == sequence.tokens[position++];
    for (Acceptance* acceptance : {&track.acceptance, &acceptance_})
      observe(*acceptance, guess.confidence, right);
    if (!right) return;
  }
}

}  // namespace pestle::engine
