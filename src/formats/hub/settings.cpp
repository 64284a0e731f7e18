#include "formats/hub/settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <initializer_list>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/hub/strings.hpp"

namespace pestle::hub {
namespace {

thread_local int offline_scopes = 0;

namespace fs = std::filesystem;

/// The value of the first of `names` that is set.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment(name); !value.empty()) return value;
  }
  return {};
}

/// Empty if there is no such user. No name means the one who is running the program.
std::string home_of(const std::string& user) {
  if (std::string home = environment("HOME"); user.empty() && !home.empty()) return home;
  std::array<char, 16384> strings{};
  passwd entry{};
  passwd* found = nullptr;
  if (user.empty()) {
    ::getpwuid_r(::getuid(), &entry, strings.data(), strings.size(), &found);
  } else {
    ::getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  }
  return found == nullptr ? "" : found->pw_dir;
}

/// No shell expands `~`, `~user`, `$NAME` or `${NAME}` in a service's settings or an env file. As in Python,
/// what has no value stays as it is written.
fs::path expand_path(std::string path) {
  if (path.starts_with('~')) {
    const std::size_t end = std::min(path.find('/'), path.size());
    if (const std::string home = home_of(path.substr(1, end - 1)); !home.empty()) path.replace(0, end, home);
  }
  for (std::size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    const bool is_braced = path[at + 1] == '{';
    const std::size_t begin = at + (is_braced ? 2 : 1);
    std::size_t end = is_braced ? path.find('}', begin) : begin;
    while (!is_braced && is_word({&path[end], 1}, "_")) ++end;
    const char* value =
        end == std::string::npos ? nullptr : std::getenv(path.substr(begin, end - begin).c_str());
    if (value != nullptr) path.replace(at, end - at + (is_braced ? 1 : 0), value);
    at += value == nullptr ? 1 : std::string_view(value).size();
  }
  return path;
}

/// The path in one of `variables`, else `name` in Hugging Face's home folder, else empty.
fs::path location(std::initializer_list<const char*> variables, std::string_view name) {
  if (const std::string path = variable(variables); !path.empty()) return expand_path(path);
  if (const std::string home = environment("HF_HOME"); !home.empty()) return expand_path(home) / name;
  const fs::path caches = user_cache_directory();
  return caches.empty() ? caches : expand_path(caches) / "huggingface" / name;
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

fs::path token_path() { return location({"HF_TOKEN_PATH"}, "token"); }

bool is_switched_on(const char* variable) {
  const std::string value = lower_case(environment(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

StayOffline::StayOffline() { ++offline_scopes; }
StayOffline::~StayOffline() { --offline_scopes; }

std::string_view why_offline() {
  return offline_scopes > 0 ? "nothing is downloaded for a request; `pestle pull` fetches it"
                            : "HF_HUB_OFFLINE forbids a download; unset it";
}

bool is_offline() {
  return offline_scopes > 0 ||
         is_switched_on(environment("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE");
}

Connection Connection::from_environment(const Observer& observer) {
  std::string endpoint(trim(environment("HF_ENDPOINT"), " /"));
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    fail("HF_ENDPOINT must start with https:// or http://, not be \"{}\"", endpoint);
  }
  return {endpoint, choose_token(observer), timeout("HF_HUB_ETAG_TIMEOUT"),
          timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace pestle::hub
