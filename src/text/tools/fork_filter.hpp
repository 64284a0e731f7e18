// A reply that is either calls or an answer, as the model itself chooses.
#pragma once

#include <memory>

#include "text/token_filter.hpp"

namespace pestle::text {

/// Follows both filters until a token fits only one. A model that wants a token that fits neither, such as
/// the first word of a sentence, is not calling a tool, so it is held to `answer`.
///
/// One mask for both would not do: with that sentence masked out, the likeliest token left often opens a
/// call.
std::unique_ptr<TokenFilter> calls_or_answer(std::unique_ptr<TokenFilter> calls,
                                             std::unique_ptr<TokenFilter> answer);

}  // namespace pestle::text
