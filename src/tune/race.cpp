#include "tune/race.hpp"

#include <cmath>

#include "base/measuring.hpp"

namespace pestle::tune {

Race& Race::add_rounds(int count, Run run) {
  for (; count > 0; --count) {
    const bool challenger_first = rounds() % 2 == 1;
    const double first = run(challenger_first);
    const double log_ratio = std::log(run(!challenger_first) / first);
    log_ratios_.push_back(challenger_first ? -log_ratio : log_ratio);
  }
  return *this;
}

double Race::log_ratio() const { return median(log_ratios_).value_or(0); }

bool Race::is_won() const {
  const auto wins = std::ranges::count_if(log_ratios_, [](double each) { return each < 0; });
  // The sign test, by the normal approximation.
  return log_ratio() < -0.005 && static_cast<double>(2 * wins - rounds() - 1) > 1.28 * std::sqrt(rounds());
}

}  // namespace pestle::tune
