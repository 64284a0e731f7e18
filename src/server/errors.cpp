#include "server/errors.hpp"

#include "formats/json_text.hpp"
#include "server/http.hpp"

namespace pestle::server {
namespace {

std::string_view error_type(int status) {
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

JsonText null_if_empty(std::string_view text) { return text.empty() ? JsonText(std::nullopt) : text; }

}  // namespace

std::string error_body(int status, std::string_view message, std::string_view code, std::string_view param) {
  const JsonText error = JsonText::object({{"message", message},
                                           {"type", error_type(status)},
                                           {"param", null_if_empty(param)},
                                           {"code", null_if_empty(code)}});
  return JsonText::object({{"error", error}}).text();
}

void respond_with_error(Exchange& exchange, int status, std::string_view message, std::string_view code,
                        std::string_view param) {
  exchange.respond(error_response(status, message, code, param));
}

}  // namespace pestle::server
