// Learns how much longer a variant takes than the untuned one, from the tuner's own measurements.
#pragma once

#include <span>
#include <vector>

namespace pestle::tune {

/// Scaled so that a difference of about 1 in any of them makes two variants unlike.
struct Features {
  std::vector<double> shape;
  std::vector<double> knobs;
};

/// Of the logarithm of that ratio.
struct Estimate {
  double mean = 0;
  double deviation = 0;
};

/// A Gaussian process: what it has seen of one shape carries over to others, the more so the nearer they are.
class CostModel {
 public:
  /// From now on, variants go by their place in this list.
  void consider(std::span<const Features> variants);
  void observe(std::size_t variant, double log_ratio);
  Estimate estimate(std::size_t variant) const;

 private:
  struct Point {
    Features features;
    /// Its covariances with the observations, through the inverse of their Cholesky factor.
    std::vector<double> whitened;
  };

  struct Observation {
    Point point;
    double diagonal = 0;
  };

  static void extend(Point& point, const Observation& next);

  std::vector<Observation> observations_;
  std::vector<double> whitened_results_;
  std::vector<Point> variants_;
};

}  // namespace pestle::tune
