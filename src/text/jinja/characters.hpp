// Code points as Python classifies them and changes their case.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "text/jinja/text.hpp"

namespace pestle::jinja {

constexpr bool is_ascii_digit(char32_t code) { return code >= '0' && code <= '9'; }

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_digit(char32_t code);
bool is_numeric(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);

std::size_t count_characters(std::string_view text);
/// Where the character numbered `index` starts; the text's size if it has no more.
std::size_t character_offset(std::string_view text, std::size_t index);
/// Reads the code point that ends at `offset`, and moves `offset` to its start.
char32_t previous_character(std::string_view text, std::size_t& offset);
/// The first offset, from `offset` on, that does not hold white space.
std::size_t skip_spaces(std::string_view text, std::size_t offset);
std::string_view without_trailing_spaces(std::string_view text);

enum class Case : std::uint8_t { lower, upper, title, capitalized, swapped, folded };

Text change_case(const Text& text, Case target);
/// `str.islower` and `str.isupper`.
bool is_lower_case(std::string_view text);
bool is_upper_case(std::string_view text);

}  // namespace pestle::jinja
