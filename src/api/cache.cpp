#include "base/error.hpp"
#include "device/weight_cache.hpp"
#include "gpu/code/module.hpp"
#include "pestle/storage.hpp"
#include "tune/tuning_file.hpp"

namespace pestle {

std::filesystem::path cache_directory() { return device::weight_cache_directory(); }

std::vector<CacheEntry> list_cache() {
  std::vector<CacheEntry> entries = device::list_weight_cache(cache_directory());
  std::ranges::move(tune::list_tuning_files(cache_directory()), std::back_inserter(entries));
  std::ranges::move(gpu::list_code_cache(cache_directory()), std::back_inserter(entries));
  return entries;
}

std::vector<CacheEntry> clear_cache() {
  std::vector<CacheEntry> entries = list_cache();
  for (const CacheEntry& entry : entries) {
    std::error_code error;
    std::filesystem::remove(entry.file, error);
    if (error) fail("{}: cannot remove: {}", entry.file.string(), error.message());
  }
  return entries;
}

}  // namespace pestle
