// The values of JSON Schema's `format`.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace pestle::text {

/// The usual spellings of a format, which every validator of it takes. It may have others.
struct StringFormat {
  /// For the whole string.
  std::string pattern;
  std::uint32_t max_length = std::numeric_limits<std::uint32_t>::max();
  /// A pattern that is found in all the spellings that any validator takes.
  std::string outline = {};
};

std::optional<StringFormat> find_string_format(std::string_view name);

}  // namespace pestle::text
