#include "formats/hub/http.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <exception>
#include <sstream>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/hub/download_library.hpp"
#include "formats/hub/strings.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr long connect_timeout_seconds = 10;
constexpr long receive_buffer_bytes = 512L << 10;
constexpr std::size_t max_unwanted_bytes = std::size_t{1} << 20;

struct Curl {
  SharedLibrary library = load_download_library({"libcurl.so.4", "libcurl-gnutls.so.4"}, "libcurl4");
  decltype(&curl_global_init) global_init = library["curl_global_init"];
  decltype(&curl_free) free = library["curl_free"];
  decltype(&curl_getdate) getdate = library["curl_getdate"];
  decltype(&curl_easy_init) easy_init = library["curl_easy_init"];
  decltype(&curl_easy_cleanup) easy_cleanup = library["curl_easy_cleanup"];
  decltype(&curl_easy_reset) easy_reset = library["curl_easy_reset"];
  decltype(&curl_easy_setopt) easy_setopt = library["curl_easy_setopt"];
  decltype(&curl_easy_perform) easy_perform = library["curl_easy_perform"];
  decltype(&curl_easy_getinfo) easy_getinfo = library["curl_easy_getinfo"];
  decltype(&curl_easy_strerror) easy_strerror = library["curl_easy_strerror"];
  decltype(&curl_slist_append) slist_append = library["curl_slist_append"];
  decltype(&curl_slist_free_all) slist_free_all = library["curl_slist_free_all"];
  decltype(&curl_url) url = library["curl_url"];
  decltype(&curl_url_cleanup) url_cleanup = library["curl_url_cleanup"];
  decltype(&curl_url_set) url_set = library["curl_url_set"];
  decltype(&curl_url_get) url_get = library["curl_url_get"];

  Curl() {
    if (global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) fail("libcurl could not start");
  }
};

const Curl& curl() {
  static const Curl loaded;
  return loaded;
}

/// Parsed by libcurl itself, so that the host judged here is the host that it connects to.
class Url {
 public:
  explicit Url(const std::string& text) { follow(text); }

  void follow(const std::string& reference) {
    const bool parsed = curl().url_set(handle_.get(), CURLUPART_URL, reference.c_str(), 0) == CURLUE_OK;
    if (const std::string scheme = part(CURLUPART_SCHEME);
        !parsed || (scheme != "http" && scheme != "https")) {
      fail("\"{}\" is not an HTTP address; check HF_ENDPOINT", reference.substr(0, reference.find('?')));
    }
  }

  std::string part(CURLUPart which, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl().url_get(handle_.get(), which, &text, flags) != CURLUE_OK) return {};
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl().free);
    return text;
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> handle_{curl().url(), curl().url_cleanup};
};

/// One request's state, as libcurl's callbacks see it.
class Transfer {
 public:
  Transfer(const HttpRequest& request, const Observer& observer) : request_(request), observer_(observer) {}

  void attach(CURL* handle) {
    const auto set = curl().easy_setopt;
    set(handle, CURLOPT_HEADERFUNCTION, &on_bytes<&Transfer::take_header>);
    set(handle, CURLOPT_HEADERDATA, this);
    set(handle, CURLOPT_WRITEFUNCTION, &on_bytes<&Transfer::take_body>);
    set(handle, CURLOPT_WRITEDATA, this);
    set(handle, CURLOPT_XFERINFOFUNCTION, &on_tick);
    set(handle, CURLOPT_XFERINFODATA, this);
    set(handle, CURLOPT_NOPROGRESS, 0L);
  }

  bool has_stalled() const { return Clock::now() - last_heard_ > request_.stall_timeout; }

  /// Throws what a callback threw, now that no C code is on the stack.
  HttpReply finish() {
    if (thrown_) std::rethrow_exception(thrown_);
    observer_.throw_if_cancelled();
    return has_all_headers_ ? std::move(reply_) : HttpReply();
  }

