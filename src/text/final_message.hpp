// `continue_final_message`: the prompt ends inside the last message, so that the reply goes on with it.
#pragma once

#include <optional>
#include <string>

#include "text/chat_template.hpp"
#include "text/jinja/value.hpp"

namespace pestle::text {

/// If the variables ask for it, marks the end of the last message's text, and returns that text.
std::optional<std::string> mark_final_message(jinja::Dict& variables);
/// Drops what the template wrote from that mark on.
void cut_at_final_message(std::string text, RenderedChat& chat);

}  // namespace pestle::text
