// One HTTP request at a time, over libcurl. Redirects and retries are the caller's.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::hub {

/// The server could not be reached, or did not finish its answer.
class NetworkError : public Error {
 public:
  /// `retry_after` is the least time to wait before trying again; none if that is of no use.
  explicit NetworkError(const std::string& message,
                        std::optional<std::chrono::seconds> retry_after = std::chrono::seconds(0))
      : Error(message), retry_after_(retry_after) {}
  std::optional<std::chrono::seconds> retry_after() const { return retry_after_; }

 private:
  std::optional<std::chrono::seconds> retry_after_;
};

struct HttpReply {
  int status = 0;
  std::map<std::string, std::string, std::less<>> headers;

  bool is_success() const { return status / 100 == 2; }
  bool is_redirect() const { return status / 100 == 3 && !header("location").empty(); }
  /// `name` is in lower case. Empty if there is no such header.
  std::string_view header(std::string_view name) const;
  /// How long the server asks to be left alone; zero if it does not say.
  std::chrono::seconds asked_wait() const;
};

/// The part of a file that a reply's body holds.
struct Extent {
  std::optional<std::uint64_t> begin;
  std::optional<std::uint64_t> file_size;

  static Extent of(const HttpReply& reply);
};

struct HttpRequest {
  std::string url;
  std::chrono::seconds stall_timeout;
  std::vector<std::string> headers;
  /// These two see only a successful reply, and may throw. Without `on_body` the request is a HEAD.
  std::function<void(const HttpReply&)> on_start;
  std::function<void(std::string_view)> on_body;
};

/// Keeps connections open between requests.
class HttpSession {
 public:
  explicit HttpSession(const Observer& observer);

  HttpReply send(const HttpRequest& request);

 private:
  const Observer& observer_;
  std::unique_ptr<void, void (*)(void*)> handle_;
  bool has_been_answered_ = false;
};

/// Where a redirect from `url` to `location` leads.
std::string resolve_url(const std::string& url, std::string_view location);

/// The scheme, the host and any port but the default: the same for two URLs only if they have the same
/// server.
std::string origin_of(const std::string& url);

/// Percent-encodes all but the unreserved characters and those in `keep`.
std::string escape_url(std::string_view text, std::string_view keep = "");

}  // namespace pestle::hub
