// Markup, as a row of words with slots for what varies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::text {

/// In a pattern's text, each of these characters stands for a slot.
enum class Slot : char { none, name, id, arguments, text, thought };

/// With a slot wherever `text` has `part`.
std::string with_slots(std::string text, std::string_view part, Slot slot);

constexpr bool is_json_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

/// A tag such as `<tool_call>` or `[ARGS]`, a run of letters and digits, one other character, or a slot.
struct Word {
  std::string space;  ///< What the template writes before it. A model may write any other.
  std::string text;   ///< For a slot, a sample.
  Slot slot = Slot::none;

  /// The start of a tag that a slot cuts short, as in `<function=`, counts too.
  bool is_tag() const { return slot == Slot::none && text.size() > 2 && (text[0] == '<' || text[0] == '['); }
  bool operator==(const Word& other) const {
    return slot == other.slot && (slot != Slot::none || text == other.text);
  }
};

struct Match {
  enum class Kind : std::uint8_t { none, partial, whole };

  Kind kind = Kind::none;  ///< `partial` if more text may still complete it.
  std::size_t size = 0;    ///< The bytes of the whole words that fit, whatever the kind.
  std::string_view name;
};

struct Pattern {
  Pattern() = default;
  /// `{name}` and `{id}` are other ways to write those slots.
  Pattern(std::string_view source);
  Pattern(const char* text) : Pattern(std::string_view(text)) {}

  bool empty() const { return words.empty(); }
  std::size_t size() const { return words.size(); }
  bool operator==(const Pattern& other) const { return words == other.words; }
  bool starts_with_tag() const { return !empty() && words[0].is_tag(); }
  bool has_tag() const;
  bool has(Slot slot) const { return find(slot) < size(); }
  /// The size, if there is none.
  std::size_t find(Slot slot) const;

  Pattern first(std::size_t count) const;
  Pattern from(std::size_t index) const;
  Pattern before(Slot slot) const { return first(find(slot)); }
  Pattern after(Slot slot) const { return from(find(slot) + 1); }
  // These give it unchanged if it does not start or end so.
  Pattern without_prefix(const Pattern& prefix) const;
  Pattern without_suffix(const Pattern& suffix) const;
  Pattern operator+(const Pattern& next) const;

  /// Without `trailing_space`.
  std::string written(std::string_view name = {}) const;
  /// At the start of `text`. A name is a run of letters, digits and `_-.`, or one of `names`.
  Match match(std::string_view text, std::span<const std::string> names = {}) const;

  std::vector<Word> words;
  std::string trailing_space;
};

std::size_t common_prefix(const Pattern& a, const Pattern& b);
std::size_t common_suffix(const Pattern& a, const Pattern& b);

/// Whether `text` starts with any of them: `whole` if so, and else `partial` if it still may.
Match::Kind starts_with_any(std::string_view text, std::span<const Pattern> patterns);

}  // namespace pestle::text