 private:
  template <bool (Transfer::*Take)(std::string_view)>
  static std::size_t on_bytes(char* bytes, std::size_t /*one*/, std::size_t count, void* self) noexcept {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      const bool go_on = (transfer.*Take)({bytes, count});
      transfer.last_heard_ = Clock::now();
      return go_on ? count : 0;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return 0;
    }
  }

  static int on_tick(void* self, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                     curl_off_t /*sent*/) noexcept {
    const auto& transfer = *static_cast<const Transfer*>(self);
    return static_cast<int>(transfer.observer_.cancelled() || transfer.has_stalled());
  }

  bool take_header(std::string_view raw_line) {
    const std::string_view line = trim(raw_line);
    if (has_all_headers_) return count_unwanted(line);
    if (line.starts_with("HTTP/")) {
      reply_ = {.status = static_cast<int>(leading_number(line.substr(line.find(' ') + 1)).value_or(0))};
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      reply_.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
    } else if (line.empty() && reply_.status >= 200) {
      has_all_headers_ = true;
      if (reply_.is_success() && request_.on_start) request_.on_start(reply_);
    }
    return count_unwanted(raw_line);
  }

  bool take_body(std::string_view bytes) {
    if (!reply_.is_success() || !request_.on_body) return count_unwanted(bytes);
    request_.on_body(bytes);
    return true;
  }

  /// Headers and error pages are read only up to a limit.
  bool count_unwanted(std::string_view bytes) {
    unwanted_bytes_ += bytes.size();
    return unwanted_bytes_ <= max_unwanted_bytes;
  }

  const HttpRequest& request_;
  const Observer& observer_;
  HttpReply reply_;
  bool has_all_headers_ = false;
  std::size_t unwanted_bytes_ = 0;
  Clock::time_point last_heard_ = Clock::now();
  std::exception_ptr thrown_;
};

/// The library, unlike the curl program, reads none of these variables.
void trust_configured_authorities(CURL* handle) {
  if (const std::string folder = environment("SSL_CERT_DIR"); !folder.empty()) {
    curl().easy_setopt(handle, CURLOPT_CAPATH, folder.c_str());
  }
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const std::string path = environment(name);
    if (path.empty()) continue;
    curl().easy_setopt(handle, is_folder(path) ? CURLOPT_CAPATH : CURLOPT_CAINFO, path.c_str());
    return;
  }
}

[[noreturn]] void throw_failure(CURLcode code, const std::string& message, bool network_has_worked) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      throw NetworkError(message + "; to trust a private authority, set CURL_CA_BUNDLE to its certificate",
                         std::nullopt);
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
      // With no network at all, the user should hear so at once.
      if (!network_has_worked)
        throw NetworkError(message + "; check the network and HF_ENDPOINT", std::nullopt);
      [[fallthrough]];
    default: throw NetworkError(message);
  }
}

/// The header lists quotas, as in `"api";r=0;t=55`: what remains of each, and the seconds until it is
/// renewed.
std::uint64_t seconds_until_renewal(std::string_view header) {
  std::string quotas(header);
  std::erase(quotas, ' ');
  std::istringstream list(quotas);
  std::uint64_t seconds = 0;
  for (std::string quota; std::getline(list, quota, ',');) {
    const auto number = [&](std::string_view key) {
      const std::size_t at = quota.find(key);
      return at == std::string::npos ? std::nullopt : leading_number(quota.substr(at + key.size()));
    };
    // The server rounds the time down.
    if (const auto left = number(";t="); left && number(";r=") == 0)
      seconds = std::max({seconds, *left, *left + 1});
  }
  return seconds;
}

}  // namespace

std::chrono::seconds HttpReply::asked_wait() const {
  constexpr std::uint64_t one_day = 86400;
  const std::string after(header("retry-after"));
  const std::time_t until_date = curl().getdate(after.c_str(), nullptr) - std::time(nullptr);
  const std::uint64_t seconds = leading_number(after).value_or(std::max<std::time_t>(until_date, 0));
  // Every reply lists the quotas, whatever its cause.
  const std::uint64_t renewal = status == 429 ? seconds_until_renewal(header("ratelimit")) : 0;
  return std::chrono::seconds(std::min(std::max(seconds, renewal), one_day));
}

