#pragma once

#include <cstdint>

namespace pestle::engine {

/// Learns how a step's time grows with its rows on this machine: a line through the latest steps.
class StepCost {
 public:
  static constexpr double usual_row_share = 0.1;

  void observe(std::int64_t rows, double seconds);

  std::int64_t observations() const { return observations_; }
  /// 0 until there is an observation.
  double seconds(std::int64_t rows) const;
  double seconds_per_extra_row() const;

 private:
  /// What a further row adds to a step of one.
  double row_share_ = usual_row_share;
  std::int64_t observations_ = 0;
  // Moments, weighted towards the latest.
  double rows_ = 1;
  double seconds_ = 0;
  double rows_variance_ = 0;
  double covariance_ = 0;
};

}  // namespace pestle::engine
