#include "text/grammar/plain_text.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/utf8.hpp"

namespace pestle::text {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};
using Characters = std::span<const Range>;

constexpr std::array<Range, 1> space{{{' ', ' '}}};
constexpr std::array<Range, 1> small_letters{{{'a', 'z'}}};
constexpr std::array<Range, 2> letter_ranges{{{'A', 'Z'}, {'a', 'z'}}};
constexpr std::array<Range, 1> ideographs{{{0x4e00, 0x9fa5}}};
/// All but controls, what a string escapes, the line ends that `.` leaves out, and the `>` that ends tags.
constexpr std::array<Range, 6> plain{
    {{' ', '!'}, {'#', '='}, {'?', '['}, {']', 0x2027}, {0x202a, 0xd7ff}, {0xe000, code_point_limit - 1}}};

struct Group {
  Characters first;
  Characters rest;

  Characters at(std::size_t position) const { return position == 0 ? first : rest; }
};

/// Patterns seldom tell apart the characters of the narrow ones, and those hold most of a vocabulary.
constexpr std::array<Group, plain_groups> group_ranges{{{small_letters, small_letters},
                                                        {space, small_letters},
                                                        {letter_ranges, letter_ranges},
                                                        {space, letter_ranges},
                                                        {ideographs, ideographs},
                                                        {plain, plain}}};

std::size_t count_within(Characters characters, char32_t from, char32_t to) {
  std::size_t count = 0;
  for (const auto& [first, last] : characters) {
    if (from <= last && to >= first) count += std::min(last, to) - std::max(first, from) + 1;
  }
  return count;
}

std::optional<std::uint32_t> string_reach(const GrammarNode& terminal, const StringCursor& cursor,
                                          const Group& group) {
  const Automaton& automaton = *terminal.automaton;
  // A string ends with a quote, but a token may run on from a text into whatever follows it.
  bool may_run_on = false;
  // Past this, finding out costs more than it saves.
  constexpr std::size_t max_edges = 10'000;
  std::size_t edges = 0;
  std::vector<std::uint32_t> states{cursor.state};
  std::vector<std::uint32_t> next;
  for (std::uint32_t length = 0; length < max_plain_length; ++length) {
    const Characters characters = group.at(length);
    std::size_t allowed = 0;
    for (const std::uint32_t state : states) {
      for (const Automaton::Edge& edge : automaton.edges_from(state, characters.front().first)) {
        if (edge.first > characters.back().last) break;
        if (++edges > max_edges) return std::nullopt;
        const std::size_t count = count_within(characters, edge.first, edge.last);
        if (count == 0 || automaton[edge.target].distance >= cursor.room - length) continue;
        allowed += count;
        may_run_on |= terminal.kind == GrammarNode::Kind::text && automaton[edge.target].accepts;
        next.push_back(edge.target);
      }
    }
    if (allowed == 0) return may_run_on ? std::nullopt : std::optional(length);
    if (allowed < count_within(characters, 0, code_point_limit) * states.size()) return std::nullopt;
    std::sort(next.begin(), next.end());
    states.assign(next.begin(), std::unique(next.begin(), next.end()));
    next.clear();
  }
  return max_plain_length;
}

}  // namespace

std::optional<PlainText> classify_plain(std::string_view bytes) {
  if (utf8::find_invalid(bytes) != std::string_view::npos) return std::nullopt;
  const std::u32string text = as_characters(bytes);
  if (text.size() > max_plain_length) return std::nullopt;
  for (std::size_t group = 0; group < group_ranges.size(); ++group) {
    std::uint32_t length = 0;
    while (length < text.size() &&
           count_within(group_ranges[group].at(length), text[length], text[length]) > 0)
      ++length;
    if (length == text.size()) return PlainText{group, length};
  }
  return std::nullopt;
}

std::optional<std::uint32_t> plain_reach(const Matcher::Item& item, std::size_t group) {
  const GrammarNode& terminal = *item.terminal;
  if (item.cursor.phase == StringCursor::Phase::between_characters)
    return string_reach(terminal, item.cursor, group_ranges[group]);
  const auto may_end_plainly = [](const std::string& trigger) {
    const auto last = static_cast<unsigned char>(trigger.back());
    return count_within(plain, last, last) > 0;
  };
  const bool ends_no_trigger =
      terminal.kind == GrammarNode::Kind::free_text &&
      std::none_of(terminal.triggers.begin(), terminal.triggers.end(), may_end_plainly);
  return ends_no_trigger ? std::optional(max_plain_length) : std::nullopt;
}

}  // namespace pestle::text
