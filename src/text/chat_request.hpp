// From a conversation to the variables that transformers gives a chat template.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "pestle/tokenizer.hpp"
#include "text/jinja/value.hpp"
#include "text/special_tokens.hpp"

namespace pestle::text {

/// How a message with no pictures gives its text.
enum class Contents : std::uint8_t { texts, parts };

/// In both, the strings that a user wrote are marked.
jinja::Dict chat_variables(std::span<const Message> messages, const SpecialTokens& special_tokens,
                           Contents contents);
/// `request` is an OpenAI-style body. Errors name the field at fault.
jinja::Dict chat_variables(std::string_view request, const SpecialTokens& special_tokens);

}  // namespace pestle::text
