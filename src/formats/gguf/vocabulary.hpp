// The tokens that a GGUF file lists.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/gguf/header.hpp"
#include "pestle/common.hpp"

namespace pestle::gguf {

enum class TokenKind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// It borrows the header.
struct TokenList {
  explicit TokenList(const Header& own_header);

  /// Of `tokenizer.ggml.NAME_token_id`, such as `bos`.
  std::optional<TokenId> named(std::string_view name) const;
  /// The file names at most three, where the checkpoint may have listed more, so the usual ones count too.
  std::vector<TokenId> end_ids() const;

  const Header& header;
  /// By id.
  std::vector<std::string_view> texts;
  std::vector<TokenKind> kinds;
};

}  // namespace pestle::gguf
