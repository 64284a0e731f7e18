#include "pestle/speech.hpp"

#include <string>
#include <utility>

#include "api/c/arguments.hpp"
#include "api/c/handles.hpp"
#include "api/c/status.hpp"
#include "api/shared_model.hpp"
#include "base/error.hpp"

struct pestle::c::KeptTranscript {
  explicit KeptTranscript(Transcript made)
      : transcript(std::move(made)), text(transcript.text()), srt(transcript.srt()), vtt(transcript.vtt()) {}

  Transcript transcript;
  std::string text;
  std::string srt;
  std::string vtt;
};

using namespace pestle;
using namespace pestle::c;

namespace {

constexpr pestle_transcribe_options transcribe_defaults{.fallback = 1};

pestle_segment segment_for_c(const Segment& segment) {
  return {.start = segment.start,
          .end = segment.end,
          .text = segment.text.c_str(),
          .ids = segment.ids.data(),
          .id_count = segment.ids.size()};
}

pestle_status transcribe(pestle_model* model, const pestle_transcribe_options* options,
                         pestle_transcript** transcript, FunctionRef<Recording()> recording) {
  return status_of([&] {
    if (transcript != nullptr) *transcript = nullptr;
    const auto found = find(model);
    const pestle_transcribe_options given = read_options(options, transcribe_defaults);
    const auto cancel = find_if_given(given.cancel);
    const TranscribeOptions converted{.language = given.language == nullptr ? "" : given.language,
                                      .translate = given.translate != 0,
                                      .prompt = given.prompt == nullptr ? "" : given.prompt,
                                      .timestamps = given.timestamps != 0,
                                      .temperature = given.temperature,
                                      .fallback = given.fallback != 0,
                                      .seed = given.seed,
                                      .cancel = cancel.get()};
    Transcript whole = found->transcribe(recording(), converted, [&](const Transcript& part) {
      for (const Segment& segment : part.segments) {
        const pestle_segment told = segment_for_c(segment);
        if (given.on_segment != nullptr) given.on_segment(given.user, &told);
      }
      if (given.on_progress != nullptr) given.on_progress(given.user, part.done_seconds, part.seconds);
    });
    if (transcript != nullptr)
      *transcript = issue<pestle_transcript>(std::make_shared<KeptTranscript>(std::move(whole)));
  });
}

}  // namespace

pestle_status pestle_transcribe_options_init(pestle_transcribe_options* options, size_t size) {
  return status_of([&] { write_defaults(transcribe_defaults, options, size); });
}

pestle_status pestle_transcribe_file(pestle_model* model, const char* path,
                                     const pestle_transcribe_options* options,
                                     pestle_transcript** transcript) {
  return transcribe(model, options, transcript,
                    [&] { return Recording(std::filesystem::path(text_at(path, "path"))); });
}

pestle_status pestle_transcribe_bytes(pestle_model* model, const void* bytes, size_t size,
                                      const pestle_transcribe_options* options,
                                      pestle_transcript** transcript) {
  return transcribe(model, options, transcript, [&] {
    const std::span<const char> all = array_at(static_cast<const char*>(bytes), size, "bytes");
    return Recording(SoundBytes{{all.data(), all.size()}});
  });
}

pestle_status pestle_transcribe_samples(pestle_model* model, const float* samples, size_t count, int32_t rate,
                                        const pestle_transcribe_options* options,
                                        pestle_transcript** transcript) {
  return transcribe(model, options, transcript,
                    [&] { return Recording(SoundSamples{array_at(samples, count, "samples"), rate}); });
}

pestle_status pestle_transcript_get(pestle_transcript* transcript, pestle_transcript_info* info,
                                    size_t size) {
  return status_of([&] {
    const auto found = find(transcript);
    const pestle_transcript_info whole{.text = found->text.c_str(),
                                       .srt = found->srt.c_str(),
                                       .vtt = found->vtt.c_str(),
                                       .language = found->transcript.language.c_str(),
                                       .seconds = found->transcript.seconds,
                                       .segment_count = found->transcript.segments.size(),
                                       .is_cancelled = found->transcript.is_cancelled ? 1 : 0};
    write_struct(whole, info, size, "info");
  });
}

pestle_status pestle_transcript_get_segment(pestle_transcript* transcript, size_t index,
                                            pestle_segment* segment, size_t size) {
  return status_of([&] {
    const auto found = find(transcript);
    const std::vector<Segment>& segments = found->transcript.segments;
    if (index >= segments.size())
      reject_argument("there is no segment {}: the transcript has {}", index, segments.size());
    write_struct(segment_for_c(segments[index]), segment, size, "segment");
  });
}

pestle_status pestle_transcript_free(pestle_transcript* transcript) {
  return status_of([&] { withdraw(transcript); });
}
