#pragma once

#include "server/protocols/chat.hpp"

namespace pestle::server::responses {

/// Adds the turns of the response that `previous_response_id` names, and then those of `input`.
void read_input(const Field& body, Chat& chat);

/// An item's id holds its response's, so that a reference to it needs no index.
std::string item_id(std::string_view prefix, std::string_view response_id, std::size_t index);

[[noreturn]] void refuse_unstored(std::string_view id, const std::string& param);

}  // namespace pestle::server::responses
