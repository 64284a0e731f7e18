// The methods of Python's str.
#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/format.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace pestle::jinja {
namespace {

/// A method of markup gives markup, and escapes what it inserts.
Value like(const Value& subject, Text text) { return Value::string(std::move(text), subject.is_markup()); }
Value inserted(const Value& subject, const Value& string) {
  return subject.is_markup() ? to_markup(string) : string;
}

const Text* text_unless_none(const Value& value) { return value.is_none() ? nullptr : &value.text(); }

Value pieces_of(const Value& subject, std::span<const Text::Range> ranges, ListKind kind = ListKind::list) {
  List pieces;
  for (const auto& [begin, end] : ranges) pieces.add(like(subject, subject.text().part(begin, end)));
  return Value::list(std::move(pieces), kind);
}

template <Case target>
Value case_method(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return like(subject, change_case(subject.text(), target));
}

template <Side side>
Value strip_method(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", Value::none()}});
  return like(subject, strip(subject.text(), side, text_unless_none(characters)));
}

template <Side side>
Value split_method(const Value& subject, const Arguments& arguments) {
  const auto [separator, most] = arguments.bind({{"sep", Value::none()}, {"maxsplit", Value::integer(-1)}});
  return pieces_of(subject,
                   split(subject.bytes(), text_unless_none(separator), most.as_count(unlimited), side));
}

Value splitlines_method(const Value& subject, const Arguments& arguments) {
  const auto [keep_ends] = arguments.bind({{"keepends", Value::boolean(false)}});
  return pieces_of(subject, split_lines(subject.bytes(), keep_ends.truthy()));
}

template <Side side>
Value partition_method(const Value& subject, const Arguments& arguments) {
  const auto [separator] = arguments.bind({"sep"});
  const std::vector<Text::Range> pieces = split(subject.bytes(), &separator.text(), 1, side);
  const std::size_t size = subject.bytes().size();
  Text::Range middle = side == Side::left ? Text::Range{size, size} : Text::Range{};
  if (pieces.size() == 2) middle = {pieces[0].end, pieces[1].begin};
  return pieces_of(subject, std::array<Text::Range, 3>{{{0, middle.begin}, middle, {middle.end, size}}},
                   ListKind::tuple);
}

Value replace_method(const Value& subject, const Arguments& arguments) {
  const auto [old_part, new_part, most] = arguments.bind({"old", "new", {"count", Value::integer(-1)}});
  return like(subject, replace(subject.text(), old_part.bytes(), inserted(subject, new_part).text(),
                               most.as_count(unlimited)));
}

Value join_method(const Value& subject, const Arguments& arguments) {
  Text joined;
  bool first = true;
  for (const Value& item : Items(arguments.bind({"iterable"})[0])) {
    if (!std::exchange(first, false)) joined.append(subject.text());
    joined.append(inserted(subject, item).text());
  }
  return like(subject, std::move(joined));
}

/// The arguments `(sub, start, end)` of a search.
struct Search {
  Search(const Value& subject, const Arguments& arguments) {
    const auto [sub, start, end] = arguments.bind({"sub", {"start", Value::none()}, {"end", Value::none()}});
    needle = sub;
    window = subject;
    if (start.is_none() && end.is_none()) return;
    const Value before_end = get_slice(subject, Value::none(), end, Value::none());
    if (!start.is_none())
      skipped = start.as_count(get_slice(subject, Value::none(), start, Value::none()).length());
    crossed = skipped > before_end.length();
    window = get_slice(subject, start, end, Value::none());
  }

