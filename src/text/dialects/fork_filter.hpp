// A reply that is either calls or an answer, as the model itself chooses.
#pragma once

#include <memory>

#include "text/dialects/reply_parser.hpp"
#include "text/grammar/token_table.hpp"
#include "text/token_filter.hpp"

namespace pestle::text {

bool lets_through(TokenFilter& filter, TokenId token);

/// Follows both filters until a token fits only one. A model that wants a token that fits neither, such as
/// the first word of a sentence, is not calling a tool, so it is held to `answer`.
///
/// One mask for both would not do: with that sentence masked out, the likeliest token left often opens a
/// call.
///
/// A call with no marker may fit `answer` too. Once the reply has one of the syntax's `triggers` it will
/// be read as a call, so from there on it is held to `calls`.
std::unique_ptr<TokenFilter> calls_or_answer(std::unique_ptr<TokenFilter> calls,
                                             std::unique_ptr<TokenFilter> answer, ReplyParser parser,
                                             std::shared_ptr<const TokenTable> tokens);

}  // namespace pestle::text
