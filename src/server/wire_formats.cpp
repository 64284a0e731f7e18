#include "server/wire_formats.hpp"

#include <vector>

#include "formats/json_text.hpp"

namespace pestle::server {
namespace {

JsonText null_if_empty(std::string_view text) { return text.empty() ? JsonText(std::nullopt) : text; }

JsonText openai_error(const Refusal& refusal) {
  std::string_view type = refusal.status >= 500 ? "server_error" : "invalid_request_error";
  if (refusal.status == 429) type = "rate_limit_error";
  return JsonText::object({{"message", refusal.what()},
                           {"type", type},
                           {"param", null_if_empty(refusal.param)},
                           {"code", null_if_empty(refusal.code)}});
}

std::string_view anthropic_error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 503: return "overloaded_error";
    default: return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

JsonText anthropic_error(const Refusal& refusal) {
  std::string message = refusal.what();
  if (refusal.code == "context_length_exceeded") {
    // Agents look for these words before they shorten a conversation, and for `N tokens > M` to see how far.
    constexpr std::string_view between = ", but the context holds";
    if (const std::size_t place = message.find(between); place != std::string::npos)
      message.replace(place, between.size(), " >").append(" maximum");
    message.insert(0, "prompt is too long: ");
  }
  std::vector<JsonText::Field> error{{"type", anthropic_error_type(refusal.status)}, {"message", message}};
  if (refusal.code == "thread_not_found")
    error.emplace_back("details", JsonText::object({{"error_code", refusal.code}}));
  return JsonText::object(error);
}

}  // namespace

Protocol protocol_of(std::string_view path) {
  if (path.starts_with("/v1/responses")) return Protocol::responses;
  if (path.starts_with("/v1/messages")) return Protocol::anthropic;
  return path.starts_with("/api/") ? Protocol::ollama : Protocol::openai;
}

std::string error_body(Protocol protocol, const Refusal& refusal) {
  if (protocol == Protocol::anthropic)
    return JsonText::object({{"type", "error"}, {"error", anthropic_error(refusal)}}).text();
  const JsonText error = protocol == Protocol::ollama ? refusal.what() : openai_error(refusal);
  return JsonText::object({{"error", error}}).text();
}

std::string_view stream_content_type(Protocol protocol) {
  return protocol == Protocol::ollama ? "application/x-ndjson" : "text/event-stream; charset=utf-8";
}

void append_event(std::string& stream, Protocol protocol, std::string_view data, std::string_view name) {
  if (protocol == Protocol::ollama) {
    stream.append(data).append("\n");
    return;
  }
  if (!name.empty()) stream.append("event: ").append(name).append("\n");
  stream.append("data: ").append(data).append("\n\n");
}

void append_error_event(std::string& stream, Protocol protocol, const Refusal& refusal) {
  if (protocol != Protocol::responses)
    return append_event(stream, protocol, error_body(protocol, refusal),
                        protocol == Protocol::anthropic ? "error" : "");
  // The specification has the message at the top, and OpenAI's clients raise only what is in `error`.
  const JsonText event = JsonText::object({{"type", "error"},
                                           {"code", null_if_empty(refusal.code)},
                                           {"message", refusal.what()},
                                           {"param", null_if_empty(refusal.param)},
                                           {"error", openai_error(refusal)}});
  append_event(stream, protocol, event.text(), "error");
}

std::string_view keep_alive_bytes(Protocol protocol) {
  // Ollama's clients fail on an empty line, but a JSON value may start with spaces.
  return protocol == Protocol::ollama ? " " : ": keep-alive\n\n";
}

}  // namespace pestle::server
