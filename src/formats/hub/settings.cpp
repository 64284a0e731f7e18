#include "formats/hub/settings.hpp"

#include <initializer_list>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/hub/strings.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

namespace fs = std::filesystem;

/// The value of the first of `names` that is set.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment(name); !value.empty()) return value;
  }
  return {};
}

/// No shell expands the `~` in a Dockerfile or a service's settings.
fs::path expand_home(const std::string& path) {
  const std::string home = environment("HOME");
  return !home.empty() && (path == "~" || path.starts_with("~/")) ? home + path.substr(1) : path;
}

/// The path in one of `variables`, else `name` in Hugging Face's home folder, else empty.
fs::path location(std::initializer_list<const char*> variables, std::string_view name) {
  if (const std::string path = variable(variables); !path.empty()) return expand_home(path);
  if (const std::string home = environment("HF_HOME"); !home.empty()) return expand_home(home) / name;
  const fs::path caches = user_cache_directory();
  return caches.empty() ? caches : caches / "huggingface" / name;
}

std::string read_token() {
  constexpr std::size_t max_token_bytes = 65536;
  std::string origin = "HF_TOKEN";
  std::string token(trim(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  if (const fs::path file = location({"HF_TOKEN_PATH"}, "token"); token.empty() && is_file(file)) {
    origin = file.string();
    token = trim(read_text_file(file, max_token_bytes));
  }
  if (std::ranges::any_of(token, [](unsigned char byte) { return byte <= ' ' || byte > '~'; })) {
    fail("{}: a token is one word of ASCII characters, and this is not", origin);
  }
  return token;
}

std::chrono::seconds timeout(const char* name) {
  constexpr std::uint64_t default_seconds = 10;
  constexpr std::uint64_t one_day = 86400;
  const std::string text = environment(name);
  const std::uint64_t seconds = text.empty() ? default_seconds : leading_number(text).value_or(0);
  if (seconds == 0) fail("{} must be a number of seconds from 1 up, not \"{}\"", name, text);
  return std::chrono::seconds(std::min(seconds, one_day));
}

}  // namespace

fs::path cache_root() { return location({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub"); }

bool is_offline() {
  const std::string value = lower_case(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Connection Connection::from_environment() {
  std::string endpoint(trim(environment("HF_ENDPOINT"), " /"));
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    fail("HF_ENDPOINT must start with https:// or http://, not be \"{}\"", endpoint);
  }
  return {endpoint, read_token(), timeout("HF_HUB_ETAG_TIMEOUT"), timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace pestle::hub
