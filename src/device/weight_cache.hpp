// Packed weights on disk, so that later runs map them and start at once. Every file is disposable.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "device/device.hpp"
#include "pestle/storage.hpp"

namespace pestle::device {

/// The place of one model's weights, in one layout.
class WeightCacheFile {
 public:
  /// `layout` names the back end's packing. An empty `directory` means no cache.
  WeightCacheFile(const std::filesystem::path& directory, std::string_view layout, int layout_version,
                  std::span<const WeightSource> sources, std::int64_t bytes);

  /// The file, whose bytes start with the weights; null if it is missing, cut off or older than the
  /// checkpoint.
  std::unique_ptr<MappedFile> open() const;

  /// A file that is being written. It appears, whole, at `publish`; otherwise it vanishes.
  class Draft {
   public:
    explicit Draft(const WeightCacheFile& target);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    void append(std::span<const std::byte> bytes) const { file_.write_all(bytes); }
    void publish() const;

   private:
    const WeightCacheFile& target_;
    std::filesystem::path path_;
    File file_;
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

}  // namespace pestle::device
