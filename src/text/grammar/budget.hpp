#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "base/work_watch.hpp"

namespace pestle::text {

/// Bounds the time and memory that compiling schemas takes. A step is about one state, edge or subschema.
class GrammarBudget {
 public:
  static constexpr std::size_t max_steps = 4'000'000;

  void spend(std::size_t steps) {
    spent_ += steps;
    check_work(spent_ * bytes_per_step);
    if (is_spent()) reject_argument("too complex: compiling takes over the limit of {} steps", max_steps);
  }

  bool is_spent() const { return spent_ > limit_; }

  /// While it lives, the budget runs out at half of what was left, so that a simpler attempt can follow.
  class Reserve {
   public:
    explicit Reserve(GrammarBudget& budget)
        : budget_(budget), limit_(std::exchange(budget.limit_, (budget.spent_ + budget.limit_) / 2)) {}
    Reserve(const Reserve&) = delete;
    Reserve& operator=(const Reserve&) = delete;
    ~Reserve() { budget_.limit_ = limit_; }

   private:
    GrammarBudget& budget_;
    std::size_t limit_;
  };

 private:
  /// A guess on the low side, since most of what a step makes is soon freed.
  static constexpr std::size_t bytes_per_step = 8;

  std::size_t spent_ = 0;
  std::size_t limit_ = max_steps;
};

/// Runs `action`, and says in its errors which keywords, in quotes, asked for the work.
template <class Action>
auto for_keywords(std::string_view keywords, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(keywords)) throw;
    reject_argument("{}: {}", keywords, error.what());
  }
}

/// Runs `action`. If that is refused in a loose schema, and not for the budget, runs `instead`.
template <class Action, class Instead>
auto or_if_loose(bool is_loose, const GrammarBudget& budget, const Action& action, const Instead& instead)
    -> decltype(action()) {
  try {
    return action();
  } catch (const Error&) {
    if (!is_loose || budget.is_spent()) throw;
  }
  return instead();
}

}  // namespace pestle::text
