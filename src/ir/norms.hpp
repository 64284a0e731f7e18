// The norms, before their weights and biases, for a graph's values and for arrays alike. `mean` averages over
// whatever is normalized.
#pragma once

namespace pestle::ir {

/// RMSNorm (Zhang and Sennrich, 2019).
template <class T>
T unit_mean_square(const T& x, const auto& mean, float epsilon) {
  return x * (1.0F / sqrt(mean(x * x) + epsilon));
}

/// LayerNorm (Ba et al., 2016).
template <class T>
T unit_variance(const T& x, const auto& mean, float epsilon) {
  return unit_mean_square(x - mean(x), mean, epsilon);
}

}  // namespace pestle::ir
