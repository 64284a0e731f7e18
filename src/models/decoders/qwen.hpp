// What the generations of Qwen share.
#pragma once

#include <cstdint>

#include "models/layers/transformer.hpp"

namespace pestle::models {

/// `sliding_window` if `use_sliding_window` is set, else 0.
std::int64_t read_qwen_window(const Config& config);

/// Whether a model with experts has none in that layer.
bool is_dense_qwen_layer(const Config& config, int layer);

/// A wrapper's language model, with the weights of the whole.
Source qwen_text_part(const Source& source);

/// Each head of the queries and keys is normed before it is turned.
Value qwen3_attention(const Transformer& model, const Rotary& rotate, const Value& x, const Weights& w,
                      int layer, std::int64_t window);

}  // namespace pestle::models
