// What the layers that carry a state from token to token have in common.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/ops/causal_convolution.hpp"
#include "models/layers/blocks.hpp"

namespace pestle::models {

/// How many tokens a convolution reads.
std::int64_t read_taps(const Config& config, std::string_view key, std::int64_t fallback);

/// Throws unless `size`, which `key` decides, fits as a side of a head's state.
std::int64_t checked_state_side(const Config& config, std::string_view key, std::int64_t size);

/// PyTorch's Conv1d along the tokens, with each column in a group of its own, and padded on the left.
Value convolve(const Value& x, const Weights& w, std::int64_t taps, bool has_bias,
               const ir::ConvolutionOptions& options);

/// softplus(x + `dt_bias`): how much time each head takes a token to last.
Value time_steps(const Value& x, const Weights& w);

/// exp(-exp(`A_log`) * steps): how much of its state each head keeps over that time.
Value decays_over(const Value& steps, const Weights& w);

}  // namespace pestle::models
