#include "text/grammar/string_cursor.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "text/grammar/grammar.hpp"

namespace pestle::text {
namespace {

constexpr char32_t first_high = 0xd800;
constexpr char32_t last_high = 0xdbff;
constexpr char32_t first_low = 0xdc00;
constexpr char32_t last_low = 0xdfff;

char32_t join_surrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - first_high) << 10) + (low - first_low);
}

}  // namespace

bool StringCursor::read(const Automaton& characters, std::uint8_t byte) {
  switch (phase) {
    case Phase::unopened: phase = Phase::between_characters; return byte == '"';
    case Phase::between_characters: return read_between(characters, byte);
    case Phase::in_character:
    case Phase::in_settled_character: return read_continuation(characters, byte);
    case Phase::after_backslash: return read_escape(characters, byte);
    case Phase::in_hex: return read_hex(characters, byte);
    case Phase::before_low_backslash: phase = Phase::before_low_u; return byte == '\\';
    case Phase::before_low_u: phase = Phase::in_hex; return byte == 'u';
    case Phase::closed: break;
  }
  return false;
}

bool StringCursor::can_take(const Automaton& characters, char32_t from, char32_t to) const {
  for (const Automaton::Edge& edge : characters.edges_from(state, from)) {
    if (edge.first > to) break;
    if (characters[edge.target].distance < room) return true;
  }
  return false;
}

/// Printable ASCII has no `\u` escape here: in a date, say, it would only give a model a way to go astray.
bool StringCursor::can_escape(const Automaton& characters, char32_t from, char32_t to) const {
  return (from < ' ' && can_take(characters, from, std::min<char32_t>(to, ' ' - 1))) ||
         (to > '~' && can_take(characters, std::max<char32_t>(from, '~' + 1), to));
}

bool StringCursor::take(const Automaton& characters, char32_t character) {
  const std::uint32_t target = characters.next(state, character);
  if (target == Automaton::dead || characters[target].distance >= room) return false;
  *this = {.state = target,
           .room = room == Grammar::unbounded ? room : room - 1,
           .phase = Phase::between_characters};
  return true;
}

/// Keeps the part of the open range whose next `bits` are `digit`.
bool StringCursor::narrow(unsigned digit, int bits) {
  const int shift = bits * --missing;
  const char32_t start = (first >> (shift + bits) << bits | digit) << shift;
  first = std::max(first, start);
  last = std::min<char32_t>(last, start + (1U << shift) - 1);
  return first <= last;
}

bool StringCursor::read_between(const Automaton& characters, std::uint8_t byte) {
  if (byte == '"') {
    phase = Phase::closed;
    return characters[state].accepts;
  }
  if (byte == '\\') {
    phase = Phase::after_backslash;
    return can_escape(characters, 0, code_point_limit) || can_take(characters, '"', '"') ||
           can_take(characters, '\\', '\\') || can_take(characters, '/', '/');
  }
  return byte >= ' ' && read_plain(characters, byte);
}

bool StringCursor::read_plain(const Automaton& characters, std::uint8_t byte) {
  if (phase != Phase::between_characters) return read_continuation(characters, byte);
  if (byte < 0x80) return take(characters, byte);
  if (byte < 0xc2 || byte > 0xf4) return false;
  // The code points that take two, three and four bytes start at these.
  constexpr std::array<char32_t, 4> starts{0x80, 0x800, 0x10000, code_point_limit};
  missing = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : 1;
  const char32_t start = (byte & (0x3fU >> missing)) << (6 * missing);
  first = std::max(start, starts[missing - 1]);
  last = std::min<char32_t>(start + (1U << (6 * missing)), starts[missing]) - 1;
  phase = Phase::in_character;
  return check_partial_character(characters);
}

bool StringCursor::read_continuation(const Automaton& characters, std::uint8_t byte) {
  if (byte >> 6 != 2 || !narrow(byte & 0x3fU, 6)) return false;
  if (phase == Phase::in_character && missing == 0) return take(characters, first);
  if (missing == 0) phase = Phase::between_characters;
  return check_partial_character(characters);
}

/// Forgets which character it is once that makes no difference, so that few cursors are distinct.
bool StringCursor::check_partial_character(const Automaton& characters) {
  if (phase == Phase::in_character) {
    if (!can_take(characters, first, last)) return false;
    const Automaton::Edge& edge = characters.edges_from(state, first)[0];
    if (edge.first > first || edge.last < last) return true;
    state = edge.target;
    if (room != Grammar::unbounded) --room;
    phase = Phase::in_settled_character;
  }
  const char32_t open_bits = (1U << (6 * missing)) - 1;
  first &= open_bits;
  last &= open_bits;
  return true;
}

bool StringCursor::read_escape(const Automaton& characters, std::uint8_t byte) {
  if (byte == 'u') {
    *this = {.state = state, .room = room, .last = 0xffff, .missing = 4, .phase = Phase::in_hex};
    return can_escape(characters, 0, code_point_limit);
  }
  constexpr std::string_view letters = "\"\\/bfnrt";
  constexpr std::u32string_view meanings = U"\"\\/\b\f\n\r\t";
  const std::size_t at = letters.find(static_cast<char>(byte));
  return at != std::string_view::npos && take(characters, meanings[at]);
}

bool StringCursor::read_hex(const Automaton& characters, std::uint8_t byte) {
  constexpr std::string_view digits = "0123456789abcdefABCDEF";
  const std::size_t at = digits.find(static_cast<char>(byte));
  if (at == std::string_view::npos || !narrow(at < 16 ? at : at - 6, 4)) return false;
  if (high != 0) {
    return missing == 0 ? take(characters, join_surrogates(high, first))
                        : can_take(characters, join_surrogates(high, first), join_surrogates(high, last));
  }
  const bool may_be_pair = first <= last_high && last >= first_high &&
                           can_take(characters, join_surrogates(std::max(first, first_high), first_low),
                                    join_surrogates(std::min(last, last_high), last_low));
  // No automaton has an edge for a surrogate, so one cannot stand alone.
  if (!may_be_pair) return can_escape(characters, first, last) && (missing > 0 || take(characters, first));
  if (missing == 0) {
    *this = {state, room, first_low, last_low, static_cast<char16_t>(first), 4, Phase::before_low_backslash};
  }
  return true;
}

}  // namespace pestle::text
