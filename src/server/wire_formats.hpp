// How each protocol frames its streams and shapes its errors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/refusal.hpp"

namespace pestle::server {

enum class Protocol : std::uint8_t { openai, responses, anthropic, ollama };

/// OpenAI's, for a path that is no other's.
Protocol protocol_of(std::string_view path);

std::string error_body(Protocol protocol, const Refusal& refusal);

std::string_view stream_content_type(Protocol protocol);
/// `name` may be empty.
void append_event(std::string& stream, Protocol protocol, std::string_view data, std::string_view name);
void append_error_event(std::string& stream, Protocol protocol, const Refusal& refusal);
/// Bytes that a client skips, and that show it and its proxies that the stream lives.
std::string_view keep_alive_bytes(Protocol protocol);

}  // namespace pestle::server
