#include "text/tokenizer/scanners.hpp"

#include <array>
#include <cstdint>

#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

enum class Kind : std::uint8_t { letter, number, space, symbol, end_of_text };

struct ScannedCharacter {
  Kind kind;
  std::size_t end;
};

constexpr auto ascii_kinds = [] {
  std::array<Kind, 0x80> kinds{};
  for (char32_t code = 0; code < kinds.size(); ++code) {
    kinds[code] = unicode::is_space(code) ? Kind::space : Kind::symbol;
    if (code >= '0' && code <= '9') kinds[code] = Kind::number;
    if ((code >= 'A' && code <= 'Z') || (code >= 'a' && code <= 'z')) kinds[code] = Kind::letter;
  }
  return kinds;
}();

[[gnu::noinline]] ScannedCharacter read_beyond_ascii(std::string_view text, std::size_t offset, Kind marks) {
  const char32_t code = utf8::next(text, offset);
  if (unicode::is_letter(code)) return {Kind::letter, offset};
  if (unicode::is_number(code)) return {Kind::number, offset};
  if (marks != Kind::symbol && unicode::is_mark(code)) return {marks, offset};
  return {unicode::is_space(code) ? Kind::space : Kind::symbol, offset};
}

/// `marks` is the kind that the pattern takes combining marks for.
template <Kind marks = Kind::symbol>
inline ScannedCharacter read(std::string_view text, std::size_t offset) {
  if (offset == text.size()) return {Kind::end_of_text, offset};
  const auto byte = static_cast<unsigned char>(text[offset]);
  return byte < 0x80 ? ScannedCharacter{ascii_kinds[byte], offset + 1}
                     : read_beyond_ascii(text, offset, marks);
}

/// The end of the run of characters like `first`.
template <Kind marks = Kind::symbol>
inline std::size_t finish_run(std::string_view text, ScannedCharacter first) {
  std::size_t end = first.end;
  for (ScannedCharacter next = read<marks>(text, end); next.kind == first.kind; next = read<marks>(text, end))
    end = next.end;
  return end;
}

bool is_line_break(char byte) { return byte == '\r' || byte == '\n'; }

/// The length of the `s`, `t`, `re`, `ve`, `m`, `ll` or `d` that starts `text`, or 0.
std::size_t contraction_length(std::string_view text, bool ignore_case) {
  constexpr std::string_view long_s = "\u017f";
  if (ignore_case && text.starts_with(long_s)) return long_s.size();
  const auto letter = [&](std::size_t index) -> char32_t {
    const char32_t byte = index < text.size() ? static_cast<unsigned char>(text[index]) : 0;
    return ignore_case ? unicode::to_lower(byte) : byte;
  };
  switch (letter(0)) {
    case 's':
    case 't':
    case 'm':
    case 'd': return 1;
    case 'r':
    case 'v': return letter(1) == 'e' ? 2 : 0;
    case 'l': return letter(1) == 'l' ? 2 : 0;
    default: return 0;
  }
}

/// `\s+(?!\S)|\s+`: a run of white space leaves its last character to the word that follows.
std::size_t leave_last_space(std::string_view text, std::size_t begin, std::size_t end) {
  if (end == text.size()) return end;
  const std::size_t last = unicode::previous_offset(text, end);
  return last > begin ? last : end;
}

/// The pattern of GPT-4 and Llama 3, which Qwen 2 has with single digits, and Qwen 3.5 also with marks as
/// letters.
template <int max_digits, Kind marks = Kind::symbol>
std::size_t scan_llama3(std::string_view text, std::size_t begin) {
  if (text[begin] == '\'') {
    if (const std::size_t length = contraction_length(text.substr(begin + 1), true))
      return begin + 1 + length;
  }
  ScannedCharacter first = read<marks>(text, begin);
  if (first.kind == Kind::letter) return finish_run<marks>(text, first);
  if (first.kind == Kind::number) {
    for (int digits = 1; digits < max_digits && read<marks>(text, first.end).kind == Kind::number; ++digits) {
      first = read<marks>(text, first.end);
    }
    return first.end;
  }
  const ScannedCharacter second = read<marks>(text, first.end);
  if (second.kind == Kind::letter && !is_line_break(text[begin])) return finish_run<marks>(text, second);
  if (second.kind == Kind::symbol && text[begin] == ' ') first = second;

  std::size_t end = finish_run<marks>(text, first);
  if (first.kind == Kind::symbol) {
    while (end < text.size() && is_line_break(text[end])) ++end;
    return end;
  }
  for (std::size_t after_break = end; after_break > begin; --after_break) {
    if (is_line_break(text[after_break - 1])) return after_break;
  }
  return leave_last_space(text, begin, end);
}

}  // namespace

std::size_t scan_gpt2(std::string_view text, std::size_t begin) {
  if (text[begin] == '\'') {
    if (const std::size_t length = contraction_length(text.substr(begin + 1), false))
      return begin + 1 + length;
  }
  const bool after_space = text[begin] == ' ' && begin + 1 < text.size();
  const ScannedCharacter first = read(text, after_space ? begin + 1 : begin);
  const std::size_t end = finish_run(text, first);
  return first.kind == Kind::space ? leave_last_space(text, begin, end) : end;
}

Scanner find_scanner(std::string_view pattern) {
  if (pattern == R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)")
    return scan_gpt2;
  if (pattern == llama3_pattern) return scan_llama3<3>;
  if (pattern == qwen2_pattern) return scan_llama3<1>;
  if (pattern == qwen3_5_pattern) return scan_llama3<1, Kind::letter>;
  return nullptr;
}

}  // namespace pestle::text
