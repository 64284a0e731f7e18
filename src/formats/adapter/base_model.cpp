#include "formats/adapter/base_model.hpp"

#include <optional>
#include <system_error>

#include "base/error.hpp"
#include "formats/adapter/adapter.hpp"
#include "formats/hub/cached_repo.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/hub/remote_repo.hpp"
#include "formats/hub/settings.hpp"
#include "formats/hub/strings.hpp"
#include "formats/model_folder.hpp"
#include "formats/paths.hpp"

namespace pestle::adapter {
namespace {

namespace fs = std::filesystem;

std::string last_word_of(const std::string& name) {
  return hub::lower_case(fs::path(hub::trim(name, "/")).filename().string());
}

bool names_repo(const std::string& name, const std::string& repo) {
  const std::optional<hub::ModelId> id = hub::parse_model_id(name);
  // Older models are known without their owner, and a trainer's folder is often named after its model.
  if (!id || name.find('/') == std::string::npos || repo.find('/') == std::string::npos) {
    const std::string mangled =
        fs::path(repo).parent_path().string() + "--" + fs::path(repo).filename().string();
    return last_word_of(name) == last_word_of(repo) ||
           name.find(mangled + "/snapshots/") != std::string::npos;
  }
  return hub::lower_case(id->names.front()) == hub::lower_case(repo);
}

bool names_model(const std::string& name, const fs::path& model) {
  std::error_code ignored;
  if (is_folder(name) && fs::equivalent(name, model, ignored)) return true;
  if (const std::optional<std::string> repo = hub::repo_of_snapshot(model)) return names_repo(name, *repo);
  // A fine-tuned model's config.json names the one that it started from, so only the folder's name is a clue.
  return !is_folder(name) && last_word_of(name) == last_word_of(fs::canonical(model, ignored));
}

/// Nothing tells whether the repository's own weights have the adapter merged into them.
[[noreturn]] void refuse_lost_base(const std::string& repo, const std::string& base) {
  fail(
      "{0}: its adapter was trained on {1}, which is private or not on the Hub. To apply it to the "
      "repository's own weights, add --lora {0}. If those have it merged already, download them without the "
      "adapter's files and name that folder",
      repo, base);
}

}  // namespace

std::string base_model_of(const Config& config) {
  return config.get<std::string>("base_model_name_or_path", "");
}

std::optional<std::string> other_base_of(const fs::path& model) {
  const std::optional<std::string> repo = hub::repo_of_snapshot(model);
  if (!repo || !is_listed(model / adapter_config_name)) return std::nullopt;
  std::string base = base_model_of(Config::read(model / adapter_config_name));
  if (base.empty() || names_repo(base, *repo)) return std::nullopt;
  return base;
}

fs::path find_own_weights(const fs::path& model, const Observer& observer) {
  if (!other_base_of(model)) return model;
  std::error_code ignored;
  const std::string repo = hub::repo_of_snapshot(model).value_or("");
  const std::string commit = fs::canonical(model, ignored).filename();
  // A snapshot in another cache than the user's is a folder like any other.
  if (!fs::equivalent(model, hub::CachedRepo(hub::cache_root(), repo).snapshot(commit), ignored))
    return model;
  return find_model_folder(fmt::format("{}@{}", repo, commit), {.parts = ModelParts::weights}, observer);
}

fs::path find_base_weights(const fs::path& model, bool update, const Observer& observer) {
  const std::optional<std::string> other = other_base_of(model);
  if (!other) return model;
  const std::string& base = *other;
  const std::string repo = hub::repo_of_snapshot(model).value_or("");
  // It may be a path on the machine that trained the adapter.
  if (!hub::parse_model_id(base)) refuse_lost_base(repo, base);
  try {
    return find_model_folder(base, {.parts = ModelParts::weights, .update = update}, observer);
  } catch (const hub::NotFound&) {
    refuse_lost_base(repo, base);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: its adapter applies to the weights of {}: {}", repo, base, error.what()),
                error.kind());
  }
}

void warn_of_another_base(const fs::path& adapter, const fs::path& model, const Observer& observer) {
  std::error_code ignored;
  const std::string base = base_model_of(Config::read(adapter / adapter_config_name));
  if (base.empty() || fs::equivalent(adapter, model, ignored) || names_model(base, model)) return;
  observer.warn(fmt::format(
      "{}: \"base_model_name_or_path\" says that the adapter was trained on {}, but it is "
      "applied to {}; unless those are the same weights, its results will be wrong",
      (adapter / adapter_config_name).string(), base, hub::repo_of_snapshot(model).value_or(model.string())));
}

}  // namespace pestle::adapter
