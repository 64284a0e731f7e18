// A transcript as text, subtitles and JSON, for every front.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "formats/json_text.hpp"
#include "pestle/speech.hpp"

namespace pestle {

enum class CueFormat : std::uint8_t { line, srt, vtt };

/// Writes segments as they come.
class CueWriter {
 public:
  explicit CueWriter(CueFormat format) : format_(format) {}

  /// The first call's result starts with the file's header, if the format has one.
  std::string write(std::span<const Segment> segments);

 private:
  CueFormat format_;
  bool has_begun_ = false;
  std::int64_t cues_ = 0;
};

/// With the fields of OpenAI's `verbose_json`.
JsonText segments_as_json(std::span<const Segment> segments);

std::string_view trimmed(std::string_view text);

}  // namespace pestle
