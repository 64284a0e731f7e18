#include "requests/speech/transcript_formats.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>
#include <vector>

namespace pestle {
namespace {

std::string clock_time(double seconds, char decimal_mark) {
  const std::int64_t milliseconds = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", milliseconds / 3'600'000, milliseconds / 60'000 % 60,
                     milliseconds / 1000 % 60, decimal_mark, milliseconds % 1000);
}

/// One line, which no reader takes for a time, a tag or the cue's end.
std::string cue_text(std::string_view text, CueFormat format) {
  std::string line;
  for (const char letter : trimmed(text)) {
    if (letter == '\n' || letter == '\r') {
      line += ' ';
    } else if (format == CueFormat::vtt && (letter == '&' || letter == '<' || letter == '>')) {
      line += letter == '&' ? "&amp;" : (letter == '<' ? "&lt;" : "&gt;");
    } else {
      while (format == CueFormat::srt && letter == '>' && line.ends_with("--")) line.pop_back();
      line += letter;
    }
  }
  return line;
}

}  // namespace

std::string CueWriter::write(std::span<const Segment> segments) {
  std::string out = !std::exchange(has_begun_, true) && format_ == CueFormat::vtt ? "WEBVTT\n\n" : "";
  for (const Segment& segment : segments) {
    const std::string line = cue_text(segment.text, format_);
    if (format_ == CueFormat::line) {
      out += line + "\n";
      continue;
    }
    if (format_ == CueFormat::srt) out += fmt::format("{}\n", ++cues_);
    const char mark = format_ == CueFormat::srt ? ',' : '.';
    out += fmt::format("{} --> {}\n{}\n\n", clock_time(segment.start, mark), clock_time(segment.end, mark),
                       line);
  }
  return out;
}

JsonText segments_as_json(std::span<const Segment> segments) {
  const auto number = [](float value) { return JsonText::verbatim(fmt::format("{}", value)); };
  std::vector<JsonText> items;
  items.reserve(segments.size());
  for (const Segment& segment : segments) {
    items.push_back(JsonText::object({{"id", items.size()},
                                      {"seek", std::llround(segment.window_start * 100)},
                                      {"start", segment.start},
                                      {"end", segment.end},
                                      {"text", segment.text},
                                      {"tokens", segment.ids},
                                      {"temperature", number(segment.temperature)},
                                      {"avg_logprob", number(segment.mean_logprob)},
                                      {"compression_ratio", number(segment.compression_ratio)},
                                      {"no_speech_prob", number(segment.no_speech_probability)}}));
  }
  return JsonText::array(items);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  const std::size_t first = text.find_first_not_of(spaces);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

}  // namespace pestle
