// A template's source as tokens, with `trim_blocks` and `lstrip_blocks` applied.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/jinja/value.hpp"

namespace pestle::jinja {

struct Token {
  enum class Kind : std::uint8_t { text, name, string, number, punctuation, tag, end };

  Kind kind = Kind::end;
  std::size_t offset = 0;
  /// As written; a tag is one of `{{`, `}}`, `{%` and `%}`, without its sign.
  std::string_view spelling;
  Value value;
};

/// `source` has only `\n` line ends. On an error, `error_offset` is where it lies.
std::vector<Token> tokenize(std::string_view source, std::size_t& error_offset);

}  // namespace pestle::jinja
