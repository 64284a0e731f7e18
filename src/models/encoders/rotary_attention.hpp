#pragma once

#include "models/layers/blocks.hpp"
#include "models/layers/rotary.hpp"

namespace pestle::models {

/// Attention from one Linear, `w`, that gives the queries, the keys and the values side by side.
inline Value rotary_attention(const Value& x, const Weights& w, bool has_bias, const Rotary& rotate,
                              const ir::AttentionOptions& options) {
  const std::int64_t width = x->shape.columns;
  const Value all = dense(x, w, 3 * width, has_bias);
  return attention(rotate(slice(all, {0, width})), rotate(slice(all, {width, 2 * width})),
                   slice(all, {2 * width, 3 * width}), options);
}

}  // namespace pestle::models