  Value needle;
  Value window;
  std::size_t skipped = 0;  ///< Characters before the window.
  bool crossed = false;     ///< It starts after its end, and so holds not even the empty string.
};

template <Side side>
bool has_affix(std::string_view text, std::string_view affix) {
  spend_copying(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value affix_method(const Value& subject, const Arguments& arguments) {
  const Search search(subject, arguments);
  const bool several = search.needle.is_list(ListKind::tuple);
  for (const Value& affix : several ? search.needle.as_list().items() : std::span(&search.needle, 1)) {
    if (has_affix<side>(search.window.bytes(), affix.bytes())) return Value::boolean(!search.crossed);
  }
  return Value::boolean(false);
}

template <Side side>
Value remove_affix_method(const Value& subject, const Arguments& arguments) {
  const auto [affix] = arguments.bind({"affix"});
  if (!has_affix<side>(subject.bytes(), affix.bytes())) return subject;
  const std::size_t begin = side == Side::left ? affix.bytes().size() : 0;
  return like(subject, subject.text().part(begin, begin + subject.bytes().size() - affix.bytes().size()));
}

template <Side side>
Value locate_method(const Value& subject, const Arguments& arguments) {
  const Search search(subject, arguments);
  const std::string_view window = search.window.bytes();
  const std::string_view needle = search.needle.bytes();
  const std::size_t found = side == Side::left ? find_first(window, needle) : find_last(window, needle);
  if (found == std::string_view::npos || search.crossed) return Value::integer(-1);
  return Value::integer(search.skipped + count_characters(window.substr(0, found)));
}

template <Side side>
Value index_method(const Value& subject, const Arguments& arguments) {
  Value index = locate_method<side>(subject, arguments);
  if (index.as_integer() < 0) fail("the substring was not found");
  return index;
}

Value count_in_text(const Value& subject, const Arguments& arguments) {
  const Search search(subject, arguments);
  if (search.needle.text().empty()) return Value::integer(search.crossed ? 0 : search.window.length() + 1);
  return Value::integer(split(search.window.bytes(), &search.needle.text(), unlimited, Side::left).size() -
                        1);
}

template <Side side>
Value pad_method(const Value& subject, const Arguments& arguments) {
  const auto [width, fill] = arguments.bind({"width", {"fillchar", Value::string(" ")}});
  if (fill.length() != 1) fail("the fill must be one character");
  return like(subject, pad(subject.text(), width.as_count(), side, fill.text()));
}

Value zfill_method(const Value& subject, const Arguments& arguments) {
  const std::size_t width = arguments.bind({"width"})[0].as_count();
  const Text& text = subject.text();
  const std::size_t sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  Text filled = text.part(0, sign);
  filled.append(pad(text.part(sign, text.size()), width - std::min(width, sign), Side::left, Text("0")));
  return like(subject, std::move(filled));
}

template <bool (*predicate)(char32_t), bool if_empty = false>
Value class_method(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  const std::string_view bytes = subject.bytes();
  for (std::size_t offset = 0; offset < bytes.size();) {
    spend(1);
    if (!predicate(utf8::next(bytes, offset))) return Value::boolean(false);
  }
  return Value::boolean(if_empty || !bytes.empty());
}

bool is_ascii(char32_t code) { return code < 0x80; }

template <bool (*predicate)(std::string_view)>
Value case_test_method(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Value::boolean(predicate(subject.bytes()));
}

Value format_map_method(const Value& subject, const Arguments& arguments) {
  const auto [mapping] = arguments.bind({"mapping"});
  return format_with_braces(subject, {.named = Dict(mapping.as_dict().entries())});
}

constexpr auto methods = std::to_array<Named<Builtin>>({
    {"split", split_method<Side::left>},
    {"rsplit", split_method<Side::right>},
    {"splitlines", splitlines_method},
    {"partition", partition_method<Side::left>},
    {"rpartition", partition_method<Side::right>},
    {"strip", strip_method<Side::both>},
    {"lstrip", strip_method<Side::left>},
    {"rstrip", strip_method<Side::right>},
    {"startswith", affix_method<Side::left>},
    {"endswith", affix_method<Side::right>},
    {"removeprefix", remove_affix_method<Side::left>},
    {"removesuffix", remove_affix_method<Side::right>},
    {"find", locate_method<Side::left>},
    {"rfind", locate_method<Side::right>},
    {"index", index_method<Side::left>},
    {"rindex", index_method<Side::right>},
    {"count", count_in_text},
    {"replace", replace_method},
    {"join", join_method},
    {"format", format_with_braces},
    {"format_map", format_map_method},
    {"lower", case_method<Case::lower>},
    {"upper", case_method<Case::upper>},
    {"title", case_method<Case::title>},
    {"capitalize", case_method<Case::capitalized>},
    {"swapcase", case_method<Case::swapped>},
    {"casefold", case_method<Case::folded>},
    {"center", pad_method<Side::both>},
    {"ljust", pad_method<Side::right>},
    {"rjust", pad_method<Side::left>},
    {"zfill", zfill_method},
    {"isalnum", class_method<is_alphanumeric>},
    {"isalpha", class_method<is_letter>},
    {"isascii", class_method<is_ascii, true>},
    {"isdecimal", class_method<is_decimal>},
    {"isdigit", class_method<is_digit>},
    {"isnumeric", class_method<is_numeric>},
    {"isprintable", class_method<is_printable, true>},
    {"isspace", class_method<is_space>},
    {"islower", case_test_method<is_lower_case>},
    {"isupper", case_test_method<is_upper_case>},
});

}  // namespace

Builtin find_string_method(std::string_view name) { return find_named(methods, name); }

}  // namespace pestle::jinja
