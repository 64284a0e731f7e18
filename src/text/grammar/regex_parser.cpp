#include "text/grammar/regex_parser.hpp"

#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/utf8.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

using RegexKind = RegexNode::Kind;

constexpr int max_group_depth = 64;

/// `\d`, `\w` and `\s` hold more in Python and Rust than in ECMAScript. Only what all agree on is written, so
/// the reply passes whichever validates it.
struct Class {
  CodePointSet surely;
  CodePointSet possibly;

  static Class exactly(const CodePointSet& set) { return {set, set}; }
  Class operator~() const { return {~possibly, ~surely}; }
  Class operator|(const Class& other) const { return {surely | other.surely, possibly | other.possibly}; }
  bool is_single() const { return surely.edges().size() == 2 && surely.edges()[0] + 1 == surely.edges()[1]; }
};

const Class& digits() {
  static const Class members{{'0', '9'}, *unicode::find_property("Nd")};
  return members;
}

const Class& word_characters() {
  static const Class members{
      CodePointSet('0', '9') | CodePointSet('A', 'Z') | CodePointSet('_') | CodePointSet('a', 'z'),
      *unicode::find_property("L") | *unicode::find_property("M") | *unicode::find_property("N") |
          *unicode::find_property("Pc")};
  return members;
}

const Class& spaces() {
  static const CodePointSet agreed = *unicode::find_property("Z") | CodePointSet('\t', '\r');
  static const Class members{agreed,
                             agreed | CodePointSet(0x1c, 0x1f) | CodePointSet(0x85) | CodePointSet(0xfeff)};
  return members;
}

class Parser {
 public:
  Parser(std::string_view pattern, GrammarBudget& budget) : rest_(pattern), budget_(budget) {}

  ParsedRegex parse() {
    ParsedRegex regex;
    const bool looks_ahead = rest_.starts_with("^(?=") || rest_.starts_with("^(?!");
    if (looks_ahead) take("^");
    while (looks_ahead && (rest_.starts_with("(?=") || rest_.starts_with("(?!"))) {
      negated_ = rest_[2] == '!';
      rest_.remove_prefix(3);
      (negated_ ? regex.forbidden : regex.required).push_back(at_start(group(1)));
    }
    negated_ = false;
    regex.body = choice(0);
    if (!rest_.empty()) reject_argument("a ')' closes nothing");
    if (looks_ahead && regex.body.children.size() > 1)
      unsupported("a lookahead in one of several alternatives");
    if (looks_ahead) regex.body = at_start(std::move(regex.body));
    return regex;
  }

 private:
  [[noreturn]] static void unsupported(std::string_view what) {
    reject_argument("{} cannot be enforced", what);
  }

