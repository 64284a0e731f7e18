// The forms that cannot be derived, because the template does not write them, or not as the model does.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/dialects/reply_form.hpp"

namespace pestle::text {

/// `<tool_call>{"name": ..., "arguments": ...}</tool_call>`. A model that knows no tools is told this one.
CallForm hermes_calls();
/// Llama 3's `{"name": ..., "parameters": ...}`, after `<|python_tag|>` or with no marker.
CallForm llama3_calls();

/// The form that a template mentions without writing it.
std::optional<CallForm> mentioned_calls(std::string_view source);
/// All that a template may leave to the model's training, Hermes's first.
std::vector<CallForm> common_calls();

/// gpt-oss's channels, if the template has them.
std::optional<ReplyForm> harmony_form(std::string_view source);

}  // namespace pestle::text
