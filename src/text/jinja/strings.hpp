// Python's string algorithms, on marked text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/jinja/text.hpp"

namespace pestle::jinja {

inline constexpr std::size_t unlimited = std::string_view::npos;

enum class Side : std::uint8_t { left, right, both };

/// Searches in linear time, whatever the needle. Both return `npos` if it is absent.
std::size_t find_first(std::string_view text, std::string_view needle, std::size_t from = 0);
std::size_t find_last(std::string_view text, std::string_view needle);

/// Removes the given characters, or white space if `characters` is null.
Text strip(const Text& text, Side side, const Text* characters);

/// The pieces between separators, or between runs of white space if `separator` is null.
/// At most `max_splits` cuts are made, starting from `side`.
std::vector<Text::Range> split(std::string_view text, const Text* separator, std::size_t max_splits,
                               Side side);

std::vector<Text::Range> split_lines(std::string_view text, bool keep_ends);

Text replace(const Text& text, std::string_view old_part, const Text& new_part, std::size_t max_count);

/// Adds `fill` on `side` until there are `width` characters.
Text pad(const Text& text, std::size_t width, Side side, const Text& fill);

Text escape_html(const Text& text);

}  // namespace pestle::jinja
