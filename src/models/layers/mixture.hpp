#pragma once

#include <cstdint>
#include <string_view>

#include "ir/ops/route.hpp"
#include "models/layers/transformer.hpp"

namespace pestle::models {

/// A mixture of experts, in place of a feed-forward network.
class Mixture {
 public:
  /// The config's `count_key` and `num_experts_per_tok` overrule `usual_count` and `routing.chosen`.
  Mixture(const Transformer& model, std::string_view count_key, std::int64_t usual_count,
          const ir::Routing& routing);

  /// It may be 0, and then no layer can have a mixture.
  std::int64_t count() const { return count_; }

  /// Weighs the experts by the softmax of their scores.
  Value route(const Value& x, const Weights& router, bool has_bias = no_bias) const;
  /// The same, and then multiplies each expert's weight by its own factor.
  Value route(const Value& x, const Weights& router, const Value& factors) const;
  /// Weighs each by the sigmoid of its score. `bias` may be null, and counts only in choosing them.
  Value route_by_sigmoid(const Value& x, const Weights& router, const Value& bias) const;

  /// The experts are the numbered modules of `w`, and each is `inner` wide.
  Value operator()(const Value& x, const Value& routes, const Weights& w, std::int64_t inner) const;

 private:
  std::int64_t count_;
  ir::Routing routing_;
  Activation activation_;
};

}  // namespace pestle::models
