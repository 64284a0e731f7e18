// Hand-written equivalents of the most common split patterns: several times faster than a compiled
// regular expression, and nothing to compile at start-up.
#pragma once

#include <cstddef>
#include <string_view>

namespace pestle::text {

inline constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view qwen3_5_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|)"
    R"(\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// Returns the end of the match that starts at `begin`. These patterns match at every character.
using Scanner = std::size_t (*)(std::string_view text, std::size_t begin);

std::size_t scan_gpt2(std::string_view text, std::size_t begin);

/// The scanner for exactly this regular expression, or null.
Scanner find_scanner(std::string_view pattern);

}  // namespace pestle::text
