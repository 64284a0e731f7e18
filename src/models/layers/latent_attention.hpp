// Multi-head latent attention (DeepSeek-AI, 2024). Every head's keys and values are products of one short
// vector, and that is what is cached.
#pragma once

#include <cstdint>

#include "models/layers/transformer.hpp"

namespace pestle::models {

/// It always takes the absorbed form, in which those products move to the queries and to the results. The
/// other rounds differently, so a token's bits would depend on which was chosen for its step.
class LatentAttention {
 public:
  explicit LatentAttention(const Transformer& model);

  Value operator()(const Value& x, const Weights& w, int layer) const;

  const Reach& reach() const { return rotate_.reach(); }

 private:
  Value project_queries(const Value& x, const Weights& w) const;

  const Transformer& model_;
  std::int64_t latent_;
  /// A head's queries and keys have columns that do not turn, and then columns that do.
  std::int64_t still_;
  std::int64_t turning_;
  std::int64_t value_size_;
  bool has_bias_;
  Rotary rotate_;
};

}  // namespace pestle::models
