#include "formats/hub/model_id.hpp"

#include <array>
#include <utility>

#include "base/error.hpp"
#include "formats/hub/strings.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

// Models that are older than owners. The Hub redirects their short names, and a mirror may not.
constexpr auto moved_repos = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gpt2", "openai-community/gpt2"},
    {"gpt2-medium", "openai-community/gpt2-medium"},
    {"gpt2-large", "openai-community/gpt2-large"},
    {"gpt2-xl", "openai-community/gpt2-xl"},
    {"distilgpt2", "distilbert/distilgpt2"},
});

/// What other programs take such a name to mean, if it has no tag.
constexpr std::string_view usual_tag = "Q4_K_M";

bool is_valid_name(std::string_view name) {
  constexpr std::size_t longest = 96;
  return name.size() <= longest && is_word(name, "-_.") && trim(name, "-.") == name &&
         name.find("--") == std::string_view::npos && name.find("..") == std::string_view::npos;
}

}  // namespace

std::optional<ModelId> parse_model_id(std::string_view text) {
  std::string_view tag;
  for (const std::string_view host : {"hf.co/", "huggingface.co/"}) {
    if (!text.starts_with(host) || text.find('/', host.size()) == std::string_view::npos) continue;
    text.remove_prefix(host.size());
    tag = usual_tag;
  }
  const std::size_t at = text.find('@');
  std::string_view repo = text.substr(0, at);
  if (const std::size_t colon = repo.find(':'); colon != std::string_view::npos) {
    tag = repo.substr(colon + 1);
    repo = repo.substr(0, colon);
    if (!is_word(tag, "-_.") || tag.empty() || repo.find('/') == std::string_view::npos) return std::nullopt;
    if (tag == "latest") tag = usual_tag;
  }
  const std::size_t slash = repo.find('/');
  if (!is_valid_name(repo.substr(0, slash)) || !is_valid_name(repo.substr(slash + 1))) return std::nullopt;

  ModelId id{{std::string(repo)},
             at == std::string_view::npos ? "main" : std::string(text.substr(at + 1)),
             std::string(tag)};
  if (!stays_inside(id.revision)) {
    reject_argument("{}: what follows the @ must be a branch, a tag or a commit", text);
  }
  for (const auto& [short_name, full_name] : moved_repos) {
    if (repo == short_name) id.names.emplace_back(full_name);
    if (repo == full_name) id.names.emplace_back(short_name);
  }
  return id;
}

}  // namespace pestle::hub
