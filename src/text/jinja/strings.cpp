#include "text/jinja/strings.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/characters.hpp"

namespace pestle::jinja {
namespace {

using Pieces = std::vector<Text::Range>;

void add_piece(Pieces& pieces, std::size_t begin, std::size_t end) {
  if (pieces.size() == limits::list_items) fail("a list has more than {} items", limits::list_items);
  pieces.push_back({begin, end});
}

std::string reversed(std::string_view bytes) { return {bytes.rbegin(), bytes.rend()}; }

Pieces split_at(std::string_view text, std::string_view separator, std::size_t max_splits) {
  Pieces pieces;
  std::size_t begin = 0;
  while (pieces.size() < max_splits) {
    const std::size_t found = find_first(text, separator, begin);
    if (found == std::string_view::npos) break;
    add_piece(pieces, begin, found);
    begin = found + separator.size();
  }
  add_piece(pieces, begin, text.size());
  return pieces;
}

Pieces split_at_spaces(std::string_view text, std::size_t max_splits, Side side) {
  Pieces words;
  for (std::size_t begin = skip_spaces(text, 0); begin < text.size();) {
    std::size_t end = begin;
    for (std::size_t next = end; next < text.size() && !is_space(utf8::next(text, next));) end = next;
    add_piece(words, begin, end);
    begin = skip_spaces(text, end);
  }
  if (words.size() <= max_splits) return words;
  // What is left after the last cut is one piece, spaces and all.
  if (side == Side::left) {
    words.resize(max_splits + 1);
    words.back().end = text.size();
  } else {
    words.erase(words.begin(), words.end() - static_cast<std::ptrdiff_t>(max_splits + 1));
    words.front().begin = 0;
  }
  return words;
}

}  // namespace

std::size_t find_first(std::string_view text, std::string_view needle, std::size_t from) {
  if (needle.empty()) return from;
  const auto* found = static_cast<const char*>(
      ::memmem(text.data() + from, text.size() - from, needle.data(), needle.size()));
  const std::size_t offset =
      found == nullptr ? std::string_view::npos : static_cast<std::size_t>(found - text.data());
  spend(1 + (std::min(offset, text.size()) - from + needle.size()) / 32);
  return offset;
}

std::size_t find_last(std::string_view text, std::string_view needle) {
  spend_scanning(text.size());
  const std::size_t found = find_first(reversed(text), reversed(needle));
  return found == std::string_view::npos ? std::string_view::npos : text.size() - found - needle.size();
}

Text strip(const Text& text, Side side, const Text* characters) {
  const std::string_view bytes = text.bytes();
  const auto is_stripped = [&](char32_t code) {
    spend(1);
    if (characters == nullptr) return is_space(code);
    std::string encoded;
    utf8::append(encoded, code);
    return find_first(characters->bytes(), encoded) != std::string_view::npos;
  };
  std::size_t begin = 0;
  std::size_t end = bytes.size();
  if (side != Side::right) {
    for (std::size_t next = begin; next < end && is_stripped(utf8::next(bytes, next));) begin = next;
  }
  if (side != Side::left) {
    for (std::size_t next = end; next > begin && is_stripped(previous_character(bytes, next));) end = next;
  }
  return text.part(begin, end);
}

Pieces split(std::string_view text, const Text* separator, std::size_t max_splits, Side side) {
  if (separator == nullptr) {
    spend(text.size() / 4);
    return split_at_spaces(text, max_splits, side);
  }
  if (separator->empty()) fail("cannot split at an empty separator");
  if (side == Side::left) return split_at(text, separator->bytes(), max_splits);
  spend_scanning(text.size());
  Pieces pieces = split_at(reversed(text), reversed(separator->bytes()), max_splits);
  std::ranges::reverse(pieces);
  for (Text::Range& piece : pieces) piece = {text.size() - piece.end, text.size() - piece.begin};
  return pieces;
}

Pieces split_lines(std::string_view text, bool keep_ends) {
  spend(text.size() / 4);
  Pieces lines;
  std::size_t begin = 0;
  for (std::size_t offset = 0; offset < text.size();) {
    const std::size_t end = offset;
    if (!is_line_break(utf8::next(text, offset))) continue;
    if (text.substr(end, 2) == "\r\n") ++offset;
    add_piece(lines, begin, keep_ends ? offset : end);
    begin = offset;
  }
  if (begin < text.size()) add_piece(lines, begin, text.size());
  return lines;
}

Text replace(const Text& text, std::string_view old_part, const Text& new_part, std::size_t max_count) {
  Text result;
  std::size_t copied = 0;
  std::size_t from = 0;
  for (std::size_t count = 0; count < max_count; ++count) {
    const std::size_t found = find_first(text.bytes(), old_part, from);
    if (found == std::string_view::npos) break;
    result.append(text, copied, found);
    result.append(new_part);
    copied = from = found + old_part.size();
    if (!old_part.empty()) continue;
    // The empty string is found between every two characters.
    if (from == text.size()) break;
    utf8::next(text.bytes(), from);
  }
  result.append(text, copied, text.size());
  return result;
}

Text pad(const Text& text, std::size_t width, Side side, const Text& fill) {
  const std::size_t missing = width - std::min(width, count_characters(text.bytes()));
  std::size_t before = side == Side::left ? missing : 0;
  if (side == Side::both) before = missing / 2 + (missing & width & 1U);  // as str.center rounds
  Text result;
  result.append_repeated(fill, before);
  result.append(text);
  result.append_repeated(fill, missing - before);
  return result;
}

Text escape_html(const Text& text) {
  Text result;
  result.append_converted(text, [](char32_t code, std::string& out) {
    switch (code) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '"': out += "&#34;"; break;
      case '\'': out += "&#39;"; break;
      default: utf8::append(out, code);
    }
  });
  return result;
}

}  // namespace pestle::jinja
