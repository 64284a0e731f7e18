#include "text/grammar/regex_parser.hpp"

#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/utf8.hpp"
#include "text/grammar/source_place.hpp"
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

Class in_any_case(const Class& members) {
  // Dialects differ on the Turkish i's, the long s, and rarer letters.
  static const CodePointSet disputed = CodePointSet(0x130, 0x131) | CodePointSet(0x17f);
  static const CodePointSet agreed = CodePointSet(0, 0x4ff) ^ disputed;
  const CodePointSet possibly = unicode::with_all_cases(members.possibly);
  return {members.surely | (unicode::with_all_cases(members.surely & agreed) & agreed),
          possibly.contains('i') ? possibly | disputed : possibly};
}

class Parser {
 public:
  Parser(std::string_view pattern, bool is_python, Width width, GrammarBudget& budget)
      : rest_(pattern), part_(pattern), is_python_(is_python), mode_{.width = width}, budget_(budget) {}

  RegexNode parse() {
    RegexNode regex = choice(0);
    part_ = rest_;
    if (!rest_.empty()) reject_argument("a ')' closes nothing");
    return regex;
  }

  /// The pattern from the start of the part that is being read.
  std::string_view part() const { return part_; }

 private:
  /// It lasts to the end of a group.
  struct Mode {
    Width width = Width::narrow;
    bool ignores_case = false;
    bool dot_takes_all = false;
  };

  [[noreturn]] static void unsupported(std::string_view what) {
    reject_argument("{} cannot be enforced", what);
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

  RegexNode group(int depth, Mode mode) {
    if (depth > max_group_depth) reject_argument("groups nest deeper than the limit of {}", max_group_depth);
    const std::string_view opening = part_;
    std::swap(mode_, mode);
    RegexNode node = choice(depth);
    std::swap(mode_, mode);
    part_ = opening;
    if (!take(")")) reject_argument("a ')' is missing");
    return node;
  }

  /// What follows a `(`.
  RegexNode parenthesis(int depth) {
    Mode mode = mode_;
    if (take("?=")) return {.kind = RegexKind::lookahead, .children = {group(depth, mode)}};
    if (take("?!")) {
      mode.width = opposite(mode.width);
      return {.kind = RegexKind::negative_lookahead, .children = {group(depth, mode)}};
    }
    if (take("?<=") || take("?<!")) unsupported("a lookbehind");
    if (take("?P=")) unsupported("a backreference");
    if (take("?#")) {
      take_through(')');
      return {};
    }
    if (take("?<") || take("?P<")) {
      take_through('>');
    } else if (take("?")) {
      take_flags(mode, true);
      if (take("-")) take_flags(mode, false);
      if (take(")")) {
        mode_ = mode;
        return {};
      }
      if (!take(":")) unsupported("a group of this kind, or with flags other than 'i', 's' and 'u',");
    }
    return group(depth, mode);
  }

  void take_flags(Mode& mode, bool value) {
    while (true) {
      if (take("i")) {
        mode.ignores_case = value;
      } else if (take("s")) {
        mode.dot_takes_all = value;
      } else if (!take("u")) {
        return;
      }
    }
  }

  RegexNode term(int depth) {
    part_ = rest_;
    if (quantifier()) reject_argument("a quantifier has nothing to repeat");
    RegexNode node = atom(depth);
    budget_.spend(8 + node.characters.edges().size());
    std::optional<RegexNode> repeat = quantifier();
    if (!repeat) return node;
    if (is_python_ && take("+")) unsupported("a possessive quantifier");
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
      const bool lacks_least = rest_.starts_with("{,");
      if (lacks_least && !is_python_)
        unsupported("a count with no minimum, which dialects read differently,");
      const std::string_view before = rest_;
      const std::optional<std::uint32_t> least = !take("{")    ? std::nullopt
                                                 : lacks_least ? std::optional(0U)
                                                               : count();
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
    if (take("$") || take("\\Z") || take("\\z")) return end_of_text();
    if (take("(")) return parenthesis(depth + 1);
    if (take("\\b") || take("\\B")) unsupported("a word boundary");
    const Class members = take(".") ? dot() : take("[") ? bracket() : cased(member());
    return {.kind = RegexKind::character,
            .characters = mode_.width == Width::narrow ? members.surely : widest(members)};
  }

  /// Python's `$` also matches before a last line end.
  RegexNode end_of_text() const {
    if (mode_.width == Width::narrow) return {.kind = RegexKind::text_end};
    const RegexNode line_end{.kind = RegexKind::repeat,
                             .children = {{.kind = RegexKind::character, .characters = CodePointSet('\n')}},
                             .most = 1};
    return {.kind = RegexKind::lookahead,
            .children = {{.children = {line_end, {.kind = RegexKind::text_end}}}}};
  }

  /// The hundreds of ranges in Python's `\w` would make every state costly, and cover most characters anyway.
  static CodePointSet widest(const Class& members) {
    constexpr std::size_t most_edges = 256;
    const bool is_costly = members.possibly.edges().size() > most_edges && members.possibly != members.surely;
    return is_costly ? members.possibly | CodePointSet(0x80, code_point_limit - 1) : members.possibly;
  }

  Class dot() const {
    if (mode_.dot_takes_all) return ~Class();
    return {~(CodePointSet('\n') | CodePointSet('\r') | CodePointSet(0x2028, 0x2029)), ~CodePointSet('\n')};
  }

  Class cased(const Class& members) {
    constexpr std::size_t steps_per_folding = 500;
    if (!mode_.ignores_case) return members;
    budget_.spend(steps_per_folding);
    return in_any_case(members);
  }

  Class bracket() {
    const bool inverted = take("^");
    Class members;
    // To Python, a `]` that comes first is a member.
    for (bool must_go_on = is_python_; std::exchange(must_go_on, false) || !take("]");) {
      if (take("[:")) unsupported("a POSIX class");
      Class part = member();
      if (part.is_single() && !rest_.starts_with("-]") && take("-")) part = range(part, member());
      members = members | part;
      budget_.spend(1 + members.possibly.edges().size() / 16);
    }
    return inverted ? ~cased(members) : cased(members);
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
    if (is_python_ && letter == 'U') return take_hex(8);
    if (is_python_ && letter == 'a') return '\a';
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
  std::string_view part_;
  bool is_python_;
  Mode mode_;
  GrammarBudget& budget_;
};

}  // namespace

RegexNode parse_ecma_regex(std::string_view pattern, Width width, GrammarBudget& budget) {
  return Parser(pattern, false, width, budget).parse();
}

RegexNode parse_python_regex(std::string_view pattern, GrammarBudget& budget) {
  Parser parser(pattern, true, Width::narrow, budget);
  try {
    return parser.parse();
  } catch (const Error& error) {
    reject_at(pattern, pattern.size() - parser.part().size(), error.what());
  }
}

}  // namespace pestle::text
