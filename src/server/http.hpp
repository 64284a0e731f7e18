// HTTP messages as plain data.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/refusal.hpp"

namespace pestle::server {

/// What the server reads of a request line and its header fields. A field that is absent is empty.
struct RequestHead {
  std::string method;
  std::string path;  ///< Without the query, and with percent escapes decoded.
  bool is_http_1_0 = false;
  bool keep_alive = false;
  bool expects_continue = false;
  std::string host;
  std::optional<std::string> origin;
  std::string api_key;
  std::string content_type;
  std::string preflight_headers;  ///< Access-Control-Request-Headers.

  bool only_reads() const { return method == "GET" || method == "HEAD"; }
};

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  std::string fields;  ///< Further header fields, each ending in CRLF.
  bool is_stream = false;
  std::string reason;  ///< For the log.
  std::optional<Refusal>
      refusal;  ///< If set, the body is yet to be written, in the protocol of the request's path.
};

Response error_response(const Refusal& refusal);
Response error_response(int status, std::string_view message, std::string_view code);

/// The status line and the header fields, up to the blank line.
std::string format_head(const RequestHead& request, const Response& response, bool keep_alive);

/// Appends the next part of a stream's body, and after the last part the mark of its end.
void append_stream_part(std::string& output, const RequestHead& request, std::string_view part, bool is_last);

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

}  // namespace pestle::server
