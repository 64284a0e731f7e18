#include "server/guards.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "base/error.hpp"

namespace pestle::server {
namespace {

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

bool is_authority(std::string_view text) {
  return !text.empty() && is_printable(text) && text.find_first_of(" /?#@*,") == std::string_view::npos;
}

/// The name in "name:port" or "[address]:port".
std::string host_name(std::string_view authority) {
  const std::size_t colon = authority.find_last_not_of("0123456789");
  if (colon != std::string_view::npos && authority[colon] == ':') authority = authority.substr(0, colon);
  if (authority.ends_with('.')) authority.remove_suffix(1);
  return lower_case(authority);
}

std::string_view authority_of(std::string_view origin) {
  const std::size_t scheme_end = origin.find("://");
  return scheme_end == std::string_view::npos || scheme_end == 0 ? "" : origin.substr(scheme_end + 3);
}

/// As a browser would write it.
std::string normal_origin(std::string_view typed) {
  std::string origin = lower_case(typed);
  if (origin.ends_with('/')) origin.pop_back();
  if ((origin.starts_with("http://") && origin.ends_with(":80")) ||
      (origin.starts_with("https://") && origin.ends_with(":443"))) {
    origin.resize(origin.rfind(':'));
  }
  return origin;
}

bool is_loopback_name(const std::string& name) {
  if (name == "localhost" || name.ends_with(".localhost") || name == "[::1]") return true;
  in_addr address{};
  return ::inet_pton(AF_INET, name.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
}

/// Takes a time that depends on the guess's length alone.
bool is_same_secret(std::string_view guess, std::string_view secret) {
  volatile std::size_t difference = guess.size() ^ secret.size();
  for (std::size_t i = 0; i < guess.size(); ++i)
    difference = difference | static_cast<unsigned char>(guess[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

Guards::Guards(const ServerOptions& options, bool is_on_loopback)
    : api_key_(options.access.api_key), hosts_{lower_case(options.host)}, is_on_loopback_(is_on_loopback) {
  if (!is_printable(api_key_) || api_key_.starts_with(' ') || api_key_.ends_with(' '))
    reject_argument("the API key must be printable ASCII with no space at either end, to fit in a header");
  for (const std::string& typed : options.access.origins) {
    const std::string& origin = origins_.emplace_back(normal_origin(typed));
    if (origin == "*" || origin == "null") continue;
    if (!is_authority(authority_of(origin)))
      reject_argument("--allow-origin takes * or an origin such as https://example.com, not \"{}\"", typed);
  }
  for (const std::string& typed : options.access.hosts) {
    if (!is_authority(typed))
      reject_argument("--allow-host takes a name such as llm.example.com, not \"{}\"", typed);
    hosts_.push_back(host_name(typed));
  }
}

bool Guards::is_own_host(std::string_view host) const {
  const std::string name = host_name(host);
  return is_loopback_name(name) || std::ranges::count(hosts_, name) > 0;
}

bool Guards::is_listed(std::string_view origin) const {
  return std::ranges::any_of(origins_, [normal = normal_origin(origin)](const std::string& listed) {
    return listed == "*" || listed == normal;
  });
}

std::optional<Response> Guards::check_sender(const RequestHead& request) const {
  // Only HTTP/1.0 may leave Host out, and no browser does.
  if (is_on_loopback_ && !request.host.empty() && !is_own_host(request.host)) {
    return error_response(403, "the Host header does not name this machine; --allow-host adds a name",
                          "host_not_allowed");
  }
  if (!request.origin || is_listed(*request.origin)) return std::nullopt;
  if (!request.host.empty() && lower_case(authority_of(*request.origin)) == lower_case(request.host))
    return std::nullopt;
  return error_response(403, "pages of this Origin may not use the server; --allow-origin adds one",
                        "origin_not_allowed");
}

std::optional<Response> Guards::check_key(const RequestHead& request) const {
  if (api_key_.empty() || is_same_secret(request.api_key, api_key_)) return std::nullopt;
  return error_response(401,
                        request.api_key.empty() ? "an API key is needed, as \"Authorization: Bearer KEY\""
                                                : "the API key is wrong",
                        "invalid_api_key");
}

std::string Guards::cors_fields(const RequestHead& request) const {
  if (!request.origin || !is_listed(*request.origin)) return "";
  std::string fields = fmt::format(
      "Access-Control-Allow-Origin: {}\r\nVary: Origin\r\nAccess-Control-Expose-Headers: Retry-After\r\n",
      *request.origin);
  if (request.method != "OPTIONS") return fields;
  fields +=
      "Access-Control-Allow-Methods: GET, HEAD, POST, DELETE\r\nAccess-Control-Allow-Private-Network: "
      "true\r\n"
      "Access-Control-Max-Age: 600\r\n";
  // The SDKs add headers of their own, and "*" would not cover Authorization.
  if (!request.preflight_headers.empty())
    fields += fmt::format("Access-Control-Allow-Headers: {}\r\n", request.preflight_headers);
  return fields;
}

}  // namespace pestle::server
