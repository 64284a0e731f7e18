// The tokens that tell Whisper what to write: earlier text, the language, the task, and whether to keep time.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "loading/loaded_model.hpp"
#include "pestle/speech.hpp"

namespace pestle {

class SpeechPrompt {
 public:
  /// Throws if the options ask for what the model cannot do.
  SpeechPrompt(const LoadedModel& model, const TranscribeOptions& options);

  /// A code. Empty until it has been detected, if it was not given.
  const std::string& language() const { return language_; }
  /// Takes the logits that follow the start token. It does nothing once the language is known.
  void detect_language(std::span<const float> logits);

  std::vector<TokenId> ids(bool with_timestamps) const;

 private:
  const SpeechConfig& speech_;
  std::string language_;
  bool translates_;
  std::vector<TokenId> earlier_text_;
};

}  // namespace pestle
