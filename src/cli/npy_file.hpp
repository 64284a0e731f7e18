#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "cli/whole_file.hpp"

namespace pestle::cli {

/// A matrix of floats in NumPy's format, whose rows need not be counted beforehand.
class NpyFile {
 public:
  /// Throws at once if `path` cannot be written.
  explicit NpyFile(const std::string& path);

  void add_rows(std::span<const float> values);
  void finish(int columns);

 private:
  void write_header(std::size_t rows, int columns);

  std::string path_;
  WholeFile output_;
  std::size_t value_count_ = 0;
};

}  // namespace pestle::cli
