// The data come from utf8proc, but only for characters that the reference's older Unicode also normalizes.
// The standard promises that their data never change.
#include "text/tokenizer/normal_forms.hpp"

#include <utf8proc.h>

#include <array>

#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

struct Character {
  char32_t code;
  int combining_class;
};

void append_decomposed(char32_t code, bool compatible, std::vector<Character>& characters) {
  if (!unicode::is_normalizable(code)) {
    characters.push_back({code, 0});
    return;
  }
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the longest decomposition.
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(),
                                             options, nullptr);
  for (const utf8proc_int32_t part : std::span(parts).first(static_cast<std::size_t>(count))) {
    characters.push_back({static_cast<char32_t>(part), utf8proc_get_property(part)->combining_class});
  }
}

void order_marks(std::vector<Character>& characters) {
  const auto is_starter = [](const Character& character) { return character.combining_class == 0; };
  for (auto end = characters.begin(); end != characters.end();) {
    const auto begin = std::find_if_not(end, characters.end(), is_starter);
    end = std::find_if(begin, characters.end(), is_starter);
    if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, &Character::combining_class);
  }
}

std::optional<char32_t> compose_pair(char32_t first, char32_t second) {
  // Some releases of utf8proc take U+11A7, the vowel before the final consonants, for one of them.
  if (!unicode::is_normalizable(second) || second == 0x11a7) return std::nullopt;
  std::array pair{static_cast<utf8proc_int32_t>(first), static_cast<utf8proc_int32_t>(second)};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), pair.size(), options) != 1) return std::nullopt;
  const auto composite = static_cast<char32_t>(pair[0]);
  return unicode::is_normalizable(composite) ? std::optional(composite) : std::nullopt;
}

void compose(std::vector<Character>& characters) {
  Character* starter = nullptr;
  std::size_t kept = 0;
  for (const Character character : characters) {
    const bool reaches_starter =
        starter != nullptr && (starter == &characters[kept - 1] ||
                               characters[kept - 1].combining_class < character.combining_class);
    if (const auto composite = reaches_starter ? compose_pair(starter->code, character.code) : std::nullopt) {
      starter->code = *composite;
      continue;
    }
    if (character.combining_class == 0) starter = &characters[kept];
    characters[kept++] = character;
  }
  characters.resize(kept);
}

/// The next run of normalizable characters, with the one before it, which they may join.
ByteRange next_run(std::string_view text, std::size_t offset) {
  const std::size_t floor = offset;
  const auto skip_while = [&](bool normalizable) {
    for (std::size_t next = offset; offset < text.size(); offset = next) {
      const char32_t code = utf8::next(text, next);
      if ((code >= 0x80 && unicode::is_normalizable(code)) != normalizable) break;
    }
    return offset;
  };
  const std::size_t begin = skip_while(false);
  const std::size_t end = skip_while(true);
  return {begin > floor && begin < end ? unicode::previous_offset(text, begin) : begin, end};
}

void convert(NormalForm form, std::string_view text, std::vector<Character>& scratch, std::string& result) {
  scratch.clear();
  for (std::size_t offset = 0; offset < text.size();) {
    append_decomposed(utf8::next(text, offset), form.compatible, scratch);
  }
  order_marks(scratch);
  if (form.composed) compose(scratch);
  result.clear();
  for (const Character& character : scratch) utf8::append(result, character.code);
}

}  // namespace

void normalize(NormalForm form, Rewriter& rewriter) {
  const std::string_view text = rewriter.source();
  std::vector<Character> scratch;
  std::string whole;
  std::string alone;
  for (ByteRange run = next_run(text, 0); run.begin < run.end; run = next_run(text, run.end)) {
    const std::string_view before = text.substr(run.begin, run.end - run.begin);
    convert(form, before, scratch, whole);
    if (whole == before) continue;
    // Leading characters that change on their own are replaced one by one, so that each keeps its origin.
    std::string_view rest = whole;
    for (std::size_t end = 0; (end = unicode::next_offset(text, run.begin)) < run.end; run.begin = end) {
      convert(form, text.substr(run.begin, end - run.begin), scratch, alone);
      if (!rest.starts_with(alone)) break;
      rewriter.replace({run.begin, end}, alone);
      rest.remove_prefix(alone.size());
    }
    rewriter.replace(run, rest);
  }
}

}  // namespace pestle::text
