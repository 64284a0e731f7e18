#include "text/tokenizer/regex_syntax.hpp"

#include <charconv>
#include <optional>

#include "base/error.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t max_pattern_bytes = 16384;
constexpr int max_nesting = 64;

struct Scope {
  bool ignore_case = false;
  bool dot_matches_newline = false;
  int depth = 0;
};

class Parser {
 public:
  Parser(std::string_view pattern, std::string_view place) : pattern_(pattern), place_(place) {}

  std::vector<RegexPart> parse() {
    if (pattern_.size() > max_pattern_bytes) reject(fmt::format("more than {} bytes", max_pattern_bytes));
    alternatives({});
    if (!rest().empty()) reject("an unmatched )");
    return std::move(parts_);
  }

 private:
  [[noreturn]] void reject(std::string_view what) const {
    fail("{}: cannot use a regular expression with {} (at byte {})", place_, what, offset_);
  }

  std::string_view rest() const { return pattern_.substr(offset_); }

  bool accept(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    offset_ += text.size();
    return true;
  }

  char32_t take() {
    if (rest().empty()) reject("an unfinished group, class or escape");
    return utf8::next(pattern_, offset_);
  }

  std::string_view take_until(std::string_view closer) {
    const std::string_view text = rest().substr(0, rest().find(closer));
    offset_ += text.size();
    if (!accept(closer)) reject(fmt::format("a missing {}", closer));
    return text;
  }

  void emit(std::string_view syntax) { parts_.emplace_back(std::string(syntax)); }

  Scope nested(Scope scope) const {
    if (++scope.depth > max_nesting) reject(fmt::format("more than {} levels of nesting", max_nesting));
    return scope;
  }

  void alternatives(Scope scope) {
    while (!rest().empty() && !rest().starts_with(')')) {
      if (accept("|")) {
        emit("|");
      } else if (accept("(?#")) {
        take_until(")");
      } else {
        const auto start = static_cast<std::ptrdiff_t>(parts_.size());
        atom(scope);
        // A quantifier may follow another, as in `\d{1,3}+`, which PCRE2 would take to be possessive.
        for (bool first = true; const std::optional<std::string> repeat = quantifier(); first = false) {
          if (!first) {
            parts_.emplace(parts_.begin() + start, "(?:");
            emit(")");
          }
          emit(*repeat);
        }
      }
    }
  }

  std::optional<std::string> quantifier() {
    for (const char* simple : {"*?", "*+", "*", "+?", "++", "+", "??", "?+", "?"}) {
      if (accept(simple)) return simple;
    }
    if (!rest().starts_with('{')) return std::nullopt;
    const std::size_t close = rest().find_first_not_of("0123456789,", 1);
    if (close == std::string_view::npos || rest()[close] != '}') return std::nullopt;
    const std::string_view bounds = rest().substr(1, close - 1);
    const std::size_t comma = bounds.find(',');
    if (bounds.empty() || bounds == "," || comma != bounds.rfind(',')) return std::nullopt;
    offset_ += close + 1;
    const bool lazy = comma != std::string_view::npos && accept("?");
    return fmt::format("{{{}{}}}{}", comma == 0 ? "0" : "", bounds, lazy ? "?" : "");
  }

  void atom(Scope scope) {
    if (quantifier()) reject("a quantifier that has nothing to repeat");
    if (accept("(")) {
      group(nested(scope));
    } else if (accept("[")) {
      parts_.emplace_back(bracket(nested(scope)));
    } else if (accept(".")) {
      parts_.emplace_back(scope.dot_matches_newline ? ~CodePointSet() : ~CodePointSet('\n'));
    } else if (!anchor()) {
      const std::optional<CodePointSet> set = class_escape(false);
      parts_.emplace_back(set ? *set : in_scope(CodePointSet(character()), scope));
    }
  }

  bool anchor() {
    for (const char* same_in_pcre2 : {"^", "$", "\\A", "\\z", "\\Z"}) {
      if (!accept(same_in_pcre2)) continue;
      emit(same_in_pcre2);
      return true;
    }
    const bool boundary = accept("\\b");
    if (!boundary && !accept("\\B")) return false;
    const CodePointSet word = property("bareword");
    parts_.insert(parts_.end(), {"(?(?<=", word, boundary ? ")(?!" : ")(?=", word,
                                 boundary ? ")|(?=" : ")|(?!", word, "))"});
    return true;
  }

  void group(Scope scope) {
    const std::size_t start = offset_;
    bool ends_with_parent = false;
    if (accept("?=") || accept("?!") || accept("?<=") || accept("?<!") || accept("?>")) {
      emit(pattern_.substr(start - 1, offset_ - start + 1));
    } else {
      if (accept("?<")) {
        take_until(">");
      } else if (accept("?")) {
        read_options(scope);
        ends_with_parent = take() == ')';
      }
      emit("(?:");
    }
    alternatives(scope);
    if (!ends_with_parent && !accept(")")) reject("a missing )");
    emit(")");
  }

