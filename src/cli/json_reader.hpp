#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::cli {

/// Reads one JSON value after another with the same buffers.
class JsonReader {
 public:
  JsonReader();
  ~JsonReader();

  /// The text is valid until the next call.
  std::string_view text(std::string_view json);
  std::vector<TokenId> ids(std::string_view json);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

/// Such a line of a JSON Lines file is skipped.
inline bool is_blank(std::string_view line) {
  return line.find_first_not_of(" \t\r") == std::string_view::npos;
}

}  // namespace pestle::cli
