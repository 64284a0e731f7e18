// Reads a JSON string or plain text a byte at a time, and refuses a byte as soon as nothing allowed goes on
// from it.
#pragma once

#include <compare>
#include <cstdint>

#include "text/grammar/automaton.hpp"

namespace pestle::text {

struct StringCursor {
  enum class Phase : std::uint8_t {
    unopened,
    between_characters,
    in_character,
    /// Within a character whose other bytes no longer matter: `state` and `room` are already those after it.
    in_settled_character,
    after_backslash,
    in_hex,
    before_low_backslash,
    before_low_u,
    closed,
  };

  /// Of the automaton that reads the unescaped characters.
  std::uint32_t state = 0;
  /// How many more characters may come.
  std::uint32_t room = 0;
  /// The code points, or in an escape the UTF-16 units, that what has been read of a character leaves open.
  char32_t first = 0;
  char32_t last = 0;
  /// The first half of a surrogate pair.
  char16_t high = 0;
  /// Continuation bytes or hexadecimal digits still to come.
  std::uint8_t missing = 0;
  Phase phase = Phase::unopened;

  auto operator<=>(const StringCursor&) const = default;

  /// Returns whether `byte` is allowed. If not, the cursor is of no further use.
  bool read(const Automaton& characters, std::uint8_t byte);
  /// As `read`, for text without quotes or escapes. It starts between characters.
  bool read_plain(const Automaton& characters, std::uint8_t byte);
  /// Whether the next character may be in this range.
  bool can_take(const Automaton& characters, char32_t from, char32_t to) const;

 private:
  bool can_escape(const Automaton& characters, char32_t from, char32_t to) const;
  bool take(const Automaton& characters, char32_t character);
  bool narrow(unsigned digit, int bits);
  bool read_between(const Automaton& characters, std::uint8_t byte);
  bool read_continuation(const Automaton& characters, std::uint8_t byte);
  bool check_partial_character(const Automaton& characters);
  bool read_escape(const Automaton& characters, std::uint8_t byte);
  bool read_hex(const Automaton& characters, std::uint8_t byte);
};

}  // namespace pestle::text
