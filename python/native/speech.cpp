#include "speech.hpp"

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "api/transcript_json.hpp"
#include "conversions.hpp"

namespace pestle::python {

Task transcribe(std::shared_ptr<SharedModel> model, const nb::bytes& sound, bool is_path,
                std::optional<int> rate, TranscribeOptions options) {
  // The work may outlive the call, so it has a copy.
  std::vector<float> samples(rate ? sound.size() / sizeof(float) : 0);
  if (!samples.empty()) std::memcpy(samples.data(), sound.c_str(), samples.size() * sizeof(float));
  return Task([model = std::move(model), bytes = rate ? "" : from_bytes(sound), samples = std::move(samples),
               is_path, rate, options = std::move(options)](const CancelFlag& cancel) mutable {
    options.cancel = cancel.get();
    Recording recording = SoundBytes{bytes};
    if (is_path) recording = std::filesystem::path(bytes);
    if (rate) recording = SoundSamples{samples, *rate};
    const Transcript whole = model->transcribe(
        recording, options, [](const Transcript& part) { Task::emit(transcript_json(part)); });
    return [json = transcript_json(whole)] { return to_str(json); };
  });
}

}  // namespace pestle::python
