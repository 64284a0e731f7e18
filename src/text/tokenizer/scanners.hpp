// Hand-written equivalents of the most common split patterns: several times faster than a compiled
// regular expression, and nothing to compile at start-up.
#pragma once

#include <cstddef>
#include <string_view>

namespace pestle::text {

/// Returns the end of the match that starts at `begin`. These patterns match at every character.
using Scanner = std::size_t (*)(std::string_view text, std::size_t begin);

std::size_t scan_gpt2(std::string_view text, std::size_t begin);

/// The scanner for exactly this regular expression, or null.
Scanner find_scanner(std::string_view pattern);

}  // namespace pestle::text
