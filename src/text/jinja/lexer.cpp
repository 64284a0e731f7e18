#include "text/jinja/lexer.hpp"

#include <optional>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/literals.hpp"

namespace pestle::jinja {
namespace {

class Lexer {
 public:
  Lexer(std::string_view source, std::size_t& error_offset) : source_(source), error_offset_(error_offset) {}

  std::vector<Token> run() {
    while (offset_ < source_.size()) {
      const std::size_t tag = find_tag(offset_);
      read_text(tag);
      if (tag < source_.size()) read_tag();
    }
    add(Token::Kind::end, 0);
    return std::move(tokens_);
  }

 private:
  char at(std::size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool has(std::size_t offset, std::string_view text) const {
    return source_.substr(offset).starts_with(text);
  }
  std::size_t after_sign(std::size_t offset) const {
    return offset + (at(offset) == '-' || at(offset) == '+' ? 1 : 0);
  }

  void add(Token::Kind kind, std::size_t size, Value value = {}) {
    tokens_.push_back({kind, offset_, source_.substr(offset_, size), std::move(value)});
    offset_ += size;
  }

  std::size_t find_tag(std::size_t from) const {
    for (std::size_t brace = source_.find('{', from); brace != std::string_view::npos;
         brace = source_.find('{', brace + 1)) {
      if (at(brace + 1) == '{' || at(brace + 1) == '%' || at(brace + 1) == '#') return brace;
    }
    return source_.size();
  }

  /// Reads up to a tag or the end, less the white space that the tag removes before itself.
  void read_text(std::size_t tag) {
    std::string_view text = source_.substr(offset_, tag - offset_);
    if (at(tag + 2) == '-') {
      text = without_trailing_spaces(text);
    } else if (tag < source_.size() && at(tag + 1) != '{' && at(tag + 2) != '+') {
      const std::size_t line = text.rfind('\n') + 1;
      const bool starts_line = line > 0 || offset_ == 0 || at(offset_ - 1) == '\n';
      if (starts_line && skip_spaces(text, line) == text.size()) text = text.substr(0, line);
    }
    if (!text.empty()) add(Token::Kind::text, text.size(), Value::string(text));
    offset_ = tag;
  }

  /// If `closer` stands at `offset`, where the text after it starts, past the white space that it removes.
  std::optional<std::size_t> after_closer(std::size_t offset, std::string_view closer) const {
    const bool block = closer != "}}";
    if (has(offset, closer)) return offset + (block && at(offset + 2) == '\n' ? 3 : 2);
    if (at(offset) == '-' && has(offset + 1, closer)) return skip_spaces(source_, offset + 3);
    if (at(offset) == '+' && block && has(offset + 1, closer)) return offset + 3;
    return std::nullopt;
  }

  /// If the tag at `tag` holds only `word`, the offset of its closer.
  std::optional<std::size_t> closer_of_word_tag(std::size_t tag, std::string_view word) const {
    const std::size_t start = skip_spaces(source_, after_sign(tag + 2));
    if (at(tag + 1) != '%' || !has(start, word)) return std::nullopt;
    const std::size_t closer = skip_spaces(source_, start + word.size());
    return after_closer(closer, "%}") ? std::optional(closer) : std::nullopt;
  }

  void read_tag() {
    error_offset_ = offset_;
    if (at(offset_ + 1) == '#') return skip_comment();
    if (const std::optional<std::size_t> closer = closer_of_word_tag(offset_, "raw"))
      return read_raw(*closer);
    read_code(at(offset_ + 1) == '{' ? "}}" : "%}");
  }

  void skip_comment() {
    const std::size_t start = after_sign(offset_ + 2);
    std::size_t closer = source_.find("#}", start);
    if (closer == std::string_view::npos) fail("the comment is not closed with '#}}'");
    if (closer > start && after_sign(closer - 1) == closer) --closer;
    offset_ = after_closer(closer, "#}").value_or(offset_);
  }

  void read_raw(std::size_t closer) {
    offset_ = at(closer) == '-' ? skip_spaces(source_, closer + 3) : after_sign(closer) + 2;
    for (std::size_t tag = find_tag(offset_); tag < source_.size(); tag = find_tag(tag + 1)) {
      if (const std::optional<std::size_t> end = closer_of_word_tag(tag, "endraw")) {
        read_text(tag);
        offset_ = after_closer(*end, "%}").value_or(offset_);
        return;
      }
    }
    fail("'raw' is not closed with 'endraw'");
  }

  void read_code(std::string_view closer) {
    const std::size_t opener = offset_;
    add(Token::Kind::tag, 2);
    offset_ = after_sign(offset_);
    int open_braces = 0;  // inside a dict, "}}" is two braces
    while ((offset_ = skip_spaces(source_, offset_)) < source_.size()) {
      const std::optional<std::size_t> after = after_closer(offset_, closer);
      if (after && (open_braces <= 0 || closer == "%}")) {
        tokens_.push_back({Token::Kind::tag, offset_, closer});
        offset_ = *after;
        return;
      }
      open_braces += static_cast<int>(at(offset_) == '{') - static_cast<int>(at(offset_) == '}');
      read_token();
    }
    error_offset_ = opener;
    fail("the tag is not closed with '{}'", closer);
  }

  void read_token() {
    error_offset_ = offset_;
    const char first = at(offset_);
    if (is_ascii_digit(first)) return read_number();
    if (first == '\'' || first == '"') return read_string();
    if (const std::size_t end = end_of_word(offset_); end > offset_)
      return add(Token::Kind::name, end - offset_);
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(offset_, pair)) return add(Token::Kind::punctuation, 2);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(first) != std::string_view::npos)
      return add(Token::Kind::punctuation, 1);
    const std::string_view rest = source_.substr(offset_);
    fail("unexpected character '{}'", rest.substr(0, character_offset(rest, 1)));
  }

