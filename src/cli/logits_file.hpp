#pragma once

#include <filesystem>
#include <span>

#include "cli/whole_file.hpp"
#include "pestle/common.hpp"

namespace pestle::cli {

/// A safetensors file of `ids` and `logits`, written a row at a time. It gets its name only once it is whole.
class LogitsFile {
 public:
  /// Throws at once if `path` cannot be written.
  explicit LogitsFile(const std::filesystem::path& path) : output_(path) {}

  void begin(std::span<const TokenId> ids, int vocabulary);
  void add_row(std::span<const float> logits);
  void finish() { output_.finish(); }

 private:
  WholeFile output_;
};

}  // namespace pestle::cli
