#pragma once

#include <cstdint>

#include "models/layers/transformer.hpp"

namespace pestle::models {

/// Gated DeltaNet (Yang et al., 2024), as the `linear_` keys describe it. Each head has a state that fades,
/// and a token corrects what that state recalls for its key.
class GatedDeltaNet {
 public:
  /// How the input's projections are stored: in four matrices, or in two that go key head by key head.
  enum class Storage : std::uint8_t { apart, by_head };

  GatedDeltaNet(const Transformer& model, Storage storage);

  Value operator()(const Value& x, const Weights& w, int layer) const;

 private:
  /// Side by side: queries, keys, values, the gate, and each head's rate and duration.
  Value project(const Value& x, const Weights& w) const;

  Storage storage_;
  std::int64_t heads_;
  std::int64_t key_heads_;
  std::int64_t key_size_;
  std::int64_t value_size_;
  std::int64_t key_columns_ = key_heads_ * key_size_;
  std::int64_t value_columns_ = heads_ * value_size_;
  std::int64_t channels_ = 2 * key_columns_ + value_columns_;
  std::int64_t taps_;
  Activation activation_;
  float epsilon_;
};

}  // namespace pestle::models
