// A file that is written under one name, and gets its real name only once it is whole.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <climits>
#include <filesystem>

#include "base/file.hpp"
#include "base/slot_list.hpp"

namespace pestle {

/// The mode of a file that only its owner may read or write.
inline constexpr mode_t owner_only = 0600;

class DraftFile {
 public:
  struct Name {
    std::atomic<bool> exists = false;
    std::array<char, PATH_MAX> path{};
  };

  /// Creates `path`, which must not exist.
  DraftFile(const std::filesystem::path& path, mode_t mode);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  /// Removes the file, unless it was published.
  ~DraftFile();

  const File& file() const { return file_; }
  /// Replaces `destination`, in one step.
  void publish(const std::filesystem::path& destination);

  /// Removes the draft at `path` if its writer was killed.
  static void remove_if_abandoned(const std::filesystem::path& path);
  /// Removes this process's drafts, for a program that ends without unwinding. A signal handler may call it.
  static void remove_all();

 private:
  SlotList<Name>::Slot& name_;
  File file_;
};

}  // namespace pestle
