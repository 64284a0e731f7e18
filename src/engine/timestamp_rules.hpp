// Whisper writes each phrase between two timestamps: <|0.00|> text <|2.40|><|2.40|> text <|5.00|>.
#pragma once

#include <span>

#include "formats/decoding_rules.hpp"

namespace pestle::engine {

/// Bans what would break that form or turn time back, as transformers' WhisperTimeStampLogitsProcessor does.
void restrict_timestamps(std::span<float> logits, std::span<const TokenId> reply,
                         const TimestampRules& rules);

}  // namespace pestle::engine
