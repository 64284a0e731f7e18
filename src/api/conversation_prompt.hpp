#pragma once

#include "pestle/tokenizer.hpp"
#include "text/conversation/conversation.hpp"

namespace pestle {

/// As `Tokenizer::chat_prompt_from_json` with `adapt_to_template`, for a request that has been read.
ChatPrompt conversation_prompt(const Tokenizer& tokenizer, text::Conversation conversation,
                               const ChatOptions& options);

}  // namespace pestle
