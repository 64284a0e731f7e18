#include "formats/hub/downloads.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "formats/hub/cached_copy.hpp"
#include "formats/hub/settings.hpp"
#include "formats/hub/strings.hpp"
#include "formats/hub/tagged_files.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

std::string download_name(std::string_view repo, std::string_view tag, std::string_view revision) {
  return fmt::format("{}{}{}{}", repo, tag.empty() ? "" : ":", tag,
                     revision == "main" ? "" : fmt::format("@{}", revision));
}

std::vector<DownloadedModel> downloads_of(const std::string& repo, const FetchOptions& options) {
  const std::filesystem::path root = std::filesystem::absolute(cache_root());
  std::vector<DownloadedModel> models;
  for (const std::string& revision : CachedRepo(root, repo).revisions()) {
    try {
      const CachedCopy copy = best_cached_copy(root, {{repo}, revision}, options);
      if (copy.state() >= CachedCopy::State::doubtful)
        models.push_back({download_name(repo, "", revision), copy.folder()});
      for (const std::string& tag : list_tags(copy.file_names())) {
        if (std::optional<std::filesystem::path> file = copy.find_gguf(tag))
          models.push_back({download_name(repo, tag, revision), *std::move(file)});
      }
    } catch (const Error&) {
      continue;  // One that cannot be read must not hide the others.
    }
  }
  return models;
}

std::optional<ModelId> model_id_in(std::string_view name) {
  try {
    return parse_model_id(name);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<std::string> cached_repo_ids() {
  std::vector<std::string> ids;
  for (const std::string& folder : list_folder(cache_root())) {
    std::optional<std::string> id = repo_of_folder(folder);
    // A shell may type it, so it must be as plain as a real id.
    if (id && is_word(folder, "-._")) ids.push_back(*std::move(id));
  }
  std::ranges::sort(ids);
  return ids;
}

std::vector<DownloadedModel> list_downloads(const FetchOptions& options) {
  std::vector<DownloadedModel> models;
  for (const std::string& repo : cached_repo_ids())
    std::ranges::move(downloads_of(repo, options), std::back_inserter(models));
  std::erase_if(models, [](const DownloadedModel& model) { return !model_id_in(model.name); });
  return models;
}

std::optional<DownloadedModel> find_download(std::string_view name, const FetchOptions& options) {
  const std::optional<ModelId> id = model_id_in(name);
  if (!id) return std::nullopt;
  const std::vector<std::string> repos = cached_repo_ids();
  for (const std::string& known_as : id->names) {
    const auto repo = std::ranges::find(repos, known_as);
    if (repo == repos.end()) continue;
    const std::string wanted = lower_case(download_name(*repo, id->tag, id->revision));
    for (DownloadedModel& model : downloads_of(*repo, options)) {
      if (lower_case(model.name) == wanted) return std::move(model);
    }
  }
  return std::nullopt;
}

}  // namespace pestle::hub
