#include "text/conversation/picture_parts.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

namespace pestle::text {
namespace {

constexpr std::uint8_t no_digit = 64;

/// Of both alphabets, the usual one and that for URLs.
constexpr auto base64_digits = [] {
  constexpr std::string_view symbols = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<std::uint8_t, 256> digits{};
  digits.fill(no_digit);
  for (std::uint8_t digit = 0; const unsigned char symbol : symbols) digits[symbol] = digit++;
  digits['-'] = digits['+'];
  digits['_'] = digits['/'];
  return digits;
}();

/// It may be wrapped in lines, and need not be padded.
std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  std::uint32_t bits = 0;
  int count = 0;
  for (const unsigned char symbol : text.substr(0, text.find_last_not_of("=\r\n ") + 1)) {
    if (symbol == '\r' || symbol == '\n' || symbol == ' ') continue;
    if (base64_digits[symbol] == no_digit) return std::nullopt;
    bits = bits << 6 | base64_digits[symbol];
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

}  // namespace

PicturePart picture_from_base64(std::string_view data, std::string path, std::string type) {
  std::optional<std::string> bytes = from_base64(data);
  if (!bytes) return {{.name = std::move(path)}, std::move(type), "is not valid Base64"};
  return {PictureFile::of_bytes(*std::move(bytes), std::move(path)), std::move(type)};
}

PicturePart picture_from_url(std::string_view url, std::string path, std::string type) {
  constexpr std::string_view marker = ";base64,";
  const std::size_t data = url.find(',') + 1;
  if (url.starts_with("data:") && url.substr(0, data).ends_with(marker))
    return picture_from_base64(url.substr(data), std::move(path), std::move(type));
  return {{.name = std::move(path)},
          std::move(type),
          "must hold the picture itself, as in data:image/png;base64,...; Pestle fetches no URL or file"};
}

}  // namespace pestle::text
