#pragma once

#include <string_view>

#include "base/error.hpp"

namespace pestle {

/// A clone made without Git LFS has a few lines of text in place of each large file.
inline void refuse_lfs_pointer(std::string_view content, std::string_view origin) {
  if (content.starts_with("version https://git-lfs")) {
    fail("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", origin);
  }
}

}  // namespace pestle
