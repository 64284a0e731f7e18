#pragma once

#include "text/conversation/conversation.hpp"

namespace pestle::text {

/// Reads a chat request in OpenAI's forms, which the libraries take too. Errors name the field at fault.
Conversation read_chat_request(const Json& request);

}  // namespace pestle::text
