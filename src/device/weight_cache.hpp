// Packed weights on disk, so that later runs map them and start at once. Every file is disposable.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/draft_file.hpp"
#include "device/checked_file.hpp"
#include "device/device.hpp"
#include "pestle/storage.hpp"

namespace pestle::device {

/// The place of one model's weights, in one layout.
class WeightCacheFile {
 public:
  /// `layout` names the back end's packing. An empty `directory` means no cache.
  WeightCacheFile(const std::filesystem::path& directory, std::string_view layout, int layout_version,
                  std::span<const WeightSource> sources, std::int64_t bytes);

  /// The file, whose bytes start with the weights; null if it is missing, cut off, older than the checkpoint
  /// or damaged. It is read whole to tell.
  std::unique_ptr<CheckedFile> open(ThreadPool& pool, const Observer& observer) const;

  /// A file that is being written. It appears, whole, at `publish`; otherwise it vanishes.
  class Draft {
   public:
    Draft(const WeightCacheFile& target, ThreadPool& pool);

    /// All calls but the last must give whole huge pages.
    void append(std::span<const std::byte> bytes);
    void publish();

   private:
    const WeightCacheFile& target_;
    ThreadPool& pool_;
    DraftFile output_;
    Checksum checksum_;
  };

  bool enabled() const { return !path_.empty(); }

 private:
  std::filesystem::path path_;
  std::int64_t bytes_;
  std::string trailer_;
};

/// `PESTLE_CACHE`, else `~/.cache/pestle`; empty if there is no home.
std::filesystem::path weight_cache_directory();

/// Pestle's own files in `directory`, unfinished ones too, and nothing else.
std::vector<CacheEntry> list_weight_cache(const std::filesystem::path& directory);

/// Whether so many bytes of weights could be written there, with plenty to spare.
bool has_room_for_cache(const std::filesystem::path& directory, std::int64_t bytes);

}  // namespace pestle::device
