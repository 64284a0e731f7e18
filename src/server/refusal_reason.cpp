#include "server/refusal_reason.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

namespace pestle::server {
namespace {

constexpr std::size_t max_reason_bytes = 300;

/// Where the words of a template's own error begin, as in `chat_template.jinja: line 1, column 2: ...`.
std::size_t find_template_error(std::string_view message) {
  const std::size_t place = message.find(": line ");
  return place == std::string_view::npos ? place : message.find(' ', message.find(':', place + 1));
}

}  // namespace

std::string reason_for_log(std::string_view code, std::string_view message) {
  const std::size_t unquoted = std::min(message.find(" #"), find_template_error(message));
  const std::size_t first = std::min({unquoted, message.find(" '"), message.find(" \"")});
  std::string reason = fmt::format("{}{}{}", code, code.empty() ? "" : ": ", message.substr(0, first));
  if (first != std::string_view::npos) {
    reason += " ...";
    // A request's text may hold quotes of its own, so only what follows the very last one is safe.
    if (unquoted == std::string_view::npos) reason += message.substr(message.find_last_of("'\"") + 1);
  }
  return reason.substr(0, max_reason_bytes);
}

}  // namespace pestle::server
