#include "tune/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pestle::tune {
namespace {

/// Variants differ by about a tenth, and two measurements of one by a few percent.
constexpr double prior_variance = 0.1 * 0.1;
constexpr double noise_variance = 0.025 * 0.025;

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double squared(double x) { return x * x; }

/// Half of a variant's cost is taken to come from each knob by itself, and half from how they meet.
double covariance(const Features& a, const Features& b) {
  double shape_distance = 0;
  for (std::size_t i = 0; i < a.shape.size(); ++i) shape_distance += squared(a.shape[i] - b.shape[i]);
  double apart = 0;
  double together = 1;
  for (std::size_t i = 0; i < a.knobs.size(); ++i) {
    const double likeness = std::exp(-squared(a.knobs[i] - b.knobs[i]));
    apart += likeness / static_cast<double>(a.knobs.size());
    together *= likeness;
  }
  const double shapes = 0.7 * std::exp(-shape_distance) + (shape_distance == 0 ? 0.3 : 0);
  return prior_variance * shapes * (apart + together) / 2;
}

}  // namespace

void CostModel::extend(Point& point, const Observation& next) {
  point.whitened.push_back(
      (covariance(point.features, next.point.features) - dot(point.whitened, next.point.whitened)) /
      next.diagonal);
}

void CostModel::consider(std::span<const Features> variants) {
  variants_.clear();
  for (const Features& features : variants) {
    Point& point = variants_.emplace_back(Point{features});
    for (const Observation& each : observations_) extend(point, each);
  }
}

void CostModel::observe(std::size_t variant, double log_ratio) {
  const Estimate before = estimate(variant);
  const Observation& added = observations_.emplace_back(
      Observation{variants_[variant], std::sqrt(squared(before.deviation) + noise_variance)});
  whitened_results_.push_back((log_ratio - before.mean) / added.diagonal);
  for (Point& point : variants_) extend(point, added);
}

Estimate CostModel::estimate(std::size_t variant) const {
  const std::vector<double>& whitened = variants_[variant].whitened;
  return {dot(whitened, whitened_results_),
          std::sqrt(std::max(0.0, prior_variance - dot(whitened, whitened)))};
}

}  // namespace pestle::tune
