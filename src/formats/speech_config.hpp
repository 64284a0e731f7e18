// What a Whisper checkpoint's config files say of its spectrogram and of how it is decoded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/decoding_rules.hpp"
#include "pestle/common.hpp"

namespace pestle {

/// The encoder has a position for every two frames, and a timestamp counts positions.
inline constexpr int frames_a_timestamp = 2;

struct SpeechConfig {
  int rate = 0;
  int fft_size = 0;
  int hop = 0;
  int bins = 0;
  int window_frames = 0;

  TokenId start = 0;
  TokenId end = 0;            ///< The ids below it are text.
  TokenId no_timestamps = 0;  ///< The id before it means that nothing is said, and those after it are times.
  std::optional<TokenId> previous_text;
  std::optional<std::int64_t> latest_first_timestamp;
  TokenRules rules;  ///< The tokens that are suppressed.

  // For a model that knows other languages than English.
  std::map<std::string, TokenId, std::less<>> languages;  ///< By code.
  TokenId transcribe = 0;
  TokenId translate = 0;
  /// A fine-tuned model may name its own language, by code or name, and its task.
  std::string usual_language;
  bool always_translates = false;
};

using FindToken = std::function<std::optional<TokenId>(std::string_view spelling)>;

/// A token that the files do not name is looked up by its usual spelling.
SpeechConfig read_speech_config(const std::filesystem::path& folder, const FindToken& find_token);

}  // namespace pestle
