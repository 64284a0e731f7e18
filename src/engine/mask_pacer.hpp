// Shares out the time for computing masks, so that one request's grammar cannot stall the other replies.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/stopwatch.hpp"
#include "text/token_filter.hpp"

namespace pestle::engine {

/// Requests take turns in rounds until a step's time for masks is spent. A reply whose mask is not ready then
/// sits that step out, which changes when it gets its tokens and never which.
class MaskPacer {
 public:
  /// Masks may take half as long as the model last did, so that ordinary ones never miss a step.
  void begin_step(double model_seconds) { seconds_left_ = std::max(min_seconds, model_seconds / 2); }

  /// Gives a filter its turn in this round, and returns whether it is ready.
  bool take_turn(text::TokenFilter& filter) {
    if (filter.is_ready() || seconds_left_ <= 0) return filter.is_ready();
    const Stopwatch stopwatch;
    filter.prepare(round_);
    seconds_left_ -= stopwatch.seconds();
    return filter.is_ready();
  }

  /// False if the time is spent. The round then goes on in the next step, for those that had no turn.
  bool next_round() {
    if (seconds_left_ <= 0) return false;
    ++round_;
    return true;
  }

  /// Gives one filter rounds for as long as there is time, and returns whether it is ready.
  bool finish(text::TokenFilter& filter) {
    while (!take_turn(filter)) {
      if (!next_round()) return false;
    }
    return true;
  }

 private:
  static constexpr double min_seconds = 0.005;

  double seconds_left_ = 0;
  std::uint64_t round_ = 0;
};

}  // namespace pestle::engine
