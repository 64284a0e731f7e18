#include "text/tokenizer/precompiled.hpp"

#include <utf8proc.h>

#include <cstdint>
#include <utility>

#include "base/error.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

std::string decode_base64(const Field& field) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string_view text = field.string();
  std::string bytes;
  std::uint32_t bits = 0;
  int bit_count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t value = digits.find(digit);
    if (value == std::string_view::npos) field.reject("must be Base64");
    bits = bits << 6 | static_cast<std::uint32_t>(value);
    bit_count += 6;
    if (bit_count < 8) continue;
    bit_count -= 8;
    bytes += static_cast<char>(bits >> bit_count);
  }
  return bytes;
}

std::uint32_t little_endian(std::string_view bytes) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < 4; ++i) value |= std::uint32_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return value;
}

/// The trie's size in bytes, a double-array trie in the layout of darts-clone, and then the replacements,
/// each ended by a zero byte.
class CharacterMap {
 public:
  CharacterMap(std::string_view table, std::string place) : place_(std::move(place)) {
    if (table.size() < 4 || little_endian(table) > table.size() - 4) fail("{}: the table is cut off", place_);
    const std::string_view trie = table.substr(4, little_endian(table));
    for (std::size_t i = 0; i + 4 <= trie.size(); i += 4) units_.push_back(little_endian(trie.substr(i)));
    replacements_ = table.substr(4 + trie.size());
    utf8::require_valid(replacements_, place_);
  }

  /// The replacement for the shortest key that starts `text`: the reference takes it for all of `text`.
  std::optional<std::string_view> find(std::string_view text) const {
    std::size_t node = children(unit_at(0));
    for (const char letter : text) {
      const auto byte = static_cast<unsigned char>(letter);
      node ^= byte;
      const std::uint32_t unit = unit_at(node);
      if (byte == 0 || (unit & (value_bit | 0xff)) != byte) break;
      node ^= children(unit);
      if ((unit & has_value_bit) != 0) return replacement_at(unit_at(node) & ~value_bit);
    }
    return std::nullopt;
  }

 private:
  static constexpr std::uint32_t value_bit = 1U << 31;
  static constexpr std::uint32_t has_value_bit = 1U << 8;
  static constexpr std::uint32_t far_children_bit = 1U << 9;

  static std::size_t children(std::uint32_t unit) {
    return (unit >> 10) << ((unit & far_children_bit) != 0 ? 8 : 0);
  }

  std::uint32_t unit_at(std::size_t node) const {
    if (node >= units_.size()) fail("{}: the table is damaged: it points outside itself", place_);
    return units_[node];
  }

  std::string_view replacement_at(std::size_t offset) const {
    if (offset > replacements_.size() || utf8::is_continuation(replacements_[offset])) {
      fail("{}: the table is damaged: it points to no replacement", place_);
    }
    return &replacements_[offset];
  }

  std::string place_;
  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

std::size_t grapheme_end(std::string_view text, std::size_t begin) {
  const auto is_ascii = [&](std::size_t at) {
    return at == text.size() || static_cast<unsigned char>(text[at]) < 0x80;
  };
  if (is_ascii(begin) && is_ascii(begin + 1) && text[begin] != '\r') return begin + 1;
  const auto read = [&](std::size_t& offset) {
    // An acute accent stands in for the marks that utf8proc may be too old to know.
    const char32_t code = utf8::next(text, offset);
    const bool mark = code != 0x200d && unicode::is_grapheme_extender(code);
    return static_cast<utf8proc_int32_t>(mark ? 0x301 : code);
  };
  std::size_t end = begin;
  utf8proc_int32_t state = 0;
  utf8proc_int32_t previous = read(end);
  for (std::size_t next = end; end < text.size(); end = next) {
    const utf8proc_int32_t code = read(next);
    if (utf8proc_grapheme_break_stateful(previous, code, &state)) break;
    previous = code;
  }
  return end;
}

/// The reference looks up a short grapheme as a whole, and otherwise each of its characters.
void apply(const CharacterMap& map, Rewriter& rewriter) {
  constexpr std::size_t longest_whole_grapheme = 5;
  const std::string_view text = rewriter.source();
  // There, what follows a removed start counts as the text's first character.
  std::size_t removed = 0;
  const auto try_replacing = [&](std::size_t begin, std::size_t end) {
    const std::string_view key = text.substr(begin, end - begin);
    std::optional<std::string_view> replacement = map.find(key);
    const bool is_first = begin == removed;
    if (!replacement && is_first && begin > 0 && unicode::next_offset(text, begin) == end) replacement = key;
    if (!replacement) return false;
    rewriter.replace({begin, end}, *replacement, is_first ? 0 : begin);
    if (is_first && replacement->empty()) removed = end;
    return true;
  };
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = grapheme_end(text, begin);
    if (end - begin <= longest_whole_grapheme && try_replacing(begin, end)) continue;
    if (unicode::next_offset(text, begin) == end) continue;
    for (std::size_t offset = begin; offset < end; offset = unicode::next_offset(text, offset)) {
      try_replacing(offset, unicode::next_offset(text, offset));
    }
  }
}

}  // namespace

NormalizerStep read_precompiled(const Field& charsmap) {
  return map_by_table(decode_base64(charsmap), charsmap.place());
}

NormalizerStep map_by_table(std::string_view table, std::string place) {
  return [map = CharacterMap(table, std::move(place))](Rewriter& rewriter) { apply(map, rewriter); };
}

}  // namespace pestle::text
