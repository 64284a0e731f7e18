// The tensors in which a quantized model keeps what was fitted for guessing its tokens.
#pragma once

#include <cstdint>

namespace pestle::guess_tensors {

/// Quantized, [width, 2 * width]. From the head's input and the head's row for the token that was chosen, it
/// predicts the head's next input, less `offset`.
inline constexpr const char* map = "pestle.guesses.map";
inline constexpr const char* offset = "pestle.guesses.offset";
/// The commonest tokens, and a quantized copy of their rows of the head.
inline constexpr const char* tokens = "pestle.guesses.tokens";
inline constexpr const char* head = "pestle.guesses.head";
/// What the model wrote, with `end_of_passage` after each passage.
inline constexpr const char* text = "pestle.guesses.text";

inline constexpr std::int32_t end_of_passage = -1;
inline constexpr std::int64_t max_text_tokens = 1 << 20;

}  // namespace pestle::guess_tensors
