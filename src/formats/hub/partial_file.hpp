#pragma once

#include <filesystem>
#include <string>

namespace pestle::hub {

/// Unique even among the machines that share a cache.
std::string unique_word();

/// Where a blob arrives. No other download writes to it, since on Lustre, GPFS and some NFS mounts flock(2)
/// succeeds for every caller.
class PartialFile {
 public:
  /// It starts with what an earlier download has left.
  explicit PartialFile(std::filesystem::path blob);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  /// Unless the file has been moved away, it is left for the next download to resume.
  ~PartialFile();

  const std::filesystem::path& path() const { return path_; }

  /// For when the blob is in place.
  void remove_others() const;

 private:
  std::filesystem::path blob_;
  std::filesystem::path path_;
  std::filesystem::path left_behind_;
};

}  // namespace pestle::hub
