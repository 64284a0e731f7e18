#include "text/grammar/gbnf_scanner.hpp"

#include <algorithm>
#include <charconv>

#include "base/utf8.hpp"
#include "text/grammar/automaton.hpp"
#include "text/grammar/grammar.hpp"
#include "text/grammar/source_place.hpp"

namespace pestle::text {
namespace {

constexpr std::uint32_t max_repetitions = 1'000'000;

bool is_alphanumeric(char32_t code) {
  return (code >= '0' && code <= '9') || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
}

}  // namespace

GbnfScanner::GbnfScanner(std::string_view source, GrammarBudget& budget) : source_(source), budget_(budget) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (is_at(byte_order_mark)) source_.remove_prefix(byte_order_mark.size());
  advance(0);
}

void GbnfScanner::advance(std::size_t bytes) {
  for (offset_ += bytes;;) {
    offset_ = std::min(source_.find_first_not_of(" \t\r\n", offset_), source_.size());
    if (!is_at("#")) return;
    offset_ = source_.find_first_of("\r\n", offset_);
  }
}

bool GbnfScanner::is_at_rule() const {
  GbnfScanner ahead = *this;
  return !ahead.take_name().empty() && ahead.is_at("::=");
}

bool GbnfScanner::take(std::string_view text) {
  if (!is_at(text)) return false;
  advance(text.size());
  return true;
}

std::string_view GbnfScanner::take_name() {
  const std::string_view text = rest();
  const auto is_in_name = [](unsigned char byte) {
    return is_alphanumeric(byte) || byte == '-' || byte == '_';
  };
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, is_in_name));
  advance(name.size());
  return name;
}

std::optional<GbnfScanner::Counts> GbnfScanner::take_quantifier() {
  const std::size_t opening = offset_;
  if (take("*")) return Counts{0, Grammar::unbounded};
  if (take("+")) return Counts{1, Grammar::unbounded};
  if (take("?")) return Counts{0, 1};
  if (!take("{")) return std::nullopt;
  const std::optional<std::uint32_t> least = take_count();
  const std::optional<std::uint32_t> most = take(",") ? take_count().value_or(Grammar::unbounded) : least;
  if (!most || !take("}")) reject(opening, "a count must be written as {m}, {m,} or {m,n}");
  if (*most < least.value_or(0)) reject(opening, "the counts are out of order");
  return Counts{least.value_or(0), *most};
}

std::optional<std::uint32_t> GbnfScanner::take_count() {
  const std::string_view text = rest();
  std::uint32_t count = Grammar::unbounded;  // Stays if the number is out of range.
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end == text.data()) return std::nullopt;
  if (count > max_repetitions)
    reject(offset_, fmt::format("a count is over the limit of {}", max_repetitions));
  advance(end - text.data());
  return count;
}

std::string GbnfScanner::take_string() {
  const std::size_t opening = offset_++;
  std::string text;
  while (!take("\"")) {
    const std::size_t start = offset_;
    const char32_t character = take_character(opening);
    if (!all_characters().contains(character)) reject(start, "a surrogate is not a character");
    utf8::append(text, character);
  }
  return text;
}

CodePointSet GbnfScanner::take_class() {
  const std::size_t opening = offset_++;
  const bool inverted = is_at("^");
  if (inverted) ++offset_;
  CodePointSet members;
  while (!take("]")) {
    const std::size_t start = offset_;
    const char32_t first = take_character(opening);
    const bool is_range = is_at("-") && !is_at("-]");
    if (is_range) ++offset_;
    const char32_t last = is_range ? take_character(opening) : first;
    if (last < first) reject(start, "a range of characters is out of order");
    members = members | CodePointSet(first, last);
    budget_.spend(members.edges().size() / 16);
  }
  return (inverted ? ~members : members) & all_characters();
}

std::string_view GbnfScanner::take_token() {
  if (is_at("<[")) reject(offset_, "a token's id cannot be enforced; write its text, as in <think>");
  const std::size_t end = rest().find_first_of(">\n");
  if (end == std::string_view::npos || rest()[end] != '>') reject(offset_, "this '<' is not closed");
  const std::string_view token = rest().substr(0, end + 1);
  advance(token.size());
  return token;
}

char32_t GbnfScanner::take_character(std::size_t opening) {
  budget_.spend(1);
  const std::size_t start = offset_;
  if (has_ended() || rest() == "\\")
    reject(opening, fmt::format("this '{}' is not closed", source_[opening]));
  if (const char32_t plain = utf8::next(source_, offset_); plain != '\\') return plain;
  const char32_t letter = utf8::next(source_, offset_);
  if (!is_alphanumeric(letter)) return letter;
  if (const std::size_t at = std::u32string_view(U"nrt").find(letter); at != std::u32string_view::npos)
    return U"\n\r\t"[at];
  const std::size_t length = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (length == 0) reject(start, fmt::format("'\\{}' is not an escape", static_cast<char>(letter)));
  const std::string_view digits = rest().substr(0, length);
  std::uint32_t code = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
  if (std::cmp_not_equal(end - digits.data(), length) || code >= code_point_limit)
    reject(start, fmt::format("the escape needs a code point of {} hexadecimal digits", length));
  offset_ += length;
  return code;
}

void GbnfScanner::reject(std::size_t offset, std::string_view what) const {
  reject_at(source_, offset, what);
}

}  // namespace pestle::text
