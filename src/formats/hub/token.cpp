#include "formats/hub/token.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <sstream>
#include <string_view>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/hub/settings.hpp"
#include "formats/hub/strings.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

std::string read_secrets(const std::filesystem::path& file) {
  constexpr std::size_t max_bytes = std::size_t{1} << 20;
  return is_file(file) ? read_text_file(file, max_bytes) : "";
}

AccessToken token_from(std::string_view origin, std::string_view text) {
  const std::string_view value = trim(text);
  if (value.empty()) return {"", "set HF_TOKEN to an access token, or run `hf auth login`"};
  if (std::ranges::any_of(value, [](unsigned char byte) { return byte <= ' ' || byte > '~'; }))
    fail("{}: a token is one word of ASCII characters, and this is not", origin);
  return {std::string(value),
          fmt::format("check that your token, from {}, is current and may read it", origin)};
}

/// `stored_tokens` is an INI file with a section for each login.
std::string find_stored_token(const std::string& text, const std::string& name) {
  std::istringstream lines(text);
  bool is_inside = false;
  for (std::string whole; std::getline(lines, whole);) {
    const std::string_view line = trim(whole);
    if (line.starts_with('[')) is_inside = line == fmt::format("[{}]", name);
    const std::size_t sign = line.find_first_of("=:");
    if (is_inside && sign != std::string_view::npos && lower_case(trim(line.substr(0, sign))) == "hf_token")
      return std::string(trim(line.substr(sign + 1)));
  }
  return {};
}

}  // namespace

AccessToken choose_token(const Observer& observer) {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
    return {"", "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps every token from being sent"};
  const auto withhold = [&](const std::string& reason) {
    observer.warn(fmt::format("no token is sent: {}", reason));
    return AccessToken{"", fmt::format("note that no token was sent: {}", reason)};
  };
  const std::filesystem::path saved = token_path();
  if (const std::string profile = environment("HF_PROFILE"); !profile.empty()) {
    const std::filesystem::path file = saved.empty() ? saved : saved.parent_path() / "stored_tokens";
    const std::string token = find_stored_token(read_secrets(file), "oauth-" + profile);
    if (!token.empty()) return token_from("HF_PROFILE", token);
    return withhold(
        fmt::format("HF_PROFILE is \"{}\", and `hf auth login` has saved no such profile", profile));
  }
  if (!environment("HF_OIDC_RESOURCE").empty())
    return withhold(
        "HF_OIDC_RESOURCE asks for an OIDC exchange, which Pestle cannot do; set HF_TOKEN instead");
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const std::string token = environment(name); !trim(token).empty()) return token_from(name, token);
  }
  return token_from(saved.string(), read_secrets(saved));
}

}  // namespace pestle::hub
