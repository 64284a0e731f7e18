#include "requests/speech/speech_prompt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "formats/spoken_languages.hpp"
#include "requests/speech/transcript_formats.hpp"

namespace pestle {
namespace {

std::string choose_language(const SpeechConfig& speech, const TranscribeOptions& options) {
  std::string code = language_code(options.language);
  if (speech.languages.empty()) {
    if (options.translate) reject_argument("this model knows only English, so it cannot translate");
    if (code.empty() || code == "en" || code == "auto") return "en";
    reject_argument("this model knows only English, so the language cannot be \"{}\"", options.language);
  }
  if (code == "auto") return "";
  if (code.empty()) return speech.usual_language;
  if (speech.languages.contains(code)) return code;
  reject_argument("the model knows no language \"{}\"; give an English name, or one of {}", options.language,
                  fmt::join(speech.languages | std::views::keys, ", "));
}

std::vector<TokenId> encode_earlier_text(const LoadedModel& model, std::string_view prompt) {
  utf8::require_valid(prompt, "the prompt");
  if (trimmed(prompt).empty()) return {};
  if (!model.speech->previous_text) reject_argument("this model has no token for a prompt");
  const std::string text = fmt::format(" {}", trimmed(prompt));
  const text::ByteRange all{0, text.size()};
  std::vector<TokenId> ids = model.tokenizer.pipeline.encode(
      text, {.add_special_tokens = false, .literal = {&all, 1}, .is_markup = [](std::string_view) {
               return true;
             }});
  // The model was trained with up to half of its context for this.
  if (const std::int64_t room = std::max(model.info.context / 2 - 1, 0); std::ssize(ids) > room) {
    model.tokenizer.observer.warn(fmt::format("only the last {} tokens of the prompt are used", room));
    ids.erase(ids.begin(), ids.end() - room);
  }
  ids.insert(ids.begin(), *model.speech->previous_text);
  return ids;
}

}  // namespace

SpeechPrompt::SpeechPrompt(const LoadedModel& model, const TranscribeOptions& options)
    : speech_(*model.speech),
      language_(choose_language(speech_, options)),
      translates_(options.translate || speech_.always_translates),
      earlier_text_(encode_earlier_text(model, options.prompt)) {}

void SpeechPrompt::detect_language(std::span<const float> logits) {
  if (!language_.empty()) return;
  language_ = std::ranges::max_element(speech_.languages, {}, [&](const auto& each) {
                return logits[each.second];
              })->first;
}

std::vector<TokenId> SpeechPrompt::ids(bool with_timestamps) const {
  std::vector<TokenId> ids = earlier_text_;
  ids.push_back(speech_.start);
  if (!speech_.languages.empty()) {
    const auto language = language_.empty() ? speech_.languages.begin() : speech_.languages.find(language_);
    ids.insert(ids.end(), {language->second, translates_ ? speech_.translate : speech_.transcribe});
  }
  if (!with_timestamps) ids.push_back(speech_.no_timestamps);
  return ids;
}

}  // namespace pestle
