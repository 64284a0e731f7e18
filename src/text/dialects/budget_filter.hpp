#pragma once

#include <memory>
#include <vector>

#include "text/dialects/reply_parser.hpp"
#include "text/grammar/token_table.hpp"
#include "text/token_filter.hpp"

namespace pestle::text {

/// Once the reply has thought for `budget` tokens, it can only write `closing`. Otherwise it is as `inner`,
/// which may be null. `parser` has yet to read any of the reply.
std::unique_ptr<TokenFilter> with_thinking_budget(std::unique_ptr<TokenFilter> inner, int budget,
                                                  std::vector<TokenId> closing, ReplyParser parser,
                                                  std::shared_ptr<const TokenTable> tokens);

}  // namespace pestle::text