Extent Extent::of(const HttpReply& reply) {
  if (reply.status != 206) return {0, leading_number(reply.header("content-length"))};
  const std::string_view range = reply.header("content-range");  // bytes FIRST-LAST/SIZE
  return {leading_number(range.substr(range.find(' ') + 1)),
          leading_number(range.substr(range.find('/') + 1))};
}

std::string_view HttpReply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

HttpSession::HttpSession(const Observer& observer)
    : observer_(observer), handle_(curl().easy_init(), curl().easy_cleanup) {
  if (!handle_) fail("libcurl could not start");
}

HttpReply HttpSession::send(const HttpRequest& request) {
  observer_.throw_if_cancelled();
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl().slist_free_all);
  for (const std::string& header : request.headers) {
    curl_slist* longer = curl().slist_append(headers.get(), header.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    if (!headers) headers.reset(longer);
  }
  std::array<char, CURL_ERROR_SIZE> detail{};
  Transfer transfer(request, observer_);

  CURL* handle = handle_.get();
  const auto set = curl().easy_setopt;
  set(handle, CURLOPT_URL, request.url.c_str());
  set(handle, CURLOPT_NOBODY, request.on_body ? 0L : 1L);
  set(handle, CURLOPT_HTTPHEADER, headers.get());
  set(handle, CURLOPT_USERAGENT, "pestle/" PESTLE_USER_AGENT_VERSION);
  set(handle, CURLOPT_ERRORBUFFER, detail.data());
  set(handle, CURLOPT_NOSIGNAL, 1L);
  set(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(handle, CURLOPT_CONNECTTIMEOUT, connect_timeout_seconds);
  set(handle, CURLOPT_BUFFERSIZE, receive_buffer_bytes);
  trust_configured_authorities(handle);
  transfer.attach(handle);
  CURLcode code = curl().easy_perform(handle);
  long bytes_sent = 0;
  curl().easy_getinfo(handle, CURLINFO_REQUEST_SIZE, &bytes_sent);
  if (code == CURLE_ABORTED_BY_CALLBACK && bytes_sent == 0) code = CURLE_COULDNT_CONNECT;
  // The handle must not keep pointers into this frame.
  curl().easy_reset(handle);

  HttpReply reply = transfer.finish();
  has_been_answered_ = has_been_answered_ || reply.status != 0;
  // Of a redirect or a refusal, only the headers matter.
  if (reply.status != 0 && (code == CURLE_OK || !reply.is_success())) return reply;
  std::string cause = detail[0] != '\0' ? detail.data() : curl().easy_strerror(code);
  if (code == CURLE_OK) cause = "its reply was cut off";
  if (transfer.has_stalled()) cause = fmt::format("it sent nothing for {} s", request.stall_timeout.count());
  throw_failure(code, fmt::format("cannot download from {}: {}", origin_of(request.url), cause),
                has_been_answered_);
}

std::string resolve_url(const std::string& url, std::string_view location) {
  Url target(url);
  // Some servers leave spaces and accents in a location unescaped.
  target.follow(escape_url(location, "%:/?#[]@!$&'()*+,;="));
  return target.part(CURLUPART_URL);
}

std::string origin_of(const std::string& url) {
  const Url parsed(url);
  const std::string port = parsed.part(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  return fmt::format("{}://{}{}{}", parsed.part(CURLUPART_SCHEME), lower_case(parsed.part(CURLUPART_HOST)),
                     port.empty() ? "" : ":", port);
}

std::string escape_url(std::string_view text, std::string_view keep) {
  std::string escaped;
  for (const char byte : text) {
    const bool is_kept = is_word({&byte, 1}, "-._~") || keep.find(byte) != std::string_view::npos;
    escaped += is_kept ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return escaped;
}

}  // namespace pestle::hub