  static RegexNode at_start(RegexNode node) {
    return {.children = {{.kind = RegexKind::text_start}, std::move(node)}};
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take_character() {
    if (rest_.empty()) reject_argument("it ends in an open class or escape");
    std::size_t length = 0;
    const char32_t code = utf8::next(rest_, length);
    rest_.remove_prefix(length);
    return code;
  }

  std::string_view take_through(char end) {
    const std::size_t length = rest_.find(end);
    if (length == std::string_view::npos) reject_argument("a '{}' is missing", end);
    return std::exchange(rest_, rest_.substr(length + 1)).substr(0, length);
  }

  RegexNode choice(int depth) {
    RegexNode node{.kind = RegexKind::choice};
    do {
      RegexNode& terms = node.children.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') terms.children.push_back(term(depth));
      budget_.spend(8);
    } while (take("|"));
    return node;
  }

  RegexNode group(int depth) {
    if (depth > max_group_depth) reject_argument("groups nest deeper than the limit of {}", max_group_depth);
    RegexNode node = choice(depth);
    if (!take(")")) reject_argument("a ')' is missing");
    return node;
  }

  RegexNode term(int depth) {
    if (quantifier()) reject_argument("a quantifier has nothing to repeat");
    RegexNode node = atom(depth);
    budget_.spend(8 + node.characters.edges().size());
    std::optional<RegexNode> repeat = quantifier();
    if (!repeat) return node;
    take("?");  // Laziness changes where a match ends, not whether there is one.
    repeat->children.push_back(std::move(node));
    return std::move(*repeat);
  }

  std::optional<RegexNode> quantifier() {
    RegexNode node{.kind = RegexKind::repeat, .most = RegexNode::unbounded};
    if (take("?")) {
      node.most = 1;
    } else if (take("+")) {
      node.least = 1;
    } else if (!take("*")) {
      if (rest_.starts_with("{,")) unsupported("a count with no minimum, which dialects read differently,");
      const std::string_view before = rest_;
      const std::optional<std::uint32_t> least = take("{") ? count() : std::nullopt;
      if (least) node.most = take(",") ? count().value_or(RegexNode::unbounded) : *least;
      if (!least || !take("}")) {
        rest_ = before;
        return std::nullopt;
      }
      node.least = *least;
      if (node.most < node.least)
        reject_argument("the counts in {{{},{}}} are out of order", *least, node.most);
    }
    return node;
  }

  std::optional<std::uint32_t> count() {
    std::uint32_t value = RegexNode::unbounded - 1;  // Stays if the number is out of range.
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    if (end == rest_.data()) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  RegexNode atom(int depth) {
    if (take("^") || take("\\A")) return {.kind = RegexKind::text_start};
    if (take("$") || take("\\Z") || take("\\z")) return {.kind = RegexKind::text_end};
    if (take("(?=") || take("(?!")) unsupported("a lookahead that does not follow the leading '^'");
    if (take("(?<=") || take("(?<!")) unsupported("a lookbehind");
    if (take("(?<") || take("(?P<")) {
      take_through('>');
      return group(depth + 1);
    }
    if (take("(?:")) return group(depth + 1);
    if (take("(?")) unsupported("a group with flags");
    if (take("(")) return group(depth + 1);
    if (take("\\b") || take("\\B")) unsupported("a word boundary");
    Class members;
    if (take(".")) {
      members = {~(CodePointSet('\n') | CodePointSet('\r') | CodePointSet(0x2028, 0x2029)),
                 ~CodePointSet('\n')};
    } else {
      members = take("[") ? bracket() : member();
    }
    return {.kind = RegexKind::character, .characters = negated_ ? members.possibly : members.surely};
  }

  Class bracket() {
    const bool inverted = take("^");
    Class members;
    while (!take("]")) {
      if (take("[:")) unsupported("a POSIX class");
      Class part = member();
      if (part.is_single() && !rest_.starts_with("-]") && take("-")) part = range(part, member());
      members = members | part;
      budget_.spend(1 + members.possibly.edges().size() / 16);
    }
    return inverted ? ~members : members;
  }

  static Class range(const Class& from, const Class& to) {
    if (!to.is_single()) return from | to | Class::exactly(CodePointSet('-'));
    if (to.surely.edges()[0] < from.surely.edges()[0])
      reject_argument("a range of characters is out of order");
    return Class::exactly({from.surely.edges()[0], to.surely.edges()[0]});
  }

  Class member() {
    if (!take("\\")) return Class::exactly(CodePointSet(take_character()));
    const char32_t letter = take_character();
    switch (letter) {
      case 'd': return digits();
      case 'D': return ~digits();
      case 'w': return word_characters();
      case 'W': return ~word_characters();
      case 's': return spaces();
      case 'S': return ~spaces();
      case 'p': return property();
      case 'P': return ~property();
      default: return Class::exactly(CodePointSet(escaped(letter)));
    }
  }

  Class property() {
    constexpr std::size_t steps_per_lookup = 4000;
    budget_.spend(steps_per_lookup);
    const std::string_view name = take("{") ? take_through('}') : "";
    const std::optional<CodePointSet> members = unicode::find_property(name.substr(name.find('=') + 1));
    if (!members) unsupported(fmt::format("the property '{}'", name));
    return Class::exactly(*members);
  }

  char32_t escaped(char32_t letter) {
    constexpr std::u32string_view letters = U"0bfnrtv";
    constexpr std::u32string_view controls{U"\0\b\f\n\r\t\v", letters.size()};
    if (letter == 'k' || (letter >= '1' && letter <= '9')) unsupported("a backreference");
    if (letter == '0' && count()) unsupported("an octal escape");
    if (const std::size_t at = letters.find(letter); at != std::u32string_view::npos) return controls[at];
    if (letter == 'c') return take_character() % 32;
    if (letter == 'x') return take_hex(2);
    if (letter == 'u') return take("{") ? hex(take_through('}')) : utf16_escape();
    if ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z')
      unsupported(fmt::format("the escape '\\{}'", static_cast<char>(letter)));
    return letter;
  }

  char32_t utf16_escape() {
    const char32_t unit = take_hex(4);
    const std::string_view after = rest_;
    if (unit >> 10 == 0xd800 >> 10 && !rest_.starts_with("\\u{") && take("\\u")) {
      const char32_t low = take_hex(4);
      if (low >> 10 == 0xdc00 >> 10) return 0x10000 + ((unit & 0x3ff) << 10) + (low & 0x3ff);
    }
    rest_ = after;
    return unit;
  }

  char32_t take_hex(std::size_t length) {
    if (rest_.size() < length) reject_argument("an escape needs {} hexadecimal digits", length);
    return hex(std::exchange(rest_, rest_.substr(length)).substr(0, length));
  }

  static char32_t hex(std::string_view text) {
    std::uint32_t code = code_point_limit;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), code, 16).ptr;
    if (end != text.data() + text.size() || code >= code_point_limit)
      reject_argument("an escape is not a hexadecimal code point");
    return code;
  }

  std::string_view rest_;
  GrammarBudget& budget_;
  /// Within a negative lookahead, where the cautious reading of a class is the wide one.
  bool negated_ = false;
};

}  // namespace

ParsedRegex parse_ecma_regex(std::string_view pattern, GrammarBudget& budget) {
  return Parser(pattern, budget).parse();
}

}  // namespace pestle::text
