#pragma once

#include <cstdint>

#include "models/layers/transformer.hpp"

namespace pestle::models {

/// Mamba 2 (Dao and Gu, 2024), as the `mamba_` keys describe it. Each head adds its tokens to a state that
/// fades.
class Mamba2 {
 public:
  explicit Mamba2(const Transformer& model);

  Value operator()(const Value& x, const Weights& w, int layer) const;

 private:
  Value limited(Value steps) const;
  Value norm(const Value& x, const Weights& w) const;

  std::int64_t inner_;
  std::int64_t heads_;
  std::int64_t groups_;  ///< The heads of a group share their keys and queries, and are normed together.
  std::int64_t key_size_;
  std::int64_t taps_;
  bool convolution_bias_;
  bool projection_bias_;
  Activation activation_;
  float epsilon_;
  float least_step_;
  float most_step_;
};

}  // namespace pestle::models
