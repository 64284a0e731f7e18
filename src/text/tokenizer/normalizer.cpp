#include "text/tokenizer/normalizer.hpp"

#include <array>

#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/normal_forms.hpp"
#include "text/tokenizer/pattern.hpp"
#include "text/tokenizer/precompiled.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

/// A step that lets `convert` append what each character becomes.
NormalizerStep map_characters(void (*convert)(char32_t, std::string&)) {
  std::array<bool, 0x100> is_kept_ascii{};
  for (char32_t code = 0; code < 0x80; ++code) {
    std::string converted;
    convert(code, converted);
    is_kept_ascii[code] = converted == std::string(1, static_cast<char>(code));
  }
  return [convert, is_kept_ascii](Rewriter& rewriter) {
    const std::string_view text = rewriter.source();
    std::string converted;
    for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
      if (is_kept_ascii[static_cast<unsigned char>(text[begin])]) {
        ++end;
        continue;
      }
      converted.clear();
      convert(utf8::next(text, end), converted);
      if (converted != text.substr(begin, end - begin)) rewriter.replace({begin, end}, converted);
    }
  };
}

template <bool (*unwanted)(char32_t)>
void drop_if(char32_t code, std::string& result) {
  if (!unwanted(code)) utf8::append(result, code);
}

void lowercase(char32_t code, std::string& result) {
  if (code == U'\u0130') {
    result += "i\u0307";  // The one capital whose small letter is two characters.
  } else {
    utf8::append(result, unicode::to_lower(code));
  }
}

void spell_code_as_bytes(char32_t code, std::string& result) {
  std::string bytes;
  utf8::append(bytes, code);
  spell_bytes(bytes, result);
}

void clean_for_translation(char32_t code, std::string& result) {
  constexpr std::u32string_view blanks =
      U"\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd";
  const bool control = (code > 0 && code < ' ') || code == 0x7f || code == 0x8f || code == 0x9f;
  if (blanks.find(code) != std::u32string_view::npos) {
    result += ' ';
  } else if (!control) {
    utf8::append(result, code);
  }
}

void clean_for_bert(char32_t code, std::string& result) {
  if (!unicode::is_control(code)) utf8::append(result, unicode::is_space(code) ? ' ' : code);
}

void space_out_ideographs(char32_t code, std::string& result) {
  static constexpr std::array<char32_t, 14> ideographs{0x3400,  0x4dc0,  0x4e00,  0xa000,  0xf900,
                                                       0xfb00,  0x20000, 0x2a6e0, 0x2a700, 0x2b820,
                                                       0x2b920, 0x2ceb0, 0x2f800, 0x2fa20};
  const bool spaced = within_edges(ideographs, code);
  if (spaced) result += ' ';
  utf8::append(result, code);
  if (spaced) result += ' ';
}

NormalizerStep normal_form(NormalForm form) {
  return [form](Rewriter& rewriter) { normalize(form, rewriter); };
}

NormalizerStep strip(bool left, bool right) {
  return [left, right](Rewriter& rewriter) {
    const std::string_view text = rewriter.source();
    const std::size_t begin = left ? unicode::skip_spaces(text, 0) : 0;
    const std::size_t end = right ? unicode::skip_spaces_backward(text, text.size(), begin) : text.size();
    if (begin > 0) rewriter.replace({0, begin}, "");
    if (end < text.size()) rewriter.replace({end, text.size()}, "");
  };
}

NormalizerStep prepend(std::string_view prefix) {
  return [prefix = std::string(prefix)](Rewriter& rewriter) { rewriter.replace({0, 0}, prefix); };
}

NormalizerStep replace(std::shared_ptr<const Pattern> pattern, std::string_view content) {
  return [pattern = std::move(pattern), content = std::string(content)](Rewriter& rewriter) {
    Matches matches;
    for (const ByteRange& match : pattern->find_all(rewriter.source(), matches)) {
      // The reference traces a replacement to the last character that it replaces.
      rewriter.replace(match, content, std::max<std::size_t>(match.end, 1) - 1);
    }
  };
}

std::vector<NormalizerStep> bert_steps(const Field& step) {
  std::vector<NormalizerStep> steps;
  const bool lower = step.flag("lowercase", true);
  if (step.flag("clean_text", true)) steps.push_back(map_characters(clean_for_bert));
  if (step.flag("handle_chinese_chars", true)) steps.push_back(map_characters(space_out_ideographs));
  if (step.flag("strip_accents", lower)) {
    steps.push_back(normal_form({}));
    steps.push_back(map_characters(drop_if<unicode::is_nonspacing_mark>));
  }
  if (lower) steps.push_back(map_characters(lowercase));
  return steps;
}

std::vector<NormalizerStep> read_normalizer_steps(const Field& step) {
  const std::string_view type = step["type"].string();
  if (type == "NFC") return {normal_form({.composed = true})};
  if (type == "NFD") return {normal_form({})};
  if (type == "NFKC") return {normal_form({.composed = true, .compatible = true})};
  if (type == "NFKD") return {normal_form({.compatible = true})};
  if (type == "BertNormalizer") return bert_steps(step);
  if (type == "ByteLevel") return {map_characters(spell_code_as_bytes)};
  if (type == "Lowercase") return {map_characters(lowercase)};
  if (type == "Nmt") return {map_characters(clean_for_translation)};
  if (type == "Precompiled") return {read_precompiled(step["precompiled_charsmap"])};
  if (type == "Prepend") return {prepend(step["prepend"].string())};
  if (type == "Replace") return {replace(read_pattern(step["pattern"]), step["content"].string())};
  if (type == "Strip") return {strip(step.flag("strip_left", true), step.flag("strip_right", true))};
  if (type == "StripAccents") return {map_characters(drop_if<unicode::is_combining_mark>)};
  step["type"].reject_kind(
      "NFC, NFD, NFKC, NFKD, BertNormalizer, ByteLevel, Lowercase, Nmt, Precompiled, Prepend, Replace, "
      "Sequence, Strip and StripAccents");
}

bool may_join_words(const Field& step) {
  if (step["type"].string() != "Replace") return step["type"].string() == "ByteLevel";
  // SentencePiece's converted files collapse runs of spaces, which a single one outlasts.
  return step["pattern"].string("Regex", "") != " {2,}" || step["content"].string() != " ";
}

}  // namespace

Normalizer::Normalizer(const std::optional<Field>& component, bool lowercase_first,
                       NormalizerStep character_map) {
  if (lowercase_first) steps_.push_back(map_characters(lowercase));
  if (character_map) steps_.push_back(std::move(character_map));
  for (const Field& field : steps_of(component, "normalizers")) {
    for (NormalizerStep& step : read_normalizer_steps(field)) steps_.push_back(std::move(step));
    treats_words_apart_ = treats_words_apart_ && !may_join_words(field);
  }
}

void Normalizer::apply(TrackedText& text) const {
  for (const NormalizerStep& step : steps_) {
    if (text.text.empty()) return;
    Rewriter rewriter(text);
    step(rewriter);
    rewriter.finish();
  }
}

}  // namespace pestle::text
