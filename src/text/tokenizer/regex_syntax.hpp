// Reads the dialect of tokenizer.json's regular expressions, which is Oniguruma's.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/code_point_set.hpp"

namespace pestle::text {

/// Either PCRE2 syntax that names no character, or the set from which one character must come.
using RegexPart = std::variant<std::string, CodePointSet>;

/// Errors start with `place`, and name any construct that is not supported.
std::vector<RegexPart> parse_regex(std::string_view pattern, std::string_view place);

}  // namespace pestle::text
