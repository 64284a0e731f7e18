#include "base/utf8.hpp"

#include <cstdint>
#include <cstring>

#include "base/error.hpp"

namespace pestle::utf8 {
namespace {

/// The length of the well-formed multi-byte sequence that starts `text`, or 0.
std::size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length =
      2 + static_cast<std::size_t>(lead >= 0xe0) + static_cast<std::size_t>(lead >= 0xf0);
  if (text.size() < length) return 0;
  for (std::size_t i = 1; i < length; ++i) {
    if (!is_continuation(text[i])) return 0;
  }
  std::size_t offset = 0;
  const char32_t code = next(text, offset);
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  return overlong || (code >= 0xd800 && code < 0xe000) || code > 0x10ffff ? 0 : length;
}

[[noreturn]] void refuse_nul(std::size_t offset, std::string_view origin) {
  fail(
      "{}: it has a NUL character at byte offset {}, so this is not text, or is UTF-16 with no byte-order "
      "mark; save the text as UTF-8",
      origin, offset);
}

std::string from_utf16(std::string_view bytes, bool big_endian, std::string_view origin) {
  const auto unit_at = [&](std::size_t offset) -> char32_t {
    if (offset + 2 > bytes.size()) fail("{}: invalid UTF-16 at byte {}: the text is cut off", origin, offset);
    const auto first = static_cast<unsigned char>(bytes[offset]);
    const auto second = static_cast<unsigned char>(bytes[offset + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (std::size_t offset = 2; offset < bytes.size(); offset += 2) {
    char32_t code = unit_at(offset);
    if (code >= 0xd800 && code < 0xe000) {
      const char32_t low = code < 0xdc00 ? unit_at(offset + 2) : 0;
      if (low < 0xdc00 || low >= 0xe000) fail("{}: invalid UTF-16 at byte {}", origin, offset);
      code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
      offset += 2;
    }
    if (code == 0) refuse_nul(offset, origin);
    append(text, code);
  }
  return text;
}

}  // namespace

std::size_t find_invalid(std::string_view text) {
  std::size_t offset = 0;
  while (offset < text.size()) {
    std::uint64_t word = 0;
    if (offset + sizeof word <= text.size()) {
      std::memcpy(&word, text.data() + offset, sizeof word);
      if ((word & 0x8080808080808080U) == 0) {
        offset += sizeof word;
        continue;
      }
    }
    const std::size_t length =
        static_cast<unsigned char>(text[offset]) < 0x80 ? 1 : sequence_length(text.substr(offset));
    if (length == 0) return offset;
    offset += length;
  }
  return std::string_view::npos;
}

void require_valid(std::string_view text, std::string_view origin) {
  const std::size_t offset = find_invalid(text);
  if (offset == std::string_view::npos) return;
  fail("{}: invalid UTF-8 at byte offset {} (0x{:02x}); save the text as UTF-8", origin, offset,
       static_cast<unsigned char>(text[offset]));
}

void append(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  int more = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  text += static_cast<char>((0xff80U >> more) | (code >> (6 * more)));
  while (more-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * more)) & 0x3fU));
}

void refuse_binary(std::string_view bytes, std::string_view origin) {
  if (bytes.starts_with(std::string_view("\xff\xfe\0\0", 4)) ||
      bytes.starts_with(std::string_view("\0\0\xfe\xff", 4))) {
    fail("{}: the text is UTF-32; save it as UTF-8", origin);
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return;
  if (const std::size_t offset = bytes.find('\0'); offset != std::string_view::npos)
    refuse_nul(offset, origin);
}

std::string from_file_bytes(std::string bytes, std::string_view origin) {
  refuse_binary(bytes, origin);
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes, false, origin);
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes, true, origin);
  require_valid(bytes, origin);
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  return bytes;
}

}  // namespace pestle::utf8
