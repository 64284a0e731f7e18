#include "server/protocols/openai/token_starts.hpp"

#include <algorithm>
#include <bitset>
#include <string>

namespace pestle::server {
namespace {

struct Piece {
  std::string bytes;
  bool is_special = false;
};

struct Layout {
  std::vector<std::size_t> starts;
  bool is_exact = true;
};

/// A tokenizer may have added a special token, or a space at the start of another.
Layout lay_out(std::string_view text, std::span<const Piece> pieces) {
  Layout layout;
  std::size_t at = 0;
  for (const Piece& piece : pieces) {
    layout.starts.push_back(at);
    const std::string_view rest = text.substr(at);
    std::string_view bytes = piece.bytes;
    if (piece.is_special && !rest.starts_with(bytes)) continue;
    if (bytes.starts_with(' ') && !rest.starts_with(' ')) bytes.remove_prefix(1);
    layout.is_exact = layout.is_exact && rest.starts_with(bytes);
    at += std::min(bytes.size(), rest.size());
  }
  layout.is_exact = layout.is_exact && at == text.size();
  layout.starts.push_back(text.size());
  return layout;
}

/// The same, supposing that the tokenizer dropped the bytes that are in no piece.
Layout lay_out_with_gaps(std::string_view text, std::span<const Piece> pieces) {
  std::bitset<256> is_kept;
  for (const Piece& piece : pieces) {
    for (const unsigned char byte : piece.bytes) is_kept.set(byte);
  }
  const auto is_dropped = [&](unsigned char byte) { return !is_kept[byte]; };
  std::string kept(text);
  std::erase_if(kept, is_dropped);
  Layout layout = lay_out(kept, pieces);
  std::size_t at = 0;
  std::size_t passed = 0;
  for (std::size_t& start : layout.starts) {
    for (; at < text.size() && (passed < start || is_dropped(text[at])); ++at)
      passed += is_dropped(text[at]) ? 0 : 1;
    start = at;
  }
  return layout;
}

}  // namespace

std::vector<std::size_t> token_starts(std::string_view text, std::span<const ScoredToken> tokens,
                                      const Tokenizer& tokenizer) {
  std::vector<Piece> pieces;
  pieces.reserve(tokens.size());
  for (const ScoredToken& token : tokens)
    pieces.push_back({tokenizer.token_bytes(token.id), tokenizer.is_special(token.id)});
  const Layout plain = lay_out(text, pieces);
  if (plain.is_exact) return plain.starts;
  const Layout with_gaps = lay_out_with_gaps(text, pieces);
  return with_gaps.is_exact ? with_gaps.starts : plain.starts;
}

}  // namespace pestle::server
