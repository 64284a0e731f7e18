#pragma once

#include <filesystem>
#include <optional>

#include "base/draft_file.hpp"
#include "base/file.hpp"

namespace pestle::cli {

/// An output file that gets its name only once it is whole. It keeps the permissions of a file that it
/// replaces.
class WholeFile {
 public:
  /// Throws at once if `path` cannot be written, or is one of the run's inputs.
  explicit WholeFile(const std::filesystem::path& path);

  const File& file() const { return draft_ ? draft_->file() : *stream_; }
  void finish();

 private:
  std::filesystem::path destination_;
  std::optional<DraftFile> draft_;
  /// A pipe or a device, which is written in place: renaming would replace it.
  std::optional<File> stream_;
};

}  // namespace pestle::cli
