#pragma once

#include <fmt/core.h>

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.hpp"

namespace pestle::text {

/// The tokens `<0x00>` to `<0xFF>`, which spell what has no token in a model with `byte_fallback`.
class ByteTokens {
 public:
  ByteTokens(const Vocabulary& vocabulary, bool byte_fallback) {
    for (std::size_t byte = 0; byte_fallback && byte < ids_.size(); ++byte)
      ids_[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte));
  }

  /// Appends a token for every byte of `text`, or else none.
  bool append(std::string_view text, std::vector<TokenId>& ids) const {
    const std::size_t start = ids.size();
    for (const unsigned char byte : text) {
      if (!ids_[byte]) {
        ids.resize(start);
        return false;
      }
      ids.push_back(*ids_[byte]);
    }
    return true;
  }

 private:
  std::array<std::optional<TokenId>, 256> ids_;
};

}  // namespace pestle::text
