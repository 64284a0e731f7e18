#pragma once

#include <memory>

#include "base/file.hpp"
#include "base/matrix_view.hpp"

namespace pestle {

/// What an adapter adds to a matrix: scale * left * right. It stays in this form until the sum is needed.
struct LowRankUpdate {
  MatrixView left;
  MatrixView right;
  float scale = 1;
  std::shared_ptr<const MappedFile> file;  ///< Holds both factors.

  LowRankUpdate transposed() const { return {right.transposed(), left.transposed(), scale, file}; }
  bool operator==(const LowRankUpdate&) const = default;
};

}  // namespace pestle
