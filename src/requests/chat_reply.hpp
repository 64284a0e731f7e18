// What the model's template and a prompt say of the reply to a chat.
#pragma once

#include <cstdint>
#include <span>

#include "loading/loaded_tokenizer.hpp"
#include "pestle/service.hpp"
#include "text/tools/reply_parser.hpp"

namespace pestle {

enum class Thinking : std::uint8_t {
  none,      ///< The model does not think, or the prompt has closed its thinking.
  possible,  ///< The reply may start with it.
  opened,    ///< The prompt ends inside it.
};

Thinking thinking_after(const LoadedTokenizer& tokenizer, std::span<const TokenId> prompt);

/// The request's `chat` must be set.
text::ReplySyntax reply_syntax(const LoadedTokenizer& tokenizer, const Request& request,
                               std::span<const TokenId> prompt);

}  // namespace pestle