  void read_options(Scope& scope) {
    for (bool on = true; !rest().starts_with(':') && !rest().starts_with(')');) {
      const std::size_t start = offset_;
      switch (take()) {
        case '-': on = false; break;
        case 'i': scope.ignore_case = on; break;
        case 'm': scope.dot_matches_newline = on; break;
        default: reject(fmt::format("the group (?{}", pattern_.substr(start, offset_ - start)));
      }
    }
  }

  static CodePointSet in_scope(const CodePointSet& set, Scope scope) {
    return scope.ignore_case ? unicode::with_all_cases(set) : set;
  }

  CodePointSet bracket(Scope scope) {
    const bool negated = accept("^");
    CodePointSet earlier_operands = ~CodePointSet();
    CodePointSet members = accept("]") ? CodePointSet(']') : CodePointSet();
    while (!accept("]")) {
      if (accept("&&")) {
        earlier_operands = earlier_operands & members;
        members = {};
      } else {
        members = members | bracket_item(scope);
      }
    }
    members = in_scope(earlier_operands & members, scope);
    return negated ? ~members : members;
  }

  CodePointSet bracket_item(Scope scope) {
    if (accept("[:")) {
      const bool negated = accept("^");
      const std::string_view name = take_until(":]");
      const CodePointSet set = property(name == "punct" ? "posixpunct" : name);
      return negated ? ~set : set;
    }
    if (accept("[")) return bracket(nested({.depth = scope.depth}));
    if (const std::optional<CodePointSet> set = class_escape(true)) return *set;
    const char32_t first = character();
    if (rest().starts_with("-]") || !accept("-")) return CodePointSet(first);
    const char32_t last = character();
    if (last < first) reject("a range that runs backwards");
    return {first, last};
  }

  CodePointSet property(std::string_view name) const {
    const std::optional<CodePointSet> set = unicode::find_property(name);
    if (!set) reject(fmt::format("the property \\p{{{}}}", name));
    return *set;
  }

  std::optional<CodePointSet> class_escape(bool in_bracket) {
    if (rest().size() < 2 || rest()[0] != '\\') return std::nullopt;
    const char32_t letter = unicode::code_at(rest(), 1);
    bool negated = letter >= 'A' && letter <= 'Z';
    std::string_view name;
    if (accept("\\p{") || accept("\\P{")) {
      negated = negated != accept("^");
      name = take_until("}");
    } else {
      switch (unicode::to_lower(letter)) {
        case 'd': name = "digit"; break;
        case 'h': name = "xdigit"; break;
        case 's': name = "space"; break;
        // Oniguruma counts superscripts and fractions of Latin-1 as word characters only outside brackets.
        case 'w': name = in_bracket ? "word" : "bareword"; break;
        default: return std::nullopt;
      }
      offset_ += 2;
    }
    return negated ? ~property(name) : property(name);
  }

  char32_t character() {
    if (!accept("\\")) return take();
    if (accept("x{")) {
      const char32_t code = number(16, 8, code_point_limit);
      if (!accept("}")) reject("a missing }");
      return code;
    }
    // Beyond ASCII, these two escapes would stand for single bytes of UTF-8.
    if (accept("x")) return number(16, 2, 0x80);
    if (rest().starts_with('0')) return number(8, 3, 0x80);
    if (accept("u")) return number(16, 4, code_point_limit);
    const char32_t code = take();
    const bool alphanumeric = code < 0x80 && (unicode::is_letter(code) || unicode::is_number(code));
    if (!alphanumeric) return code;
    constexpr std::string_view letters = "abefnrtv";
    constexpr std::u32string_view controls = U"\a\b\x1b\f\n\r\t\v";
    const std::size_t index = letters.find(static_cast<char>(code));
    if (index == std::string_view::npos) reject(fmt::format("the escape \\{}", static_cast<char>(code)));
    return controls[index];
  }

  char32_t number(int base, std::size_t max_digits, char32_t limit) {
    const std::string_view digits = rest().substr(0, max_digits);
    std::uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc() || value >= limit) reject("a numeric escape that is not a character");
    offset_ += static_cast<std::size_t>(end - digits.data());
    return value;
  }

  std::string_view pattern_;
  std::string_view place_;
  std::size_t offset_ = 0;
  std::vector<RegexPart> parts_;
};

}  // namespace

std::vector<RegexPart> parse_regex(std::string_view pattern, std::string_view place) {
  return Parser(pattern, place).parse();
}

}  // namespace pestle::text
