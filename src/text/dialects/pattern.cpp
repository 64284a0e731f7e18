#include "text/dialects/pattern.hpp"

#include <algorithm>
#include <utility>

namespace pestle::text {
namespace {

/// Of a tag, a name, an id or the space between two words. It bounds what a parser has to hold back.
constexpr std::size_t max_word_bytes = 256;

bool is_slot(char byte) { return byte > 0 && byte <= static_cast<char>(Slot::thought); }

bool is_word_byte(char byte) {
  const char lower = static_cast<char>(byte | 0x20);
  return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_' || (byte & 0x80) != 0;
}

std::size_t run_length(std::string_view text, bool (*fits)(char)) {
  return std::ranges::find_if_not(text, fits) - text.begin();
}

std::size_t word_length(std::string_view text) {
  if (text[0] == '<') {
    const std::size_t end = 1 + run_length(text.substr(1), [](char byte) {
                              return byte != '<' && byte != '>' && byte != '\n' && !is_slot(byte);
                            });
    if (end < std::min(text.size(), max_word_bytes) && text[end] == '>') return end + 1;
    if (end < std::min(text.size(), max_word_bytes) && is_slot(text[end])) return end;
  } else if (text[0] == '[') {
    const std::size_t end = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/ ", 1);
    if (end != std::string_view::npos && end > 1 && text[end] == ']') return end + 1;
  }
  return std::max<std::size_t>(run_length(text, is_word_byte), 1);
}

/// All of `text` if more may belong to the slot.
std::size_t slot_length(Slot slot, std::string_view text, std::span<const std::string> names) {
  std::size_t length =
      run_length(text, [](char byte) { return is_word_byte(byte) || byte == '-' || byte == '.'; });
  if (slot != Slot::name) return length;
  for (const std::string& name : names) {
    if (name.starts_with(text)) return text.size();
    if (text.starts_with(name)) length = std::max(length, name.size());
  }
  return length;
}

}  // namespace

std::string with_slots(std::string text, std::string_view part, Slot slot) {
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at)
    text.replace(at, part.size(), 1, static_cast<char>(slot));
  return text;
}

Pattern::Pattern(std::string_view source) {
  const std::string all = with_slots(with_slots(std::string(source), "{name}", Slot::name), "{id}", Slot::id);
  std::string_view text = all;
  for (;;) {
    const std::size_t spaces = run_length(text, is_json_space);
    Word word{std::string(text.substr(0, spaces))};
    text.remove_prefix(spaces);
    if (text.empty()) {
      trailing_space = std::move(word.space);
      return;
    }
    const std::size_t length = word_length(text);
    if (is_slot(text[0])) word.slot = static_cast<Slot>(text[0]);
    word.text = word.slot == Slot::none ? text.substr(0, length) : "call00001";
    words.push_back(std::move(word));
    text.remove_prefix(length);
  }
}

bool Pattern::has_tag() const { return std::ranges::any_of(words, &Word::is_tag); }

std::size_t Pattern::find(Slot slot) const {
  return std::ranges::find(words, slot, &Word::slot) - words.begin();
}

Pattern Pattern::first(std::size_t count) const {
  if (count >= size()) return *this;
  Pattern part;
  part.words.assign(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(count));
  part.trailing_space = words[count].space;
  return part;
}

Pattern Pattern::from(std::size_t index) const {
  Pattern part = *this;
  part.words.erase(part.words.begin(),
                   part.words.begin() + static_cast<std::ptrdiff_t>(std::min(index, size())));
  return part;
}

Pattern Pattern::without_prefix(const Pattern& prefix) const {
  return common_prefix(*this, prefix) == prefix.size() ? from(prefix.size()) : *this;
}

Pattern Pattern::without_suffix(const Pattern& suffix) const {
  return common_suffix(*this, suffix) == suffix.size() ? first(size() - suffix.size()) : *this;
}

Pattern Pattern::operator+(const Pattern& next) const {
  if (next.empty()) return *this;
  Pattern both = *this;
  both.words.insert(both.words.end(), next.words.begin(), next.words.end());
  if (std::string& space = both.words[size()].space; space.empty()) space = trailing_space;
  both.trailing_space = next.trailing_space;
  return both;
}

std::string Pattern::written(std::string_view name) const {
  std::string text;
  for (const Word& word : words) text.append(word.space).append(word.slot == Slot::name ? name : word.text);
  return text;
}

Match Pattern::match(std::string_view text, std::span<const std::string> names) const {
  Match found;
  const auto as = [&](Match::Kind kind) { return Match{kind, found.size, found.name}; };
  for (const Word& word : words) {
    const std::size_t spaces = run_length(text.substr(found.size), is_json_space);
    const std::string_view rest = text.substr(found.size + spaces);
    if (spaces > max_word_bytes) return as(Match::Kind::none);
    std::size_t length = word.text.size();
    if (word.slot != Slot::none) {
      length = slot_length(word.slot, rest, names);
      if (length > max_word_bytes) return as(Match::Kind::none);
      if (length == rest.size()) return as(Match::Kind::partial);
      if (length == 0) return as(Match::Kind::none);
      if (word.slot == Slot::name) found.name = rest.substr(0, length);
    } else if (!rest.starts_with(word.text)) {
      return as(word.text.starts_with(rest) ? Match::Kind::partial : Match::Kind::none);
    } else if (&word == &words.back() && is_word_byte(word.text.back()) && !word.is_tag()) {
      // It must not be the start of a longer word.
      if (length == rest.size()) return as(Match::Kind::partial);
      if (is_word_byte(rest[length])) return as(Match::Kind::none);
    }
    found.size += spaces + length;
  }
  return as(Match::Kind::whole);
}

std::size_t common_prefix(const Pattern& a, const Pattern& b) {
  return std::ranges::mismatch(a.words, b.words).in1 - a.words.begin();
}

std::size_t common_suffix(const Pattern& a, const Pattern& b) {
  return std::mismatch(a.words.rbegin(), a.words.rend(), b.words.rbegin(), b.words.rend()).first -
         a.words.rbegin();
}

Match::Kind starts_with_any(std::string_view text, std::span<const Pattern> patterns) {
  Match::Kind best = Match::Kind::none;
  for (const Pattern& pattern : patterns) best = std::max(best, pattern.match(text).kind);
  return best;
}

}  // namespace pestle::text
