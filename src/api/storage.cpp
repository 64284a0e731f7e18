#include "pestle/storage.hpp"

#include "base/error.hpp"
#include "device/weight_cache.hpp"
#include "formats/adapter/base_model.hpp"
#include "formats/model_folder.hpp"
#include "gpu/code/module.hpp"
#include "loading/fitted_drafter.hpp"
#include "loading/model_files.hpp"
#include "tune/tuning_file.hpp"

namespace pestle {

std::filesystem::path pull(std::string_view model, const Observer& observer) {
  FetchOptions options = for_supported_models();
  options.update = true;
  // A lone adapter is not checked as a model, and its model is the user's to name.
  bool is_model = false;
  options.check_model = [&, check = options.check_model](const std::filesystem::path& folder) {
    check(folder);
    is_model = true;
  };
  std::filesystem::path folder = find_model_folder(model, options, observer);
  if (is_model) adapter::find_base_weights(folder, options.update, observer);
  return folder;
}

std::filesystem::path cache_directory() { return device::weight_cache_directory(); }

std::vector<CacheEntry> list_cache() {
  std::vector<CacheEntry> entries = device::list_weight_cache(cache_directory());
  std::ranges::move(tune::list_tuning_files(cache_directory()), std::back_inserter(entries));
  std::ranges::move(list_tuned_guesses(cache_directory()), std::back_inserter(entries));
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
