#include "formats/hub/cached_copy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "formats/gguf/shards.hpp"
#include "formats/hub/needed_files.hpp"
#include "formats/hub/tagged_files.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {

CachedCopy::State CachedCopy::state() const {
  if (!commit) return State::absent;
  if (!gaps.missing.empty() || !gaps.vital.empty()) return State::partial;
  return gaps.likely.empty() && gaps.useful.empty() ? State::complete : State::doubtful;
}

std::string CachedCopy::describe_gaps() const {
  if (!gaps.missing.empty())
    return fmt::format("{} is missing from the cache {}", gaps.missing.front(), folder().string());
  return fmt::format(
      "the cached copy has no {}, and only the Hub can tell whether the model has (if you know that it has "
      "not, name the folder {})",
      fmt::join(gaps.vital, " or "), folder().string());
}

std::vector<std::string> CachedCopy::file_names() const {
  if (!commit) return {};
  if (std::optional<std::vector<std::string>> listed = cache.listing(*commit)) return *std::move(listed);
  // Other programs keep no list of the repository's files.
  std::vector<std::string> names = list_folder(folder());
  for (const std::string& inner : std::vector(names)) {
    for (const std::string& name : list_folder(folder() / inner))
      names.push_back(std::filesystem::path(inner) / name);
  }
  return names;
}

std::optional<std::filesystem::path> CachedCopy::find_gguf(const std::string& tag) const {
  const std::vector<std::string> found = files_tagged(tag, file_names());
  const auto is_cached = [&](const std::string& name) { return is_file(folder() / name); };
  if (found.size() != 1 || !std::ranges::all_of(gguf::shard_names(found[0]), is_cached)) return std::nullopt;
  return folder() / found[0];
}

CachedCopy best_cached_copy(const std::filesystem::path& root, const ModelId& id,
                            const FetchOptions& options) {
  std::optional<CachedCopy> best;
  for (const std::string& name : id.names) {
    CachedCopy copy{CachedRepo(root, name)};
    copy.commit = copy.cache.commit_of(id.revision);
    if (copy.commit) {
      Snapshot snapshot(copy.cache, *copy.commit);
      take_needed_files(snapshot, options);
      copy.gaps = snapshot.gaps();
    }
    if (!best || copy.state() > best->state()) best = std::move(copy);
  }
  return best.value();
}

}  // namespace pestle::hub