  std::size_t end_of_word(std::size_t end) const {
    for (std::size_t next = end; next < source_.size(); end = next) {
      const char32_t code = utf8::next(source_, next);
      if (code != '_' && !is_alphanumeric(code)) break;
    }
    return end;
  }

  std::size_t end_of_digits(std::size_t end) const {
    while (is_ascii_digit(at(end)) || (at(end) == '_' && is_ascii_digit(at(end + 1)))) ++end;
    return end;
  }

  /// Where a float's fraction and exponent end; `end` itself if it has neither.
  std::size_t end_of_float(std::size_t end) const {
    if (at(end) == '.' && is_ascii_digit(at(end + 1))) end = end_of_digits(end + 1);
    const bool exponent = (at(end) == 'e' || at(end) == 'E') && is_ascii_digit(at(after_sign(end + 1)));
    return exponent ? end_of_digits(after_sign(end + 1)) : end;
  }

  void read_number() {
    const bool prefixed =
        at(offset_) == '0' && std::string_view("bBoOxX").find(at(offset_ + 1)) != std::string_view::npos;
    const std::size_t whole_end = prefixed ? end_of_word(offset_) : end_of_digits(offset_);
    // In `rows.0.1` the numbers are indices.
    const std::size_t end = prefixed || at(offset_ - 1) == '.' ? whole_end : end_of_float(whole_end);
    const std::string_view spelling = source_.substr(offset_, end - offset_);
    if (end > whole_end)
      return add(Token::Kind::number, spelling.size(), Value::real(parse_float(spelling).value_or(0)));
    const std::optional<Integer> number = parse_integer(spelling, 0);
    if (!number) fail("'{}' is not a number", spelling);
    add(Token::Kind::number, spelling.size(), Value::integer(*number));
  }

  void read_string() {
    std::size_t end = offset_ + 1;
    while (end < source_.size() && source_[end] != source_[offset_]) end += source_[end] == '\\' ? 2 : 1;
    if (end >= source_.size()) fail("the string is not closed");
    add(Token::Kind::string, end + 1 - offset_,
        Value::string(unescape(source_.substr(offset_ + 1, end - offset_ - 1))));
  }

  std::string_view source_;
  std::size_t& error_offset_;
  std::size_t offset_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, std::size_t& error_offset) {
  return Lexer(source, error_offset).run();
}

}  // namespace pestle::jinja
