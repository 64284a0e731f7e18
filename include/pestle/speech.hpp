// Speech to text: what `Model::transcribe` and `Service::submit` take and give.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "pestle/common.hpp"

namespace pestle {

/// The bytes of a WAV, FLAC, MP3 or Ogg file.
struct SoundBytes {
  std::string_view bytes;
  std::string name = "the recording";  ///< What errors call it.
};

/// Sound that is decoded already: one channel, at full scale from -1 to 1.
struct SoundSamples {
  std::span<const float> values;
  int rate = 16000;  ///< Samples a second.
};

/// The path `-` is standard input. Bytes and samples are not copied, so they must outlive the work.
using Recording = std::variant<std::filesystem::path, SoundBytes, SoundSamples>;

struct TranscribeOptions {
  /// What is spoken, as a code or an English name: `de` or `german`. Empty has the model tell.
  std::string language;
  bool translate = false;  ///< Write English, whatever is spoken.
  std::string prompt;      ///< Text whose spellings and style the transcript should follow.
  /// Time each phrase. Without that, a recording that fits the model's window is one segment.
  bool timestamps = false;
  float temperature = 0;  ///< 0 is greedy.
  /// Decode a window again, at higher temperatures, if its text loops or the model was unsure of it.
  bool fallback = true;
  std::uint64_t seed = 0;
  /// Set it, from any thread or a signal handler, to stop within one step.
  const std::atomic<bool>* cancel = nullptr;
};

struct Segment {
  double start = 0;  ///< In seconds.
  double end = 0;
  std::string text;  ///< With the space that parts it from the one before, in languages that have one.
  std::vector<TokenId> ids;  ///< The timestamps too.

  // Of the window that it comes from.
  double window_start = 0;
  float temperature = 0;
  float mean_logprob = 0;
  float compression_ratio = 0;
  float no_speech_probability = 0;
};

struct Transcript {
  std::vector<Segment> segments;
  std::string language;     ///< A code, such as `de`. Empty if none was given and nothing has been heard.
  double seconds = 0;       ///< The recording's length.
  double done_seconds = 0;  ///< How much of it the segments cover.
  bool is_cancelled = false;

  /// The segments' texts together, with no space at either end.
  PESTLE_API std::string text() const;
  /// As subtitles, in the formats SubRip and WebVTT.
  PESTLE_API std::string srt() const;
  PESTLE_API std::string vtt() const;
  /// Adds the next part.
  PESTLE_API void append(Transcript part);
};

/// Receives a transcript in parts, which have only the new segments, and may have none.
using TranscriptCallback = std::function<void(const Transcript& part)>;

/// What a `Service` tells of a recording.
struct TranscriptUpdate {
  Transcript part;
  bool is_last = false;
  std::optional<Error> error;  ///< Only in the last.
};

}  // namespace pestle
