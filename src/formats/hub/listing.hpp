// The two lists of a repository's files: the Hub's, and the one that huggingface_hub caches.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::hub {

struct Listing {
  std::string commit;
  std::vector<std::string> names;  ///< None of them leaves the folder that it is joined to.
};

/// Reads the reply of `/api/models/ID/revision/REVISION`.
Listing parse_listing(std::string_view reply);

/// The names in `trees/COMMIT.json`; nothing if that is missing, damaged or of another version.
std::optional<std::vector<std::string>> read_cached_listing(const std::filesystem::path& path);

/// What `read_cached_listing` reads back.
std::string format_cached_listing(const std::vector<std::string>& names);

}  // namespace pestle::hub
