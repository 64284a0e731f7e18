#include "text/tokenizer/unicode.hpp"

#include <array>
#include <cstdint>
#include <string>

namespace pestle::text::unicode {
namespace {

/// A property holds for whole general categories, except in the ranges between `exceptions`' edges.
struct PropertyTable {
  std::uint32_t categories;
  std::span<const char32_t> exceptions;
};

struct NamedProperty {
  std::string_view name;
  const PropertyTable* table;
};

struct CaseRun {
  char32_t first;
  char32_t last;
  char32_t stride;
  std::int32_t distance;
};

#include "text/tokenizer/unicode_tables.inc"

/// A bit for each general category whose name starts with `prefix`.
constexpr std::uint32_t categories_named(std::string_view prefix) {
  std::uint32_t mask = 0;
  for (std::size_t i = 0; 2 * i < category_names.size(); ++i) {
    if (category_names.substr(2 * i, 2).starts_with(prefix)) mask |= 1U << i;
  }
  return mask;
}

constexpr char32_t first_of(std::uint32_t run) { return run >> 8; }
constexpr std::uint8_t category_of(std::uint32_t run) { return run & 0xff; }

std::uint8_t category(char32_t code) {
  static constexpr char32_t plane_size = 0x10000;
  static const auto basic_plane = [] {
    std::vector<std::uint8_t> table;
    table.reserve(plane_size);
    for (std::size_t i = 0; table.size() < plane_size; ++i) {
      table.resize(std::min(first_of(category_runs[i + 1]), plane_size), category_of(category_runs[i]));
    }
    return table;
  }();
  if (code < plane_size) return basic_plane[code];
  return category_of(*(std::ranges::upper_bound(category_runs, code, {}, first_of) - 1));
}

bool in_categories(std::uint32_t mask, char32_t code) { return ((mask >> category(code)) & 1) != 0; }

bool has(const PropertyTable& table, char32_t code) {
  return in_categories(table.categories, code) != within_edges(table.exceptions, code);
}

CodePointSet members(const PropertyTable& table) {
  std::vector<char32_t> edges;
  for (const std::uint32_t run : category_runs) {
    if (((table.categories >> category_of(run)) & 1) != edges.size() % 2) edges.push_back(first_of(run));
  }
  return CodePointSet(std::move(edges)) ^
         CodePointSet(std::vector(table.exceptions.begin(), table.exceptions.end()));
}

/// Property names ignore case, spaces, hyphens and underscores.
std::string canonical_name(std::string_view name) {
  std::string canonical;
  for (const char letter : name) {
    if (letter == ' ' || letter == '-' || letter == '_') continue;
    utf8::append(canonical, to_lower(static_cast<unsigned char>(letter)));
  }
  constexpr std::array<std::pair<std::string_view, std::string_view>, 14> aliases{{
      {"letter", "l"},
      {"uppercaseletter", "lu"},
      {"lowercaseletter", "ll"},
      {"mark", "m"},
      {"number", "n"},
      {"digit", "nd"},
      {"decimalnumber", "nd"},
      {"punctuation", "p"},
      {"symbol", "s"},
      {"separator", "z"},
      {"alphabetic", "alpha"},
      {"uppercase", "upper"},
      {"lowercase", "lower"},
      {"whitespace", "space"},
  }};
  for (const auto& [alias, meaning] : aliases) {
    if (canonical == alias) return std::string(meaning);
  }
  return canonical;
}

}  // namespace

bool is_letter(char32_t code) {
  constexpr std::uint32_t letters = categories_named("l");
  return in_categories(letters, code);
}

bool is_mark(char32_t code) {
  constexpr std::uint32_t marks = categories_named("m");
  return in_categories(marks, code);
}

bool is_number(char32_t code) {
  constexpr std::uint32_t numbers = categories_named("n");
  return in_categories(numbers, code);
}

bool is_numeric(char32_t code) { return has(numeric, code); }
bool is_punctuation(char32_t code) { return has(punctuation, code); }
bool is_word(char32_t code) { return has(word, code); }
bool is_combining_mark(char32_t code) { return code >= 0x80 && has(combining_mark, code); }
bool is_nonspacing_mark(char32_t code) { return code >= 0x80 && has(nonspacing_mark, code); }
bool is_control(char32_t code) { return has(control, code); }
bool is_normalizable(char32_t code) { return code >= 0x80 && has(normalizable, code); }
bool is_grapheme_extender(char32_t code) { return code >= 0x80 && has(grapheme_extender, code); }

char32_t to_lower(char32_t code) {
  if (code < 0x80) return code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code;
  const CaseRun& run = *(std::ranges::upper_bound(lowercase_runs, code, {}, &CaseRun::first) - 1);
  return code <= run.last && (code - run.first) % run.stride == 0 ? code + run.distance : code;
}

CodePointSet with_all_cases(const CodePointSet& set) {
  static const auto folds = [] {
    // The long s, the micro sign and the final sigma are small letters that fold to others.
    std::vector<std::pair<char32_t, char32_t>> pairs{{0x17f, 's'}, {0xb5, 0x3bc}, {0x3c2, 0x3c3}};
    for (const CaseRun& run : lowercase_runs) {
      for (char32_t code = run.first; code <= run.last; code += run.stride) {
        pairs.emplace_back(code, code + run.distance);
      }
    }
    return pairs;
  }();
  CodePointSet result = set;
  for (const auto& [code, folded] : folds) {
    if (set.contains(code) && !result.contains(folded)) result = result | CodePointSet(folded);
  }
  for (const auto& [code, folded] : folds) {
    if (result.contains(folded) && !result.contains(code)) result = result | CodePointSet(code);
  }
  return result;
}

std::optional<CodePointSet> find_property(std::string_view name) {
  const std::string canonical = canonical_name(name);
  if (canonical.empty()) return std::nullopt;
  if (const std::uint32_t mask = categories_named(canonical)) return members({mask, {}});
  if (canonical == "any") return ~CodePointSet();
  if (canonical == "ascii") return CodePointSet(0, 0x7f);
  if (canonical == "xdigit") return CodePointSet('0', '9') | CodePointSet('A', 'F') | CodePointSet('a', 'f');
  if (canonical == "space") {
    return members({categories_named("z"), {}}) | CodePointSet('\t', '\r') | CodePointSet(0x85);
  }
  for (const NamedProperty& property : regex_properties) {
    if (property.name == canonical) return members(*property.table);
  }
  return std::nullopt;
}

std::size_t skip_spaces(std::string_view text, std::size_t begin) {
  while (begin < text.size() && is_space(code_at(text, begin))) begin = next_offset(text, begin);
  return begin;
}

std::size_t skip_spaces_backward(std::string_view text, std::size_t end, std::size_t floor) {
  while (end > floor && is_space(code_at(text, previous_offset(text, end)))) end = previous_offset(text, end);
  return end;
}

}  // namespace pestle::text::unicode
