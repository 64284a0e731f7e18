#include "text/tokenizer/byte_alphabet.hpp"

#include <array>
#include <cstdint>

#include "base/utf8.hpp"

namespace pestle::text {
namespace {

/// Visible Latin-1 characters stand for themselves; the other 68 bytes follow from U+0100 on.
constexpr auto character_of_byte = [] {
  std::array<char32_t, 256> table{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < table.size(); ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    table[byte] = visible ? byte : spare++;
  }
  return table;
}();

constexpr auto byte_of_character = [] {
  std::array<std::int16_t, 0x100 + 68> table{};
  table.fill(-1);
  for (std::int16_t byte = 0; byte < 256; ++byte) table[character_of_byte[byte]] = byte;
  return table;
}();

}  // namespace

void spell_bytes(std::string_view bytes, std::string& spelled) {
  for (const char byte : bytes) utf8::append(spelled, character_of_byte[static_cast<unsigned char>(byte)]);
}

void unspell_bytes(std::string_view token, std::string& bytes) {
  const std::size_t start = bytes.size();
  for (std::size_t offset = 0; offset < token.size();) {
    const char32_t code = utf8::next(token, offset);
    if (code >= byte_of_character.size() || byte_of_character[code] < 0) {
      bytes.resize(start);
      bytes += token;
      return;
    }
    bytes += static_cast<char>(byte_of_character[code]);
  }
}

}  // namespace pestle::text
