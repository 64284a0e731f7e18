// Comparing two ways of doing one thing on a machine whose speed drifts.
#pragma once

#include <vector>

#include "base/function_ref.hpp"

namespace pestle::tune {

/// Each round times both, one straight after the other, and they take turns to go first.
class Race {
 public:
  /// Gives seconds, for the challenger or else for the holder.
  using Run = FunctionRef<double(bool challenger)>;

  Race& add_rounds(int count, Run run);

  int rounds() const { return static_cast<int>(log_ratios_.size()); }
  /// The median, of the challenger's time over the holder's.
  double log_ratio() const;
  /// Whether the challenger gains half a percent, and wins more rounds than chance would give it one time in
  /// ten.
  bool is_won() const;

 private:
  std::vector<double> log_ratios_;
};

}  // namespace pestle::tune
