#include "formats/lone_surrogates.hpp"

#include <charconv>
#include <cstddef>

namespace pestle {
namespace {

constexpr std::string_view replacement_escape = "\\ufffd";
constexpr std::size_t escape_bytes = replacement_escape.size();

/// The UTF-16 unit of a `\u` escape at `offset`; 0 if there is none.
unsigned escaped_unit(std::string_view json, std::size_t offset) {
  const std::string_view escape = json.substr(offset, escape_bytes);
  if (escape.size() < escape_bytes || !escape.starts_with("\\u")) return 0;
  unsigned unit = 0;
  // Fewer than four digits make a number that is too small for a surrogate.
  std::from_chars(escape.data() + 2, escape.data() + escape.size(), unit, 16);
  return unit;
}

bool opens_pair(unsigned unit) { return unit >= 0xd800 && unit < 0xdc00; }
bool closes_pair(unsigned unit) { return unit >= 0xdc00 && unit < 0xe000; }

}  // namespace

std::string without_lone_surrogates(std::string_view json) {
  std::string mended(json);
  for (std::size_t at = json.find('\\'); at != std::string_view::npos; at = json.find('\\', at + 2)) {
    const unsigned unit = escaped_unit(json, at);
    if (opens_pair(unit) && closes_pair(escaped_unit(json, at + escape_bytes))) {
      at += escape_bytes;
    } else if (opens_pair(unit) || closes_pair(unit)) {
      mended.replace(at, escape_bytes, replacement_escape);
    }
  }
  return mended;
}

}  // namespace pestle
