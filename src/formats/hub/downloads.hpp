// The models that are whole in the cache. Nothing here uses the network.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_folder.hpp"

namespace pestle::hub {

struct DownloadedModel {
  std::string name;  ///< `owner/name`, then `:TAG` for a GGUF file, and `@revision` unless that is main.
  std::filesystem::path path;  ///< Absolute: its folder, or its first shard.
};

/// Sorted, and whole or not.
std::vector<std::string> cached_repo_ids();

std::vector<DownloadedModel> list_downloads(const FetchOptions& options);

/// The one in that list which a Hub id means. `name` may come from anyone: it is only compared with the names
/// in the cache, and never becomes part of a path.
std::optional<DownloadedModel> find_download(std::string_view name, const FetchOptions& options);

}  // namespace pestle::hub
