// Reads the regular part of ECMAScript's and Python's regular expressions.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "text/grammar/budget.hpp"
#include "text/grammar/width.hpp"
#include "text/tokenizer/code_point_set.hpp"

namespace pestle::text {

struct RegexNode {
  enum class Kind : std::uint8_t {
    sequence,
    choice,
    repeat,
    character,
    text_start,
    text_end,
    lookahead,
    negative_lookahead
  };
  static constexpr std::uint32_t unbounded = std::numeric_limits<std::uint32_t>::max();

  Kind kind = Kind::sequence;
  std::vector<RegexNode> children;
  CodePointSet characters;
  std::uint32_t least = 0;
  std::uint32_t most = 0;
};

// Errors name any construct that is not supported.

/// As JSON Schema's `pattern` is read.
RegexNode parse_ecma_regex(std::string_view pattern, Width width, GrammarBudget& budget);
/// Narrowly. Errors give the line and the column.
RegexNode parse_python_regex(std::string_view pattern, GrammarBudget& budget);

}  // namespace pestle::text
