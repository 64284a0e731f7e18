// Applies a model's `TokenRules` to the logits that follow `history`, as transformers' processors do.
// Nothing allocates, and a token that the logits lack is passed over, since a draft may have fewer.
#pragma once

#include <span>

#include "engine/sampler.hpp"

namespace pestle::engine {

/// The part that comes before the penalties.
void bias_sequences(std::span<float> logits, std::span<const TokenId> history, const TokenRules& rules);

/// The part that comes after them: bans, forced tokens, and the growing wish to end.
void restrict_tokens(std::span<float> logits, std::span<const TokenId> history, const Sampling& sampling);

}  // namespace pestle::engine
