// What the generations of LFM share.
#pragma once

#include <cstdint>
#include <string_view>

#include "models/layers/transformer.hpp"

namespace pestle::models {

/// With LFM's own keys for the norms' epsilon and for a tied head.
Transformer lfm_transformer(const Source& source, std::string_view defaults);

/// `w1`, `w3` and `w2`.
Value lfm_feed_forward(const Value& x, const Weights& w, std::int64_t inner);

/// As `Transformer::run_layers`, with LFM's names. Both blocks are given the whole layer's weights.
Value run_lfm_layers(const Transformer& model, Transformer::Block mix_tokens, Transformer::Block mlp);

}  // namespace pestle::models
