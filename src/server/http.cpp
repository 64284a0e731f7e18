#include "server/http.hpp"

#include <fmt/core.h>

#include <array>
#include <ctime>

#include "server/refusal_reason.hpp"

namespace pestle::server {
namespace {

std::string_view reason_phrase(int status) {
  switch (status) {
    case 200: return "OK";
    case 204: return "No Content";
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 408: return "Request Timeout";
    case 413: return "Content Too Large";
    case 415: return "Unsupported Media Type";
    case 417: return "Expectation Failed";
    case 429: return "Too Many Requests";
    case 431: return "Request Header Fields Too Large";
    case 500: return "Internal Server Error";
    case 501: return "Not Implemented";
    case 503: return "Service Unavailable";
    default: return "";
  }
}

/// Not strftime, which would follow the locale.
std::string date_now() {
  static constexpr std::array days{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
  static constexpr std::array months{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  ::gmtime_r(&now, &utc);
  return fmt::format("{}, {:02} {} {} {:02}:{:02}:{:02} GMT", days[utc.tm_wday], utc.tm_mday,
                     months[utc.tm_mon], utc.tm_year + 1900, utc.tm_hour, utc.tm_min, utc.tm_sec);
}

}  // namespace

Response error_response(const Refusal& refusal) {
  Response response{.status = refusal.status, .content_type = "application/json", .refusal = refusal};
  // Any other status says enough by itself.
  if (refusal.status == 400 || refusal.status == 500)
    response.reason = reason_for_log(refusal.code, refusal.what());
  return response;
}

Response error_response(int status, std::string_view message, std::string_view code) {
  return error_response(Refusal(status, std::string(message), std::string(code)));
}

std::string format_head(const RequestHead& request, const Response& response, bool keep_alive) {
  std::string head = fmt::format(
      "HTTP/1.1 {} {}\r\nDate: {}\r\nConnection: {}\r\nCache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\n",
      response.status, reason_phrase(response.status), date_now(), keep_alive ? "keep-alive" : "close");
  if (!response.content_type.empty()) head += fmt::format("Content-Type: {}\r\n", response.content_type);
  if (response.is_stream) {
    head += "X-Accel-Buffering: no\r\n";  // Or else nginx holds events back.
    if (!request.is_http_1_0) head += "Transfer-Encoding: chunked\r\n";
  } else if (response.status != 204) {
    head += fmt::format("Content-Length: {}\r\n", response.body.size());
  }
  if (response.status == 401) head += "WWW-Authenticate: Bearer\r\n";
  if (response.status == 429 || response.status == 503) head += "Retry-After: 1\r\n";
  return head + response.fields + "\r\n";
}

void append_stream_part(std::string& output, const RequestHead& request, std::string_view part,
                        bool is_last) {
  if (request.is_http_1_0) {
    output += part;  // Closing the connection marks the end.
    return;
  }
  if (!part.empty()) output.append(fmt::format("{:x}\r\n", part.size())).append(part).append("\r\n");
  if (is_last) output += "0\r\n\r\n";
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace pestle::server
