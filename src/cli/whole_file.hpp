#pragma once

#include <filesystem>

#include "base/file.hpp"

namespace pestle::cli {

/// An output file that gets its name only once it is whole.
class WholeFile {
 public:
  /// Throws at once if `path` cannot be written.
  explicit WholeFile(const std::filesystem::path& path);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  const File& file() const { return file_; }
  void finish();

 private:
  std::filesystem::path destination_;
  /// Empty for a pipe or a device, which is written in place: renaming would replace it.
  std::filesystem::path temporary_;
  File file_;
};

}  // namespace pestle::cli
