// Filters that treat their subject as text.
#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/format.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace pestle::jinja {
namespace {

Value call_method(std::string_view name, const Value& subject, const Arguments& arguments) {
  return find_string_method(name)(to_string(subject), arguments);
}

Value trim_filter(const Value& subject, const Arguments& arguments) {
  return call_method("strip", subject, arguments);
}
Value lower_filter(const Value& subject, const Arguments& arguments) {
  return call_method("lower", subject, arguments);
}
Value upper_filter(const Value& subject, const Arguments& arguments) {
  return call_method("upper", subject, arguments);
}
Value capitalize_filter(const Value& subject, const Arguments& arguments) {
  return call_method("capitalize", subject, arguments);
}

Value center_filter(const Value& subject, const Arguments& arguments) {
  return call_method("center", subject, {List(arguments.bind({{"width", Value::integer(80)}}))});
}

Value string_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return to_string(subject);
}

template <bool markup>
Value copy_as_string(const Value& subject) {
  Text text;
  append_str(text, subject);
  return Value::string(std::move(text), markup);
}

Value safe_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return copy_as_string<true>(subject);
}

Value escape_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return to_markup(subject);
}

Value forceescape_filter(const Value& subject, const Arguments& arguments) {
  return escape_filter(copy_as_string<false>(subject), arguments);
}

/// Unlike `str.title`, this starts a word only after white space, a hyphen or an opening bracket.
Value title_filter(const Value& subject, const Arguments& arguments) {
  const Value string = string_filter(subject, arguments);
  const Text& text = string.text();
  const auto separates = [](char32_t code) {
    return is_space(code) || std::u32string_view(U"-({[<").find(code) != std::u32string_view::npos;
  };
  Text title;
  for (std::size_t end = 0; end < text.size();) {
    const std::size_t begin = end;
    bool in_word = !separates(utf8::next(text.bytes(), end));
    const std::size_t second = end;
    while (in_word && end < text.size()) in_word = !separates(utf8::next(text.bytes(), end));
    title.append(change_case(text.part(begin, second), Case::upper));
    title.append(change_case(text.part(second, end), Case::lower));
  }
  return Value::string(std::move(title));
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  const auto [old_part, new_part, most] = arguments.bind({"old", "new", {"count", Value::none()}});
  return Value::string(replace(to_string(subject).text(), to_string(old_part).bytes(),
                               to_string(new_part).text(),
                               most.is_none() ? unlimited : most.as_count(unlimited)));
}

Value format_filter(const Value& subject, const Arguments& arguments) {
  if (arguments.named.entries().empty()) {
    return format_with_percent(to_string(subject),
                               Value::list(List(arguments.positional.items()), ListKind::tuple));
  }
  if (!arguments.positional.empty()) fail("format takes positional or named arguments, but not both");
  return format_with_percent(to_string(subject), Value::dict(Dict(arguments.named.entries())));
}

Value indent_filter(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind(
      {{"width", Value::integer(4)}, {"first", Value::boolean(false)}, {"blank", Value::boolean(false)}});
  const Value indent = width.is_string() ? width : calculate(Operator::multiply, Value::string(" "), width);
  Text text = subject.text().part(0, subject.bytes().size());
  text.append("\n");  // so that a final line end is followed by a line
  Text indented;
  for (const auto& [begin, end] : split_lines(text.bytes(), false)) {
    if (begin > 0) indented.append("\n");
    if (begin == 0 ? first.truthy() : (end > begin || blank.truthy())) indented.append(indent.text());
    indented.append(text, begin, end);
  }
  return Value::string(std::move(indented), subject.is_markup());
}

Value truncate_filter(const Value& subject, const Arguments& arguments) {
  const auto [length, cut_words, ending, leeway] = arguments.bind({{"length", Value::integer(255)},
                                                                   {"killwords", Value::boolean(false)},
                                                                   {"end", Value::string("...")},
                                                                   {"leeway", Value::integer(5)}});
  if (length.as_count() < ending.length()) fail("the length is less than that of the ending");
  if (subject.length() <= length.as_count() + leeway.as_count()) return subject;
  std::size_t end = character_offset(subject.bytes(), length.as_count() - ending.length());
  if (!cut_words.truthy()) end = std::min(end, subject.bytes().substr(0, end).rfind(' '));
  return calculate(Operator::add, Value::string(subject.text().part(0, end), subject.is_markup()), ending);
}

Value wordcount_filter(const Value& subject, const Arguments& arguments) {
  const Value string = string_filter(subject, arguments);
  const std::string_view bytes = string.bytes();
  spend(bytes.size() / 4);
  std::size_t words = 0;
  bool in_word = false;
  for (std::size_t offset = 0; offset < bytes.size();) {
    const char32_t code = utf8::next(bytes, offset);
    const bool was_in_word = std::exchange(in_word, code == '_' || is_alphanumeric(code));
    if (in_word && !was_in_word) ++words;
  }
  return Value::integer(words);
}

void append_url_quoted(Text& out, const Value& value, bool in_query) {
  out.append_converted(to_string(value).text(), [&](char32_t code, std::string& run) {
    const std::u32string_view kept = in_query ? U"_.-~" : U"_.-~/";
    if ((code < 0x80 && is_alphanumeric(code)) || kept.find(code) != std::u32string_view::npos) {
      return utf8::append(run, code);
    }
    if (code == ' ' && in_query) return run.push_back('+');
    std::string bytes;
    utf8::append(bytes, code);
    for (const char byte : bytes) run += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  });
}

Value urlencode_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  Text url;
  if (!subject.is_dict() && !subject.is_list()) {
    append_url_quoted(url, subject, false);
    return Value::string(std::move(url));
  }
  for (const Value& pair :
       Items(subject.is_dict() ? view_of(subject.as_dict(), ListKind::dict_items) : subject)) {
    const Items parts(pair);
    if (parts.size() != 2) fail("urlencode needs pairs of a name and a value");
    if (!url.empty()) url.append("&");
    append_url_quoted(url, parts[0], true);
    url.append("=");
    append_url_quoted(url, parts[1], true);
  }
  return Value::string(std::move(url));
}

constexpr auto text_filters = std::to_array<Named<Builtin>>({
    {"trim", trim_filter},
    {"lower", lower_filter},
    {"upper", upper_filter},
    {"capitalize", capitalize_filter},
    {"title", title_filter},
    {"center", center_filter},
    {"string", string_filter},
    {"safe", safe_filter},
    {"escape", escape_filter},
    {"e", escape_filter},
    {"forceescape", forceescape_filter},
    {"replace", replace_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"truncate", truncate_filter},
    {"wordcount", wordcount_filter},
    {"urlencode", urlencode_filter},
});

}  // namespace

Builtin find_text_filter(std::string_view name) { return find_named(text_filters, name); }

}  // namespace pestle::jinja
