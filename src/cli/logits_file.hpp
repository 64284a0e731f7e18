#pragma once

#include <filesystem>
#include <span>

#include "base/file.hpp"
#include "pestle/common.hpp"

namespace pestle::cli {

/// A safetensors file of `ids` and `logits`, written a row at a time. It gets its name only once it is whole.
class LogitsFile {
 public:
  /// Throws at once if `path` cannot be written.
  explicit LogitsFile(const std::filesystem::path& path);
  LogitsFile(const LogitsFile&) = delete;
  LogitsFile& operator=(const LogitsFile&) = delete;
  ~LogitsFile();

  void begin(std::span<const TokenId> ids, int vocabulary);
  void add_row(std::span<const float> logits);
  void finish();

 private:
  std::filesystem::path destination_;
  /// Empty for a pipe or a device, which is written in place: renaming would replace it.
  std::filesystem::path temporary_;
  File file_;
};

}  // namespace pestle::cli
