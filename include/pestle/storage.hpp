// Models on disk: the shared Hugging Face cache, and Pestle's own disposable cache.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"

namespace pestle {

/// Downloads what `model` (`owner/name[@revision]`) needs to run, or updates it, and returns its folder.
PESTLE_API std::filesystem::path pull(std::string_view model, const Observer& observer = {});

/// One model's weights, packed for the processor; or what `pestle tune` found, which is then the source.
struct CacheEntry {
  std::filesystem::path file;
  std::string source;  ///< The folder that the weights came from; empty if the file is damaged.
  std::uint64_t bytes = 0;
};

/// `PESTLE_CACHE`, else `~/.cache/pestle`; empty if there is no home.
PESTLE_API std::filesystem::path cache_directory();
PESTLE_API std::vector<CacheEntry> list_cache();
/// Removes Pestle's own cache files, never a model's, and returns what it removed.
PESTLE_API std::vector<CacheEntry> clear_cache();

}  // namespace pestle
