#include "formats/spoken_languages.hpp"

#include <algorithm>
#include <array>

namespace pestle {
namespace {

// clang-format off
constexpr auto known_languages = std::to_array<SpokenLanguage>({
    {"af", "afrikaans"}, {"am", "amharic"}, {"ar", "arabic"}, {"as", "assamese"},
    {"az", "azerbaijani"}, {"ba", "bashkir"}, {"be", "belarusian"}, {"bg", "bulgarian"},
    {"bn", "bengali"}, {"bo", "tibetan"}, {"br", "breton"}, {"bs", "bosnian"},
    {"ca", "catalan"}, {"cs", "czech"}, {"cy", "welsh"}, {"da", "danish"},
    {"de", "german"}, {"el", "greek"}, {"en", "english"}, {"es", "spanish"},
    {"et", "estonian"}, {"eu", "basque"}, {"fa", "persian"}, {"fi", "finnish"},
    {"fo", "faroese"}, {"fr", "french"}, {"gl", "galician"}, {"gu", "gujarati"},
    {"ha", "hausa"}, {"haw", "hawaiian"}, {"he", "hebrew"}, {"hi", "hindi"},
    {"hr", "croatian"}, {"ht", "haitian creole"}, {"hu", "hungarian"}, {"hy", "armenian"},
    {"id", "indonesian"}, {"is", "icelandic"}, {"it", "italian"}, {"ja", "japanese"},
    {"jw", "javanese"}, {"ka", "georgian"}, {"kk", "kazakh"}, {"km", "khmer"},
    {"kn", "kannada"}, {"ko", "korean"}, {"la", "latin"}, {"lb", "luxembourgish"},
    {"ln", "lingala"}, {"lo", "lao"}, {"lt", "lithuanian"}, {"lv", "latvian"},
    {"mg", "malagasy"}, {"mi", "maori"}, {"mk", "macedonian"}, {"ml", "malayalam"},
    {"mn", "mongolian"}, {"mr", "marathi"}, {"ms", "malay"}, {"mt", "maltese"},
    {"my", "myanmar"}, {"ne", "nepali"}, {"nl", "dutch"}, {"nn", "nynorsk"},
    {"no", "norwegian"}, {"oc", "occitan"}, {"pa", "punjabi"}, {"pl", "polish"},
    {"ps", "pashto"}, {"pt", "portuguese"}, {"ro", "romanian"}, {"ru", "russian"},
    {"sa", "sanskrit"}, {"sd", "sindhi"}, {"si", "sinhala"}, {"sk", "slovak"},
    {"sl", "slovenian"}, {"sn", "shona"}, {"so", "somali"}, {"sq", "albanian"},
    {"sr", "serbian"}, {"su", "sundanese"}, {"sv", "swedish"}, {"sw", "swahili"},
    {"ta", "tamil"}, {"te", "telugu"}, {"tg", "tajik"}, {"th", "thai"},
    {"tk", "turkmen"}, {"tl", "tagalog"}, {"tr", "turkish"}, {"tt", "tatar"},
    {"uk", "ukrainian"}, {"ur", "urdu"}, {"uz", "uzbek"}, {"vi", "vietnamese"},
    {"yi", "yiddish"}, {"yo", "yoruba"}, {"yue", "cantonese"}, {"zh", "chinese"},
    {"ca", "valencian"}, {"es", "castilian"}, {"ht", "haitian"}, {"jw", "jv"},
    {"lb", "letzeburgesch"}, {"my", "burmese"}, {"nl", "flemish"}, {"no", "nb"},
    {"pa", "panjabi"}, {"ps", "pushto"}, {"ro", "moldovan"}, {"si", "sinhalese"},
    {"tl", "filipino"}, {"zh", "mandarin"},
});
// clang-format on

}  // namespace

std::span<const SpokenLanguage> spoken_languages() { return known_languages; }

std::string language_code(std::string_view given) {
  if (given.starts_with("<|") && given.ends_with("|>")) given = given.substr(2, given.size() - 4);
  std::string word(given.substr(0, given.find_first_of("-_", 1)));
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  const auto* const named = std::ranges::find(known_languages, word, &SpokenLanguage::name);
  return named == known_languages.end() ? word : std::string(named->code);
}

std::string_view language_name(std::string_view code) {
  const auto* const found = std::ranges::find(known_languages, code, &SpokenLanguage::code);
  return found == known_languages.end() ? code : found->name;
}

}  // namespace pestle
