#include "pestle/speech.hpp"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>

#include "api/states.hpp"
#include "api/transcript_json.hpp"
#include "requests/speech/transcript_formats.hpp"
#include "requests/speech/transcription.hpp"

namespace pestle {

std::string Transcript::text() const {
  std::string whole;
  for (const Segment& segment : segments) whole += segment.text;
  return std::string(trimmed(whole));
}

std::string Transcript::srt() const { return CueWriter(CueFormat::srt).write(segments); }
std::string Transcript::vtt() const { return CueWriter(CueFormat::vtt).write(segments); }

void Transcript::append(Transcript part) {
  std::ranges::move(part.segments, std::back_inserter(segments));
  part.segments = std::move(segments);
  *this = std::move(part);
}

std::string transcript_json(const Transcript& transcript) {
  return JsonText::object({{"text", transcript.text()},
                           {"language", transcript.language},
                           {"seconds", transcript.seconds},
                           {"done_seconds", transcript.done_seconds},
                           {"srt", transcript.srt()},
                           {"vtt", transcript.vtt()},
                           {"segments", segments_as_json(transcript.segments)}})
      .text();
}

Transcript Model::transcribe(const Recording& recording, const TranscribeOptions& options,
                             const TranscriptCallback& on_part) {
  Transcript whole;
  const auto task =
      std::make_shared<Transcription>(*state_->loaded, recording, options, [&](TranscriptUpdate update) {
        if (on_part && !update.error) on_part(update.part);
        whole.append(std::move(update.part));
      });
  DecoderLoop(*state_->loaded).run(task);
  return whole;
}

}  // namespace pestle
