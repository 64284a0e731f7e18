#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pestle::utf8 {

/// The offset of the first byte that is not valid UTF-8, or `npos`.
std::size_t find_invalid(std::string_view text);

/// Throws an error that names `origin` and the offset unless `text` is valid UTF-8.
void require_valid(std::string_view text, std::string_view origin);

constexpr bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

/// Reads the code point at `offset` of valid UTF-8, and moves `offset` past it.
inline char32_t next(std::string_view text, std::size_t& offset) {
  char32_t code = static_cast<unsigned char>(text[offset++]);
  if (code < 0x80) return code;
  int more = 1 + static_cast<int>(code >= 0xe0) + static_cast<int>(code >= 0xf0);
  code &= 0x3fU >> more;
  while (more-- > 0) code = (code << 6) | (static_cast<unsigned char>(text[offset++]) & 0x3fU);
  return code;
}

void append(std::string& text, char32_t code);

/// Throws if a file that starts with these bytes cannot be text that `from_file_bytes` takes.
void refuse_binary(std::string_view bytes, std::string_view origin);

/// A text file's content as UTF-8. A byte-order mark selects UTF-8 or UTF-16, and is dropped. NUL is refused.
std::string from_file_bytes(std::string bytes, std::string_view origin);

}  // namespace pestle::utf8
