#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::text {

/// The lines of vocab.txt or merges.txt.
class TokenFile {
 public:
  explicit TokenFile(const std::filesystem::path& path);
  TokenFile(const TokenFile&) = delete;
  TokenFile& operator=(const TokenFile&) = delete;

  /// Without the blanks that an editor may leave at the end of a line or of the file.
  const std::vector<std::string_view>& lines() const { return lines_; }

 private:
  std::string text_;
  std::vector<std::string_view> lines_;
};

}  // namespace pestle::text
