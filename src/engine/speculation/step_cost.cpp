#include "engine/speculation/step_cost.hpp"

#include <algorithm>

namespace pestle::engine {
namespace {

constexpr double memory_steps = 32;
/// The variance of the rows at which one step moves the slope halfway to the fitted one.
constexpr double inertia = 2;
constexpr double least_row_share = 0.02;
/// A slope too steep for any guess would never be measured again, so it drifts back to the usual one.
constexpr double drift = 1.0 / 1024;

}  // namespace

void StepCost::observe(std::int64_t rows, double seconds) {
  const double expected = this->seconds(rows);
  // Interruptions and cold pages only ever add time. So a slow step counts little, and a very fast one shows
  // that the earlier ones were disturbed.
  if (observations_ > 0) seconds = std::min(seconds, 1.5 * expected);
  if (seconds < 0.4 * expected) *this = {};
  const double weight = 1 / std::min(static_cast<double>(++observations_), memory_steps);
  const double more_rows = static_cast<double>(rows) - rows_;
  const double more_seconds = seconds - seconds_;
  rows_ += weight * more_rows;
  seconds_ += weight * more_seconds;
  rows_variance_ = (1 - weight) * (rows_variance_ + weight * more_rows * more_rows);
  covariance_ = (1 - weight) * (covariance_ + weight * more_rows * more_seconds);
  if (seconds_ <= 0) return;

  const double fitted = (covariance_ + inertia * seconds_per_extra_row()) / (rows_variance_ + inertia);
  const double slope = std::min(fitted, seconds_ / rows_);
  row_share_ = std::max(slope / (seconds_ - slope * (rows_ - 1)), least_row_share);
  row_share_ += drift * (usual_row_share - row_share_);
}

double StepCost::seconds_per_extra_row() const {
  return seconds_ * row_share_ / (1 + row_share_ * (rows_ - 1));
}

double StepCost::seconds(std::int64_t rows) const {
  return seconds_ + seconds_per_extra_row() * (static_cast<double>(rows) - rows_);
}

}  // namespace pestle::engine
